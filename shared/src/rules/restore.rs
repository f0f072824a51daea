//! What an undo or a rollback must not put back, and which Pods stand in its way.

use serde_json::Value;

use super::fields;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::quantity;
use crate::model::reason::Reason;
use crate::model::workload::{loses_a_pod, serves};

pub const SCALING_DELETES_CLAIMS: &str = "scaling it back would delete claims, as it has whenScaled: Delete";

pub fn runs_once(id: &ObjectId, body: &Value) -> bool {
    id.is_job() || (id.is_pod() && !serves(id, body))
}

/// Why an object is not given its `earlier` manifest.
pub fn objection(id: &ObjectId, earlier: &Value, live: Option<&Value>) -> Option<Why> {
    if runs_once(id, earlier) {
        return Some(Why::new(Reason::RunsOnce, format!("an earlier {} is never run again", id.kind)));
    }
    let live = live?;
    let message = if id.is_crd() {
        "a CRD is never reverted, as its resources may use what is new in it"
    } else if id.holds_data() && !id.is_namespace() && has_another_spec(earlier, live) {
        "storage is never shrunk or replaced"
    } else {
        return None;
    };
    Some(Why::new(Reason::DataLoss, message))
}

/// Whether a StatefulSet's `earlier` manifest gives up an ordinal whose claims would go with its Pod.
fn scales_claims_away(id: &ObjectId, earlier: &Value, live: &Value) -> bool {
    if !id.is_stateful_set() || live.items("spec.volumeClaimTemplates").is_empty() {
        return false;
    }
    // A policy that the manifest does not name may be someone else's, and stay.
    let policies = [earlier, live].map(|side| side.text("spec.persistentVolumeClaimRetentionPolicy.whenScaled"));
    let present = live.at("spec.replicas").as_i64().unwrap_or(1);
    let was_scaled = fields::managers_of(live, &["spec", "replicas"]).any(|entry| entry.text("subresource") == "scale");
    let wanted = earlier.at("spec.replicas").as_i64().unwrap_or(if was_scaled { present } else { 1 });
    matches!(policies, ["Delete", _] | ["", "Delete"])
        && loses_a_pod(live, earlier.number("spec.ordinals.start"), wanted)
}

/// The `earlier` manifest with the ordinals of the live StatefulSet, if its own would cost claims.
pub fn sparing_claims(id: &ObjectId, earlier: &Value, live: &Value) -> Option<Value> {
    scales_claims_away(id, earlier, live).then(|| {
        let mut manifest = earlier.clone();
        manifest["spec"]["replicas"] = live.at("spec.replicas").clone();
        if earlier.number("spec.ordinals.start") != live.number("spec.ordinals.start") {
            manifest["spec"]["ordinals"]["start"] = live.number("spec.ordinals.start").into();
        }
        manifest
    })
}

fn has_another_spec(earlier: &Value, live: &Value) -> bool {
    fields::differences(&earlier["spec"], &live["spec"]).iter().any(|field| {
        let is_same_amount = quantity::of(field.before).is_some_and(|amount| quantity::of(field.after) == Some(amount));
        !field.before.is_null() && !is_same_amount
    })
}

/// Whether an object can refuse the writes or the Pods of an undo, and so goes before them if the run made it.
pub fn governs(id: &ObjectId) -> bool {
    id.group == "admissionregistration.k8s.io"
        || matches!(id.group_kind(), ("", "ResourceQuota" | "LimitRange") | ("networking.k8s.io", "NetworkPolicy"))
}

/// A StatefulSet replaces no Pod while one is not ready, even if that one has a template that has since been given up.
pub fn is_stuck(pod: &Value, set: &Value) -> bool {
    let revision = pod.label("controller-revision-hash").unwrap_or_default();
    let ordinal = pod.name().rsplit_once('-').and_then(|(_, number)| number.parse::<i64>().ok());
    let first_updated = set.number("spec.ordinals.start") + set.number("spec.updateStrategy.rollingUpdate.partition");
    let is_to_be_replaced = set.text("spec.updateStrategy.type") != "OnDelete"
        && set.number("status.observedGeneration") >= set.number("metadata.generation")
        && pod.controller().is_some_and(|owner| owner.text("uid") == set.uid())
        && revision != set.text("status.updateRevision")
        && ordinal.is_some_and(|ordinal| ordinal >= first_updated);
    // A Pod of the last complete rollout may only be slow to recover.
    let is_given_up = revision != set.text("status.currentRevision") || cannot_start(pod);
    is_to_be_replaced && is_given_up && !pod.is_terminating() && pod.condition_with("Ready", "True").is_none()
}

fn cannot_start(pod: &Value) -> bool {
    let mut containers = pod.items("status.initContainerStatuses").iter().chain(pod.items("status.containerStatuses"));
    pod.condition_with("PodScheduled", "False").is_some()
        || containers.any(|container| {
            !matches!(container.text("state.waiting.reason"), "" | "ContainerCreating" | "PodInitializing")
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_unready_pod_of_a_template_that_was_given_up_is_stuck() {
        let set = |partition: u32| {
            json!({"metadata": {"uid": "u"}, "spec": {"updateStrategy": {"rollingUpdate": {"partition": partition}}},
                "status": {"currentRevision": "old", "updateRevision": "new"}})
        };
        let pod = |revision: &str, ready: &str, waiting: &str| {
            json!({"metadata": {"name": "db-1", "labels": {"controller-revision-hash": revision},
                    "ownerReferences": [{"uid": "u", "controller": true}]},
                "status": {"conditions": [{"type": "Ready", "status": ready}],
                    "containerStatuses": [{"state": {"waiting": {"reason": waiting}}}]}})
        };
        assert!(is_stuck(&pod("abandoned", "False", ""), &set(0)));
        assert!(is_stuck(&pod("old", "False", "CrashLoopBackOff"), &set(1)));
        assert!(!is_stuck(&pod("abandoned", "False", ""), &set(2)));
        assert!(!is_stuck(&pod("abandoned", "True", ""), &set(0)));
        assert!(!is_stuck(&pod("old", "False", "ContainerCreating"), &set(0)));
        assert!(!is_stuck(&pod("new", "False", "CrashLoopBackOff"), &set(0)));
    }
}
