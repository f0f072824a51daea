//! Turns what `kubectl apply` takes into what a server-side apply takes, with the same meaning.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::snapshot::{strip_generated_selector, strip_server_fields};
use crate::model::catalog::is_custom_group;
use crate::model::json::{self, Json};
use crate::model::object::{ObjectId, RBAC_GROUP};

/// A field that cannot be sent: its path, and what is wrong with it.
pub type BadField = (Vec<String>, String);

pub fn prepare(id: &ObjectId, body: &mut Value) -> Result<(), BadField> {
    let is_custom = is_custom_group(&id.group);
    // A custom kind without a status subresource stores the status that its author wrote.
    let is_export = body.has("metadata.uid") || body.has("metadata.resourceVersion");
    if let Some(object) = body.as_object_mut().filter(|_| !is_custom || is_export) {
        object.remove("status");
    }
    drop_nulls(body);
    strip_server_fields(body);
    if id.namespace.is_empty() {
        json::remove(body, "metadata", "namespace");
    } else {
        body["metadata"]["namespace"] = id.namespace.as_str().into();
    }
    if !is_custom && !id.is_crd() {
        drop_blanks(body, "");
    }
    match id.group_kind() {
        ("", "Secret") => fold_string_data(body)?,
        ("batch", "Job") => strip_generated_selector(body),
        // The controller manager fills in the rules of an aggregated role.
        (RBAC_GROUP, "ClusterRole") if body.has("aggregationRule") && body.items("rules").is_empty() => {
            body.as_object_mut().map(|role| role.remove("rules"));
        }
        _ => {}
    }
    Ok(())
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Templates leave these empty to mean "unset". Applied, they would claim a field that the cluster fills in.
fn drop_blanks(value: &mut Value, key: &str) {
    let blanks: &[&str] = match key {
        "ports" => &["protocol", "targetPort"],
        "containers" | "initContainers" => &["imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy"],
        "strategy" | "updateStrategy" => &["type"],
        "httpGet" => &["path", "scheme"],
        "clientConfig" => &["caBundle"],
        "roleRef" | "subjects" => &["apiGroup"],
        "spec" => &[
            "caBundle",
            "clusterIP",
            "concurrencyPolicy",
            "dnsPolicy",
            "externalTrafficPolicy",
            "nodeName",
            "podManagementPolicy",
            "restartPolicy",
            "schedulerName",
            "sessionAffinity",
            "type",
            "volumeName",
        ],
        _ => &[],
    };
    match value {
        Value::Object(map) => {
            map.retain(|name, value| value != "" || !blanks.contains(&name.as_str()));
            map.iter_mut().for_each(|(key, value)| drop_blanks(value, key));
        }
        Value::Array(list) => list.iter_mut().for_each(|value| drop_blanks(value, key)),
        _ => {}
    }
}

/// The server does not track `stringData`, so a key removed from it would stay.
fn fold_string_data(secret: &mut Value) -> Result<(), BadField> {
    for field in ["data", "stringData"] {
        if secret.has(field) && !secret[field].is_object() {
            return Err((vec![field.into()], format!("{field} must be a map of strings")));
        }
        if let Some((key, _)) = secret.entries(field).find(|(_, value)| !value.is_string()) {
            return Err((
                vec![field.into(), key.clone()],
                format!("{field}.{key} must be a string; put its value in quotes"),
            ));
        }
    }
    // Go's decoder skips line breaks, and the server stores the value without them.
    for value in
        json::at_mut(secret, "data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut())
    {
        *value = value.as_str().unwrap_or_default().replace(['\r', '\n'], "").into();
    }
    if let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|secret| secret.remove("stringData")) {
        for (key, value) in plain {
            secret["data"][key] = STANDARD.encode(value.as_str().unwrap_or_default()).into();
        }
    }
    Ok(())
}
