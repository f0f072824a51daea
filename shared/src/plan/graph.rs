//! Completes the order among a run's stages, and describes it. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Plan;
use crate::model::event::PlanRow;
use crate::rules::order::stages::{self, Contents, StageGraph};
use crate::source::desired::Label;

/// Adds the needs that the stages' contents show, and puts each stage after those that it follows.
pub(super) fn link<S>(
    mut all: Vec<S>,
    label_of: impl Fn(&mut S) -> &mut Label,
    contents_of: impl Fn(&S) -> Contents,
) -> Vec<S> {
    let count = all.first_mut().map_or(0, |stage| label_of(stage).count);
    let mut after = vec![BTreeSet::new(); count];
    for label in all.iter_mut().map(&label_of) {
        after[label.index].clone_from(&label.after);
    }
    let mut graph = StageGraph::new(after);
    if all.len() < 2 || graph.is_chain() {
        return all;
    }
    let mut contents = Vec::from_iter((0..count).map(|_| Contents::default()));
    for stage in &mut all {
        let at = label_of(stage).index;
        contents[at] = contents_of(stage);
    }
    graph.add_evident_needs(&contents);
    for label in all.iter_mut().map(&label_of) {
        label.after.clone_from(&graph.after[label.index]);
        label.reasons.clone_from(&graph.reasons[label.index]);
    }
    let needs = Vec::from_iter(graph.after.into_iter().map(Vec::from_iter));
    let order = stages::sort(0..count, &needs).expect("an evident need never closes a cycle");
    let mut by_place = BTreeMap::from_iter(all.into_iter().map(|mut stage| (label_of(&mut stage).index, stage)));
    order.iter().filter_map(|at| by_place.remove(at)).collect()
}

/// Turns the order round, for a deletion.
pub(super) fn reverse(mut labels: Vec<&mut Label>) {
    let forward = Vec::from_iter(labels.iter().map(|label| (**label).clone()));
    for label in &mut labels {
        let followers = || forward.iter().filter(|other| other.after.contains(&label.index));
        let after = followers().map(|other| other.index).collect();
        label.reasons =
            followers().filter_map(|other| Some((other.index, other.reasons.get(&label.index)?.clone()))).collect();
        label.after = after;
    }
}

/// A row for each stage, with the stages that it waits for directly.
pub fn rows(plan: &Plan) -> Vec<PlanRow> {
    let mut labels = Vec::from_iter(
        plan.phases.iter().filter_map(|phase| phase.stage.as_ref()).filter(|label| label.name.is_some()),
    );
    labels.dedup_by_key(|label| label.index);
    let name = |label: &Label| label.name.clone().unwrap_or_default();
    let (mut rows, mut depths) = (Vec::new(), HashMap::new());
    for label in &labels {
        let needed = Vec::from_iter(labels.iter().filter(|other| label.after.contains(&other.index)));
        let implied = BTreeSet::from_iter(needed.iter().flat_map(|other| &other.after));
        let direct = || needed.iter().filter(|other| !implied.contains(&other.index));
        let depth = 1 + direct().filter_map(|other| depths.get(&other.index).copied()).max().unwrap_or(0);
        depths.insert(label.index, depth);
        let waits = direct().map(|other| match label.reasons.get(&other.index) {
            Some(reason) => format!("after {}: {reason}", name(other)),
            None => format!("after {}", name(other)),
        });
        rows.push(PlanRow { depth, action: "stage".into(), subject: name(label), waits: waits.collect() });
    }
    rows.sort_by_key(|row| row.depth);
    rows
}
