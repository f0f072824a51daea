//! The steps that delete. Each asks the guards again, with what is true when its turn has come.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Engine, Progress};
use crate::cluster::store::Blocked;
use crate::cluster::{DeleteOptions, Request};
use crate::model::catalog::built_in;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::model::workload::takes_claims_along;
use crate::rules::deletion::{Intent, Permit};
use crate::rules::fields::PATCH_MANAGER;
use crate::rules::readiness::{self, Readiness, Rules};

/// How often an object may change between our look and our delete, before a look a moment old has to do.
const LOOKS: usize = 3;
const JUST_NOW: Duration = Duration::from_millis(250);

impl Engine<'_> {
    pub(super) async fn delete(&self, at: usize) -> Result<(), Failure> {
        self.await_clearance().await?;
        let item = &self.items[at];
        let mut live = self.wait_for(at, |view| view.object(&item.resource, &item.id)).await?;
        // What we hold may be a moment old, which is too old where data is at stake.
        if item.id.holds_data() && live.is_some() {
            live = self.look_afresh(at).await?;
        }
        for look in 1.. {
            let Some(body) = live.filter(|live| Some(live.uid()) == item.uid.as_deref()) else { break };
            // A status changes all the time, so a look that has only just been taken has to do for such an object.
            let is_just_seen = item.id.holds_data() || self.began.elapsed() < JUST_NOW;
            let is_exact = look < LOOKS && !(is_just_seen && body.has("status"));
            match self.judge_and_delete(at, Item { body, ..item.clone() }, is_exact).await {
                Err(failure) if is_exact && failure.answer.as_ref().is_some_and(|it| it.is_outdated()) => {}
                outcome => return outcome.map(|progress| self.advance(at, progress)),
            }
            live = self.look_afresh(at).await?;
        }
        self.advance(at, Progress::Absent);
        Ok(())
    }

    async fn look_afresh(&self, at: usize) -> Result<Option<Rc<Value>>, Failure> {
        let Item { resource, id, .. } = &self.items[at];
        match self.session.api.get(resource, &id.namespace, &id.name).await {
            Err(error) if error.is_forbidden() => {
                self.store.refresh(resource, id, Instant::now());
                self.wait_for(at, |view| view.object(resource, id)).await
            }
            live => Ok(live?.map(Rc::new)),
        }
    }

    /// With `is_exact`, the server refuses the delete if the object is no longer as the guards saw it.
    async fn judge_and_delete(&self, at: usize, object: Item, is_exact: bool) -> Result<Progress, Failure> {
        let permit = match self.change.inspector.judge_removal(&object).await? {
            Ok(permit) if is_exact => permit.only_at(object.body.text("metadata.resourceVersion")),
            Ok(permit) => permit,
            Err(objection) => {
                let why = objection.with_advice();
                if !object.reported {
                    self.session.events.note(format!("keeping {}: {}", object.id, why.message));
                }
                self.change.inspector.removal.scope.borrow_mut().keep(&object);
                self.remark(at, why);
                return Ok(Progress::Kept);
            }
        };
        self.spare_claims(at, &permit, &object.body).await?;
        self.delete_object(at, &permit, self.session.settings.delete).await
    }

    pub(super) async fn delete_object(
        &self,
        at: usize,
        permit: &Permit,
        options: DeleteOptions,
    ) -> Result<Progress, Failure> {
        let resource = permit.resource();
        // A Job that was started by hand is not named for its CronJob.
        let names_tell_nothing = resource.is_custom() || resource.kind == "CronJob";
        if names_tell_nothing && self.follows_dependents(at) {
            // What it owns may be gone in a moment, and with it the only link to the Pods.
            let family = self.family(at).await?;
            self.wait_for(at, |view| Blocked::unless_forbidden(family.remaining(view, Some(permit.uid()), None)))
                .await?;
        }
        self.before_change().await?;
        self.note_activity();
        let once_gone = if self.follows_dependents(at) { Progress::Deleting } else { Progress::Deleted };
        match self.session.api.json(&Request::delete(permit, options)).await {
            Err(error) if error.is_absent() || error.is_about_another_uid() => {
                Ok(if error.repeated { once_gone } else { Progress::Absent })
            }
            Err(error) => Err(error.into()),
            Ok(answer) if answer.is_terminating() => {
                self.store.remember(resource, permit.id(), Rc::new(answer));
                Ok(Progress::Deleting)
            }
            // An aggregated API may answer in its own way, so only the watch is believed.
            Ok(_) if resource.is_custom() => Ok(Progress::Deleting),
            Ok(_) => Ok(once_gone),
        }
    }

    /// Makes sure that deleting a StatefulSet leaves its claims. Changing the policy is not enough: the controller
    /// must also have taken its owner references off them.
    pub(super) async fn spare_claims(&self, at: usize, permit: &Permit, live: &Value) -> Result<(), Failure> {
        let Item { resource, id, .. } = &self.items[at];
        if !permit.spares_claims() {
            return Ok(());
        }
        let deletes_claims = takes_claims_along(live);
        let mut generation = 0;
        if deletes_claims {
            let retain = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
            let patch =
                json!({"metadata": {"uid": live.uid()}, "spec": {"persistentVolumeClaimRetentionPolicy": retain}});
            generation = self
                .session
                .api
                .json(&Request::merge_patch(resource, id, &patch, PATCH_MANAGER))
                .await?
                .number("metadata.generation");
        }
        Box::pin(self.release_idle_claims(at, live, generation)).await?;
        self.wait_for(at, |view| {
            let claims = view.metadata(&built_in("PersistentVolumeClaim"), &id.namespace);
            let is_observed =
                view.object(resource, id)?.is_none_or(|set| set.number("status.observedGeneration") >= generation);
            let Some(claims) = (if deletes_claims { claims.map(Some) } else { Blocked::unless_forbidden(claims) })?
            else {
                return Ok(());
            };
            let is_owned = |claim: &Rc<Value>| claim.owners().iter().any(|owner| owner.text("uid") == live.uid());
            if is_observed && !claims.related(&ownership::link(&id.kind, &id.name)).iter().any(is_owned) {
                return Ok(());
            }
            Err(Blocked::waiting(
                Reason::DetachingClaims,
                "its controller must let go of its claims, or they would be deleted with it",
            ))
        })
        .await
    }

    /// Deletes the hook that this run made, unless a guard forbids it.
    pub(super) async fn remove_hook(&self, at: usize) -> Result<(), Failure> {
        let (item, id) = (&self.items[at], self.id(at));
        let live = self.session.api.get(&item.resource, &id.namespace, &id.name).await?;
        let Some(live) = live.filter(|live| Some(live.uid()) == self.uid(at).as_deref()) else { return Ok(()) };
        match self.change.judge_live(at, Intent::Hook, &live).await? {
            Ok(permit) => {
                self.spare_claims(at, &permit, &live).await?;
                self.delete_object(at, &permit, self.session.settings.delete).await?;
                self.await_absence(at, Some(permit.uid()), true).await
            }
            Err(objection) => {
                self.session.events.warn(format!("the hook {id} is not deleted: {}", objection.with_advice().message));
                Ok(())
            }
        }
    }

    /// Deletes the hooks whose policy asks for it: those that failed, and those that had succeeded.
    pub(super) async fn remove_hooks_after_failure(&self) {
        for (at, item) in
            self.items.iter().enumerate().filter(|(at, _)| matches!(self.progress(*at), Progress::Applied(_)))
        {
            let Some(hook) = &item.marks.hook else { continue };
            let Some(live) = self.store.peek(&item.resource, &self.id(at)) else { continue };
            let is_due = match readiness::assess(&item.id, &live, Rules { to_completion: true, ..Rules::default() }) {
                Readiness::Failed(_) => hook.delete_on_failure,
                Readiness::Ready => hook.delete_on_success && hook.is_helm,
                _ => false,
            };
            if is_due && let Some(Err(failure)) = self.session.stop.guard(self.remove_hook(at)).await {
                self.session.events.warn(format!("the hook {} is not deleted: {}", self.id(at), failure.why.message));
            }
        }
    }
}
