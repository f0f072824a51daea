//! Says what keeps an object from going.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::store::{View, user_of};
use crate::model::catalog::{Resource, built_in};
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::text::{IN_PASSING, first_few};
use crate::removal::Dependent;

/// Kubernetes' own finalizers, which every healthy deletion of their kind passes through.
const ROUTINE_FINALIZERS: [&str; 6] = [
    "orphan",
    "foregroundDeletion",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "batch.kubernetes.io/job-tracking",
    "customresourcecleanup.apiextensions.k8s.io",
];

pub(super) fn on_object<'v>(view: &'v View<'v>, id: &ObjectId, object: &Value) -> Why {
    if !object.is_terminating() {
        let owner = object
            .owners()
            .first()
            .map(|owner| format!("; it goes when its owner, {} {}, does", owner.text("kind"), owner.text("name")));
        return Why::new(Reason::NotDeleted, format!("nobody has asked to delete it{}", owner.unwrap_or_default()));
    }
    let finalizers: Vec<&str> = object.texts("metadata.finalizers").collect();
    let by_finalizers = match finalizers[..] {
        [] => None,
        [only] => Some(format!("the finalizer {only} holds it")),
        _ => Some(format!("the finalizers {} hold it", finalizers.join(", "))),
    };
    let specific = match id.group_kind() {
        ("", "Pod") => grace_period(view, object),
        ("", "PersistentVolumeClaim") => claim_users(view, id),
        ("", "PersistentVolume") if object.text("status.phase") == "Bound" => {
            let claim = object.at("spec.claimRef");
            Some(Why::new(
                Reason::InUse,
                format!("it is bound to the claim {} in namespace {}", claim.text("name"), claim.text("namespace")),
            ))
        }
        ("", "Namespace") => namespace_contents(object),
        _ if id.is_crd() => instances(view, object),
        _ => None,
    };
    let is_routine = finalizers.iter().all(|name| ROUTINE_FINALIZERS.contains(name));
    match (specific, by_finalizers) {
        (Some(why), Some(finalizers)) => Why { message: format!("{}; {finalizers}", why.message), ..why },
        (Some(why), None) => why,
        (None, Some(finalizers)) => Why::new(if is_routine { Reason::Deleting } else { Reason::Finalizer }, finalizers),
        (None, None) => Why::new(Reason::Deleting, "it is being deleted"),
    }
}

pub(super) fn on_dependents<'v>(view: &'v View<'v>, dependents: &[Dependent]) -> Option<Why> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    dependents.iter().for_each(|(id, _)| *counts.entry(&id.kind).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(kind, count)| format!("{count} {kind}{}", if *count == 1 { "" } else { "s" })).collect();
    // The one most likely to be stuck speaks for the rest.
    let (id, object) = dependents
        .iter()
        .max_by_key(|(id, object)| (object.is_terminating(), object.has("metadata.finalizers"), id))?;
    let hold = if object.is_terminating() {
        on_object(view, id, object).message
    } else {
        "the garbage collector has not deleted it yet".into()
    };
    Some(Why::new(Reason::DependentsRemain, format!("{} left; {}: {hold}", counts.join(" and "), id.short())))
}

fn grace_period(view: &View<'_>, pod: &Value) -> Option<Why> {
    let period = pod.number("metadata.deletionGracePeriodSeconds");
    let left = pod.time("metadata.deletionTimestamp")?.duration_since(jiff::Timestamp::now()).as_secs();
    if period == 0 {
        return None;
    }
    if left < 0 {
        return Some(Why::new(
            Reason::GracePeriodOver,
            format!("its grace period of {period}s is over, but its node has not confirmed that it stopped"),
        ));
    }
    view.recheck_at(Instant::now() + Duration::from_secs(1));
    Some(Why::new(
        Reason::GracePeriod,
        format!("it is stopping, with {}s of its {period}s grace period left", left.min(period)),
    ))
}

/// The Pods that mount a claim, if we may know.
fn claim_users<'v>(view: &'v View<'v>, claim: &ObjectId) -> Option<Why> {
    let pods = view.all(&built_in("Pod"), &claim.namespace).ok()?.related(&user_of(&claim.name));
    let users = pods.iter().map(|pod| format!("pod/{}", pod.name()));
    (!pods.is_empty()).then(|| Why::new(Reason::InUse, format!("it is used by {}", first_few(users, IN_PASSING))))
}

/// Shortens `Some resources are remaining: pods. has 2 resource instances, …` and its twin about finalizers.
fn condense(condition: &Value) -> String {
    let message = condition.text("message");
    let (heading, separator) = match condition.text("type") {
        "NamespaceContentRemaining" => ("it still holds", " has "),
        "NamespaceFinalizersRemaining" => ("finalizers in it:", " in "),
        _ => return message.into(),
    };
    let entry = |entry: &str| {
        let (name, count) = entry.strip_suffix(" resource instances")?.split_once(separator)?;
        Some(format!("{} ({count})", name.trim_end_matches('.')))
    };
    let entries: Option<Vec<String>> =
        message.split_once(": ").and_then(|(_, list)| list.split(", ").map(entry).collect());
    entries.map_or_else(|| message.into(), |entries| format!("{heading} {}", entries.join(", ")))
}

fn namespace_contents(namespace: &Value) -> Option<Why> {
    let holds = namespace.items("status.conditions").iter().filter(|condition| condition.text("status") == "True");
    let mut messages: Vec<String> = holds.map(condense).collect();
    let Some(failure) = namespace.condition_with("NamespaceDeletionDiscoveryFailure", "True") else {
        return (!messages.is_empty()).then(|| Why::new(Reason::ContentRemains, messages.join("; ")));
    };
    // `… server APIs: metrics.k8s.io/v1beta1: stale GroupVersion discovery: …`
    let mut services: Vec<String> = (failure.text("message").split([' ', ',', ':']))
        .filter_map(|word| word.split_once('/').filter(|(_, version)| version.starts_with('v')))
        .map(|(group, version)| format!("{version}.{group}"))
        .collect();
    services.dedup();
    if !services.is_empty() {
        messages.retain(|message| message != failure.text("message"));
        messages.insert(
            0,
            format!(
                "the APIService {} is unavailable, so its contents cannot be checked",
                first_few(services, IN_PASSING)
            ),
        );
    }
    Some(Why::new(Reason::APIServiceUnavailable, messages.join("; ")))
}

fn instances<'v>(view: &'v View<'v>, crd: &Value) -> Option<Why> {
    let resource = Rc::new(Resource::defined_by(crd).next()?);
    let objects = view.metadata(&resource, "").ok()?.objects();
    let describe = |object: &Rc<Value>| {
        let finalizers: Vec<&str> = object.texts("metadata.finalizers").collect();
        let held =
            if finalizers.is_empty() { String::new() } else { format!(" (finalizer {})", finalizers.join(", ")) };
        format!("{}{held}", resource.id(object.namespace(), object.name()))
    };
    let names = objects.iter().map(describe);
    (!objects.is_empty())
        .then(|| Why::new(Reason::ContentRemains, format!("it still has {}", first_few(names, IN_PASSING))))
}
