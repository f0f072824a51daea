//! Workloads and Pods.

use serde_json::Value;

use super::{Readiness, explain, idle, not_observed, pending, pod_update};
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;

fn is_observed(workload: &Value) -> bool {
    workload.number("status.observedGeneration") >= workload.number("metadata.generation")
}

fn wanted(workload: &Value) -> i64 {
    workload.at("spec.replicas").as_i64().unwrap_or(1)
}

/// Whether a workload is trying to run at least one Pod.
pub fn wants_pods(workload: &Value) -> bool {
    match workload.text("kind") {
        "DaemonSet" => !is_observed(workload) || workload.number("status.desiredNumberScheduled") > 0,
        _ => wanted(workload) > 0 && !workload.flag("spec.paused"),
    }
}

/// Whether a workload that should run has not one ready Pod.
pub fn lacks_ready_pods(workload: &Value) -> bool {
    let is_ready = ["status.readyReplicas", "status.numberReady"].iter().any(|count| workload.number(count) > 0);
    wants_pods(workload) && !is_ready
}

/// Whether a workload's controller has made Pods for it.
pub fn has_pods(workload: &Value) -> bool {
    let counts = ["status.replicas", "status.currentNumberScheduled", "status.active"];
    workload.text("kind") == "Pod" || counts.iter().any(|count| workload.number(count) > 0)
}

/// Pending if fewer Pods are counted at `path` than wanted.
fn short_of(workload: &Value, path: &str, wanted: i64, state: &str) -> Option<Readiness> {
    let count = workload.number(path);
    (count < wanted).then(|| pending(Reason::Progressing, format!("{count} of {wanted} Pods are {state}")))
}

fn surplus(workload: &Value, wanted: i64) -> Option<Readiness> {
    let surplus = workload.number("status.replicas") - wanted;
    (surplus > 0).then(|| {
        pending(
            Reason::Progressing,
            format!("{surplus} old {} still running", if surplus == 1 { "Pod is" } else { "Pods are" }),
        )
    })
}

/// Why a Deployment that someone else has paused does not run its manifest, if it does not.
pub fn held_by_pause(id: &ObjectId, manifest: &Value, live: &Value) -> Option<Readiness> {
    if id.group_kind() != ("apps", "Deployment") || !live.flag("spec.paused") || manifest.flag("spec.paused") {
        return None;
    }
    let message = format!(
        "someone has paused it, so its template is not rolled out; to go on: kubectl rollout resume {}",
        id.as_arguments()
    );
    match is_observed(live) {
        false => Some(not_observed()),
        true => (live.number("status.updatedReplicas") < wanted(live)).then(|| pending(Reason::Idle, message)),
    }
}

pub(super) fn deployment(deployment: &Value) -> Readiness {
    if deployment.flag("spec.paused") {
        return idle("it is paused");
    }
    if !is_observed(deployment) {
        return not_observed();
    }
    let wanted = wanted(deployment);
    // Old Pods count as available too, so that number says nothing until they are gone.
    let unfinished = short_of(deployment, "status.updatedReplicas", wanted, "up to date")
        .or_else(|| surplus(deployment, wanted))
        .or_else(|| short_of(deployment, "status.availableReplicas", wanted, "available"));
    match (unfinished, deployment.condition_with("Progressing", "False")) {
        (None, _) => Readiness::Ready,
        (Some(_), Some(stuck)) if stuck.text("reason") == "ProgressDeadlineExceeded" => Readiness::Failed(Why::new(
            Reason::ProgressDeadlineExceeded,
            format!("it exceeded its progress deadline: {}", stuck.text("message")),
        )),
        (Some(progress), _) => deployment.condition_with("ReplicaFailure", "True").map_or(progress, |failure| {
            pending(Reason::FailedCreate, format!("its Pods cannot be created: {}", failure.text("message")))
        }),
    }
}

