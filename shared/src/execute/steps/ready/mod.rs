//! The steps that wait for readiness. They add what an object cannot say by itself: its class, its endpoints, its age.

mod second_chance;
mod stuck_pods;

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::second_chance::second_chance;
pub(super) use self::stuck_pods::unsticking;
use super::Turn;
use super::progress::Progress;
use crate::cluster::store::{Blocked, View, event_about};
use crate::model::catalog::{Resource, built_in};
use crate::model::condition::generation;
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Recreate;
use crate::model::object::ObjectId;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::model::workload::{serves, storage_class};
use crate::plan::Write;
use crate::rules::readiness::{self, MarksOf, Readiness, Rules};
use crate::session::Session;

/// How long a controller gets to show that it exists.
const GRACE: Duration = Duration::from_secs(5);
/// How long a webhook's backend may have Pods without being ready before we assume that it waits for its configuration.
const STARTUP: Duration = Duration::from_secs(10);

/// `Err` is a verdict that no waiting will change.
type Verdict = Result<(), Failure>;

fn wait_until(view: &View<'_>, moment: Instant, why: impl FnOnce() -> Blocked) -> Result<(), Blocked> {
    if Instant::now() >= moment {
        return Ok(());
    }
    view.recheck_at(moment);
    Err(why())
}

/// What `readiness::assess` judges an item by.
pub fn readiness_rules<'a>(session: &'a Session, item: &'a Item) -> Rules<'a> {
    let settings = &session.settings;
    Rules {
        wait_for_address: settings.waiting.wait_for_address,
        to_completion: item.is_hook(),
        health: Some(&settings.waiting.health_rules),
        conditions: &settings.waiting.conditions,
        // A target has no manifest.
        marks: if item.origin.is_some() { MarksOf::Manifest(&item.marks) } else { MarksOf::LiveObject },
    }
}

