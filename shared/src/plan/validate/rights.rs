//! Finds every right that a run lacks at once, without a dry run for each object.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use crate::cluster::{Api, Request};
use crate::model::catalog::Resource;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::plan::{Action, Entry, Plan, Proof};
use crate::rules::cure;

/// A verb on a kind in a namespace, and perhaps on one name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    verb: &'static str,
    group: String,
    plural: String,
    namespace: String,
    name: String,
}

/// What cannot be asked counts as allowed, and is found out at its turn.
async fn is_denied(api: &Api, Right { verb, group, plural, namespace, name }: &Right) -> bool {
    let reviews = Resource {
        group: "authorization.k8s.io".into(),
        version: "v1".into(),
        kind: "SelfSubjectAccessReview".into(),
        plural: "selfsubjectaccessreviews".into(),
        namespaced: false,
    };
    let attributes = json!({"verb": verb, "group": group, "resource": plural, "namespace": namespace, "name": name});
    let question =
        json!({"apiVersion": reviews.api_version(), "kind": reviews.kind, "spec": {"resourceAttributes": attributes}});
    let request = Request::create(&reviews, &reviews.id("", "self"), &question, "kubectl-lifecycle");
    let answer = api.json(&request.dry_run().patience(Some(Duration::ZERO))).await;
    answer.is_ok_and(|answer| answer.at("status.allowed") == false)
}

/// Whether the user may do anything, which one question settles.
async fn is_unrestricted(api: &Api) -> bool {
    let all = Right { verb: "*", group: "*".into(), plural: "*".into(), namespace: String::new(), name: String::new() };
    !is_denied(api, &all).await
}

fn rights_for(item: &Item, entry: &Entry) -> Vec<Right> {
    let verbs: &[&'static str] = match entry.action {
        _ if entry.is_validated() || entry.refusal().is_some() => &[],
        Action::Create if item.has_generated_name() || item.marks.create_only => &["create"],
        Action::Create => &["create", "patch"],
        _ => &[],
    };
    let Item { resource, id, .. } = item;
    let right = |&verb| Right {
        verb,
        group: id.group.clone(),
        plural: resource.plural.clone(),
        namespace: id.namespace.clone(),
        name: String::new(),
    };
    verbs.iter().map(right).collect()
}

/// Refuses the creations for which the user lacks a right, unless the run itself may bring it.
pub async fn refuse_missing_rights(api: &Api, plan: &mut Plan) {
    let may_grant = |(item, entry): (&Item, &Entry)| {
        let binds_others = item.body.items("subjects").iter().any(|subject| subject["kind"] != "ServiceAccount");
        entry.writes() && (item.id.is_namespace() || binds_others || cure::acts_on_the_cluster(item))
    };
    let needed = BTreeSet::from_iter(plan.entries().flat_map(|(item, entry)| rights_for(item, entry)));
    if needed.is_empty() || plan.entries().any(may_grant) || is_unrestricted(api).await {
        return;
    }
    let answers = join_all(needed.iter().map(|right| is_denied(api, right))).await;
    let denied =
        BTreeSet::from_iter(needed.iter().zip(answers).filter(|(_, is_denied)| *is_denied).map(|(right, _)| right));
    let entries = plan
        .steps_mut()
        .filter(|steps| steps.chart.is_none())
        .flat_map(|steps| steps.items.iter().zip(&mut steps.entries));
    let checks = entries.map(async |(item, entry)| {
        let mut lacking = Vec::new();
        for right in rights_for(item, entry).into_iter().filter(|right| denied.contains(right)) {
            // A role may allow it for this very name.
            if is_denied(api, &Right { name: item.id.name.clone(), ..right.clone() }).await {
                lacking.push(right.verb);
            }
        }
        if !lacking.is_empty() {
            let place = if item.id.namespace.is_empty() { "the cluster" } else { "its namespace" };
            let message = format!(
                "it is forbidden: you may not {} {} in {place}",
                lacking.join(" or "),
                item.resource.qualified_plural()
            );
            entry.proof = Proof::Refused(Failure::new(Reason::Refused, message));
        }
    });
    join_all(checks).await;
}
