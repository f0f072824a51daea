//! The order in which objects go: the apply order, reversed.

use std::collections::{HashMap, HashSet};

use super::admission::{backend, called_services, is_api_service, is_webhook_configuration};
use super::explicit::{self, Position};
use super::graph::{Builder, Step, Strength};
use super::index::Index;
use super::references::{governed_namespaces, referenced};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::workload::{is_claim_of, template};

struct Edges<'a> {
    builder: &'a mut Builder,
    index: &'a Index<'a>,
    positions: Vec<Position>,
    wait: bool,
}

pub(super) fn add(builder: &mut Builder, index: &Index<'_>, wait: bool) {
    let mut planner = Edges { builder, index, positions: explicit::positions(index), wait };
    planner.add_references();
    planner.add_namespace_policies();
    planner.add_backends();
    planner.add_operators();
    planner.add_namespaces_and_crds();
    planner.add_waves();
}

pub(super) fn add_own_steps(builder: &mut Builder, index: &Index<'_>, wait: bool) {
    for (at, _) in index.iter() {
        builder.step(Step::Delete(at));
        if wait || builder.has(&Step::AwaitGone(at)) {
            builder.edge(Step::Delete(at), Step::AwaitGone(at), Strength::Required, "");
        }
    }
}

fn is_workload(item: &Item) -> bool {
    template(&item.id, &item.body).is_some()
}

