//! A stages file's variables. They go into text that is already parsed, so no value can change the file's structure.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::field::{Field, File};
use crate::model::error::Fatal;

/// Each is text, or a boolean or an integer if its default is.
pub(super) struct Vars(BTreeMap<String, Value>);

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A fraction is refused, as 1.10 would become 1.1.
fn plain_text(variable: &Field) -> Result<Option<String>, Fatal> {
    match variable.value {
        plain if plain.is_boolean() || plain.is_i64() => Ok(Some(plain.to_string())),
        _ => Ok(variable.optional("a string", Value::as_str)?.map(str::to_owned)),
    }
}

/// The value that a text gives a variable. An error never quotes it.
fn fit(name: &str, text: &str, declared: &Field) -> Result<Value, String> {
    let (value, kind) = match declared.value.get(name) {
        None => return Err(format!("{name} is not declared under vars")),
        Some(Value::Bool(_)) => (text.to_lowercase().parse().ok().map(Value::Bool), "true or false"),
        Some(Value::Number(_)) => (text.parse::<i64>().ok().map(Value::from), "a whole number"),
        Some(_) => return Ok(text.into()),
    };
    value.ok_or_else(|| format!("{name} must be {kind}, as its default is"))
}

impl Vars {
    /// `--var` wins over the files, and a later file over an earlier one.
    pub fn read(declared: &Field, files: &[PathBuf], assignments: &[String]) -> Result<Self, Fatal> {
        let names = |map: &Field| {
            Ok::<_, Fatal>(Vec::from_iter(
                map.optional("a map", Value::as_object)?.into_iter().flat_map(|map| map.keys().cloned()),
            ))
        };
        let mut values = BTreeMap::new();
        for name in names(declared)? {
            let variable = declared.get(&name);
            if !is_name(&name) {
                return Err(variable.error("a variable's name is letters, digits and _, and begins with no digit"));
            }
            values.extend(plain_text(&variable)?.map(|_| (name, variable.value.clone())));
        }
        for path in files {
            let file = File::read(path)?;
            if !file.value.is_object() && !file.value.is_null() {
                return Err(file.root().error("a file of variables is a map from names to values"));
            }
            for name in names(&file.root())? {
                let variable = file.root().get(&name);
                let text = plain_text(&variable)?.ok_or_else(|| variable.error(format!("{name} has no value")))?;
                let value = fit(&name, &text, declared).map_err(|problem| variable.error(problem))?;
                values.insert(name, value);
            }
        }
        for assignment in assignments {
            let parts = assignment.split_once('=').filter(|(name, _)| is_name(name));
            let (name, text) = parts.ok_or_else(|| Fatal::input("--var must be NAME=VALUE"))?;
            let value =
                fit(name, text, declared).map_err(|problem| declared.get(name).error(format!("--var: {problem}")))?;
            values.insert(name.into(), value);
        }
        match names(declared)?.into_iter().find(|name| !values.contains_key(name)) {
            Some(name) => {
                Err(declared.get(&name).error(format!("{name} has no value; give it with --var {name}=VALUE")))
            }
            None => Ok(Self(values)),
        }
    }

    /// Fills in every string under `value`, but no key. With `keeps_types`, one whole `${NAME}` gets its variable's type.
    pub fn filled(&self, value: &Value, keeps_types: bool) -> Value {
        let whole =
            |text: &str| self.0.get(text.strip_prefix("${")?.strip_suffix('}')?).filter(|_| keeps_types).cloned();
        match value {
            Value::String(text) => whole(text).unwrap_or_else(|| self.expand(text).into()),
            Value::Array(list) => list.iter().map(|element| self.filled(element, keeps_types)).collect(),
            Value::Object(map) => map.iter().map(|(key, child)| (key, self.filled(child, keeps_types))).collect(),
            plain => plain.clone(),
        }
    }

    fn expand(&self, mut text: &str) -> String {
        let mut done = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let declared = rest.split_once('}').and_then(|(name, after)| Some((self.0.get(name)?, after)));
            let (before, value, after) = match (declared, before.strip_suffix('$')) {
                (Some(_), Some(unescaped)) => (unescaped, "${".into(), rest),
                (Some((value, after)), None) => {
                    (before, value.as_str().map_or_else(|| value.to_string(), str::to_owned), after)
                }
                (None, _) => (before, "${".into(), rest),
            };
            done.extend([before, &value]);
            text = after;
        }
        done + text
    }

    /// The declared variable that the text after a `${` nearly names, as `${tag}`, `${TGA}` and `${TAG:-1}` do `TAG`.
    fn nearly_named(&self, rest: &str) -> Option<&String> {
        let inner = rest.split('}').next().filter(|inner| !self.0.contains_key(*inner) || !rest.contains('}'))?;
        let written = inner.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?.to_uppercase();
        self.0.keys().find(|name| strsim::damerau_levenshtein(&name.to_uppercase(), &written) <= (name.len() + 3) / 6)
    }

    /// One warning for each reference under `field` that is left as text, and was probably not meant to be.
    pub fn near_misses(&self, field: &Field) -> Vec<String> {
        let text = field.value.as_str().unwrap_or_default();
        let references = text.match_indices("${").filter(|(at, _)| !text[..*at].ends_with('$'));
        let own = references.filter_map(|(at, _)| self.nearly_named(&text[at + 2..]));
        let own = own.map(|name| {
            format!(
                "{}: a ${{…}} here is no declared variable, and stays as it is; did you mean ${{{name}}}?",
                field.place()
            )
        });
        own.chain(field.children().iter().flat_map(|child| self.near_misses(child))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vars() -> Vars {
        let all = [("TAG", json!("${ON}")), ("ON", json!(false)), ("REPLICAS", json!(2))];
        Vars(all.map(|(name, value)| (name.to_owned(), value)).into())
    }

    #[test]
    fn only_a_whole_variable_has_a_type() {
        for (text, expected) in [
            ("${ON}", json!(false)),
            ("${REPLICAS}", json!(2)),
            ("${TAG}", json!("${ON}")),
            ("${ON}${REPLICAS}", json!("false2")),
            (" ${REPLICAS}", json!(" 2")),
            ("$${ON}", json!("${ON}")),
            ("${HOME} ${ON", json!("${HOME} ${ON")),
        ] {
            assert_eq!(vars().filled(&json!({"${ON}": [text]}), true), json!({"${ON}": [expected]}), "{text}");
        }
        assert_eq!(vars().filled(&json!("${REPLICAS}"), false), "2");
    }

    #[test]
    fn a_slip_is_told_from_another_programs_variable() {
        let slips = ["tag}", "TGA}", " TAG }", "TAG:-1}", "TAG", "REPLICA}"];
        assert_eq!(slips.map(|rest| vars().nearly_named(rest).is_some()), [true; 6]);
        assert_eq!(
            ["TAG}", "HOME}", "OS}", "REGISTRY}", "}"].map(|rest| vars().nearly_named(rest).is_some()),
            [false; 5]
        );
    }
}
