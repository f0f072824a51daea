//! What is secret in a text by its own look: private keys, and Secrets' manifests.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::{MASK, secret};
use crate::model::yaml;

const CREDENTIALS: &str = "password|passwd|pwd|secret|token|auth|key|credentials?";
const KEY_LABEL: &str = "PRIVATE KEY";
/// That label in base64, for each of the three places at which it can start.
const ENCODED_LABELS: [&str; 3] = ["UFJJVkFURSBLRV", "BSSVZBVEUgS0VZ", "QUklWQVRFIEtFW"];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constant")
}

/// A key that was cut off, as in the last lines of a log, lacks its end or its start. Prose may name just a header.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!("[A-Z0-9 ]*{KEY_LABEL}[A-Z ]*-----");
    let body = r"(?:\s*[A-Za-z0-9+/=]{16,})+";
    pattern(&format!(r"(?s)-----BEGIN{label}(?:.*?-----END{label}|{body})|{body}\s*\S*\s*-----END{label}"))
});
static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bkind[\\"']*\s*:\s*[\\"']*Secret\b"#));
static DATA_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\b(?:string)?data[\\"']*\s*:"#));
static CREDENTIAL_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i)(?:{CREDENTIALS})$")));
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"(?i)(?:{CREDENTIALS})["']?[ \t]*[:=][ \t]*["']?([^\s"',&;]+)|\w:([^\s/:@]+)@"#))
});

pub fn names_credential(key: &str) -> bool {
    CREDENTIAL_NAME.is_match(key)
}

/// The passwords inside a value that is a whole file or a URL.
pub fn credentials_in(value: &str) -> impl Iterator<Item = &str> {
    CREDENTIAL.captures_iter(value).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
}

pub fn private_keys(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if text.contains(KEY_LABEL) {
        spans.extend(PRIVATE_KEY.find_iter(text).map(|found| found.range()));
    }
    for label in ENCODED_LABELS {
        spans.extend(text.match_indices(label).map(|(at, _)| base64_around(text, at)));
    }
    spans
}

/// The base64 that has `at` in it, with the lines that it is wrapped into.
fn base64_around(text: &str, at: usize) -> Range<usize> {
    let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
    let is_wrapped = |line: &&str| !line.trim().is_empty() && line.trim().chars().all(is_base64);
    let mut start = text[..at].trim_end_matches(is_base64).len();
    let mut end = text.len() - text[at..].trim_start_matches(is_base64).len();
    if let Some((earlier, _)) = text[..start].rsplit_once('\n').filter(|(_, indent)| indent.trim().is_empty()) {
        let length: usize = earlier.rsplit('\n').take_while(is_wrapped).map(|line| line.len() + 1).sum();
        start = if length > 0 { earlier.len() + 1 - length } else { start };
    }
    if let Some((_, later)) = text[end..].split_once('\n').filter(|(rest, _)| rest.trim().is_empty()) {
        let length: usize = later.split('\n').take_while(is_wrapped).map(|line| line.len() + 1).sum();
        end = if length > 0 { text.len() - later.len() + length - 1 } else { end };
    }
    start..end
}

/// The documents in `text` that hold a Secret's manifest. They are hidden whole, as they may be templates.
pub fn manifests(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if text.contains("Secret") && text.contains("kind") {
        let mut start = 0;
        for document in text.split("\n---") {
            if SECRET_KIND.is_match(document) && DATA_FIELD.is_match(document) {
                let blank = document.len() - document.trim_start().len();
                spans.push(start + blank..start + document.trim_end().len());
            }
            start += document.len() + "\n---".len();
        }
    }
    spans
}

pub fn quoted_secrets(text: &str) -> Vec<Value> {
    let documents = manifests(text).into_iter().filter_map(|span| yaml::first_document(&text[span]).ok());
    documents.filter(secret::is_secret).collect()
}

pub fn is_whole_word(text: &str, span: &Range<usize>) -> bool {
    !text[..span.start].ends_with(char::is_alphanumeric) && !text[span.end..].starts_with(char::is_alphanumeric)
}

/// `text` with a stand-in for each span. Spans that overlap are one.
pub fn replace(text: &str, mut spans: Vec<Range<usize>>, stand_in: &mut dyn FnMut(&str) -> String) -> String {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, first| {
        let overlaps = next.start < first.end;
        if overlaps {
            first.end = first.end.max(next.end);
        }
        overlaps
    });
    let mut shown = String::new();
    let mut from = 0;
    for span in spans {
        shown.extend([&text[from..span.start], &stand_in(&text[span.clone()])]);
        from = span.end;
    }
    shown + &text[from..]
}

/// Follows a private key through a log, which comes line by line.
#[derive(Default)]
pub struct KeyTracker {
    is_inside: bool,
}

impl KeyTracker {
    pub fn masked(&mut self, line: String) -> String {
        let position = |word: &str| line.rfind(word).filter(|_| line.contains(KEY_LABEL));
        let was_inside = self.is_inside;
        // A line of prose ends it too: an error may name the header that it missed.
        let is_prose = line.split_whitespace().count() > 1 && line.split_whitespace().all(|word| word.len() < 32);
        self.is_inside = match (position("-----BEGIN"), position("-----END")) {
            (None, None) => was_inside && (!is_prose || line.starts_with("Proc-Type") || line.starts_with("DEK-Info")),
            (begin, end) => begin > end,
        };
        if was_inside && self.is_inside { MASK.into() } else { line }
    }
}
