//! Marks that order objects: waves, dependencies and kapp's change rules.

use serde_json::Value;

use super::{BadMark, Doubts, WAVE, comma_list, mark};
use crate::model::json::Json;
use crate::model::object::{CRD_GROUP, CRD_KIND, ObjectId, RBAC_GROUP, split_api_version};

const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Upsert,
    Delete,
}

/// `upsert after deleting GROUP`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeRule {
    pub own: Operation,
    pub goes_first: bool,
    pub theirs: Operation,
    pub group: String,
}

pub(super) fn wave(object: &Value, doubts: &mut Doubts) -> Result<i64, BadMark> {
    let read = |key: &str| {
        let number = |value: &str| value.parse().map_err(|_| BadMark::expected(key, value, "a whole number"));
        mark(object, key).map(number).transpose()
    };
    let theirs = ["argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"].map(|key| doubts.ignore(read(key)).flatten());
    Ok(read(WAVE)?.into_iter().chain(theirs.into_iter().flatten()).next().unwrap_or_default())
}

pub(super) fn depends_on(object: &Value, doubts: &mut Doubts) -> Vec<ObjectId> {
    let parse = |reference: &str| {
        let parts: Vec<&str> = reference.split('/').collect();
        match parts[..] {
            _ if parts[1..].contains(&"") => None,
            [group, kind, name] => Some(ObjectId::new(group, kind, "", name)),
            [group, "namespaces", namespace, kind, name] => Some(ObjectId::new(group, kind, namespace, name)),
            _ => None,
        }
    };
    let forms = "group/Kind/name or group/namespaces/NAMESPACE/Kind/name";
    let references = comma_list(object, DEPENDS_ON);
    references
        .filter_map(|text| doubts.ignore(parse(text).ok_or_else(|| BadMark::expected(DEPENDS_ON, text, forms))))
        .collect()
}

/// kapp repeats a mark by adding `.suffix` to its key.
fn repeated<'a>(object: &'a Value, stem: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    object.entries("metadata.annotations").filter_map(move |(key, value)| {
        let suffix = key.strip_prefix(stem)?;
        (suffix.is_empty() || suffix.starts_with('.')).then_some((key.as_str(), value.as_str()?))
    })
}

fn fill_placeholders(group: &str, object: &Value) -> String {
    let placeholders = [
        ("{api-group}", split_api_version(object.text("apiVersion")).0),
        ("{kind}", object.text("kind")),
        ("{name}", object.name()),
        ("{namespace}", object.namespace()),
        ("{crd-kind}", object.text("spec.names.kind")),
        ("{crd-group}", object.text("spec.group")),
    ];
    placeholders.iter().fold(group.trim().to_owned(), |group, (placeholder, value)| group.replace(placeholder, value))
}

pub(super) fn change_groups(object: &Value) -> Vec<String> {
    let built_in = built_in_groups(object).iter().map(|group| format!("change-groups.kapp.k14s.io/{group}"));
    let marked = repeated(object, "kapp.k14s.io/change-group").map(|(_, group)| group.to_owned());
    let fill =
        |group: String| if group.contains('{') { fill_placeholders(&group, object) } else { group.trim().to_owned() };
    built_in.chain(marked).map(fill).collect()
}

/// The groups that kapp puts an object in by its kind, which rules may name.
fn built_in_groups(object: &Value) -> &'static [&'static str] {
    match (split_api_version(object.text("apiVersion")).0, object.text("kind")) {
        (CRD_GROUP, CRD_KIND) => &["crds", "crds-{crd-group}-{crd-kind}"],
        ("", "Namespace") => &["namespaces", "namespaces-{name}"],
        ("storage.k8s.io", "StorageClass") => &["storage-class"],
        ("", "PersistentVolume" | "PersistentVolumeClaim") => &["storage"],
        (RBAC_GROUP, "Role" | "ClusterRole") => &["rbac", "rbac-roles"],
        (RBAC_GROUP, "RoleBinding" | "ClusterRoleBinding") => &["rbac", "rbac-role-bindings"],
        ("", "ServiceAccount") => &["pod-related", "serviceaccount"],
        ("", "ConfigMap" | "Secret" | "LimitRange" | "ResourceQuota")
        | ("networking.k8s.io", "NetworkPolicy")
        | ("scheduling.k8s.io", "PriorityClass") => &["pod-related"],
        ("kappctrl.k14s.io", "App") => &["kapp-controller-app"],
        ("packaging.carvel.dev", "PackageInstall") => &["kapp-controller-packageinstall"],
        _ => &[],
    }
}

pub(super) fn change_rules(object: &Value, doubts: &mut Doubts) -> Vec<ChangeRule> {
    let parse = |text: &str| {
        let words: Vec<&str> = text.split_whitespace().collect();
        let [own @ ("upsert" | "delete"), order @ ("before" | "after"), theirs @ ("upserting" | "deleting"), group] =
            words[..]
        else {
            return None;
        };
        let change = |word: &str| if word.starts_with("upsert") { Operation::Upsert } else { Operation::Delete };
        let group = fill_placeholders(group, object);
        Some(ChangeRule { own: change(own), goes_first: order == "before", theirs: change(theirs), group })
    };
    let form = "upsert|delete before|after upserting|deleting GROUP";
    let rules = repeated(object, "kapp.k14s.io/change-rule");
    rules
        .filter_map(|(key, text)| doubts.ignore(parse(text).ok_or_else(|| BadMark::expected(key, text, form))))
        .collect()
}
