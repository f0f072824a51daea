//! A graph of steps, and the builder that keeps it free of cycles.

use std::collections::{HashMap, VecDeque};

/// Up to this many steps are joined to any number of others directly, which a plan words better than a barrier.
const FEW: usize = 4;

/// The number is an index into the run's items.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Apply(usize),
    AwaitReady(usize),
    /// A Service has a ready endpoint.
    AwaitEndpoint(usize),
    /// A workload is ready, or has had its Pods for a while and may be waiting for what comes next.
    AwaitStarted(usize),
    /// Deletes a hook that has done its work.
    RemoveHook(usize),
    Delete(usize),
    AwaitGone(usize),
    /// Joins many steps to many with few edges. The text says what is true once it is passed.
    Barrier(String),
}

impl Step {
    pub fn item(&self) -> Option<usize> {
        match *self {
            Self::Apply(item)
            | Self::AwaitReady(item)
            | Self::AwaitEndpoint(item)
            | Self::AwaitStarted(item)
            | Self::RemoveHook(item)
            | Self::Delete(item)
            | Self::AwaitGone(item) => Some(item),
            Self::Barrier(_) => None,
        }
    }
}

/// Where edges form a cycle, the weakest gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// Asked for, or impossible otherwise. A cycle of these is an error.
    Required,
    /// One object names another.
    Named,
    Inferred,
    Preferred,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub strength: Strength,
    pub from: usize,
    pub to: usize,
    pub reason: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub steps: Vec<Step>,
    pub edges: Vec<Edge>,
}

/// Steps that each wait for the next, and the last for the first.
#[derive(Debug)]
pub struct Cycle(pub Vec<Step>);

#[derive(Default)]
pub struct Builder {
    graph: Graph,
    positions: HashMap<Step, usize>,
}

impl Builder {
    pub fn step(&mut self, step: Step) -> usize {
        *self.positions.entry(step).or_insert_with_key(|step| {
            self.graph.steps.push(step.clone());
            self.graph.steps.len() - 1
        })
    }

    pub fn has(&self, step: &Step) -> bool {
        self.positions.contains_key(step)
    }

    /// `then` starts once `first` has succeeded.
    pub fn edge(&mut self, first: Step, then: Step, strength: Strength, reason: &'static str) {
        let (from, to) = (self.step(first), self.step(then));
        if from != to {
            self.graph.edges.push(Edge { strength, from, to, reason });
        }
    }

    /// Each of `thens` starts once all of `firsts` have succeeded, which `goal` words. It takes edges in proportion
    /// to their sum, not their product.
    pub fn join(
        &mut self,
        firsts: &[Step],
        thens: &[Step],
        goal: impl FnOnce() -> String,
        strength: Strength,
        reason: &'static str,
    ) {
        if firsts.len().min(thens.len()) <= FEW {
            for first in firsts {
                thens.iter().for_each(|then| self.edge(first.clone(), then.clone(), strength, reason));
            }
            return;
        }
        // It is not looked up by its words, so they need not be unique.
        let barrier = self.graph.steps.len();
        self.graph.steps.push(Step::Barrier(goal()));
        for first in firsts {
            let from = self.step(first.clone());
            self.graph.edges.push(Edge { strength: Strength::Required, from, to: barrier, reason: "" });
        }
        for then in thens {
            let to = self.step(then.clone());
            self.graph.edges.push(Edge { strength, from: barrier, to, reason });
        }
    }

    pub fn finish(self) -> Result<Graph, Cycle> {
        let Graph { steps, mut edges } = self.graph;
        edges.sort_by_key(|edge| (edge.from, edge.to, edge.strength));
        edges.dedup_by_key(|edge| (edge.from, edge.to));
        edges.sort();
        // Only an edge within a strongly connected component can close a cycle, so most need no search.
        let component = components(steps.len(), &edges);
        let mut kept = Vec::with_capacity(edges.len());
        let mut successors: Vec<Vec<usize>> = vec![Vec::new(); steps.len()];
        for edge in edges {
            if component[edge.from] == component[edge.to] {
                match path(&successors, edge.to, edge.from) {
                    None => successors[edge.from].push(edge.to),
                    Some(_) if edge.strength != Strength::Required => continue,
                    Some(path) => return Err(Cycle(path.into_iter().map(|step| steps[step].clone()).collect())),
                }
            }
            kept.push(edge);
        }
        Ok(Graph { steps, edges: kept })
    }
}

/// The shortest path from `start` to `end`, backwards.
fn path(successors: &[Vec<usize>], start: usize, end: usize) -> Option<Vec<usize>> {
    let mut came_from = HashMap::from([(start, None)]);
    let mut queue = VecDeque::from([start]);
    while let Some(step) = queue.pop_front() {
        if step == end {
            return Some(std::iter::successors(Some(end), |step| came_from[step]).collect());
        }
        for &next in &successors[step] {
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                Some(step)
            });
        }
    }
    None
}

/// Numbers the strongly connected components (Kosaraju), without recursion: a chain may be 10,000 steps long.
fn components(count: usize, edges: &[Edge]) -> Vec<usize> {
    let (mut forward, mut backward) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for edge in edges {
        forward[edge.from].push(edge.to);
        backward[edge.to].push(edge.from);
    }
    let mut finished = Vec::with_capacity(count);
    let mut visited = vec![false; count];
    let mut stack: Vec<(usize, bool)> = (0..count).map(|step| (step, false)).collect();
    while let Some((step, expanded)) = stack.pop() {
        if expanded {
            finished.push(step);
        } else if !std::mem::replace(&mut visited[step], true) {
            stack.push((step, true));
            stack.extend(forward[step].iter().map(|&next| (next, false)));
        }
    }
    let mut component = vec![usize::MAX; count];
    for &root in finished.iter().rev() {
        let mut members = vec![root];
        while let Some(step) = members.pop() {
            if component[step] == usize::MAX {
                component[step] = root;
                members.extend(&backward[step]);
            }
        }
    }
    component
}
