//! Gathers the facts that a deletion is judged by. What cannot be read is waited for, and never taken to be absent.

mod contents;
mod family;
pub mod in_use;
mod lineage;
mod survey;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;

pub use self::family::{Dependent, Family};
use self::lineage::Lineages;
pub use self::survey::{Inspected, Survey};
use crate::cluster::store::{Blocked, Store, View};
use crate::cluster::{Api, Request, patience};
use crate::helm::Records;
use crate::inventory::set::Set;
use crate::model::api_error::ApiError;
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::loss::Loss;
use crate::model::object::ObjectId;
use crate::rules::deletion::{Facts, Intent, Objection, Permit, Scope, may_delete, possible_adopter};
use crate::session::{Mode, Session};

pub type Judgement = Result<Permit, Objection>;

/// Why a phase deletes, and what is known that bears on all its deletions.
#[derive(Clone)]
pub struct Deletion {
    pub intent: Intent,
    /// What a deleted object's result is called.
    pub outcome: Outcome,
    pub scope: Scope,
    /// For each surveyed object, whether data goes with it.
    takes_data: HashMap<ObjectId, bool>,
}

impl Default for Deletion {
    fn default() -> Self {
        Self { intent: Intent::Named, outcome: Outcome::Deleted, scope: Scope::default(), takes_data: HashMap::new() }
    }
}

impl Deletion {
    pub fn new(session: &Session, intent: Intent, set: Option<&Set>) -> Self {
        let scope = Scope {
            allow_data_loss: session.settings.deleting.allow_data_loss,
            orphan: session.settings.deleting.options.orphan,
            set: set.map(|set| set.id.clone()),
            manager: session.settings.writing.manager.clone(),
            own: set.map(|set| set.members.made()).unwrap_or_default(),
            ..Scope::default()
        };
        let outcome = if intent == Intent::Prune { Outcome::Pruned } else { Outcome::Deleted };
        Self { intent, outcome, scope, takes_data: HashMap::new() }
    }

    /// How a question names the deletion of an object.
    pub fn loss(&self, item: &Item) -> Loss {
        let verb = if self.outcome == Outcome::Pruned { "prune" } else { "delete" };
        Loss::of_object(verb, &item.id)
            .with_data(self.takes_data.get(&item.id).copied().unwrap_or(item.id.holds_data()))
    }
}

/// What has been read of the cluster. A phase goes on with that of its planning if nothing has been written since.
#[derive(Clone)]
pub struct Readings {
    pub store: Rc<Store>,
    lineages: Rc<Lineages>,
}

impl Readings {
    pub fn new(api: &Rc<Api>) -> Self {
        Self { store: Rc::new(Store::new(api.clone())), lineages: Rc::default() }
    }
}

pub struct Inspector<'a> {
    session: &'a Session,
    store: Rc<Store>,
    lineages: Rc<Lineages>,
    pub intent: Intent,
    pub scope: RefCell<Scope>,
    /// A survey reads what it needs once. A step reads it again.
    is_surveying: bool,
}

impl<'a> Inspector<'a> {
    pub fn new(session: &'a Session, readings: &Readings, deletion: &Deletion) -> Self {
        let Readings { store, lineages } = readings.clone();
        Self {
            session,
            store,
            lineages,
            intent: deletion.intent,
            scope: deletion.scope.clone().into(),
            is_surveying: false,
        }
    }

    /// For an item to remove, which holds its live object.
    pub async fn judge_removal(&self, object: &Item) -> Result<Judgement, Why> {
        let intent = if object.reported { self.intent } else { self.intent.for_contents() };
        Ok(self.judge(intent, object, Facts::default()).await?.0)
    }

    /// Adds to what the caller `knows` only if that leaves the answer open.
    pub async fn judge(&self, intent: Intent, object: &Item, knows: Facts) -> Result<(Judgement, Facts), Why> {
        let ask = |facts: &Facts| may_delete(intent, object, &self.scope.borrow(), facts);
        let facts = if ask(&knows).is_ok() { Box::pin(self.facts(intent, object, knows)).await? } else { knows };
        Ok((ask(&facts), facts))
    }

