//! Decides how to take back what a run did to each object. No I/O.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use crate::model::error::Why;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{Marks, Recreate};
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::reason::Reason;
use crate::plan::Change;
use crate::plan::facts::Facts;
use crate::plan::release::is_still_its;
use crate::removal::in_use::can_be_used;
use crate::rules::{drift, fields, membership, restore};
use crate::write::replicas::is_autoscaler;

enum Remedy {
    Nothing,
    Restore(Value),
    /// All but the replicas.
    RestoreUnscaled(Value),
    Delete(Rc<Value>),
    Leave(Why),
}

impl Change {
    /// A write without an answer was carried out if the object now has it.
    fn written<'a>(&'a self, live: Option<&'a Value>, manager: &str) -> Option<&'a Value> {
        let is_new = |live: &Value| self.before.as_deref().is_none_or(|old| !fields::is_same_content(old, live));
        let is_ours =
            |live: &&Value| self.item.role == Role::Apply && fields::needs_no_write(&self.item.body, live, manager);
        self.after.as_deref().or(live.filter(is_ours).filter(|live| is_new(live)))
    }

    fn remedy(&self, live: Option<&Rc<Value>>, manager: &str) -> Remedy {
        let (id, now) = (&self.item.id, live.map(|live| &**live));
        let by_another = |what: &str| Remedy::Leave(Why::new(Reason::Overwritten, format!("someone has {what} since")));
        let after = self.written(now, manager);
        match (after, now) {
            (None, _) if self.outcome.is_none() => return Remedy::Nothing,
            (_, None) if self.is_creation() => return Remedy::Nothing,
            (Some(_), None) => return by_another("deleted it"),
            (None, Some(_)) => return by_another("created it again"),
            (Some(after), Some(now)) if after.uid() != now.uid() => return by_another("replaced it"),
            (Some(after), Some(now)) => {
                let (manifest, before, is_autoscaled) = (&*self.item.body, self.before.as_deref(), self.is_autoscaled);
                if let Some(why) =
                    drift::change_since(&drift::Write { manifest, before, after, manager, is_autoscaled }, now)
                {
                    return Remedy::Leave(why);
                }
            }
            (None, None) => {}
        }
        let Some(before) = self.before.as_deref() else {
            return match live.filter(|_| self.is_creation()) {
                Some(live) => Remedy::Delete(live.clone()),
                None => Remedy::Leave(Why::new(Reason::Unseen, "what it was before the run could not be read")),
            };
        };
        let manifest = match after.filter(|after| after.uid() == before.uid()) {
            Some(after) => fields::earlier_manifest(before, after, manager),
            None => fields::for_rerun(id, before),
        };
        if let Some(spared) = now.and_then(|now| restore::sparing_claims(id, &manifest, now)) {
            return Remedy::RestoreUnscaled(spared);
        }
        restore::objection(id, &fields::for_rerun(id, before), now).map_or(Remedy::Restore(manifest), Remedy::Leave)
    }
}

/// The way back from one stage.
#[derive(Default)]
pub struct Reversal {
    pub restored: Vec<Item>,
    /// What to delete once that is ready.
    pub former: Vec<Item>,
    /// What the run made and has to go first.
    pub in_the_way: Vec<Item>,
    /// Each holds its live object, if it has one.
    pub left: Vec<(Item, Why)>,
    /// What the run took into its set.
    pub adopted: Vec<Item>,
    pub warnings: Vec<String>,
}

impl Reversal {
    pub fn of(changes: &[&Change], facts: &Facts, manager: &str, set_id: Option<&str>) -> Self {
        // What was pruned first needs back the name, port or quota that it gave up.
        let pruned = changes.iter().filter(|change| change.item.role == Role::Remove);
        let pruned: HashSet<_> = pruned.map(|change| change.item.id.group_kind()).collect();
        // What Pods use can go only once they are put back, and takes no quota from another kind.
        let is_in_the_way = |id: &ObjectId| {
            restore::governs(id)
                || is_autoscaler(id)
                || if can_be_used(id) { pruned.contains(&id.group_kind()) } else { !pruned.is_empty() }
        };
        let [mut items, mut former, mut in_the_way, mut adopted] = [const { Vec::new() }; 4];
        let mut left = Vec::new();
        let mut warnings = Vec::new();
        for change in changes {
            let item = &change.item;
            let live = facts.live(&item.id);
            let as_live = |live: &Rc<Value>| item.as_live(live.clone());
            let remedy = change.remedy(live, manager);
            if matches!(remedy, Remedy::RestoreUnscaled(_)) {
                warnings.push(format!("{} keeps its replicas: {}", item.id, restore::SCALING_DELETES_CLAIMS));
            }
            match remedy {
                Remedy::Nothing => {}
                Remedy::Leave(why) => left.push((live.map_or_else(|| item.clone(), as_live), why)),
                Remedy::Delete(live) if is_in_the_way(&item.id) => {
                    in_the_way.push(Item { role: Role::Remove, ..as_live(&live) })
                }
                Remedy::Delete(live) => former.push(Item { role: Role::Remove, ..as_live(&live) }),
                Remedy::Restore(manifest) | Remedy::RestoreUnscaled(manifest) => {
                    let before = change.before.as_deref().unwrap_or(&Value::Null);
                    let restored = to_restore(item, manifest, before);
                    let is_adopted = restored.can_join() && set_id.is_some_and(|id| !membership::is_member(before, id));
                    adopted.extend(is_adopted.then(|| restored.clone()));
                    items.push(restored);
                }
            }
        }
        Self { restored: items, former, in_the_way, left, adopted, warnings }
    }

    /// The way back to a release's manifests, whatever has been written since.
    pub fn to_manifests(objects: &[Item], formers: &[Item], facts: &Facts) -> Self {
        let mut all = Self::default();
        for item in objects {
            let live = facts.live(&item.id);
            if let Some(spared) = live.and_then(|live| restore::sparing_claims(&item.id, &item.body, live)) {
                all.warnings.push(format!("{} keeps its replicas: {}", item.id, restore::SCALING_DELETES_CLAIMS));
                all.restored.push(Item { body: Rc::new(spared), ..item.clone() });
            } else if let Some(why) = restore::objection(&item.id, &item.body, live.map(Rc::as_ref)) {
                let differing = live.filter(|live| !fields::needs_no_write(&item.body, live, fields::helm::MANAGER));
                all.left.extend(differing.map(|live| (item.as_live(live.clone()), why)));
            } else {
                all.restored.push(item.clone());
            }
        }
        let existing = formers.iter().filter_map(|item| {
            Some(item.as_live(facts.live(&item.id).filter(|live| is_still_its(item, live))?.clone()))
        });
        all.former.extend(existing.map(|item| Item { role: Role::Remove, ..item }));
        all
    }
}

fn to_restore(item: &Item, manifest: Value, before: &Value) -> Item {
    let marks = Marks {
        recreate: Recreate::Never,
        create_only: false,
        hook: item.as_restored().marks.hook.clone(),
        ..Marks::read_live(before)
    };
    Item {
        body: Rc::new(manifest),
        origin: Some(Origin::described("the state before this run")),
        marks: Rc::new(marks),
        role: Role::Apply,
        is_in_kept_stage: item.is_in_kept_stage,
        release: item.release.clone(),
        ..Item::named(item.resource.clone(), item.id.clone())
    }
}
