//! What Helm leaves on an object, and how its fields become those of a former manager.

use serde_json::{Map, Value, json};

use super::managers_of;
use super::owners::{PATCH_MANAGER, entries, entries_patch, is_apply_by, is_ours, takeover};
use super::path::{is_keyed_by, steps};
use crate::model::json::{self, Json};
use crate::model::marks::{LISTS, RELEASE_NAME, RELEASE_NAMESPACE};
use crate::model::object::ObjectId;

/// Helm 3 updates under this name, and Helm 4 applies under it.
pub const MANAGER: &str = "helm";

/// The namespace and name of the release that an object says it is part of.
pub fn release_of(live: &Value) -> Option<(&str, &str)> {
    live.annotation(RELEASE_NAMESPACE).zip(live.annotation(RELEASE_NAME))
}

/// Whether an object says that it is part of this release.
pub fn is_of(live: &Value, release: &ObjectId) -> bool {
    release_of(live) == Some((&release.namespace, &release.name))
}

/// Gives a manifest the marks by which Helm knows a release's objects.
pub fn mark(manifest: &mut Value, release: &ObjectId) {
    let metadata = &mut manifest["metadata"];
    metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
    metadata["annotations"][RELEASE_NAME] = release.name.as_str().into();
    metadata["annotations"][RELEASE_NAMESPACE] = release.namespace.as_str().into();
}

pub fn is_helms(entry: &Value) -> bool {
    entry.text("manager") == MANAGER && !entry.has("subresource")
}

pub fn has_fields(live: &Value) -> bool {
    entries(live).iter().any(is_helms)
}

/// The object as if a former manager had written all that Helm did, so that it is taken over like any such.
pub fn as_former(live: &Value) -> Value {
    let mut object = live.clone();
    let is_secret = live.text("apiVersion") == "v1" && live.text("kind") == "Secret";
    for entry in json::items_mut(&mut object, "metadata.managedFields").iter_mut().filter(|entry| is_helms(entry)) {
        // An apply of `stringData` owns a field that is never stored, and leaves the keys of `data` to nobody.
        if is_secret && let Some(Value::Object(keys)) = json::remove(entry, "fieldsV1", "f:stringData") {
            keys.into_iter().for_each(|(key, set)| entry["fieldsV1"]["f:data"][key] = set);
        }
        make_former(entry);
    }
    object
}

/// The object as if all that Helm wrote had been one apply of its `previous` manifests, or `None` if it is so already.
///
/// Helm 3 updates, and so owns even the defaults. Those are let go and not taken over, since a default that is filled in
/// anew can differ, and restart Pods. Helm 4 applies `stringData`, which leaves a Secret's keys to nobody. `applier` is the
/// manager under which the object was applied before it came into the chart.
pub fn as_applied(live: &Value, previous: &[&Value], applier: Option<&str>) -> Option<Value> {
    let is_update = |entry: &Value| is_helms(entry) && entry.text("operation") == "Update";
    let is_earlier = |entry: &Value| is_update(entry) || applier.is_some_and(|applier| is_apply_by(entry, applier));
    let keys =
        previous.iter().filter(|previous| previous["kind"] == "Secret").flat_map(|previous| previous.entries("data"));
    let unowned =
        keys.filter(|(key, _)| live["data"].get(key).is_some() && managers_of(live, &["data", key]).next().is_none());
    let unowned = Map::from_iter(unowned.map(|(key, _)| (format!("f:{key}"), json!({}))));
    if unowned.is_empty() && !entries(live).iter().any(is_earlier) {
        return None;
    }

    let mut all = entries(live).to_vec();
    for entry in all.iter_mut().filter(|entry| is_earlier(entry)) {
        if is_update(entry) && !previous.is_empty() {
            keep_only(&mut entry["fieldsV1"], previous);
        }
        make_former(entry);
    }
    if !unowned.is_empty() {
        all.push(json!({"manager": PATCH_MANAGER, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:data": unowned}}));
    }
    let mut object = live.clone();
    object["metadata"]["managedFields"] = all.into();
    Some(object)
}

/// Takes out of a set of fields what none of the manifests has.
fn keep_only(set: &mut Value, manifests: &[&Value]) {
    let Some(set) = set.as_object_mut() else { return };
    set.retain(|step, inner| {
        let wanted = Vec::from_iter(manifests.iter().filter_map(|manifest| match step.strip_prefix("f:") {
            Some(name) => manifest.get(name),
            None => manifest.as_array()?.iter().find(|item| is_keyed_by(item, step)),
        }));
        // Without its children, it would stand for the whole of a value.
        let had_children = steps(inner).next().is_some();
        keep_only(inner, &wanted);
        step == "." || (!wanted.is_empty() && (!had_children || steps(inner).next().is_some()))
    });
}

fn make_former(entry: &mut Value) {
    if entry.text("operation") == "Apply" {
        let tops = entry["fieldsV1"].as_object_mut().into_iter().flat_map(|set| set.values_mut());
        tops.for_each(own_inner_maps);
    }
    entry["manager"] = PATCH_MANAGER.into();
    entry["operation"] = "Update".into();
}

/// An update lists each map that it made, while an apply lists only what is in it, and means the same.
fn own_inner_maps(set: &mut Value) {
    for (step, inner) in set.as_object_mut().into_iter().flatten() {
        own_inner_maps(inner);
        if step.starts_with("f:") && inner.as_object().is_some_and(|inner| !inner.is_empty()) {
            inner["."] = json!({});
        }
    }
}

/// The JSON patch that moves Helm's fields to `manager` and removes its annotations. `None` if there are neither.
pub fn release_patch(live: &Value, manager: &str) -> Option<Value> {
    let marks = [RELEASE_NAME, RELEASE_NAMESPACE].into_iter().filter(|key| live.annotation(key).is_some());
    let removal =
        |key: &str| json!({"op": "remove", "path": format!("/metadata/annotations/{}", key.replace('/', "~1"))});
    let mut operations: Vec<Value> = marks.map(removal).collect();
    if has_fields(live) {
        let moved = entries_patch(live, &takeover(&as_former(live), manager, &[])?);
        operations.extend(moved.as_array().into_iter().flatten().cloned());
    }
    (!operations.is_empty()).then(|| operations.into())
}

/// The JSON patch that gives an object, whose content is again that of `before`, the owners that it had then.
pub fn return_patch(live: &Value, before: &Value, manager: &str) -> Value {
    let is_twin = |a: &Value, b: &Value| ["manager", "operation", "subresource"].iter().all(|key| a[key] == b[key]);
    let earlier = || entries(before).iter().filter(|entry| !entry.has("subresource"));
    let is_newer =
        |entry: &&Value| !is_ours(entry, manager) && !is_helms(entry) && !earlier().any(|old| is_twin(old, entry));
    let all = Vec::from_iter(entries(live).iter().filter(is_newer).chain(earlier()).cloned());
    let mut patch = entries_patch(live, &all);
    if let (Some(steps), Some(digests)) = (patch.as_array_mut(), before.annotation(LISTS)) {
        let mut annotations = live.at("metadata.annotations").clone();
        annotations[LISTS] = digests.into();
        steps.push(json!({"op": "add", "path": "/metadata/annotations", "value": annotations}));
    }
    patch
}
