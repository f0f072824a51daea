//! The one loop: it starts each phase once those before it have ended as it asks, and says what becomes of the rest.
//!
//! The phases of a named stage count as one here. They go through the same loop with a session of their own, so that a
//! stage can fail or time out while the others go on.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::endings::{Ending, Endings};
use super::execution::report_document;
use super::{Execution, Worker, releases, report};
use crate::model::error::{Exit, Fatal, Why};
use crate::model::event::{self, Event, Outcome};
use crate::model::item::Role;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::model::text::bullets;
use crate::plan::{InventoryWork, Phase, Plan, When, Work};
use crate::session::Session;
use crate::source::desired::{DesiredStage, Label};
use crate::source::stages::in_stage;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
}

struct Task {
    /// Places among the tasks.
    after: Vec<usize>,
    when: When,
    label: Option<Label>,
    job: Job,
}

enum Job {
    Phase(Work),
    Stage(Plan),
}

fn tasks(execution: &Execution<'_>, plan: Plan) -> Vec<Task> {
    let (mut tasks, mut task_of) = (Vec::<Task>::new(), Vec::new());
    let place = |label: &Option<Label>| label.as_ref().map(|label| label.index);
    for (id, phase) in plan.phases.into_iter().enumerate() {
        let is_of_stage = execution.stage.is_none() && phase.stage.as_ref().is_some_and(|label| label.name.is_some());
        let (after, when, label) =
            (phase.after.iter().map(|&id| task_of[id]).collect(), phase.when, phase.stage.clone());
        match tasks.last_mut() {
            Some(Task { job: Job::Stage(stage), label: own, .. }) if place(own) == place(&label) => {
                let first = id - stage.phases.len();
                stage.phases.push(Phase { after: phase.after.iter().map(|id| id - first).collect(), ..phase });
            }
            _ if is_of_stage => {
                let stage = Plan { phases: vec![Phase { after: Vec::new(), ..phase }], ..Plan::default() };
                tasks.push(Task { after, when, label, job: Job::Stage(stage) });
            }
            _ => tasks.push(Task { after, when, label, job: Job::Phase(phase.work) }),
        }
        task_of.push(tasks.len() - 1);
    }
    tasks
}

pub(super) async fn run(execution: &Execution<'_>, plan: Plan, worker: &impl Worker) -> Result<(), Fatal> {
    let (session, ends_at_failure) = (execution.session, plan.ends_at_failure);
    let mut waiting = BTreeMap::from_iter(tasks(execution, plan).into_iter().enumerate());
    let mut states = vec![State::Waiting; waiting.len()];
    let (mut running, mut endings) = (FuturesUnordered::new(), Endings::default());
    let mut last_stage = None;
    loop {
        // What a dry run prints of one stage stays together.
        let room = if session.settings.is_dry_run() { 1 } else { usize::MAX };
        let is_due = |_: &usize, task: &mut Task| is_due(session, task, &states, &endings);
        for (id, task) in Vec::from_iter(waiting.extract_if(.., is_due).take(room)) {
            states[id] = State::Running;
            last_stage = task.label.as_ref().map(|label| label.index);
            running.push(async move { (id, Box::pin(run_task(execution, task, worker)).await) });
        }
        let Some((id, ending)) = running.next().await else { break };
        states[id] = if ending.has_succeeded { State::Succeeded } else { State::Failed };
        if ends_at_failure && !ending.has_succeeded && ending.stage.is_some() && session.stop.cause().is_none() {
            session.stop.trigger(Cause::Failure);
        }
        endings.add(ending);
    }
    let unstarted = Vec::from_iter(waiting.into_values().filter(|task| task.when == When::Succeeded));
    let skipped_stages = unstarted.iter().filter(|task| matches!(task.job, Job::Stage(_)));
    endings.conclude(session, skipped_stages.filter_map(|task| task.label.as_ref()?.name.as_deref()).collect())?;
    if session.is_going_well() {
        return Ok(());
    }
    for task in unstarted {
        if let Job::Phase(work) = task.job {
            skip(execution, &work, task.label.map(|label| label.index) == last_stage);
        }
    }
    session.give_up()
}

fn is_due(session: &Session, task: &Task, states: &[State], endings: &Endings) -> bool {
    let mut before = task.after.iter().map(|&id| states[id]);
    match task.when {
        When::Succeeded => session.is_going_well() && before.all(|state| state == State::Succeeded),
        When::Failed => {
            let may_react = session.failed.get() && session.stop.cause().is_none() && !session.settings.is_dry_run();
            may_react && !endings.has_error() && before.any(|state| state == State::Failed)
        }
    }
}

async fn run_task(execution: &Execution<'_>, Task { label, job, .. }: Task, worker: &impl Worker) -> Ending {
    let work = match job {
        Job::Stage(plan) => return run_stage(execution, &label.unwrap_or_default(), plan, worker).await,
        Job::Phase(work) => work,
    };
    let names_its_stage = matches!(work, Work::Deferred(_));
    let outcome = worker.work(execution, label.as_ref().map(|label| label.index), work).await;
    let name = label.and_then(|label| label.name).filter(|_| !names_its_stage);
    Ending::of_phase(execution.session, outcome.map_err(|fatal| in_stage(name.as_deref(), fatal)))
}

async fn run_stage(parent: &Execution<'_>, label: &Label, plan: Plan, worker: &impl Worker) -> Ending {
    let (session, name) = (parent.session.for_stage(label.timeout), label.name.as_deref().unwrap_or_default());
    let execution = parent.for_stage(&session, label);
    if label.count > 1 {
        session.events.note(format!("stage {name} ({} of {})", label.index + 1, label.count));
    }
    let work = async {
        session.events.emit(Event::StageBegun);
        let outcome = Box::pin(run(&execution, plan, worker)).await;
        if outcome.is_err() || !session.is_going_well() {
            Box::pin(releases::abandon(&execution)).await;
        }
        session.events.emit(Event::StageEnded { has_changed: execution.log.borrow().has_changed(label.index) });
        outcome
    };
    let outcome = event::as_part_of((label.count > 1).then_some(name), work).await;
    Ending::of_stage(parent.session, &session, name, outcome)
}

/// Says what a failure has kept a phase from doing, where that is not plain.
fn skip(execution: &Execution<'_>, work: &Work, has_stage_begun: bool) {
    let session = execution.session;
    match work {
        Work::Steps(steps) if has_stage_begun => {
            execution.report_kept(steps);
            let why = Why::new(Reason::DependencyFailed, "what had to go before it has not");
            for item in steps.items.iter().filter(|item| item.role == Role::Remove && item.reported) {
                report(session, item, Outcome::Skipped, Some(why.clone()));
            }
        }
        Work::Inventory(InventoryWork::Share(shared)) if has_stage_begun => {
            shared.iter().for_each(|(item, why)| report(session, item, Outcome::Kept, Some(why.clone())));
        }
        Work::Deferred(deferred) if has_stage_begun => {
            let why = Why::new(Reason::DependencyFailed, "its kind is not served until the rest of its stage is ready");
            for document in deferred.rest.stages.iter().flat_map(DesiredStage::documents) {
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
