//! The labels that a one-off Pod may keep, so that nobody takes it for their own.

use serde_json::{Map, Value};

use crate::model::json::Json;
use crate::model::selector::Selector;
use crate::model::workload::{is_controllers_label, visit};

/// The labels by which sets and releases know what is theirs. One that ends in a slash is a prefix.
const CLAIMS: [&str; 7] = [
    "applyset.kubernetes.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "argocd.argoproj.io/",
    "app.kubernetes.io/managed-by",
    "heritage",
];

pub(super) fn unclaimed(metadata: &Value) -> Map<String, Value> {
    let is_claim =
        |key: &str| CLAIMS.iter().any(|claim| key == *claim || (claim.ends_with('/') && key.starts_with(claim)));
    metadata
        .entries("labels")
        .filter(|(key, _)| !is_claim(key) && !is_controllers_label(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// The template's labels, less those by which its workload or a Service would select the Pod. The rest stay, since
/// policies and injectors go by them. `services` is `None` if they cannot be read.
pub(super) fn of_pod(
    source: &Value,
    template: &Value,
    services: Option<&[Value]>,
    is_task: bool,
) -> Map<String, Value> {
    let Some(services) = services.or(is_task.then_some(&[])) else { return Map::new() };
    let mut labels = unclaimed(&template["metadata"]);
    let own = source.at("spec.selector");
    let expressions = own.items("matchExpressions").iter().map(|expression| expression.text("key"));
    for key in source
        .entries("spec.selector")
        .chain(own.entries("matchLabels"))
        .map(|(key, _)| key.as_str())
        .chain(expressions)
    {
        labels.remove(key);
    }
    for service in services {
        if Selector::from_labels(service.at("spec.selector")).matches(&labels.clone().into()) {
            labels.retain(|key, _| service.at("spec.selector")[key].is_null());
        }
    }
    labels
}

/// The names of the NetworkPolicies that speak of Pods with the `old` labels, and would not of one with the `new`.
pub fn lost_policies<'a>(policies: &'a [Value], old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a str> {
    let is_lost = move |policy: &&Value| {
        let mut is_lost = false;
        visit(&policy["spec"], "", &mut |key, value| {
            let selector = (key == "podSelector").then(|| Selector::from_label_selector(value));
            is_lost |= selector.is_some_and(|selector| selector.matches(old) && !selector.matches(new));
        });
        is_lost
    };
    policies.iter().filter(is_lost).map(Json::name)
}
