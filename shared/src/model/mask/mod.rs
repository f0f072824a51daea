//! Objects as they may be shown. Whatever prints or hashes an object takes it from here.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::redact::redact_all;

const MASK: &str = "***";
const ANNOTATIONS: [&str; 3] = [
    "/metadata/annotations",
    "/spec/template/metadata/annotations",
    "/spec/jobTemplate/spec/template/metadata/annotations",
];

/// The object without a Secret's values, or any hash of them.
pub fn masked(object: &Value) -> Value {
    mask(object, &Value::Null, "")
}

/// Two states of one object. A value that differs between them still does, as `*** (before)` and `*** (after)`.
pub fn masked_pair(before: &Value, after: &Value) -> (Value, Value) {
    (mask(before, after, "before"), mask(after, before, "after"))
}

fn mask(object: &Value, other: &Value, side: &str) -> Value {
    let is_secret = object.text("kind") == "Secret" && object.text("apiVersion") == "v1";
    let hidden = |value: &Value, theirs: &Value| {
        Value::from(if theirs.is_null() || theirs == value { MASK.into() } else { format!("{MASK} ({side})") })
    };
    let mut masked = object.clone();
    for field in ["data", "stringData"].into_iter().filter(|field| is_secret && object.has(field)) {
        match &mut masked[field] {
            Value::Object(values) => values.iter_mut().for_each(|(key, it)| *it = hidden(it, &other[field][key])),
            misshapen => *misshapen = MASK.into(),
        }
    }
    for place in ANNOTATIONS {
        let theirs = other.pointer(place).unwrap_or(&Value::Null);
        for (key, value) in masked.pointer_mut(place).and_then(Value::as_object_mut).into_iter().flatten() {
            let text = value.as_str().unwrap_or_default();
            let reveals = is_secret && (holds_copy(text) || redact_all(text, [object, other]) != text);
            if reveals || is_hash_of_secret(key, is_secret) {
                *value = hidden(value, &theirs[key]);
            }
        }
    }
    masked
}

/// Deployment tools keep a copy of the whole manifest in an annotation.
fn holds_copy(text: &str) -> bool {
    ["\"data\"", "stringData", "data:"].iter().any(|sign| text.contains(sign))
}

/// Charts restart Pods with annotations such as `checksum/secret`, from which a weak password could be guessed.
fn is_hash_of_secret(key: &str, is_on_secret: bool) -> bool {
    let key = key.to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
    has_any(&["checksum", "hash", "sha256", "digest"])
        && (is_on_secret || has_any(&["secret", "password", "credential"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_keys_that_change_can_be_told() {
        let secret = |data: Value| json!({"apiVersion": "v1", "kind": "Secret", "data": data});
        let (before, after) = masked_pair(
            &secret(json!({"a": "MQ==", "b": "Mg=="})),
            &secret(json!({"a": "MQ==", "b": "Mw==", "c": ""})),
        );
        assert_eq!(before["data"], json!({"a": "***", "b": "*** (before)"}));
        assert_eq!(after["data"], json!({"a": "***", "b": "*** (after)", "c": "***"}));
    }

    #[test]
    fn a_charts_checksum_of_a_secret_is_masked() {
        let with = |all: Value| json!({"kind": "Deployment", "spec": {"template": {"metadata": {"annotations": all}}}});
        let shown = masked(&with(json!({"checksum/secret": "f00", "checksum/config": "ba4"})));
        assert_eq!(shown, with(json!({"checksum/secret": "***", "checksum/config": "ba4"})));
    }
}
