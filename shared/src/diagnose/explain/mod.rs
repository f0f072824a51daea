//! Follows the chain from an object to what holds it up. No I/O.

mod admission;
mod claim;
mod container;
mod image;
mod kubelet;
mod pod;
mod removal;
mod service;
mod turnover;
mod workload;

use std::time::Duration;

use serde_json::Value;

pub(super) use self::container::crash_loop;
use super::explanation::{Cause, Component, Explanation};
use super::facts::Facts;
use super::{Goal, Round, Subject};
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::rules::readiness::{self, Readiness, Rules};

/// How long a state that healthy starts go through too must last, before it counts as a cause.
const SETTLING: Duration = Duration::from_secs(10);
/// The same for what is often slow: pulling an image, or making a volume.
const SLOW_WORK: Duration = Duration::from_secs(60);

pub(super) fn explain(subject: &Subject, facts: &Facts) -> Explanation {
    match (subject.goal, &subject.live) {
        (Goal::Accepted, _) => admission::held_write(&subject.why.message, facts),
        (Goal::Gone, _) => removal::explain(subject, facts),
        (Goal::Ready, Some(live)) => unready(subject, live, facts),
        (Goal::Ready, None) => Explanation::Clear,
    }
}

fn unready(subject: &Subject, live: &Value, facts: &Facts) -> Explanation {
    let own = readiness::assess(&subject.id, live, Rules::default());
    match subject.id.group_kind() {
        _ if live.is_terminating() && !subject.id.is_job() => removal::explain(subject, facts),
        ("", "Service") if subject.why.reason == Reason::NoEndpoints => {
            service::without_endpoints(live, &subject.workloads, facts)
        }
        // The wait is for something else: a condition, or an address.
        _ if own.is_settled() => Explanation::Clear,
        ("", "Pod") => pod::explain(live, facts),
        ("", "PersistentVolumeClaim") => claim::explain(live, facts),
        ("apiregistration.k8s.io", "APIService") if live.has("spec.service") => {
            service::named(live.text("spec.service.namespace"), live.text("spec.service.name"), facts)
        }
        _ if subject.resource.is_custom() => custom(subject, live, &own, facts),
        ("apps", _) | ("batch", "Job") | ("", "ReplicationController") => workload::explain(&subject.id, live, facts),
        _ => Explanation::Clear,
    }
}

fn custom(subject: &Subject, live: &Value, own: &Readiness, facts: &Facts) -> Explanation {
    let is_unheeded = match own {
        Readiness::Pending(why) => matches!(why.reason, Reason::NotObserved | Reason::NoStatus),
        own => *own == Readiness::NoStatus,
    };
    if !is_unheeded {
        return Explanation::Clear;
    }
    let operators = facts.explanations.once(format!("operators {:p}", subject.workloads.as_ptr()), || {
        workload::explain_unready(subject.workloads.iter(), facts)
    });
    operators
        .unwrap_or_else(|| Explanation::waits_for(Component::Operator(subject.resource.qualified_plural()), live.uid()))
}

/// In the final report, a wait without a known cause still gets a command to run next.
pub(super) fn last_resort(subject: &Subject, facts: &Facts) -> Option<Cause> {
    let Subject { id, live, goal, why, .. } = subject;
    if facts.round != Round::Last || *goal == Goal::Accepted {
        return None;
    }
    let next = match (live, subject.dependents.iter().max_by_key(|(_, object)| object.is_terminating())) {
        (None, Some((dependent, _))) => format!("kubectl describe {}", dependent.as_arguments()),
        (None, None) if id.namespace.is_empty() => format!("kubectl get {}", subject.resource.qualified_plural()),
        (None, None) => format!("kubectl get {} -n {}", subject.resource.qualified_plural(), id.namespace),
        (Some(_), _) => format!("kubectl describe {}", id.as_arguments()),
    };
    let mut cause = Cause::new(why.reason.clone(), &why.message, next);
    let Some(live) = live.as_ref().filter(|_| *goal == Goal::Ready) else { return Some(cause) };
    // An operator's own reason is in the message; ours must be one that scripts can know.
    let mut conditions = live.items("status.conditions").iter();
    let quoted = conditions.find(|condition| {
        why.message.starts_with(&format!("{} is {}", condition.text("type"), condition.text("status")))
    });
    if subject.resource.is_custom() && quoted.is_some_and(|condition| condition.text("status") == "False") {
        cause.why.reason = Reason::ConditionFalse;
    } else if ownership::owns_pods(id) && facts.children("Pod", &id.namespace).is_hidden() {
        cause.why.message += "; you may not list its Pods, which would tell why";
    }
    Some(cause)
}

fn created(object: &Value) -> Option<jiff::Timestamp> {
    object.time("metadata.creationTimestamp")
}

fn describe(kind: &str, object: &Value) -> String {
    format!("kubectl describe {kind} {} -n {}", object.name(), object.namespace())
}

/// The text after `start`, up to `end` or else to its end.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    Some(rest.split_once(end).map_or(rest, |(inside, _)| inside))
}
