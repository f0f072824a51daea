//! The apply step: wait until the way is clear, write, and deal with what the server says.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::progress::Write;
use super::{Engine, Progress, holds};
use crate::change::write::{Refusal, Writer, Written};
use crate::change::{Action, Basis};
use crate::cluster::store::{Blocked, View};
use crate::cluster::{Backoff, patience};
use crate::model::api_error::ApiError;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;

impl Engine<'_> {
    /// Applies an item once, however many ask for it.
    pub(super) async fn apply(&self, at: usize) -> Result<(), Failure> {
        let once = || {
            self.advance(at, Progress::Applying);
            self.converge(at)
        };
        let outcome = self.states[at].applied.get_or_init(once).await;
        self.note_validity(at, outcome.is_ok());
        outcome.clone()
    }

    async fn converge(&self, at: usize) -> Result<(), Failure> {
        let (item, change) = (&self.items[at], self.change);
        let mut backoff = Backoff::default();
        loop {
            let live = self.await_clear_way(at).await?;
            self.before_change().await?;
            let is_done = match &live {
                Some(live) => Box::pin(self.do_without_update(at, live)).await?,
                None => Box::pin(self.prepare_creation(at)).await?,
            };
            if is_done {
                return Ok(());
            }
            if self.session.settings.wait && ownership::owns_pods(&item.id) && !item.has_generated_name() {
                self.store.watch_ahead(&item.resource, &item.id);
            }
            let started = Instant::now();
            let error = match Writer::new(change, at).write(live.clone()).await {
                // Its deletion began after we looked.
                Ok(Written { object, .. }) if object.is_terminating() => {
                    self.store.remember(&item.resource, &item.id, object);
                    continue;
                }
                Ok(Written { object, outcome }) => {
                    if outcome != Outcome::Unchanged {
                        self.last_active.set(self.last_active.get().max(Some(started)));
                    }
                    return Box::pin(self.record_write(at, outcome, live, object)).await;
                }
                Err(Refusal::Other(failure)) => return Err(failure),
                Err(Refusal::Immutable { live, change: field }) => {
                    let grounds = Box::pin(change.grounds_for_change(at, &live, field, None)).await?;
                    return Box::pin(self.prove_and_replace(at, &live, grounds)).await;
                }
                Err(Refusal::Server(error)) => error,
            };
            let is_restored = Box::pin(self.restore_prerequisite(at, &error)).await?;
            if !is_restored && !self.lag(at, &error).is_some_and(|lag| backoff.is_within(lag)) {
                return Err(change.explain_refusal(error));
            }
            self.session.events.waiting(&item.id, error.why());
            backoff.pause().await;
        }
    }

    /// Follows a decision to leave or to replace a live object. Returns whether there was one.
    async fn do_without_update(&self, at: usize, live: &Rc<Value>) -> Result<bool, Failure> {
        let decision = self.change.decision(at);
        // Only its delete policy says whether a hook that is left from an earlier run may stay.
        if decision.needs_no_write(live) && !self.items[at].is_hook() && !self.change.takes_from_helm(at, live) {
            self.record_write(at, Outcome::Unchanged, Some(live.clone()), live.clone()).await?;
        } else if let Action::Replace(grounds) = decision.action.clone()
            && decision.is_validated()
            && decision.holds_for(live)
            && !self.change.has_begun()
        {
            self.replace(at, live, grounds).await?;
        } else if let Some(grounds) = self.change.grounds_to_replace(at, live).await? {
            self.prove_and_replace(at, live, grounds).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Returns whether the object has been created already, to finish its replacement.
    async fn prepare_creation(&self, at: usize) -> Result<bool, Failure> {
        let id = &self.items[at].id;
        if let Some(set) = self.change.set_of(at) {
            set.before_creation(id).await?;
        }
        match self.change.journal.carried(id).await {
            Some(carried) => self.finish_replacement(at, &carried).await,
            None => Ok(false),
        }
    }

    pub(super) async fn record_write(
        &self,
        at: usize,
        outcome: Outcome,
        before: Option<Rc<Value>>,
        after: Rc<Value>,
    ) -> Result<(), Failure> {
        let item = &self.items[at];
        self.session.events.done_waiting(&item.id);
        self.set_fence(at, &after);
        let answered = before.as_ref().is_none_or(|before| !Rc::ptr_eq(before, &after)).then(Instant::now);
        self.advance(at, Progress::Applied(Write { outcome, before, after: after.clone(), answered }));
        self.change.note_written(at, outcome != Outcome::Unchanged);
        if item.has_generated_name() {
            self.store.adopt(&item.resource, &self.id(at), after.clone());
        } else {
            self.store.remember(&item.resource, &item.id, after.clone());
        }
        if let Some(set) = self.change.set_of(at) {
            set.note_uid(&self.id(at), after.uid());
            if let Some(labelled) = set.enrol(&item.resource, &self.id(at), &after).await? {
                self.store.remember(&item.resource, &self.id(at), Rc::new(labelled));
            }
        }
        self.change.journal.end(&item.id).await;
        Ok(())
    }

    /// When the last of `others` came into being, if any did in this run.
    fn last_birth(&self, others: &[usize], counts: &[Outcome]) -> Option<Instant> {
        let born = |other: &usize| match self.progress(*other) {
            Progress::Applied(Write { outcome, answered, .. }) if counts.contains(&outcome) => answered,
            _ => None,
        };
        others.iter().filter_map(born).max()
    }

    /// Returns the live object, or nothing once neither a terminating namesake nor its Pods are left.
    async fn await_clear_way(&self, at: usize) -> Result<Option<Rc<Value>>, Failure> {
        let item = &self.items[at];
        if item.has_generated_name() {
            return Ok(None);
        }
        let relations = &self.plan.relations[at];
        let born = self.last_birth(&relations.prerequisites, &[Outcome::Created, Outcome::Recreated]);
        // What was replaced may have taken this object along, as a Service does its Endpoints.
        let replaced = self.last_birth(&relations.references, &[Outcome::Recreated]);
        if self.store.peek(&item.resource, &item.id).is_some() {
            match born.max(replaced) {
                Some(moment) => self.store.refresh(&item.resource, &item.id, moment),
                None => self.store.keep_current(&item.resource, &item.id),
            }
        }
        let may_have_pods = ownership::owns_pods(&item.id) && born.is_none();
        let family = if may_have_pods { Some(self.family(at).await?) } else { None };
        self.wait_for(at, |view: &View<'_>| match Blocked::unless_forbidden(view.object(&item.resource, &item.id))? {
            Some(Some(live)) if live.is_terminating() => {
                let hold = holds::on_object(view, &item.id, &live);
                Err(Blocked::waiting(
                    Reason::Terminating,
                    format!("it is terminating, and will be created once it is gone: {}", hold.message),
                ))
            }
            Some(Some(live)) => Ok(Some(live)),
            None => Ok(None),
            Some(None) => {
                let lingering =
                    family.map(|family| Blocked::unless_forbidden(family.remaining(view, None, None))).transpose()?;
                match holds::on_dependents(view, &lingering.flatten().unwrap_or_default()) {
                    Some(hold) => Err(Blocked::waiting(
                        Reason::Terminating,
                        format!("it was deleted, and will be created once nothing of it is left: {}", hold.message),
                    )),
                    None => Ok(None),
                }
            }
        })
        .await
    }

    /// If the item's Namespace or CRD was deleted under us and is ours to create, creates it again.
    async fn restore_prerequisite(&self, at: usize, error: &ApiError) -> Result<bool, Failure> {
        let is_lost = error.is_namespace_terminating() || error.is_crd_terminating() || error.is_namespace_absent();
        let is_meant = |prerequisite: &&usize| self.items[**prerequisite].id.is_crd() == error.is_crd_terminating();
        let Some(&prerequisite) = self.plan.relations[at].prerequisites.iter().find(is_meant).filter(|_| is_lost)
        else {
            return Ok(false);
        };
        self.session.events.waiting(&self.items[at].id, error.why());
        self.store.refresh(&self.items[prerequisite].resource, &self.items[prerequisite].id, Instant::now());
        Box::pin(self.converge(prerequisite)).await?;
        Ok(true)
    }

    /// For how long a refusal may be no more than the cluster catching up with something.
    fn lag(&self, at: usize, error: &ApiError) -> Option<Duration> {
        // The controller manager sets up a new namespace or quota whenever it runs.
        if error.is_forbidden() && error.awaits_controllers() {
            return Some(patience::UNTIL_DEADLINE);
        }
        let (relations, is_custom) = (&self.plan.relations[at], self.items[at].resource.is_custom());
        let was_written = |other: &usize| self.action(*other).is_some_and(|action| action != Outcome::Unchanged);
        let is_fresh = || relations.prerequisites.iter().chain(&relations.references).any(was_written);
        let has_pruned = || self.items.iter().any(|item| item.role == Role::Remove);
        let is_new_schema = |it: &usize| self.items[*it].id.is_crd() && self.action(*it) == Some(Outcome::Configured);
        // Preflight has let it through for the sake of something that has only just been written.
        let was_deferred =
            matches!(self.change.decision(at).basis, Basis::Provisional { needs, .. } if needs.is_empty());
        let lags = was_deferred
            || (error.is_held_by_another() && has_pruned())
            || (error.is_forbidden() && error.misses_reference() && is_fresh())
            || (error.is_denial() && relations.policies.iter().any(was_written))
            || (is_custom && error.code == 404 && !error.is_absent())
            || (is_custom
                && matches!(error.code, 400 | 422 | 500)
                && relations.prerequisites.iter().any(is_new_schema));
        lags.then_some(patience::CACHES)
    }
}
