//! The content of ConfigMaps and Secrets.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::fields;

const FIELDS: [&str; 2] = ["data", "binaryData"];

pub fn is_config(id: &ObjectId) -> bool {
    id.is_secret() || id.group_kind() == ("", "ConfigMap")
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    FIELDS.into_iter().flat_map(|field| object.entries(field))
}

pub fn value<'a>(object: &'a Value, key: &str) -> &'a Value {
    FIELDS.iter().find_map(|field| object[field].get(key)).unwrap_or(&Value::Null)
}

/// A changed digest rolls workloads, so it must be computed in the same way by every release.
pub fn digest(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether the write that set an annotation gave the object this very content, and nobody has edited that since. An
/// edit takes a key from its manager, so no digest of the content needs to be stored to tell.
pub fn was_written_with(annotation: &str, manifest: &Value, live: &Value) -> bool {
    let has_written_it = |entry: &Value| {
        // A value that someone has filled in is no part of what we write.
        let sent = fields::beside_others(Cow::Borrowed(manifest), live, entry.text("manager"));
        let has_same_keys = |field: &&str| {
            let owned = entry["fieldsV1"][format!("f:{field}")].as_object().into_iter().flatten();
            let owned: BTreeSet<_> = owned.filter_map(|(key, _)| key.strip_prefix("f:")).collect();
            owned == sent.entries(field).map(|(key, _)| key.as_str()).collect()
        };
        entries(&sent).all(|(key, wanted)| value(live, key) == wanted) && FIELDS.iter().all(has_same_keys)
    };
    fields::managers_of(live, &["metadata", "annotations", annotation]).any(has_written_it)
}
