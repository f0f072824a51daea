//! What Helm leaves on an object, and how its fields become those of a former manager.

use serde_json::{Value, json};

use super::owners::{PATCH_MANAGER, entries, entries_patch, is_ours, takeover};
use super::{Difference, comparable, differences};
use crate::model::json::{self, Json};
use crate::model::marks::LISTS;

/// Helm 3 updates under this name, and Helm 4 applies under it.
pub const MANAGER: &str = "helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The namespace and name of the release that an object says it is part of.
pub fn release_of(live: &Value) -> Option<(&str, &str)> {
    live.annotation(RELEASE_NAMESPACE).zip(live.annotation(RELEASE_NAME))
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
        if entry.text("operation") == "Apply" {
            let tops = entry["fieldsV1"].as_object_mut().into_iter().flat_map(|set| set.values_mut());
            tops.for_each(own_inner_maps);
        }
        entry["manager"] = PATCH_MANAGER.into();
        entry["operation"] = "Update".into();
    }
    object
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

/// The fields that someone else had set in `before`, and that Helm has since overwritten or removed.
pub fn lost_edits(before: &Value, now: &Value) -> Vec<String> {
    let is_lost = |field: &Difference<'_>| {
        !field.before.is_null()
            && field.path.managers(before).into_iter().any(|entry| entry.text("manager") != MANAGER)
            && (field.after.is_null() || field.path.managers(now).into_iter().all(is_helms))
    };
    let (old, new) = (comparable(before), comparable(now));
    differences(&old, &new).into_iter().filter(is_lost).map(|field| field.path.to_string()).collect()
}
