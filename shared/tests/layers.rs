//! Each layer imports only from those before it, and the first two do no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 15] = [
    "model",
    "rules",
    "cluster",
    "session",
    "helm",
    "source",
    "inventory",
    "removal",
    "write",
    "plan",
    "diagnose",
    "execute",
    "report",
    "run",
    "cli",
];
const PURE: usize = 2;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned())),
    }
}

/// Each file, with the position of its layer and its text.
fn files() -> Vec<(PathBuf, usize, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = sources(&root).into_iter().filter(|path| *path != root.join("lib.rs"));
    let files = files.map(|path| {
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let layer = LAYERS.iter().position(|layer| *layer == top).unwrap_or_else(|| panic!("{top} is no layer"));
        (path.clone(), layer, fs::read_to_string(path).unwrap())
    });
    files.collect()
}

#[test]
fn modules_import_one_way() {
    let mut imports = 0;
    for (path, layer, text) in files() {
        let depth = path.iter().rev().take_while(|part| *part != "src").count() - usize::from(path.ends_with("mod.rs"));
        let climbs_out = format!("use {}", "super::".repeat(depth));
        assert!(
            !text.lines().any(|line| line.starts_with(&climbs_out)),
            "{} leaves its layer by super",
            path.display()
        );
        for rest in text.split("crate::").skip(1) {
            let name: String = rest.chars().take_while(char::is_ascii_lowercase).collect();
            let used = LAYERS.iter().position(|layer| *layer == name);
            assert!(used.is_some_and(|used| used <= layer), "{} imports crate::{name}", path.display());
            imports += 1;
        }
    }
    assert!(imports > 100);
}

#[test]
fn the_model_and_the_rules_do_no_io() {
    let is_test =
        |path: &Path| path.iter().any(|part| ["tests", "tests.rs", "measurement.rs"].iter().any(|it| part == *it));
    for (path, _, text) in files().into_iter().filter(|(path, layer, _)| *layer < PURE && !is_test(path)) {
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for module in ["std::fs", "std::net", "std::process", "std::env", "tokio::net", "tokio::process", "hyper"] {
            assert!(!product.contains(&format!("{module}::")), "{} uses {module}", path.display());
        }
    }
}

#[test]
fn a_plan_is_built_without_waiting_for_anything() {
    let builders =
        Vec::from_iter(files().into_iter().filter(|(path, ..)| path.parent().unwrap().ends_with("plan/build")));
    assert!(!builders.is_empty());
    for (path, _, text) in builders {
        assert!(!["async ", "Session", "Store"].iter().any(|word| text.contains(word)), "{}", path.display());
    }
}

#[test]
fn no_type_has_its_methods_in_more_than_three_files() {
    let mut places: BTreeMap<(usize, String), BTreeSet<PathBuf>> = BTreeMap::new();
    for (path, layer, text) in files() {
        for header in text.lines().filter(|line| line.starts_with("impl")) {
            let subject = header
                .rsplit(" for ")
                .next()
                .unwrap()
                .split_whitespace()
                .find(|word| word.starts_with(char::is_uppercase));
            let name = subject.unwrap_or_default().chars().take_while(|letter| letter.is_alphanumeric()).collect();
            places.entry((layer, name)).or_default().insert(path.clone());
        }
    }
    places.retain(|(_, name), files| !name.is_empty() && files.len() > 3);
    assert!(places.is_empty(), "{places:#?}");
}

#[test]
fn a_module_with_parts_is_a_mod_rs() {
    for (path, ..) in files() {
        assert!(!path.with_extension("").is_dir(), "{} belongs in its directory", path.display());
    }
}