pub(super) fn stateful_set(set: &Value) -> Readiness {
    if !is_observed(set) {
        return not_observed();
    }
    let wanted = wanted(set);
    if set.text("spec.updateStrategy.type") == "OnDelete" {
        return match set.number("status.readyReplicas") {
            ready if ready >= wanted => Readiness::Ready,
            ready => idle(format!("{ready} of {wanted} Pods are ready, and its strategy is OnDelete")),
        };
    }
    let to_update = wanted - set.number("spec.updateStrategy.rollingUpdate.partition");
    short_of(set, "status.readyReplicas", wanted, "ready")
        .or_else(|| short_of(set, "status.updatedReplicas", to_update, "up to date"))
        .or_else(|| surplus(set, wanted))
        .or_else(|| short_of(set, "status.availableReplicas", wanted, "available"))
        .unwrap_or(Readiness::Ready)
}

pub(super) fn daemon_set(set: &Value) -> Readiness {
    if !is_observed(set) {
        return not_observed();
    }
    let wanted = set.number("status.desiredNumberScheduled");
    let to_update = if set.text("spec.updateStrategy.type") == "OnDelete" { 0 } else { wanted };
    short_of(set, "status.updatedNumberScheduled", to_update, "up to date")
        .or_else(|| short_of(set, "status.numberAvailable", wanted, "available"))
        .unwrap_or(Readiness::Ready)
}

pub(super) fn replica_set(set: &Value) -> Readiness {
    if !is_observed(set) {
        return not_observed();
    }
    short_of(set, "status.availableReplicas", wanted(set), "available")
        .or_else(|| surplus(set, wanted(set)))
        .unwrap_or(Readiness::Ready)
}

pub(super) fn job(job: &Value) -> Readiness {
    if let Some(failure) = ["Failed", "FailureTarget"].iter().find_map(|kind| job.condition_with(kind, "True")) {
        let message = format!("the Job has failed: {} ({})", failure.text("message"), failure.text("reason"));
        return Readiness::Failed(Why::new(Reason::JobFailed, message));
    }
    if job.condition_with("Complete", "True").is_some() {
        return Readiness::Ready;
    }
    if job.flag("spec.suspend") {
        return idle("it is suspended");
    }
    if !job.has("status.startTime") {
        return not_observed();
    }
    let [active, succeeded, failed] = ["active", "succeeded", "failed"].map(|count| job["status"].number(count));
    pending(Reason::Running, format!("it has not finished: {active} running, {succeeded} succeeded, {failed} failed"))
}

pub(super) fn pod(pod: &Value, to_completion: bool) -> Readiness {
    let must_finish = to_completion && pod.text("spec.restartPolicy") != "Always";
    let containers = || pod.items("status.initContainerStatuses").iter().chain(pod.items("status.containerStatuses"));
    match pod.text("status.phase") {
        "Succeeded" => Readiness::Ready,
        "Failed" => {
            // Sidecars are stopped once the others have ended, so the code of the last in the list says most.
            let code =
                containers().map(|container| container.number("state.terminated.exitCode")).rfind(|code| *code != 0);
            let cause = code.map_or_else(|| pod.text("status.message").to_owned(), |code| format!("exit code {code}"));
            Readiness::Failed(Why::new(Reason::PodFailed, format!("the Pod has failed: {cause}")))
        }
        _ if pod.condition_with("Ready", "True").is_some() => {
            if must_finish {
                pending(Reason::Running, "it has not finished")
            } else {
                pod_update::unfinished(pod).unwrap_or(Readiness::Ready)
            }
        }
        phase => match containers().find(|container| container.has("state.waiting.reason")) {
            Some(container) => {
                let reason = container.text("state.waiting.reason");
                pending(Reason::quoted(reason), format!("container {} is waiting: {reason}", container.text("name")))
            }
            None => pod.condition_with("PodScheduled", "False").map_or_else(
                || pending(Reason::NotReady, format!("it is {phase} and not ready")),
                |unscheduled| Readiness::Pending(explain(unscheduled)),
            ),
        },
    }
}
