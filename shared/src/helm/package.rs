//! A chart's files. Helm's rendering leaves out `crds/`, and does not say what of the cluster the chart looks at.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::subcharts;
use crate::model::json::Json;
use crate::model::limits::MAX_BYTES;
use crate::model::{encoding, glob, yaml};

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub struct Package {
    /// By their paths within the chart, without `charts/`.
    files: Files,
    pub(super) subcharts: Vec<Package>,
}

/// What of the cluster can change a chart's rendering.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sight {
    /// It calls `lookup`.
    pub objects: bool,
    /// It asks which kinds are served.
    pub kinds: bool,
    /// The API groups that it asks about by name.
    pub groups: BTreeSet<String>,
    /// Its notes call `lookup`, which changes no object.
    pub in_notes: bool,
}

impl Package {
    /// From a directory or an archive.
    pub fn read(path: &Path) -> io::Result<Self> {
        if !path.is_dir() {
            return Self::of(unpack(&std::fs::read(path)?)?);
        }
        let rules = String::from_utf8_lossy(&std::fs::read(path.join(".helmignore")).unwrap_or_default()).into_owned();
        let rules =
            Vec::from_iter(rules.lines().map(str::trim).filter(|rule| !rule.is_empty() && !rule.starts_with('#')));
        let mut files = Files::new();
        walk(path, "", &rules, &mut files)?;
        Self::of(files)
    }

    pub(super) fn of(mut files: Files) -> io::Result<Self> {
        let mut directories: BTreeMap<String, Files> = BTreeMap::new();
        let mut subcharts = Vec::new();
        for (path, content) in files.extract_if(.., |path, _| path.starts_with("charts/")) {
            let inner = &path["charts/".len()..];
            match inner.split_once('/') {
                _ if inner.starts_with(['_', '.']) => {}
                Some((name, rest)) => drop(directories.entry(name.into()).or_default().insert(rest.into(), content)),
                None if inner.ends_with(".tgz") => subcharts.push(Self::of(unpack(&content)?)?),
                None => {}
            }
        }
        for files in directories.into_values() {
            subcharts.push(Self::of(files)?);
        }
        Ok(Self { files, subcharts })
    }

    /// Null if the file is absent or faulty, which is for Helm to report.
    pub(super) fn document(&self, path: &str) -> Value {
        let text = self.files.get(path).map(|content| encoding::Decoded::new(content).text);
        text.and_then(|text| yaml::first_document(&text).ok()).unwrap_or_default()
    }

    pub fn name_and_version(&self) -> (String, String) {
        let metadata = self.document("Chart.yaml");
        let version = metadata["version"].as_str().map_or_else(|| metadata["version"].to_string(), str::to_owned);
        (metadata.text("name").into(), version)
    }

    fn all_files(&self) -> Vec<(&String, &Vec<u8>)> {
        self.files.iter().chain(self.subcharts.iter().flat_map(Self::all_files)).collect()
    }

    fn own_crds(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        let is_manifest = |path: &str| [".yaml", ".yml", ".json"].iter().any(|end| path.to_lowercase().ends_with(end));
        self.files.iter().filter(move |(path, _)| path.starts_with("crds/") && is_manifest(path))
    }

    pub(super) fn has_crds(&self) -> bool {
        self.own_crds().next().is_some() || self.subcharts.iter().any(Self::has_crds)
    }

    /// The files in `crds/` of the chart and of the subcharts that the user's values enable, each with its path.
    /// While those values are unknown, a subchart that they could disable is left out.
    pub fn crds(&self, values: Option<&Value>) -> Vec<(String, &[u8])> {
        let with_paths = subcharts::with_crds(self, values).into_iter().flat_map(|(prefix, package)| {
            package.own_crds().map(move |(path, content)| (format!("{prefix}/{path}"), &content[..]))
        });
        with_paths.collect()
    }

