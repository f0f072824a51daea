//! A dry run: prints a phase's order, and the result that each entry would have.

use super::held_back::warn_of_held_back;
use super::progress::Progress;
use super::{PhaseRun, Turn};
use crate::model::error::Why;
use crate::model::event::{Event, Outcome};
use crate::model::reason::Reason;
use crate::plan::{Action, Entry, Proof, Write};
use crate::rules::order::{Step, describe};

pub(in crate::execute) async fn preview(phase: &PhaseRun<'_>) {
    warn_of_held_back(phase).await;
    let entries = phase.entries;
    let awaits_others = |at: usize| matches!(&entries[at].proof, Proof::Provisional { needs, .. } if needs.iter().any(|&other| other != at));
    let rows = describe::rows(phase.items, &phase.order.graph, |step| match *step {
        Step::RemoveHook(_) => Some(("delete".into(), None)),
        Step::Apply(at) | Step::Delete(at) => {
            let (outcome, why) = result_of(phase, &entries[at]);
            Some(match &entries[at].proof {
                Proof::Refused(_) => ("refused".into(), None),
                _ if awaits_others(at) => (format!("{}*", verb(outcome)), None),
                Proof::Provisional { until, .. } => {
                    (verb(outcome).into(), Some(format!("not validated until {until}")))
                }
                _ => (verb(outcome).into(), why.map(|why| why.message).or_else(|| namesake_remark(phase.turn(at)))),
            })
        }
        _ => None,
    });
    phase.session.events.emit(Event::Plan(rows));
    if (0..entries.len()).any(awaits_others) {
        phase.session.events.note("* not validated: the server can judge it only after the steps before it");
    }
    for (at, entry) in entries.iter().enumerate() {
        if let Some(live) = &entry.before {
            phase.turn(at).set_fence(live);
        }
        let (outcome, why) = result_of(phase, entry);
        let after =
            if entry.is_validated() || entry.before.is_none() { entry.after.clone() } else { entry.before.clone() };
        if let Some(after) = after.filter(|_| entry.refusal().is_none()) {
            phase.turn(at).advance(Progress::Applied(Write {
                outcome,
                before: entry.before.clone(),
                after,
                answered: None,
            }));
        }
        match entry.refusal() {
            Some(failure) => phase.conclude_refusal(at, failure),
            None => phase.conclude(at, outcome, why),
        }
    }
}

fn namesake_remark(turn: Turn<'_>) -> Option<String> {
    let item = turn.item;
    let is_created = matches!(turn.entry().action, Action::Create) && !item.has_generated_name();
    (is_created && turn.store.peek(&item.resource, &item.id).is_some())
        .then(|| "after its terminating namesake is gone".into())
}

fn result_of(phase: &PhaseRun<'_>, entry: &Entry) -> (Outcome, Option<Why>) {
    match &entry.action {
        Action::Create => (Outcome::Created, None),
        Action::Update => (Outcome::Configured, None),
        Action::Leave => (Outcome::Unchanged, None),
        Action::Replace(grounds) => (Outcome::Recreated, Some(Why::new(Reason::Replaced, grounds.to_string()))),
        Action::Delete => (phase.batch.terms.deletion.outcome, None),
        Action::Keep(why) => (Outcome::Kept, Some(why.clone())),
        Action::Absent => (Outcome::Gone, None),
        Action::Await => (Outcome::Ready, None),
    }
}

fn verb(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Created => "create",
        Outcome::Configured => "update",
        Outcome::Recreated => "replace",
        Outcome::Pruned => "prune",
        Outcome::Deleted => "delete",
        other => other.word(),
    }
}
