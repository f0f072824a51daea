//! Which workloads of the input act on a kind, judged by the rights that the input gives them.

use std::collections::HashSet;

use serde_json::Value;

use super::index::Index;
use super::references::role_of;
use crate::model::catalog::Resource;
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::workload::{pod_references, template};

pub fn writers_of(index: &Index<'_>, resource: &Resource) -> Vec<usize> {
    writers_by(index, resource, true)
}

/// The same without those that may write anything at all, as a deployment tool may.
pub fn dedicated_writers_of(index: &Index<'_>, resource: &Resource) -> Vec<usize> {
    writers_by(index, resource, false)
}

fn writers_by(index: &Index<'_>, resource: &Resource, counts_any_group: bool) -> Vec<usize> {
    let allows = |rule: &Value| {
        let has = |key: &str, wanted: &[&str]| rule.texts(key).any(|word| word == "*" || wanted.contains(&word));
        rule.texts("apiGroups").any(|group| group == resource.group || (group == "*" && counts_any_group))
            && has("resources", &[&resource.plural, &format!("{}/status", resource.plural)])
            && has("verbs", &["update", "patch"])
    };
    let mut accounts = HashSet::new();
    for (_, binding) in index.iter().filter(|(_, item)| item.id.group == RBAC_GROUP && item.body.has("roleRef")) {
        let role = role_of(binding);
        let rules: &[Value] = index.find(&role).map_or(&[], |role| index.items[role].body.items("rules"));
        if (role.name == "cluster-admin" && counts_any_group) || rules.iter().any(allows) {
            accounts.extend(binding.body.items("subjects").iter().map(|subject| {
                let namespace = subject["namespace"].as_str().unwrap_or(&binding.id.namespace);
                ObjectId::new("", subject.text("kind"), namespace, subject.text("name"))
            }));
        }
    }
    if accounts.is_empty() {
        return Vec::new();
    }
    let runs_as_one = |template: &Value, namespace: &str| {
        pod_references(&template["spec"], namespace).iter().any(|reference| accounts.contains(reference))
    };
    let writers = index.iter().filter(|(_, item)| {
        template(&item.id, &item.body).is_some_and(|pod_template| runs_as_one(pod_template, &item.id.namespace))
    });
    writers.map(|(at, _)| at).collect()
}
