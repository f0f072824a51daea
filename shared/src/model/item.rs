//! One object of a run: what it is, what we have of it, and what is to become of it.

use std::rc::Rc;

use serde_json::Value;

use super::marks::{Hook, Moment};
use crate::model::catalog::Resource;
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::object::ObjectId;
use crate::model::origin::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Apply,
    /// Only waited for.
    Observe,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timing {
    PreHooks,
    Main,
    PostHooks,
}

#[derive(Clone, Debug)]
pub struct Item {
    /// With `generateName`, the name is only the prefix.
    pub id: ObjectId,
    pub resource: Rc<Resource>,
    /// The manifest, ready to send; for a target, the live object, or null.
    pub body: Rc<Value>,
    /// The very object that the input means, if it says.
    pub uid: Option<String>,
    /// The UID that the input gave for an object that had already gone when we looked.
    pub was: Option<String>,
    pub origin: Option<Origin>,
    pub marks: Rc<Marks>,
    pub role: Role,
    pub timing: Timing,
    /// Whether it gets a line on stdout. What we add to a run ourselves does not.
    pub reported: bool,
    /// It comes from a stage with `keep: true`.
    pub is_in_kept_stage: bool,
    /// The Helm release whose chart it comes from, be it as a template, a hook or a file in `crds/`.
    pub release: Option<Rc<ObjectId>>,
}

impl Item {
    pub fn named(resource: Rc<Resource>, id: ObjectId) -> Self {
        let (role, timing) = (Role::Observe, Timing::Main);
        Self {
            id,
            resource,
            body: Rc::default(),
            uid: None,
            was: None,
            origin: None,
            marks: Rc::default(),
            role,
            timing,
            reported: true,
            is_in_kept_stage: false,
            release: None,
        }
    }

    pub fn of_live(resource: Rc<Resource>, live: Rc<Value>) -> Self {
        let id = resource.id(live.namespace(), live.name());
        let uid = Some(live.uid().to_owned()).filter(|uid| !uid.is_empty());
        Self { uid, marks: Rc::new(Marks::read_live(&live)), body: live, ..Self::named(resource, id) }
    }

    /// The same object, with what the cluster has of it in place of the manifest.
    pub fn as_live(&self, live: Rc<Value>) -> Self {
        Self {
            is_in_kept_stage: self.is_in_kept_stage,
            release: self.release.clone(),
            ..Self::of_live(self.resource.clone(), live)
        }
    }

    pub fn has_generated_name(&self) -> bool {
        self.body.name().is_empty() && self.body.has("metadata.generateName")
    }

    pub fn is_hook(&self) -> bool {
        self.marks.hook.is_some()
    }

    /// Whether it is a hook that stays between runs, as a ConfigMap does, so that its content is part of the release.
    pub fn is_lasting_hook(&self) -> bool {
        let is_lasting = !self.id.is_job() && !self.id.is_pod() && !self.has_generated_name();
        is_lasting && self.marks.hook.as_ref().is_some_and(|hook| !hook.delete_on_success)
    }

    /// A lasting hook as an undo or a rollback puts it back: in place, and only if it differs.
    pub fn as_restored(&self) -> Self {
        let in_place = |hook: Hook| Hook { delete_before_creation: false, delete_on_failure: false, ..hook };
        Self {
            marks: Rc::new(Marks { hook: self.marks.hook.clone().map(in_place), ..(*self.marks).clone() }),
            ..self.clone()
        }
    }

    pub fn runs_at(&self, moment: Moment) -> bool {
        self.marks.hook.as_ref().is_some_and(|hook| hook.runs_at(moment))
    }

    pub fn is_delete_hook(&self) -> bool {
        self.runs_at(Moment::PreDelete) || self.runs_at(Moment::PostDelete)
    }

    /// Whether a run with a set makes it a member. Hooks, and what we add to a run ourselves, belong to no set.
    /// Nor do a chart's objects: it is their release that joins.
    pub fn can_join(&self) -> bool {
        self.role == Role::Apply && self.origin.is_some() && !self.is_hook() && self.release.is_none()
    }

    /// A custom resource may stand for a database or a bucket.
    pub fn may_hold_data(&self) -> bool {
        self.id.is_claim() || self.resource.is_custom()
    }

    /// The objects that it cannot exist without, and that take it with them.
    pub fn namespace_and_crd(&self) -> impl Iterator<Item = ObjectId> + use<> {
        let namespace = (!self.id.namespace.is_empty()).then(|| ObjectId::of_namespace(&self.id.namespace));
        let crd = self.resource.is_custom().then(|| ObjectId::of_crd(&self.resource.qualified_plural()));
        namespace.into_iter().chain(crd)
    }
}
