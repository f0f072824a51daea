//! Fields that a controller has filled in or added to. They are left out of the apply, so that they stay as they are.
//!
//! A list is one field to the server, and goes to whoever wrote it last. That their list contains ours does not show
//! that we have taken nothing out of it since, so an annotation holds a digest of each such field as we last sent it.

use std::borrow::Cow;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::applied::is_applied;
use super::owners::{entries, is_apply_by, is_deployer, is_manual, is_ours};
use super::path::{FieldPath, is_keyed_by, steps};
use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::marks::LISTS;
use crate::model::object::{ObjectId, split_api_version};

const SERVICE_SELECTOR: [&str; 2] = ["spec", "selector"];

/// An empty value is there to be filled in.
pub fn is_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// Whether `theirs` is `ours` with nothing but additions.
pub fn is_contained(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(name, field)| is_contained(field, &theirs[name]))
        }
        (Value::Array(items), Value::Array(held)) => {
            let mut rest = held.iter();
            items.iter().all(|item| rest.any(|held| is_contained(item, held)))
        }
        _ => ours == theirs || is_placeholder(ours),
    }
}

/// A controller that steers a Service's traffic adds a label to its selector, or a suffix to one, such as `-primary`.
pub fn is_steered(manifest: &Value, selector: &Value) -> bool {
    let extends = |(key, ours): (&String, &Value)| {
        let rest = selector[key].as_str().zip(ours.as_str()).and_then(|(theirs, ours)| theirs.strip_prefix(ours));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    kind_of(manifest).group_kind() == ("", "Service") && manifest.entries("spec.selector").all(extends)
}

fn kind_of(manifest: &Value) -> ObjectId {
    ObjectId::new(split_api_version(manifest.text("apiVersion")).0, manifest.text("kind"), "", "")
}

/// Whether others may add to a field. Of the built-in ones, most are commands or grant access, where more is not ours.
fn is_open(kind: &ObjectId, names: &[&str], value: &Value) -> bool {
    match (kind.group_kind(), names) {
        (_, ["metadata", ..]) => false,
        ((group, _), _) if is_custom_group(group) => value.is_array(),
        (("", "ServiceAccount"), ["imagePullSecrets"]) | (_, [.., "spec", "tolerations"]) => true,
        (("admissionregistration.k8s.io", _), [.., "namespaceSelector" | "objectSelector"]) => true,
        _ => false,
    }
}

fn digest(names: &[&str], value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    format!("{:.8x}", Sha256::digest(format!("{names:?}{value}")))
}

/// The open fields of a manifest, each with its digest.
fn open_fields<'a>(kind: &ObjectId, value: &'a Value, names: &mut Vec<&'a str>, found: &mut Vec<(&'a Value, String)>) {
    match value {
        _ if is_open(kind, names, value) => found.push((value, digest(names, value))),
        Value::Array(items) => items.iter().for_each(|item| open_fields(kind, item, names, found)),
        Value::Object(fields) if !kind.is_crd() => {
            for (name, field) in fields {
                names.push(name);
                open_fields(kind, field, names, found);
                names.pop();
            }
        }
        _ => {}
    }
}

/// What to send for `manifest`. `live` is null for a new object.
pub fn beside_others<'a>(manifest: Cow<'a, Value>, live: &Value, manager: &str) -> Cow<'a, Value> {
    let mut search = Search { manifest: &manifest, live, manager, yielded: Vec::new(), digests: Vec::new() };
    let sets = Vec::from_iter(entries(live).iter().map(|entry| (entry, &entry["fieldsV1"])));
    search.visit(&FieldPath::default(), &manifest, live, &sets);
    let Search { yielded, mut digests, .. } = search;
    let has_use = !digests.is_empty() || live.annotation(LISTS).is_some();
    let mut open = Vec::new();
    open_fields(&kind_of(&manifest), &manifest, &mut Vec::new(), &mut open);
    let has_content = open.iter().any(|(value, _)| !is_placeholder(value) && **value != json!({}));
    digests.extend(open.into_iter().map(|(_, digest)| digest));
    digests.sort_unstable();
    digests.dedup();

    let mut body = manifest;
    yielded.iter().for_each(|path| path.remove_with_empty_parents(body.to_mut()));
    // The annotation alone is no reason for a write.
    if !digests.is_empty() && (has_use || (has_content && !is_applied(&body, live, manager))) {
        body.to_mut()["metadata"]["annotations"][LISTS] = digests.join(",").into();
    }
    body
}

pub fn needs_no_write(manifest: &Value, live: &Value, manager: &str) -> bool {
    is_applied(&beside_others(Cow::Borrowed(manifest), live, manager), live, manager)
}

/// An entry of `managedFields`, and what it has of one field.
type Holder<'a> = (&'a Value, &'a Value);

struct Search<'a> {
    manifest: &'a Value,
    live: &'a Value,
    manager: &'a str,
    yielded: Vec<FieldPath>,
    /// Of the fields that were yielded for an addition.
    digests: Vec<String>,
}

