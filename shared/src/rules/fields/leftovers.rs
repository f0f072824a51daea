//! Fields that an apply leaves on an object, and that may have to go for the manifest to hold.

use serde_json::Value;

use super::merge::Merged;
use super::owners::{entries, former_fields, is_manual, is_ours};
use super::path::{FieldPath, has_itself, has_more_than_keys, steps};
use crate::model::api_error::Cause;
use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::object::ObjectId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub path: FieldPath,
    /// Nobody holds what the server filled in.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub manager: String,
    pub is_manual: bool,
}

fn is_manual_entry(entry: &Value) -> bool {
    is_manual(entry.text("manager"), entry.text("operation") == "Update")
}

fn holding<'a>(path: &'a FieldPath, live: &'a Value) -> impl Iterator<Item = &'a Value> {
    entries(live).iter().filter(|entry| path.in_set(&entry["fieldsV1"]).is_some())
}

impl Leftover {
    fn at(path: FieldPath, live: &Value, manager: &str) -> Self {
        let holder =
            |entry: &Value| Holder { manager: entry.text("manager").into(), is_manual: is_manual_entry(entry) };
        let holders = holding(&path, live).filter(|entry| !is_ours(entry, manager)).map(holder).collect();
        Self { path, holders }
    }

    /// The managers whose field only `--force-conflicts` may take.
    pub fn rivals(&self) -> impl Iterator<Item = &str> {
        self.holders.iter().filter(|holder| !holder.is_manual).map(|holder| holder.manager.as_str())
    }

    /// Its children that could go without it. A list item keeps its own fields, or it would be another thing.
    pub fn parts(&self, live: &Value, manager: &str) -> Vec<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for set in entries(live).iter().filter_map(|entry| self.path.in_set(&entry["fieldsV1"])) {
            let is_list = |step: &str| steps(&set[step]).any(|inner| !inner.starts_with("f:"));
            for step in steps(set).filter(|step| !self.path.is_list_item() || is_list(step)) {
                let part = Self::at(self.path.child(step), live, manager);
                if !part.holders.is_empty() && !parts.contains(&part) {
                    parts.push(part);
                }
            }
        }
        parts
    }
}

/// The leftovers that could explain a refusal: first those nearest to a refused field, then ever more of them.
/// In each group, the ones that we would least like to remove come first.
pub fn suspects(merged: &Merged, causes: &[Cause], live: &Value, manager: &str) -> Vec<Vec<Leftover>> {
    let refused: Vec<Vec<&str>> = causes
        .iter()
        .map(|cause| cause.field.split('.').map(|part| part.split('[').next().unwrap_or(part)).collect())
        .collect();
    let is_content = |path: &&FieldPath| !matches!(path.names().next(), Some("metadata" | "status"));
    let mut ranked = Vec::new();
    for path in merged.extras.iter().filter(is_content) {
        let shared = |names: &[&str]| path.names().zip(names).take_while(|(own, name)| own == *name).count();
        let leftover = Leftover::at(path.clone(), live, manager);
        // Defaults are everywhere, and can clash only with their siblings.
        if !leftover.holders.is_empty() || refused.iter().any(|names| shared(names) + 1 >= names.len()) {
            ranked.push((refused.iter().map(|names| shared(names)).max().unwrap_or_default(), leftover));
        }
    }
    ranked.sort_by_key(|(_, leftover)| (leftover.rivals().next().is_none(), leftover.holders.is_empty()));
    let mut levels: Vec<usize> = ranked.iter().map(|(nearness, _)| *nearness).collect();
    levels.sort_unstable();
    levels.dedup();
    let within = |level: &usize| ranked.iter().filter(|(it, _)| it >= level).map(|(_, it)| it.clone()).collect();
    levels.iter().rev().map(within).collect()
}

