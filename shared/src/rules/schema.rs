//! What a new schema in a CRD would take from the resources that exist. The server hides such a field at once, and
//! erases it at the resource's next write.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::json::Json;
use crate::rules::fields::fill_defaults;

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

/// The version in which a CRD's resources are stored, and the new schemas by which they would be pruned.
pub struct Narrowing<'a> {
    stored: &'a Value,
    schemas: Vec<&'a Value>,
}

fn storage_version(crd: &Value) -> Option<&Value> {
    crd.items("spec.versions").iter().find(|version| version.flag("storage"))
}

fn schema(version: &Value) -> &Value {
    version.at("schema.openAPIV3Schema")
}

impl<'a> Narrowing<'a> {
    /// `None` if the new CRD has room for all that the old one had.
    pub fn between(old: &'a Value, new: &'a Value) -> Option<Self> {
        let stored = storage_version(old).filter(|_| !new.flag("spec.preserveUnknownFields"))?;
        let namesake = new.items("spec.versions").iter().find(|version| version["name"] == stored["name"]);
        // Without a webhook, a resource moves to a new storage version as it is.
        let successor = storage_version(new).filter(|_| new.text("spec.conversion.strategy") != "Webhook");
        let mut schemas = Vec::from_iter(namesake.into_iter().chain(successor).map(schema));
        schemas.retain(|new| is_narrower(schema(stored), new));
        (!schemas.is_empty()).then_some(Self { stored, schemas })
    }

    pub fn version(&self) -> &str {
        self.stored.text("name")
    }

    /// The fields that a resource would lose. A default is no loss, and nor is a status that a controller writes.
    pub fn lost_fields(&self, resource: &Value) -> BTreeSet<String> {
        let mut lost = BTreeSet::new();
        for new in &self.schemas {
            collect(resource, [schema(self.stored), new], "", &mut lost);
        }
        let has_status = self.stored.has("subresources.status");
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
        && ((was_free && (old[PRESERVES] != new[PRESERVES] || new.has("properties")))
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
            let lost = Narrowing::between(&old, &new).map(|it| Vec::from_iter(it.lost_fields(&held)).join(" "));
            assert_eq!(lost.as_deref(), expected, "{name}");
        }
    }
}
