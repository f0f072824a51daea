//! Carries a plan out. One loop runs its phases, and a [`Worker`] does the work of each.
//!
//! Each command has a worker of its own, so that a plugin links only what its plans can hold.

mod command;
mod endings;
mod execution;

pub mod logs;
mod owners;
mod phases;
mod releases;
pub mod revision;
mod stability;
mod steps;
mod takeover;
mod verify;
pub mod workers;

pub use self::execution::{Execution, report};
pub use self::owners::return_owners;
use self::workers::preview::Previewer;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::plan::{Planned, Work, graph};
use crate::session::Session;

/// Does the work of phases.
#[expect(async_fn_in_trait, reason = "everything runs on one thread")]
pub trait Worker {
    /// `stage` is the place of the phase's stage.
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal>;
}

/// Carries out a plan that changes the cluster. A dry run prints it instead, and one with a refusal changes nothing.
pub async fn change(execution: &Execution<'_>, planned: Planned, worker: &impl Worker) -> Result<(), Fatal> {
    let Planned { plan, readings } = planned;
    execution.begin(readings);
    execution.log.borrow_mut().is_upgrade |= plan.is_upgrade;
    if execution.session.settings.is_dry_run() {
        let stages = graph::rows(&plan);
        if stages.len() > 1 {
            execution.session.events.emit(Event::Plan(stages));
        }
        return phases::run(execution, plan, &Previewer).await;
    }
    match plan.refused() {
        Some(culprit) => {
            execution.refuse(&plan, &culprit.id);
            Ok(())
        }
        None => {
            let outcome = phases::run(execution, plan, worker).await;
            if outcome.is_err() || !execution.session.is_going_well() {
                Box::pin(releases::abandon(execution)).await;
            }
            outcome
        }
    }
}

/// Carries out a plan that only waits.
pub async fn watch(session: &Session, planned: Planned, worker: &impl Worker) -> Result<(), Fatal> {
    let execution = Execution::new(session, None);
    execution.begin(planned.readings);
    phases::run(&execution, planned.plan, worker).await
}
