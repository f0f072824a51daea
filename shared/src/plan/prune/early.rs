//! The former members that go before or among the applies: by `--prune-first`, or by a change rule.

use std::collections::HashSet;

use crate::model::item::Item;
use crate::model::marks::Operation;
use crate::model::object::ObjectId;
use crate::rules::order::orders_deletion;

pub fn choose(formers: &[Item], items: &[Item], prefers_early: bool) -> Vec<Item> {
    let before = tied(formers, items, true);
    let after = tied(formers, items, false);
    formers
        .iter()
        .filter(|former| before.contains(&former.id) || (prefers_early && !after.contains(&former.id)))
        .cloned()
        .collect()
}

/// The former members whose deletion change rules put before an apply, or after one, directly or through each other.
fn tied(formers: &[Item], items: &[Item], before: bool) -> HashSet<ObjectId> {
    let has_rules = |item: &Item| !item.marks.change_rules.is_empty();
    let with_rules: Vec<&Item> = items.iter().filter(|item| has_rules(item)).collect();
    let is_tied = |former: &&Item| {
        let orders = |item: &Item| orders_deletion(former, item, before);
        if has_rules(former) { items.iter().any(orders) } else { with_rules.iter().copied().any(orders) }
    };
    let mut found: Vec<&Item> = formers.iter().filter(is_tied).collect();
    let mut tied: HashSet<ObjectId> = found.iter().map(|former| former.id.clone()).collect();
    while let Some(known) = found.pop() {
        let is_beyond = |other: &&Item| goes(other, before, known) || goes(known, !before, other);
        found.extend(formers.iter().filter(is_beyond).filter(|other| tied.insert(other.id.clone())));
    }
    tied
}

/// Whether `former` has a rule that puts its deletion before that of `other`, or after it.
fn goes(former: &Item, first: bool, other: &Item) -> bool {
    let mut rules = former
        .marks
        .change_rules
        .iter()
        .filter(|rule| (rule.own, rule.theirs) == (Operation::Delete, Operation::Delete));
    rules.any(|rule| rule.goes_first == first && other.marks.change_groups.contains(&rule.group))
}
