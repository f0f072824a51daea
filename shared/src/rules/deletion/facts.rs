//! What a deletion is judged by.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{PART_OF, SET_ID};
use crate::model::object::ObjectId;
use crate::rules::fields;

/// What holds for every deletion of a run.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub allow_data_loss: bool,
    /// Dependents are left behind.
    pub orphan: bool,
    /// The id of the set that the run is about.
    pub set: Option<String>,
    /// The field manager under which we apply.
    pub manager: String,
    /// The UIDs of the set's members, and of what they have made.
    pub own: HashSet<String>,
    /// What the run deletes in its own right.
    pub listed: HashSet<ObjectId>,
    /// What must survive the run, whether or not it exists yet.
    pub staying: HashSet<ObjectId>,
    /// For each owner of something that stays, by UID, one such dependent.
    pub owners_of_staying: HashMap<String, ObjectId>,
    /// For each object in use, the name of one user.
    pub users: HashMap<ObjectId, String>,
}

/// What one deletion would take along. Whatever could not be read is an error, never a gap here.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// What a Namespace or CRD holds.
    pub contents: Vec<Item>,
    /// What the garbage collector would delete afterwards.
    pub dependents: Vec<Item>,
    /// The refusal, if RBAC hides claims that it might own.
    pub hidden: Option<String>,
    /// The manifest that is to replace it names a controller itself.
    pub successor_has_controller: bool,
    /// Its [possible adopter](possible_adopter) is installed, or may be.
    pub has_adopter: bool,
}

/// The release whose marks a member bears although Helm has never written to it. Helm 3 adopts such an object without a
/// trace if it has nothing to change.
pub fn possible_adopter(Item { body, release, .. }: &Item) -> Option<ObjectId> {
    let is_untouched_member = release.is_none() && body.label(PART_OF).is_some() && !fields::helm::has_fields(body);
    let (namespace, name) = fields::helm::release_of(body).filter(|_| is_untouched_member)?;
    Some(ObjectId::of_release(namespace, name))
}

impl Scope {
    /// Notes that a live object stays.
    pub fn keep(&mut self, item: &Item) {
        self.staying.insert(item.id.clone());
        let owners = item.body.owners().iter().map(|owner| (owner.text("uid").to_owned(), item.id.clone()));
        self.owners_of_staying.extend(owners);
    }

    /// Takes in what is known of another stage.
    pub fn learn_from(&mut self, other: &Self) {
        self.listed.extend(other.listed.iter().cloned());
        self.staying.extend(other.staying.iter().cloned());
        self.owners_of_staying.extend(other.owners_of_staying.clone());
    }

    /// The other set or Helm release that an object shows to be living in a Namespace or CRD.
    pub fn tenant(&self, Item { id, body, .. }: &Item) -> Option<String> {
        // Controllers copy labels and annotations to their children.
        if self.listed.contains(id) || self.own.contains(body.uid()) || body.controller().is_some() {
            return None;
        }
        let is_another = |key: &str| body.label(key).is_some_and(|set| Some(set) != self.set.as_deref());
        let is_release_record = id.group.is_empty() && body.label("owner") == Some("helm");
        let release = if is_release_record {
            Some((id.namespace.as_str(), body.label("name").unwrap_or(&id.name)))
        } else {
            fields::helm::release_of(body)
        };
        match release.filter(|(namespace, name)| !self.listed.contains(&ObjectId::of_release(namespace, name))) {
            _ if is_another(SET_ID) => Some(format!("the set {}", id.name)),
            _ if is_another(PART_OF) => Some("members of another set".into()),
            Some((_, name)) => Some(format!("the Helm release {name}")),
            None => None,
        }
    }
}

impl Facts {
    /// The contents that are not on their way out anyway.
    pub fn lasting_contents(&self) -> impl Iterator<Item = &Item> {
        self.contents.iter().filter(|inner| !inner.body.is_terminating())
    }

    /// Whether a volume's data, or the resources of a CRD, go with `object`.
    pub fn takes_data(&self, object: &Item, scope: &Scope) -> bool {
        match &object.id {
            id if id.is_crd() => self.lasting_contents().next().is_some(),
            id if id.is_namespace() => self.lasting_contents().any(|item| item.id.is_claim()),
            id => id.holds_data() || (!scope.orphan && self.dependents.iter().any(|item| item.id.holds_data())),
        }
    }

    /// The other sets and Helm releases among the contents, each once.
    pub fn tenants(&self, scope: &Scope) -> Vec<String> {
        let has_record =
            self.lasting_contents().any(|inner| inner.body.label(SET_ID).is_some() && scope.tenant(inner).is_some());
        // A record gives a set's name, and its members then add nothing.
        let telling = self.lasting_contents().filter(|inner| !has_record || inner.body.label(PART_OF).is_none());
        Vec::from_iter(telling.filter_map(|inner| scope.tenant(inner)).collect::<BTreeSet<_>>())
    }
}