/// What we had and the manifest drops, where another's share would keep an empty remainder alive: a list item that a manual edit
/// shares, or a manager that has lost all but its key to us; a map of which a manual edit has no value left.
pub fn empty_parents(manifest: &Value, live: &Value, manager: &str) -> Vec<Leftover> {
    let others: Vec<&Value> = entries(live).iter().filter(|entry| !is_ours(entry, manager)).collect();
    let ours = former_fields(live, manager);
    let mut dropped = Vec::new();
    let mut open = vec![(FieldPath::default(), &ours)];
    while let Some((parent, set)) = open.pop() {
        for step in steps(set).filter(|step| *step != "f:metadata") {
            let (path, own) = (parent.child(step), &set[step]);
            let shares: Vec<_> =
                others.iter().filter_map(|entry| Some((*entry, path.in_set(&entry["fieldsV1"])?))).collect();
            if shares.is_empty() {
                continue;
            }
            let gives_way = |(entry, share): &(&Value, &Value)| {
                if !path.is_list_item() {
                    return is_manual_entry(entry) && is_hollow(share, own);
                }
                let has_only_keys = has_more_than_keys(step, own) && !has_more_than_keys(step, share);
                has_itself(own) && (is_manual_entry(entry) || has_only_keys)
            };
            let is_dropped = path.get(manifest).is_none();
            if is_dropped && shares.iter().all(gives_way) {
                dropped.push(Leftover { path, holders: Vec::new() });
            } else if !is_dropped || !path.is_list_item() {
                open.push((path, own));
            }
        }
    }
    dropped
}

/// Whether a share has only the maps in which we have values.
fn is_hollow(share: &Value, own: &Value) -> bool {
    steps(own).next().is_some() && steps(share).all(|step| is_hollow(&share[step], &own[step]))
}

const POD_SPECS: [&[&str]; 4] = [
    &["spec"],
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["template", "spec"],
];

/// The server fills each name of a Pod's account from the other, so the one that stays would bring back the old value.
pub fn stale_aliases(id: &ObjectId, manifest: &Value, live: &Value, manager: &str) -> Vec<Leftover> {
    let is_pod_spec = |spec: &&[&str]| spec.iter().fold(manifest, |value, name| &value[name]).has("containers");
    let Some(spec) = POD_SPECS.into_iter().find(is_pod_spec).filter(|_| !is_custom_group(&id.group)) else {
        return Vec::new();
    };
    let names = ["serviceAccountName", "serviceAccount"].map(|name| FieldPath::of_names(&[spec, &[name]].concat()));
    let [wanted, by_alias] = names.each_ref().map(|path| path.get(manifest).and_then(Value::as_str));
    let Some(current) = names[0].get(live).and_then(Value::as_str) else { return Vec::new() };
    let is_only_ours = |path: &FieldPath| {
        holding(path, live).next().is_some() && holding(path, live).all(|entry| is_ours(entry, manager))
    };
    let is_declared = |path: &FieldPath| {
        holding(path, live).any(|entry| entry.text("operation") == "Apply" && !is_ours(entry, manager))
    };
    let left_out = || names.iter().filter(|path| path.get(manifest).is_none()).cloned();
    match (wanted.unwrap_or_default(), by_alias.unwrap_or_default()) {
        // These cannot change, and have the account that they would get anyway.
        ("", "") if current == "default" && (id.is_pod() || id.is_job()) => Vec::new(),
        // An update owns the second name without having asked for it.
        ("", "") if names.iter().any(is_only_ours) && !names.iter().any(is_declared) => {
            left_out().map(|path| Leftover { path, holders: Vec::new() }).collect()
        }
        ("", account) if account != current && wanted.or(by_alias).is_some() => {
            left_out().map(|path| Leftover::at(path, live, manager)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn without(object: &Value, leftovers: &[Leftover]) -> Value {
    let mut object = object.clone();
    leftovers.iter().for_each(|leftover| leftover.path.remove(&mut object));
    object
}
