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

/// The objects of a namespace that go by a Pod's labels.
#[derive(Clone, Copy)]
pub struct Selecting<'a> {
    /// `None` if they cannot be read.
    pub services: Option<&'a [Value]>,
    pub budgets: &'a [Value],
}

/// The labels that an object's selector names, in either of its two forms.
fn selected_keys(object: &Value) -> impl Iterator<Item = &str> {
    let selector = object.at("spec.selector");
    let exact = object.entries("spec.selector").chain(selector.entries("matchLabels")).map(|(key, _)| key.as_str());
    exact.chain(selector.items("matchExpressions").iter().map(|expression| expression.text("key")))
}

/// The template's labels, less those by which its workload, a Service or a disruption budget would select the Pod. The
/// rest stay, since policies and injectors go by them.
pub(super) fn of_pod(source: &Value, template: &Value, selecting: Selecting<'_>, is_task: bool) -> Map<String, Value> {
    let Some(services) = selecting.services.or(is_task.then_some(&[])) else { return Map::new() };
    let mut labels = unclaimed(&template["metadata"]);
    let services = services.iter().map(|service| (service, Selector::from_labels(service.at("spec.selector"))));
    // A budget that covers a task's Pods is meant for them.
    let budgets = selecting.budgets.iter().filter(|_| !is_task);
    let budgets = budgets.map(|budget| (budget, Selector::from_label_selector(budget.at("spec.selector"))));
    labels.retain(|label, _| selected_keys(source).all(|key| key != label));
    for (object, selector) in services.chain(budgets) {
        if selector.matches(&labels.clone().into()) {
            labels.retain(|label, _| selected_keys(object).all(|key| key != label));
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
