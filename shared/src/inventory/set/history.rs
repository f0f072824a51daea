//! A set's part in its history.

use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;
use tokio::time::timeout;

use super::Set;
use crate::cluster::lock::Lock;
use crate::cluster::patience;
use crate::inventory::history::{self, Ending, History, Revision, Storage};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::item::Item;
use crate::model::object::ObjectId;

impl Set {
    pub fn history(&self) -> History {
        self.record.borrow().history.clone()
    }

    pub fn edit_history<T>(&self, edit: impl FnOnce(&mut History) -> T) -> T {
        edit(&mut self.record.borrow_mut().history)
    }

    pub fn storage(&self) -> Storage<'_> {
        let first_home = self.record.borrow().moved_from.clone();
        Storage { api: &self.api, parent: &self.parent, set_id: &self.id, first_home }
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
            history.catch_up();
        }
        history
    }

    /// Deletes the copies of Helm's records that no revision of `history` needs.
    pub async fn sweep_archives(&self, history: &History) {
        let needed = Vec::from_iter(history.bookmarks().map(|bookmark| bookmark.archive_id(&self.id)));
        let needless = Vec::from_iter(self.record.borrow().archives.iter().filter(|id| !needed.contains(id)).cloned());
        let delete = async |id: &ObjectId| {
            if let Some(copy) = self.api.get(&built_in("Secret"), &id.namespace, &id.name).await? {
                self.api.delete_own(&Item::of_live(built_in("Secret"), Rc::new(copy))).await?;
            }
            Ok::<_, ApiError>(self.record.borrow_mut().archives.remove(id))
        };
        drop(timeout(patience::PREVIEW, join_all(needless.iter().map(delete))).await);
    }

    pub(super) fn has_history(&self) -> bool {
        self.record.borrow().history != History::default()
    }

    pub(super) async fn remove_history(&self) {
        if self.has_history() {
            let storage = self.storage();
            storage.sweep(storage.list().await.unwrap_or_default(), &History::default()).await;
        }
    }
}
