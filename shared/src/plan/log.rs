//! What a run has done. Its verification, its undo, its revision and its exit code all go by this.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;
use tokio::time::Instant;

use crate::helm::{Bookmark, Options, Revision};
use crate::inventory::set::ListedRelease;
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::item::Item;
use crate::rules::fields;

#[derive(Clone, Default)]
pub struct Log {
    pub records: Vec<Record>,
    pub releases: Vec<ReleaseRecord>,
    /// The places of the stages that have begun, in that order. Each comes after those that it needs.
    pub stages: Vec<usize>,
    /// What was meant to go and stays.
    pub kept: Vec<(Item, Why)>,
    /// Something of the release was there before the run.
    pub is_upgrade: bool,
    /// The run has got as far as its first write, as a dry run never does.
    pub has_begun: bool,
}

/// What has become of one item of one phase.
#[derive(Clone)]
pub struct Record {
    /// With the name that the server generated, if it did.
    pub item: Item,
    /// The place of its stage.
    pub stage: Option<usize>,
    pub outcome: Option<Outcome>,
    pub write: Option<Write>,
    /// What the plan knew of the live object.
    pub planned_before: Option<Rc<Value>>,
    /// A write that the plan foresaw has begun, and no answer says that it was made.
    pub is_in_doubt: bool,
    pub is_gone: bool,
    pub was_awaited: bool,
    pub is_autoscaled: bool,
}

#[derive(Clone)]
pub struct Write {
    pub outcome: Outcome,
    /// What was live just before, even if that was then replaced.
    pub before: Option<Rc<Value>>,
    pub after: Rc<Value>,
    /// When the server's answer came; `None` if no request was needed.
    pub answered: Option<Instant>,
}

/// Where the run has left a Helm release.
#[derive(Clone)]
pub struct ReleaseRecord {
    pub stage: Option<usize>,
    pub bookmark: Bookmark,
    /// The earlier revision that says the same.
    pub repeats: Option<u64>,
    /// Present if the run has made a revision, or uninstalled the release.
    pub change: Option<ReleaseChange>,
    pub is_concluded: bool,
}

#[derive(Clone)]
pub struct ReleaseChange {
    /// The last revision that had succeeded.
    pub earlier: Option<Revision>,
    /// No revision had failed since that one.
    pub was_sound: bool,
    pub options: Options,
    /// What the set knew of a release that it has uninstalled.
    pub unlisted: Option<ListedRelease>,
}

/// What a run did to one object, in all its phases together.
#[derive(Clone)]
pub struct Change {
    pub item: Item,
    pub stage: Option<usize>,
    /// `None` if the run ended without the answer to its write.
    pub outcome: Option<Outcome>,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
    pub is_autoscaled: bool,
}

impl Record {
    fn change(&self) -> Option<Change> {
        let (before, after) = match (&self.write, self.outcome) {
            (Some(write), _) if write.outcome != Outcome::Unchanged => {
                (write.before.clone(), Some(write.after.clone()))
            }
            (None, Some(Outcome::Deleted | Outcome::Pruned)) if !self.item.is_hook() => {
                (self.planned_before.clone(), None)
            }
            (None, None) if self.is_in_doubt && !self.item.has_generated_name() => (self.planned_before.clone(), None),
            _ => return None,
        };
        // With the name that the server generated, the manifest is no longer that of an object to come.
        let body = after.clone().filter(|_| self.item.has_generated_name()).unwrap_or_else(|| self.item.body.clone());
        let item = Item { body, ..self.item.clone() };
        Some(Change {
            item,
            stage: self.stage,
            outcome: self.outcome,
            before,
            after,
            is_autoscaled: self.is_autoscaled,
        })
    }
}

impl Change {
    /// Whether it brought the object into being.
    pub fn is_creation(&self) -> bool {
        self.before.is_none() && matches!(self.outcome, None | Some(Outcome::Created))
    }

    /// Whether it changes the release. A hook starts afresh on every run, so only the content of a lasting one counts.
    fn is_lasting(&self) -> bool {
        let differs = |(before, after): (&Rc<Value>, &Rc<Value>)| !fields::is_same_content(before, after);
        !self.item.is_hook()
            || (self.item.is_lasting_hook() && self.before.as_ref().zip(self.after.as_ref()).is_some_and(differs))
    }
}

impl Log {
    /// What has been written or deleted, or may have been, hooks included.
    pub fn writes(&self) -> impl Iterator<Item = Change> {
        self.records.iter().filter_map(Record::change)
    }

    /// The one answer to "has anything changed?". An object that was written twice has one change.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes: Vec<Change> = Vec::new();
        let mut places = HashMap::new();
        for change in self.writes().filter(Change::is_lasting) {
            let at = *places.entry(change.item.id.clone()).or_insert(changes.len());
            match changes.get_mut(at) {
                Some(first) if change.outcome.is_some() => (first.item, first.after) = (change.item, change.after),
                Some(_) => {}
                None => changes.push(change),
            }
        }
        changes
    }

    pub fn changed_releases(&self) -> impl Iterator<Item = (&ReleaseRecord, &ReleaseChange)> {
        self.releases.iter().filter_map(|record| Some((record, record.change.as_ref()?)))
    }

    /// The releases that the set has after the run, as far as the run has come by them.
    pub fn installed(&self) -> impl Iterator<Item = &ReleaseRecord> {
        self.releases.iter().filter(|record| record.change.as_ref().is_none_or(|change| change.unlisted.is_none()))
    }

    /// Whether a stage has changed an object or a release. A hook that has merely run does not count.
    pub fn has_changed(&self, stage: usize) -> bool {
        let own = self.records.iter().filter(|record| record.stage == Some(stage));
        own.filter_map(Record::change).any(|change| change.outcome.is_some() && change.is_lasting())
            || self.changed_releases().any(|(record, _)| record.stage == Some(stage))
    }

    /// The places of the stages in which anything was written.
    pub fn changed_stages(&self) -> BTreeSet<usize> {
        let releases = self.changed_releases().map(|(record, _)| record.stage);
        self.writes().map(|change| change.stage).chain(releases).flatten().collect()
    }
}
