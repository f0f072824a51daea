//! The order that annotations ask for: phases, waves, dependencies and change rules.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::graph::{Builder, Step, Strength};
use super::index::Index;
use crate::model::item::{Item, Role, Timing};
use crate::model::marks::Operation;

/// Everything at one position is ready before anything at the next is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub timing: Timing,
    pub wave: i64,
}

impl Position {
    /// For barriers, which must have distinct names: ` of wave 2`, ` of the pre hooks`, or nothing.
    pub fn qualifier(self) -> String {
        match (self.timing, self.wave) {
            (Timing::Main, 0) => String::new(),
            _ => format!(" of {}", self.name()),
        }
    }

    pub fn name(self) -> String {
        match self.timing {
            Timing::PreHooks => format!("wave {} of the pre hooks", self.wave),
            Timing::Main => format!("wave {}", self.wave),
            Timing::PostHooks => format!("wave {} of the post hooks", self.wave),
        }
    }
}

/// Each item's position. A Namespace or CRD moves up to the first item that cannot exist without it.
pub fn positions(index: &Index<'_>) -> Vec<Position> {
    let mut positions: Vec<Position> =
        index.items.iter().map(|item| Position { timing: item.timing, wave: item.marks.wave }).collect();
    for (at, item) in index.iter() {
        for prerequisite in item.namespace_and_crd().filter_map(|id| index.find(&id)) {
            positions[prerequisite] = positions[prerequisite].min(positions[at]);
        }
    }
    positions
}

pub fn distinct(index: &Index<'_>, positions: &[Position]) -> BTreeSet<Position> {
    index.iter().filter(|(_, item)| item.role != Role::Observe).map(|(at, _)| positions[at]).collect()
}

fn change_of(item: &Item) -> Option<Operation> {
    match item.role {
        Role::Apply => Some(Operation::Upsert),
        Role::Remove => Some(Operation::Delete),
        Role::Observe => None,
    }
}

/// The first and last steps of what happens to an item.
fn span(items: &[Item], at: usize) -> (Step, Step) {
    if items[at].role == Role::Remove {
        (Step::Delete(at), Step::AwaitGone(at))
    } else {
        (Step::Apply(at), Step::AwaitReady(at))
    }
}

pub fn add_change_rules(builder: &mut Builder, items: &[Item]) {
    let mut members: HashMap<(&str, Operation), BTreeSet<usize>> = HashMap::new();
    for (at, item) in items.iter().enumerate() {
        for (group, change) in item.marks.change_groups.iter().filter_map(|group| Some((group, change_of(item)?))) {
            members.entry((group, change)).or_default().insert(at);
        }
    }
    // By group, whether its deletion is meant, whether the holders go first, and how firmly.
    let mut holders: BTreeMap<(&str, bool, bool, Strength), BTreeSet<usize>> = BTreeMap::new();
    for (at, item) in items.iter().enumerate() {
        for rule in &item.marks.change_rules {
            // What was created in one order is deleted in the other, unless a rule says otherwise.
            let is_mirrored =
                item.role == Role::Remove && (rule.own, rule.theirs) == (Operation::Upsert, Operation::Upsert);
            let (theirs, goes_first, strength) = match change_of(item) {
                _ if is_mirrored => (Operation::Delete, !rule.goes_first, Strength::Named),
                Some(own) if own == rule.own => (rule.theirs, rule.goes_first, Strength::Required),
                _ => continue,
            };
            holders.entry((&rule.group, theirs == Operation::Delete, goes_first, strength)).or_default().insert(at);
        }
    }
    for ((group, is_deletion, goes_first, strength), holders) in holders {
        let Some(members) = members.get(&(group, if is_deletion { Operation::Delete } else { Operation::Upsert }))
        else {
            continue;
        };
        let mut order = |holders: &[usize], members: &[usize]| {
            let (firsts, thens) = if goes_first { (holders, members) } else { (members, holders) };
            let ends = Vec::from_iter(firsts.iter().map(|&at| span(items, at).1));
            let starts = Vec::from_iter(thens.iter().map(|&at| span(items, at).0));
            let goal = || match (goes_first, is_deletion) {
                (true, _) => format!("what goes before the change group {group} is done"),
                (false, true) => format!("the change group {group} is gone"),
                (false, false) => format!("the change group {group} is ready"),
            };
            builder.join(&ends, &starts, goal, strength, "change rule");
        };
        // A member's rule about its own group is about the others. Two such members are enough to show the cycle.
        let (insiders, outsiders): (Vec<usize>, Vec<usize>) = holders.iter().partition(|at| members.contains(at));
        order(&outsiders, &Vec::from_iter(members.iter().copied()));
        order(&insiders, &Vec::from_iter(members.difference(&holders).copied()));
        if let [one, other, ..] = insiders[..] {
            order(&[one], &[other]);
            order(&[other], &[one]);
        }
    }
}

/// Whether a change rule puts the deletion of `former` before (`true`) or after (`false`) the apply of `item`.
pub fn orders_deletion(former: &Item, item: &Item, deletion_first: bool) -> bool {
    let has_rule = |of: &Item, own: Operation, goes_first: bool, about: &Item| {
        let mut rules = of.marks.change_rules.iter().filter(|rule| rule.own == own && rule.theirs != own);
        rules.any(|rule| rule.goes_first == goes_first && about.marks.change_groups.contains(&rule.group))
    };
    has_rule(former, Operation::Delete, deletion_first, item)
        || has_rule(item, Operation::Upsert, !deletion_first, former)
}
