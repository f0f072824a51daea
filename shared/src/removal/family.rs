//! An object's dependents: what the garbage collector deletes after it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use crate::cluster::Api;
use crate::cluster::store::{Blocked, Collection, Store, View};
use crate::model::api_error::ApiError;
use crate::model::catalog::{Resource, built_in};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::ownership::{self, owner_id};

pub type Dependent = (ObjectId, Rc<Value>);

pub struct Family {
    owner: ObjectId,
    kinds: Vec<Rc<Resource>>,
    /// A custom resource can own anything, so every kind is searched, but for those that RBAC hides.
    is_search: bool,
    /// Dependents once seen, by UID. Pods outlive the chain of owners that led to them.
    known: RefCell<BTreeMap<String, ObjectId>>,
    last_seen: RefCell<Vec<Dependent>>,
}

impl Family {
    pub async fn of(api: &Api, resource: &Resource, owner: &ObjectId) -> Result<Self, ApiError> {
        let is_search = resource.is_custom();
        let kinds = if is_search {
            api.catalog()
                .await?
                .stored_kinds()
                .into_iter()
                .filter(|kind| kind.namespaced || !resource.namespaced)
                .collect()
        } else {
            ownership::descendant_kinds(owner).iter().map(|kind| built_in(kind)).collect()
        };
        Ok(Self { owner: owner.clone(), kinds, is_search, known: RefCell::default(), last_seen: RefCell::default() })
    }

    pub(super) fn resource_of(&self, id: &ObjectId) -> Option<Rc<Resource>> {
        self.kinds.iter().find(|kind| (&kind.group, &kind.kind) == (&id.group, &id.kind)).cloned()
    }

    pub fn last_seen(&self) -> Vec<Dependent> {
        self.last_seen.borrow().clone()
    }

    fn collections<'v>(&self, view: &'v View<'v>) -> Result<Vec<Collection<'v>>, Blocked> {
        // All are asked for before any is waited for, so that they load side by side.
        let reads: Vec<Result<Collection<'v>, Blocked>> =
            self.kinds.iter().map(|kind| view.metadata(kind, &self.owner.namespace)).collect();
        let mut collections = Vec::new();
        for (kind, read) in self.kinds.iter().zip(reads) {
            let is_essential = !self.is_search && matches!(kind.kind.as_str(), "Pod" | "ReplicaSet" | "Job");
            match read {
                Ok(collection) => collections.push(collection),
                Err(Blocked::Forbidden(_)) if !is_essential => {}
                Err(blocked) => return Err(blocked),
            }
        }
        Ok(collections)
    }

    /// A list from before the owner's deletion may lack its youngest dependents.
    pub fn catch_up(&self, store: &Store) {
        self.kinds.iter().for_each(|kind| store.catch_up(kind, &self.owner.namespace));
    }

    pub fn check_visible<'v>(&self, view: &'v View<'v>) -> Result<(), Blocked> {
        self.collections(view).map(drop)
    }

    /// The dependents of the owner with this UID; without one, of any past owner of that name but `namesake`.
    pub fn remaining<'v>(
        &self,
        view: &'v View<'v>,
        uid: Option<&str>,
        namesake: Option<&str>,
    ) -> Result<Vec<Dependent>, Blocked> {
        let collections = self.collections(view)?;
        let exists = |id: &ObjectId, uid: &str| {
            let mut of_kind = collections
                .iter()
                .filter(|collection| collection.resource().kind == id.kind && collection.resource().group == id.group);
            of_kind
                .any(|collection| collection.named(&id.namespace, &id.name).is_some_and(|object| object.uid() == uid))
        };
        // One that is still there counts only if it is still owned: an orphan is no dependent.
        let mut known = self.known.borrow_mut();
        known.retain(|uid, id| !exists(id, uid));
        let mut parents: Vec<(ObjectId, Option<String>)> =
            known.iter().map(|(uid, id)| (id.clone(), Some(uid.clone()))).collect();
        parents.push((self.owner.clone(), uid.map(str::to_owned)));

        let mut found = Vec::new();
        let mut seen: HashSet<String> = uid.map(str::to_owned).into_iter().collect();
        while let Some((parent, parent_uid)) = parents.pop() {
            let is_parent = |owner: &Value| match &parent_uid {
                Some(uid) => owner.text("uid") == uid,
                None => owner_id(owner, &parent.namespace) == parent && namesake != Some(owner.text("uid")),
            };
            let is_stray_grandchild = |pod: &Value| {
                let has_lost_owner = |owner: &Value| !exists(&owner_id(owner, pod.namespace()), owner.text("uid"));
                pod.namespace() == parent.namespace
                    && ownership::owns_pods(&parent)
                    && ownership::grandparent(pod) == Some((&parent.kind, &parent.name))
                    && pod.controller().is_some_and(has_lost_owner)
            };
            let mut children = Vec::new();
            for collection in &collections {
                let related = collection.related(&ownership::link(&parent.kind, &parent.name)).into_iter();
                let own = related.filter(|object| object.owners().iter().any(is_parent) || is_stray_grandchild(object));
                children
                    .extend(own.map(|object| (collection.resource().id(object.namespace(), object.name()), object)));
            }
            for (id, object) in children.into_iter().filter(|(_, object)| seen.insert(object.uid().to_owned())) {
                if !id.is_pod() {
                    known.insert(object.uid().to_owned(), id.clone());
                }
                parents.push((id.clone(), Some(object.uid().to_owned())));
                found.push((id, object));
            }
        }
        self.last_seen.replace(found.clone());
        Ok(found)
    }
}
