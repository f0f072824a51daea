//! What a workload's Pods need, but the plan applies only once that workload is ready.

use std::collections::{HashMap, HashSet};

use super::explicit;
use super::graph::{Graph, Step};
use super::index::Index;
use crate::model::item::Role;
use crate::model::references::of_pods;
use crate::model::workload::template;

/// Harmless if the cluster has it already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldBack {
    pub item: usize,
    /// The keys that the Pods read from it.
    pub keys: Vec<String>,
}

/// Each with the workload that needs it.
pub(super) fn find(index: &Index<'_>, graph: &Graph) -> Vec<(usize, HeldBack)> {
    let positions = explicit::positions(index);
    let numbers: HashMap<&Step, usize> = graph.steps.iter().zip(0..).collect();
    let mut predecessors = vec![Vec::new(); graph.steps.len()];
    graph.edges.iter().for_each(|edge| predecessors[edge.to].push(edge.from));
    let precedes = |first: usize, then: usize| {
        let (mut reached, mut frontier) = (HashSet::new(), vec![then]);
        while let Some(step) = frontier.pop() {
            frontier.extend(predecessors[step].iter().filter(|&&earlier| reached.insert(earlier)));
        }
        reached.contains(&first)
    };
    let mut found = Vec::new();
    for (at, item) in index.iter().filter(|(_, item)| template(&item.id, &item.body).is_some()) {
        let (Some(&applied), Some(&ready)) = (numbers.get(&Step::Apply(at)), numbers.get(&Step::AwaitReady(at))) else {
            continue;
        };
        // A CronJob is ready without any Pod, and the cluster makes the default account itself.
        let needs = of_pods(&item.id, &item.body)
            .into_iter()
            .filter(|reference| !reference.is_optional && item.id.kind != "CronJob");
        for need in
            needs.filter(|reference| reference.target.kind != "ServiceAccount" || reference.target.name != "default")
        {
            let Some(other) = index.find(&need.target).filter(|&other| index.items[other].role == Role::Apply) else {
                continue;
            };
            let written = numbers[&Step::Apply(other)];
            // Within one wave, the edge from what is needed is missing only where it gave way to an explicit one.
            let is_overruled = || !predecessors[applied].contains(&written) && precedes(ready, written);
            if positions[other] > positions[at] || (positions[other] == positions[at] && is_overruled()) {
                found.push((at, HeldBack { item: other, keys: need.keys }));
            }
        }
    }
    found
}
