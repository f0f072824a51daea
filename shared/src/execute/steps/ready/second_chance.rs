//! A failure may date from before this run, which may be the one that repairs it.

use std::time::Duration;

use serde_json::Value;

use super::GRACE;
use crate::execute::steps::Turn;
use crate::model::condition::generation;
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::reason::Reason;

/// Flagger looks at its workload once a minute, by default.
const CANARY_INTERVAL: Duration = Duration::from_secs(90);

/// For how long, from the start of its wait, an object's failure is not held against this run.
pub fn second_chance(turn: Turn<'_>, object: &Value, why: &Why) -> Duration {
    let item = turn.item;
    let is_stuck_rollout = why.reason == Reason::ProgressDeadlineExceeded;
    let existed = matches!(turn.action(), Some(Outcome::Configured | Outcome::Unchanged));
    if !existed || !(is_stuck_rollout || item.resource.is_custom()) {
        return Duration::ZERO;
    }
    let applied = || (0..turn.batch().items.len()).filter(|&other| turn.sibling(other).item.role == Role::Apply);
    let is_changed = |other: &usize| turn.sibling(*other).action().is_some_and(|action| action != Outcome::Unchanged);
    if turn.session.changed_at.get().is_none() {
        let is_writing = applied().any(|other| turn.sibling(other).action().is_none());
        return if is_writing { GRACE } else { Duration::ZERO };
    }
    if is_stuck_rollout {
        // The controller starts no new deadline for a Secret or a quota, and keeps the condition until a Pod is ready.
        let seconds = object.number("spec.progressDeadlineSeconds").unsigned_abs();
        return GRACE.max(Duration::from_secs(seconds));
    }
    if turn.action() == Some(Outcome::Configured) && generation::observed(&object["status"]).is_some() {
        // This is the operator's answer to our change.
        return Duration::ZERO;
    }
    let target = ["spec.targetRef", "spec.workloadRef"].map(|path| object.at(path));
    let is_target = |other: usize| {
        let id = &turn.sibling(other).item.id;
        id.namespace == item.id.namespace
            && target.iter().any(|target_ref| target_ref["kind"] == id.kind && target_ref["name"] == id.name)
    };
    if applied().filter(is_changed).any(is_target) { CANARY_INTERVAL } else { GRACE }
}
