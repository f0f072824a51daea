//! From a workload to the Pods of its current revision.

use std::rc::Rc;

use serde_json::Value;

use super::{SETTLING, admission, between, container, created, describe, pod, turnover};
use crate::diagnose::Round;
use crate::diagnose::explanation::{Cause, Component, Explanation};
use crate::diagnose::facts::{Facts, last_seen};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::workload::{has_finished, last_written};
use crate::rules::readiness::{self, Readiness, Rules};

/// The best explanation among those that are not ready, if any are not.
pub(super) fn explain_unready<'a>(
    workloads: impl Iterator<Item = &'a (ObjectId, Rc<Value>)>,
    facts: &Facts,
) -> Option<Explanation> {
    let mut unready =
        workloads.filter(|(id, live)| !readiness::assess(id, live, Rules::default()).is_settled()).peekable();
    unready.peek()?;
    let of = |(id, live): &(ObjectId, Rc<Value>)| {
        if id.is_pod() { pod::explain(live, facts) } else { explain(id, live, facts) }
    };
    Some(Explanation::best(unready.map(of)))
}

pub(super) fn explain(id: &ObjectId, workload: &Value, facts: &Facts) -> Explanation {
    let own = readiness::assess(id, workload, Rules::default());
    if matches!(&own, Readiness::Pending(why) if why.reason == Reason::NotObserved) {
        // A controller that cannot create Pods may never get as far as writing a status.
        let refusal = (id.kind != "Deployment").then(|| refusal_event(workload, &[], facts)).flatten();
        let refusal = refusal.map(|message| admission::refusal(message, workload, facts));
        return refusal.or_else(|| stuck_pod(workload, facts).map(Into::into)).unwrap_or_else(|| unobserved(workload));
    }
    let listed = facts.children("Pod", &id.namespace);
    if facts.round == Round::Last {
        // The Pods would lead to these, one round trip later.
        facts.warnings(&id.namespace);
    }
    let is_own = |pod: &&Value| id.kind == "Deployment" || is_child(pod, Some(workload));
    let mut pods: Vec<&Value> = listed.indexed().descendants(&id.kind, &id.name).filter(is_own).collect();
    // An adopted ReplicaSet, or one whose name was cut short, is not named after its Deployment.
    if let Some(set) = (id.kind == "Deployment").then(|| current_set(workload, facts)).flatten() {
        pods.extend(listed.indexed().descendants("ReplicaSet", set.name()).filter(|pod| is_child(pod, Some(set))));
    }
    pods.sort_by_cached_key(|pod| (created(pod), pod.name()));
    pods.dedup_by_key(|pod| pod.name());
    if id.is_job() && matches!(own, Readiness::Failed(_)) {
        return last_failure(workload, &pods, facts);
    }
    let revision = Revision::of(id, workload, facts);
    if let Some(set) =
        revision.maker.filter(|set| id.kind == "Deployment" && is_behind(set) && failure_condition(set).is_none())
    {
        return unobserved(set);
    }
    let (current, others): (Vec<&Value>, Vec<&Value>) =
        pods.iter().partition(|pod| revision.includes(pod) && !pod.is_terminating());
    let active: Vec<&Value> = current.iter().copied().filter(|pod| !has_finished(pod)).collect();
    let starting: Vec<&Value> = active.iter().copied().filter(|pod| !pod::is_ready(pod)).collect();

    let mut explanations = vec![Explanation::best(starting.iter().map(|pod| pod::explain(pod, facts)))];
    let maker = revision.maker.unwrap_or(workload);
    let is_short = listed.known().is_some() && (active.len() as i64) < wanted(id, maker);
    let refusal = match id.kind.as_str() {
        "Deployment" | "ReplicaSet" | "ReplicationController" => failure_condition(maker),
        _ if is_short || !readiness::has_pods(workload) => refusal_event(workload, &pods, facts),
        _ => None,
    };
    explanations.extend(refusal.map(|message| admission::refusal(message, maker, facts)));
    if !id.is_job() && listed.known().is_some() {
        explanations.push(turnover::explain(workload, &current, changed(workload), facts).into());
    }
    if starting.is_empty() {
        explanations.push(stuck_pod(workload, facts).into());
        explanations
            .extend(others.iter().filter(|pod| pod.is_terminating()).map(|pod| pod::on_its_node(pod, facts).into()));
        if id.is_job() && active.is_empty() {
            explanations.push(last_failure(workload, &current, facts));
        }
        if id.kind == "StatefulSet" && workload.text("spec.podManagementPolicy") != "Parallel" {
            explanations.push(others.iter().find_map(|pod| blocking_old_pod(pod, workload, facts)).into());
        }
        if is_short && pods.is_empty() && refusal.is_none() && id.kind != "Deployment" {
            explanations.push(silent_refusal(id, workload, facts).into());
        }
        explanations.push(Explanation::UpToControllers);
    }
    Explanation::best(explanations)
}

