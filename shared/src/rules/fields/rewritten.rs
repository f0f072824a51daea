//! Objects of which admission has made something else than we sent, as a webhook does that pins an image.

use crate::model::marks::PART_OF;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::shared::is_contained;
use super::{comparable, differences, is_applied, predict};
use crate::model::catalog::is_custom_group;
use crate::model::json::{self, Json};
use crate::model::marks::REWRITTEN;
use crate::model::object::split_api_version;

/// What `live` holds where `sent` has a field.
fn counterpart(sent: &Value, live: &Value) -> Value {
    match sent {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), counterpart(field, &live[name]))).collect()
        }
        _ => live.clone(),
    }
}

/// It changes with the manifest, and with any change that someone makes to the manifest's fields.
fn digest(sent: &Value, live: &Value) -> String {
    // An object is created with its set's label, which its manifest lacks.
    let mut sent = sent.clone();
    json::remove(&mut sent, "metadata.labels", PART_OF);
    let sent = comparable(&sent);
    let mut pair = json!([sent, counterpart(&sent, live)]);
    pair.sort_all_objects();
    format!("{:.24x}", Sha256::digest(pair.to_string()))
}

/// The mark for the `answer` to our write, if it needs one. A Secret's values could be guessed from it.
pub fn rewrite_digest(sent: &Value, answer: &Value, manager: &str) -> Option<String> {
    let is_custom = is_custom_group(split_api_version(sent.text("apiVersion")).0);
    // A schema's defaults are additions, and a review reads them from the CRD.
    let is_as_sent = is_applied(sent, answer, manager) || (is_custom && is_contained(sent, answer));
    let is_rewritten = sent.text("kind") != "Secret"
        && !is_as_sent
        && !has_null_element(sent)
        && !differences(&comparable(answer), &predict(sent, answer, manager)).is_empty();
    is_rewritten.then(|| digest(sent, answer))
}

/// The server itself rewrites those, and no webhook is needed to explain the difference.
fn has_null_element(value: &Value) -> bool {
    match value {
        Value::Array(elements) => elements.iter().any(|element| element.is_null() || has_null_element(element)),
        Value::Object(fields) => fields.values().any(has_null_element),
        _ => false,
    }
}

/// Whether the object is what admission made of this very manifest.
pub(super) fn is_rewrite_of(sent: &Value, live: &Value) -> bool {
    live.annotation(REWRITTEN).is_some_and(|mark| mark == digest(sent, live))
}
