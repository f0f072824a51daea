//! Starts each step when the scheduler allows it, and reports each item when its last step ends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::apply::apply;
use super::delete::{delete, remove_hook};
use super::gone::await_gone;
use super::logs::with_logs;
use super::monitor::Monitor;
use super::ready::{self, unsticking};
use super::{PhaseRun, Turn};
use crate::execute::verify::overwritten;
use crate::model::failure::{Failure, Severity};
use crate::model::json::Json;
use crate::model::stop::Cause;
use crate::rules::order::Step;
use crate::rules::order::scheduler::Scheduler;

/// The steps that are under way, or that ended in a way that still wants explaining.
pub(super) type Open = RefCell<BTreeMap<usize, Option<Failure>>>;

/// Runs the steps to their end, or until the run is stopped. Every item gets its result.
pub(in crate::execute) async fn drive(
    phase: &PhaseRun<'_>,
    perform: impl AsyncFn(Turn<'_>, &Step) -> Result<(), Failure>,
) {
    let (steps, stop) = (&phase.order.graph.steps, &phase.session.stop);
    let counts_for = |step: &Step| step.item().filter(|_| !matches!(step, Step::RemoveHook(_)));
    let mut steps_left = vec![0; phase.items.len()];
    steps.iter().filter_map(counts_for).for_each(|at| steps_left[at] += 1);
    (0..phase.items.len()).filter(|&at| steps_left[at] == 0).for_each(|at| phase.conclude_success(at));

    let perform = async |step: &Step| match step.item() {
        Some(at) => perform(phase.turn(at), step).await,
        None => Ok(()),
    };
    let perform = &perform;
    let mut scheduler = Scheduler::new(&phase.order.graph);
    let open = Open::default();
    let monitor = Monitor::new(phase, &open);
    let mut running = FuturesUnordered::new();
    {
        let mut monitoring = pin!(monitor.run());
        loop {
            while let Some(step) = stop.cause().is_none().then(|| scheduler.start_next()).flatten() {
                open.borrow_mut().insert(step, None);
                running.push(async move { (step, stop.guard(perform(&steps[step])).await) });
            }
            let (step, outcome) = tokio::select! {
                biased;
                next = running.next() => match next {
                    Some((step, Some(outcome))) => (step, outcome),
                    Some((_, None)) => continue,
                    None => break,
                },
                never = &mut monitoring => match never {},
            };
            match outcome {
                Ok(()) => {
                    open.borrow_mut().remove(&step);
                    scheduler.finish(step, true);
                    if let Some(at) = counts_for(&steps[step]) {
                        steps_left[at] -= 1;
                        if steps_left[at] == 0 {
                            phase.conclude_success(at);
                        }
                    }
                }
                Err(failure) if failure.severity == Severity::Refused => {
                    open.borrow_mut().remove(&step);
                    let skipped = scheduler.finish(step, false);
                    if let Some(at) = steps[step].item() {
                        phase.conclude_failed(
                            at,
                            &failure,
                            skipped.iter().filter_map(|&other| counts_for(&steps[other])),
                        );
                    }
                }
                Err(failure) => {
                    if failure.severity == Severity::Hopeless && !phase.session.settings.timeout.is_zero() {
                        stop.trigger(Cause::Failure);
                    }
                    open.borrow_mut().entry(step).and_modify(|end| *end = Some(failure));
                }
            }
        }
    }
    let findings = monitor.final_findings().await;
    phase.conclude_unfinished(&open.borrow(), &scheduler, &findings);
}

/// Performs any step. Each is boxed by itself, so that ten thousand small ones do not take the room of the largest.
pub(in crate::execute) async fn change(turn: Turn<'_>, step: &Step) -> Result<(), Failure> {
    match step {
        Step::Apply(_) => Box::pin(apply(turn)).await,
        Step::RemoveHook(_) => Box::pin(remove_hook(turn)).await,
        Step::Delete(_) => Box::pin(delete(turn)).await,
        Step::AwaitGone(_) => await_absent(turn, step).await,
        Step::AwaitReady(_) => Box::pin(unsticking(turn, await_ready(turn, step))).await,
        _ => await_ready(turn, step).await,
    }
}

/// Performs the steps of a phase that only waits for readiness.
pub(in crate::execute) async fn await_ready(turn: Turn<'_>, step: &Step) -> Result<(), Failure> {
    match step {
        Step::AwaitEndpoint(_) => Box::pin(ready::await_endpoint(turn)).await,
        Step::AwaitStarted(_) => Box::pin(ready::await_started(turn)).await,
        _ => {
            Box::pin(with_logs(turn, Box::pin(ready::await_ready(turn)))).await?;
            check_still_holds(turn)
        }
    }
}

/// Performs the steps of a phase that only waits until objects are gone.
pub(in crate::execute) async fn await_absent(turn: Turn<'_>, _: &Step) -> Result<(), Failure> {
    Box::pin(await_gone(turn)).await
}

/// An object that became ready because someone took our change back has not succeeded.
fn check_still_holds(turn: Turn<'_>) -> Result<(), Failure> {
    let live =
        turn.store.peek(&turn.item.resource, &turn.id()).filter(|live| Some(live.uid()) == turn.uid().as_deref());
    live.and_then(|live| overwritten(turn.session, &turn.record(), &live)).map_or(Ok(()), |why| Err(why.into()))
}
