//! The steps that delete. Each asks the guards again, with what is true when its turn has come.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::claims::release_idle_claims;
use super::clearance::await_clearance;
use super::gone::{await_absence, family, follows_dependents};
use super::{PhaseRun, Progress, Turn};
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
use crate::write::replacement::judge_live;

/// How often an object may change between our look and our delete, before a look a moment old has to do.
const LOOKS: usize = 3;
const JUST_NOW: Duration = Duration::from_millis(250);

pub async fn delete(turn: Turn<'_>) -> Result<(), Failure> {
    await_clearance(turn).await?;
    let item = turn.item;
    let mut live = turn.wait_for(|view| view.object(&item.resource, &item.id)).await?;
    // What we hold may be a moment old, which is too old where data is at stake.
    if item.id.holds_data() && live.is_some() {
        live = look_afresh(turn).await?;
    }
    for look in 1.. {
        let Some(body) = live.filter(|live| Some(live.uid()) == item.uid.as_deref()) else { break };
        // A status changes all the time, so a look that has only just been taken has to do for such an object.
        let is_just_seen = item.id.holds_data() || turn.phase.began.elapsed() < JUST_NOW;
        let is_exact = look < LOOKS && !(is_just_seen && body.has("status"));
        match judge_and_delete(turn, Item { body, ..item.clone() }, is_exact).await {
            Err(failure) if is_exact && failure.answer.as_ref().is_some_and(|answer| answer.is_outdated()) => {}
            outcome => return outcome.map(|progress| turn.advance(progress)),
        }
        live = look_afresh(turn).await?;
    }
    turn.advance(Progress::Absent);
    Ok(())
}

async fn look_afresh(turn: Turn<'_>) -> Result<Option<Rc<Value>>, Failure> {
    let Item { resource, id, .. } = turn.item;
    match turn.session.api.get(resource, &id.namespace, &id.name).await {
        Err(error) if error.is_forbidden() => {
            turn.store.refresh(resource, id, Instant::now());
            turn.wait_for(|view| view.object(resource, id)).await
        }
        live => Ok(live?.map(Rc::new)),
    }
}

/// With `is_exact`, the server refuses the delete if the object is no longer as the guards saw it.
async fn judge_and_delete(turn: Turn<'_>, object: Item, is_exact: bool) -> Result<Progress, Failure> {
    let permit = match turn.batch().inspector.judge_removal(&object).await? {
        Ok(permit) if is_exact => permit.only_at(object.body.text("metadata.resourceVersion")),
        Ok(permit) => permit,
        Err(objection) => {
            let why = objection.with_advice();
            if !object.reported {
                turn.session.events.note(format!("keeping {}: {}", object.id, why.message));
            }
            turn.batch().inspector.scope.borrow_mut().keep(&object);
            turn.remark(why);
            return Ok(Progress::Kept);
        }
    };
    spare_claims(turn, &permit, &object.body).await?;
    delete_object(turn, &permit, turn.session.settings.deleting.options).await
}

pub async fn delete_object(turn: Turn<'_>, permit: &Permit, options: DeleteOptions) -> Result<Progress, Failure> {
    let resource = permit.resource();
    // A Job that was started by hand is not named for its CronJob.
    let names_tell_nothing = resource.is_custom() || resource.kind == "CronJob";
    if names_tell_nothing && follows_dependents(turn) {
        // What it owns may be gone in a moment, and with it the only link to the Pods.
        let family = family(turn).await?;
        turn.wait_for(|view| Blocked::unless_forbidden(family.remaining(view, Some(permit.uid()), None))).await?;
    }
    turn.before_change().await?;
    turn.note_activity();
    let once_gone = if follows_dependents(turn) { Progress::Deleting } else { Progress::Deleted };
    match turn.session.api.json(&Request::delete(permit, options)).await {
        Err(error) if error.is_absent() || error.is_about_another_uid() => {
            Ok(if error.repeated { once_gone } else { Progress::Absent })
        }
        Err(error) => Err(error.into()),
        Ok(answer) if answer.is_terminating() => {
            turn.store.remember(resource, permit.id(), Rc::new(answer));
            Ok(Progress::Deleting)
        }
        // An aggregated API may answer in its own way, so only the watch is believed.
        Ok(_) if resource.is_custom() => Ok(Progress::Deleting),
        Ok(_) => Ok(once_gone),
    }
}

/// Makes sure that deleting a StatefulSet leaves its claims. Changing the policy is not enough: the controller
/// must also have taken its owner references off them.
pub async fn spare_claims(turn: Turn<'_>, permit: &Permit, live: &Value) -> Result<(), Failure> {
    let Item { resource, id, .. } = turn.item;
    if !permit.spares_claims() {
        return Ok(());
    }
    let deletes_claims = takes_claims_along(live);
    let mut generation = 0;
    if deletes_claims {
        let retain = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
        let patch = json!({"metadata": {"uid": live.uid()}, "spec": {"persistentVolumeClaimRetentionPolicy": retain}});
        generation = turn
            .session
            .api
            .json(&Request::merge_patch(resource, id, &patch, PATCH_MANAGER))
            .await?
            .number("metadata.generation");
    }
    Box::pin(release_idle_claims(turn, live, generation)).await?;
    turn.wait_for(|view| {
        let claims = view.metadata(&built_in("PersistentVolumeClaim"), &id.namespace);
        let is_observed =
            view.object(resource, id)?.is_none_or(|set| set.number("status.observedGeneration") >= generation);
        let Some(claims) = (if deletes_claims { claims.map(Some) } else { Blocked::unless_forbidden(claims) })? else {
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
pub async fn remove_hook(turn: Turn<'_>) -> Result<(), Failure> {
    let (item, id) = (turn.item, turn.id());
    let live = turn.session.api.get(&item.resource, &id.namespace, &id.name).await?;
    let Some(live) = live.filter(|live| Some(live.uid()) == turn.uid().as_deref()) else { return Ok(()) };
    match judge_live(turn.target(), Intent::Hook, &live).await? {
        Ok(permit) => {
            spare_claims(turn, &permit, &live).await?;
            delete_object(turn, &permit, turn.session.settings.deleting.options).await?;
            await_absence(turn, Some(permit.uid()), true).await
        }
        Err(objection) => {
            turn.session.events.warn(format!("the hook {id} is not deleted: {}", objection.with_advice().message));
            Ok(())
        }
    }
}

/// Deletes the hooks whose policy asks for it: those that failed, and those that had succeeded.
pub(in crate::execute) async fn remove_hooks_after_failure(phase: &PhaseRun<'_>) {
    for turn in phase.turns().filter(|turn| matches!(turn.progress(), Progress::Applied(_))) {
        let item = turn.item;
        let Some(hook) = &item.marks.hook else { continue };
        let Some(live) = turn.store.peek(&item.resource, &turn.id()) else { continue };
        let is_due = match readiness::assess(&item.id, &live, Rules { to_completion: true, ..Rules::default() }) {
            Readiness::Failed(_) => hook.delete_on_failure,
            Readiness::Ready => hook.delete_on_success && hook.is_helm,
            _ => false,
        };
        if is_due && let Some(Err(failure)) = turn.session.stop.guard(remove_hook(turn)).await {
            turn.session.events.warn(format!("the hook {} is not deleted: {}", turn.id(), failure.why.message));
        }
    }
}
