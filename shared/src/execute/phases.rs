//! The one loop: it starts each phase once those before it have ended as it asks, and says what becomes of the rest.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::execution::report_document;
use super::{Execution, Worker, report};
use crate::model::error::{Exit, Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::Role;
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::plan::{InventoryWork, Phase, Plan, When, Work};
use crate::session::Session;
use crate::source::desired::DesiredStage;
use crate::source::stages::in_stage;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
}

pub(super) async fn run(execution: &Execution<'_>, plan: Plan, worker: &impl Worker) -> Result<(), Fatal> {
    let session = execution.session;
    let mut states = vec![State::Waiting; plan.phases.len()];
    let mut waiting = BTreeMap::from_iter(plan.phases.into_iter().enumerate());
    let mut running = FuturesUnordered::new();
    let mut outcome = Ok(());
    loop {
        let is_due = |_: &usize, phase: &mut Phase| outcome.is_ok() && is_due(session, phase, &states);
        for (id, phase) in Vec::from_iter(waiting.extract_if(.., is_due)) {
            states[id] = State::Running;
            running.push(async move { (id, Box::pin(run_one(execution, phase, worker)).await) });
        }
        let Some((id, ending)) = running.next().await else { break };
        states[id] = if ending.is_ok() && session.is_going_well() { State::Succeeded } else { State::Failed };
        outcome = outcome.and(ending);
    }
    let unstarted = Vec::from_iter(waiting.into_values().filter(|phase| phase.when == When::Succeeded));
    if outcome.is_err() || !session.is_going_well() {
        if outcome.is_ok() {
            execution.report_failed_stage(&unstarted);
            unstarted.iter().for_each(|phase| skip(execution, phase));
        }
        execution.leave_stage();
        return outcome.and_then(|()| session.give_up());
    }
    Ok(())
}

fn is_due(session: &Session, phase: &Phase, states: &[State]) -> bool {
    let mut before = phase.after.iter().map(|&id| states[id]);
    match phase.when {
        When::Succeeded => session.is_going_well() && before.all(|state| state == State::Succeeded),
        When::Failed => {
            let may_react = session.failed.get() && session.stop.cause().is_none() && !session.settings.is_dry_run();
            may_react && before.any(|state| state == State::Failed)
        }
    }
}

async fn run_one(
    execution: &Execution<'_>,
    Phase { stage, work, .. }: Phase,
    worker: &impl Worker,
) -> Result<(), Fatal> {
    match &stage {
        Some(label) => execution.enter_stage(label),

        None => execution.leave_stage(),
    }
    let names_its_stage = matches!(work, Work::Deferred(_));
    let outcome = worker.work(execution, stage.as_ref().map(|label| label.index), work).await;
    outcome.map_err(|fatal| in_stage(stage.and_then(|label| label.name).filter(|_| !names_its_stage).as_deref(), fatal))
}

/// Says what a failure has kept a phase from doing, where that is not plain.
fn skip(execution: &Execution<'_>, phase: &Phase) {
    let session = execution.session;
    match &phase.work {
        Work::Steps(steps) if execution.is_in_stage(phase.stage.as_ref()) => {
            execution.report_kept(steps);
            let why = Why::new(Reason::DependencyFailed, "what had to go before it has not");
            for item in steps.items.iter().filter(|item| item.role == Role::Remove && item.reported) {
                report(session, item, Outcome::Skipped, Some(why.clone()));
            }
        }
        Work::Inventory(InventoryWork::Share(shared)) if execution.is_in_stage(phase.stage.as_ref()) => {
            shared.iter().for_each(|(item, why)| report(session, item, Outcome::Kept, Some(why.clone())));
        }
        Work::Deferred(deferred) => {
            let why = Why::new(Reason::DependencyFailed, "its kind is not served until the rest of its stage is ready");
            // A stage that has not begun gets no results.
            let own = deferred.rest.stages.iter().filter(|stage| execution.is_in_stage(Some(&stage.label)));
            for document in own.flat_map(DesiredStage::documents) {
                report_document(session, document, Outcome::Skipped, Some(why.clone()));
            }
        }
        Work::Prune(pruning) if pruning.may_have_work && session.exit() != Exit::Done => {
            session.events.note("no former member is pruned after a failure; the next good run will do it");
        }
        Work::Cleanup(cleanup) => {
            let names = bullets(cleanup.made.iter().map(|item| &item.id));
            session.events.note(format!("what the run created stays, as it may still be in use:{names}"));
        }
        _ => {}
    }
}
