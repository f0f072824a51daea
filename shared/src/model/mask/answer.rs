//! Keeps a Secret's values out of an answer about it, which may quote what was sent or what is stored.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::secret::{self, Entry};
use super::spelling::{self, SHORTEST};
use super::{MASK, text};

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// `answer` without any value of `secrets`, in any spelling that a server or a webhook is likely to use.
pub fn redact_answer<'a>(answer: &str, secrets: impl IntoIterator<Item = &'a Value>) -> String {
    let mut spans = Vec::new();
    for entry in secrets.into_iter().flat_map(secret::entries) {
        for spelling in spellings(&entry, answer.len()) {
            let found = answer.match_indices(&spelling).map(|(start, _)| start..start + spelling.len());
            let is_telling = spelling.len() >= SHORTEST || spelling.ends_with('=');
            spans.extend(found.filter(|span| is_telling || is_quoted_as_value(answer, span, &entry.key)));
        }
    }
    text::replace(answer, spans, &mut |_| MASK.into())
}

fn spellings(entry: &Entry, longest: usize) -> HashSet<String> {
    let plain = Vec::from_iter(spelling::decoded(&entry.text).into_iter().chain([entry.text.clone()]));
    let lines = plain.iter().flat_map(|text| text.lines()).map(|line| line.trim().to_owned());
    let mut all: HashSet<String> = lines.chain(plain.clone()).chain([spelling::encoded(&entry.text)]).collect();
    all.retain(|text| !text.is_empty() && text.len() <= longest);
    // A quotation is often quoted again: JSON inside a message, or inside a log line.
    for _ in 0..2 {
        let escaped = all.iter().flat_map(|text| spelling::escaped(text));
        all.extend(Vec::from_iter(escaped.filter(|text| text.len() <= longest)));
    }
    all
}

/// Whether a short text stands in quotes, or after its key or the word "value".
fn is_quoted_as_value(answer: &str, span: &Range<usize>, key: &str) -> bool {
    let (before, after) = (&answer[..span.start], &answer[span.end..]);
    let is_quoted =
        QUOTES.iter().any(|quote| before.ends_with(*quote) && after.trim_start_matches('\\').starts_with(*quote));
    let lead = before.trim_end_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase();
    let lead = lead.strip_suffix(" is").unwrap_or(&lead);
    let is_named = [&key.to_lowercase(), "value"].iter().any(|name| {
        lead.strip_suffix(name).is_some_and(|rest| !name.is_empty() && !rest.ends_with(char::is_alphanumeric))
    });
    text::is_whole_word(answer, span) && (is_quoted || is_named)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_masked_however_it_was_escaped() {
        let secret = json!({"data": {"password": spelling::encoded("hunter2&\"é<")}});
        for spelling in [
            r#"hunter2&\"é<"#,
            r#"hunter2\u0026\"é\u003c"#,
            r#"hunter2\\u0026\\\"é\\u003c"#,
            r#"hunter2&\"\u00e9<"#,
            "hunter2&amp;&#34;é&lt;",
            "hunter2%26%22%C3%A9%3C",
        ] {
            assert_eq!(redact_answer(&format!("saw {spelling}."), [&secret]), "saw ***.");
        }
    }

    #[test]
    fn a_short_value_is_masked_only_where_it_is_quoted_as_the_secrets() {
        let secret = json!({"data": {"password": "aHVudGVyMjI=", "pin": 1234, "letter": "YQ==", "one": "MQ=="}});
        for (answer, shown) in [
            ("a webhook saw hunter22 (aHVudGVyMjI=)", "a webhook saw *** (***)"),
            ("got Value:1234", "got Value:***"),
            ("the pin is 1234, not 12345", "the pin is ***, not 12345"),
            (r#"saw "a", \"1\" and MQ=="#, r#"saw "***", \"***\" and ***"#),
            ("map[letter:a one:1]", "map[letter:*** one:***]"),
            ("requested: secrets=1, used: secrets=1", "requested: secrets=1, used: secrets=1"),
        ] {
            assert_eq!(redact_answer(answer, [&secret]), shown);
        }
    }
}
