//! The values of a stages file or a file of variables, each with its place.
//!
//! They are read one by one because serde's type errors quote the value, and Helm values may be secret.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::encoding::Decoded;
use crate::model::error::Fatal;
use crate::model::limits::{Budget, MAX_BYTES};
use crate::model::origin::Origin;
use crate::model::yaml;
use crate::source::manifest::document::{describe, mistyped};
use crate::source::manifest::files;

/// One YAML 1.2 document.
pub(super) struct File {
    pub value: Value,
    origin: Origin,
    directory: PathBuf,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, Fatal> {
        let decoded = Decoded::new(&files::read(path, MAX_BYTES)?);
        let text = &decoded.text;
        let origin = Origin::described(&path.to_string_lossy()).on_line(1).with_text(text.clone(), 1, yaml::locate);
        let value = read_yaml(text, &origin)?;
        decoded.check(&value, &origin)?;
        Ok(Self { value, origin, directory: path.parent().unwrap_or(Path::new("")).into() })
    }

    /// As it is written.
    pub fn root(&self) -> Field<'_> {
        self.root_with(&self.value, &self.value)
    }

    /// With its variables filled in, once as text and once with their types.
    pub fn root_with<'a>(&'a self, value: &'a Value, typed: &'a Value) -> Field<'a> {
        Field { value, typed, path: Vec::new(), origin: &self.origin, directory: &self.directory }
    }
}

fn read_yaml(text: &str, origin: &Origin) -> Result<Value, Fatal> {
    // This reading enforces the limits, and words syntax errors as for manifests.
    let tree = yaml::read(text, &mut Budget::default());
    let tree = tree.map_err(|problem| origin.on_line(problem.line + 1).error(problem.cause))?;
    if let Some(line) = tree.and_then(|tree| tree.unread_from) {
        return Err(origin.on_line(line + 1).error("the file must hold one YAML document"));
    }
    let refuse = |error: serde_yaml::Error| {
        let message = error.to_string();
        let duplicate = message.find("duplicate entry").and_then(|at| message[at..].split(" at line ").next());
        let line = error.location().map_or(1, |location| location.line());
        origin.on_line(line).error(duplicate.unwrap_or("a tag or a merge (<<) does not fit its value"))
    };
    let mut value: serde_yaml::Value = serde_yaml::from_str(text).map_err(refuse)?;
    value.apply_merge().map_err(refuse)?;
    serde_json::to_value(value).map_err(|_| origin.error("every key must be a string"))
}

/// A value of the file, null if absent, that knows its place.
pub(super) struct Field<'a> {
    pub value: &'a Value,
    /// The same, where a variable that stands alone has its own type.
    typed: &'a Value,
    path: Vec<String>,
    origin: &'a Origin,
    pub directory: &'a Path,
}

impl<'a> Field<'a> {
    fn child(&self, key: &str, value: &'a Value, typed: &'a Value) -> Self {
        Self { value, typed, path: [self.path.as_slice(), &[key.to_owned()]].concat(), ..*self }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(key, &self.value[key], &self.typed[key])
    }

    /// For a value that need not be text.
    pub fn typed(&self) -> Self {
        Self { value: self.typed, path: self.path.clone(), ..*self }
    }

    /// Everything directly inside a map or a list.
    pub fn children(&self) -> Vec<Self> {
        match self.value {
            Value::Object(map) => map.keys().map(|key| self.get(key)).collect(),
            _ => self.list().unwrap_or_default(),
        }
    }

    pub fn switch(&self) -> Result<Option<bool>, Fatal> {
        self.typed().optional("true or false", Value::as_bool)
    }

    pub fn place(&self) -> Origin {
        self.origin.at(&self.parts())
    }

    fn parts(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Fatal {
        self.place().error(cause)
    }

    pub fn optional<T>(&self, expected: &str, convert: fn(&'a Value) -> Option<T>) -> Result<Option<T>, Fatal> {
        match convert(self.value) {
            None if !self.value.is_null() => Err(mistyped(self.origin, &self.parts(), expected, self.value)),
            converted => Ok(converted),
        }
    }

    pub fn optional_text(&self) -> Result<Option<String>, Fatal> {
        match self.optional("a string", Value::as_str)? {
            Some("") => Err(self.error(format!("{} is empty", self.path.join(".")))),
            text => Ok(text.map(str::to_owned)),
        }
    }

    pub fn text(&self) -> Result<String, Fatal> {
        self.optional_text()?.ok_or_else(|| self.error(format!("{} is missing", self.path.join("."))))
    }

    pub fn list(&self) -> Result<Vec<Self>, Fatal> {
        let items = self.optional("a list", Value::as_array)?.into_iter().flatten();
        Ok(items.enumerate().map(|(index, item)| self.child(&index.to_string(), item, &self.typed[index])).collect())
    }

    pub fn existing(&self) -> Result<PathBuf, Fatal> {
        let path = self.directory.join(self.text()?);
        if path.exists() { Ok(path) } else { Err(self.error(format!("{} does not exist", path.display()))) }
    }

    pub fn allow_keys(&self, known: &[&str]) -> Result<(), Fatal> {
        let known_list = known.join(", ");
        match self.value {
            Value::Null => Ok(()),
            Value::Object(map) => map.keys().find(|key| !known.contains(&key.as_str())).map_or(Ok(()), |key| {
                Err(self.get(key).error(format!("unknown key {key:?}; the keys here are: {known_list}")))
            }),
            other => Err(self.error(format!("expected a map ({known_list}), but found {}", describe(other)))),
        }
    }
}
