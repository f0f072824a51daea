//! Whether an earlier step of a run could change the server's mind about a write that it refuses now.
//!
//! A wrong yes only leaves the refusal to the object's own turn. A wrong no would stop a good release.

use std::collections::HashSet;

use crate::model::api_error::ApiError;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::ChangeRule;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::workload::pod_specs;

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

/// What stands behind the cluster's webhooks and admission policies.
#[derive(Debug, Default)]
pub struct Admission {
    /// The webhooks' Services, the workloads behind those, and what the workloads use.
    pub backends: HashSet<ObjectId>,
    /// The policies' parameters, by kind and name. An empty name means any.
    pub parameters: HashSet<(String, String)>,
    /// RBAC hides some of it, so anything that goes earlier might be a part.
    pub is_hidden: bool,
}

/// A write that the run is yet to make.
pub struct Pending<'a> {
    pub item: &'a Item,
    /// It changes or removes something that exists.
    pub exists: bool,
    /// It is in an earlier stage, phase or wave than the refused object, or that depends on it.
    pub is_earlier: bool,
}

/// `error` is `None` for a refusal that only a change to the live object can lift: a conflict, an immutable field.
pub fn could_cure(other: &Pending<'_>, refused: &Item, error: Option<&ApiError>, admission: &Admission) -> bool {
    let (id, own) = (&other.item.id, &refused.id);
    if error.is_some_and(|error| is_beyond_cure(refused, error)) {
        return false;
    }
    let is_definition = id.is_crd() && refused.namespace_and_crd().any(|holder| holder == *id);
    if is_definition || (other.is_earlier && (id == own || acts_on_the_cluster(other.item))) {
        return true;
    }
    let Some(error) = error else { return false };
    let is_neighbour = id.namespace == own.namespace;
    let sets_terms = id.group == ADMISSION_GROUP
        || (id.is_namespace() && id.name == own.namespace)
        // Admission reads the classes of claims, Pods and Ingresses, also the default ones that nothing names.
        || (id.kind.ends_with("Class") && id.namespace.is_empty())
        || (is_neighbour && matches!(id.group_kind(), ("", "ResourceQuota" | "LimitRange")));
    if error.lacks_permission() || error.escalates_rights() {
        id.group == RBAC_GROUP
    } else if error.is_held_by_another() {
        sets_terms || (other.exists && (is_neighbour || id.kind == own.kind))
    } else if error.is_denial() {
        let as_parameter = [id.name.clone(), String::new()].map(|name| (id.kind.clone(), name));
        sets_terms
            || admission.backends.contains(id)
            || as_parameter.iter().any(|parameter| admission.parameters.contains(parameter))
            // Policy engines keep their rules in custom resources.
            || (other.is_earlier && (admission.is_hidden || other.item.resource.is_custom()))
            // A webhook may have looked another object up, and then names it.
            || (id.name != own.name && error.denial_names(&id.name))
    } else if error.is_invalid() {
        id.kind == "LimitRange" || (id.group == ADMISSION_GROUP && id.kind.starts_with("Mutating"))
    } else {
        sets_terms || error.misses(&id.name)
    }
}

/// Whether the user's own order puts one item before another.
pub fn goes_before(first: &Item, then: &Item) -> bool {
    let follows = |rule: &ChangeRule, other: &Item| other.marks.change_groups.contains(&rule.group);
    let position = |item: &Item| (item.timing, item.marks.wave);
    let are_hooks_in_turn = first.is_hook() && then.is_hook() && first.id.name < then.id.name;
    position(first) < position(then)
        || (position(first) == position(then) && are_hooks_in_turn)
        || then.marks.depends_on.contains(&first.id)
        || then.marks.change_rules.iter().any(|rule| !rule.goes_first && follows(rule, first))
        || first.marks.change_rules.iter().any(|rule| rule.goes_first && follows(rule, then))
}

/// Nothing teaches a built-in kind a new field.
pub fn is_beyond_cure(refused: &Item, error: &ApiError) -> bool {
    !refused.resource.is_custom() && error.is_malformed()
}

/// A Job or Pod with an account of its own may install definitions, patch webhooks or delete what is in the way.
pub fn acts_on_the_cluster(item: &Item) -> bool {
    (item.id.is_job() || item.id.is_pod()) && has_account(item)
}

pub fn has_account(item: &Item) -> bool {
    pod_specs(&item.id, &item.body).iter().any(|spec| spec.has("serviceAccountName") || spec.has("serviceAccount"))
}
