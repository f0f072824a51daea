//! Admission policies: their parameters, and what they judge.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::admission::catches;
use super::explicit::Position;
use super::graph::{Builder, Step, Strength};
use super::index::Index;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::{ObjectId, split_api_version};
use crate::model::selector::Selector;

const GROUP: &str = "admissionregistration.k8s.io";

fn is_policy(id: &ObjectId) -> bool {
    id.group == GROUP && id.kind.ends_with("AdmissionPolicy")
}

fn is_binding(id: &ObjectId) -> bool {
    id.group == GROUP && id.kind.ends_with("AdmissionPolicyBinding")
}

fn policy_of<'a>(index: &Index<'a>, binding: &Item) -> Option<&'a Item> {
    let id = ObjectId::new(GROUP, binding.id.kind.strip_suffix("Binding")?, "", binding.body.text("spec.policyName"));
    index.find(&id).map(|at| &index.items[at])
}

fn is_parameter_kind(policy: &Item, group: &str, kind: &str) -> bool {
    let wanted = policy.body.at("spec.paramKind");
    split_api_version(wanted.text("apiVersion")).0 == group && wanted.text("kind") == kind
}

/// The items that a binding's `paramRef` means. Without its policy, their kind is not known, and a name must do.
pub fn parameters(index: &Index<'_>, binding: &Item) -> Vec<usize> {
    let reference = binding.body.at("spec.paramRef");
    if !is_binding(&binding.id) || reference.is_null() {
        return Vec::new();
    }
    let (policy, selector) = (policy_of(index, binding), Selector::from_label_selector(&reference["selector"]));
    let (namespace, name) = (reference.text("namespace"), reference.text("name"));
    let is_meant = |Item { id, body, .. }: &Item| {
        let is_chosen = if name.is_empty() { selector.matches(body.at("metadata.labels")) } else { id.name == name };
        is_chosen
            // Without a namespace, the parameter is looked for beside each object that is judged.
            && (namespace.is_empty() || id.namespace == namespace)
            && policy.map_or(!name.is_empty() && id.group != GROUP, |it| is_parameter_kind(it, &id.group, &id.kind))
    };
    index.iter().filter(|(_, item)| is_meant(item)).map(|(at, _)| at).collect()
}

/// The policies of a run, all taken together.
#[derive(Default)]
pub struct Policies {
    /// Policies, bindings and parameters.
    pub parts: Vec<usize>,
    pub judged: Vec<usize>,
}

impl Policies {
    pub fn find(index: &Index<'_>) -> Self {
        let applied = || index.iter().filter(|(_, item)| item.role == Role::Apply);
        let (mut parts, mut scopes) = (BTreeSet::new(), Vec::new());
        for (at, item) in applied().filter(|(_, item)| is_policy(&item.id) || is_binding(&item.id)) {
            parts.insert(at);
            parts.extend(parameters(index, item).into_iter().filter(|&other| index.items[other].role == Role::Apply));
            // A binding can only narrow what its policy judges.
            if is_policy(&item.id) {
                scopes.push(item.body.at("spec.matchConstraints").clone());
            } else if policy_of(index, item).is_none() {
                let mut scope =
                    item.body["spec"].get("matchResources").filter(|it| it.is_object()).cloned().unwrap_or_default();
                if scope.items("resourceRules").is_empty() {
                    scope["resourceRules"] = json!([{"operations": ["*"], "apiGroups": ["*"], "resources": ["*"]}]);
                }
                scopes.push(scope);
            }
        }
        let is_judged = |(at, item): &(usize, &Item)| {
            !parts.contains(at) && item.id.group != GROUP && scopes.iter().any(|scope| catches(index, scope, item))
        };
        let judged = applied().filter(is_judged).map(|(at, _)| at).collect();
        Self { parts: parts.into_iter().collect(), judged }
    }

    /// A binding follows its parameters as it does anything that it names.
    pub fn add_edges(&self, builder: &mut Builder, index: &Index<'_>, positions: &[Position]) {
        for &policy in self.parts.iter().filter(|&&at| index.items[at].body.has("spec.paramKind")) {
            let defines_parameter = |(at, crd): &(usize, &Item)| {
                crd.id.is_crd()
                    && positions[*at] <= positions[policy]
                    && is_parameter_kind(
                        &index.items[policy],
                        crd.body.text("spec.group"),
                        crd.body.text("spec.names.kind"),
                    )
            };
            for (crd, _) in index.iter().filter(defines_parameter) {
                builder.edge(Step::AwaitReady(crd), Step::Apply(policy), Strength::Named, "its parameter's definition");
            }
        }
        // Waves order the rest.
        let mut by_position: BTreeMap<Position, (Vec<Step>, Vec<Step>)> = BTreeMap::new();
        self.parts.iter().for_each(|&at| by_position.entry(positions[at]).or_default().0.push(Step::Apply(at)));
        self.judged.iter().for_each(|&at| by_position.entry(positions[at]).or_default().1.push(Step::Apply(at)));
        for (parts, judged) in by_position.values() {
            let goal = || "the admission policies and their parameters exist".into();
            builder.join(parts, judged, goal, Strength::Preferred, "an admission policy judges it");
        }
    }
}
