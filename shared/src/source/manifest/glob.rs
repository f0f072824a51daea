//! Finds the files that a pattern names.

use crate::model::glob::matches;
use std::fs;
use std::path::{Path, PathBuf};

/// The existing paths that match, sorted.
pub fn expand(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for component in pattern.components() {
        let part = component.as_os_str().to_string_lossy();
        if part.contains(['*', '?', '[']) {
            paths = paths.iter().flat_map(|directory| matching_entries(directory, &part)).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(component));
        }
    }
    paths.retain(|path| path.exists());
    paths.sort();
    paths
}

fn matching_entries(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(".").join(directory)).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name())
        .filter(|name| matches(pattern, &name.to_string_lossy()))
        .map(|name| directory.join(name))
        .collect()
}
