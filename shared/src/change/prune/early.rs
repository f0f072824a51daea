//! The former members that go before or among the applies: by `--prune-first`, or by a change rule.

use std::collections::HashSet;

use super::Pruner;
use crate::change::removal::Survey;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::loss::Loss;
use crate::model::marks::Operation;
use crate::model::object::ObjectId;
use crate::rules::order::orders_deletion;

#[derive(Default)]
pub(in crate::change) struct Early {
    pub survey: Option<Survey>,
    /// Describes those that go afterwards, for the question on a terminal.
    pub later: Vec<Loss>,
    /// Whether the prune at the end will have nothing to look at.
    pub is_all: bool,
}

impl Pruner<'_> {
    pub(in crate::change) async fn early(&mut self, items: &[Item], prefers_early: bool) -> Result<Early, Fatal> {
        let mut formers = self.former_members().await?;
        let count = formers.len();
        let (before, after) = (tied(&formers, items, true), tied(&formers, items, false));
        let is_early = |it: &Item| before.contains(&it.id) || (prefers_early && !after.contains(&it.id));
        if !formers.iter().any(is_early) && self.session.prompt.is_none() {
            return Ok(Early { is_all: count == 0, ..Early::default() });
        }
        let mut later = self.survey(formers.clone(), false).await?;
        self.refuse_to_halve(&later.doomed)?;
        if self.paused_workload().await?.is_some() {
            return Ok(Early::default());
        }
        formers.retain(is_early);
        // What must stay for now is looked at again by the prune at the end.
        let survey = self.survey(formers, false).await?;
        let going: HashSet<_> = survey.doomed.iter().filter(|item| item.reported).map(|item| &item.id).collect();
        later.doomed.retain(|item| !going.contains(&item.id));
        let (lines, is_all) = (self.unasked(&later), going.len() == count);
        self.agreed.extend(later.doomed.into_iter().map(|item| item.id));
        Ok(Early { survey: Some(survey), later: lines, is_all })
    }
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
