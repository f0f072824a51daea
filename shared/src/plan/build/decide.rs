//! The one decider: what reading says is to be done to an object.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::Recreate;
use crate::model::object::ObjectId;
use crate::plan::facts::{Facts, Observed};
use crate::plan::{Action, Decision, Entry, Forecast, Proof, Steps};
use crate::rules::{fields, membership};
use crate::source::config::is_config;
use crate::write::replacement::{Grounds, ImmutableChange, evident_grounds, recreate_policy, silent_change};
use crate::write::replicas;

pub struct Decider<'a> {
    pub steps: &'a Steps,
    pub facts: &'a Facts,
    /// What earlier phases write.
    pub written: &'a HashSet<ObjectId>,
}

/// The keys that others have added to a ConfigMap or Secret which, as a hook, is created afresh.
fn keys_dropped_with_hook<'a>(item: &Item, live: &'a Value) -> Vec<(&'static str, &'a str)> {
    let starts_afresh = is_config(&item.id) && item.marks.hook.as_ref().is_some_and(|hook| hook.delete_before_creation);
    let keys =
        ["data", "binaryData"].into_iter().flat_map(|map| live.entries(map).map(move |(key, _)| (map, key.as_str())));
    keys.filter(|(map, key)| starts_afresh && item.body[map][key].is_null()).collect()
}

impl Decider<'_> {
    pub fn decide(&self, at: usize) -> Entry {
        let item = &self.steps.items[at];
        if item.role != Role::Apply {
            return Decision { proof: Proof::Read, ..Decision::of(item) }.into();
        }
        let live = self.facts.live(&item.id).filter(|_| !item.has_generated_name());
        let mut entry = Entry::from(Decision::unproved(item, live.cloned(), self.proof(at)));
        entry.is_read = self.facts.doubt(&item.id).is_none();
        entry.may_replace = recreate_policy(item, self.steps.terms.recreate) != Recreate::Never;
        if let Some(live) = live {
            (entry.action, entry.forecast) = self.compare(item, live);
            if let Err(failure) = self.steps.terms.check_owner(item, live) {
                entry.proof = Proof::Refused(failure);
            }
        }
        entry
    }

    /// Whether the server can judge the item now, or only once something else has been written.
    fn proof(&self, at: usize) -> Proof {
        let Steps { items, order, .. } = self.steps;
        let item = &items[at];
        let is_to_come =
            |id: &ObjectId| self.facts.lacks(id) || (id.is_crd() && self.facts.unserved.contains(&item.resource));
        let needs = Vec::from_iter(
            order.relations[at].prerequisites.iter().copied().filter(|&other| is_to_come(&items[other].id)),
        );
        let from_earlier = item.namespace_and_crd().find(|id| self.written.contains(id) && is_to_come(id));
        let until = match needs.first().map(|&other| items[other].id.clone()).or(from_earlier) {
            Some(id) => format!("{} is applied", id.short()),
            None if self.written.contains(&item.id) && !item.is_hook() && item.reported => {
                "an earlier stage has applied it".into()
            }
            None if matches!(self.facts.get(&item.id), Observed::Unknown(_)) => "it can be read".into(),
            None => return Proof::Read,
        };
        Proof::Provisional { until, needs }
    }

    /// The action is an update whenever a write is needed, even one that the forecast knows to change no content.
    fn compare(&self, item: &Item, live: &Rc<Value>) -> (Action, Forecast) {
        let terms = &self.steps.terms;
        let live = &terms.as_ours(item, live).map_or_else(|| live.clone(), Rc::new);
        let set = self.facts.set.as_ref().filter(|set| item.can_join() && !membership::is_member(live, &set.id));
        let evident = evident_grounds(item, terms.recreate, live);
        let is_scaled = self.facts.autoscaled.contains(&item.id) && !terms.takes_replicas;
        let body = replicas::body_for(item, live, &terms.manager, is_scaled);
        let is_applied = item.marks.create_only || fields::is_applied(&body, live, &terms.manager);
        let dropped = keys_dropped_with_hook(item, live);
        if is_applied && set.is_none() && evident.is_none() && dropped.is_empty() {
            return (Action::Leave, Forecast { action: Action::Leave, after: None, frozen: None });
        }
        let after = if item.marks.create_only {
            fields::comparable(live)
        } else {
            fields::predict(&body, live, &terms.manager)
        };
        let mut after = set.map(|set| membership::marked(&set.id, &set.parent, &item.id, &after)).unwrap_or(after);
        for (map, key) in dropped {
            json::remove(&mut after, map, key);
        }
        let frozen = self.frozen_change(item, live, &after);
        let may_replace = recreate_policy(item, terms.recreate) != Recreate::Never;
        let foreseen = match evident.clone().or(frozen.clone().map(Grounds::Immutable)).filter(|_| may_replace) {
            Some(grounds) => Action::Replace(grounds),
            None if frozen.is_none() && fields::differences(&fields::comparable(live), &after).is_empty() => {
                Action::Leave
            }
            None => Action::Update,
        };
        let action = evident.map_or(Action::Update, Action::Replace);
        (action, Forecast { action: foreseen, after: Some(Rc::new(after)), frozen })
    }

    fn frozen_change(&self, item: &Item, live: &Value, after: &Value) -> Option<ImmutableChange> {
        let changed = fields::changed_frozen_fields(&item.id, live, after);
        if changed.is_empty() {
            return silent_change(&item.id, &item.body, live, &self.steps.terms.manager)
                .filter(|_| !item.marks.create_only);
        }
        let description = Vec::from_iter(changed.iter().map(|field| format!("{field} is immutable"))).join(", ");
        Some(ImmutableChange { description, is_refused: false, remedy: None })
    }
}
