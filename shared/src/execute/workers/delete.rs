//! The worker of `ordered-delete`.

use std::collections::HashSet;

use super::{Changer, carry_out};
use crate::execute::{self, Execution, Worker, report};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::plan::delete::Deleter;
use crate::plan::{InventoryWork, Record, Work};

pub struct Remover<'a> {
    pub deleter: &'a Deleter<'a>,
}

impl Worker for Remover<'_> {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let session = execution.session;
        match (work, execution.set) {
            (Work::Steps(steps), set) => {
                if stage.is_some() && !execution.log.borrow().records.is_empty() {
                    // An earlier stage may have taken kinds away.
                    session.api.forget_catalog();
                }
                let records = carry_out(execution, stage, &steps, &execution.readings()).await?;
                // Without the last wait, a deletion that has begun is as far as we follow it.
                let has_begun = |record: &&Record| {
                    !record.was_awaited && matches!(record.outcome, Some(Outcome::Deleted | Outcome::Gone))
                };
                if let Some(set) = set {
                    records.iter().filter(has_begun).for_each(|record| set.members.forget(&record.item.id));
                }
                Ok(())
            }

            (Work::Inventory(InventoryWork::Note { members, made }), Some(set)) => {
                members.iter().for_each(|id| set.members.forget(id));

                session.attempt(note_made(set, made)).await
            }
            (Work::Inventory(InventoryWork::Share(shared)), Some(set)) => {
                Box::pin(self.share(execution, set, shared)).await
            }
            (Work::Inventory(InventoryWork::Close { last }), Some(set)) => session.attempt(close(set, &last)).await,
            (work, _) => Changer.work(execution, stage, work).await,
        }
    }
}

impl Remover<'_> {
    /// Leaves shared objects to the other sets, once our own members have gone. Sets that are deleted at the same time
    /// all do so, and the last of them finds that the objects are left to it.
    async fn share(&self, execution: &Execution<'_>, set: &Set, shared: Vec<(Item, Why)>) -> Result<(), Fatal> {
        let session = execution.session;
        let mut ours = Vec::new();
        for (item, why) in shared {
            if session.attempt(async { Ok(set.leave_to_others(&item).await?) }).await? {
                report(session, &item, Outcome::Kept, Some(why));
            } else {
                ours.push(item);
            }
        }
        let planned = session.attempt(self.deleter.plan_left_to_us(ours)).await?;
        let home = ObjectId::of_namespace(&set.parent.namespace);
        if planned.plan.entries().any(|(item, _)| item.id == home) {
            set.release().await;
        }
        execute::change(execution, planned, self).await
    }
}

/// Writes down what members and releases have made, while they are there to show it.
async fn note_made(set: &Set, own: HashSet<String>) -> Result<(), Fatal> {
    let mut known = set.members.made();
    known.extend(set.members.all().into_iter().filter_map(|(_, member)| member.uid));
    if !own.is_subset(&known) {
        set.members.note_made(own.difference(&known).cloned());
        set.save().await?;
    }
    Ok(())
}

async fn close(set: &Set, last: &[ObjectId]) -> Result<(), Fatal> {
    // The record goes with its Namespace, and is needed again if that deletion is refused.
    if last.contains(&ObjectId::of_namespace(&set.parent.namespace)) {
        set.release().await;
    } else if set.releases.all().is_empty() && set.members.all().iter().all(|(id, _)| last.contains(id)) {
        set.remove().await?;
    }
    Ok(())
}
