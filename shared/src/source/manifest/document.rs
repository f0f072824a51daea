//! From a parsed value to the objects in it.

use serde_json::Value;

use crate::model::error::Fatal;
use crate::model::json::Json;
use crate::model::origin::Origin;

/// An object as it was written. It has a string `apiVersion` and `kind`, and a `name` or a `generateName`; its
/// namespace, labels and annotations are strings or null.
#[derive(Clone, Debug)]
pub struct Document {
    pub body: Value,
    pub origin: Origin,
}

/// Adds the object to `documents`, or else the items of the list. To kubectl, whatever has `items` is a list.
pub fn flatten(body: Value, origin: Origin, item_lines: &[usize], documents: &mut Vec<Document>) -> Result<(), Fatal> {
    let Value::Object(mut map) = body else {
        return Err(origin.error(format!("expected an object with apiVersion and kind, but found {}", describe(&body))));
    };
    let items = map.remove("items");
    let body = Value::Object(map);
    require(&body, "kind", &origin)?;
    let items = match items {
        None => {
            check(&body, &origin)?;
            documents.push(Document { body, origin });
            return Ok(());
        }
        Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items,
        Some(other) => return Err(mistyped(&origin, &["items"], "a list", &other)),
    };
    let kind = body.text("kind");
    for (index, mut item) in items.into_iter().enumerate() {
        // The server leaves the type out of the items of a `RoleList`.
        if item.is_object() && item.text("kind").is_empty() && item.text("apiVersion").is_empty() {
            item["kind"] = kind.strip_suffix("List").unwrap_or(kind).into();
            item["apiVersion"] = body["apiVersion"].clone();
        }
        flatten(item, origin.of_item(index, item_lines.get(index).copied()), &[], documents)?;
    }
    Ok(())
}

fn check(body: &Value, origin: &Origin) -> Result<(), Fatal> {
    require(body, "apiVersion", origin)?;
    let metadata = &body["metadata"];
    if !metadata.is_object() && !metadata.is_null() {
        return Err(mistyped(origin, &["metadata"], "a map", metadata));
    }
    for field in ["name", "generateName", "namespace"] {
        string_or_null(&metadata[field], origin, &["metadata", field])?;
    }
    if metadata.text("name").is_empty() && metadata.text("generateName").is_empty() {
        return Err(origin.at(&["metadata"]).error("the object has no metadata.name"));
    }
    for field in ["labels", "annotations"] {
        match &metadata[field] {
            Value::Null => {}
            Value::Object(map) => {
                map.iter().try_for_each(|(key, value)| string_or_null(value, origin, &["metadata", field, key]))?;
            }
            other => return Err(mistyped(origin, &["metadata", field], "a map", other)),
        }
    }
    Ok(())
}

fn require(body: &Value, field: &str, origin: &Origin) -> Result<(), Fatal> {
    string_or_null(&body[field], origin, &[field])?;
    if body.text(field).is_empty() { Err(origin.error(format!("the object has no {field}"))) } else { Ok(()) }
}

fn string_or_null(value: &Value, origin: &Origin, path: &[&str]) -> Result<(), Fatal> {
    if value.is_string() || value.is_null() { Ok(()) } else { Err(mistyped(origin, path, "a string", value)) }
}

pub fn mistyped(origin: &Origin, path: &[&str], expected: &str, found: &Value) -> Fatal {
    let quotable = expected == "a string" && (found.is_number() || found.is_boolean());
    let hint = if quotable { "; put it in quotes" } else { "" };
    origin.at(path).error(format!("{} must be {expected}, not {}{hint}", path.join("."), describe(found)))
}

pub fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
