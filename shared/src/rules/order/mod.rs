//! Items in, a graph of steps out. No I/O.

pub mod admission;
mod apply;
mod delete;
pub mod describe;
mod explicit;
mod graph;
mod group;
mod held_back;
mod index;
mod operators;
mod policies;
mod references;
pub mod scheduler;
pub mod stages;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use self::graph::{Builder, Strength};
use self::index::Index;
use self::policies::Policies;
use crate::model::catalog::Resource;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::workload::serves;

pub use self::explicit::orders_deletion;
pub use self::graph::{Graph, Step};
pub use self::group::Group;
pub use self::held_back::HeldBack;
pub use self::references::scale_target;

#[derive(Debug, Default)]
pub struct Options {
    /// Whether the run ends with a wait for everything.
    pub wait: bool,
    /// Whether items to remove go before items to apply.
    pub remove_first: bool,
    /// The Services whose live selector differs from their manifest's.
    pub moving_services: Vec<usize>,
}

/// For each item, the other items that matter to it.
#[derive(Clone, Debug, Default)]
pub struct Relations {
    /// The workloads behind a Service.
    pub backends: Group,
    /// The workloads that may act on a custom resource.
    pub operators: Group,
    /// The admission policies that may judge it, with their bindings and parameters.
    pub policies: Group,
    /// What its Pods need, and the plan applies only once it is ready.
    pub held_back: Vec<HeldBack>,
    /// Its Namespace and CRD.
    pub prerequisites: Vec<usize>,
    pub references: Vec<usize>,
    /// Whether an autoscaler in the input targets it.
    pub is_autoscaled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Order {
    pub graph: Graph,
    pub relations: Vec<Relations>,
}

/// Puts items in the order that [`plan`] expects, so that the order of the input has no effect.
pub fn sort(items: &mut [Item]) {
    items.sort_by(|a, b| (&a.id.name, &a.id, a.timing, a.role).cmp(&(&b.id.name, &b.id, b.timing, b.role)));
}

pub fn plan(items: &[Item], options: &Options) -> Result<Order, Fatal> {
    let present = Index::new(items, &[Role::Apply, Role::Observe]);
    let doomed = Index::new(items, &[Role::Remove]);
    let mut builder = Builder::default();
    let wait_until_gone = options.wait || present.iter().any(|(_, item)| item.role == Role::Apply);
    let policies = Policies::find(&present);
    apply::add(&mut builder, &present, &policies, options);
    delete::add(&mut builder, &doomed, wait_until_gone);
    explicit::add_change_rules(&mut builder, items);
    if options.remove_first && !doomed.members.is_empty() {
        let pruned: Step = Step::Barrier("the former members are gone".into());
        doomed.iter().for_each(|(at, _)| builder.edge(Step::AwaitGone(at), pruned.clone(), Strength::Required, ""));
        for (at, _) in present.iter().filter(|(_, item)| item.role == Role::Apply) {
            builder.edge(pruned.clone(), Step::Apply(at), Strength::Preferred, "--prune-first");
        }
    }
    apply::add_own_steps(&mut builder, &present, options);
    delete::add_own_steps(&mut builder, &doomed, wait_until_gone);
    let graph = builder.finish().map_err(|cycle| Fatal::input(describe::cycle(items, &cycle)))?;
    let mut relations = relations(&present);
    let parts = Group::from_iter(policies.parts);
    policies.judged.into_iter().for_each(|at| relations[at].policies = parts.clone());
    held_back::find(&present, &graph).into_iter().for_each(|(at, need)| relations[at].held_back.push(need));
    Ok(Order { graph, relations })
}

/// A plan that only waits until each item is gone.
pub fn plan_absence(items: &[Item]) -> Order {
    let graph = Graph { steps: (0..items.len()).map(Step::AwaitGone).collect(), edges: Vec::new() };
    Order { graph, relations: items.iter().map(|_| Relations::default()).collect() }
}

fn relations(index: &Index<'_>) -> Vec<Relations> {
    let mut operators: HashMap<&Resource, Group> = HashMap::new();
    let mut all: Vec<Relations> = index.items.iter().map(|_| Relations::default()).collect();
    for (at, item) in index.iter() {
        if item.resource.is_custom() {
            let running = || {
                let writers = operators::writers_of(index, &item.resource).into_iter();
                writers.filter(|&other| serves(&index.items[other].id, &index.items[other].body)).collect()
            };
            all[at].operators = operators.entry(&item.resource).or_insert_with(running).clone();
        }
        all[at].backends = index.backends(at);
        all[at].prerequisites = item.namespace_and_crd().filter_map(|id| index.find(&id)).collect();
        all[at].references = references::referenced(index, item);
        if matches!(item.id.kind.as_str(), "HorizontalPodAutoscaler" | "ScaledObject") {
            let (kind, name) = scale_target(&item.body);
            index
                .find_by_kind(kind, &item.id.namespace, name)
                .into_iter()
                .for_each(|target| all[target].is_autoscaled = true);
        }
    }
    all
}
