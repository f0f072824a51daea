//! Whether the keys, accounts and claims that Pods name will be there once the run is over.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use super::outlook::{Outlook, Prospect};
use super::{Surroundings, Verdict};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::reason::Reason;
use crate::model::references::{self, Reference};
use crate::model::text::first_few;
use crate::model::workload::{is_claim_of, visit};
use crate::rules::{cure, fields};

/// The objects outside the plan that could be read. One that is absent has `None`.
pub(super) type Outside = HashMap<ObjectId, Option<Rc<Value>>>;

/// The prefixes of annotations that are known to ask no operator to fill an object in.
const PLAIN_ANNOTATIONS: [&str; 7] = [
    "kubectl-lifecycle/",
    "kubectl.kubernetes.io/",
    "meta.helm.sh/",
    "helm.sh/",
    "argocd.argoproj.io/",
    "kapp.k14s.io/",
    "checksum/",
];

/// A kubelet passes over a volume that no container mounts.
fn is_in_unused_volume(workload: &Value, pointer: &str) -> bool {
    let Some((spec, rest)) = pointer.split_once("/volumes/") else { return false };
    let spec = workload.pointer(spec).unwrap_or(&Value::Null);
    let volume = rest.split('/').next().and_then(|index| spec.items("volumes").get(index.parse::<usize>().ok()?));
    let containers = references::CONTAINER_LISTS.iter().flat_map(|list| spec.items(list));
    let mut uses =
        containers.flat_map(|container| container.items("volumeMounts").iter().chain(container.items("volumeDevices")));
    volume.is_some_and(|volume| uses.all(|mount| mount["name"] != volume["name"]))
}

/// What a workload's Pods cannot start without. Every namespace gets its default account and its CA by itself.
fn needs(workload: &Prospect) -> Vec<Reference> {
    let mut all = workload.after.as_ref().map(|after| references::of_pods(workload.id(), after)).unwrap_or_default();
    all.retain(|Reference { target, pointer, is_optional, .. }| {
        let is_given = pointer.is_none()
            || matches!(
                (target.kind.as_str(), target.name.as_str()),
                ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
            );
        let is_idle = pointer
            .as_ref()
            .zip(workload.after.as_ref())
            .is_some_and(|(pointer, body)| is_in_unused_volume(body, pointer));
        !is_optional && !is_given && !is_idle && target.group.is_empty() && !target.namespace.is_empty()
    });
    all
}

pub(super) async fn read(around: &Surroundings<'_>, outlook: &Outlook) -> Outside {
    let named = outlook.with_new_pods().flat_map(needs).map(|reference| reference.target);
    let reads = BTreeSet::from_iter(named.filter(|id| outlook.get(id).is_none())).into_iter().map(async |id| {
        let live = around.object(&id).await?;
        Some((id, live))
    });
    join_all(reads).await.into_iter().flatten().collect()
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    ["data", "binaryData", "stringData"]
        .into_iter()
        .flat_map(|field| object.entries(field))
        .map(|(key, _)| key.as_str())
}

fn lacking<'a>(reference: &'a Reference, object: &'a Value) -> impl Iterator<Item = &'a String> {
    reference.keys.iter().filter(|wanted| keys(object).all(|key| key != *wanted))
}

/// Whether something of the run may create an object, or add to it.
fn may_write(other: &Prospect, target: &ObjectId) -> bool {
    let Some(body) = other.after.as_deref() else { return false };
    let plural = format!("{}s", target.kind.to_lowercase());
    let grants = |rule: &Value| {
        rule.texts("resources").any(|resource| resource == "*" || resource == plural)
            && rule.texts("verbs").any(|verb| matches!(verb, "*" | "create" | "update" | "patch"))
    };
    // An operator names what it makes after its resource, or as that says.
    let is_named = || {
        let mut is_named = target.name.contains(&other.id().name);
        visit(&body["spec"], "", &mut |_, value| is_named |= *value == target.name);
        is_named
    };
    cure::acts_on_the_cluster(&other.item)
        || (other.id().group == RBAC_GROUP && body.items("rules").iter().any(grants))
        || (other.item.resource.is_custom() && is_named())
        || (target.is_claim() && is_claim_of(body, &target.name))
}

