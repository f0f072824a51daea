//! Webhooks and APIServices: their backends, and what they intercept.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::explicit::Position;
use super::graph::{Builder, Step, Strength};
use super::index::Index;
use super::operators::writers_of;
use super::references::named_by;
use crate::model::catalog::{Resource, built_in};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::workload::{pod_specs, template, visit};

pub fn is_webhook_configuration(id: &ObjectId) -> bool {
    id.group == "admissionregistration.k8s.io" && id.kind.ends_with("WebhookConfiguration")
}

pub fn is_api_service(id: &ObjectId) -> bool {
    id.group_kind() == ("apiregistration.k8s.io", "APIService")
}

/// The Services that the API server calls because of `item`.
pub fn called_services(item: &Item) -> Vec<ObjectId> {
    let references = if is_webhook_configuration(&item.id) {
        item.body.items("webhooks").iter().map(|webhook| webhook.at("clientConfig.service")).collect()
    } else if is_api_service(&item.id) {
        vec![item.body.at("spec.service")]
    } else if item.id.is_crd() {
        vec![item.body.at("spec.conversion.webhook.clientConfig.service")]
    } else {
        Vec::new()
    };
    let services = references.into_iter().filter(|service| service.is_object());
    services.map(|service| ObjectId::new("", "Service", service.text("namespace"), service.text("name"))).collect()
}

/// The Services, and the workloads behind them, that the input has for `item`.
pub fn backend(index: &Index<'_>, item: &Item) -> (BTreeSet<usize>, BTreeSet<usize>) {
    let services: BTreeSet<usize> = called_services(item).iter().filter_map(|id| index.find(id)).collect();
    let workloads: BTreeSet<usize> = services.iter().flat_map(|&service| index.backends(service).to_vec()).collect();
    (services, workloads)
}

pub fn add_edges(builder: &mut Builder, index: &Index<'_>, positions: &[Position]) {
    for (at, item) in index.iter().filter(|(_, item)| item.role == Role::Apply) {
        let (services, workloads) = backend(index, item);
        let is_webhook = is_webhook_configuration(&item.id);
        if services.is_empty() && !is_webhook {
            continue;
        }
        let mut order = |first: Step, then: Step, strength: Strength, reason: &'static str| {
            if first.item().zip(then.item()).is_none_or(|(first, then)| positions[first] <= positions[then]) {
                builder.edge(first, then, strength, reason);
            }
        };
        let helpers = helpers(index, item, &workloads);
        // A CRD is of use before its conversion webhook runs, and the operator behind that may need it to start.
        if !item.id.is_crd() {
            for &part in services.iter().chain(&workloads).chain(&helpers) {
                order(Step::Apply(part), Step::Apply(at), Strength::Inferred, "its backend");
            }
        }
        if is_webhook && workloads.iter().any(|&workload| could_block(index, item, &index.items[workload])) {
            // A backend that waits for someone to patch this configuration is never ready without it.
            let is_patched = helpers.iter().any(|&helper| index.items[helper].id.is_job())
                || !writers_of(index, &item.resource).is_empty();
            for &part in workloads.iter().chain(helpers.iter().filter(|&&helper| index.items[helper].id.is_job())) {
                let first = if is_patched { Step::AwaitStarted(part) } else { Step::AwaitReady(part) };
                order(first, Step::Apply(at), Strength::Inferred, "it would intercept its own backend");
            }
        }
        let is_own = |other: usize| {
            other == at || services.contains(&other) || workloads.contains(&other) || helpers.contains(&other)
        };
        let callers: Vec<usize> = index
            .iter()
            .filter(|(other, _)| !is_own(*other) && positions[*other] >= positions[at])
            .filter(|(_, other)| other.role == Role::Apply && goes_through(index, item, other))
            .map(|(other, _)| other)
            .collect();
        if callers.is_empty() {
            continue;
        }
        let answers = Step::Barrier(format!("{} is in place and its backend is ready", item.id.short()));
        order(Step::Apply(at), answers.clone(), Strength::Inferred, "");
        for &workload in workloads.iter().filter(|&&workload| positions[workload] <= positions[at]) {
            order(Step::AwaitReady(workload), answers.clone(), Strength::Inferred, "");
        }
        for caller in callers {
            order(answers.clone(), Step::Apply(caller), Strength::Preferred, "its webhook");
        }
    }
}

fn goes_through(index: &Index<'_>, gate: &Item, other: &Item) -> bool {
    if gate.id.is_crd() {
        return other.resource.is_custom() && other.resource.qualified_plural() == gate.id.name;
    }
    !is_webhook_configuration(&other.id)
        && gate.body.items("webhooks").iter().any(|webhook| catches(index, webhook, other))
}

