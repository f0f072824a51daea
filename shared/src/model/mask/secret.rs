//! What of a Secret is known to be harmless. All the rest counts as its values, since a slip can put them anywhere.

use serde_json::{Map, Value};

use super::{Veil, spelling, text};
use crate::model::json::Json;
use crate::model::object::CRD_KIND;

const METADATA: [&str; 12] = [
    "name",
    "generateName",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
];

/// The annotations that order, keep or describe. Any other may hold a copy of a value, in any encoding.
const HARMLESS_ANNOTATIONS: [&str; 14] = [
    "kubectl-lifecycle/",
    "helm.sh/",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "config.kubernetes.io/",
    "client.lifecycle.config.k8s.io/",
    "cert-manager.io/",
    "kubernetes.io/service-account.",
    "kapp.k14s.io/change-",
    "kapp.k14s.io/versioned",
    "kapp.k14s.io/num-versions",
    "kapp.k14s.io/update-strategy",
    "kapp.k14s.io/delete-strategy",
];

/// A Secret's manifest, at any depth. A mere reference to one has no metadata and no data.
pub fn is_secret(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return false };
    let text = |key: &str| fields.get(key).and_then(Value::as_str).unwrap_or_default();
    let is_content =
        |key: &String| ["metadata", "data", "stringdata"].iter().any(|word| key.eq_ignore_ascii_case(word));
    text("kind").eq_ignore_ascii_case("Secret") && !text("apiVersion").contains('.') && fields.keys().any(is_content)
}

/// Replaces all that is not harmless. The names of keys stay, so that a diff can tell which of them change.
pub fn hide(secret: &mut Value, place: &str, veil: &mut Veil<'_>) {
    let is_reference = !secret.has("metadata");
    each_field(secret, place, veil, &mut |key, value, place, veil| match key {
        "apiVersion" | "kind" | "type" if is_word(value) => {}
        "name" | "namespace" if is_reference && is_word(value) => {}
        "immutable" if value.is_boolean() => {}
        "metadata" => hide_metadata(value, place, veil),
        _ => hide_all(value, place, veil),
    });
}

fn hide_metadata(metadata: &mut Value, place: &str, veil: &mut Veil<'_>) {
    each_field(metadata, place, veil, &mut |key, value, place, veil| match key {
        "labels" => hide_unless(value, place, veil, |key, value| is_word(value) && !text::names_credential(key)),
        "annotations" => hide_unless(value, place, veil, |key, value| {
            value.is_string() && HARMLESS_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix))
        }),
        _ if METADATA.contains(&key) && !value.is_object() => {}
        _ => hide_all(value, place, veil),
    });
}

fn hide_unless(map: &mut Value, place: &str, veil: &mut Veil<'_>, is_harmless: fn(&str, &Value) -> bool) {
    each_field(map, place, veil, &mut |key, value, place, veil| {
        if !is_harmless(key, value) {
            hide_all(value, place, veil);
        }
    });
}

pub fn hide_all(value: &mut Value, place: &str, veil: &mut Veil<'_>) {
    each_field(value, place, veil, &mut |_, value, place, veil| hide_all(value, place, veil));
}

type Treat<'a> = dyn FnMut(&str, &mut Value, &str, &mut Veil<'_>) + 'a;

/// Treats each field of a map. What is no map is hidden whole, and so is a key such as `password:hunter2`.
fn each_field(map: &mut Value, place: &str, veil: &mut Veil<'_>, treat: &mut Treat<'_>) {
    match map {
        Value::Null => {}
        Value::Object(fields) => {
            let mut shown = Map::new();
            for (key, mut value) in std::mem::take(fields) {
                let key = if is_name(&key) { key } else { veil(place, &key.into()) };
                treat(&key, &mut value, &format!("{place}/{key}"), veil);
                shown.insert(key, value);
            }
            *fields = shown;
        }
        other => *other = veil(place, other).into(),
    }
}

fn is_name(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._/".contains(letter))
}

fn is_word(value: &Value) -> bool {
    value.as_str().is_some_and(is_name)
}

/// One value of a Secret, as its manifest spells it.
pub struct Entry {
    pub key: String,
    pub text: String,
}

/// The values of `object` if it is a Secret, and of every Secret inside it.
pub fn entries_within(object: &Value) -> Vec<Entry> {
    let mut found = Vec::new();
    // A CRD is large, and only describes.
    if object.text("kind") != CRD_KIND {
        search(object, &mut found);
    }
    found
}

fn search(value: &Value, found: &mut Vec<Entry>) {
    match value {
        _ if is_secret(value) => found.extend(entries(value)),
        Value::Object(fields) => fields.values().for_each(|field| search(field, found)),
        Value::Array(items) => items.iter().for_each(|item| search(item, found)),
        Value::String(text) => text::quoted_secrets(text).iter().for_each(|quoted| found.extend(entries(quoted))),
        _ => {}
    }
}

/// The values of a Secret, wherever they have slipped to. A label or an annotation is hidden only in case.
pub fn entries(secret: &Value) -> Vec<Entry> {
    let mut found = Vec::new();
    hide(&mut secret.clone(), "", &mut |place, piece| {
        let is_remark =
            |(map, key): (&str, &Value)| place.strip_prefix(map).is_some_and(|name| key.get(name).is_some());
        let remarks = ["/metadata/labels/", "/metadata/annotations/"]
            .map(|map| (map, secret.pointer(map.trim_end_matches('/')).unwrap_or(&Value::Null)));
        if !remarks.into_iter().any(is_remark) {
            let key = place.rsplit('/').next().unwrap_or_default();
            found.extend(spelling::of_scalars(piece).into_iter().map(|text| Entry { key: key.into(), text }));
        }
        String::new()
    });
    found
}
