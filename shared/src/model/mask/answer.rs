//! Keeps a Secret's values out of the server's errors and warnings, which may quote what was sent.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::model::json::Json;

const MASK: &str = "***";
const ESCAPES: [fn(char) -> String; 5] = [json, gos_json, ascii_json, gos_html, in_a_query];

/// `text` without any value of `secret`, in any spelling that a server or a webhook is likely to use.
pub fn redact(text: &str, secret: &Value) -> String {
    redact_all(text, [secret])
}

/// The same for several at once, since one's value may be a part of another's.
pub fn redact_all<'a>(text: &str, secrets: impl IntoIterator<Item = &'a Value>) -> String {
    let mut values = HashSet::new();
    let entries = secrets.into_iter().flat_map(|secret| secret.entries("data").chain(secret.entries("stringData")));
    for (_, value) in entries.filter(|(_, value)| !value.is_null()) {
        let sent = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if let Ok(bytes) = STANDARD.decode(&sent) {
            let plain = String::from_utf8_lossy(&bytes).into_owned();
            values.extend(plain.lines().map(|line| line.trim().to_owned()));
            values.insert(plain);
        }
        values.insert(sent);
    }
    values.retain(|value| !value.is_empty() && value.len() <= text.len());
    // A quotation is often quoted again: JSON inside a message, or inside a log line.
    for _ in 0..2 {
        let escapable = values.iter().filter(|value| !value.chars().all(|it| it.is_ascii_alphanumeric()));
        let escaped = escapable.flat_map(|value| ESCAPES.map(|escape| value.chars().map(escape).collect::<String>()));
        values.extend(Vec::from_iter(escaped.filter(|spelling| spelling.len() <= text.len())));
    }
    let mut spellings = Vec::from_iter(values.into_iter().filter(|spelling| text.contains(spelling)));
    spellings.sort_unstable_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    spellings.iter().fold(text.to_owned(), |text, spelling| mask(&text, spelling))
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

/// A short value is masked only as a whole word, or `a` would leave nothing to read.
fn mask(text: &str, value: &str) -> String {
    let (mut masked, mut from) = (String::new(), 0);
    for (start, _) in text.match_indices(value) {
        let end = start + value.len();
        let in_word = text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if value.len() >= 6 || !in_word {
            masked.extend([&text[from..start], MASK]);
            from = end;
        }
    }
    masked + &text[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_however_it_was_escaped() {
        let secret = serde_json::json!({"data": {"password": STANDARD.encode("hunter2&\"é<")}});
        for spelling in [
            r#"hunter2&\"é<"#,
            r#"hunter2\u0026\"é\u003c"#,
            r#"hunter2\\u0026\\\"é\\u003c"#,
            r#"hunter2&\"\u00e9<"#,
            "hunter2&amp;&#34;é&lt;",
            "hunter2%26%22%C3%A9%3C",
        ] {
            assert_eq!(redact(&format!("saw {spelling}."), &secret), "saw ***.");
        }
    }

    #[test]
    fn values_are_masked_plain_and_encoded() {
        let secret = serde_json::json!({"data": {"password": "aHVudGVyMjI=", "pin": 1234, "letter": "YQ=="}});
        let text = "a webhook saw hunter22 (aHVudGVyMjI=) and Value:1234";
        assert_eq!(redact(text, &secret), "*** webhook saw *** (***) and Value:***");
    }
}