impl Search<'_> {
    fn visit(&mut self, path: &FieldPath, wanted: &Value, held: &Value, holders: &[Holder<'_>]) {
        if wanted == held || holders.iter().all(|(entry, _)| is_apply_by(entry, self.manager)) {
            return;
        }
        if holders.iter().all(|(_, set)| steps(set).next().is_none()) {
            return self.judge(path, wanted, held, holders);
        }
        let mut descend = |step: &str, wanted: &Value, held: &Value| {
            let inner = Vec::from_iter(holders.iter().filter_map(|(entry, set)| Some((*entry, set.get(step)?))));
            self.visit(&path.child(step), wanted, held, &inner);
        };
        for (name, field) in wanted.as_object().into_iter().flatten() {
            descend(&format!("f:{name}"), field, &held[name]);
        }
        for item in wanted.as_array().into_iter().flatten() {
            let step = holders.iter().flat_map(|(_, set)| steps(set)).find(|step| is_keyed_by(item, step));
            let twin = step.and_then(|step| held.as_array()?.iter().find(|twin| is_keyed_by(twin, step)));
            step.zip(twin).into_iter().for_each(|(step, twin)| descend(step, item, twin));
        }
    }

    /// For a field that is owned as a whole, and differs from ours.
    fn judge(&mut self, path: &FieldPath, wanted: &Value, held: &Value, holders: &[Holder<'_>]) {
        let kind = kind_of(self.manifest);
        let names = Vec::from_iter(path.names());
        let is_controller =
            |entry: &Value| !is_ours(entry, self.manager) && !is_deployer(entry.text("manager"), self.manager);
        // A person who has put a key into our empty Secret has the only copy.
        let is_depositor = |entry: &Value| {
            // What a client-side apply wrote before we took over was the manifest's earlier version.
            let has_taken_over = entries(self.live).iter().any(|ours| is_apply_by(ours, self.manager));
            let is_by_hand = is_manual(entry.text("manager"), entry.text("operation") == "Update");
            kind.is_secret()
                && names.first() == Some(&"data")
                && is_by_hand
                && (has_taken_over || !is_ours(entry, self.manager))
        };
        if !holders.iter().all(|(entry, _)| is_controller(entry) || is_depositor(entry)) {
            return;
        }
        let is_selector = names == SERVICE_SELECTOR && is_steered(self.manifest, held);
        if is_selector || (is_open(&kind, &names, wanted) && is_contained(wanted, held)) {
            let digest = digest(&names, wanted);
            if self.live.annotation(LISTS).is_none_or(|sent| sent.contains(&digest)) {
                self.yielded.push(path.clone());
                self.digests.push(digest);
            }
        } else if wanted == "" {
            self.yielded.push(path.clone());
        }
    }
}

/// The keys of a live Secret whose values an apply of `manifest` would change or remove.
pub fn overwritten_keys(manifest: &Value, live: &Value, manager: &str) -> Vec<String> {
    let after = super::predict(&beside_others(Cow::Borrowed(manifest), live, manager), live, manager, None);
    let overwritten = live.entries("data").filter(|(key, value)| *value != "" && after["data"][key] != **value);
    overwritten.map(|(key, _)| key.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widget(spec: Value) -> Value {
        json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
    }

    /// The spec that is sent for `next`, after we have sent `first` and `manager` has changed its field to `theirs`.
    fn sent(first: Value, manager: &str, theirs: Value, next: Value) -> Value {
        let mut live = beside_others(Cow::Owned(widget(json!({"field": first}))), &Value::Null, "ci").into_owned();
        live["spec"]["field"] = theirs;
        live["metadata"]["managedFields"] =
            json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {"f:field": {}}}}]);
        beside_others(Cow::Owned(widget(json!({"field": next}))), &live, "ci")["spec"]["field"].clone()
    }

    #[test]
    fn a_field_yields_only_to_a_controller_that_has_added_to_what_we_still_send() {
        for (first, manager, theirs, next, yields) in [
            (json!([1]), "platform", json!([1, 2]), json!([1]), true),
            (json!([{"a": 1}]), "platform", json!([{"b": 2}, {"a": 1, "c": 3}]), json!([{"a": 1}]), true),
            (json!([]), "platform", json!([2]), json!([]), true),
            (json!(""), "platform", json!("filled"), json!(""), true),
            (json!([1, 3]), "platform", json!([1, 3, 2]), json!([1]), false),
            (json!([1]), "platform", json!([1, 2]), json!([]), false),
            (json!([1]), "platform", json!([2]), json!([1]), false),
            (json!("ours"), "platform", json!("theirs"), json!("ours"), false),
            (json!([1]), "kubectl-edit", json!([1, 2]), json!([1]), false),
            (json!(""), "helm", json!("old"), json!(""), false),
        ] {
            let expected = if yields { Value::Null } else { next.clone() };
            assert_eq!(sent(first.clone(), manager, theirs, next), expected, "{first} {manager}");
        }
    }
}
