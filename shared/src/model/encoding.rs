//! Bytes to text.

use serde_json::Value;

use crate::model::error::Fatal;
use crate::model::origin::Origin;

/// UTF-16 if a byte order mark says so, else UTF-8.
pub struct Decoded {
    /// What could not be decoded stands as U+FFFD, which does no harm in a comment.
    pub text: String,
    has_errors: bool,
}

impl Decoded {
    pub fn new(bytes: &[u8]) -> Self {
        let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
        Self { text: text.into_owned(), has_errors }
    }

    /// Refuses a value, read from this text, in which something could not be decoded.
    pub fn check(&self, value: &Value, origin: &Origin) -> Result<(), Fatal> {
        let mut path = Vec::new();
        if !self.has_errors || !find_garbled(value, &mut path) {
            return Ok(());
        }
        let field = origin.at(&Vec::from_iter(path.iter().map(String::as_str)));
        // A value may run over many lines.
        let mut lines = (1..).zip(self.text.lines()).skip_while(|(number, _)| Some(*number) < field.line());
        let place = lines.find(|(_, line)| is_garbled(line)).map_or(field.clone(), |(number, _)| field.on_line(number));
        Err(place.error("this has bytes that are not UTF-8; save the file as UTF-8"))
    }
}

fn is_garbled(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}

/// Leaves the way to the first such key or value in `path`.
fn find_garbled(value: &Value, path: &mut Vec<String>) -> bool {
    let mut look_in = |step: String, inner: &Value| {
        let is_here = is_garbled(&step);
        path.push(step);
        is_here || find_garbled(inner, path) || path.pop().is_none()
    };
    match value {
        Value::String(text) => is_garbled(text),
        Value::Array(items) => items.iter().enumerate().any(|(at, item)| look_in(at.to_string(), item)),
        Value::Object(fields) => fields.iter().any(|(key, field)| look_in(key.clone(), field)),
        _ => false,
    }
}
