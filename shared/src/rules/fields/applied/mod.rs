//! Whether applying a manifest would change nothing, so that the write can be skipped. When in doubt, it would.

pub(super) mod predict;

use serde_json::{Map, Value};

use super::merge::is_strategy;
use super::owners::{has_former_managers, is_apply_by};
use super::path::is_keyed_by;
use super::rewritten::is_rewrite_of;
use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::marks::PART_OF;
use crate::model::object::{RBAC_GROUP, split_api_version};
use crate::model::quantity;

/// True only if the live object holds the manifest's values and our manager owns exactly its fields.
pub fn is_applied(manifest: &Value, live: &Value, manager: &str) -> bool {
    let Some(entry) = live.items("metadata.managedFields").iter().find(|entry| is_apply_by(entry, manager)) else {
        // An object that is nothing but a name has no fields to own.
        let has_only = |path: &Value, keys: &[&str]| {
            path.as_object().is_some_and(|map| map.keys().all(|key| keys.contains(&key.as_str())))
        };
        let is_bare = has_only(manifest, &["apiVersion", "kind", "metadata"])
            && has_only(&manifest["metadata"], &["name", "namespace"]);
        return is_bare && !has_former_managers(live);
    };
    let built_in = !is_custom_group(split_api_version(manifest.text("apiVersion")).0);
    entry["apiVersion"] == manifest["apiVersion"]
        && !has_former_managers(live)
        && (Walk { built_in, path: Vec::new() }.map(manifest, &entry["fieldsV1"], live)
            || is_rewrite_of(manifest, live))
}

struct Walk<'a> {
    /// Built-in kinds drop zero values and have defaults that we know.
    built_in: bool,
    path: Vec<&'a str>,
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.is_empty(),
        Value::Array(list) => list.is_empty(),
        other => *other == false || *other == 0 || other == "",
    }
}

impl<'a> Walk<'a> {
    fn within(&mut self, key: &'a str, check: impl FnOnce(&mut Self) -> bool) -> bool {
        self.path.push(key);
        let holds = check(self);
        self.path.pop();
        holds
    }

    fn map(&mut self, wanted: &'a Value, owned: &Value, live: &Value) -> bool {
        let (Some(wanted), Some(owned)) = (wanted.as_object(), owned.as_object()) else { return false };
        let is_leftover = |key: &String| match key.strip_prefix("f:") {
            // We create a member with its label, which a manager of its own then keeps.
            Some(PART_OF) => false,
            Some("labels") if self.path == ["metadata"] && !wanted.contains_key("labels") => {
                !is_only_set_label(&owned[key])
            }
            Some(name) => !wanted.contains_key(name),
            None => key != ".",
        };
        !owned.keys().any(is_leftover)
            && wanted.iter().all(|(key, value)| match (owned.get(&format!("f:{key}")), &self.path[..], key.as_str()) {
                (Some(children), ..) => self.within(key, |walk| walk.field(value, children, &live[key])),
                (None, [], "metadata") => {
                    self.within(key, |walk| walk.map(value, &Value::Object(Map::new()), &live[key]))
                }
                (None, [], "apiVersion" | "kind") | (None, ["metadata"], "name" | "namespace") => true,
                (None, [], "status") => *value == live[key],
                // An empty list of keyed items owns nothing and removes nothing.
                (None, ..) => {
                    value.as_array().is_some_and(Vec::is_empty)
                        && (live[key] == *value || (live[key].is_null() && self.built_in))
                }
            })
    }

    fn field(&mut self, wanted: &'a Value, owned: &Value, live: &Value) -> bool {
        let Some(children) = owned.as_object() else { return false };
        match wanted {
            _ if children.is_empty() => {
                let is_defaulted = wanted.is_object() && matches!(self.path[..], ["spec", name] if is_strategy(name));
                (self.built_in && is_zero(wanted) && (live.is_null() || is_defaulted)) || self.whole(wanted, live)
            }
            Value::Array(items) => self.list(items, children, live),
            _ => self.map(wanted, owned, live),
        }
    }

    fn list(&mut self, wanted: &'a [Value], owned: &Map<String, Value>, live: &Value) -> bool {
        let Some(live) = live.as_array() else { return false };
        let mut keys: Vec<(&String, &Value)> = owned.iter().filter(|(key, _)| *key != ".").collect();
        // Order matters (an env var may use an earlier one), so each item must come after the last.
        let mut rest = live.iter();
        keys.len() == wanted.len()
            && wanted.iter().all(|item| {
                let Some(position) = keys.iter().position(|(key, _)| is_keyed_by(item, key)) else { return false };
                let (key, children) = keys.swap_remove(position);
                rest.find(|held| is_keyed_by(held, key)).is_some_and(|held| self.field(item, children, held))
            })
    }