/// Which Pods run the latest template.
struct Revision<'a> {
    /// The object that creates them, if it can be seen.
    maker: Option<&'a Value>,
    label: Option<(&'static str, &'a str)>,
}

impl<'a> Revision<'a> {
    fn of(id: &ObjectId, workload: &'a Value, facts: &'a Facts) -> Self {
        let label = match id.kind.as_str() {
            "Deployment" => {
                let maker = current_set(workload, facts);
                // Where ReplicaSets are hidden, the Deployment's own condition names the current one.
                let named =
                    || between(workload.condition("Progressing")?.text("message"), "\"", "\"")?.rsplit('-').next();
                let hash = maker.map_or_else(named, |set| set.label("pod-template-hash"));
                return Self { maker, label: Some(("pod-template-hash", hash.unwrap_or_default())) };
            }
            // Below a partition, Pods are meant to stay as they are, and must be ready too.
            "StatefulSet" if workload.number("spec.updateStrategy.rollingUpdate.partition") == 0 => {
                Some(("controller-revision-hash", workload.text("status.updateRevision")))
            }
            "DaemonSet" if workload.text("spec.updateStrategy.type") != "OnDelete" => workload
                .annotation("deprecated.daemonset.template.generation")
                .map(|generation| ("pod-template-generation", generation)),
            _ => None,
        };
        Self { maker: Some(workload), label }
    }

    fn includes(&self, pod: &Value) -> bool {
        self.label.is_none_or(|(key, value)| pod.label(key).unwrap_or_default() == value)
    }
}

fn current_set<'a>(deployment: &Value, facts: &'a Facts) -> Option<&'a Value> {
    let revision = |set: &&Value| set.annotation("deployment.kubernetes.io/revision")?.parse::<u64>().ok();
    let sets =
        facts.children("ReplicaSet", deployment.namespace()).indexed().descendants("Deployment", deployment.name());
    sets.filter(|set| is_child(set, Some(deployment))).max_by_key(revision)
}

fn is_child(object: &Value, owner: Option<&Value>) -> bool {
    object.controller().zip(owner).is_some_and(|(reference, owner)| reference.text("uid") == owner.uid())
}

fn is_behind(object: &Value) -> bool {
    object.number("status.observedGeneration") < object.number("metadata.generation")
}

fn unobserved(object: &Value) -> Explanation {
    Explanation::waits_for(Component::Controllers, object.uid())
}

fn wanted(id: &ObjectId, workload: &Value) -> i64 {
    match id.kind.as_str() {
        "DaemonSet" => workload.number("status.desiredNumberScheduled"),
        "Job" => workload.number("spec.parallelism"),
        _ => workload.number("spec.replicas"),
    }
}

fn failure_condition(workload: &Value) -> Option<&str> {
    let failure = workload.condition_with("ReplicaFailure", "True")?;
    (failure.text("reason") == "FailedCreate").then(|| failure.text("message"))
}

/// When its spec was last written.
fn changed(workload: &Value) -> Option<jiff::Timestamp> {
    last_written(workload, false).or(created(workload))
}

/// A refusal that neither a change nor a new Pod has overtaken.
fn refusal_event<'a>(workload: &Value, pods: &[&Value], facts: &'a Facts) -> Option<&'a str> {
    let event = facts.warning(workload, |event| event.text("reason") == "FailedCreate")?;
    let newest = pods.iter().map(|pod| created(pod)).max().flatten().max(changed(workload));
    (last_seen(event) >= newest).then(|| event.text("message"))
}

fn silent_refusal(id: &ObjectId, workload: &Value, facts: &Facts) -> Option<Cause> {
    let is_telling = facts.warnings(&id.namespace).is_hidden() && facts.age(changed(workload)) >= SETTLING;
    let message = "no Pod has been created, so a quota, a policy or a missing ServiceAccount probably stands in the \
        way (you may not list events, which would tell)";
    is_telling.then(|| {
        Cause::new(Reason::FailedCreate, message, format!("kubectl get quota,serviceaccounts -n {}", id.namespace))
    })
}

