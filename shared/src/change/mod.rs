//! What a run will do. This layer gathers facts and asks the rules. Its [`write`] also serves the executor, so that a
//! dry run and the real write are the same code.

mod admission;
pub mod config;
mod decide;
mod decision;
mod foresight;
pub mod helm;
pub mod helm_takeover;
pub mod hooks;
mod in_use;
pub mod membership;
pub mod namespaces;
pub mod outline;
mod planner;
mod preflight;
mod prune;
pub mod removal;
pub mod replacement;
pub mod resolve;
pub mod rollback;
mod settings;
pub mod stages;
pub mod targets;
pub mod undo;
pub mod write;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde_json::Value;
use tokio::time::timeout;

pub use self::decision::{Action, Basis, Decision};
pub use self::planner::{Planner, Prepared};
pub use self::preflight::Earlier;
pub use self::prune::Pruner;
use self::removal::{Inspector, Removal, Survey};
pub use self::settings::{ApplySettings, Preflight, Prune, RevisionSettings};
use crate::cluster::patience;
use crate::cluster::store::{Blocked, Store};
use crate::inventory::journal::Journal;
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::Item;
use crate::model::marks::Recreate;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::rules::deletion::Intent;
use crate::rules::order::{self, Order};
use crate::session::Session;

/// For each object what will be done to it and why, and the order. A dry run prints it, the question on a terminal
/// sums it up, and the executor carries it out.
pub struct Change<'a> {
    pub session: &'a Session,
    pub store: Rc<Store>,
    pub items: Vec<Item>,
    pub plan: Order,
    /// The set whose lock the run holds. What it applies from manifests becomes a member.
    pub set: Option<&'a Set>,
    /// What the flags allow, over and above each object's marks.
    pub recreate: Recreate,
    /// Former members will go afterwards, and may hold something that an object needs now.
    pub prunes_later: bool,
    /// The Helm release whose fields become ours.
    pub helm_release: Option<&'a str>,
    /// What was meant to go and stays, with the reason.
    pub kept: Vec<(Item, Why)>,
    /// What will go although the input does not list it.
    pub notices: Vec<String>,
    /// The user has agreed to the decisions as they stand, so no other object may be replaced.
    pub is_agreed: Cell<bool>,
    /// An object of a later change that preflight has refused, so that this one must not start.
    pub refused_elsewhere: Cell<Option<ObjectId>>,
    /// Helm has just deleted the items.
    pub follows_uninstall: bool,
    /// The items are a Helm release's. Such a change is only ever validated and shown.
    pub release: Option<helm::Upgrade>,
    pub inspector: Inspector<'a>,
    pub journal: Journal<'a>,
    decisions: Vec<RefCell<Decision>>,
    /// The items that have been written, and that no decision needs to wait for any more.
    written: Vec<Cell<bool>>,
    has_begun: Cell<bool>,
}

impl<'a> Change<'a> {
    pub fn new(session: &'a Session, store: Rc<Store>, items: Vec<Item>, plan: Order, set: Option<&'a Set>) -> Self {
        Self {
            recreate: Recreate::Never,
            prunes_later: false,
            helm_release: None,
            kept: Vec::new(),
            notices: Vec::new(),
            is_agreed: Cell::default(),
            refused_elsewhere: Cell::default(),
            follows_uninstall: false,
            release: None,
            inspector: Inspector::new(session, store.clone(), Removal::new(session, Intent::Named, set)),
            journal: Journal::open(&session.api, set),
            decisions: items.iter().map(|item| RefCell::new(Decision::unread(item))).collect(),
            has_begun: Cell::default(),
            written: vec![Cell::default(); items.len()],
            session,
            store,
            items,
            plan,
            set,
        }
    }

    /// Puts items in order. With `wait`, the plan ends with a wait for all of them.
    pub fn of(session: &'a Session, items: Vec<Item>, wait: bool, set: Option<&'a Set>) -> Result<Self, Fatal> {
        Self::in_store(session, observe(session, &items), items, wait, set)
    }

    /// The same, for items that `store` has begun to read.
    pub fn in_store(
        session: &'a Session,
        store: Rc<Store>,
        mut items: Vec<Item>,
        wait: bool,
        set: Option<&'a Set>,
    ) -> Result<Self, Fatal> {
        order::sort(&mut items);
        items.iter().filter(|item| !item.has_generated_name()).for_each(|item| store.track(&item.resource, &item.id));
        let plan = order::plan(&items, &order::Options { wait, ..order::Options::default() })?;
        Ok(Self::new(session, store, items, plan, set))
    }

