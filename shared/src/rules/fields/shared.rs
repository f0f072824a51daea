//! Fields that a controller has filled in or added to. They are left out of the apply, so that they stay as they are.
//!
//! A list is one field to the server, and goes to whoever wrote it last. That their list contains ours does not show
//! that we have taken nothing out of it since, so an annotation holds a digest of each such field as we last sent it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::applied::is_applied;
use super::owners::{entries, is_deployer, is_manual, is_ours};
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

/// A controller that steers a Service's traffic adds a label to its selector, or the suffix `-primary` to one.
pub fn is_steered(manifest: &Value, selector: &Value) -> bool {
    let extends = |(key, ours): (&String, &Value)| {
        let rest = selector[key].as_str().zip(ours.as_str()).and_then(|(theirs, ours)| theirs.strip_prefix(ours));
        matches!(rest, Some("" | "-primary"))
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
        (("", "Service"), ["spec", "selector"]) => true,
        (("", "Secret"), ["data", _]) => value == "",
        (("admissionregistration.k8s.io", _), [.., "namespaceSelector" | "objectSelector"]) => true,
        _ => false,
    }
}

/// Whether a later manifest could take something out of a field and leave the rest contained in the live one.
fn is_worth_a_digest(names: &[&str], value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.len() > usize::from(names == SERVICE_SELECTOR),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// `item` is the name of the list item that the field is in, such as one webhook of several.
fn digest(names: &[&str], item: &str, value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    format!("{:.8x}", Sha256::digest(format!("{}/{item}/{value}", names.join("/"))))
}

/// The digests of a manifest's open fields.
#[derive(Default)]
struct Digests {
    all: BTreeSet<String>,
    are_needed: bool,
}

impl Digests {
    fn add<'a>(&mut self, kind: &ObjectId, value: &'a Value, names: &mut Vec<&'a str>, item: &str) {
        match value {
            _ if is_open(kind, names, value) => {
                self.all.insert(digest(names, item, value));
                self.are_needed |= is_worth_a_digest(names, value);
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(kind, item, names, item.text("name"))),
            Value::Object(fields) if !kind.is_crd() => {
                for (name, field) in fields {
                    names.push(name);
                    self.add(kind, field, names, item);
                    names.pop();
                }
            }
            _ => {}
        }
    }
}

/// What to send for `manifest`. `live` is null for a new object.
pub fn beside_others<'a>(manifest: Cow<'a, Value>, live: &Value, manager: &str) -> Cow<'a, Value> {
    let mut search = Search { manifest: &manifest, live, manager, omitted: Vec::new(), copied: Vec::new() };
    let holders = Vec::from_iter(entries(live).iter().map(|entry| (entry, &entry["fieldsV1"])));
    search.visit(&FieldPath::default(), "", [&manifest, live], &holders);
    let Search { omitted, copied, .. } = search;
    let mut digests = Digests::default();
    digests.add(&kind_of(&manifest), &manifest, &mut Vec::new(), "");

    let mut body = manifest;
    omitted.iter().for_each(|path| path.remove_with_empty_parents(body.to_mut()));
    copied.iter().for_each(|path| path.copy(live, body.to_mut()));
    if !digests.all.is_empty() && (digests.are_needed || live.annotation(LISTS).is_some()) {
        body.to_mut()["metadata"]["annotations"][LISTS] = Vec::from_iter(digests.all).join(",").into();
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
    omitted: Vec<FieldPath>,
    /// Fields that are ours by now, and so would go if we left them out.
    copied: Vec<FieldPath>,
}

impl Search<'_> {
    fn visit(&mut self, path: &FieldPath, item: &str, [wanted, held]: [&Value; 2], holders: &[Holder<'_>]) {
        if wanted == held || holders.is_empty() {
            return;
        }
        if holders.iter().all(|(_, set)| steps(set).next().is_none()) {
            return self.judge(path, item, [wanted, held], holders);
        }
        let manager = self.manager;
        let others = holders.iter().filter(|(entry, _)| !is_ours(entry, manager));
        let mut descend = |step: &str, item: &str, sides: [&Value; 2]| {
            let inner = Vec::from_iter(holders.iter().filter_map(|(entry, set)| Some((*entry, set.get(step)?))));
            self.visit(&path.child(step), item, sides, &inner);
        };
        for (name, field) in wanted.as_object().into_iter().flatten() {
            descend(&format!("f:{name}"), item, [field, &held[name]]);
        }
        for item in wanted.as_array().into_iter().flatten() {
            let step = others.clone().flat_map(|(_, set)| steps(set)).find(|step| is_keyed_by(item, step));
            let twin = step.and_then(|step| held.as_array()?.iter().find(|twin| is_keyed_by(twin, step)));
            if let Some((step, twin)) = step.zip(twin) {
                descend(step, item.text("name"), [item, twin]);
            }
        }
    }

    /// For a field that is owned as a whole, and differs from ours.
    fn judge(&mut self, path: &FieldPath, item: &str, [wanted, held]: [&Value; 2], holders: &[Holder<'_>]) {
        let kind = kind_of(self.manifest);
        let names = Vec::from_iter(path.names());
        let is_open = is_open(&kind, &names, wanted);
        let has_applied = entries(self.live).iter().any(|entry| is_ours(entry, self.manager));
        let is_held_by_us = holders.iter().any(|(entry, _)| is_ours(entry, self.manager));
        let is_held_by_controllers = holders.iter().all(|(entry, _)| !is_deployer(entry.text("manager"), self.manager));
        // `None` if the object has no digests.
        let was_sent = || self.live.annotation(LISTS).map(|sent| sent.contains(&digest(&names, item, wanted)));
        let yields = match wanted {
            // Whoever has put a key into our empty Secret may have the only copy.
            _ if is_open && kind.is_secret() => was_sent().unwrap_or_else(|| {
                let is_by_hand =
                    |(entry, _): &Holder<'_>| is_manual(entry.text("manager"), entry["operation"] == "Update");
                !is_held_by_us && (holders.iter().all(is_by_hand) || (has_applied && is_held_by_controllers))
            }),
            _ if is_held_by_us || !is_held_by_controllers => false,
            _ if is_open && names == SERVICE_SELECTOR => {
                is_steered(self.manifest, held) && was_sent().unwrap_or(has_applied)
            }
            _ if is_open => is_contained(wanted, held) && was_sent().unwrap_or(has_applied),
            _ => wanted == "" && has_applied,
        };
        match (yields, is_held_by_us) {
            (true, true) => self.copied.push(path.clone()),
            (true, false) => self.omitted.push(path.clone()),
            (false, _) => {}
        }
    }
}

/// The keys of a live Secret whose values an apply of `manifest` would change or remove.
pub fn overwritten_keys(manifest: &Value, live: &Value, manager: &str) -> Vec<String> {
    let after = super::predict(&beside_others(Cow::Borrowed(manifest), live, manager), live, manager);
    let overwritten = live.entries("data").filter(|(key, value)| *value != "" && after["data"][key] != **value);
    overwritten.map(|(key, _)| key.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn widget(spec: Value) -> Value {
        json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
    }

    /// The spec that is sent for `next`, after we have sent `first` and `manager` has changed its field to `theirs`.
    fn sent(first: Value, manager: &str, theirs: Value, next: Value) -> Value {
        let mut live = beside_others(Cow::Owned(widget(json!({"field": first}))), &Value::Null, "ci").into_owned();
        live["spec"]["field"] = theirs;
        live["metadata"]["managedFields"] = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {"f:field": {}}}},
            {"manager": "ci", "operation": "Apply", "fieldsV1": {"f:metadata": {}}}]);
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
