//! Who belongs to whom.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::object::{ObjectId, split_api_version};

/// The name under which an object's relatives are indexed.
pub fn link(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

/// Everything that an object can be found by: its owners, its owner's owner, and an EndpointSlice's Service.
pub fn links(object: &Value) -> Vec<String> {
    let owners = object.owners().iter().map(|owner| link(owner.text("kind"), owner.text("name")));
    let by_name = grandparent(object).map(|(kind, name)| link(kind, name));
    let service = object.label("kubernetes.io/service-name").map(|name| link("Service", name));
    owners.chain(by_name).chain(service).collect()
}

/// The Deployment or CronJob behind a Pod, read from its owner's name, which outlives the owner.
pub fn grandparent(pod: &Value) -> Option<(&'static str, &str)> {
    let owner = pod.controller()?;
    let (stem, suffix) = owner.text("name").rsplit_once('-')?;
    // A CronJob numbers its Jobs in minutes since 1970, so `backup-2` is not one of `backup`'s.
    let is_schedule_time = suffix.len() >= 8 && suffix.bytes().all(|byte| byte.is_ascii_digit());
    match owner.text("kind") {
        "ReplicaSet" if pod.label("pod-template-hash") == Some(suffix) => Some(("Deployment", stem)),
        "Job" if is_schedule_time => Some(("CronJob", stem)),
        _ => None,
    }
}

/// The kinds that a built-in owner's controller makes, directly or through its children.
pub fn descendant_kinds(owner: &ObjectId) -> &'static [&'static str] {
    match owner.group_kind() {
        ("apps", "Deployment") => &["ReplicaSet", "Pod"],
        ("apps", "StatefulSet") => &["Pod", "ControllerRevision", "PersistentVolumeClaim"],
        ("apps", "DaemonSet") => &["Pod", "ControllerRevision"],
        ("batch", "CronJob") => &["Job", "Pod"],
        ("apps", "ReplicaSet") | ("batch", "Job") | ("", "ReplicationController") => &["Pod"],
        ("", "Service") => &["EndpointSlice"],
        _ => &[],
    }
}

pub fn owns_pods(owner: &ObjectId) -> bool {
    descendant_kinds(owner).contains(&"Pod")
}

/// What an owner reference names, if the owner is in `namespace`.
pub fn owner_id(reference: &Value, namespace: &str) -> ObjectId {
    let group = split_api_version(reference.text("apiVersion")).0;
    ObjectId::new(group, reference.text("kind"), namespace, reference.text("name"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(kind: &str, owner: &str) -> Value {
        json!({"metadata": {"labels": {"pod-template-hash": "5d4f"},
            "ownerReferences": [{"kind": kind, "name": owner, "controller": true}]}})
    }

    #[test]
    fn a_similar_name_is_not_kinship() {
        assert_eq!(grandparent(&pod("ReplicaSet", "web-api-5d4f")), Some(("Deployment", "web-api")));
        assert_eq!(grandparent(&pod("ReplicaSet", "web-api")), None);
        assert_eq!(grandparent(&pod("Job", "backup-29000000")), Some(("CronJob", "backup")));
        assert_eq!(grandparent(&pod("Job", "backup-2")), None);
    }
}
