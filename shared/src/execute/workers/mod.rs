//! The work of each command's phases.

mod apply;
mod delete;
pub(super) mod preview;
mod prune;
mod undo;
mod wait;

use std::collections::HashSet;

use super::verify::Standard;
use super::{Execution, Worker, releases, steps};
use crate::inventory::set::{Joining, Set};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::CREATED_FOR;
use crate::plan::{InventoryWork, Record, Steps, Work};
use crate::removal::Readings;
use crate::rules::deletion::Intent;
use crate::source::desired::Label;

pub use self::apply::Applier;
pub use self::delete::Remover;
pub use self::undo::Restorer;
pub use self::wait::{AbsenceWatcher, ReadinessWatcher};

/// Does the work that every plan which changes the cluster may hold. The other workers leave that to it.
pub struct Changer;

impl Worker for Changer {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        match work {
            Work::Steps(steps) => carry_out(execution, stage, &steps, &execution.readings()).await.map(drop),
            Work::Inventory(InventoryWork::Dismiss(adopted)) => {
                execution.session.attempt(dismiss(execution, &adopted)).await
            }
            Work::Release(work) => releases::work(execution, stage, *work).await,
            Work::Stability | Work::StillStable => {
                execution.await_stable(matches!(work, Work::StillStable)).await;
                Ok(())
            }
            Work::Command(line) => execution.run_command(&line).await,
            Work::Verify => execution.verify(Standard::Exit).await.map(drop),
            _ => unreachable!("a command's plans hold only what its worker does"),
        }
    }
}

/// Runs steps that write and delete, and keeps the set's record in line with them.
async fn carry_out(
    execution: &Execution<'_>,
    stage: Option<usize>,
    steps: &Steps,
    readings: &Readings,
) -> Result<Vec<Record>, Fatal> {
    let session = execution.session;
    if let Some(set) = execution.set {
        session.attempt(record_members(set, execution.stage.as_ref(), steps)).await?;
    }
    if let Some(revision) = &steps.revision {
        session.attempt(Box::pin(releases::begin(execution, stage, &revision.record))).await?;
    }
    execution.log.borrow_mut().has_begun |= !steps.items.is_empty();
    execution.log.borrow_mut().kept.extend(steps.kept.iter().cloned());
    let phase = execution.open(steps, readings);
    steps::drive(&phase, steps::change).await;
    if session.failed.get() {
        session.stop.resume_after_failure();
        steps::remove_hooks_after_failure(&phase).await;
    }
    let records = execution.close(stage, &phase);
    // A member stays recorded until it is gone, so that a later run still waits for it.
    for Record { item, .. } in records.iter().filter(|record| record.item.role == Role::Remove && record.is_gone) {
        phase.batch().journal.end(&item.id).await;
        if let Some(set) = execution.set {
            set.members.forget(&item.id);
        }
    }
    Ok(records)
}

/// Takes objects out of the set. Each holds its live object, unless the run has written it since.
async fn dismiss(execution: &Execution<'_>, adopted: &[Item]) -> Result<(), Fatal> {
    let Some(set) = execution.set else { return Ok(()) };
    for item in adopted {
        let written = execution
            .log
            .borrow()
            .records
            .iter()
            .rfind(|record| record.item.id == item.id)
            .and_then(|record| record.write.clone());
        set.dismiss(&item.resource, &item.id, &written.map_or_else(|| item.body.clone(), |write| write.after)).await?;
    }
    Ok(())
}

/// Lists a phase's objects before any is written, so that a killed run leaves nothing that the set does not know.
async fn record_members(set: &Set, stage: Option<&Label>, steps: &Steps) -> Result<(), Fatal> {
    if matches!(steps.terms.deletion.intent, Intent::Member | Intent::Prune | Intent::Undo) {
        for (item, _) in steps.kept.iter().filter(|(item, _)| item.release.is_none()) {
            set.leave_to_others(item).await?;
        }
    }
    let mut joining = HashSet::new();
    for (item, entry) in steps.entries().filter(|(item, _)| item.role == Role::Apply) {
        if item.can_join() {
            let live = entry.before.as_deref();
            set.members.expect(&Joining {
                item,
                live,
                has_label: live.is_some_and(|live| set.has_marked(live)),
                stage: stage.and_then(|label| label.name.as_deref()),
                is_restored: steps.terms.lifecycle == Lifecycle::Rollback,
            });
            joining.insert(&item.id);
        } else if item.body.annotation(CREATED_FOR).is_some() && item.marks.create_only && item.origin.is_none() {
            set.members.note_created_namespace(&item.id.name);
        }
    }
    if steps.items.iter().any(|item| item.role == Role::Apply && !item.is_hook()) {
        if let Some(label) = stage {
            set.releases.note_place(joining, &label.after_releases);
        }
        set.save().await?;
    }
    Ok(())
}
