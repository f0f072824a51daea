//! Tells a refusal of the change itself from every other refusal. Only the former can be a reason to delete.

use serde_json::Value;

use crate::model::api_error::{ApiError, Cause};
use crate::model::catalog::built_in;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::quantity;
use crate::rules::fields;
use crate::write::Target;

/// A change that no update can make.
#[derive(Clone, Debug)]
pub struct ImmutableChange {
    /// Names the field: `spec.template is immutable`.
    pub description: String,
    /// Whether the server refused it, as against ignoring it.
    pub is_refused: bool,
    /// A way out that deletes nothing, if there is one.
    pub remedy: Option<String>,
}

pub async fn immutable_change(
    Target { session, store, item, .. }: Target<'_>,
    error: &ApiError,
) -> Option<ImmutableChange> {
    if error.webhook_says_immutable() {
        return Some(ImmutableChange { description: error.message.clone(), is_refused: true, remedy: None });
    }
    if !error.is_invalid() {
        return None;
    }
    let crd = if item.resource.is_custom() {
        session
            .api
            .get(&built_in("CustomResourceDefinition"), "", &item.resource.qualified_plural())
            .await
            .ok()
            .flatten()
    } else {
        None
    };
    let is_immutable = |cause: &&Cause| match &crd {
        Some(crd) => breaks_transition_rule(crd, &item.resource.version, cause),
        None => cause.is_immutable(),
    };
    let live = store.peek(&item.resource, &item.id).unwrap_or_default();
    let sizes = ["spec.resources.requests.storage", "status.capacity.storage"].map(|path| live.text(path));
    let size = sizes.into_iter().max_by_key(|size| quantity::parse(size)).unwrap_or_default();
    let describe = |cause: &Cause| match item.id.group_kind() {
        _ if cause.is_shrinking() => format!("a claim cannot shrink, and this one has grown to {size}"),
        ("apps", "StatefulSet") | ("", "Pod" | "PersistentVolumeClaim") if cause.field == "spec" => {
            format!("{} is immutable", changed_fields(&item.id, &item.body, &live))
        }
        _ if crd.is_some() => {
            format!("{} is immutable ({})", cause.field.replace("<nil>", "the object"), cause.verdict())
        }
        _ => format!("{} is immutable", cause.field),
    };
    let mut descriptions: Vec<String> = error.causes.iter().filter(is_immutable).map(describe).collect();
    descriptions.dedup();
    let only_shrinks = error.causes.iter().all(Cause::is_shrinking);
    let remedy = only_shrinks.then(|| format!("Set spec.resources.requests.storage to {size} in the manifest."));
    (!descriptions.is_empty()).then(|| ImmutableChange {
        description: descriptions.join(", "),
        is_refused: true,
        remedy,
    })
}

/// The server says only `spec` for some kinds, so we look for the fields ourselves.
fn changed_fields(id: &ObjectId, manifest: &Value, live: &Value) -> String {
    fn is_within(wanted: &Value, held: &Value) -> bool {
        match (wanted, held) {
            (Value::Object(fields), _) => fields.iter().all(|(key, value)| is_within(value, &held[key])),
            (Value::Array(wanted), Value::Array(held)) => {
                wanted.len() <= held.len() && wanted.iter().zip(held).all(|(a, b)| is_within(a, b))
            }
            _ => wanted == held,
        }
    }
    let mutable: &[&str] = match id.kind.as_str() {
        "StatefulSet" => &[
            "replicas",
            "ordinals",
            "template",
            "updateStrategy",
            "persistentVolumeClaimRetentionPolicy",
            "minReadySeconds",
        ],
        "Pod" => &["activeDeadlineSeconds", "tolerations"],
        _ => &["resources"],
    };
    let changed = manifest
        .entries("spec")
        .filter(|(key, value)| !mutable.contains(&key.as_str()) && !is_within(value, &live["spec"][key]));
    let names: Vec<String> = changed.map(|(key, _)| format!("spec.{key}")).collect();
    if names.is_empty() { "spec".into() } else { names.join(" and ") }
}

/// Whether a CEL rule that compares with `oldSelf`, on the way to the refused field, is the one that spoke.
fn breaks_transition_rule(crd: &Value, version: &str, cause: &Cause) -> bool {
    let version = crd.items("spec.versions").iter().find(|entry| entry.text("name") == version);
    let mut schemas: Vec<&Value> = version.map(|entry| entry.at("schema.openAPIV3Schema")).into_iter().collect();
    for part in cause.field.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
        let Some(&schema) = schemas.last() else { break };
        match [&schema["properties"][part], &schema["items"], &schema["additionalProperties"]]
            .into_iter()
            .find(|candidate| candidate.is_object())
        {
            Some(inner) => schemas.push(inner),
            None => break,
        }
    }
    schemas.iter().flat_map(|schema| schema.items("x-kubernetes-validations")).any(|rule| {
        let text = rule["message"].as_str().unwrap_or_else(|| rule.text("rule"));
        rule.text("rule").contains("oldSelf") && (rule.has("messageExpression") || cause.quotes(text))
    })
}

/// A change that the server accepts and ignores: a headless Service stays headless when `clusterIP` is left out.
pub fn silent_change(id: &ObjectId, manifest: &Value, live: &Value, manager: &str) -> Option<ImmutableChange> {
    let wants_address = !manifest.has("spec.clusterIP")
        && !manifest.has("spec.clusterIPs")
        && manifest.text("spec.type") != "ExternalName";
    let is_ours = || fields::managers_of(live, &["spec", "clusterIP"]).all(|entry| fields::is_ours(entry, manager));
    (id.group_kind() == ("", "Service") && live.text("spec.clusterIP") == "None" && wants_address && is_ours()).then(
        || ImmutableChange {
            description: "spec.clusterIP is immutable, and the live Service is headless".into(),
            is_refused: false,
            remedy: None,
        },
    )
}
