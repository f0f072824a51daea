//! Where an object or a line came from.

use std::fmt;
use std::sync::Arc;

use crate::model::error::Fatal;

/// Displays as `jobs/migrate.yaml:12`.
#[derive(Clone)]
pub struct Origin {
    name: Arc<str>,
    line: Option<usize>,
    document: Option<Arc<DocumentText>>,
    /// From the document's root to the node meant: empty, or the way to an item of a `List` or to a field.
    path: Vec<String>,
}

struct DocumentText {
    text: String,
    first_line: usize,
    locate: Locator,
}

/// Finds a path in a document's text.
pub type Locator = fn(&str, &[&str]) -> Option<Found>;

pub struct Found {
    /// How much of the path exists.
    pub parts: usize,
    pub line: usize,
}

impl Origin {
    /// For what comes from no file: it displays as `text`.
    pub fn described(text: &str) -> Self {
        Self { name: text.into(), line: None, document: None, path: Vec::new() }
    }

    /// The line of a field, or of the deepest part of its path that exists. A list is entered by a number, or else
    /// searched through all its items. This parses the document again, so it is for error messages only.
    pub fn at(&self, path: &[&str]) -> Self {
        let Some(document) = &self.document else { return self.clone() };
        let whole: Vec<&str> = self.path.iter().map(String::as_str).chain(path.iter().copied()).collect();
        let found = (document.locate)(&document.text, &whole).filter(|found| found.parts > self.path.len());
        let line = found.map(|found| document.first_line + found.line).or(self.line);
        Self { line, path: whole.into_iter().map(str::to_owned).collect(), ..self.clone() }
    }

    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { line: Some(line), ..self.clone() }
    }

    pub fn with_text(self, text: String, first_line: usize, locate: Locator) -> Self {
        Self { document: Some(Arc::new(DocumentText { text, first_line, locate })), ..self }
    }

    /// The origin of an item of the `List` that this is the origin of.
    pub fn of_item(&self, index: usize, line: Option<usize>) -> Self {
        let mut item = self.clone();
        item.line = line.or(self.line);
        item.path.extend(["items".to_owned(), index.to_string()]);
        item
    }

    pub fn error(&self, cause: impl fmt::Display) -> Fatal {
        Fatal::input(format!("{self}: {cause}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Leaves out the document's text, which may be a Secret's.
impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Origin({self})")
    }
}
