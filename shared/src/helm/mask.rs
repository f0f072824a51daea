//! Keeps values out of what Helm and a chart say.

use std::path::Path;

use serde_json::Value;

use super::{Chart, Revision, values};
use crate::model::mask::{names_credential, without_words};
use crate::model::workload::visit;
use crate::model::yaml;

/// A values file is full of words such as `true` and `http`, without which an error cannot be read.
const SHORTEST_MASKED: usize = 6;

/// `text` without the stage's `set`, and without what its local values files and its `--set` flags hold. Any of them
/// may be a Secret's, and a chart that fails does not tell which.
pub fn without_values(text: &str, chart: &Chart, set: &Value) -> String {
    let flags = || chart.args.for_rendering(true).filter_map(|flag| flag.split_once('='));
    let files = flags().filter(|(name, _)| *name == "--values").flat_map(|(_, paths)| paths.split(','));
    let files = chart.values.iter().map(String::as_str).chain(files).filter(|path| Path::new(path).is_file());
    let mut given = Vec::new();
    for file in files.filter_map(|path| yaml::first_document(&std::fs::read_to_string(path).ok()?).ok()) {
        visit(&file, "", &mut |_, value| match value {
            Value::String(text) => given.extend(text.lines().map(|line| line.trim().to_owned())),
            Value::Number(number) => given.push(number.to_string()),
            _ => {}
        });
    }
    let pairs = flags()
        .filter(|(name, _)| name.starts_with("--set") || *name == "--password")
        .flat_map(|(_, pairs)| pairs.split(','));
    given.extend(pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value).to_owned()));
    given.retain(|value| value.len() >= SHORTEST_MASKED);
    values::masked(text, &Value::Array(vec![set.clone(), given.into()]))
}

/// A revision's notes, without the values that are called a password or the like. Those that the run knows from a
/// Secret are masked as in any message.
pub fn masked_notes(revision: &Revision) -> String {
    let (given, defaults) = revision.values();
    let mut credentials = Vec::new();
    add_credentials(given, false, &mut credentials);
    // A chart's own short defaults are words such as `admin`, but what the user has given is meant to be secret.
    let own = Vec::from_iter(credentials.iter().filter_map(Value::as_str).filter(|text| text.len() < SHORTEST_MASKED));
    let notes = without_words(revision.notes().trim(), &own);
    add_credentials(defaults, false, &mut credentials);
    values::masked(&notes, &credentials.into())
}

fn add_credentials(value: &Value, is_credential: bool, found: &mut Vec<Value>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                // `existingSecret` holds a name, which the notes need for their commands.
                let is_name = key.starts_with("existing");
                let is_called_one =
                    if field.is_object() { key.to_lowercase().contains("password") } else { names_credential(key) };
                add_credentials(field, !is_name && (is_credential || is_called_one), found);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| add_credentials(item, is_credential, found)),
        Value::String(_) | Value::Number(_) if is_credential => found.push(value.clone()),
        _ => {}
    }
}
