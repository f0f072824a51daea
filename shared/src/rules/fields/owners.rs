//! Field managers: whom we take over from, whose edits we correct, and with whom we are in conflict.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::leftovers::Leftover;
use super::path::{has_itself, is_keyed_by};
use crate::model::json::{self, Json};

/// Owns what we must write without a server-side apply. The next apply takes it over.
pub const PATCH_MANAGER: &str = "kubectl-lifecycle-patch";
/// Managers that wrote a whole manifest, of which ours is the next version.
const FORMER_MANAGERS: [&str; 3] = ["kubectl-client-side-apply", "kubectl-create", PATCH_MANAGER];

pub(super) fn entries(live: &Value) -> &[Value] {
    live.items("metadata.managedFields")
}

pub(super) fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry.text("manager") == manager && entry.text("operation") == "Apply" && !entry.has("subresource")
}

fn is_former(entry: &Value) -> bool {
    FORMER_MANAGERS.contains(&entry.text("manager")) && entry.text("operation") == "Update" && !entry.has("subresource")
}

/// Whether an entry is ours, or will be once we have taken over.
pub fn is_ours(entry: &Value, manager: &str) -> bool {
    is_apply_by(entry, manager) || is_former(entry)
}

pub fn has_former_managers(live: &Value) -> bool {
    entries(live).iter().any(is_former)
}

/// The `managedFields` entries that own the field at a path of map keys.
pub fn managers_of<'a>(live: &'a Value, path: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    entries(live)
        .iter()
        .filter(move |entry| !path.iter().fold(&entry["fieldsV1"], |set, key| &set[format!("f:{key}")]).is_null())
}

fn unite(into: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (into.as_object_mut(), other.as_object()) else { return };
    // An empty set stands for the field itself, which beside children is written as ".".
    if set.is_empty() != other.is_empty() {
        set.insert(".".into(), json!({}));
    }
    for (key, child) in other {
        match set.get_mut(key) {
            Some(own) => unite(own, child),
            None => drop(set.insert(key.clone(), child.clone())),
        }
    }
}

fn union<'a>(live: &Value, mut entries: impl Iterator<Item = &'a Value>) -> Value {
    let mut set = entries.next().map_or(Value::Null, |entry| entry["fieldsV1"].clone());
    entries.for_each(|entry| unite(&mut set, &entry["fieldsV1"]));
    if matches!(live.text("kind"), "Job" | "ReplicationController") {
        disown_defaulted_labels(&mut set, live);
    }
    set
}

/// These kinds get their Pods' labels by default, but only on creation: once removed, they would not come back.
fn disown_defaulted_labels(set: &mut Value, live: &Value) {
    let Some(labels) = json::at_mut(set, "f:metadata.f:labels").and_then(Value::as_object_mut) else { return };
    let of_pods = live.at("spec.template.metadata.labels");
    labels.retain(|key, _| key.strip_prefix("f:").is_some_and(|name| of_pods[name].is_null()));
    if labels.is_empty() {
        json::remove(set, "f:metadata", "f:labels");
    }
    if set["f:metadata"].as_object().is_some_and(Map::is_empty) {
        set.as_object_mut().map(|set| set.remove("f:metadata"));
    }
}

/// Every field that is ours, or will be once we have taken over.
pub fn former_fields(live: &Value, manager: &str) -> Value {
    union(live, entries(live).iter().filter(|entry| is_ours(entry, manager)))
}

/// The `managedFields` that make the former managers' fields and the `leftovers` ours alone, so that the next apply
/// removes those that it does not have, all in one change. `None` if there is nothing to take.
pub fn takeover(live: &Value, manager: &str, leftovers: &[Leftover]) -> Option<Vec<Value>> {
    if leftovers.is_empty() && !has_former_managers(live) {
        return None;
    }
    let (taken, mut others): (Vec<Value>, Vec<Value>) =
        entries(live).iter().cloned().partition(|entry| is_ours(entry, manager));
    let fresh = || json!({"apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"});
    let mut own =
        taken.iter().find(|entry| is_apply_by(entry, manager)).or(taken.first()).cloned().unwrap_or_else(fresh);
    // Field paths mean something only within one version.
    let mut set = union(live, taken.iter().filter(|entry| entry["apiVersion"] == own["apiVersion"]));
    for Leftover { path, .. } in leftovers {
        others.iter_mut().for_each(|entry| path.remove_from_set(&mut entry["fieldsV1"]));
        if set.is_null() { set = path.to_set() } else { unite(&mut set, &path.to_set()) }
    }
    others.retain(|entry| entry.entries("fieldsV1").next().is_some());
    own["fieldsV1"] = set;
    own["manager"] = manager.into();
    own["operation"] = "Apply".into();
    others.push(own);
    Some(others)
}

pub fn has_other_versions(live: &Value) -> bool {
    entries(live).iter().any(|entry| entry["apiVersion"] != live["apiVersion"])
}

