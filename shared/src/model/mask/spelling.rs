//! The ways in which one value may be written.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// A shorter value, such as `1` or `true`, is in any text, and a mask in its place would give it away.
pub const SHORTEST: usize = 6;

const ESCAPES: [fn(char) -> String; 7] =
    [json, gos_json, ascii_json, gos_html, in_a_query, in_a_path, in_single_quotes];

pub fn of_scalar(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

pub fn of_scalars(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(of_scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(of_scalars).collect(),
        scalar => vec![of_scalar(scalar).into_owned()],
    }
}

/// What `text` says if it is base64. Nothing tells whether a value under a misspelt key is.
pub fn decoded(text: &str) -> Option<String> {
    STANDARD.decode(text.replace(['\r', '\n'], "")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn encoded(text: &str) -> String {
    STANDARD.encode(text)
}

pub fn escaped(text: &str) -> impl Iterator<Item = String> {
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric());
    ESCAPES.into_iter().filter(move |_| !is_plain).map(|escape| text.chars().map(escape).collect())
}

fn json(character: char) -> String {
    let quoted = Value::from(character.to_string()).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn as_units(character: char) -> String {
    character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn gos_json(character: char) -> String {
    if matches!(character, '&' | '<' | '>' | '\u{2028}' | '\u{2029}') { as_units(character) } else { json(character) }
}

fn ascii_json(character: char) -> String {
    if character.is_ascii() { json(character) } else { as_units(character) }
}

fn gos_html(character: char) -> String {
    match character {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '"' | '\'' => format!("&#{};", u32::from(character)),
        _ => character.into(),
    }
}

fn in_a_query(character: char) -> String {
    form_urlencoded::byte_serialize(character.encode_utf8(&mut [0; 4]).as_bytes()).collect()
}

fn in_a_path(character: char) -> String {
    if character == ' ' { "%20".into() } else { in_a_query(character) }
}

fn in_single_quotes(character: char) -> String {
    if character == '\'' { "''".into() } else { character.into() }
}
