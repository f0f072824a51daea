//! The values of the Secrets that a run has seen, which are masked wherever else they turn up.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use console::strip_ansi_codes;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::spelling::{self, SHORTEST};
use super::{MASK, secret, text};
use crate::model::json::Json;
use crate::model::object::ObjectId;

/// A longer value is looked for only as it is, and by its lines.
const LONGEST_ESCAPED: usize = 16 << 10;

#[derive(Default)]
pub struct KnownSecrets(RefCell<Index>);

#[derive(Default)]
struct Index {
    values: HashSet<String>,
    /// Spelt out only once there is a text to search.
    unspelt: Vec<String>,
    /// By their first bytes, so that one pass over a text finds them all.
    spellings: HashMap<[u8; SHORTEST], HashSet<Spelling>>,
    /// Names are printed in any case. A mask in place of `postgres` would only tell that a Secret holds it.
    names: HashSet<String>,
    keys: HashSet<String>,
    /// The UID and resource version of each live Secret that has been taken in.
    seen: HashSet<[String; 2]>,
}

#[derive(PartialEq, Eq, Hash)]
struct Spelling {
    text: String,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    Whole,
    /// One line of a file. A log prints files line by line, but two files may well share `enabled: true`.
    Line,
}

impl KnownSecrets {
    /// Takes in the values of `object` if it is a Secret, and of every Secret inside it.
    pub fn learn(&self, object: &Value) {
        let index = &mut *self.0.borrow_mut();
        index.names.extend([object.name(), object.namespace(), object.text("kind")].map(str::to_owned));
        for entry in secret::entries_within(object) {
            index.keys.insert(entry.key);
            if index.values.insert(entry.text.clone()) {
                index.unspelt.push(entry.text);
            }
        }
    }

    /// The same for an object in the cluster, of which a run looks at one state many times.
    pub fn learn_live(&self, id: &ObjectId, live: Option<&Value>) {
        for name in [&id.name, &id.namespace] {
            if !self.0.borrow().names.contains(name) {
                self.0.borrow_mut().names.insert(name.clone());
            }
        }
        let is_new = |live: &&Value| {
            self.0.borrow_mut().seen.insert([live.uid(), live.text("metadata.resourceVersion")].map(str::to_owned))
        };
        if let Some(secret) = live.filter(|_| id.is_secret()).filter(is_new) {
            self.learn(secret);
        }
    }

    /// A message or a log, as it may be shown.
    pub fn redact(&self, message: &str) -> String {
        let masked = self.mask(message);
        // A highlighter may have put colour codes into the middle of a value.
        let plain = strip_ansi_codes(&masked);
        if plain == masked {
            return masked;
        }
        let again = self.mask(&plain);
        if again == plain { masked } else { again }
    }

    fn mask(&self, message: &str) -> String {
        let mut spans = self.0.borrow_mut().find(message, &[Extent::Whole, Extent::Line]);
        spans.extend(text::private_keys(message));
        text::replace(message, spans, &mut |_| MASK.into())
    }

    pub(super) fn spans_in_field(&self, field: &str) -> Vec<Range<usize>> {
        let mut values = self.0.borrow_mut().find(field, &[Extent::Whole]);
        // Lines that follow each other are the file itself, however it is indented.
        let lines = if field.contains('\n') { self.0.borrow_mut().find(field, &[Extent::Line]) } else { Vec::new() };
        let follows =
            |pair: &&[Range<usize>]| field.get(pair[0].end..pair[1].start).is_some_and(|gap| gap.trim().is_empty());
        values.extend(lines.windows(2).filter(follows).flatten().cloned());
        [values, text::private_keys(field), text::manifests(field)].concat()
    }
}

impl Index {
    fn find(&mut self, text: &str, extents: &[Extent]) -> Vec<Range<usize>> {
        std::mem::take(&mut self.unspelt).iter().for_each(|value| self.spell(value));
        let mut spans = Vec::new();
        for (start, head) in text.as_bytes().windows(SHORTEST).enumerate().take_while(|_| !self.spellings.is_empty()) {
            for spelling in self.spellings.get(head).into_iter().flatten() {
                let span = start..start + spelling.text.len();
                // `require` is not meant where a message says `required`.
                let is_meant = || !spelling.text.chars().all(char::is_lowercase) || text::is_whole_word(text, &span);
                let is_there = extents.contains(&spelling.extent) && text.get(span.clone()) == Some(&spelling.text);
                if is_there && is_meant() && !self.is_public(&spelling.text) {
                    spans.push(span);
                }
            }
        }
        spans
    }

    fn spell(&mut self, value: &str) {
        let decoded = spelling::decoded(value).filter(|text| !text.contains(char::REPLACEMENT_CHARACTER));
        for plain in decoded.as_deref().into_iter().chain([value]) {
            let credentials = Vec::from_iter(text::credentials_in(plain));
            let unescaped = Vec::from_iter(credentials.iter().map(|text| percent_decode_str(text).decode_utf8_lossy()));
            for whole in credentials.iter().copied().chain(unescaped.iter().map(AsRef::as_ref)).chain([plain.trim()]) {
                if whole.len() < SHORTEST {
                    continue;
                }
                self.add(whole.into(), Extent::Whole);
                self.add(spelling::encoded(whole), Extent::Whole);
                self.add(spelling::encoded(&format!("{whole}\n")), Extent::Whole);
                if whole.len() <= LONGEST_ESCAPED {
                    spelling::escaped(whole).for_each(|escaped| self.add(escaped, Extent::Whole));
                }
            }
            let lines = plain.trim().lines().map(str::trim).filter(|line| *line != plain.trim());
            lines.for_each(|line| self.add(line.into(), Extent::Line));
        }
    }

    fn is_public(&self, text: &str) -> bool {
        let may_be_in_a_name = text.len() <= 253 && !text.contains(' ');
        self.keys.contains(text) || (may_be_in_a_name && self.names.iter().any(|name| name.contains(text)))
    }

    fn add(&mut self, text: String, extent: Extent) {
        if let Some(head) = text.as_bytes().first_chunk().copied() {
            self.spellings.entry(head).or_default().insert(Spelling { text, extent });
        }
    }
}
