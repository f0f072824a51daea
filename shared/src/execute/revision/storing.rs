//! Stores the manifests of a run's revision.

use futures::FutureExt;
use serde_json::Value;
use tokio::time::timeout;

use super::{GRACE, Goal, manifests};
use crate::cluster::Backoff;
use crate::helm::Bookmark;
use crate::inventory::history::{Ending, History, Place, Snapshot};
use crate::inventory::set::Set;
use crate::model::marks::is_hook;
use crate::plan::rollback::whole_snapshot;
use crate::plan::{Log, ReleaseRecord};
use crate::session::Session;

#[derive(Default)]
pub(super) struct Stored {
    /// `None` if there was nothing to store.
    pub place: Option<Result<Place, String>>,
    /// The Secrets of the history, if some may have become needless.
    pub listed: Vec<Value>,
    /// The earlier state that has the same manifests.
    pub repeated: Option<u64>,
}

pub(super) struct Storer<'a> {
    pub session: &'a Session,
    pub set: &'a Set,
    pub goal: &'a Goal,
    pub limit: Option<usize>,
    pub log: &'a Log,
    pub record_uid: &'a str,
}

impl Storer<'_> {
    /// For the newest revision. With `is_again`, it has been stored once in vain.
    pub async fn store(self, ending: Ending, is_again: bool) -> Stored {
        let mut earlier = self.set.history();
        let number = earlier.revisions.pop().map_or(0, |revision| revision.number);
        if let Some(target) =
            self.goal.revision().filter(|_| ending.is_good() && self.log.changes().is_empty() && self.limit != Some(0))
        {
            // A rollback that has changed nothing must not push an earlier release out of the history.
            return Stored { place: target.place.clone().map(Ok), ..Stored::default() };
        }
        let keeps_manifests = self.limit.unwrap_or(earlier.limit()) > 0;
        let may_have_secrets = is_again
            || earlier
                .revisions
                .iter()
                .any(|revision| revision.place.is_some() || revision.outcome == Ending::Interrupted);
        let list =
            async { if may_have_secrets { self.set.storage().list().await.unwrap_or_default() } else { Vec::new() } };
        let load = async {
            let last_good = earlier
                .last_good()
                .filter(|_| keeps_manifests && ending.is_good() && self.goal.revision().is_none())?;
            timeout(GRACE, whole_snapshot(self.set, last_good)).await.ok()?.ok()
        };
        let last_good = load.shared();
        let store = async {
            let snapshot = self.snapshot(ending, last_good.clone()).await.filter(|_| keeps_manifests)?;
            Some((self.store_making_room(number, &snapshot).await, snapshot))
        };
        let (stored, listed, last_good) = tokio::join!(store, list, last_good.clone());
        let Some((place, mut snapshot)) = stored else { return Stored { listed, ..Stored::default() } };

        // Applying the last good input again, say to repair it, makes no new state.
        let home = &self.set.parent.namespace;
        let has_unseen_change =
            self.log.changes().iter().any(|change| !change.is_creation() && Snapshot::withholds(&change.item.id, home));
        snapshot.withhold(home);
        // A part of the input does not repair what a failed run has done to the rest.
        let applied = self.log.records.iter().filter(|record| record.item.can_join()).count();
        let was_good = earlier.newest().map(|newest| newest.state) == earlier.last_good().map(|good| good.state);
        let is_whole = was_good || applied >= snapshot.manifests().filter(|manifest| !is_hook(manifest)).count();
        let then = earlier.last_good().map(|good| &good.releases[..]).unwrap_or_default();
        let is_as_then = |record: &ReleaseRecord| {
            then.iter().any(|was| {
                *was == record.bookmark
                    || *was == Bookmark { revision: record.repeats.unwrap_or_default(), ..record.bookmark.clone() }
            })
        };
        let has_same_releases = self.log.releases.iter().all(is_as_then)
            && self.log.installed().count() == self.log.releases.len()
            && (was_good || self.log.releases.len() == then.len());
        let is_repeated = is_whole
            && has_same_releases
            && !has_unseen_change
            && last_good.is_some_and(|last_good| last_good.has_same_objects(&snapshot));
        let repeated = earlier.last_good().filter(|_| is_repeated).map(|revision| revision.state);
        Stored { place: Some(place), listed, repeated }
    }

    /// What is kept of the set. After a failure that is only the input's rollback hooks, for the way back from it.
    async fn snapshot(&self, ending: Ending, last_good: impl Future<Output = Option<Snapshot>>) -> Option<Snapshot> {
        let mut snapshot = self.goal.snapshot().clone();
        snapshot.field_manager.clone_from(&self.session.settings.writing.manager);
        match self.goal {
            Goal::Revision(..) if ending.is_good() => Some(manifests::after_rollback(self.set, self.log, snapshot)),
            Goal::Revision(..) => None,
            Goal::Input(_) if ending.is_good() => {
                Some(manifests::after_deploy(self.session, self.set, self.log, snapshot, last_good).await)
            }
            Goal::Input(_) => (snapshot.has_rollback_hooks() && ending != Ending::RolledBack).then_some(snapshot),
        }
    }

    /// Where a quota is full, the oldest revisions give up their manifests, one at a time.
    async fn store_making_room(&self, number: u64, snapshot: &Snapshot) -> Result<Place, String> {
        let storage = self.set.storage();
        // It takes the quota's controller a moment to count a deletion.
        let mut backoff: Option<Backoff> = None;
        loop {
            let error = match storage.store(number, snapshot.clone(), self.record_uid).await {
                Err(error) if error.quota_excess().is_some() => error,
                outcome => return outcome.map_err(|error| error.to_string()),
            };
            if let Some(backoff) = &mut backoff
                && backoff.again(GRACE).await
            {
                continue;
            }
            if !self.set.edit_history(History::drop_oldest_manifests) {
                return Err(error.to_string());
            }
            self.set.save().await.map_err(|why| why.message)?;
            storage.sweep(storage.list().await.unwrap_or_default(), &self.set.history()).await;
            backoff = Some(Backoff::default());
        }
    }
}
