//! Keeps values out of Helm's errors. Any of them may be a Secret's, and a chart that fails does not tell which.

use std::path::Path;

use serde_json::Value;

use super::{Release, values};
use crate::model::workload::visit;
use crate::model::yaml;

/// A values file is full of words such as `true` and `http`, without which an error cannot be read.
const SHORTEST_MASKED: usize = 6;

/// `text` without the stage's `set`, and without what its local values files and its `--set` flags hold.
pub fn without_values(text: &str, release: &Release, set: &Value) -> String {
    let flags = || release.args.for_command("upgrade").filter_map(|flag| flag.split_once('='));
    let files = flags().filter(|(name, _)| *name == "--values").flat_map(|(_, paths)| paths.split(','));
    let files = release.values.iter().map(String::as_str).chain(files).filter(|path| Path::new(path).is_file());
    let mut given = Vec::new();
    for file in files.filter_map(|path| yaml::first_document(&std::fs::read_to_string(path).ok()?).ok()) {
        visit(&file, "", &mut |_, value| match value {
            Value::String(text) => given.extend(text.lines().map(|line| line.trim().to_owned())),
            Value::Number(number) => given.push(number.to_string()),
            _ => {}
        });
    }
    let pairs = flags().filter(|(name, _)| name.starts_with("--set")).flat_map(|(_, pairs)| pairs.split(','));
    given.extend(pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value).to_owned()));
    given.retain(|value| value.len() >= SHORTEST_MASKED);
    values::masked(text, &Value::Array(vec![set.clone(), given.into()]))
}
