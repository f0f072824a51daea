//! Replacing an object: prove, back up, write down, and only then delete and create.

use std::rc::Rc;

use serde_json::Value;

use super::Engine;
use super::swap::Saved;
use crate::change::Action;
use crate::change::replacement::{Grounds, carry_over};
use crate::inventory::backup;
use crate::inventory::journal::Unfinished;
use crate::model::event::{Events, Outcome};
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::fields;

impl Engine<'_> {
    pub(super) async fn prove_and_replace(&self, at: usize, live: &Value, grounds: Grounds) -> Result<(), Failure> {
        self.change.prove_replaceable(at, live, &grounds, None).await?;
        self.replace(at, live, grounds).await
    }

    pub(super) async fn replace(&self, at: usize, proved: &Value, grounds: Grounds) -> Result<(), Failure> {
        let (item, change, events) = (&self.items[at], self.change, &self.session.events);
        if !item.is_hook() && change.is_agreed.get() && !matches!(change.decision(at).action, Action::Replace(_)) {
            return Err(Failure::new(Reason::NotConfirmed, format!("its replacement was not confirmed: {grounds}"))
                .advise("Nothing was deleted. Run again."));
        }
        self.note_validity(at, true);
        self.await_clearance().await?;

        let live = self.look_again(at, proved).await?;
        let permit = change.permit_to_replace(at, &live, &grounds).await?;
        let carried = change.carried(at, &live).await?;
        let (body, old) = (carry_over(item, &carried), fields::recreatable(&item.id, &live));
        let path = backup::save(&item.id, &old).map_err(|error| {
            Failure::new(Reason::BackupFailed, format!("cannot save a backup: {error}")).advise("Nothing was deleted.")
        })?;
        let has_grown = matches!(grounds, Grounds::Growth);
        if has_grown {
            self.expand_claims(at, &live).await?;
        }
        self.states[at].spares_dependents.set(has_grown);
        if !item.is_hook() {
            let copy = item.origin.is_none().then(|| (*item.body).clone());
            change.journal.begin(Unfinished { id: item.id.clone(), carried, copy }).await?;
        }
        events.note(format!("replacing {}: {grounds}\nbackup: {}", item.id, path.display()));
        // Orphaned along with the Pods, grown claims need no other care.
        if !has_grown {
            warn_of_kept_claims(events, &item.id, &body, &live);
            self.spare_claims(at, &permit, &live).await?;
        }
        self.swap(at, &permit, &body, Saved { live, manifest: old, path }).await
    }

    /// The clearance may have kept us waiting, and both the guards and the backup must see what is deleted.
    async fn look_again(&self, at: usize, proved: &Value) -> Result<Rc<Value>, Failure> {
        let Item { resource, id, .. } = &self.items[at];
        match self.session.api.get(resource, &id.namespace, &id.name).await? {
            Some(live) if live.uid() != proved.uid() => {
                Err(Failure::new(Reason::Conflict, "someone else has just replaced it").advise("It was not deleted."))
            }
            live => Ok(Rc::new(live.unwrap_or_else(|| proved.clone()))),
        }
    }

    /// Creates an object that an earlier run deleted to replace. Returns whether what it had could be carried over.
    pub(super) async fn finish_replacement(&self, at: usize, carried: &Value) -> Result<bool, Failure> {
        let (item, events) = (&self.items[at], &self.session.events);
        events.note(format!("finishing the replacement of {}: {}", item.id, Grounds::Unfinished));
        match self.create_replacement(at, &carry_over(item, carried)).await {
            Ok(object) => self.record_write(at, Outcome::Recreated, None, object).await.map(|()| true),
            Err(failure) => {
                events.warn(format!("{} cannot be given what it had before: {}", item.id, failure.why.message));
                Ok(false)
            }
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
