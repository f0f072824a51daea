//! Kubeconfig files, read into kube's types and merged as kubectl does.
//!
//! `kube::config::Kubeconfig::read_from` is not used: it takes an empty field for a value where Go takes it for an
//! absent one, accepts a name twice, forgets which file holds a user, and quotes the file, tokens and all, in errors.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::encoding::Decoded;
use crate::model::json::{Json, items_mut};
use crate::model::limits::{self, MAX_BYTES};
use crate::model::yaml;

#[derive(Default)]
pub struct Kubeconfig {
    pub current_context: String,
    pub contexts: BTreeMap<String, Context>,
    pub clusters: BTreeMap<String, Cluster>,
    pub users: BTreeMap<String, User>,
}

#[derive(Clone, Default)]
pub struct User {
    pub auth: AuthInfo,
    /// Where this entry is written, which is where refreshed OIDC tokens go.
    pub file: PathBuf,
    pub name: String,
    /// Why the entry cannot be read. As in kubectl, that matters only if it is used.
    pub fault: Option<String>,
}

impl Kubeconfig {
    /// Merges files, skipping those that do not exist. The first to define a name defines the whole entry.
    pub fn merge(files: &[PathBuf]) -> Result<Self, String> {
        let mut merged = Self::default();
        for (index, file) in files.iter().enumerate().rev() {
            let is_missing = fs::metadata(file).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            if is_missing || files[..index].contains(file) {
                continue;
            }
            let earlier = Self::read(file)?;
            merged.contexts.extend(earlier.contexts);
            merged.clusters.extend(earlier.clusters);
            merged.users.extend(earlier.users);
            if !earlier.current_context.is_empty() {
                merged.current_context = earlier.current_context;
            }
        }
        Ok(merged)
    }

    pub fn read(file: &Path) -> Result<Self, String> {
        Self::parse(file).map_err(|cause| unreadable(file, &cause))
    }

    fn parse(file: &Path) -> Result<Self, String> {
        let (mut document, text) = read_yaml(file)?;
        if !document.is_object() && !document.is_null() {
            return Err("it is not a map of clusters, users and contexts".into());
        }
        remove_empty_fields(&mut document);
        // kube requires what kubectl does not.
        for entry in items_mut(&mut document, "contexts").iter_mut().filter(|entry| entry.at("context").is_object()) {
            if !entry.has("context.cluster") {
                entry["context"]["cluster"] = json!("");
            }
        }
        let file = std::path::absolute(file).map_err(|error| error.to_string())?;
        let user = |(name, auth): (String, Result<AuthInfo, String>)| {
            let fault = auth.as_ref().err().map(|cause| unreadable(&file, cause));
            (name.clone(), User { auth: auth.unwrap_or_default(), file: file.clone(), name, fault })
        };
        let mut config = Self {
            current_context: name(&document["current-context"])
                .map_err(|cause| at(&text, &["current-context"], cause))?
                .into(),
            contexts: all_sound(entries(&document, &text, "context")?)?,
            clusters: all_sound(entries(&document, &text, "cluster")?)?,
            users: entries(&document, &text, "user")?.into_iter().map(user).collect(),
        };
        config.anchor_at(file.parent().unwrap_or(&file));
        Ok(config)
    }

    /// Paths in a kubeconfig are relative to that file.
    fn anchor_at(&mut self, directory: &Path) {
        let anchor = |path: &mut String| *path = directory.join(&*path).to_string_lossy().into_owned();
        self.clusters.values_mut().flat_map(|cluster| &mut cluster.certificate_authority).for_each(anchor);
        for User { auth, .. } in self.users.values_mut() {
            [&mut auth.client_certificate, &mut auth.client_key, &mut auth.token_file]
                .into_iter()
                .flatten()
                .for_each(anchor);
            // A bare command is looked up on PATH.
            let command = auth.exec.iter_mut().flat_map(|exec| &mut exec.command);
            command.filter(|command| command.contains(std::path::is_separator)).for_each(anchor);
        }
    }
}

pub fn read_file(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES { Err(io::Error::other(limits::too_large())) } else { Ok(bytes) }
}

