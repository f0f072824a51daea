//! Replacing an object: prove, back up, write down, and only then delete and create.

use std::rc::Rc;

use serde_json::Value;

use super::Turn;
use super::apply::record_write;
use super::claims::expand_claims;
use super::clearance::{await_clearance, note_validity};
use super::delete::spare_claims;
use super::swap::{Saved, create_replacement, swap};
use crate::inventory::backup;
use crate::inventory::journal::Unfinished;
use crate::model::event::{Events, Outcome};
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::plan::Action;
use crate::rules::fields;
use crate::write::replacement::{Grounds, carried, carry_over, permit_to_replace, prove_replaceable};

pub async fn prove_and_replace(turn: Turn<'_>, live: &Value, grounds: Grounds) -> Result<(), Failure> {
    prove_replaceable(turn.target(), live, &grounds, None).await?;
    replace(turn, live, grounds).await
}

pub async fn replace(turn: Turn<'_>, proved: &Value, grounds: Grounds) -> Result<(), Failure> {
    let item = turn.item;
    let events = &turn.session.events;
    let entry = turn.entry();
    let is_foretold = entry.may_replace
        || matches!(entry.action, Action::Replace(_))
        || matches!(grounds, Grounds::Hook | Grounds::Asked);
    if !is_foretold && !item.is_hook() {
        let failure = Failure::new(
            Reason::NotConfirmed,
            format!("its replacement was not confirmed, as the plan did not have it: {grounds}"),
        );
        return Err(failure.advise("Nothing was deleted. Run again."));
    }
    note_validity(turn, true);
    await_clearance(turn).await?;

    let live = look_again(turn, proved).await?;
    let permit = permit_to_replace(turn.target(), &live, &grounds).await?;
    let carried = carried(turn.target(), &live).await?;
    let (body, old) = (carry_over(item, &carried), fields::recreatable(&item.id, &live));
    let path = backup::save(&item.id, &old).map_err(|error| {
        Failure::new(Reason::BackupFailed, format!("cannot save a backup: {error}")).advise("Nothing was deleted.")
    })?;
    let has_grown = matches!(grounds, Grounds::Growth);
    if has_grown {
        expand_claims(turn, &live).await?;
    }
    turn.state().spares_dependents.set(has_grown);
    if !item.is_hook() {
        // The journal stores this with its entry, so that a killed run's new object still counts as the member.
        if let Some(set) = turn.batch().set {
            set.members.make_pending(&item.id);
        }
        let copy = item.origin.is_none().then(|| (*item.body).clone());
        turn.batch().journal.begin(Unfinished { id: item.id.clone(), carried, copy }).await?;
    }
    events.note(format!("replacing {}: {grounds}\nbackup: {}", item.id, path.display()));
    // Orphaned along with the Pods, grown claims need no other care.
    if !has_grown {
        warn_of_kept_claims(events, &item.id, &body, &live);
        spare_claims(turn, &permit, &live).await?;
    }
    swap(turn, &permit, &body, Saved { live, manifest: old, path }).await
}

/// The clearance may have kept us waiting, and both the guards and the backup must see what is deleted.
async fn look_again(turn: Turn<'_>, proved: &Value) -> Result<Rc<Value>, Failure> {
    let Item { resource, id, .. } = turn.item;
    match turn.session.api.get(resource, &id.namespace, &id.name).await? {
        Some(live) if live.uid() != proved.uid() => {
            Err(Failure::new(Reason::Conflict, "someone else has just replaced it").advise("It was not deleted."))
        }
        live => Ok(Rc::new(live.unwrap_or_else(|| proved.clone()))),
    }
}

/// Creates an object that an earlier run deleted to replace. Returns whether what it had could be carried over.
pub async fn finish_replacement(turn: Turn<'_>, carried: &Value) -> Result<bool, Failure> {
    let (item, events) = (turn.item, &turn.session.events);
    events.note(format!("finishing the replacement of {}: {}", item.id, Grounds::Unfinished));
    match create_replacement(turn, &carry_over(item, carried)).await {
        Ok(object) => record_write(turn, Outcome::Recreated, None, object).await.map(|()| true),
        Err(failure) => {
            events.warn(format!("{} cannot be given what it had before: {}", item.id, failure.why.message));
            Ok(false)
        }
    }
}

fn warn_of_kept_claims(events: &Events, id: &ObjectId, new: &Value, old: &Value) {
    let specs = |set: &Value| -> Vec<Value> {
        let templates = set.items("spec.volumeClaimTemplates").iter();
        templates
            .flat_map(|claim| {
                ["spec.resources", "spec.storageClassName", "spec.accessModes"].map(|path| claim.at(path).clone())
            })
            .collect()
    };
    if id.is_stateful_set() && !specs(old).is_empty() && specs(new) != specs(old) {
        events.warn(format!(
            "{id} keeps its existing claims, with their old size and class; only new ones follow the new template"
        ));
    }
}
