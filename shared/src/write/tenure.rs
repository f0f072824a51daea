//! Which live objects a Helm release may write, and whose fields on them are its own.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{Hook, is_hook};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::fields::helm;

pub struct Tenure {
    pub release: ObjectId,
    /// The manifests that its objects and hooks have in its present revisions.
    pub previous: HashMap<ObjectId, Vec<Rc<Value>>>,
    /// The kinds and names in its last good revision. A failed one may name an object that it was refused.
    pub deployed: HashSet<(String, String)>,
    /// It may take any object.
    pub takes_ownership: bool,
    /// The field manager of the run's other stages.
    pub applier: String,
}

impl Tenure {
    pub(super) fn as_ours(&self, item: &Item, live: &Value, has_moved: bool) -> Option<Value> {
        let previous = Vec::from_iter(self.previous.get(&item.id).into_iter().flatten().map(Rc::as_ref));
        helm::as_applied(live, &previous, has_moved.then_some(&self.applier))
    }

    /// Refuses what Helm refuses: an object that exists and does not say that it is the release's.
    pub(super) fn check_owner(&self, item: &Item, live: &Value) -> Result<(), Failure> {
        let owner = helm::release_of(live);
        // Helm has marked objects only since 3.2, and a backup tool may have restored the release into this namespace.
        let was_ours = self.previous.contains_key(&item.id)
            && self.deployed.contains(&(item.id.kind.clone(), item.id.name.clone()))
            && owner.is_none_or(|(_, name)| name == self.release.name && item.id.namespace == self.release.namespace);
        // Hooks do not say whose they are. One may take the place of a hook, or replace what nobody claims, with a backup.
        let may_displace = |hook: &Hook| {
            is_hook(live) || (owner.is_none() && (hook.delete_before_creation || self.previous.contains_key(&item.id)))
        };
        let is_free =
            self.takes_ownership || item.marks.hook.as_ref().is_some_and(may_displace) || live.is_terminating();
        if helm::is_of(live, &self.release) || was_ours || is_free {
            return Ok(());
        }
        let message = match owner {
            Some((namespace, name)) => format!("it belongs to the Helm release {name} in namespace {namespace}"),
            None => format!("it exists, and is not part of the Helm release {}", self.release.name),
        };
        Err(Failure::new(Reason::Conflict, message)
            .advise("To make it the release's, give the chart the argument --take-ownership."))
    }
}
