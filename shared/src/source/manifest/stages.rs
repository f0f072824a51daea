//! The stages file. All of it is checked here, before the first stage starts.
//!
//! Fields are read one by one because serde's type errors quote the value, and Helm values may be secret.

use crate::helm::{self, Args, Chart};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::document::{describe, mistyped};
use super::source::{Source, is_url};
use super::vars::{self, Vars};
use super::{download, files, glob};
use crate::model::duration::parse_duration;
use crate::model::encoding::Decoded;
use crate::model::error::Fatal;
use crate::model::limits::{Budget, MAX_BYTES};
use crate::model::origin::Origin;
use crate::model::yaml;

pub const STAGE_KEYS: [&str; 6] = ["name", "keep", "timeout", "files", "kustomize", "helm"];
pub const HELM_KEYS: [&str; 8] = ["release", "chart", "namespace", "repo", "version", "values", "set", "args"];

#[derive(Clone, Debug)]
pub struct Stage {
    /// As given, or else its number and content: `2 (helm db)`.
    pub name: String,
    pub keep: bool,
    pub timeout: Option<Duration>,
    pub content: StageContent,
}

#[derive(Clone, Debug)]
pub enum StageContent {
    Sources(Vec<Source>),
    Chart(Chart),
}

/// `given` is each `--var`.
pub fn read_stages(path: &Path, given: &[String]) -> Result<Vec<Stage>, Fatal> {
    let decoded = Decoded::new(&files::read(path, MAX_BYTES)?);
    let text = &decoded.text;
    let origin = Origin::described(&path.to_string_lossy()).on_line(1).with_text(text.clone(), 1, yaml::locate);
    let value = read_yaml(text, &origin)?;
    decoded.check(&value, &origin)?;
    let directory = path.parent().unwrap_or(Path::new(""));
    let root = Field { value: &value, path: Vec::new(), origin: &origin, directory };
    root.allow_keys(&["vars", "stages"])?;
    let mut filled = value.clone();
    variables(&root.get("vars"), given)?.fill(&mut filled);
    let root = Field { value: &filled, ..root };
    let stages = root.get("stages").list()?;
    if stages.is_empty() {
        return Err(root.get("stages").error("there are no stages"));
    }
    (1..).zip(&stages).map(|(number, field)| stage(number, field)).collect()
}

