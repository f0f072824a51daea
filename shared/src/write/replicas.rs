//! Leaves to others what is theirs, such as the number of replicas to an autoscaler.

use std::borrow::Cow;

use serde_json::Value;

use crate::cluster::store::{Blocked, Store, View};
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::{self, Json};
use crate::model::object::ObjectId;
use crate::rules::{fields, order};

fn owners(live: &Value) -> impl Iterator<Item = &Value> {
    fields::managers_of(live, &["spec", "replicas"])
}

fn was_scaled_by_a_controller(live: &Value) -> bool {
    owners(live).any(|entry| entry.text("subresource") == "scale" && !fields::is_kubectl(entry.text("manager")))
}

pub fn is_autoscaler(id: &ObjectId) -> bool {
    matches!(id.kind.as_str(), "HorizontalPodAutoscaler" | "ScaledObject")
}

pub fn scales(autoscaler: &Value, workload: &ObjectId) -> bool {
    autoscaler.namespace() == workload.namespace && order::scale_target(autoscaler) == (&workload.kind, &workload.name)
}

/// KEDA scales to zero and back itself, beside the autoscaler that it makes.
fn wakes_from_zero(autoscaler: &Value) -> bool {
    let is_kedas = |object: &Value| object.text("kind") == "ScaledObject";
    is_kedas(autoscaler) || autoscaler.controller().is_some_and(is_kedas) || autoscaler.at("spec.minReplicas") == 0
}

/// What is sent to a live object. With `is_scaled`, its replicas are left as they are.
pub fn body_for<'a>(item: &'a Item, live: &Value, manager: &str, is_scaled: bool) -> Cow<'a, Value> {
    let mut body = Cow::Borrowed(&*item.body);
    if is_scaled && owners(live).any(|entry| fields::is_ours(entry, manager)) {
        // Omitting a field that only we own would reset it to 1.
        body.to_mut()["spec"]["replicas"] = live.at("spec.replicas").clone();
    } else if is_scaled {
        json::remove(body.to_mut(), "spec", "replicas");
    }
    fields::beside_others(body, live, manager)
}

/// Whether the manifest would touch replicas that are an autoscaler's. `planned` has the autoscalers of the input.
pub async fn is_left_to_autoscaler(
    store: &Store,
    item: &Item,
    live: &Value,
    planned: &[&Item],
    manager: &str,
) -> Result<bool, Why> {
    let wanted = item.body.at("spec.replicas");
    let current = live.at("spec.replicas");
    let is_owned = owners(live).any(|entry| fields::is_ours(entry, manager));
    let would_touch = if wanted.is_null() { is_owned } else { wanted != current || !is_owned };
    if !(current.is_number() && item.body["spec"].is_object() && would_touch) {
        return Ok(false);
    }
    // Most autoscalers leave alone a workload that someone else has scaled to zero, so it would stay there.
    let is_switched_off = *current == 0 && wanted.is_number() && !was_scaled_by_a_controller(live);
    has_autoscaler(store, item, planned, if is_switched_off { wakes_from_zero } else { |_| true }).await
}

pub async fn is_autoscaled(store: &Store, item: &Item, planned: &[&Item]) -> Result<bool, Why> {
    has_autoscaler(store, item, planned, |_| true).await
}

async fn has_autoscaler(
    store: &Store,
    item: &Item,
    planned: &[&Item],
    counts: fn(&Value) -> bool,
) -> Result<bool, Why> {
    let Item { resource, id, .. } = item;
    let scales_it = |autoscaler: &Value| scales(autoscaler, id) && counts(autoscaler);
    if planned.iter().any(|autoscaler| scales_it(&autoscaler.body)) {
        return Ok(true);
    }
    let look = |view: &View<'_>| match Blocked::unless_forbidden(
        view.all(&built_in("HorizontalPodAutoscaler"), &id.namespace),
    )? {
        // Most autoscalers are named for their workload, which saves a search.
        Some(all) => Ok(all.named(&id.namespace, &id.name).is_some_and(|namesake| scales_it(&namesake))
            || all.objects().iter().any(|autoscaler| scales_it(autoscaler))),
        // Where RBAC hides autoscalers, their traces have to do.
        None => Ok(store.peek(resource, id).is_some_and(|live| was_scaled_by_a_controller(&live))),
    };
    store.read(look).await
}