    /// Only waits until each item is gone.
    pub fn of_absence(session: &'a Session, items: Vec<Item>) -> Self {
        let (store, plan) = (observe(session, &items), order::plan_absence(&items));
        Self::new(session, store, items, plan, None)
    }

    /// The same, once Helm has deleted them. Without `wait`, there is only their result to give.
    pub fn after_uninstall(session: &'a Session, items: Vec<Item>, wait: bool) -> Self {
        let mut change = Self { follows_uninstall: true, ..Self::of_absence(session, items) };
        change.plan.graph.steps.retain(|_| wait);
        change
    }

    /// Deletes what a survey has doomed.
    pub fn of_survey(session: &'a Session, survey: Survey, wait: bool, set: Option<&'a Set>) -> Result<Self, Fatal> {
        let Survey { store, removal, doomed, kept, notices } = survey;
        Ok(Self { kept, notices, ..Self::in_store(session, store, doomed, wait, set)?.removing(removal) })
    }

    fn removing(self, removal: Removal) -> Self {
        Self { inspector: Inspector::new(self.session, self.store.clone(), removal), ..self }
    }

    pub fn allowing(self, recreate: Recreate) -> Self {
        Self { recreate, ..self }
    }

    pub fn decision(&self, at: usize) -> Decision {
        self.decisions[at].borrow().clone()
    }

    pub fn decisions(&self) -> impl Iterator<Item = (&Item, Decision)> {
        self.items.iter().enumerate().map(|(at, item)| (item, self.decision(at)))
    }

    /// The first object that the server or a guard refuses.
    pub fn refused(&self) -> Option<&Item> {
        self.decisions().find(|(_, decision)| decision.refusal().is_some()).map(|(item, _)| item)
    }

    /// The set that an item belongs to. Hooks, and what we add to a run ourselves, belong to none.
    pub fn set_of(&self, at: usize) -> Option<&'a Set> {
        self.set.filter(|_| !self.items[at].is_hook() && self.items[at].origin.is_some())
    }

    /// Whether a write may have changed the grounds of the decisions.
    pub fn has_begun(&self) -> bool {
        self.has_begun.get()
    }

    pub fn note_written(&self, at: usize, has_changed: bool) {
        self.written[at].set(true);
        self.has_begun.set(self.has_begun.get() || has_changed);
    }
}

/// A store that has begun to read these items.
pub fn observe<'a>(session: &Session, items: impl IntoIterator<Item = &'a Item> + Clone) -> Rc<Store> {
    observe_in(Store::new(session.api.clone()), items)
}

/// The same, in a store that has read other things.
pub fn observe_in<'a>(store: Store, items: impl IntoIterator<Item = &'a Item> + Clone) -> Rc<Store> {
    let named = || items.clone().into_iter().filter(|item| !item.has_generated_name());
    named().for_each(|item| store.track(&item.resource, &item.id));
    // A custom kind's CRD may be still to come.
    named().filter(|item| !item.resource.is_custom()).for_each(|item| store.prefetch(&item.resource, &item.id));
    Rc::new(store)
}

/// The live object of each item, all read side by side. With `may_hide`, one that RBAC hides counts as absent.
pub async fn read_all<'a>(
    store: &Store,
    items: impl IntoIterator<Item = &'a Item>,
    may_hide: bool,
) -> Result<Vec<Option<Rc<Value>>>, Why> {
    let mut readable = Vec::new();
    for item in items {
        readable.push((item, store.served_version(&item.resource).await?));
    }
    let named = || readable.iter().filter(|(item, _)| !item.has_generated_name());
    named().filter(|(item, served)| item.resource != *served).for_each(|(item, served)| store.track(served, &item.id));
    named().for_each(|(item, served)| store.prefetch(served, &item.id));
    let mut all = Vec::new();
    for (item, served) in &readable {
        give_way().await;
        let read = store.read(|view| match view.object(served, &item.id) {
            Err(Blocked::Forbidden(_)) if may_hide => Ok(None),
            live => live,
        });
        all.push(if item.has_generated_name() { None } else { read.await? });
    }
    Ok(all)
}

/// Gives up on reading a custom resource, which may be unreadable until this very run has repaired its conversion webhook.
async fn unless_held_up<T>(is_custom: bool, reading: impl Future<Output = T>) -> Option<T> {
    if is_custom { timeout(patience::PREVIEW, reading).await.ok() } else { Some(reading.await) }
}