fn read_yaml(text: &str, origin: &Origin) -> Result<Value, Fatal> {
    // This reading enforces the limits, and words syntax errors as for manifests.
    let tree = yaml::read(text, &mut Budget::default());
    let tree = tree.map_err(|problem| origin.on_line(problem.line + 1).error(problem.cause))?;
    if let Some(line) = tree.and_then(|tree| tree.unread_from) {
        return Err(origin.on_line(line + 1).error("a stages file holds one YAML document"));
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

fn variables(field: &Field, given: &[String]) -> Result<Vars, Fatal> {
    let declared = field.optional("a map", Value::as_object)?.cloned().unwrap_or_default();
    let mut values = BTreeMap::new();
    for assignment in given {
        let parts = assignment.split_once('=').filter(|(name, _)| vars::is_name(name));
        let (name, value) = parts.ok_or_else(|| Fatal::input("--var must be NAME=VALUE"))?;
        if !declared.contains_key(name) {
            return Err(field.error(format!("--var gives {name}, which is not declared under vars")));
        }
        values.insert(name.to_owned(), value.to_owned());
    }
    for name in declared.keys() {
        let variable = field.get(name);
        let default = match variable.value {
            _ if !vars::is_name(name) => {
                return Err(variable.error("a variable's name is letters, digits and _, and begins with no digit"));
            }
            // A fraction is refused, as 1.10 would become 1.1.
            plain if plain.is_boolean() || plain.is_i64() => Some(plain.to_string()),
            _ => variable.optional("a string", Value::as_str)?.map(str::to_owned),
        };
        let missing = || variable.error(format!("{name} has no value; give it with --var {name}=VALUE"));
        let value = values.remove(name).or(default).ok_or_else(missing)?;
        values.insert(name.clone(), value);
    }
    Ok(Vars(values))
}

fn stage(number: usize, field: &Field) -> Result<Stage, Fatal> {
    field.allow_keys(&STAGE_KEYS)?;
    let (files, kustomize, helm) = (field.get("files"), field.get("kustomize"), field.get("helm"));
    let (summary, content) = match [&files, &kustomize, &helm].map(|kind| !kind.value.is_null()) {
        [true, false, false] => {
            let entries = files.list()?;
            let first = entries.first().ok_or_else(|| files.error("files is empty"))?.text()?;
            let more = if entries.len() > 1 { format!(" and {} more", entries.len() - 1) } else { String::new() };
            let sources = entries.iter().map(file).collect::<Result<_, _>>()?;
            (download::without_secrets(&first) + &more, StageContent::Sources(sources))
        }
        [false, true, false] => {
            let target = kustomize.text()?;
            let is_remote = target.contains("://") || target.starts_with("git@") || target.starts_with("github.com/");
            let source = Source::Kustomize(if is_remote { PathBuf::from(&target) } else { kustomize.existing()? });
            (format!("kustomize {}", download::without_secrets(&target)), StageContent::Sources(vec![source]))
        }
        [false, false, true] => {
            let release = release(&helm)?;
            (format!("helm {}", release.release), StageContent::Chart(release))
        }
        _ => return Err(field.error("a stage needs exactly one of files, kustomize and helm")),
    };
    let keep = field.get("keep");
    Ok(Stage {
        name: field.get("name").optional_text()?.unwrap_or_else(|| format!("{number} ({summary})")),
        keep: keep.optional("true or false", Value::as_bool)?.unwrap_or_default(),
        timeout: timeout(&field.get("timeout"))?,
        content,
    })
}

fn timeout(field: &Field) -> Result<Option<Duration>, Fatal> {
    let limit = field.value.as_str().and_then(|text| parse_duration(text).ok()).filter(|limit| !limit.is_zero());
    if limit.is_none() && !field.value.is_null() {
        return Err(field.error("timeout must be a duration above 0, such as 90s or 2m"));
    }
    Ok(limit)
}

fn helm_args(field: &Field) -> Result<Args, Fatal> {
    let mut args = Args::default();
    for word in field.list()? {
        args.push(&word.text()?).map_err(|problem| word.error(problem))?;
    }
    args.options().map_err(|problem| field.error(problem))?;
    Ok(args)
}

fn file(field: &Field) -> Result<Source, Fatal> {
    let text = field.text()?;
    if is_url(&text) {
        return Ok(Source::Url(text));
    }
    let pattern = field.directory.join(text);
    let path = if glob::expand(&pattern).is_empty() { field.existing()? } else { pattern };
    Ok(Source::Path { path, recursive: false })
}

fn release(helm: &Field) -> Result<Chart, Fatal> {
    helm.allow_keys(&HELM_KEYS)?;
    let repo = helm.get("repo").optional_text()?;
    let values_file = |field: &Field| match field.text()? {
        url if url.contains("://") => Ok(url),
        _ => Ok(field.existing()?.to_string_lossy().into_owned()),
    };
    Ok(Chart {
        release: release_name(&helm.get("release"))?,
        reference: if repo.is_some() { helm.get("chart").text()? } else { chart(&helm.get("chart"))? },
        namespace: helm.get("namespace").optional_text()?,
        repo,
        version: helm.get("version").optional_text()?,
        values: helm.get("values").list()?.iter().map(values_file).collect::<Result<_, Fatal>>()?,
        set: helm.get("set").optional("a map", Value::as_object)?.cloned().unwrap_or_default(),
        args: helm_args(&helm.get("args"))?,
    })
}

fn release_name(field: &Field) -> Result<String, Fatal> {
    let name = field.text()?;
    helm::check_release_name(&name).map_err(|problem| field.error(problem))?;
    Ok(name)
}

fn chart(field: &Field) -> Result<String, Fatal> {
    helm::locate(&field.text()?, field.directory).map_err(|problem| field.error(problem))
}

/// A value of the file, null if absent, that knows its place.
struct Field<'a> {
    value: &'a Value,
    path: Vec<String>,
    origin: &'a Origin,
    directory: &'a Path,
}

impl<'a> Field<'a> {
    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { value, path: [self.path.as_slice(), &[key.to_owned()]].concat(), ..*self }
    }

    fn get(&self, key: &str) -> Self {
        self.child(key, &self.value[key])
    }

    fn parts(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    fn error(&self, cause: impl std::fmt::Display) -> Fatal {
        self.origin.at(&self.parts()).error(cause)
    }

    fn optional<T>(&self, expected: &str, convert: fn(&'a Value) -> Option<T>) -> Result<Option<T>, Fatal> {
        match convert(self.value) {
            None if !self.value.is_null() => Err(mistyped(self.origin, &self.parts(), expected, self.value)),
            converted => Ok(converted),
        }
    }

    fn optional_text(&self) -> Result<Option<String>, Fatal> {
        match self.optional("a string", Value::as_str)? {
            Some("") => Err(self.error(format!("{} is empty", self.path.join(".")))),
            text => Ok(text.map(str::to_owned)),
        }
    }

    fn text(&self) -> Result<String, Fatal> {
        self.optional_text()?.ok_or_else(|| self.error(format!("{} is missing", self.path.join("."))))
    }

    fn list(&self) -> Result<Vec<Self>, Fatal> {
        let items = self.optional("a list", Value::as_array)?.into_iter().flatten();
        Ok(items.enumerate().map(|(index, item)| self.child(&index.to_string(), item)).collect())
    }

    fn existing(&self) -> Result<PathBuf, Fatal> {
        let path = self.directory.join(self.text()?);
        if path.exists() { Ok(path) } else { Err(self.error(format!("{} does not exist", path.display()))) }
    }

    fn allow_keys(&self, known: &[&str]) -> Result<(), Fatal> {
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