/// A file's first document and its text, by the rules for a manifest.
pub fn read_yaml(file: &Path) -> Result<(Value, String), String> {
    let text = Decoded::new(&read_file(file).map_err(|error| error.to_string())?).text;
    let document =
        yaml::first_document(&text).map_err(|problem| format!("line {}: {}", problem.line + 1, problem.cause))?;
    Ok((document, text))
}

pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

pub fn secret(field: &Option<SecretString>) -> &str {
    field.as_ref().map_or("", ExposeSecret::expose_secret)
}

pub fn authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, String> {
    file_or_data("certificate-authority", &cluster.certificate_authority, text(&cluster.certificate_authority_data))
}

/// The content of a setting that is given either as a path or in base64.
pub fn file_or_data(setting: &str, path: &Option<String>, data: &str) -> Result<Option<Vec<u8>>, String> {
    match (text(path), data) {
        ("", "") => Ok(None),
        (path, "") => {
            read_file(path.as_ref()).map(Some).map_err(|error| format!("cannot read the {setting} {path}: {error}"))
        }
        ("", _) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| format!("the kubeconfig's {setting}-data is not base64")),
        _ => Err(format!("the kubeconfig gives both {setting} and {setting}-data; remove one")),
    }
}

fn unreadable(file: &Path, cause: &str) -> String {
    format!("cannot read the kubeconfig {}: {cause}", file.display())
}

/// By name, each as it was read or with what is wrong with it.
type Entries<T> = BTreeMap<String, Result<T, String>>;

fn all_sound<T>(entries: Entries<T>) -> Result<BTreeMap<String, T>, String> {
    entries.into_iter().map(|(name, entry)| Ok((name, entry?))).collect()
}

fn entries<T: DeserializeOwned + Default>(document: &Value, text: &str, kind: &str) -> Result<Entries<T>, String> {
    let list = format!("{kind}s");
    if document.has(&list) && !document.at(&list).is_array() {
        return Err(at(text, &[&list], format!("{list} is not a list")));
    }
    let mut entries = BTreeMap::new();
    for (index, item) in document.items(&list).iter().enumerate() {
        let refuse = |cause| at(text, &[&list, &index.to_string()], cause);
        let name = name(&item["name"]).map_err(refuse)?;
        let entry = serde_json::from_value::<Option<T>>(item.at(kind).clone())
            .map_err(|error| refuse(format!("{kind} {name:?}: {}", without_value(error))));
        let entry = if item.at(kind).is_object() { entry } else { Ok(entry?) };
        if entries.insert(name.to_owned(), entry.map(Option::unwrap_or_default)).is_some() {
            return Err(refuse(format!("{kind} {name:?} is defined twice")));
        }
    }
    Ok(entries)
}

/// Taking a bare `no` or `123` for no name at all could choose another cluster.
fn name(value: &Value) -> Result<&str, String> {
    value.as_str().or(value.is_null().then_some("")).ok_or_else(|| "a name must be a string; put it in quotes".into())
}

fn at(text: &str, path: &[&str], cause: String) -> String {
    match yaml::locate(text, path) {
        Some(found) => format!("line {}: {cause}", found.line + 1),
        None => cause,
    }
}

/// To Go, null is the empty value of any type. An extension is another program's business, so it stays as written.
fn remove_empty_fields(value: &mut Value) {
    let Value::Object(map) = value else { return };
    map.retain(|key, value| key == "extension" || !(value.is_null() || value == ""));
    for (key, value) in map.iter_mut().filter(|(key, _)| *key != "extension") {
        let Value::Array(items) = value else {
            remove_empty_fields(value);
            continue;
        };
        match key.as_str() {
            "extensions" => items.retain(|item| item.has("name") && item.has("extension")),
            "env" => {
                items.retain(|item| !item.is_null());
                let variables = items.iter_mut().filter_map(Value::as_object_mut);
                variables.for_each(|variable| variable.retain(|key, _| key == "name" || key == "value"));
            }
            _ => {}
        }
        for item in items {
            if item.is_null() { *item = json!("") } else { remove_empty_fields(item) }
        }
    }
}

/// serde quotes the value that it rejects, which may be a secret.
fn without_value(error: impl ToString) -> String {
    let message = error.to_string();
    match message.rsplit_once(", expected ") {
        Some((_, expected)) => format!("a field should be {expected}"),
        None => message,
    }
}
