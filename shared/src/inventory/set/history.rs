//! A set's part in its history.

use serde_json::Value;
use tokio::time::timeout;

use super::Set;
use super::lock::Lock;
use crate::cluster::patience;
use crate::inventory::history::{self, Ending, History, Revision, Storage};
use crate::model::json::Json;
use crate::model::marks::LOCK;

/// What we leave in place of the lock. A release that keeps no history takes it for no lock and removes it, which is
/// the only trace that such a run is sure to leave.
const FREE: &str = "free";

fn catch_up(history: &mut History, parent: &Value) {
    history.catch_up(parent.annotation(LOCK).is_none());
}

impl Set {
    pub fn history(&self) -> History {
        self.record.borrow().history.clone()
    }

    pub fn edit_history<T>(&self, edit: impl FnOnce(&mut History) -> T) -> T {
        edit(&mut self.record.borrow_mut().history)
    }

    pub fn storage(&self) -> Storage<'_> {
        Storage { api: &self.api, parent: &self.parent, set_id: &self.id }
    }

    /// The record's UID, if we hold its lock.
    pub async fn held_uid(&self) -> Option<String> {
        self.held.lock().await.as_ref().map(|held| held.uid.clone())
    }

    /// Whether we hold the lock, and it has not expired.
    pub async fn is_ours(&self) -> bool {
        self.held_uid().await.is_some() && self.confirm_lock().await.is_ok()
    }

    /// Lists a run that has changed members without any manifests. With `keeps_state`, the last ones still hold.
    pub async fn note_run(&self, command: &str, has_succeeded: bool, keeps_state: bool) {
        let Some(state) = self.history().newest().map(|newest| newest.state) else { return };
        // A set that has been deleted, or that we have not locked, is not ours to write.
        if self.held.try_lock().is_ok_and(|held| held.is_none()) {
            return;
        }
        let user = timeout(patience::PREVIEW, history::user(&self.api)).await.ok().flatten().unwrap_or_default();
        let outcome = if has_succeeded { Ending::Applied } else { Ending::Failed };
        let (message, commit) = (Some(command.into()), history::commit());
        self.edit_history(|history| {
            history.add(Revision { user, outcome, message, commit, ..Revision::default() });
            if let Some(added) = history.revisions.last_mut().filter(|_| keeps_state && has_succeeded) {
                added.state = state;
            }
            history.trim();
        });
    }

    /// The history of a record, for someone who does not take its lock.
    pub fn history_of(parent: &Value) -> History {
        let mut history = History::read(parent);
        if Lock::on(parent).is_none_or(|lock| lock.is_abandoned()) {
            catch_up(&mut history, parent);
        }
        history
    }

    /// `parent` is the record as it was before we took its lock.
    pub(super) fn catch_up(&self, parent: Option<&Value>) {
        parent.into_iter().for_each(|parent| self.edit_history(|history| catch_up(history, parent)));
    }

    pub(super) fn has_history(&self) -> bool {
        self.record.borrow().history != History::default()
    }

    pub(super) fn no_lock(&self) -> Value {
        if self.has_history() { FREE.into() } else { Value::Null }
    }

    pub(super) async fn remove_history(&self) {
        if self.has_history() {
            let storage = self.storage();
            storage.sweep(storage.list().await, &History::default()).await;
        }
    }
}