impl Edges<'_> {
    /// How far an item must be before what it merely uses may go. Stopping Pods still use their
    /// ServiceAccount, so they are waited for, unless the user asked not to wait.
    fn done_with(&self, at: usize) -> Step {
        let item = &self.index.items[at];
        // A claim or volume may be held by something unlisted, which only its namespace's deletion removes.
        let must_be_gone = item.resource.is_custom() || (self.wait && !item.id.holds_data());
        if must_be_gone { Step::AwaitGone(at) } else { Step::Delete(at) }
    }

    fn before(&mut self, first: Step, then: usize, strength: Strength, reason: &'static str) {
        if first.item().is_none_or(|first| self.positions[first] >= self.positions[then]) {
            self.builder.edge(first, Step::Delete(then), strength, reason);
        }
    }

    fn add_references(&mut self) {
        // By namespace, and name without the ordinal.
        let mut claims: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
        for (at, Item { id, .. }) in self.index.iter().filter(|(_, item)| item.id.is_claim()) {
            claims.entry((&id.namespace, id.name.rsplit_once('-').unwrap_or_default().0)).or_default().push(at);
        }
        for (at, item) in self.index.iter() {
            for used in referenced(self.index, item) {
                if self.index.items[used].id.is_claim() {
                    self.before(Step::AwaitGone(at), used, Strength::Named, "its Pods use the claim");
                } else {
                    self.before(self.done_with(at), used, Strength::Named, "that refers to it");
                }
            }
            if item.id.is_stateful_set() {
                for template in item.body.items("spec.volumeClaimTemplates") {
                    let stem = format!("{}-{}", template.name(), item.id.name);
                    for claim in claims.get(&(&item.id.namespace, &stem)).cloned().unwrap_or_default() {
                        if is_claim_of(&item.body, &self.index.items[claim].id.name) {
                            self.before(Step::AwaitGone(at), claim, Strength::Named, "its Pods use the claim");
                        }
                    }
                }
            }
            for needed in item.marks.depends_on.iter().filter_map(|id| self.index.find(id)) {
                self.builder.edge(Step::AwaitGone(at), Step::Delete(needed), Strength::Required, "depends-on");
            }
        }
    }

    fn add_namespace_policies(&mut self) {
        let barrier = |namespace: &str, position: Position| {
            Step::Barrier(format!("the workloads{} in namespace {namespace} are deleted", position.qualifier()))
        };
        let mut governed: HashSet<Step> = HashSet::new();
        for (at, item) in self.index.iter() {
            governed
                .extend(governed_namespaces(item).into_iter().map(|namespace| barrier(namespace, self.positions[at])));
        }
        for (at, item) in self.index.iter().filter(|(_, item)| is_workload(item)) {
            let barrier = barrier(&item.id.namespace, self.positions[at]);
            if governed.contains(&barrier) {
                self.builder.edge(self.done_with(at), barrier, Strength::Named, "");
            }
        }
        for (at, item) in self.index.iter() {
            for namespace in governed_namespaces(item) {
                let barrier = barrier(namespace, self.positions[at]);
                if self.builder.has(&barrier) {
                    self.before(barrier, at, Strength::Inferred, "it governs them");
                }
            }
        }
    }

    fn add_backends(&mut self) {
        for (at, item) in self.index.iter().filter(|(_, item)| !item.id.is_crd()) {
            let (services, workloads) = backend(self.index, item);
            let homes: Vec<usize> = called_services(item)
                .iter()
                .filter_map(|id| self.index.find(&ObjectId::of_namespace(&id.namespace)))
                .collect();
            for part in services.into_iter().chain(workloads).chain(homes) {
                self.before(Step::AwaitGone(at), part, Strength::Named, "that calls it");
            }
        }
    }

    /// Any workload could be the operator that takes a finalizer off, and a wrong guess would strand the resource.
    fn add_operators(&mut self) {
        let has_operator = self.index.iter().any(|(_, item)| is_workload(item) || item.id.group == RBAC_GROUP);
        let supports_operator = |item: &Item| {
            let is_plumbing = matches!(
                item.id.kind.as_str(),
                "Service" | "ServiceAccount" | "ConfigMap" | "Secret" | "NetworkPolicy"
            );
            let is_extension = is_webhook_configuration(&item.id) || is_api_service(&item.id);
            let is_part = is_workload(item) || item.id.group == RBAC_GROUP || is_extension;
            !item.resource.is_custom() && (is_part || (has_operator && is_plumbing))
        };
        let barrier =
            |position: Position| Step::Barrier(format!("the custom resources{} are gone", position.qualifier()));
        let needed: HashSet<Position> =
            self.index.iter().filter(|(_, item)| supports_operator(item)).map(|(at, _)| self.positions[at]).collect();
        for (at, _) in
            self.index.iter().filter(|(at, item)| item.resource.is_custom() && needed.contains(&self.positions[*at]))
        {
            self.builder.edge(Step::AwaitGone(at), barrier(self.positions[at]), Strength::Named, "");
        }
        for (at, _) in self.index.iter().filter(|(_, item)| supports_operator(item)) {
            if self.builder.has(&barrier(self.positions[at])) {
                self.before(barrier(self.positions[at]), at, Strength::Inferred, "their operator may need it");
            }
        }
    }

    fn add_namespaces_and_crds(&mut self) {
        let barrier = |position: Position| Step::Barrier(format!("everything else{} is deleted", position.qualifier()));
        let needed: HashSet<Position> = self
            .index
            .iter()
            .filter(|(_, item)| item.id.is_namespace_or_crd())
            .map(|(at, _)| self.positions[at])
            .collect();
        for (at, item) in self.index.iter().filter(|(_, item)| !item.id.is_namespace_or_crd()) {
            for prerequisite in item.namespace_and_crd().filter_map(|id| self.index.find(&id)) {
                self.builder.edge(
                    self.done_with(at),
                    Step::Delete(prerequisite),
                    Strength::Required,
                    "it contains that",
                );
            }
            if needed.contains(&self.positions[at]) {
                self.builder.edge(self.done_with(at), barrier(self.positions[at]), Strength::Inferred, "");
            }
        }
        for (at, _) in self.index.iter().filter(|(_, item)| item.id.is_namespace_or_crd()) {
            if self.builder.has(&barrier(self.positions[at])) {
                self.before(barrier(self.positions[at]), at, Strength::Preferred, "CRDs and Namespaces go last");
            }
        }
    }

    fn add_waves(&mut self) {
        let all = explicit::distinct(self.index, &self.positions);
        let barrier = |position: Position| Step::Barrier(format!("{} is gone", position.name()));
        for (at, _) in self.index.iter() {
            let position = self.positions[at];
            if let Some(later) = all.range(position..).nth(1) {
                self.builder.edge(barrier(*later), Step::Delete(at), Strength::Required, "a later wave");
            }
            if all.first() != Some(&position) {
                self.builder.edge(Step::AwaitGone(at), barrier(position), Strength::Required, "");
            }
        }
    }
}
