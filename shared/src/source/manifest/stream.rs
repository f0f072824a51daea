//! Splitting a text into its JSON values or YAML documents, where kubectl splits it.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::encoding::Decoded;
use crate::model::error::Fatal;
use crate::model::limits::{self, Budget, MAP_VALUES, MAX_DEPTH};
use crate::model::origin::Origin;
use crate::model::yaml::{self, Content, Node};

/// A top-level value, not yet known to be an object.
pub struct Parsed {
    pub value: Value,
    pub origin: Origin,
    /// The line of each element of `items`.
    pub item_lines: Vec<usize>,
    pub in_braces: bool,
}

pub struct Stream<'a> {
    source: &'a Origin,
    budget: &'a mut Budget,
    pub values: Vec<Parsed>,
    pub warnings: Vec<String>,
}

impl<'a> Stream<'a> {
    pub fn read(decoded: &Decoded, source: &'a Origin, budget: &'a mut Budget) -> Result<Self, Fatal> {
        let text = &decoded.text;
        let mut stream = Self { source, budget, values: Vec::new(), warnings: Vec::new() };
        if text.trim_start().starts_with('{') { stream.json(text) } else { stream.yaml(text, 1) }?;
        stream.values.iter().try_for_each(|parsed| decoded.check(&parsed.value, &parsed.origin))?;
        Ok(stream)
    }

    fn json(&mut self, text: &str) -> Result<(), Fatal> {
        let mut lines = LineCounter { rest: text, line: 1 };
        let mut end = 0;
        for (count, raw) in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().enumerate() {
            let raw = match raw {
                Ok(raw) => raw.get(),
                // Until two values have been read, this may yet be YAML that starts with a brace.
                Err(error) if count < 2 => return self.yaml_after_json(&text[end..], &mut lines, &error),
                Err(error) => return Err(self.json_error(&error, 1)),
            };
            end = offset_of(raw, text) + raw.len();
            let line = lines.line_of(raw);
            let origin = self.source.on_line(line).with_text(raw.to_owned(), line, yaml::locate);
            self.budget.spend_on_json(raw).map_err(|cause| origin.error(cause))?;
            let mut value = serde_json::from_str::<Value>(raw).map_err(|error| self.json_error(&error, line))?;
            normalise(&mut value, 0).map_err(|cause| origin.error(cause))?;
            let items = value.get("items").and_then(|_| serde_json::from_str::<Items>(raw).ok()).unwrap_or_default();
            let item_lines = items.items.iter().map(|item| lines.line_of(item.get())).collect();
            self.keep(Parsed { value, origin, item_lines, in_braces: true })?;
        }
        Ok(())
    }

    fn yaml_after_json(&mut self, rest: &str, lines: &mut LineCounter, error: &serde_json::Error) -> Result<(), Fatal> {
        let rest = rest.trim_start_matches([' ', '\t', '\r']);
        let looks_like_json = rest.trim_start().strip_prefix('{').is_some_and(|map| map.trim_start().starts_with('"'));
        let read_before = self.values.len();
        self.yaml(rest, lines.line_of(rest)).map_err(|yaml_error| {
            if looks_like_json && self.values.len() == read_before { self.json_error(error, 1) } else { yaml_error }
        })
    }

    /// serde_json's syntax errors are fixed strings, so they cannot reveal the input.
    fn json_error(&self, error: &serde_json::Error, first_line: usize) -> Fatal {
        let message = error.to_string();
        let cause = match message.split(" at line ").next().unwrap_or_default() {
            "recursion limit exceeded" => limits::too_deep(),
            cause => format!("invalid JSON: {cause}"),
        };
        self.source.on_line(first_line + error.line().saturating_sub(1)).error(cause)
    }

    /// kubectl cuts at every line that starts with `---`, and ends each line, the last too, with a bare line feed.
    fn yaml(&mut self, text: &str, mut first_line: usize) -> Result<(), Fatal> {
        let mut document = String::new();
        for (number, line) in (first_line..).zip(text.lines()) {
            match line.strip_prefix("---").map(str::trim) {
                None => document.extend([line, "\n"]),
                Some(after) if after.is_empty() || after.starts_with('#') => {
                    self.yaml_document(std::mem::take(&mut document), first_line)?;
                    first_line = number + 1;
                }
                Some(_) => return Err(self.source.on_line(number).error("only a comment may follow --- on its line")),
            }
        }
        self.yaml_document(document, first_line)
    }

    fn yaml_document(&mut self, text: String, first_line: usize) -> Result<(), Fatal> {
        if text.is_empty() {
            return Ok(());
        }
        let on_line = |line| self.source.on_line(first_line + line);
        let refuse = |problem: yaml::Problem| on_line(problem.line).error(problem.cause);
        let Some(tree) = yaml::read(&text, self.budget).map_err(refuse)? else { return Ok(()) };
        if let Some(line) = tree.unread_from {
            let place = on_line(line);
            self.warnings
                .push(format!("{place}: the document has ended; like kubectl, ignoring all up to the next ---"));
        }
        self.keep(Parsed {
            value: yaml::to_json(&tree.root).map_err(refuse)?,
            item_lines: item_lines(&tree.root).map(|line| first_line + line).collect(),
            in_braces: text.trim_start().starts_with('{'),
            origin: on_line(tree.root.line).with_text(text, first_line, yaml::locate),
        })
    }

    fn keep(&mut self, parsed: Parsed) -> Result<(), Fatal> {
        self.budget.spend_values(MAP_VALUES).map_err(|cause| parsed.origin.error(cause))?;
        self.values.push(parsed);
        Ok(())
    }
}

#[derive(Default, Deserialize)]
struct Items<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

fn item_lines(root: &Node) -> impl Iterator<Item = usize> {
    let pairs = if let Content::Map(pairs) = root.target() { pairs.as_slice() } else { &[] };
    let items = pairs.iter().rev().find_map(|(key, value)| match (key.target(), value.target()) {
        (Content::Scalar(key), Content::List(items)) if key.text == "items" => Some(items),
        _ => None,
    });
    items.into_iter().flatten().map(|item| item.line)
}

/// Gives numbers the form in which kubectl sends them, and checks the nesting.
fn normalise(value: &mut Value, depth: usize) -> Result<(), String> {
    match value {
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => return Err(limits::too_deep()),
        Value::Array(items) => items.iter_mut().try_for_each(|item| normalise(item, depth + 1))?,
        Value::Object(map) => map.values_mut().try_for_each(|item| normalise(item, depth + 1))?,
        Value::Number(number) if !number.is_i64() => *value = number.as_f64().map_or(Value::Null, yaml::number),
        _ => {}
    }
    Ok(())
}

/// Finds the lines of ever later slices of one text, in a single pass over it.
struct LineCounter<'a> {
    rest: &'a str,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, slice: &str) -> usize {
        let (passed, rest) = self.rest.split_at(offset_of(slice, self.rest));
        self.line += passed.matches('\n').count();
        self.rest = rest;
        self.line
    }
}

fn offset_of(slice: &str, whole: &str) -> usize {
    slice.as_ptr().addr() - whole.as_ptr().addr()
}