/// The `managedFields` with every entry of a version that is not served moved to the object's. `None` if there is none.
pub fn moved_entries(live: &Value, is_served: impl Fn(&str) -> bool) -> Option<Vec<Value>> {
    let is_stale = |entry: &Value| entry["apiVersion"] != live["apiVersion"] && !is_served(entry.text("apiVersion"));
    let (stale, mut all): (Vec<Value>, Vec<Value>) = entries(live).iter().cloned().partition(is_stale);
    stale.first()?;
    for mut entry in stale {
        entry["apiVersion"] = live["apiVersion"].clone();
        let identity = ["manager", "operation", "subresource", "apiVersion"];
        match all.iter_mut().find(|other| identity.iter().all(|key| other[key] == entry[key])) {
            Some(twin) => unite(&mut twin["fieldsV1"], &entry["fieldsV1"]),
            None => all.push(entry),
        }
    }
    Some(all)
}

/// The JSON patch that gives an object these `managedFields`, unless it has changed since it was read.
pub fn entries_patch(live: &Value, entries: &[Value]) -> Value {
    json!([
        {"op": "add", "path": "/metadata/managedFields", "value": entries},
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live.at("metadata.resourceVersion")},
    ])
}

/// What an object would be without the fields that only its former managers own: a takeover, without the write.
pub fn without_former_fields(live: &Value) -> Value {
    let (former, others): (Vec<&Value>, Vec<&Value>) = entries(live).iter().partition(|entry| is_former(entry));
    let mut object = live.clone();
    let kept: Vec<&Value> = others.into_iter().map(|entry| &entry["fieldsV1"]).collect();
    remove_unshared(&mut object, &union(live, former.into_iter()), &kept);
    object
}

fn remove_unshared(value: &mut Value, doomed: &Value, kept: &[&Value]) {
    for (key, children) in doomed.as_object().into_iter().flatten() {
        let sharers: Vec<&Value> = kept.iter().filter_map(|set| set.get(key)).collect();
        // A list item goes with its last owner, whoever has changed a field in it.
        let goes = has_itself(children) && !sharers.iter().any(|set| has_itself(set) || key.starts_with("f:"));
        match (&mut *value, key.strip_prefix("f:")) {
            (Value::Object(map), Some(name)) if goes => drop(map.remove(name)),
            (Value::Object(map), Some(name)) => {
                map.get_mut(name).into_iter().for_each(|child| remove_unshared(child, children, &sharers))
            }
            (Value::Array(list), None) if goes => list.retain(|item| !is_keyed_by(item, key)),
            (Value::Array(list), None) => {
                list.iter_mut()
                    .filter(|item| is_keyed_by(item, key))
                    .for_each(|item| remove_unshared(item, children, &sharers));
            }
            _ => {}
        }
    }
}

/// Makes a merge patch remove the fields in `owned` that it does not set.
pub fn removals(patch: &mut Map<String, Value>, owned: &Value, live: &Value) {
    if !patch.is_empty() && owned.as_object().is_some_and(Map::is_empty) {
        // A map that is owned as a whole, such as a selector, is replaced as a whole.
        for (name, held) in live.as_object().into_iter().flatten() {
            if let Value::Object(inner) = patch.entry(name).or_insert(Value::Null) {
                removals(inner, owned, held);
            }
        }
    }
    for (name, children) in
        owned.as_object().into_iter().flatten().filter_map(|(key, set)| Some((key.strip_prefix("f:")?, set)))
    {
        // Others may have keys in the same map, so only ours go.
        let is_shared_map = matches!(name, "labels" | "annotations");
        if let Value::Object(inner) =
            patch.entry(name).or_insert_with(|| if is_shared_map { json!({}) } else { Value::Null })
        {
            removals(inner, children, &live[name]);
        }
    }
}

pub fn is_kubectl(manager: &str) -> bool {
    manager == "before-first-apply" || manager.split(['-', '.']).next() == Some("kubectl")
}

/// Whether a manager is a person or a deployment tool, as against a controller.
pub fn is_deployer(name: &str, our_manager: &str) -> bool {
    let tools = ["helm", "kapp", "argocd", "kustomize", "terraform", "pulumi", "k9s"];
    is_kubectl(name) || name == our_manager || tools.iter().any(|tool| name.to_lowercase().contains(tool))
}

/// Whether someone ran `kubectl edit`, `patch`, `set`, `scale` or the like.
pub fn is_manual(manager: &str, by_update: bool) -> bool {
    by_update && is_kubectl(manager)
}

/// Whether the same managers own the same fields of both, the status aside.
pub fn has_same_owners(one: &Value, other: &Value) -> bool {
    fn owners(object: &Value) -> BTreeMap<(&str, &str), &Value> {
        let own = entries(object).iter().filter(|entry| !entry.has("subresource"));
        own.map(|entry| ((entry.text("manager"), entry.text("operation")), &entry["fieldsV1"])).collect()
    }
    owners(one) == owners(other)
}
