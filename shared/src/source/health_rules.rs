//! The files that `--health-rules` names. Every rule is compiled here, so that a bad one changes nothing.

use std::path::PathBuf;

use serde_json::Value;

use super::manifest;
use crate::model::error::Fatal;
use crate::model::origin::Origin;
use crate::rules::readiness::{Definition, HealthRules, Rule};

const KEYS: [&str; 8] = ["apiVersion", "kind", "when", "idle", "inProgress", "failed", "current", "message"];

pub async fn load(files: Vec<PathBuf>) -> Result<HealthRules, Fatal> {
    let mut rules = Vec::new();
    for file in files {
        for (document, origin) in manifest::load_values(file).await? {
            rules.extend(read(&document, &origin)?);
        }
    }
    Ok(HealthRules(rules))
}

fn read(document: &Value, origin: &Origin) -> Result<Vec<Rule>, Fatal> {
    let rule = |(index, value): (usize, _)| Entry { value, index: index.to_string(), origin }.rule();
    match document {
        Value::Null => Ok(Vec::new()),
        Value::Array(entries) => entries.iter().enumerate().map(rule).collect(),
        _ => Err(origin.error("expected a list of health rules, each with apiVersion, kind and current")),
    }
}

struct Entry<'a> {
    value: &'a Value,
    index: String,
    origin: &'a Origin,
}

impl Entry<'_> {
    fn rule(&self) -> Result<Rule, Fatal> {
        let known = KEYS.join(", ");
        let fields = self.value.as_object().ok_or_else(|| self.error("", format!("a rule is a map of {known}")))?;
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(self.error(key, format!("unknown key {key:?}; the keys of a rule are: {known}")));
        }
        let definition = Definition {
            api_version: self.api_version()?,
            kinds: self.kinds()?,
            when: self.text("when")?,
            idle: self.text("idle")?,
            in_progress: self.text("inProgress")?,
            failed: self.text("failed")?,
            current: self.required("current")?,
            message: self.text("message")?,
        };
        Rule::compile(definition).map_err(|(key, problem)| self.error(key, format!("{key} does not parse: {problem}")))
    }

    fn api_version(&self) -> Result<String, Fatal> {
        let text = self.required("apiVersion")?;
        if text.contains('/') || text == "v1" {
            return Ok(text);
        }
        Err(self.error("apiVersion", format!("apiVersion must be GROUP/VERSION, such as {text}/v1")))
    }

    fn kinds(&self) -> Result<Vec<String>, Fatal> {
        let Some(list) = self.value["kind"].as_array() else { return Ok(Vec::from_iter(self.text("kind")?)) };
        let kinds: Option<Vec<_>> = list.iter().map(|kind| kind.as_str().map(str::to_owned)).collect();
        kinds.filter(|kinds| !kinds.is_empty()).ok_or_else(|| self.error("kind", "kind must list one or more names"))
    }

    /// As in Flux, an empty text is none.
    fn text(&self, key: &str) -> Result<Option<String>, Fatal> {
        match &self.value[key] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            _ => Err(self.error(key, format!("{key} must be a string; put it in quotes"))),
        }
    }

    fn required(&self, key: &str) -> Result<String, Fatal> {
        self.text(key)?.ok_or_else(|| self.error(key, format!("the rule has no {key}")))
    }

    fn error(&self, key: &str, cause: impl std::fmt::Display) -> Fatal {
        self.origin.at(&[&self.index, key]).error(cause)
    }
}