fn rules(turn: Turn<'_>) -> Rules<'_> {
    readiness_rules(turn.session, turn.item)
}

pub async fn await_ready(turn: Turn<'_>) -> Verdict {
    let mut grace_from = Instant::now();
    turn.wait_for(|view| judge(turn, view, &mut grace_from)).await?
}

pub async fn await_started(turn: Turn<'_>) -> Verdict {
    let mut grace_from = Instant::now();
    let mut has_pods_since: Option<Instant> = None;
    let mut unready: Option<Why> = None;
    let started = turn.wait_for(|view| match judge(turn, view, &mut grace_from) {
        Err(Blocked::Waiting(why)) => {
            let waiting = Blocked::Waiting(unready.insert(why).clone());
            let live = view.object(&turn.item.resource, &turn.id())?;
            if !live.is_some_and(|live| readiness::has_pods(&live)) {
                return Err(waiting);
            }
            wait_until(view, *has_pods_since.get_or_insert_with(Instant::now) + STARTUP, || waiting).map(Ok)
        }
        verdict => {
            unready = None;
            verdict
        }
    });
    let verdict = started.await?;
    // The wait for its readiness goes on, and must not lose its reason with the end of this one.
    if let Some(why) = unready {
        turn.session.events.waiting(&turn.id(), why);
    }
    verdict
}

pub async fn await_endpoint(turn: Turn<'_>) -> Verdict {
    let item = turn.item;
    let has_rule = readiness::has_rule(&item.id, &item.body, rules(turn));
    if has_rule || item.marks.ready_when.is_some() || !turn.session.settings.waiting.conditions.is_empty() {
        return Ok(());
    }
    turn.wait_for(|view| {
        let slices = Blocked::unless_forbidden(view.all(&built_in("EndpointSlice"), &item.id.namespace));
        let expects_pods = turn.relations().backends.any(|backend| {
            let live = view.object(&turn.sibling(backend).item.resource, &turn.sibling(backend).item.id)?;
            Ok(live.is_none_or(|live| readiness::wants_pods(&live)))
        })?;
        // Where RBAC hides the endpoints, the backends' own readiness has to do.
        let Some(slices) = slices?.filter(|_| expects_pods) else { return Ok(()) };
        let is_own = |slice: &Value| {
            turn.uid().is_none_or(|uid| slice.controller().is_none_or(|owner| owner.text("uid") == uid))
        };
        let slices = slices.related(&ownership::link("Service", &item.id.name));
        if slices.iter().any(|slice| is_own(slice) && readiness::has_ready_endpoint(slice)) {
            return Ok(());
        }
        Err(Blocked::waiting(Reason::NoEndpoints, "it has no ready endpoint"))
    })
    .await
}

/// The state that answers for an item: the very object that we wrote or first saw, even if it has gone since.
fn witness(turn: Turn<'_>, view: &View<'_>) -> Result<(Rc<Value>, bool), Blocked> {
    let (item, id) = (turn.item, turn.id());
    let live = match view.object(&item.resource, &id) {
        // The answer to our write is all that a user without the right to read can know.
        Err(Blocked::Forbidden(why)) => match turn.store.peek(&item.resource, &id) {
            Some(answer) if readiness::assess(&id, &answer, rules(turn)).is_settled() => Some(answer),
            _ => return Err(Blocked::Forbidden(why)),
        },
        live => live?,
    };
    let fence = turn.fence();
    let is_binding = item.role == Role::Apply || id.is_job();
    match (live, fence) {
        (Some(live), Some(fence)) if live.uid() == fence.uid => {
            let is_current = live.number("metadata.generation") >= fence.generation;
            if is_current {
                Ok((live, true))
            } else {
                Err(Blocked::waiting(Reason::NotObserved, "our change has not come through yet"))
            }
        }
        (_, Some(fence)) if is_binding => {
            Ok((view.departed(&item.resource, &id, &fence.uid).unwrap_or_default(), false))
        }
        (Some(live), _) if live.is_terminating() && !live.has("spec.ttlSecondsAfterFinished") => {
            Err(Blocked::waiting(Reason::Terminating, "it is being deleted"))
        }
        (Some(live), _) => {
            turn.set_fence(&live);
            Ok((live, true))
        }
        (None, _) => Err(Blocked::waiting(Reason::NotFound, "it does not exist")),
    }
}

fn judge(turn: Turn<'_>, view: &View<'_>, grace_from: &mut Instant) -> Result<Verdict, Blocked> {
    let item = turn.item;
    let (object, is_present) = witness(turn, view)?;
    let readiness = match readiness::assess(&item.id, &object, rules(turn)) {
        idle @ Readiness::Idle(_) if item.role == Role::Apply => {
            readiness::held_by_pause(&item.id, &item.body, &object).unwrap_or(idle)
        }
        readiness => readiness,
    };
    let has_outcome = item.id.is_job() && matches!(readiness, Readiness::Ready | Readiness::Failed(_));
    if !has_outcome && !is_present && item.id.is_job() {
        return Ok(Err(Failure::hopeless(Why::new(
            Reason::JobVanished,
            "the Job was deleted before its outcome was seen",
        ))));
    }
    if !has_outcome && (!is_present || (object.is_terminating() && item.role == Role::Apply)) {
        return Ok(Err(Failure::new(Reason::Deleted, "something deleted it while we waited for it to be ready")));
    }
    match readiness {
        Readiness::Ready => {
            await_reaction(turn, view, &object)?;
            if item.origin.is_some()
                && serves(&item.id, &object)
                && object.at("spec.replicas") == 0
                && item.body.at("spec.replicas") != 0
            {
                turn.session
                    .events
                    .warn(format!("{} is not running: someone has scaled it to zero replicas", turn.id()));
            }
            if readiness::is_unreadable(&item.id, &object, rules(turn)) {
                turn.session.events.warn(how_to_add_a_rule(item));
            }
            let delegate = readiness::delegate(&item.id, &object, rules(turn));
            delegate.map_or(Ok(()), |(resource, id)| judge_delegate(view, &Rc::new(resource), &id)).map(Ok)
        }
        Readiness::Idle(why) if !item.is_hook() => {
            turn.note_idle(why);
            Ok(Ok(()))
        }
        Readiness::Idle(why) | Readiness::Pending(why) => Err(Blocked::Waiting(why)),
        Readiness::Failed(why) => {
            let waiting = || {
                let message = format!("it may yet recover with this run's changes: {}", why.message);
                Blocked::waiting(Reason::Progressing, message)
            };
            wait_until(view, *grace_from + second_chance(turn, &object, &why), waiting)?;
            Ok(Err(failure(turn, why)))
        }
        Readiness::NoStatus => judge_silent(turn, view, &object, grace_from).map(Ok),
        Readiness::Unclaimed => judge_claim(view, &object, *grace_from).map(Ok),
    }
}

/// A status that names no generation may be about the spec from before our change, until the operator has written it or
/// has had time to.
fn await_reaction(turn: Turn<'_>, view: &View<'_>, object: &Value) -> Result<(), Blocked> {
    let Progress::Applied(Write { before: Some(before), after, answered: Some(answered), .. }) = turn.progress() else {
        return Ok(());
    };
    let has_new_spec =
        before.uid() == after.uid() && before.number("metadata.generation") < after.number("metadata.generation");
    let is_old = before.has("status") && object["status"] == before["status"] && !generation::is_named(object);
    if !turn.item.resource.is_custom()
        || !has_new_spec
        || !is_old
        || !readiness::goes_by_status(&turn.item.id, object, rules(turn))
    {
        return Ok(());
    }
    wait_until(view, answered + GRACE, || {
        Blocked::waiting(Reason::NotObserved, "its status is still the one from before our change")
    })
}

fn failure(turn: Turn<'_>, why: Why) -> Failure {
    let item = turn.item;
    if turn.batch().terms.is_test {
        return Failure::hopeless(Why::new(Reason::VerifyFailed, format!("the test has not passed: {}", why.message)));
    }
    let is_old_job = item.id.is_job() && matches!(turn.action(), Some(Outcome::Unchanged | Outcome::Configured));
    let failure = Failure::hopeless(why);
    let can_retry = is_old_job && turn.batch().terms.recreate == Recreate::Never;
    if can_retry { failure.advise("It failed in an earlier run. To run it again, add --recreate.") } else { failure }
}

/// A custom resource without a status is ready if it cannot have one, or once its operator has had time to write one.
fn judge_silent(turn: Turn<'_>, view: &View<'_>, object: &Value, grace_from: &mut Instant) -> Result<(), Blocked> {
    let item = turn.item;
    let crd = view.object(&built_in("CustomResourceDefinition"), &ObjectId::of_crd(&item.resource.qualified_plural()));
    if Blocked::unless_forbidden(crd)?
        .is_some_and(|crd| crd.is_none_or(|crd| !readiness::defines_status(&crd, &item.resource.version)))
    {
        return Ok(());
    }
    if readiness::has_rule(&item.id, object, rules(turn)) {
        return Err(Blocked::waiting(Reason::NoStatus, "it has no status yet"));
    }
    let mut is_news = turn.action().is_some_and(|action| action != Outcome::Unchanged);
    for &operator in turn.relations().operators.iter() {
        let Item { resource, id, .. } = turn.sibling(operator).item;
        is_news |= turn.sibling(operator).action().is_some_and(|action| action != Outcome::Unchanged);
        if view
            .object(resource, id)?
            .is_some_and(|live| matches!(readiness::assess(id, &live, Rules::default()), Readiness::Pending(_)))
        {
            // The grace starts when the operator does.
            *grace_from = Instant::now() + GRACE / 5;
            view.recheck_at(*grace_from);
            return Err(Blocked::waiting(
                Reason::NoStatus,
                format!("it has no status, and {} is not ready", id.short()),
            ));
        }
    }
    let age = object.time("metadata.creationTimestamp").map(|created| jiff::Timestamp::now().duration_since(created));
    if is_news || age.is_none_or(|age| age.as_secs_f64() <= GRACE.as_secs_f64() + 1.0) {
        wait_until(view, *grace_from + GRACE, || Blocked::waiting(Reason::NoStatus, "it has no status yet"))?;
    }
    let kind = item.resource.qualified_plural();
    turn.session.events.warn(format!("some {kind} have no status, so they count as ready; is their operator running?"));
    turn.remark(Why::new(Reason::NoStatus, "no operator has written a status"));
    Ok(())
}

/// Where RBAC hides it, the word of the object that names it has to do.
fn judge_delegate(view: &View<'_>, resource: &Rc<Resource>, id: &ObjectId) -> Result<(), Blocked> {
    let Some(live) = Blocked::unless_forbidden(view.object(resource, id))? else { return Ok(()) };
    let state = match live.map(|live| readiness::assess(id, &live, Rules::default())) {
        None => "does not exist".into(),
        Some(Readiness::Pending(why) | Readiness::Failed(why)) => format!("is not ready: {}", why.message),
        Some(_) => return Ok(()),
    };
    Err(Blocked::waiting(Reason::NotReady, format!("{} {state}", id.short())))
}

fn how_to_add_a_rule(item: &Item) -> String {
    let (plural, id) = (item.resource.qualified_plural(), &item.id);
    format!(
        "the status of {plural} says nothing that we know, so they count as ready; to judge them, give --health-rules a \
         file like: [{{apiVersion: {}/{}, kind: {}, current: \"status.phase == 'Up'\"}}]",
        id.group, item.resource.version, id.kind
    )
}

/// A claim that waits for its first consumer is as ready as it can be.
fn judge_claim(view: &View<'_>, claim: &Value, since: Instant) -> Result<(), Blocked> {
    let unbound = || Blocked::Waiting(readiness::unbound());
    let class = storage_class(claim);
    if class.is_empty() {
        return Err(unbound());
    }
    let classes = built_in("StorageClass");
    let is_waiting_for_consumer = match Blocked::unless_forbidden(view.object(&classes, &classes.id("", class)))? {
        Some(class) => class.is_some_and(|class| class.text("volumeBindingMode") == "WaitForFirstConsumer"),
        None => match Blocked::unless_forbidden(view.with_fields(
            &built_in("Event"),
            claim.namespace(),
            "reason=WaitForFirstConsumer",
        ))? {
            Some(events) => !events.related(&event_about(claim.uid())).is_empty(),
            None => return wait_until(view, since + GRACE, unbound),
        },
    };
    if is_waiting_for_consumer { Ok(()) } else { Err(unbound()) }
}
