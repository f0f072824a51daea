//! The apply step: wait until the way is clear, write, and deal with what the server says.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::clearance::note_validity;
use super::gone::family;
use super::replace::{finish_replacement, prove_and_replace, replace};
use super::{Progress, Turn, holds};
use crate::cluster::store::{Blocked, View};
use crate::cluster::{Backoff, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::plan::{Action, Proof, Write};
use crate::write::replacement::{grounds_for_change, grounds_to_replace};
use crate::write::{Refusal, Writer, Written, warning_of_helm};

/// Applies an item once, however many ask for it.
pub async fn apply(turn: Turn<'_>) -> Result<(), Failure> {
    let once = || {
        turn.advance(Progress::Applying);
        converge(turn)
    };
    let outcome = turn.state().applied.get_or_init(once).await;
    note_validity(turn, outcome.is_ok());
    outcome.clone()
}

async fn converge(turn: Turn<'_>) -> Result<(), Failure> {
    let item = turn.item;
    let mut backoff = Backoff::default();
    loop {
        let live = await_clear_way(turn).await?;
        turn.before_change().await?;
        let is_done = match &live {
            Some(live) => Box::pin(do_without_update(turn, live)).await?,
            None => Box::pin(prepare_creation(turn)).await?,
        };
        if is_done {
            return Ok(());
        }
        if turn.phase.is_waiting && ownership::owns_pods(&item.id) && !item.has_generated_name() {
            turn.store.watch_ahead(&item.resource, &item.id);
        }
        let started = Instant::now();
        let error = match Writer::new(turn.target()).write(live.clone()).await {
            // Its deletion began after we looked.
            Ok(Written { object, .. }) if object.is_terminating() => {
                turn.store.remember(&item.resource, &item.id, object);
                continue;
            }
            Ok(Written { object, outcome }) => {
                if outcome != Outcome::Unchanged {
                    turn.phase.last_active.set(turn.phase.last_active.get().max(Some(started)));
                }
                return Box::pin(record_write(turn, outcome, live, object)).await;
            }
            Err(Refusal::Other(failure)) => return Err(failure),
            Err(Refusal::Immutable { live, change: field }) => {
                let grounds = Box::pin(grounds_for_change(turn.target(), &live, field, None)).await?;
                return Box::pin(prove_and_replace(turn, &live, grounds)).await;
            }
            Err(Refusal::Server(error)) => error,
        };
        let is_restored = Box::pin(restore_prerequisite(turn, &error)).await?;
        if !is_restored && !lag(turn, &error).is_some_and(|lag| backoff.is_within(lag)) {
            return Err(turn.target().explain_refusal(error));
        }
        turn.session.events.waiting(&item.id, error.why());
        backoff.pause().await;
    }
}

/// Follows a decision to leave or to replace a live object. Returns whether there was one.
async fn do_without_update(turn: Turn<'_>, live: &Rc<Value>) -> Result<bool, Failure> {
    let entry = turn.entry();
    // Only its delete policy says whether a hook that is left from an earlier run may stay.
    if entry.needs_no_write(live) && !turn.item.is_hook() && turn.batch().terms.as_ours(turn.item, live).is_none() {
        turn.session.events.warn_all(warning_of_helm(turn.item, live));
        record_write(turn, Outcome::Unchanged, Some(live.clone()), live.clone()).await?;
    } else if let Action::Replace(grounds) = entry.action.clone()
        && entry.is_validated()
        && entry.holds_for(live)
        && !turn.phase.is_plan_dated.get()
    {
        replace(turn, live, grounds).await?;
    } else if let Some(grounds) = grounds_to_replace(turn.target(), live).await? {
        prove_and_replace(turn, live, grounds).await?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Returns whether the object has been created already, to finish its replacement.
async fn prepare_creation(turn: Turn<'_>) -> Result<bool, Failure> {
    let id = &turn.item.id;
    if let Some(set) = turn.target().set() {
        set.before_creation(id).await?;
    }
    match turn.batch().journal.carried(id).await {
        Some(carried) => finish_replacement(turn, &carried).await,
        None => Ok(false),
    }
}

pub async fn record_write(
    turn: Turn<'_>,
    outcome: Outcome,
    before: Option<Rc<Value>>,
    after: Rc<Value>,
) -> Result<(), Failure> {
    let item = turn.item;
    let (outcome, after) = match outcome {
        Outcome::Unchanged | Outcome::Configured if turn.entry().restarts => {
            (Outcome::Configured, Box::pin(restart(turn)).await?)
        }
        _ => (outcome, after),
    };
    if outcome == Outcome::Created && turn.batch().terms.lifecycle.restores() && item.id.holds_data() {
        turn.session.events.warn(format!("{} is created again, without what it held", item.id));
    }
    turn.session.events.done_waiting(&item.id);
    turn.set_fence(&after);
    let answered = before.as_ref().is_none_or(|before| !Rc::ptr_eq(before, &after)).then(Instant::now);
    turn.advance(Progress::Applied(Write { outcome, before, after: after.clone(), answered }));
    turn.target().note_written();
    if outcome != Outcome::Unchanged {
        turn.phase.is_plan_dated.set(true);
        turn.session.changed_at.set(Some(turn.session.api.clock.now()));
    }
    if item.has_generated_name() {
        turn.store.adopt(&item.resource, &turn.id(), after.clone());
    } else {
        turn.store.remember(&item.resource, &item.id, after.clone());
    }
    // A copy does not join the set, but goes on being the member that it replaces.
    if let Some(set) = turn.batch().set.filter(|set| item.can_join() || set.members.get(&item.id).is_some()) {
        set.members.note_uid(&turn.id(), after.uid());
    }
    if let Some(set) = turn.target().set()
        && let Some(labelled) = set.enrol(&item.resource, &turn.id(), &after).await?
    {
        turn.store.remember(&item.resource, &turn.id(), Rc::new(labelled));
    }
    turn.batch().journal.end(&item.id).await;
    Ok(())
}

/// Has a workload replace its Pods, exactly as `kubectl rollout restart` does.
async fn restart(turn: Turn<'_>) -> Result<Rc<Value>, Failure> {
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string()});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
    let request = Request::merge_patch(&turn.item.resource, &turn.item.id, &patch, "kubectl-rollout");
    turn.note_activity();
    turn.session
        .events
        .note(format!("restarting {}: its Pods have read configuration that is taken back", turn.item.id));
    Ok(Rc::new(turn.session.api.json(&request).await?))
}

/// When the last of `others` came into being, if any did in this run.
fn last_birth(turn: Turn<'_>, others: &[usize], counts: &[Outcome]) -> Option<Instant> {
    let born = |other: &usize| match turn.sibling(*other).progress() {
        Progress::Applied(Write { outcome, answered, .. }) if counts.contains(&outcome) => answered,
        _ => None,
    };
    others.iter().filter_map(born).max()
}

/// Returns the live object, or nothing once neither a terminating namesake nor its Pods are left.
async fn await_clear_way(turn: Turn<'_>) -> Result<Option<Rc<Value>>, Failure> {
    let item = turn.item;
    if item.has_generated_name() {
        return Ok(None);
    }
    let relations = turn.relations();
    let born = last_birth(turn, &relations.prerequisites, &[Outcome::Created, Outcome::Recreated]);
    // What was replaced may have taken this object along, as a Service does its Endpoints.
    let replaced = last_birth(turn, &relations.references, &[Outcome::Recreated]);
    if turn.store.peek(&item.resource, &item.id).is_some() {
        match born.max(replaced) {
            Some(moment) => turn.store.refresh(&item.resource, &item.id, moment),
            None => turn.store.keep_current(&item.resource, &item.id),
        }
    }
    let may_have_pods = ownership::owns_pods(&item.id) && born.is_none();
    let family = if may_have_pods { Some(family(turn).await?) } else { None };
    turn.wait_for(|view: &View<'_>| match Blocked::unless_forbidden(view.object(&item.resource, &item.id))? {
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
async fn restore_prerequisite(turn: Turn<'_>, error: &ApiError) -> Result<bool, Failure> {
    let is_lost = error.is_namespace_terminating() || error.is_crd_terminating() || error.is_namespace_absent();
    let is_meant = |prerequisite: &&usize| turn.sibling(**prerequisite).item.id.is_crd() == error.is_crd_terminating();
    let Some(&prerequisite) = turn.relations().prerequisites.iter().find(is_meant).filter(|_| is_lost) else {
        return Ok(false);
    };
    turn.session.events.waiting(&turn.item.id, error.why());
    turn.store.refresh(&turn.sibling(prerequisite).item.resource, &turn.sibling(prerequisite).item.id, Instant::now());
    Box::pin(converge(turn.sibling(prerequisite))).await?;
    Ok(true)
}

/// For how long a refusal may be no more than the cluster catching up with something.
fn lag(turn: Turn<'_>, error: &ApiError) -> Option<Duration> {
    // The controller manager sets up a new namespace or quota whenever it runs.
    if error.is_forbidden() && error.awaits_controllers() {
        return Some(patience::UNTIL_DEADLINE);
    }
    let (relations, is_custom) = (turn.relations(), turn.item.resource.is_custom());
    let was_written = |other: &usize| turn.sibling(*other).action().is_some_and(|action| action != Outcome::Unchanged);
    let is_fresh = || relations.prerequisites.iter().chain(&relations.references).any(was_written);
    let has_pruned = || turn.batch().items.iter().any(|item| item.role == Role::Remove);
    let is_new_schema = |other: &usize| {
        turn.sibling(*other).item.id.is_crd() && turn.sibling(*other).action() == Some(Outcome::Configured)
    };
    // Preflight has let it through for the sake of something that has only just been written.
    let was_deferred = matches!(&turn.entry().proof, Proof::Provisional { needs, .. } if needs.is_empty());
    let lags = was_deferred
        || (error.is_held_by_another() && has_pruned())
        || (error.is_forbidden() && error.misses_reference() && is_fresh())
        || (error.is_denial() && relations.policies.iter().any(was_written))
        || (is_custom && error.code == 404 && !error.is_absent())
        || (is_custom && matches!(error.code, 400 | 422 | 500) && relations.prerequisites.iter().any(is_new_schema));
    lags.then_some(patience::CACHES)
}
