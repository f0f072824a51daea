//! What the conditions of a status, or of a part of it, say.

use serde_json::Value;

use super::Sign;
use super::words::{self, Meaning};
use crate::model::condition::generation::{self, SUMMARIES};
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::rules::readiness::explain;

/// When true, these outweigh even a true `Ready`.
const OBJECTIONS: [&str; 11] = [
    "Stalled",
    "Degraded",
    "Failed",
    "Failure",
    "Error",
    "NotReady",
    "Unhealthy",
    "Invalid",
    "Reconciling",
    "Updating",
    "Upgrading",
];

fn is_true(condition: &Value) -> bool {
    condition["status"] == true || condition.text("status").eq_ignore_ascii_case("true")
}

fn all(report: &Value) -> impl Iterator<Item = &Value> {
    report.items("conditions").iter().filter(|condition| condition.has("status"))
}

/// The last of a type, since some operators append and never remove.
fn find<'a>(report: &'a Value, kind: &str) -> Option<&'a Value> {
    all(report).filter(|condition| condition.text("type").eq_ignore_ascii_case(kind)).last()
}

pub(super) fn of_the_whole(report: &Value, object: &Value) -> Vec<Sign> {
    let is_current = |condition: &&Value| !generation::is_stale(condition, object);
    let summaries = SUMMARIES.iter().filter_map(|kind| find(report, kind)).enumerate();
    let mut signs: Vec<_> = summaries
        .filter_map(|(rank, summary)| match (is_current(&summary), is_true(summary)) {
            (true, true) => Some(Sign::Good),
            (true, false) => Some(Sign::Bad(explain(summary))),
            (false, _) => (rank == 0).then(|| {
                let message = format!("{} is about an older generation", summary.text("type"));
                Sign::Bad(Why::new(Reason::NotObserved, message))
            }),
        })
        .collect();
    let objections = OBJECTIONS.iter().filter_map(|kind| find(report, kind)).filter(is_current);
    signs.extend(
        objections.map(|objection| if is_true(objection) { Sign::Bad(explain(objection)) } else { Sign::Good }),
    );
    signs
}

/// Beside a phase that says it works, a false condition counts only if it is about readiness, or about a step that has
/// gone wrong or is under way.
pub(super) fn of_aspects(report: &Value, object: &Value, phase_is_good: bool) -> Vec<Sign> {
    let has_summary = SUMMARIES.iter().any(|kind| find(report, kind).is_some());
    let current = all(report).filter(|condition| !generation::is_stale(condition, object));
    let sign = |condition: &Value| {
        let (kind, reason) = (condition.text("type"), words::meaning(condition.text("reason")));
        let is_bad = match (words::of_condition(kind), is_true(condition)) {
            // As in a Deployment, it may stay true after the rollout, and is false when that is stuck.
            (_, true) if kind == "Progressing" => reason != Some(Meaning::Good),
            (_, false) if kind == "Progressing" => reason == Some(Meaning::Trouble),
            (Some(Meaning::Resting), true) if words::split(kind).len() <= 2 => {
                return Some(Sign::Resting(Why::new(Reason::Idle, explain(condition).message)));
            }
            (Some(Meaning::Trouble | Meaning::Busy), holds) => holds,
            // What is complete has ended, well or not.
            (Some(Meaning::Good), true) => kind.starts_with("Complete") && reason == Some(Meaning::Trouble),
            (Some(Meaning::Good), false) if words::says_not_needed(condition.text("reason")) => return None,
            (Some(Meaning::Good), false) => {
                (!has_summary && (!phase_is_good || words::is_about_readiness(kind)))
                    || reason.is_some_and(|reason| reason <= Meaning::Busy)
            }
            (None, false) if !has_summary && !phase_is_good && reason.is_some_and(|reason| reason <= Meaning::Busy) => {
                true
            }
            (None, true) if words::meaning(kind) == Some(Meaning::Good) => false,
            (Some(Meaning::Resting) | None, _) => return None,
        };
        Some(if is_bad { Sign::Bad(explain(condition)) } else { Sign::Good })
    };
    current.filter_map(sign).collect()
}
