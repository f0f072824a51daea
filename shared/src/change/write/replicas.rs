//! Leaves to others what is theirs, such as the number of replicas to an autoscaler.

use std::borrow::Cow;

use serde_json::Value;

use super::Writer;
use crate::change::Change;
use crate::cluster::store::{Blocked, View};
use crate::model::catalog;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::rules::fields;
use crate::rules::order;

fn owners(live: &Value) -> impl Iterator<Item = &Value> {
    fields::managers_of(live, &["spec", "replicas"])
}

fn was_scaled_by_a_controller(live: &Value) -> bool {
    owners(live).any(|entry| entry.text("subresource") == "scale" && !fields::is_kubectl(entry.text("manager")))
}

/// KEDA scales to zero and back itself, beside the autoscaler that it makes.
fn wakes_from_zero(autoscaler: &Value) -> bool {
    let is_kedas = |object: &Value| object.text("kind") == "ScaledObject";
    is_kedas(autoscaler) || autoscaler.controller().is_some_and(is_kedas) || autoscaler.at("spec.minReplicas") == 0
}

impl<'a> Writer<'a> {
    /// What is sent to a live object.
    pub(in crate::change) async fn body_for(&self, live: &Value) -> Result<Cow<'a, Value>, Failure> {
        Ok(fields::beside_others(self.with_replicas(live).await?, live, self.manager))
    }

    /// The manifest, with an autoscaled workload's replicas left as they are.
    async fn with_replicas(&self, live: &Value) -> Result<Cow<'a, Value>, Failure> {
        let mut body: Cow<'a, Value> = Cow::Borrowed(&self.item.body);
        let (wanted, current) = (body.at("spec.replicas"), live.at("spec.replicas"));
        let is_owned = owners(live).any(|entry| fields::is_ours(entry, self.manager));
        let would_touch = if wanted.is_null() { is_owned } else { wanted != current || !is_owned };
        // An autoscaler leaves alone a workload that someone else has scaled to zero, so it would stay there.
        let is_switched_off = *current == 0 && wanted.is_number() && !was_scaled_by_a_controller(live);
        let has_replicas = current.is_number() && body["spec"].is_object();
        let is_theirs = async || {
            let change = self.change;
            if is_switched_off {
                change.is_woken_by_autoscaler(self.at).await
            } else {
                change.is_autoscaled(self.at).await
            }
        };
        if has_replicas && would_touch && is_theirs().await? {
            if is_owned {
                // Omitting a field that only we own would reset it to 1.
                body.to_mut()["spec"]["replicas"] = current.clone();
            } else {
                json::remove(body.to_mut(), "spec", "replicas");
            }
        }
        Ok(body)
    }
}

impl Change<'_> {
    pub(in crate::change) async fn is_autoscaled(&self, at: usize) -> Result<bool, Failure> {
        Ok(self.plan.relations[at].is_autoscaled || self.has_live_autoscaler(at, |_| true).await?)
    }

    async fn is_woken_by_autoscaler(&self, at: usize) -> Result<bool, Failure> {
        let id = &self.items[at].id;
        let wakes_it = |item: &Item| {
            item.role == Role::Apply
                && item.id.namespace == id.namespace
                && wakes_from_zero(&item.body)
                && order::scale_target(&item.body) == (&id.kind, &id.name)
        };
        Ok(self.items.iter().any(wakes_it) || self.has_live_autoscaler(at, wakes_from_zero).await?)
    }

    async fn has_live_autoscaler(&self, at: usize, counts: fn(&Value) -> bool) -> Result<bool, Failure> {
        let Item { resource, id, .. } = &self.items[at];
        let scales_it =
            |autoscaler: &Value| order::scale_target(autoscaler) == (&id.kind, &id.name) && counts(autoscaler);
        let found = self.store.read(|view: &View<'_>| {
            match Blocked::unless_forbidden(view.all(&catalog::built_in("HorizontalPodAutoscaler"), &id.namespace))? {
                // Most autoscalers are named for their workload, which saves a search.
                Some(all) => Ok(all.named(&id.namespace, &id.name).is_some_and(|namesake| scales_it(&namesake))
                    || all.objects().iter().any(|autoscaler| scales_it(autoscaler))),
                // Where RBAC hides autoscalers, their traces have to do.
                None => Ok(self.store.peek(resource, id).is_some_and(|live| was_scaled_by_a_controller(&live))),
            }
        });
        Ok(found.await?)
    }
}
