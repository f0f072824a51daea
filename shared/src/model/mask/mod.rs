//! Objects as they may be shown. Whatever prints or hashes an object takes it from here.

mod answer;
mod known;
mod quotations;
mod secret;
mod spelling;
mod text;

use std::collections::HashMap;

use serde_json::Value;

use crate::model::json::Json;

pub use self::answer::redact_answer;
pub use self::known::KnownSecrets;
pub use self::quotations::without_quotations;
pub use self::text::{KeyTracker, names_credential};

const MASK: &str = "***";

/// Is told where a piece is and what it holds, and gives the text that stands in for it.
type Veil<'a> = dyn FnMut(&str, &Value) -> String + 'a;

/// What was hidden at each place of an object, in order.
type Pieces = HashMap<String, Vec<Value>>;

/// The object without Secrets' values, private keys, or hashes of them.
pub fn masked(object: &Value, known: &KnownSecrets) -> Value {
    hidden(object, known, &mut |_, _| MASK.into())
}

/// Two states of one object. What differs between them still does, as `*** (before)` and `*** (after)`.
pub fn masked_pair(before: &Value, after: &Value, known: &KnownSecrets) -> (Value, Value) {
    let (plain_before, old) = with_pieces(before, known);
    let (plain_after, new) = with_pieces(after, known);
    if old == new {
        return (plain_before, plain_after);
    }
    (labelled(before, known, [&old, &new], "before"), labelled(after, known, [&new, &old], "after"))
}

fn with_pieces(object: &Value, known: &KnownSecrets) -> (Value, Pieces) {
    let mut pieces = Pieces::new();
    let shown = hidden(object, known, &mut |place, piece| {
        pieces.entry(place.into()).or_default().push(piece.clone());
        MASK.into()
    });
    (shown, pieces)
}

fn labelled(object: &Value, known: &KnownSecrets, [ours, theirs]: [&Pieces; 2], side: &str) -> Value {
    let mut passed: HashMap<String, usize> = HashMap::new();
    hidden(object, known, &mut |place, piece| {
        let at = *passed.entry(place.into()).and_modify(|count| *count += 1).or_default();
        let differs = theirs.get(place).is_some_and(|others| {
            if others.len() == ours[place].len() { others[at] != *piece } else { !others.contains(piece) }
        });
        if differs { format!("{MASK} ({side})") } else { MASK.into() }
    })
}

fn hidden(object: &Value, known: &KnownSecrets, veil: &mut Veil<'_>) -> Value {
    let mut shown = object.clone();
    hide(&mut shown, &mut String::new(), known, veil);
    shown
}

fn hide(value: &mut Value, place: &mut String, known: &KnownSecrets, veil: &mut Veil<'_>) {
    let is_secret = secret::is_secret(value);
    if is_secret {
        secret::hide(value, place, veil);
    }
    let length = place.len();
    match value {
        Value::Object(fields) => {
            let is_annotations = place.ends_with("/metadata/annotations");
            for (key, field) in fields {
                place.extend(["/", key]);
                if is_annotations && is_hash_of_secret(key) && !is_masked(field) {
                    *field = veil(place, field).into();
                } else if key == "stringData" && !is_secret && !place.ends_with("/properties/stringData") {
                    // Operators take a Secret's content under this name, and so does what follows a lost `---`.
                    secret::hide_all(field, place, veil);
                } else {
                    hide(field, place, known, veil);
                }
                place.truncate(length);
            }
        }
        // An item is placed by its name, since its position may differ between two states.
        Value::Array(items) => {
            for item in items {
                place.extend(["/", item.text("name")]);
                hide(item, place, known, veil);
                place.truncate(length);
            }
        }
        Value::String(_) | Value::Number(_) => {
            let text = spelling::of_scalar(value);
            let spans = known.spans_in_field(&text);
            if !spans.is_empty() {
                *value = text::replace(&text, spans, &mut |piece| veil(place, &piece.into())).into();
            }
        }
        Value::Bool(_) | Value::Null => {}
    }
}

fn is_masked(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with(MASK))
}

/// Charts restart Pods with annotations such as `checksum/secret`, from which a weak password could be guessed.
fn is_hash_of_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
    has_any(&["checksum", "hash", "sha256", "digest"]) && has_any(&["secret", "password", "credential"])
}

#[cfg(test)]
mod tests;

/// For values that are too short to be looked for inside other words.
pub fn without_words(message: &str, words: &[&str]) -> String {
    let found = words.iter().filter(|word| !word.is_empty()).flat_map(|word| message.match_indices(word));
    let spans = found.map(|(at, word)| at..at + word.len()).filter(|span| text::is_whole_word(message, span));
    text::replace(message, spans.collect(), &mut |_| MASK.into())
}
