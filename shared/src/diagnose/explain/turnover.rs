//! Pods that a kubelet refuses or evicts, and that their controller then replaces, again and again.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{between, container, created, kubelet};
use crate::diagnose::Round;
use crate::diagnose::explanation::Cause;
use crate::diagnose::facts::{Facts, last_seen};
use crate::model::json::Json;
use crate::model::reason::Reason;

/// A Deployment's failed Pods lie around for days. After this long they say nothing about the present.
const RECENT: Duration = Duration::from_secs(5 * 60);
/// So many losses are no accident.
const PATTERN: usize = 3;

struct Loss<'a> {
    pod: &'a str,
    reason: &'a str,
    message: &'a str,
    at: Option<Timestamp>,
}

/// `current` are the Pods of the workload's latest template, and `changed` is when its spec was last written.
pub(super) fn explain(
    workload: &Value,
    current: &[&Value],
    changed: Option<Timestamp>,
    facts: &Facts,
) -> Option<Cause> {
    let mut losses: Vec<Loss> = current.iter().filter_map(|pod| of_failed_pod(pod)).collect();
    let mut count = 0;
    // These controllers delete a failed Pod at once, and only events remember it.
    if matches!(workload.text("kind"), "StatefulSet" | "DaemonSet") {
        let warnings = facts.warnings_about(workload).filter(|event| last_seen(event) >= changed);
        for (loss, times) in warnings.filter_map(|event| of_deleted_pod(event, workload, facts)) {
            count = times.max(count);
            losses.push(loss);
        }
    }
    losses.retain(|loss| facts.age(loss.at) < RECENT);
    let latest = losses.iter().max_by_key(|loss| (loss.at, loss.pod))?;
    let mut alike: Vec<&str> = losses.iter().filter(|loss| loss.reason == latest.reason).map(|loss| loss.pod).collect();
    alike.sort_unstable();
    alike.dedup();
    let count = count.max(alike.len());

    let is_admitted = |pod: &Value| pod.text("status.phase") != "Failed" && container::statuses(pod).next().is_some();
    let is_overtaken = current.iter().any(|pod| is_admitted(pod) && created(pod) >= latest.at);
    // An eviction comes only after a start, so that a new Pod has started proves nothing.
    let is_telling = match latest.reason {
        "Evicted" if is_overtaken => count >= PATTERN,
        _ => !is_overtaken && (count > 1 || facts.round == Round::Last),
    };
    // These are about the node's state, which changes.
    let may_pass = latest.reason.starts_with("OutOf")
        || matches!(
            latest.reason,
            "Evicted" | "Preempting" | "NodeShutdown" | "Terminated" | "UnexpectedAdmissionError"
        );
    let verb = if matches!(latest.reason, "Evicted" | "Preempting" | "Terminated") { "stops" } else { "rejects" };
    let message = format!(
        "the kubelet {verb} the Pods of {} ({}): {}",
        workload.name(),
        latest.reason,
        kubelet::verdict(latest.message)
    );
    let next = format!("kubectl get events -n {} --field-selector reason={}", workload.namespace(), latest.reason);
    let cause = Cause::new(Reason::quoted(latest.reason), message, next);
    is_telling.then(|| cause.hopeless_if(count >= PATTERN && !may_pass).tried_at(latest.at))
}

fn of_failed_pod(pod: &Value) -> Option<Loss<'_>> {
    let reason = pod.at("status.reason").as_str().filter(|_| pod.text("status.phase") == "Failed")?;
    let changes = pod.items("status.conditions").iter().map(|condition| condition.time("lastTransitionTime"));
    let at = changes.max().flatten().max(created(pod));
    Some(Loss { pod: pod.name(), reason, message: pod.text("status.message"), at })
}

/// From a controller's word that it replaces a failed Pod. With how many Pods of that name have ended so.
fn of_deleted_pod<'a>(event: &'a Value, workload: &Value, facts: &'a Facts) -> Option<(Loss<'a>, usize)> {
    let pod = match event.text("reason") {
        "RecreatingFailedPod" => between(event.text("message"), "failed Pod ", " ")?,
        "FailedDaemonPod" => between(event.text("message"), &format!("pod {}/", workload.namespace()), " ")?,
        _ => return None,
    };
    // The kubelet's other warnings are about one container, or about setting the Pod up.
    let is_verdict = |event: &&Value| {
        kubelet::is_from_kubelet(event)
            && !kubelet::is_harmless(event)
            && !event.has("involvedObject.fieldPath")
            && !event.text("reason").starts_with("Failed")
            && event.text("reason") != "NetworkNotReady"
    };
    let verdicts = || facts.warnings(workload.namespace()).indexed().about("Pod", pod).filter(is_verdict);
    let latest = verdicts().max_by_key(|event| last_seen(event))?;
    let times =
        verdicts().filter(|event| event["reason"] == latest["reason"] && facts.age(last_seen(event)) < RECENT).count();
    Some((Loss { pod, reason: latest.text("reason"), message: latest.text("message"), at: last_seen(latest) }, times))
}
