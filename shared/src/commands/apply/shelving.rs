//! Stores the manifests of a run's revision.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;
use tokio::time::timeout;

use super::Run;
use super::revision::GRACE;
use crate::inventory::history::{Ending, Place, Snapshot};
use crate::inventory::set::Set;
use crate::model::item::Role;

#[derive(Default)]
pub(super) struct Shelved {
    /// `None` if there was nothing to store.
    pub stored: Option<Result<Place, String>>,
    /// The Secrets of the history, if some may have become needless.
    pub listed: Vec<Value>,
    /// The earlier state that has the same manifests.
    pub repeated: Option<u64>,
}

impl Run<'_> {
    /// What is kept of the input. After a failure that is only its rollback hooks, for the way back from it.
    fn snapshot(&self, set: &Set, ending: Ending) -> Option<Snapshot> {
        let mut snapshot = match &self.chronicle.rollback {
            Some((_, snapshot)) => return ending.is_good().then(|| snapshot.clone()),
            None => self.trail.snapshot.clone(),
        };
        snapshot.field_manager.clone_from(&self.session.settings.manager);
        if !ending.is_good() {
            snapshot.stages.iter_mut().for_each(|stage| stage.manifests.clear());
            return (snapshot.has_rollback_hooks() && ending != Ending::RolledBack).then_some(snapshot);
        }
        let entries = self.ledgers.iter().flat_map(|ledger| &ledger.entries);
        let named: HashSet<_> = entries.filter(|it| it.item.role == Role::Apply).map(|it| &it.item.id).collect();
        snapshot.others = set.members().into_iter().map(|(id, _)| id).filter(|id| !named.contains(id)).collect();
        Some(snapshot)
    }

    /// For the newest revision of the record whose UID is `owner`. With `is_again`, it has been stored once in vain.
    pub(super) fn shelve(
        &self,
        set: &Rc<Set>,
        ending: Ending,
        evident_state: Option<u64>,
        owner: String,
        is_again: bool,
    ) -> impl Future<Output = Shelved> + use<> {
        let (set, mut earlier) = (set.clone(), set.history());
        let number = earlier.revisions.pop().map_or(0, |it| it.number);
        let keeps_manifests = self.planner.settings.history.limit.unwrap_or(earlier.limit()) > 0;
        let snapshot = self.snapshot(&set, ending).filter(|_| keeps_manifests);
        // Applying the last good input again, say to repair it, makes no new state.
        let may_repeat = ending.is_good()
            && self.chronicle.rollback.is_none()
            && !self
                .trail
                .deeds()
                .any(|deed| !deed.is_creation() && Snapshot::withholds(&deed.item.id, &set.parent.namespace));
        let last_good = earlier.last_good().filter(|it| may_repeat && evident_state != Some(it.state));
        let comparable = last_good.and_then(|last| Some((last.clone(), snapshot.clone()?)));
        let may_have_secrets =
            is_again || earlier.revisions.iter().any(|it| it.place.is_some() || it.outcome == Ending::Interrupted);
        async move {
            let storage = set.storage();
            let store = async { Some(storage.store(number, snapshot?, &owner).await) };
            let list = async { if may_have_secrets { storage.list().await } else { Vec::new() } };
            let repeated = async {
                let (last, mut own) = comparable?;
                own.withhold(&set.parent.namespace);
                let stored = timeout(GRACE, storage.load(&last)).await.ok()?.ok()?;
                stored.has_same_objects(&own).then_some(last.state)
            };
            let (stored, listed, repeated) = tokio::join!(store, list, repeated);
            Shelved { stored, listed, repeated }
        }
    }
}