    /// `values` are the user's, which a chart may render as templates too.
    pub fn sight(&self, values: &Value) -> Sight {
        let is_rendered =
            |path: &str| !path.starts_with("crds/") && !path.ends_with(".md") && !path.ends_with("NOTES.txt");
        let texts = self.all_files().into_iter().filter(|(path, _)| is_rendered(path));
        let texts = Vec::from_iter(
            texts.map(|(_, content)| String::from_utf8_lossy(content)).chain([values.to_string().into()]),
        );
        let uses = |word: &str| texts.iter().any(|text| has_in_action(text, word));
        let mut notes = self.all_files().into_iter().filter(|(path, _)| path.ends_with("NOTES.txt"));
        let in_notes = notes.any(|(_, content)| has_in_action(&String::from_utf8_lossy(content), "lookup"));
        let questions = texts.iter().flat_map(|text| text.split("APIVersions.Has").skip(1));
        let groups = questions
            .filter_map(|rest| Some(rest.trim_start().strip_prefix(['"', '`'])?.split_once('/')?.0.to_owned()));
        Sight { objects: uses("lookup"), kinds: uses("APIVersions"), groups: groups.collect(), in_notes }
    }

    /// Stands for all its files, and for whatever else the run does to a rendering.
    pub fn digest(&self, edits: &str) -> String {
        let mut digest = Sha256::new_with_prefix(edits);
        for (path, content) in self.all_files() {
            digest.update(format!("\0{path}\0{}\0", content.len()));
            digest.update(content);
        }
        format!("{:x}", digest.finalize())
    }
}

/// Whether a word stands between `{{` and `}}`.
fn has_in_action(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| text[..at].rfind("{{") > text[..at].rfind("}}"))
}

/// An archive holds one directory, whose name does not matter.
fn unpack(archive: &[u8]) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in tar::Archive::new(GzDecoder::new(archive).take(MAX_BYTES as u64)).entries()? {
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        if let Some((_, inner)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            entry.read_to_end(files.entry(inner.into()).or_default())?;
        }
    }
    Ok(files)
}

fn walk(directory: &Path, prefix: &str, rules: &[&str], files: &mut Files) -> io::Result<()> {
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
        match path.is_dir() {
            is_directory if rules.iter().any(|rule| ignores(rule, &name, is_directory)) => {}
            true => walk(&path, &format!("{name}/"), rules, files)?,
            false if path.is_file() => drop(files.insert(name, std::fs::read(path)?)),
            false => {}
        }
    }
    Ok(())
}

/// One line of `.helmignore`. Unlike in git, `!` ignores all that the rest of the line does not match.
fn ignores(rule: &str, path: &str, is_directory: bool) -> bool {
    if let Some(rest) = rule.strip_prefix('!') {
        return !ignores(rest, path, is_directory);
    }
    let pattern = rule.trim_end_matches('/');
    let path = if pattern.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) };
    let (patterns, names) = (pattern.trim_start_matches('/').split('/'), path.split('/'));
    (is_directory || !rule.ends_with('/'))
        && patterns.clone().count() == names.clone().count()
        && patterns.zip(names).all(|(pattern, name)| glob::matches(pattern, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helmignore_is_read_as_helm_reads_it() {
        for (rule, path, is_directory, expected) in [
            ("*.md", "crds/README.md", false, true),
            ("/*.md", "crds/README.md", false, false),
            ("crds/k*", "crds/kustomization.yaml", false, true),
            ("crds/k*", "charts/a/crds/kustomization.yaml", false, false),
            ("tests/", "charts/a/tests", true, true),
            ("tests/", "tests", false, false),
            ("!*.yaml", "a.txt", false, true),
        ] {
            assert_eq!(ignores(rule, path, is_directory), expected, "{rule} {path}");
        }
    }

    #[test]
    fn a_chart_sees_the_cluster_only_from_within_an_action() {
        for (path, text, objects, kinds) in [
            ("templates/a.yaml", "# a lookup of APIVersions {{ 1 }} lookup", false, false),
            ("charts/a/templates/_h.tpl", "{{- $a := (\n lookup \"v1\" }}", true, false),
            ("values.yaml", "a: '{{ .Capabilities.APIVersions.Has 1 }}'", false, true),
            ("README.md", "{{ lookup }}", false, false),
        ] {
            let package = Package::of([(path.to_owned(), text.into())].into()).unwrap();
            assert_eq!(package.sight(&Value::Null), Sight { objects, kinds, ..Sight::default() }, "{text}");
        }
    }
}
