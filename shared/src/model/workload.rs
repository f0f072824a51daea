//! Pod templates, wherever they are.

use serde_json::{Value, json};

use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::references;

/// A JSON pointer to the Pod template of a built-in workload. A Pod is its own.
pub fn template_pointer(id: &ObjectId) -> Option<&'static str> {
    match id.group_kind() {
        ("", "Pod") => Some(""),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        _ => None,
    }
}

/// The Pod, or Pod template, of a built-in workload.
pub fn template<'a>(id: &ObjectId, body: &'a Value) -> Option<&'a Value> {
    Some(template_pointer(id)?.split('/').skip(1).fold(body, |value, key| &value[key]))
}

/// Whether its Pods are meant to keep running, and so can stand behind a Service.
pub fn serves(id: &ObjectId, body: &Value) -> bool {
    template(id, body).is_some_and(|template| matches!(template.text("spec.restartPolicy"), "" | "Always"))
        && id.group != "batch"
}

/// Every Pod spec in an object. In a custom resource, that is whatever has containers.
pub fn pod_specs<'a>(id: &ObjectId, body: &'a Value) -> Vec<&'a Value> {
    let mut specs: Vec<&Value> = template(id, body).map(|template| &template["spec"]).into_iter().collect();
    if is_custom_group(&id.group) {
        visit(&body["spec"], "", &mut |_, value| {
            if value["containers"].is_array() {
                specs.push(value);
            }
        });
    }
    specs
}

/// Calls `visitor` with every value under `value`, and the key that it (or its list) stands under.
pub fn visit<'a>(value: &'a Value, key: &'a str, visitor: &mut impl FnMut(&'a str, &'a Value)) {
    visitor(key, value);
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| visit(value, key, visitor)),
        Value::Array(list) => list.iter().for_each(|value| visit(value, key, visitor)),
        _ => {}
    }
}

/// The objects that a Pod with this spec needs.
pub fn pod_references(spec: &Value, namespace: &str) -> Vec<ObjectId> {
    references::of_pod_spec(spec, namespace).into_iter().map(|reference| reference.target).collect()
}

/// The StorageClass that a claim, or a claim template, names. The older annotation wins, as it does in the cluster.
pub fn storage_class(claim: &Value) -> &str {
    claim.annotation("volume.beta.kubernetes.io/storage-class").unwrap_or_else(|| claim.text("spec.storageClassName"))
}

/// Whether a claim with this name comes from one of a StatefulSet's claim templates.
pub fn is_claim_of(stateful_set: &Value, claim: &str) -> bool {
    stateful_set.items("spec.volumeClaimTemplates").iter().any(|template| is_claim_from(stateful_set, template, claim))
}

pub fn is_claim_from(stateful_set: &Value, template: &Value, claim: &str) -> bool {
    let ordinal = claim.strip_prefix(&format!("{}-{}-", template.name(), stateful_set.name()));
    ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// A Pod spec of a workload, with the volumes that a StatefulSet would add for its first Pod.
pub fn with_first_claims(id: &ObjectId, workload: &Value, mut spec: Value) -> Value {
    let (claims, first) = (workload.items("spec.volumeClaimTemplates"), workload.number("spec.ordinals.start"));
    let is_own = |volume: &&Value| claims.iter().all(|claim| claim.name() != volume.text("name"));
    let claimed = claims.iter().map(|claim| {
        json!({"name": claim.name(), "persistentVolumeClaim": {"claimName": format!("{}-{}-{first}", claim.name(), id.name)}})
    });
    let volumes = spec.items("volumes").iter().filter(is_own).cloned().chain(claimed).collect();
    if let Some(fields) = spec.as_object_mut().filter(|_| !claims.is_empty()) {
        fields.insert("volumes".into(), volumes);
    }
    spec
}

/// Whether a StatefulSet's retention policy deletes its claims with it.
pub fn takes_claims_along(stateful_set: &Value) -> bool {
    stateful_set.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
}

/// Whether a StatefulSet would give up a Pod if it had `replicas` of them from the ordinal `start`.
pub fn loses_a_pod(stateful_set: &Value, start: i64, replicas: i64) -> bool {
    let (own_start, own) =
        (stateful_set.number("spec.ordinals.start"), stateful_set.at("spec.replicas").as_i64().unwrap_or(1));
    own > 0 && (start > own_start || start.saturating_add(replicas) < own_start.saturating_add(own))
}

pub fn has_finished(pod: &Value) -> bool {
    matches!(pod.text("status.phase"), "Succeeded" | "Failed")
}

/// The statuses of a Pod's init containers, and then those of its others.
pub fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("status.initContainerStatuses").iter().chain(pod.items("status.containerStatuses"))
}

/// When a manager last wrote an object's status, or with `false` anything else of it.
pub fn last_written(object: &Value, is_status: bool) -> Option<jiff::Timestamp> {
    let entries = object.items("metadata.managedFields").iter();
    let wanted = entries
        .filter(|entry| if is_status { entry.text("subresource") == "status" } else { entry.has("fieldsV1.f:spec") });
    wanted.filter_map(|entry| entry.time("time")).max()
}

/// Whether a Pod gets a label from its controller, and not from its template.
pub fn is_controllers_label(key: &str) -> bool {
    const NAMES: [&str; 5] =
        ["pod-template-hash", "pod-template-generation", "controller-revision-hash", "controller-uid", "job-name"];
    const PREFIXES: [&str; 3] = ["batch.kubernetes.io/", "statefulset.kubernetes.io/", "apps.kubernetes.io/"];
    NAMES.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}