    /// A value that is owned as a whole must be equal, but for what the server is known to add or respell.
    fn whole(&mut self, wanted: &'a Value, live: &Value) -> bool {
        let key = self.path.last().copied().unwrap_or_default();
        match (wanted, live) {
            _ if wanted == live => true,
            (Value::Number(wanted), Value::Number(live)) => {
                (wanted.is_f64() || live.is_f64()) && wanted.as_f64() == live.as_f64()
            }
            _ if !self.built_in => false,
            (Value::Array(wanted), Value::Array(live)) => {
                wanted.len() == live.len() && wanted.iter().zip(live).all(|(wanted, live)| self.whole(wanted, live))
            }
            (Value::Object(fields), Value::Object(held)) => {
                held.iter().all(|(name, value)| fields.contains_key(name) || is_default(key, name, value, live))
                    && fields.iter().all(|(name, value)| {
                        (live[name].is_null() && self.is_dropped(name, value))
                            || self.within(name, |walk| walk.whole(value, &live[name]))
                    })
            }
            _ => self.is_amount() && quantity::of(wanted).is_some_and(|amount| quantity::of(live) == Some(amount)),
        }
    }

    fn is_amount(&self) -> bool {
        matches!(
            self.path[..],
            [.., "resources", "requests" | "limits", _]
                | [.., "spec", "hard" | "capacity" | "overhead", _]
                | ["overhead", "podFixed", _]
                | ["spec", "limits", _, _]
                | [.., "emptyDir", "sizeLimit"]
                | [.., "resourceFieldRef", "divisor"]
                | ["spec", "metrics", _, "target", "value" | "averageValue"]
                | ["spec", "behavior", _, "tolerance"]
        )
    }

    /// Zero values that the server does not store. For other fields, zero and absent mean different things.
    fn is_dropped(&self, name: &str, value: &Value) -> bool {
        let is_schema = self.path.contains(&"openAPIV3Schema");
        let names: &[&str] = match self.path.last().copied().unwrap_or_default() {
            // A schema's literals are stored as they are.
            _ if is_schema && self.path.iter().any(|key| matches!(*key, "default" | "enum" | "example")) => &[],
            _ if value.is_array() => return is_zero(value) && !matches!(name, "default" | "example"),
            _ if is_schema && !value.is_object() => &SCHEMA_OMITS,
            "subjects" => &["apiGroup", "namespace"],
            "tolerations" => &["key", "operator", "value", "effect"],
            "versions" => &["deprecated"],
            "additionalPrinterColumns" => &["description", "format", "priority"],
            "rules" => &["host"],
            "paths" => &["path"],
            "envFrom" => &["prefix"],
            "metadata" => &["annotations", "labels"],
            _ => &[],
        };
        is_zero(value) && names.contains(&name)
    }
}

const SCHEMA_OMITS: [&str; 10] = [
    "description",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "nullable",
    "pattern",
    "title",
    "uniqueItems",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
];

fn is_only_set_label(owned: &Value) -> bool {
    owned.as_object().into_iter().flatten().all(|(key, _)| key.strip_prefix("f:").is_none_or(|name| name == PART_OF))
}

/// Defaults that the server puts inside values that are owned as a whole.
fn is_default(parent: &str, name: &str, value: &Value, siblings: &Value) -> bool {
    // A LimitRange fills each of these, by resource, from the next one.
    let follows = |sources: &[&str]| {
        let source = |resource: &str| sources.iter().find_map(|source| siblings[source].get(resource));
        value.as_object().is_some_and(|amounts| amounts.iter().all(|(name, amount)| source(name) == Some(amount)))
    };
    match (parent, name) {
        ("limits", "default") => follows(&["max"]),
        ("limits", "defaultRequest") => follows(&["default", "min"]),
        ("serviceAccountToken", "expirationSeconds") => value == 3600,
        ("fieldRef" | "volumeClaimTemplates", "apiVersion") => value == "v1",
        ("resourceFieldRef", "divisor") => value == "0",
        ("ports", "protocol") => value == "TCP",
        ("subjects" | "roleRef", "apiGroup") => value == RBAC_GROUP,
        ("rules", "scope") => value == "*",
        ("volumeClaimTemplates", "kind") => value == "PersistentVolumeClaim",
        ("volumeClaimTemplates", "status") => value.text("phase") == "Pending",
        ("spec", "volumeMode") => value == "Filesystem",
        ("metadata", "creationTimestamp") => value.is_null(),
        _ => false,
    }
}
