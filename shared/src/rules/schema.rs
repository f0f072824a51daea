//! What a new schema in a CRD would take from the resources that exist. The server hides such a field at once, and
//! erases it at the resource's next write.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::json::Json;
use crate::rules::fields::fill_defaults;

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

/// One version of a CRD, and the new schemas by which its resources would be pruned.
pub struct Narrowing<'a> {
    old: &'a Value,
    schemas: Vec<&'a Value>,
}

fn schema(version: &Value) -> &Value {
    version.at("schema.openAPIV3Schema")
}

impl<'a> Narrowing<'a> {
    /// The versions for which the new CRD may have less room. A write through any of them prunes by its schema.
    pub fn between(old: &'a Value, new: &'a Value) -> Vec<Self> {
        let narrowing = |old: &'a Value| {
            // Without a webhook, a resource moves to a new storage version as it is.
            let is_converted = new.text("spec.conversion.strategy") == "Webhook";
            let follows = |new: &&Value| {
                new["name"] == old["name"] || (old.flag("storage") && new.flag("storage") && !is_converted)
            };
            let mut schemas = Vec::from_iter(new.items("spec.versions").iter().filter(follows).map(schema));
            schemas.retain(|new| is_narrower(schema(old), new));
            (!schemas.is_empty()).then_some(Self { old, schemas })
        };
        let in_use =
            old.items("spec.versions").iter().filter(|version| version.flag("storage") || version.flag("served"));
        in_use.filter(|_| !new.flag("spec.preserveUnknownFields")).filter_map(narrowing).collect()
    }

    pub fn version(&self) -> &str {
        self.old.text("name")
    }

    /// The fields that a resource would lose. A default is no loss, and nor is a status that a controller writes.
    pub fn lost_fields(&self, resource: &Value) -> BTreeSet<String> {
        let mut lost = BTreeSet::new();
        for new in &self.schemas {
            collect(resource, [schema(self.old), new], "", &mut lost);
        }
        let has_status = self.old.has("subresources.status");
        lost.retain(|path| !(has_status && path.split('.').next() == Some("status")));
        lost
    }
}

fn child<'a>(schema: &'a Value, name: &str) -> &'a Value {
    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"])
}

fn is_narrower(old: &Value, new: &Value) -> bool {
    let loses = |old: &Value, child: &Value| match child {
        _ if old.is_null() => false,
        Value::Null => new[PRESERVES] != true,
        _ => is_narrower(old, child),
    };
    // What was free may now have a schema of its own.
    let was_free = old[PRESERVES] == true || old.has("additionalProperties");
    old != new
        && ((was_free
            && (old[PRESERVES] != new[PRESERVES]
                || new.entries("properties").any(|(name, _)| old["properties"].get(name).is_none())))
            || old.entries("properties").any(|(name, property)| loses(property, child(new, name)))
            || ["items", "additionalProperties"].iter().any(|key| loses(&old[key], &new[key])))
}

fn collect(value: &Value, [old, new]: [&Value; 2], path: &str, lost: &mut BTreeSet<String>) {
    if let Some(items) = value.as_array().filter(|_| new.has("items")) {
        items.iter().for_each(|item| collect(item, [&old["items"], &new["items"]], &format!("{path}[]"), lost));
    }
    let is_resource = path.is_empty() || new["x-kubernetes-embedded-resource"] == true;
    for (name, field) in value.as_object().into_iter().flatten() {
        let inner = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        match child(new, name) {
            _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
            Value::Null if new[PRESERVES] == true || is_default(field, child(old, name)) => {}
            Value::Null => drop(lost.insert(inner)),
            Value::Bool(_) => {}
            schema => collect(field, [child(old, name), schema], &inner, lost),
        }
    }
}

fn is_default(value: &Value, schema: &Value) -> bool {
    let mut default = schema["default"].clone();
    fill_defaults(&mut default, schema);
    default == *value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(spec: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
        json!({"spec": {"versions": [{"name": "v1", "storage": true, "schema": schema}]}})
    }

    #[test]
    fn a_field_is_lost_if_the_new_schema_has_no_room_for_it() {
        let ports = |properties: Value| json!({"items": {"properties": properties}});
        let old = json!({"zone": {}, "mode": {"default": "a"}, "ports": ports(json!({"id": {}, "tls": {}})), "free": {PRESERVES: true}});
        let held = json!({"kind": "Thing", "spec": {"zone": "north", "mode": "a", "ports": [{"id": 1, "tls": true}], "free": {"x": 1}}});
        for (name, schema, expected) in [
            ("new", json!({}), None),
            ("zone", Value::Null, Some("spec.zone")),
            ("mode", Value::Null, Some("")),
            ("ports", ports(json!({"id": {}})), Some("spec.ports[].tls")),
            ("ports", json!({"items": {PRESERVES: true}}), None),
            ("free", json!({"properties": {"y": {}}}), Some("spec.free.x")),
        ] {
            let mut new = old.clone();
            new[name] = schema;
            new.as_object_mut().unwrap().retain(|_, schema| !schema.is_null());
            let [old, new] = [&old, &new].map(|properties| crd(json!({"properties": properties})));
            let lost = Narrowing::between(&old, &new).pop().map(|it| Vec::from_iter(it.lost_fields(&held)).join(" "));
            assert_eq!(lost.as_deref(), expected, "{name}");
        }
    }
}
