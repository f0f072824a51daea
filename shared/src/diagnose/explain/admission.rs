//! The API server's refusals to create a Pod, reworded without the Pod's random name and the numbers that move.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{between, describe, service};
use crate::diagnose::explanation::{Cause, Component, Explanation};
use crate::diagnose::facts::{Facts, last_seen};
use crate::model::api_error::gist;
use crate::model::api_error::{awaits_controllers, is_denial, refuses_every_such_pod};
use crate::model::json::Json;
use crate::model::reason::Reason;

/// Why one of our own writes is not accepted yet.
pub(super) fn held_write(message: &str, facts: &Facts) -> Explanation {
    if awaits_controllers(message) {
        return Explanation::waits_for(Component::Controllers, message);
    }
    match (webhook_backend(message, facts), between(message, "failed calling webhook \"", "\"")) {
        (Explanation::Found(cause), Some(webhook)) => {
            let message = format!("the webhook {webhook} does not answer, as {}", cause.why.message);
            Cause { log: cause.log, ..Cause::new(Reason::WebhookUnavailable, message, cause.next) }.into()
        }
        (explanation, _) => explanation,
    }
}

/// A failed call quotes the URL, which for a Service is `https://NAME.NAMESPACE.svc:443/…`.
fn webhook_backend(message: &str, facts: &Facts) -> Explanation {
    let host = between(message, "\"https://", ":").filter(|_| message.contains("webhook"));
    let service = host.and_then(|host| host.strip_suffix(".svc")?.split_once('.'));
    service.map_or(Explanation::Clear, |(name, namespace)| service::named(namespace, name, facts))
}

pub(super) fn refusal(message: &str, maker: &Value, facts: &Facts) -> Explanation {
    let namespace = maker.namespace();
    let found = |reason: Reason, cause: String, next: String| {
        let is_hopeless = refuses_every_such_pod(message) || is_denial(message);
        let tried_at = is_hopeless
            .then(|| last_seen(facts.warning(maker, |event| event.text("reason") == "FailedCreate")?))
            .flatten();
        Cause::new(reason, format!("Pods cannot be created: {cause}"), next)
            .hopeless_if(is_hopeless)
            .tried_at(tried_at)
            .into()
    };
    let webhooks = || "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations".to_owned();
    if awaits_controllers(message) {
        Explanation::waits_for(Component::Controllers, maker.uid())
    } else if let Some(quota) = between(message, "exceeded quota: ", ",") {
        let cause = format!(
            "the quota {quota} in namespace {namespace} has no room for more {}",
            limits(quota, message, namespace, facts)
        );
        found(Reason::QuotaExceeded, cause, format!("kubectl describe quota {quota} -n {namespace}"))
    } else if let Some(violation) = between(message, "violates PodSecurity ", "\n") {
        let cause = format!("they violate the Pod Security level {violation}");
        found(Reason::PodSecurityViolation, cause, format!("kubectl get namespace {namespace} --show-labels"))
    } else if let Some(account) = between(message, "serviceaccount \"", "\"").filter(|_| message.ends_with("not found"))
    {
        let cause = format!("the ServiceAccount {account} does not exist in namespace {namespace}");
        found(Reason::ServiceAccountNotFound, cause, format!("kubectl get serviceaccounts -n {namespace}"))
    } else if let Some(webhook) = between(message, "failed calling webhook \"", "\"") {
        let behind = match webhook_backend(message, facts) {
            Explanation::Found(cause) => format!(", as {}", cause.why.message),
            // What follows the URL ends with the gist; addresses and ports come before it.
            _ => format!(": {}", message.rsplit(": ").next().unwrap_or_default()),
        };
        found(Reason::WebhookUnavailable, format!("the webhook {webhook} does not answer{behind}"), webhooks())
    } else if let Some(denial) = between(message, "admission webhook ", "\n") {
        found(Reason::WebhookDenied, format!("the webhook {denial}"), webhooks())
    } else {
        found(Reason::FailedCreate, gist(message).into(), describe(&maker.text("kind").to_lowercase(), maker))
    }
}

/// Every limit of the quota that a Pod has run into, so that workloads that hit different ones still share a cause.
fn limits(quota: &str, message: &str, namespace: &str, facts: &Facts) -> String {
    let all = facts.words.once(format!("limits {namespace} {quota}"), || {
        let events = facts.warnings(namespace).objects().iter().map(|event| event.text("message"));
        let sets = facts.children("ReplicaSet", namespace).objects().iter();
        let conditions = sets.filter_map(|set| Some(set.condition("ReplicaFailure")?.text("message")));
        let refusals = events.chain(conditions).filter(|text| between(text, "exceeded quota: ", ",") == Some(quota));
        Some(Vec::from_iter(BTreeSet::from_iter(refusals.flat_map(limited))).join(","))
    });
    let known = all.iter().flat_map(|all| all.split_terminator(','));
    Vec::from_iter(BTreeSet::from_iter(known.chain(limited(message)))).join(" and ")
}

/// Amounts are left out, as an old event may quote one that has been raised since.
fn limited(refusal: &str) -> impl Iterator<Item = &str> {
    let limits = between(refusal, "limited: ", " ").into_iter().flat_map(|limits| limits.split(','));
    limits.filter_map(|limit| limit.split('=').next())
}
