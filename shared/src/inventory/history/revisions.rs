//! The list of revisions, and what follows from it. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FIRST_FORMAT, FORMAT, Place, pack, unpack};
use crate::helm::Bookmark;
use crate::model::json::Json;
use crate::model::object::ObjectId;

/// A key of its own in the record, so that damage to it stops no apply.
const KEY: &str = "history.json.gz";
const DEFAULT_LIMIT: usize = 10;
/// How many revisions without manifests stay listed.
const LISTED: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    #[default]
    Running,
    Ready,
    Applied,
    Failed,
    RolledBack,
    Interrupted,
}

impl Ending {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Ready | Self::Applied)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ready => "ready",
            Self::Applied => "applied",
            Self::Failed => "failed",
            Self::RolledBack => "rolled-back",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Revision {
    pub number: u64,
    pub time: String,
    pub user: String,
    pub outcome: Ending,
    pub message: Option<String>,
    pub commit: Option<String>,
    /// How many objects had each result.
    pub counts: BTreeMap<String, usize>,
    /// The revision that first put the set in the state that this one leaves it in.
    pub state: u64,
    pub rollback_to: Option<u64>,
    /// The Jobs that it started.
    pub jobs: Vec<String>,
    /// An object with that mark that it wrote.
    pub point_of_no_return: Option<String>,
    /// Of a revision that failed, only the rollback hooks are stored.
    pub place: Option<Place>,
    /// The run failed before its first write, so that the set is as good as it was.
    pub is_refused: bool,
    /// The stages in which it wrote something, if that is known. Input without stages is one with an empty name.
    pub changed_stages: Option<BTreeSet<String>>,
    pub has_rollback_hooks: Option<bool>,
    /// The lasting hooks and the Secrets of other namespaces that it changed. An earlier revision may lack their manifests.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub delicate_changes: BTreeSet<ObjectId>,
    /// The revision that each Helm release of the set was left at.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Bookmark>,
}

impl Revision {
    pub fn is_restorable(&self) -> bool {
        self.outcome.is_good() && self.place.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Damaged,
    /// It is left as it is.
    NewerFormat,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The last `--history`.
    pub limit: Option<usize>,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// Where the first format noted adoptions. They are now noted on the members.
    #[serde(default, skip_serializing)]
    pub adopted: BTreeSet<ObjectId>,
    /// Why the stored list could not be read. That stops a rollback, and never an apply.
    #[serde(skip)]
    pub fault: Option<Fault>,
}

impl History {
    pub fn read(parent: &Value) -> Self {
        let Some(text) = parent["binaryData"][KEY].as_str() else { return Self::default() };
        let parse = || serde_json::from_slice::<Value>(&unpack(&STANDARD.decode(text).ok()?)?).ok();
        let history = match parse() {
            Some(stored) if ![FIRST_FORMAT, FORMAT].contains(&stored.text("format")) => Err(Fault::NewerFormat),
            stored => stored.and_then(|stored| serde_json::from_value(stored).ok()).ok_or(Fault::Damaged),
        };
        history.unwrap_or_else(|fault| Self { fault: Some(fault), ..Self::default() })
    }

    pub fn write(&self, parent: &mut Value) -> std::io::Result<()> {
        if self.fault.is_none() && *self != Self::default() {
            let mut stored = serde_json::to_value(self)?;
            stored["format"] = FORMAT.into();
            parent["binaryData"][KEY] = STANDARD.encode(pack(stored.to_string().as_bytes())?).into();
        }
        Ok(())
    }

