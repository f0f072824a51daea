//! Carries out a change: a synchronous scheduler, an async driver around it, and what each step does.

mod apply;
mod claims;
mod clearance;
mod conclusion;
mod delete;
mod driver;
mod gone;
mod held_back;
pub mod helm;
pub mod helm_takeover;
mod holds;
mod launch;
mod logs;
mod monitor;
mod preview;
mod progress;
mod ready;
mod replace;
mod swap;
mod verify;

use std::cell::Cell;

use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub use self::launch::{launch, report, report_refusals, stopped_by};
pub use self::progress::{Entry, Ledger};
use self::progress::{Fence, Progress, State};
pub use self::verify::{Standard, verify};
use crate::change::Change;
use crate::cluster::store::{Blocked, Store, View};
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::order::Order;
use crate::session::Session;

/// One change, being carried out.
struct Engine<'a> {
    change: &'a Change<'a>,
    session: &'a Session,
    store: &'a Store,
    items: &'a [Item],
    plan: &'a Order,
    states: Vec<State>,
    /// Whether every object is known to be acceptable. Nothing is deleted before.
    clearance: OnceCell<Result<(), Why>>,
    /// When the last write began or the last wait ended. What we learnt before may have changed meanwhile.
    last_active: Cell<Option<Instant>>,
    began: Instant,
}

impl<'a> Engine<'a> {
    fn new(change: &'a Change<'a>) -> Self {
        let Change { session, store, items, plan, .. } = change;
        let states = items.iter().map(|_| State::default()).collect();
        Self {
            change,
            session,
            store,
            items,
            plan,
            states,
            clearance: OnceCell::new(),
            began: Instant::now(),
            last_active: Cell::default(),
        }
    }

    /// What has been done to an item.
    fn action(&self, at: usize) -> Option<Outcome> {
        match &*self.states[at].progress.borrow() {
            Progress::Untouched | Progress::Applying => None,
            Progress::Applied(write) => Some(write.outcome),
            Progress::Deleting | Progress::Deleted if self.items[at].role == Role::Apply => Some(Outcome::Deleted),
            Progress::Deleting | Progress::Deleted => Some(self.change.inspector.removal.outcome()),
            Progress::Absent | Progress::Vanished => Some(Outcome::Gone),
            Progress::Kept => Some(Outcome::Kept),
        }
    }

    fn advance(&self, at: usize, progress: Progress) {
        self.states[at].progress.replace(progress);
    }

    fn progress(&self, at: usize) -> Progress {
        self.states[at].progress.borrow().clone()
    }

    /// The item's identity, with its generated name once it has one.
    fn id(&self, at: usize) -> ObjectId {
        self.fence(at).map_or_else(|| self.items[at].id.clone(), |fence| fence.id)
    }

    fn uid(&self, at: usize) -> Option<String> {
        self.fence(at).map(|fence| fence.uid).filter(|uid| !uid.is_empty())
    }

    fn fence(&self, at: usize) -> Option<Fence> {
        self.states[at].fence.borrow().clone()
    }

    fn set_fence(&self, at: usize, object: &Value) {
        let id = ObjectId { name: object.name().into(), ..self.items[at].id.clone() };
        let fence = Fence { id, uid: object.uid().into(), generation: object.number("metadata.generation") };
        self.states[at].fence.replace(Some(fence));
    }

    fn remark(&self, at: usize, why: Why) {
        self.states[at].remark.replace(Some(why));
    }

    fn note_idle(&self, at: usize, why: Why) {
        self.session.events.warn(format!("{} is not running: {}", self.id(at), why.message));
        self.remark(at, why);
    }

    /// Comes before each write. While we hold the lock, no other run has changed the set or forgotten a member.
    async fn before_change(&self) -> Result<(), Why> {
        match self.change.set {
            Some(set) => Box::pin(set.confirm_lock()).await,
            None => Ok(()),
        }
    }

    fn note_activity(&self) {
        self.last_active.set(Some(Instant::now()));
    }

    /// Waits for a condition on the cluster, and says why on behalf of an item.
    async fn wait_for<T>(&self, at: usize, check: impl FnMut(&View<'_>) -> Result<T, Blocked>) -> Result<T, Failure> {
        let id = self.id(at);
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
}