/// A Pod that the controller is not allowed to update or delete.
fn stuck_pod(workload: &Value, facts: &Facts) -> Option<Cause> {
    let namespace = workload.namespace();
    let denial = |message: &str| {
        let start =
            ["is forbidden: ", "is invalid: ", "error: "].iter().find_map(|marker| between(message, marker, "\n"));
        // A refused update goes on to list every field that may change.
        start.unwrap_or(message).split(" other than `").next().unwrap_or_default().to_owned()
    };
    let cannot_delete = |message: &str| {
        let message = format!("old Pods cannot be deleted: {}", denial(message));
        Cause::new(Reason::FailedDelete, message, describe(&workload.text("kind").to_lowercase(), workload))
    };
    if !matches!(workload.text("kind"), "StatefulSet" | "DaemonSet") {
        let failure = workload.condition_with("ReplicaFailure", "True")?;
        return (failure.text("reason") == "FailedDelete").then(|| cannot_delete(failure.text("message")));
    }
    let is_lasting = |event: &Value| {
        let is_race =
            ["the object has been modified", "not found"].iter().any(|phrase| event.text("message").contains(phrase));
        matches!(event.text("reason"), "FailedUpdate" | "FailedDelete") && !is_race
    };
    let event = facts.warning(workload, is_lasting).filter(|event| last_seen(event) >= changed(workload))?;
    let (message, pods) = (event.text("message"), facts.children("Pod", namespace).indexed());
    let is_as_it_was = |pod: &Value| !pod.is_terminating() && created(pod) < last_seen(event);
    if event.text("reason") == "FailedDelete" {
        let mut own = pods.descendants(workload.text("kind"), workload.name());
        return own.all(is_as_it_was).then(|| cannot_delete(message));
    }
    let name = pods.named(between(message, "Pod ", " ")?).filter(|pod| is_as_it_was(pod))?.name();
    let words = format!(
        "the StatefulSet cannot bring its Pod {name} in line, and does not replace it by itself (FailedUpdate): {}",
        denial(message)
    );
    let cause = Cause::new(Reason::FailedUpdate, words, format!("kubectl delete pod {name} -n {namespace}"));
    Some(cause.hopeless_if(message.contains("is invalid: ")).tried_at(last_seen(event)))
}

fn last_failure(job: &Value, pods: &[&Value], facts: &Facts) -> Explanation {
    let has_failed = |pod: &&&Value| pod.text("status.phase") == "Failed" || pod.is_terminating();
    if let Some(failed) = pods.iter().rfind(has_failed) {
        return pod::explain(failed, facts);
    }
    let last = pods.last().map_or(Explanation::Clear, |pod| pod::explain(pod, facts));
    let has_lost_one = job.number("status.failed") > 0 || job.condition_with("FailureTarget", "True").is_some();
    Explanation::best([has_lost_one.then(|| vanished_pod(job, facts)).flatten().into(), last])
}

/// A Pod that is preempted, or driven off by a taint, is deleted. Only an event remains of it.
fn vanished_pod(job: &Value, facts: &Facts) -> Option<Cause> {
    let is_own = |event: &&Value| {
        let stem = event.text("involvedObject.name").rsplit_once('-').map_or("", |(stem, _)| stem);
        let is_indexed = job.text("spec.completionMode") == "Indexed";
        let stem = stem.rsplit_once('-').filter(|_| is_indexed).map_or(stem, |(stem, _)| stem);
        stem == job.name() && last_seen(event) >= created(job) && !event.text("message").starts_with("Cancelling")
    };
    let lists = ["reason=Preempted", "reason=TaintManagerEviction"].map(|fields| facts.events(job.namespace(), fields));
    let event = lists.iter().flat_map(|list| list.objects()).filter(is_own).max_by_key(|event| last_seen(event))?;
    let next = format!("kubectl get events -n {} --field-selector reason={}", job.namespace(), event.text("reason"));
    Some(container::disrupted(event.text("reason"), event.text("message"), next))
}

/// A StatefulSet replaces no Pod until all are ready, so a broken one outlives the fix to its template.
fn blocking_old_pod(old: &Value, set: &Value, facts: &Facts) -> Option<Cause> {
    if old.is_terminating() || pod::is_ready(old) || !facts.has_lasted(changed(set), SETTLING) {
        return None;
    }
    let message = format!(
        "Pod {} still has an earlier template and is not ready, and a StatefulSet does not replace such a Pod by itself",
        old.name()
    );
    let next = match pod::explain(old, facts) {
        Explanation::Found(_) => format!("kubectl delete pod {} -n {}", old.name(), old.namespace()),
        _ => describe("pod", old),
    };
    Some(Cause::new(Reason::OldPodNotReady, message, next))
}
