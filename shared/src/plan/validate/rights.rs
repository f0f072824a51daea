//! Finds every right that a run lacks at once, without a dry run for each object.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::cluster::{Api, Request};
use crate::inventory::history;
use crate::model::catalog::Resource;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::RBAC_GROUP;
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

/// Whether writing an item may give the user more rights. An operator may do that for a new Namespace.
fn may_grant(item: &Item, exists: bool, user: Option<&str>) -> bool {
    let may_be_user = |subject: &Value| {
        let namespace = subject["namespace"].as_str().unwrap_or(&item.id.namespace);
        let account = format!("system:serviceaccount:{namespace}:{}", subject.text("name"));
        subject["kind"] != "ServiceAccount" || user.is_none_or(|user| user == account)
    };
    let is_role = item.id.group == RBAC_GROUP && item.id.kind.ends_with("Role");
    item.id.is_namespace()
        || item.body.items("subjects").iter().any(may_be_user)
        || (is_role && exists)
        || (item.id.group != RBAC_GROUP && cure::acts_on_the_cluster(item))
}

/// Refuses the creations for which the user lacks a right, unless the run itself may bring it.
pub async fn refuse_missing_rights(api: &Api, plan: &mut Plan) {
    let needed = BTreeSet::from_iter(plan.entries().flat_map(|(item, entry)| rights_for(item, entry)));
    if needed.is_empty() || is_unrestricted(api).await {
        return;
    }
    let user = history::user(api).await;
    if plan.entries().any(|(item, entry)| entry.writes() && may_grant(item, entry.before.is_some(), user.as_deref())) {
        return;
    }
    let answers = join_all(needed.iter().map(|right| is_denied(api, right))).await;
    let denied =
        BTreeSet::from_iter(needed.iter().zip(answers).filter(|(_, is_denied)| *is_denied).map(|(right, _)| right));
    let entries = plan.steps_mut().flat_map(|steps| steps.items.iter().zip(&mut steps.entries));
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
