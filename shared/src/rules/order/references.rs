//! What an object names, and so wants to exist first.

use serde_json::Value;

use super::index::Index;
use super::policies;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::references::{self, Usage};

/// Everything that `item` names, whether or not it is in the input.
pub fn named_by(item: &Item) -> Vec<ObjectId> {
    references::of(&item.id, &item.body).into_iter().map(|reference| reference.target).collect()
}

/// The kind and name of what an autoscaler scales. KEDA's ScaledObject may leave out the kind.
pub fn scale_target(autoscaler: &Value) -> (&str, &str) {
    let target = autoscaler.at("spec.scaleTargetRef");
    (target["kind"].as_str().unwrap_or("Deployment"), target.text("name"))
}

pub fn role_of(binding: &Item) -> ObjectId {
    let kind = binding.body.text("roleRef.kind");
    let namespace = if kind == "Role" { &binding.id.namespace } else { "" };
    ObjectId::new(RBAC_GROUP, kind, namespace, binding.body.text("roleRef.name"))
}

/// The items that `item` names.
pub fn referenced(index: &Index<'_>, item: &Item) -> Vec<usize> {
    let named = references::of(&item.id, &item.body).into_iter().filter_map(|reference| {
        let target = &reference.target;
        match reference.usage {
            Usage::Listed => None,
            Usage::ByKind => index.find_by_kind(&target.kind, &target.namespace, &target.name),
            _ => index.find(target),
        }
    });
    named.chain(policies::parameters(index, item)).collect()
}

/// Whether it sets the rules under which its namespace's Pods start.
pub fn is_namespace_policy(id: &ObjectId) -> bool {
    matches!(
        id.group_kind(),
        (RBAC_GROUP, "Role" | "RoleBinding")
            | ("", "LimitRange" | "ResourceQuota")
            | ("networking.k8s.io", "NetworkPolicy")
    )
}

/// The namespaces whose workloads should find `item` in place when they start.
pub fn governed_namespaces(item: &Item) -> Vec<&str> {
    let mut namespaces: Vec<&str> = Vec::new();
    if is_namespace_policy(&item.id) {
        namespaces.push(&item.id.namespace);
    }
    if item.id.group == RBAC_GROUP {
        let subjects = item.body.items("subjects").iter().map(|subject| subject.text("namespace"));
        namespaces.extend(subjects.filter(|namespace| !namespace.is_empty()));
    }
    namespaces
}

/// Whether it applies to objects that do not name it.
pub fn is_cluster_default(item: &Item) -> bool {
    let is_default_class = |key: &str| item.body.annotation(key) == Some("true");
    match item.id.kind.as_str() {
        _ if item.resource.is_custom() => false,
        "PriorityClass" => item.body.flag("globalDefault"),
        "StorageClass" => is_default_class("storageclass.kubernetes.io/is-default-class"),
        "IngressClass" => is_default_class("ingressclass.kubernetes.io/is-default-class"),
        _ => false,
    }
}