/// Whether a webhook, or the scope of an admission policy, takes in an item or its Pods.
pub(super) fn catches(index: &Index<'_>, scope: &Value, item: &Item) -> bool {
    let pod = template(&item.id, &item.body).unwrap_or(&Value::Null);
    let by_its_pods = || intercepts(scope, &built_in("Pod"), pod) && !pod_specs(&item.id, &item.body).is_empty();
    (intercepts(scope, &item.resource, &item.body) || by_its_pods())
        && covers_namespace(index, scope, &item.id.namespace)
}

/// Whether, once in place, a configuration could keep the controllers from bringing `workload` up.
fn could_block(index: &Index<'_>, configuration: &Item, workload: &Item) -> bool {
    let pod = template(&workload.id, &workload.body).unwrap_or(&Value::Null);
    let kinds = [
        "Pod",
        "ReplicaSet",
        "ControllerRevision",
        "EndpointSlice",
        "PersistentVolumeClaim",
        "Secret",
        "ConfigMap",
        "Lease",
    ];
    configuration.body.items("webhooks").iter().any(|webhook| {
        webhook.text("failurePolicy") != "Ignore"
            && covers_namespace(index, webhook, &workload.id.namespace)
            && (kinds.iter().any(|kind| intercepts(webhook, &built_in(kind), pod))
                || certificates(index, workload)
                    .any(|at| intercepts(webhook, &index.items[at].resource, &index.items[at].body)))
    })
}

fn intercepts(webhook: &Value, resource: &Resource, object: &Value) -> bool {
    let by_rule = webhook.items("rules").iter().chain(webhook.items("resourceRules")).any(|rule| {
        let has = |key: &str, wanted: &[&str]| rule.texts(key).any(|word| word == "*" || wanted.contains(&word));
        has("operations", &["CREATE", "UPDATE"])
            && has("apiGroups", &[&resource.group])
            && has("resources", &[&resource.plural, "*/*"])
    });
    by_rule && Selector::from_label_selector(&webhook["objectSelector"]).matches(object.at("metadata.labels"))
}

/// Of a namespace that is not in the input we know only the name, so any other label might match.
fn covers_namespace(index: &Index<'_>, webhook: &Value, namespace: &str) -> bool {
    const NAME_LABEL: &str = "kubernetes.io/metadata.name";
    let selector = &webhook["namespaceSelector"];
    if namespace.is_empty() || selector.is_null() {
        return true;
    }
    let known = index.find(&ObjectId::of_namespace(namespace)).map(|at| index.items[at].body.at("metadata.labels"));
    let mut labels = known.filter(|labels| labels.is_object()).cloned().unwrap_or_else(|| json!({}));
    labels[NAME_LABEL] = namespace.into();
    if known.is_some() {
        return Selector::from_label_selector(selector).matches(&labels);
    }
    let by_name: Vec<&Value> =
        selector.items("matchExpressions").iter().filter(|term| term.text("key") == NAME_LABEL).collect();
    selector["matchLabels"][NAME_LABEL].as_str().is_none_or(|name| name == namespace)
        && Selector::from_label_selector(&json!({"matchExpressions": by_name})).matches(&labels)
}

/// What a workload mounts that the input does not have, so that something must make it.
fn missing_mounts(index: &Index<'_>, workload: &Item) -> Vec<ObjectId> {
    let is_missing = |id: &ObjectId| matches!(id.kind.as_str(), "Secret" | "ConfigMap") && index.find(id).is_none();
    named_by(workload).into_iter().filter(is_missing).collect()
}

/// The custom resources that name a Secret which a workload lacks, and so presumably make it.
fn certificates<'a>(index: &'a Index<'_>, workload: &'a Item) -> impl Iterator<Item = usize> + 'a {
    let missing = missing_mounts(index, workload);
    let neighbours =
        index.iter().filter(|(_, other)| other.resource.is_custom() && other.id.namespace == workload.id.namespace);
    let makers = neighbours.filter(move |(_, other)| {
        let mut names_one = missing.iter().any(|id| id.name == other.id.name);
        visit(&other.body["spec"], "", &mut |_, value| names_one |= missing.iter().any(|id| *value == id.name));
        names_one
    });
    makers.map(|(at, _)| at)
}

/// What a backend may wait for: its certificate, and the Jobs beside it that make one or patch the configuration.
fn helpers(index: &Index<'_>, gate: &Item, workloads: &BTreeSet<usize>) -> BTreeSet<usize> {
    let lacks_bundle =
        gate.body.items("webhooks").iter().any(|webhook| webhook.text("clientConfig.caBundle").is_empty());
    let mut helpers: BTreeSet<usize> =
        writers_of(index, &gate.resource).into_iter().filter(|&at| index.items[at].id.is_job()).collect();
    for workload in workloads.iter().map(|&at| &index.items[at]) {
        helpers.extend(certificates(index, workload));
        if lacks_bundle || !missing_mounts(index, workload).is_empty() {
            let jobs =
                index.iter().filter(|(_, other)| other.id.is_job() && other.id.namespace == workload.id.namespace);
            helpers.extend(jobs.map(|(at, _)| at));
        }
    }
    helpers.retain(|&at| index.items[at].role == Role::Apply);
    helpers
}
