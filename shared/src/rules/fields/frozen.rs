//! The fields of built-in kinds that no update can change, for when the server cannot be asked.

use serde_json::Value;

use super::{Difference, differences, has_former_managers};
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};

/// `None` for a kind of which only the server knows it.
pub fn frozen_fields(id: &ObjectId, live: &Value) -> Option<&'static [&'static str]> {
    Some(match id.group_kind() {
        ("", "ConfigMap" | "Secret") if live.flag("immutable") => &["binaryData", "data", "immutable", "type"],
        ("", "ConfigMap" | "Secret") => &["type"],
        ("", "Service") => &["spec.clusterIP"],
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => &["spec.selector"],
        ("apps", "StatefulSet") => {
            &["spec.podManagementPolicy", "spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"]
        }
        ("batch", "Job") if !live.flag("spec.suspend") => {
            &["spec.completionMode", "spec.podFailurePolicy", "spec.selector", "spec.template"]
        }
        ("", "PersistentVolumeClaim") if live.has("spec.storageClassName") => {
            &["spec.accessModes", "spec.storageClassName", "spec.volumeMode"]
        }
        (RBAC_GROUP, "RoleBinding" | "ClusterRoleBinding") => &["roleRef"],
        ("storage.k8s.io", "StorageClass") => &["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"],
        ("scheduling.k8s.io", "PriorityClass") => &["preemptionPolicy", "value"],
        ("networking.k8s.io", "IngressClass") => &["spec.controller"],
        _ => return None,
    })
}

/// Those in which `after` differs from the live object.
pub fn changed_frozen_fields(id: &ObjectId, live: &Value, after: &Value) -> Vec<&'static str> {
    // What a former manager owns may be a default that comes back, and a Service may gain or lose its address.
    let is_certain = |field: &Difference<'_>| match id.kind.as_str() {
        "Service" => !field.before.is_null() && !field.after.is_null(),
        _ => !field.after.is_null() || !has_former_managers(live),
    };
    let is_changed = |field: &&str| differences(live.at(field), after.at(field)).iter().any(is_certain);
    frozen_fields(id, live).unwrap_or_default().iter().copied().filter(is_changed).collect()
}
