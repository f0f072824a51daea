//! What one source's text holds: manifests or result lines.

use super::document::{self, Document};
use super::lines::{self, PipedLine, Reported};
use super::stream::Stream;
use crate::model::encoding::Decoded;
use crate::model::error::Fatal;
use crate::model::limits::{self, Budget, MAP_VALUES};
use crate::model::origin::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    Manifests,
    ManifestsOrLines,
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub documents: Vec<Document>,
    pub lines: Vec<PipedLine>,
    /// An empty `List` or "No resources found" was read.
    pub explicitly_empty: bool,
}

/// The manifests in `bytes`.
pub fn parse(bytes: &[u8], source_name: &str) -> Result<Vec<Document>, Fatal> {
    let mut reader = Reader::new(Accept::Manifests);
    reader.add(bytes, source_name)?;
    Ok(reader.loaded.documents)
}

/// Gathers the content of any number of sources, under one set of limits.
pub struct Reader {
    pub accept: Accept,
    pub budget: Budget,
    pub loaded: Loaded,
    pub warnings: Vec<String>,
}

impl Reader {
    pub fn new(accept: Accept) -> Self {
        Self { accept, budget: Budget::default(), loaded: Loaded::default(), warnings: Vec::new() }
    }

    pub fn add(&mut self, bytes: &[u8], source_name: &str) -> Result<(), Fatal> {
        let source = Origin::described(source_name);
        let left = self.budget.bytes.checked_sub(bytes.len());
        self.budget.bytes = left.ok_or_else(|| source.error(limits::too_large()))?;
        let decoded = Decoded::new(bytes);
        let text = &decoded.text;
        let first = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        if lines::says_no_resources(first)
            || lines::is_table_header(first)
            || PipedLine::from_text(first, &source).is_some()
        {
            return self.add_lines(text, &source);
        }
        let (documents, lines) = (self.loaded.documents.len(), self.loaded.lines.len());
        self.add_manifests(&decoded, &source).or_else(|error| {
            // Text results that come after something else: JSON results, or a stray line that is worth naming.
            let after_json = self.loaded.lines.len() > lines;
            let is_result = |line| {
                PipedLine::from_text(line, &source).is_some_and(|piped| after_json || piped.reported != Reported::Named)
            };
            if self.loaded.documents.len() > documents || !text.lines().any(is_result) {
                return Err(error);
            }
            self.loaded.lines.truncate(lines);
            self.add_lines(text, &source)
        })
    }

    /// Takes over what another reader has read.
    pub fn append(&mut self, other: Self) {
        let Loaded { documents, lines, explicitly_empty } = other.loaded;
        self.loaded.documents.extend(documents);
        self.loaded.lines.extend(lines);
        self.loaded.explicitly_empty |= explicitly_empty;
        self.warnings.extend(other.warnings);
    }

    fn add_manifests(&mut self, decoded: &Decoded, source: &Origin) -> Result<(), Fatal> {
        let Stream { values, warnings, .. } = Stream::read(decoded, source, &mut self.budget)?;
        self.warnings.extend(warnings);
        for parsed in values.into_iter().filter(|parsed| !parsed.value.is_null()) {
            if let Some(line) = PipedLine::from_json(&parsed.value, &parsed.origin).filter(|_| parsed.in_braces) {
                self.add_line(line)?;
            } else if parsed.value.is_string() && self.accept == Accept::ManifestsOrLines {
                return Err(self.unknown_line(&parsed.origin));
            } else {
                let mut documents = Vec::new();
                document::flatten(parsed.value, parsed.origin, &parsed.item_lines, &mut documents)?;
                self.loaded.explicitly_empty |= documents.is_empty();
                for document in documents {
                    // Results that were gathered into a `List`.
                    match PipedLine::from_json(&document.body, &document.origin).filter(|_| parsed.in_braces) {
                        Some(line) => self.add_line(line)?,
                        None => self.loaded.documents.push(document),
                    }
                }
            }
        }
        Ok(())
    }

    fn add_lines(&mut self, text: &str, source: &Origin) -> Result<(), Fatal> {
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()) {
            let origin = source.on_line(number);
            let from_json = || {
                Budget::default().spend_on_json(line).ok()?;
                PipedLine::from_json(&serde_json::from_str(line).ok()?, &origin)
            };
            if lines::says_no_resources(line) {
                self.loaded.explicitly_empty = true;
            } else if lines::is_table_header(line) {
                return Err(origin.error("this is a table, which is for people\n  Add -o yaml to kubectl get."));
            } else {
                let piped = PipedLine::from_text(line, &origin).or_else(from_json);
                self.add_line(piped.ok_or_else(|| self.unknown_line(&origin))?)?;
            }
        }
        Ok(())
    }

    fn add_line(&mut self, line: PipedLine) -> Result<(), Fatal> {
        if self.accept == Accept::Manifests {
            return Err(line.origin.error(
                "this is a name or a result line, and this command takes only manifests\n  \
                 To pass it live objects, use kubectl get -o yaml.",
            ));
        }
        self.budget.spend_values(MAP_VALUES).map_err(|cause| line.origin.error(cause))?;
        self.loaded.lines.push(line);
        Ok(())
    }

    /// The line is not shown: it could be part of a Secret.
    fn unknown_line(&self, origin: &Origin) -> Fatal {
        origin.error(match self.accept {
            Accept::Manifests => "this is not a manifest, and this command takes only manifests",
            Accept::ManifestsOrLines => {
                "this is neither a manifest nor a result line\n  \
                 Expected YAML, JSON, or lines like job.batch/x, job.batch/x created or pod \"x\" deleted."
            }
        })
    }
}
