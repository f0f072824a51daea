//! The order in which objects go in.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::explicit::{self, Position};
use super::graph::{Builder, Step, Strength};
use super::index::{Index, Selection};
use super::policies::Policies;
use super::references::{governed_namespaces, is_cluster_default, referenced};
use super::{Options, admission};
use crate::model::item::{Item, Role, Timing};
use crate::model::json::Json;
use crate::model::workload::pod_specs;

struct Edges<'a> {
    builder: &'a mut Builder,
    index: &'a Index<'a>,
    positions: Vec<Position>,
    wait: bool,
}

pub(super) fn add(builder: &mut Builder, index: &Index<'_>, policies: &Policies, options: &Options) {
    let mut planner = Edges { builder, index, positions: explicit::positions(index), wait: options.wait };
    planner.add_references();
    planner.add_namespace_policies();
    planner.add_selector_moves(&options.moving_services);
    planner.add_dependencies();
    planner.add_waves();
    planner.add_hooks();
    admission::add_edges(planner.builder, index, &planner.positions);
    policies.add_edges(planner.builder, index, &planner.positions);
}

/// Joins each item's own steps, once every wait that the order needs is known.
pub(super) fn add_own_steps(builder: &mut Builder, index: &Index<'_>, options: &Options) {
    for (at, item) in index.iter() {
        if options.wait && !index.backends(at).is_empty() {
            builder.step(Step::AwaitEndpoint(at));
        }
        // Helm waits for a hook even without --wait, and no later run would notice its failure.
        if options.wait || item.role == Role::Observe || (item.release.is_some() && item.is_hook()) {
            builder.step(Step::AwaitReady(at));
        }
        let first = if item.role == Role::Apply { Step::Apply(at) } else { Step::AwaitReady(at) };
        builder.step(first.clone());
        for wait in [Step::AwaitReady(at), Step::AwaitStarted(at), Step::AwaitEndpoint(at)] {
            if builder.has(&wait) {
                builder.edge(first.clone(), wait, Strength::Required, "");
            }
        }
        // An object has one reason at a time, so its waits take turns.
        if builder.has(&Step::AwaitEndpoint(at)) && builder.has(&Step::AwaitReady(at)) {
            builder.edge(Step::AwaitReady(at), Step::AwaitEndpoint(at), Strength::Required, "");
        }
    }
    for Selection { services, workloads } in &index.selections {
        let applied = workloads.iter().filter(|&&at| index.items[at].role == Role::Apply).map(|&at| Step::Apply(at));
        let waits = Vec::from_iter(services.iter().map(|&at| Step::AwaitEndpoint(at)).filter(|step| builder.has(step)));
        let goal = || format!("the workloads behind {} exist", index.items[services[0]].id.short());
        builder.join(&Vec::from_iter(applied), &waits, goal, Strength::Required, "its backend");
    }
}

