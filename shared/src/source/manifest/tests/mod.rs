mod lines;
mod manifests;
mod selector;
mod sources;
mod stages;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A manifest of three lines.
fn manifest(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name:?}}}\n")
}

/// A directory where each file holds one object, named for the file's path.
fn directory_with(files: &[&str]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for file in files {
        let path = directory.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, manifest(file)).unwrap();
    }
    directory
}
