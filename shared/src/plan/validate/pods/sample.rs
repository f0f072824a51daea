//! What a controller would do with a workload: the Pod that it would create, and when.

use serde_json::{Value, json};

use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::workload::{template, with_first_claims};

const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

/// Why a write of this workload is not followed by a new Pod.
pub(super) fn why_no_pods_yet(id: &ObjectId, workload: &Value) -> Option<&'static str> {
    Some(match id.kind.as_str() {
        "CronJob" => "it makes no Pod until its schedule says so",
        _ if workload.at("spec.replicas") == 0 || workload.at("spec.parallelism") == 0 => "it has no replicas for now",
        _ if workload.flag("spec.paused") || workload.flag("spec.suspend") => "it is paused for now",
        _ if workload.has("metadata.uid") && workload.text("spec.updateStrategy.type") == "OnDelete" => {
            "it replaces no Pod by itself"
        }
        _ if workload.number("spec.updateStrategy.rollingUpdate.partition") >= replicas(workload).max(1) => {
            "its partition holds the update back"
        }
        "DaemonSet" if workload.number("status.desiredNumberScheduled") == 0 => "it may have no node to run on",
        _ => return None,
    })
}

pub(super) fn replicas(workload: &Value) -> i64 {
    workload.at("spec.replicas").as_i64().unwrap_or(1)
}

/// Whether a rollout must start a new Pod before it may stop an old one.
pub(super) fn must_surge(id: &ObjectId, before: &Value, after: &Value) -> bool {
    let wanted = replicas(after);
    let amount = |field: &str, rounding: i64| match after.at("spec.strategy.rollingUpdate").at(field) {
        Value::Number(number) => number.as_i64().unwrap_or_default(),
        share => {
            let percent = share.as_str().and_then(|text| text.trim_end_matches('%').parse::<i64>().ok()).unwrap_or(25);
            (wanted.saturating_mul(percent).saturating_add(rounding)) / 100
        }
    };
    // The controller removes Pods that are not available, or too many, without waiting for new ones.
    let are_all_needed =
        ["status.replicas", "status.availableReplicas"].iter().all(|count| before.number(count) == wanted);
    let is_rolling = id.kind == "Deployment" && after.text("spec.strategy.type") != "Recreate";
    is_rolling && are_all_needed && amount("maxUnavailable", 0) == 0 && amount("maxSurge", 99) > 0
}

/// A Pod as the workload's controller would send it.
pub(super) fn pod(id: &ObjectId, workload: &Value) -> Option<Value> {
    let template = template(id, workload).filter(|template| template.has("spec"))?;
    let stem = id.name[..id.name.floor_char_boundary(50)].trim_end_matches(['-', '.']);
    let name = format!("{stem}-preflight");
    let (api_version, kind) = match id.kind.as_str() {
        "Deployment" => ("apps/v1", "ReplicaSet"),
        "CronJob" => ("batch/v1", "Job"),
        kind => (workload.text("apiVersion"), kind),
    };
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": stem, "uid": NO_UID, "controller": true});
    let spec = with_first_claims(id, workload, template["spec"].clone());
    let metadata = json!({
        "name": name,
        "namespace": id.namespace,
        "labels": template.at("metadata.labels"),
        "annotations": template.at("metadata.annotations"),
        "ownerReferences": Vec::from_iter((!id.is_pod()).then_some(owner)),
    });
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}
