//! Finds out what stands behind the cluster's webhooks and policies, once one of them has said no.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::Earlier;
use crate::cluster::{Api, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::references;
use crate::model::selector::Selector;
use crate::model::workload::template;
use crate::rules::cure::{ADMISSION_GROUP, Admission};
use crate::rules::order::admission::called_services;

pub(super) async fn read(api: &Api, own: &[Item], earlier: &Earlier) -> Admission {
    let items = Vec::from_iter(earlier.items().chain(own));
    let (backends, parameters) = tokio::join!(backends(api, &items), parameters(api));
    let is_hidden = backends.is_err() || parameters.is_err();
    Admission { backends: backends.unwrap_or_default(), parameters: parameters.unwrap_or_default(), is_hidden }
}

async fn list(api: &Api, kind: &str) -> Result<Vec<Item>, ApiError> {
    let Some(resource) = api.resource(ADMISSION_GROUP, kind).await? else { return Ok(Vec::new()) };
    let objects = api.list(&resource, &Request::list(&resource, "").patience(Some(patience::PREVIEW))).await?;
    Ok(objects.into_iter().map(|object| Item::of_live(resource.clone(), Rc::new(object))).collect())
}

async fn backends(api: &Api, items: &[&Item]) -> Result<HashSet<ObjectId>, ApiError> {
    let (validating, mutating) =
        tokio::try_join!(list(api, "ValidatingWebhookConfiguration"), list(api, "MutatingWebhookConfiguration"))?;
    let mut backends = HashSet::new();
    for service in validating.iter().chain(&mutating).flat_map(called_services) {
        let neighbours: Vec<_> = items.iter().filter(|item| item.id.namespace == service.namespace).collect();
        if neighbours.is_empty() || !backends.insert(service.clone()) {
            continue;
        }
        let live = api.get(&built_in("Service"), &service.namespace, &service.name).await?.unwrap_or_default();
        let selector = live.has("spec.selector").then(|| Selector::from_labels(live.at("spec.selector")));
        let is_selected =
            |pod: &Value| selector.as_ref().is_some_and(|selector| selector.matches(pod.at("metadata.labels")));
        for workload in neighbours.iter().filter(|item| template(&item.id, &item.body).is_some_and(is_selected)) {
            backends.insert(workload.id.clone());
            backends.extend(
                references::of_pods(&workload.id, &workload.body).into_iter().map(|reference| reference.target),
            );
        }
    }
    Ok(backends)
}

async fn parameters(api: &Api) -> Result<HashSet<(String, String)>, ApiError> {
    let (policies, bindings) =
        tokio::try_join!(list(api, "ValidatingAdmissionPolicy"), list(api, "ValidatingAdmissionPolicyBinding"))?;
    let with_parameters = bindings.iter().map(|binding| &binding.body).filter(|binding| binding.has("spec.paramRef"));
    let parameters = with_parameters.filter_map(|binding| {
        let policy = policies.iter().find(|policy| policy.id.name == binding.text("spec.policyName"))?;
        Some((policy.body.text("spec.paramKind.kind").to_owned(), binding.text("spec.paramRef.name").to_owned()))
    });
    Ok(parameters.collect())
}
