//! A live object without what the cluster added to it.

use serde_json::Value;

use crate::model::catalog::is_custom_group;
use crate::model::json::{self, Json};
use crate::model::marks::{LISTS, REPLACES, REWRITTEN};
use crate::model::object::{ObjectId, split_api_version};

const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

const BOOKKEEPING: [&str; 6] = [
    LISTS,
    REPLACES,
    REWRITTEN,
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

const JOB_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

fn retain_keys(object: &mut Value, path: &str, keep: impl Fn(&str) -> bool) {
    if let Some(map) = json::at_mut(object, path).and_then(Value::as_object_mut) {
        map.retain(|key, _| keep(key));
    }
}

fn retain_items(object: &mut Value, path: &str, keep: impl Fn(&Value) -> bool) {
    if let Some(list) = json::at_mut(object, path).and_then(Value::as_array_mut) {
        list.retain(keep);
    }
}

pub(super) fn strip_server_fields(object: &mut Value) {
    retain_keys(object, "metadata", |key| !SERVER_METADATA.contains(&key));
    retain_keys(object, "metadata.annotations", |key| !BOOKKEEPING.contains(&key));
    for key in ["annotations", "labels"] {
        if object.at("metadata")[key].as_object().is_some_and(serde_json::Map::is_empty) {
            json::remove(object, "metadata", key);
        }
    }
}

/// A custom kind without a status subresource stores the status that its author wrote.
fn is_status_content(live: &Value) -> bool {
    let is_applied = |entry: &Value| {
        entry.has("fieldsV1.f:status") && !entry.has("subresource") && entry.text("operation") == "Apply"
    };
    is_custom_group(split_api_version(live.text("apiVersion")).0)
        && live.items("metadata.managedFields").iter().any(is_applied)
}

fn content(live: &Value, with_status: bool) -> Value {
    let mut object = live.clone();
    strip_server_fields(&mut object);
    if let Some(object) = object.as_object_mut().filter(|_| !with_status) {
        object.remove("status");
    }
    object
}

/// The part of an object that a user would call its content.
pub fn comparable(live: &Value) -> Value {
    content(live, is_status_content(live))
}

/// Whether a write left an object's content as it was, whoever owns it now.
pub fn is_same_content(before: &Value, after: &Value) -> bool {
    let with_status = is_status_content(before) || is_status_content(after);
    content(before, with_status) == content(after, with_status)
}

/// A Job's selector is made from its UID, and is refused on any other Job.
pub fn strip_generated_selector(job: &mut Value) {
    let is_generated = job.entries("spec.selector.matchLabels").any(|(key, _)| key.ends_with("controller-uid"));
    if is_generated && !job.flag("spec.manualSelector") {
        json::remove(job, "spec", "selector");
        retain_keys(job, "metadata.labels", |key| !JOB_LABELS.contains(&key));
        retain_keys(job, "spec.template.metadata.labels", |key| !JOB_LABELS.contains(&key));
        // We would own an empty map, and the next apply that lacks it would remove the new Job's labels with it.
        let emptied = [("metadata", "labels"), ("spec.template.metadata", "labels"), ("spec.template", "metadata")];
        for (path, key) in emptied {
            if job.at(path)[key].as_object().is_some_and(|map| map.values().all(Value::is_null)) {
                json::remove(job, path, key);
            }
        }
    }
}

/// A manifest from which the object can be created again.
pub fn recreatable(id: &ObjectId, live: &Value) -> Value {
    let mut object = comparable(live);
    if id.is_job() {
        strip_generated_selector(&mut object);
    } else if id.is_pod() {
        json::remove(&mut object, "spec", "ephemeralContainers");
    } else if id.group_kind() == ("", "PersistentVolume") {
        json::remove(&mut object, "spec.claimRef", "resourceVersion");
    }
    object
}

/// Like [`recreatable`], but for a fresh start: without the node, token or volume that the old one was given.
pub fn for_rerun(id: &ObjectId, live: &Value) -> Value {
    let mut object = recreatable(id, live);
    if id.is_pod() {
        let is_token = |volume: &Value| volume.text("name").starts_with("kube-api-access-");
        // The scheduler's choice has no manager; a node that the author chose has.
        if super::managers_of(live, &["spec", "nodeName"]).next().is_none() {
            json::remove(&mut object, "spec", "nodeName");
        }
        retain_items(&mut object, "spec.volumes", |volume| !is_token(volume));
        for containers in ["spec.containers", "spec.initContainers"] {
            for container in json::items_mut(&mut object, containers) {
                retain_items(container, "volumeMounts", |mount| !is_token(mount));
            }
        }
    } else if id.is_claim() {
        json::remove(&mut object, "spec", "volumeName");
        let is_binding = |key: &str| {
            key.starts_with("pv.kubernetes.io/")
                || key.ends_with("/storage-provisioner")
                || key.ends_with("/selected-node")
        };
        retain_keys(&mut object, "metadata.annotations", |key| !is_binding(key));
    }
    object
}