    /// Asks the server whether it would carry out a deletion.
    pub async fn try_out(&self, permit: &Permit, patience: Option<Duration>) -> Result<(), ApiError> {
        if self.session.settings.mode == Mode::ReadOnly {
            return Ok(());
        }
        let request = Request::delete(permit, self.session.settings.deleting.options).dry_run().patience(patience);
        match self.session.api.send(&request).await {
            Err(error) if !error.is_absent() && !error.is_outdated() => Err(error),
            _ => Ok(()),
        }
    }

    async fn facts(&self, intent: Intent, object: &Item, mut facts: Facts) -> Result<Facts, Why> {
        if let Some(release) = possible_adopter(object) {
            let records = Box::pin(Records::read(&self.session.api, &release)).await;
            facts.has_adopter = records.ok().is_none_or(|records| records.exists());
        }
        if object.id.is_namespace_or_crd() {
            facts.contents = Box::pin(self.contents(intent, object)).await?;
            if intent == Intent::Member {
                Box::pin(self.learn_what_members_made(&facts.contents)).await?;
            }
        } else if self.scope.borrow().orphan {
            return Ok(facts);
        }
        // What the contents of a Namespace own is in that Namespace too.
        let owners = facts.lasting_contents().filter(|_| object.id.is_crd()).chain([object]);
        let searches = owners
            .filter(|owner| owner.resource.is_custom())
            .map(|owner| Box::pin(self.search_dependents(intent, owner)));
        let (found, owned) = tokio::try_join!(try_join_all(searches), self.owned_data(intent, object))?;
        (facts.dependents, facts.hidden) = owned;
        facts.dependents.extend(found.into_iter().flatten());
        Ok(facts)
    }

    /// A custom resource can own objects of any kind.
    async fn search_dependents(&self, intent: Intent, owner: &Item) -> Result<Vec<Item>, Why> {
        let family = Family::of(&self.session.api, &owner.resource, &owner.id).await.map_err(|error| error.why())?;
        if !self.is_surveying {
            family.catch_up(&self.store);
        }
        let look = |view: &View<'_>| family.remaining(view, Some(owner.body.uid()), None);
        let found =
            self.read_or_excuse(intent, &owner.id, "dependents", self.read(&self.store, &owner.id, look)).await?;
        let item = |(id, object): Dependent| Some(Item::of_live(family.resource_of(&id)?, object));
        Ok(found.into_iter().flatten().filter_map(item).collect())
    }

    /// Waits out faults on behalf of `subject`.
    async fn read<T>(
        &self,
        store: &Store,
        subject: &ObjectId,
        look: impl FnMut(&View<'_>) -> Result<T, Blocked>,
    ) -> Result<T, Why> {
        let unknown =
            |why: Why| Why { message: format!("cannot see what it would take along: {}", why.message), ..why };
        let mut has_waited = false;
        let on_wait = |why: Why| {
            has_waited = true;
            self.session.events.waiting(subject, unknown(why));
            Ok(())
        };
        let found = store.until(look, on_wait).await;
        if has_waited {
            self.session.events.done_waiting(subject);
        }
        found.map_err(unknown)
    }

    /// Where the user has said that marks do not count, not knowing them is no reason to wait for long.
    async fn read_or_excuse<T>(
        &self,
        intent: Intent,
        subject: &ObjectId,
        what: &str,
        read: impl Future<Output = Result<T, Why>>,
    ) -> Result<Option<T>, Why> {
        if intent.guards_marks(&self.scope.borrow()) {
            return read.await.map(Some);
        }
        let found = timeout(patience::PREVIEW, read).await.ok().and_then(Result::ok);
        if found.is_none() {
            self.session.events.done_waiting(subject);
            self.session.events.warn(format!("cannot see the {what} of {subject}; they go with it"));
        }
        Ok(found)
    }
}
