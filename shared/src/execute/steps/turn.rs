//! All that a step is given: one item of a phase, and the means to act on it.

use serde_json::Value;
use tokio::time::Instant;

use super::PhaseRun;
use super::progress::{Fence, Progress, State};
use crate::cluster::store::{Blocked, Store, View};
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::plan::{Entry, Record};
use crate::rules::order::Relations;
use crate::session::Session;
use crate::write::{Batch, Target};

#[derive(Clone, Copy)]
pub(in crate::execute) struct Turn<'a> {
    pub(super) phase: &'a PhaseRun<'a>,
    /// The item's place in its phase.
    pub(super) at: usize,
    pub(super) item: &'a Item,
    pub(super) session: &'a Session,
    pub(super) store: &'a Store,
}

impl<'a> Turn<'a> {
    pub(super) fn batch(&self) -> &'a Batch<'a> {
        &self.phase.batch
    }

    pub(super) fn target(&self) -> Target<'a> {
        self.batch().target(self.at)
    }

    /// What the plan says of the item.
    pub(super) fn entry(&self) -> &'a Entry {
        &self.phase.entries[self.at]
    }

    pub(super) fn relations(&self) -> &'a Relations {
        &self.phase.order.relations[self.at]
    }

    pub(super) fn sibling(&self, at: usize) -> Self {
        self.phase.turn(at)
    }

    pub(super) fn state(&self) -> &'a State {
        &self.phase.states[self.at]
    }

    /// What has been done to the item.
    pub(super) fn action(&self) -> Option<Outcome> {
        match &*self.state().progress.borrow() {
            Progress::Untouched | Progress::Applying => None,
            Progress::Applied(write) => Some(write.outcome),
            Progress::Deleting | Progress::Deleted if self.item.role == Role::Apply => Some(Outcome::Deleted),
            Progress::Deleting | Progress::Deleted => Some(self.batch().terms.deletion.outcome),
            Progress::Absent | Progress::Vanished => Some(Outcome::Gone),
            Progress::Kept => Some(Outcome::Kept),
        }
    }

    pub(super) fn advance(&self, progress: Progress) {
        self.state().progress.replace(progress);
    }

    pub(super) fn progress(&self) -> Progress {
        self.state().progress.borrow().clone()
    }

    /// The item's identity, with its generated name once it has one.
    pub(super) fn id(&self) -> ObjectId {
        self.fence().map_or_else(|| self.item.id.clone(), |fence| fence.id)
    }

    pub(super) fn uid(&self) -> Option<String> {
        self.fence().map(|fence| fence.uid).filter(|uid| !uid.is_empty())
    }

    pub(super) fn fence(&self) -> Option<Fence> {
        self.state().fence.borrow().clone()
    }

    pub(super) fn set_fence(&self, object: &Value) {
        let id = ObjectId { name: object.name().into(), ..self.item.id.clone() };
        let fence = Fence { id, uid: object.uid().into(), generation: object.number("metadata.generation") };
        self.state().fence.replace(Some(fence));
    }

    pub(super) fn remark(&self, why: Why) {
        self.state().remark.replace(Some(why));
    }

    pub(super) fn note_idle(&self, why: Why) {
        self.session.events.warn(format!("{} is not running: {}", self.id(), why.message));
        self.remark(why);
    }

    /// Comes before each write. While we hold the lock, no other run has changed the set or forgotten a member.
    pub(super) async fn before_change(&self) -> Result<(), Why> {
        match self.batch().set {
            Some(set) => Box::pin(set.confirm_lock()).await,
            None => Ok(()),
        }
    }

    pub(super) fn note_activity(&self) {
        self.phase.last_active.set(Some(Instant::now()));
    }

    /// Waits for a condition on the cluster, and says why on behalf of the item.
    pub(super) async fn wait_for<T>(&self, check: impl FnMut(&View<'_>) -> Result<T, Blocked>) -> Result<T, Failure> {
        let id = self.id();
        let looks_once = self.session.settings.timeout.is_zero();
        let mut has_waited = false;
        let on_wait = |why: Why| {
            has_waited = true;
            if looks_once {
                return Err(why);
            }
            self.session.events.waiting(&id, why);
            Ok(())
        };
        let outcome = self.store.until(check, on_wait).await;
        if has_waited {
            self.session.events.done_waiting(&id);
            self.note_activity();
        }
        outcome.map_err(|why| if has_waited && looks_once { Failure::unfinished(why) } else { why.into() })
    }

    /// The item's line in the run's log, as far as the item itself can tell.
    pub(super) fn record(&self) -> Record {
        let entry = self.entry();
        let progress = self.progress();
        Record {
            item: Item { id: self.id(), ..self.item.clone() },
            stage: None,
            outcome: self.action(),
            planned_before: entry.before.clone(),
            is_in_doubt: matches!(progress, Progress::Applying) && entry.writes() && entry.is_read,
            is_gone: matches!(progress, Progress::Deleted | Progress::Vanished),
            write: if let Progress::Applied(write) = progress { Some(write) } else { None },
            was_awaited: false,
            is_autoscaled: self.phase.order.relations.get(self.at).is_some_and(|relations| relations.is_autoscaled),
        }
    }
}
