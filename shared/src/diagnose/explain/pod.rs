//! A Pod's way from the scheduler to its node.

use serde_json::Value;

use super::{SETTLING, SLOW_WORK, claim, container, created, describe, image, kubelet};
use crate::diagnose::explanation::{Cause, Component, Explanation};
use crate::diagnose::facts::{Facts, Query};
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::workload::{has_finished, pod_references};

pub(super) fn is_ready(pod: &Value) -> bool {
    pod.condition_with("Ready", "True").is_some()
}

pub(super) fn explain(pod: &Value, facts: &Facts) -> Explanation {
    let explanation = explain_state(pod, facts);
    // A runtime or a probe may quote the container's environment. The masks learn each Secret that is read.
    let is_quoted = |reason: &Reason| {
        matches!(
            reason,
            Reason::CreateContainerError | Reason::RunContainerError | Reason::Unhealthy | Reason::Other(_)
        )
    };
    let has_words =
        |status: &Value| status.has("state.terminated.message") || status.has("lastState.terminated.message");
    if let Explanation::Found(cause) = &explanation
        && (is_quoted(&cause.why.reason) || container::statuses(pod).any(has_words))
    {
        for secret in pod_references(&pod["spec"], pod.namespace()).iter().filter(|id| id.is_secret()) {
            facts.get("Secret", &secret.namespace, &secret.name);
        }
    }
    explanation
}

fn explain_state(pod: &Value, facts: &Facts) -> Explanation {
    if has_finished(pod) || (pod.is_terminating() && pod.condition_with("DisruptionTarget", "True").is_some()) {
        return container::failure(pod, facts).into();
    }
    if pod.text("spec.nodeName").is_empty() {
        return unscheduled(pod, facts);
    }
    // A node that is not ready leaves its Pods' status as it was.
    let cause = on_its_node(pod, facts).or_else(|| container::explain(pod, facts));
    cause
        .or_else(|| not_started(pod, facts))
        .or_else(|| image::slow(pod, facts))
        .or_else(|| closed_gate(pod, facts))
        .into()
}

pub(super) fn on_its_node(pod: &Value, facts: &Facts) -> Option<Cause> {
    unready_node(facts.node(pod.text("spec.nodeName"))?)
}

fn unready_node(node: &Value) -> Option<Cause> {
    let condition = node.condition("Ready").filter(|ready| ready.text("status") != "True")?;
    let message = format!("the node {} is not ready: {}", node.name(), condition.text("message"));
    Some(Cause::new(Reason::NodeNotReady, message, format!("kubectl describe node {}", node.name())))
}

fn unscheduled(pod: &Value, facts: &Facts) -> Explanation {
    let gates: Vec<&str> = pod.items("spec.schedulingGates").iter().map(|gate| gate.text("name")).collect();
    if !gates.is_empty() {
        let message = format!("Pods are held back by the scheduling gate {}", gates.join(", "));
        let is_due = facts.has_lasted(created(pod), SETTLING);
        return is_due.then(|| Cause::new(Reason::SchedulingGated, message, describe("pod", pod))).into();
    }
    let refusal = pod.condition_with("PodScheduled", "False").map(|condition| condition.text("message"));
    if refusal.is_none_or(|text| text.to_lowercase().contains("persistentvolumeclaim"))
        && let Some(explanation) = claim::of_pod(pod, facts)
    {
        return explanation;
    }
    let Some(refusal) = refusal else {
        let by = match pod.text("spec.schedulerName") {
            "" | "default-scheduler" => Component::Scheduler,
            name => Component::NamedScheduler(name.into()),
        };
        return Explanation::waits_for(by, pod.uid());
    };
    if refusal.contains("taint") {
        let nodes = facts.ask(Query::FewNodes).objects();
        if let Some(first) =
            nodes.iter().map(unready_node).collect::<Option<Vec<Cause>>>().and_then(|all| all.into_iter().next())
        {
            return first.into();
        }
    }
    // What follows the first sentence is about preemption and other remedies that did not help.
    let gist = refusal.split(". ").next().unwrap_or(refusal).trim_end_matches('.');
    Cause::new(Reason::Unschedulable, format!("no node fits the Pods: {gist}"), describe("pod", pod)).into()
}

/// Before its first container is created, only events tell what a Pod waits for.
fn not_started(pod: &Value, facts: &Facts) -> Option<Cause> {
    let is_creating =
        |status: &Value| matches!(status.text("state.waiting.reason"), "ContainerCreating" | "PodInitializing");
    if !container::statuses(pod).all(is_creating) {
        return None;
    }
    let kinds = [Reason::FailedMount, Reason::FailedAttachVolume, Reason::FailedCreatePodSandBox];
    let is_about_set_up = |event: &Value| {
        kinds.iter().any(|reason| reason.word() == event.text("reason"))
            || (kubelet::is_from_kubelet(event)
                && !kubelet::is_harmless(event)
                && !event.has("involvedObject.fieldPath"))
    };
    // `Unable to attach or mount volumes: … timed out` only sums up the other warnings.
    let is_telling =
        |event: &Value| is_about_set_up(event) && !event.text("message").starts_with("Unable to attach or mount");
    // The sandbox is made after the volumes are mounted, so once it stands their warnings are history.
    let is_set_up = pod.condition_with("PodReadyToStartContainers", "True").is_some();
    let warnings = facts.warnings(pod.namespace());
    if let Some(event) = facts.warning(pod, is_telling).filter(|_| !is_set_up) {
        let text = event.text("message");
        return container::missing_reference(text, pod, facts).or_else(|| {
            let reason = Reason::quoted(event.text("reason"));
            // A sandbox has a new ID at each attempt.
            let gist = text.rsplit("\": ").next().filter(|_| reason == Reason::FailedCreatePodSandBox).unwrap_or(text);
            let message = format!("the node cannot set up the Pods: {}", kubelet::for_any_pod(gist, pod));
            facts.has_lasted(created(event), SETTLING).then(|| Cause::new(reason, message, describe("pod", pod)))
        });
    }
    let message = "the containers have not been created, so an image is probably still being pulled, or a volume \
        cannot be mounted (you may not list events, which would tell)";
    let is_due = warnings.is_hidden() && facts.has_lasted(created(pod), SLOW_WORK);
    is_due.then(|| {
        Cause::new(
            Reason::ContainerCreating,
            message,
            format!("kubectl get pod {} -n {} -o yaml", pod.name(), pod.namespace()),
        )
    })
}

fn closed_gate(pod: &Value, facts: &Facts) -> Option<Cause> {
    let since = pod.condition_with("ContainersReady", "True")?.time("lastTransitionTime");
    let mut gates = pod.items("spec.readinessGates").iter().map(|gate| gate.text("conditionType"));
    let gate = gates.find(|gate| pod.condition_with(gate, "True").is_none())?;
    let message = format!("the containers are ready, but nothing has opened the readiness gate {gate}");
    facts
        .has_lasted(since, SLOW_WORK)
        .then(|| Cause::new(Reason::ReadinessGatesNotReady, message, describe("pod", pod)))
}