impl<'a> Edges<'a> {
    fn applied(&self) -> impl Iterator<Item = (usize, &'a Item)> + Clone + use<'a> {
        self.index.iter().filter(|(_, item)| item.role == Role::Apply)
    }

    /// Without --wait, Helm runs the last hooks once the objects exist. Some charts get ready only through those hooks.
    fn is_hooks_turn_when_applied(&self, at: usize) -> bool {
        let item = &self.index.items[at];
        !self.wait && item.release.is_some() && !item.is_hook()
    }

    /// An inferred edge never overrules a wave.
    fn is_in_order(&self, first: usize, then: usize) -> bool {
        self.index.items[first].role == Role::Apply && self.positions[first] <= self.positions[then]
    }

    fn add_references(&mut self) {
        let defaults: Vec<usize> =
            self.applied().filter(|(_, item)| is_cluster_default(item)).map(|(at, _)| at).collect();
        for (at, item) in self.applied() {
            for prerequisite in item.namespace_and_crd().filter_map(|id| self.index.find(&id)) {
                if self.index.items[prerequisite].id.is_crd() {
                    self.builder.edge(
                        Step::AwaitReady(prerequisite),
                        Step::Apply(at),
                        Strength::Required,
                        "its definition",
                    );
                } else if self.index.items[prerequisite].role == Role::Apply {
                    self.builder.edge(Step::Apply(prerequisite), Step::Apply(at), Strength::Required, "its namespace");
                }
            }
            for other in referenced(self.index, item) {
                if self.is_in_order(other, at) {
                    self.builder.edge(Step::Apply(other), Step::Apply(at), Strength::Named, "it refers to that");
                }
            }
            for &default in &defaults {
                let gets_default = match self.index.items[default].id.kind.as_str() {
                    "PriorityClass" => !pod_specs(&item.id, &item.body).is_empty(),
                    "StorageClass" => item.id.is_claim() || item.body.has("spec.volumeClaimTemplates"),
                    _ => item.id.group_kind() == ("networking.k8s.io", "Ingress"),
                };
                if gets_default && self.is_in_order(default, at) {
                    self.builder.edge(
                        Step::Apply(default),
                        Step::Apply(at),
                        Strength::Inferred,
                        "the cluster's default",
                    );
                }
            }
        }
    }

    fn add_namespace_policies(&mut self) {
        let barrier = |namespace: &str, position: Position| {
            Step::Barrier(format!(
                "the RBAC, limits and policies{} for namespace {namespace} exist",
                position.qualifier()
            ))
        };
        let is_governed = |item: &Item| item.id.is_claim() || !pod_specs(&item.id, &item.body).is_empty();
        let governed: Vec<(usize, (&str, Position))> = self
            .applied()
            .filter(|(_, item)| is_governed(item))
            .map(|(at, item)| (at, (&*item.id.namespace, self.positions[at])))
            .collect();
        let places: HashSet<(&str, Position)> = governed.iter().map(|(_, place)| *place).collect();
        for (at, item) in self.applied() {
            for namespace in governed_namespaces(item) {
                if places.contains(&(namespace, self.positions[at])) {
                    self.builder.edge(Step::Apply(at), barrier(namespace, self.positions[at]), Strength::Named, "");
                }
            }
        }
        for (at, (namespace, position)) in governed {
            if self.builder.has(&barrier(namespace, position)) {
                self.builder.edge(barrier(namespace, position), Step::Apply(at), Strength::Inferred, "they govern it");
            }
        }
    }

    fn add_selector_moves(&mut self, moving_services: &[usize]) {
        let moving: HashSet<&usize> = moving_services.iter().collect();
        for Selection { services, workloads } in &self.index.selections {
            let mut by_position: BTreeMap<Position, Vec<usize>> = BTreeMap::new();
            for &service in services.iter().filter(|service| moving.contains(service)) {
                by_position.entry(self.positions[service]).or_default().push(service);
            }
            for services in by_position.values() {
                let earlier = workloads.iter().filter(|&&workload| self.is_in_order(workload, services[0]));
                let ready = Vec::from_iter(earlier.map(|&workload| Step::AwaitReady(workload)));
                let moves = Vec::from_iter(services.iter().map(|&service| Step::Apply(service)));
                let goal = || format!("the workloads behind {} are ready", self.index.items[services[0]].id.short());
                self.builder.join(&ready, &moves, goal, Strength::Inferred, "its selector moves there");
            }
        }
    }

    fn add_dependencies(&mut self) {
        for (at, item) in self.applied() {
            for needed in item.marks.depends_on.iter().filter_map(|id| self.index.find(id)) {
                self.builder.edge(Step::AwaitReady(needed), Step::Apply(at), Strength::Required, "depends-on");
                if !self.index.backends(needed).is_empty() {
                    self.builder.edge(Step::AwaitEndpoint(needed), Step::Apply(at), Strength::Named, "depends-on");
                }
            }
        }
    }

    fn add_waves(&mut self) {
        let all = explicit::distinct(self.index, &self.positions);
        let mut backed_in_time = HashSet::new();
        for Selection { services, workloads } in &self.index.selections {
            let last = workloads.iter().map(|&workload| self.positions[workload]).max();
            backed_in_time.extend(services.iter().copied().filter(|&service| last <= Some(self.positions[service])));
        }
        for (at, _) in self.applied() {
            let position = self.positions[at];
            if let Some(earlier) = all.range(..position).next_back() {
                self.builder.edge(wave_is_ready(*earlier), Step::Apply(at), Strength::Required, "an earlier wave");
            }
            let Some(next) = all.range(position..).nth(1) else { continue };
            if next.timing == Timing::PostHooks && self.is_hooks_turn_when_applied(at) {
                self.builder.edge(Step::Apply(at), wave_is_ready(position), Strength::Required, "");
            } else {
                self.builder.edge(Step::AwaitReady(at), wave_is_ready(position), Strength::Required, "");
                if backed_in_time.contains(&at) {
                    self.builder.edge(Step::AwaitEndpoint(at), wave_is_ready(position), Strength::Named, "");
                }
            }
        }
    }

    fn add_hooks(&mut self) {
        let mut last_run: HashMap<Position, usize> = HashMap::new();
        let mut phases_to_end: BTreeSet<Timing> = BTreeSet::new();
        let hooks_are_done = |timing: Timing| {
            Step::Barrier(
                if timing == Timing::PreHooks { "the pre hooks have succeeded" } else { "everything is ready" }.into(),
            )
        };
        let run_later: HashSet<_> =
            self.index.iter().filter(|(_, item)| item.timing > Timing::PreHooks).map(|(_, item)| &item.id).collect();
        let (pre_hooks, later): (Vec<Position>, Vec<Position>) =
            self.applied().map(|(at, _)| self.positions[at]).partition(|position| position.timing == Timing::PreHooks);
        let last_pre_hooks = pre_hooks.into_iter().max().filter(|_| !later.is_empty());
        for (at, item) in self.applied() {
            let Some(hook) = &item.marks.hook else { continue };
            // Helm runs hooks of one weight one at a time, by name, and charts rely on it.
            if hook.is_helm
                && (item.id.is_job() || item.id.is_pod())
                && let Some(earlier) = last_run.insert(self.positions[at], at)
            {
                self.builder.edge(Step::AwaitReady(earlier), Step::Apply(at), Strength::Preferred, "hooks run in turn");
            }
            if hook.delete_on_success {
                // Later hooks may need it: a Job's ServiceAccount is often a hook too.
                let reruns = run_later.contains(&item.id);
                let timing = if item.timing == Timing::PreHooks && (hook.is_helm || reruns) {
                    Timing::PreHooks
                } else {
                    Timing::PostHooks
                };
                phases_to_end.insert(timing);
                self.builder.edge(
                    hooks_are_done(timing),
                    Step::RemoveHook(at),
                    Strength::Required,
                    "its delete policy",
                );
                if let Some(last) = last_pre_hooks.filter(|_| timing == Timing::PreHooks) {
                    self.builder.edge(Step::RemoveHook(at), wave_is_ready(last), Strength::Required, "");
                }
            }
        }
        for timing in phases_to_end {
            for (at, _) in self.applied().filter(|(_, item)| item.timing <= timing) {
                let done = if self.is_hooks_turn_when_applied(at) { Step::Apply(at) } else { Step::AwaitReady(at) };
                self.builder.edge(done, hooks_are_done(timing), Strength::Required, "");
            }
        }
    }
}

fn wave_is_ready(position: Position) -> Step {
    Step::Barrier(format!("{} is ready", position.name()))
}