fn maker(outlook: &Outlook, target: &ObjectId) -> Option<String> {
    let named = outlook.all.iter().find(|other| may_write(other, target)).map(|other| other.id().short());
    named.or(outlook.has_unknown_stage.then(|| "another stage".into()))
}

/// Whether an object of the input looks as if someone else is to fill it in.
fn is_filled_by_others(source: &Prospect) -> bool {
    let body = &source.item.body;
    let is_blank = ["data", "binaryData", "stringData"]
        .iter()
        .flat_map(|field| body.entries(field))
        .all(|(_, value)| fields::is_placeholder(value));
    let is_marked = body
        .entries("metadata.annotations")
        .any(|(key, _)| !PLAIN_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
    let has_foreign_keys = source.after.iter().any(|after| keys(after).any(|key| keys(body).all(|own| own != key)));
    is_blank
        || is_marked
        || has_foreign_keys
        || !source.is_read
        || body.text("type") == "kubernetes.io/service-account-token"
}

fn missing_key(key: &str, source: &ObjectId, object: &Value) -> Failure {
    let has =
        if keys(object).next().is_some() { format!(" (it has {})", first_few(keys(object), 5)) } else { String::new() };
    Failure::new(Reason::KeyNotFound, format!("its Pods could not start: {} has no key {key}{has}", source.short()))
}

fn judge_one(outlook: &Outlook, outside: &Outside, workload: &Prospect, reference: &Reference) -> Option<Verdict> {
    let target = &reference.target;
    let Some(source) = outlook.get(target) else {
        let problem = match outside.get(target)? {
            Some(live) => missing_key(lacking(reference, live).next()?, target, live).why.message,
            None => format!("its Pods cannot start until {} exists, and the input does not have it", target.short()),
        };
        return maker(outlook, target).is_none().then_some(Verdict::Warn(problem));
    };
    let after = source.after.as_deref()?;
    let failure = missing_key(lacking(reference, after).next()?, target, after);
    let filler = maker(outlook, target).or(is_filled_by_others(source).then(|| "someone else".into()));
    Some(Verdict::unless(workload.why_harmless().or(filler.map(|who| format!("{who} may yet add it"))), failure))
}

/// Running Pods do not miss a key that the run removes. Their successors will.
fn judge_unchanged(outlook: &Outlook, reference: &Reference) -> Option<Verdict> {
    let source = outlook.get(&reference.target).filter(|source| source.is_written)?;
    let (before, after) = source.before.as_ref().zip(source.after.as_ref())?;
    let key = lacking(reference, after).find(|lost| keys(before).any(|key| key == *lost))?;
    Some(Verdict::Warn(format!("its next Pod will not start, as {} loses the key {key}", source.id().short())))
}

pub(super) fn judge(outlook: &Outlook, outside: &Outside) -> Vec<(ObjectId, Verdict)> {
    let mut verdicts = Vec::new();
    for workload in outlook.with_new_pods() {
        let found =
            needs(workload).into_iter().filter_map(|reference| judge_one(outlook, outside, workload, &reference));
        verdicts.extend(found.map(|verdict| (workload.id().clone(), verdict)));
    }
    let changes_keys =
        |source: &Prospect| source.is_written && source.before.iter().any(|before| keys(before).next().is_some());
    if outlook.all.iter().any(changes_keys) {
        for workload in
            outlook.all.iter().filter(|workload| workload.new_template().is_some() && !workload.has_new_pods())
        {
            let found = needs(workload).into_iter().filter_map(|reference| judge_unchanged(outlook, &reference));
            verdicts.extend(found.map(|verdict| (workload.id().clone(), verdict)));
        }
    }
    verdicts
}