    /// Continues "the history of the set …".
    pub fn check(&self) -> Result<(), &'static str> {
        match self.fault {
            None => Ok(()),
            Some(Fault::Damaged) => Err("has a damaged list of revisions"),
            Some(Fault::NewerFormat) => Err("has a format that this release cannot read; upgrade the plugins"),
        }
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT)
    }

    /// Gives it the next number, which is returned.
    pub fn add(&mut self, revision: Revision) -> u64 {
        let number = self.newest().map_or(1, |newest| newest.number + 1);
        let time = format!("{:.0}", jiff::Timestamp::now());
        self.revisions.push(Revision { number, state: number, time, ..revision });
        number
    }

    /// For when nobody else holds the lock: a revision that is still running was killed.
    pub fn catch_up(&mut self) {
        for revision in self.revisions.iter_mut().filter(|revision| revision.outcome == Ending::Running) {
            revision.outcome = Ending::Interrupted;
        }
    }

    /// Lets go of the oldest manifests, unless they are those of the last good state. Returns whether it did.
    pub fn drop_oldest_manifests(&mut self) -> bool {
        let spared = self.last_good().map(|revision| revision.number);
        let oldest =
            self.revisions.iter_mut().find(|revision| revision.place.is_some() && Some(revision.number) != spared);
        oldest.and_then(|revision| revision.place.take()).is_some()
    }

    /// Takes account of the Secrets that someone has deleted, given those that exist.
    pub fn forget_missing(&mut self, secrets: &[Value]) {
        let exists = |name: String| secrets.iter().any(|secret| secret.name() == name);
        for revision in &mut self.revisions {
            revision.place.take_if(|place| !place.names().all(exists));
        }
    }

    /// Whether a run that changed no object still has something to tell.
    pub fn is_news(&self, outcome: Ending) -> bool {
        match (self.newest().map(|newest| newest.outcome), outcome) {
            (None, _) => outcome != Ending::Interrupted,
            (Some(Ending::Ready), Ending::Applied) => false,
            (Some(last), _) => last != outcome,
        }
    }

    /// Whether the set began by creating all that it wrote, and no run has succeeded since.
    pub fn has_only_failed_to_install(&self) -> bool {
        let is_install = |first: &Revision| first.outcome == Ending::Failed && first.counts.keys().eq(["created"]);
        self.revisions.first().is_some_and(is_install)
            && !self.revisions.iter().any(|revision| revision.outcome.is_good())
    }

    /// Lets go of the manifests beyond the limit, and of the oldest revisions that have none.
    pub fn trim(&mut self) {
        let limit = self.limit();
        // Revisions that share their manifests count once.
        let mut good = Vec::new();
        let mut has_newer = false;
        for revision in self.revisions.iter_mut().rev().filter(|revision| revision.place.is_some()) {
            if revision.outcome.is_good() && !good.contains(&revision.place) {
                good.push(revision.place.clone());
            }
            let stays = if revision.outcome.is_good() {
                good.iter().take(limit).any(|place| *place == revision.place)
            } else {
                limit > 0 && !has_newer
            };
            revision.place.take_if(|_| !stays);
            has_newer = true;
        }
        while self.revisions.iter().filter(|revision| revision.place.is_none()).count() > LISTED
            && let Some(oldest) = self.revisions.iter().position(|revision| revision.place.is_none())
        {
            let mark = self.revisions.remove(oldest).point_of_no_return;
            // A rollback to an earlier revision still crosses it.
            if oldest > 0 {
                let next = &mut self.revisions[oldest].point_of_no_return;
                *next = next.take().or(mark);
            }
        }
    }

    /// The revision that was asked for, or else the last good state before the present one.
    pub fn target(&self, number: Option<u64>) -> Result<&Revision, String> {
        self.check()?;
        let present = self.newest().ok_or("is empty; it begins with the next ordered-apply")?;
        // Running a rollback again finishes it.
        let Some(number) = number.or(present.rollback_to.filter(|_| !present.outcome.is_good())) else {
            // A run that failed before it changed anything does not discredit a state that has been ready.
            // So `deploy || ordered-rollback` stays on the release that the deploy has left alone, or has gone back to.
            let is_intact = present.is_refused || present.outcome == Ending::RolledBack;
            let is_way_back = |revision: &Revision| {
                revision.state != present.state
                    || (!present.outcome.is_good() && (is_intact || revision.outcome == Ending::Ready))
            };
            let earlier =
                self.revisions.iter().rev().find(|revision| revision.outcome.is_good() && is_way_back(revision));
            let earlier = earlier.ok_or("has no good revision before the present one")?;
            let stored = self
                .revisions
                .iter()
                .rev()
                .find(|revision| revision.state == earlier.state && revision.is_restorable());
            return self.target(Some(stored.unwrap_or(earlier).number));
        };
        let cause = match self.revisions.iter().find(|revision| revision.number == number) {
            Some(revision) if revision.is_restorable() => return Ok(revision),
            Some(revision) if revision.outcome.is_good() => format!("has no manifests of revision {number}"),
            Some(revision) => format!("has no manifests of revision {number}, which is {}", revision.outcome.word()),
            None => format!("has no revision {number}"),
        };
        let restorable = Vec::from_iter(
            self.revisions
                .iter()
                .filter(|revision| revision.is_restorable())
                .map(|revision| revision.number.to_string()),
        );
        Err(match restorable.is_empty() {
            true => format!("{cause}\nNo revision has its manifests."),
            false => format!("{cause}\nThese revisions have their manifests: {}.", restorable.join(", ")),
        })
    }

    /// The revision that has the manifests of the last good state.
    pub fn last_good(&self) -> Option<&Revision> {
        let state = self.revisions.iter().rfind(|revision| revision.outcome.is_good())?.state;
        self.revisions.iter().rfind(|revision| revision.state == state && revision.is_restorable())
    }

    /// What the restorable revisions need of Helm's records.
    pub fn bookmarks(&self) -> impl Iterator<Item = &Bookmark> {
        self.revisions.iter().filter(|revision| revision.is_restorable()).flat_map(|revision| &revision.releases)
    }

    pub fn since(&self, number: u64) -> impl DoubleEndedIterator<Item = &Revision> {
        self.revisions.iter().filter(move |revision| revision.number > number)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Ending::{Applied, Failed, Interrupted, Ready};
    use super::*;

    fn history(outcomes: &[Ending]) -> History {
        let mut history = History::default();
        for &outcome in outcomes {
            let place = outcome.is_good().then(|| Place { name: history.revisions.len().to_string(), parts: 1 });
            history.add(Revision { outcome, place, ..Revision::default() });
        }
        history
    }

    fn default_target(history: &History) -> Option<u64> {
        history.target(None).ok().map(|it| it.number)
    }

    #[test]
    fn the_default_target_is_the_last_good_state_that_is_not_the_present_one() {
        assert_eq!(default_target(&history(&[Ready])), None);
        assert_eq!(default_target(&history(&[Ready, Applied, Failed, Interrupted])), Some(2));
        let mut waited_for_later = history(&[Ready, Applied, Ready]);
        waited_for_later.revisions[2].state = 2;
        assert_eq!(default_target(&waited_for_later), Some(1));
        let mut killed_rollback = history(&[Ready, Ready, Interrupted]);
        killed_rollback.revisions[2].rollback_to = Some(1);
        assert_eq!(default_target(&killed_rollback), Some(1));
    }

    #[test]
    fn failures_push_out_neither_good_manifests_nor_a_point_of_no_return() {
        let mut history = history(&[[Ready; 12].as_slice(), &[Failed; 300]].concat());
        history.revisions[20].point_of_no_return = Some("job.batch/migrate".into());
        history.trim();
        assert_eq!(history.revisions.iter().filter(|it| it.is_restorable()).count(), DEFAULT_LIMIT);
        assert_eq!(history.revisions.len(), DEFAULT_LIMIT + LISTED);
        assert!(history.since(12).any(|it| it.point_of_no_return.is_some()));
    }

    #[test]
    fn a_list_comes_back_and_one_of_a_newer_format_is_not_overwritten() {
        let (history, mut parent) = (history(&[Ready, Failed]), json!({}));
        history.write(&mut parent).unwrap();
        assert_eq!(History::read(&parent), history);

        let newer = json!({"binaryData": {KEY: STANDARD.encode(pack(br#"{"format": "3"}"#).unwrap())}});
        let (unread, mut patch) = (History::read(&newer), json!({}));
        unread.write(&mut patch).unwrap();
        assert_eq!((unread.fault, patch), (Some(Fault::NewerFormat), json!({})));
    }
}
