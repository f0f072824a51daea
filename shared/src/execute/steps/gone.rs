//! Waiting until an object and its dependents are gone.

use serde_json::Value;

use super::{Progress, Turn, holds};
use crate::cluster::store::{Blocked, View};
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::removal::Family;

/// Whether `live` has taken the name of an object that a piped line says was deleted, as a StatefulSet's next Pod does
/// while `kubectl delete` still runs. Without a sign that it is new, the line may be about another cluster's object.
fn is_successor(item: &Item, live: &Value, started: jiff::Timestamp) -> bool {
    let is_reported_deleted = item.role == Role::Remove && item.origin.is_none();
    let is_young = live.time("metadata.creationTimestamp").is_some_and(|created| created > started);
    is_reported_deleted && !live.is_terminating() && (is_young || live.controller().is_some())
}

pub async fn family(turn: Turn<'_>) -> Result<&Family, Failure> {
    let (resource, id) = (&turn.item.resource, turn.id());
    Ok(turn.state().family.get_or_try_init(|| Family::of(&turn.session.api, resource, &id)).await?)
}

pub fn follows_dependents(turn: Turn<'_>) -> bool {
    let (item, settings) = (turn.item, &turn.session.settings);
    let can_have_any = item.resource.is_custom() || !ownership::descendant_kinds(&item.id).is_empty();
    can_have_any && !settings.waiting.ignore_dependents && !orphans(turn)
}

pub fn orphans(turn: Turn<'_>) -> bool {
    turn.session.settings.deleting.options.orphan || turn.state().spares_dependents.get()
}

pub async fn await_gone(turn: Turn<'_>) -> Result<(), Failure> {
    let item = turn.item;
    let known = item.uid.clone().or_else(|| item.was.clone());
    let (uid, end) = match turn.progress() {
        Progress::Kept | Progress::Deleted => return Ok(()),
        Progress::Absent if !follows_dependents(turn) => {
            turn.advance(Progress::Vanished);
            return Ok(());
        }
        Progress::Deleting => (known, Progress::Deleted),
        Progress::Untouched if item.uid.is_none() => {
            let live = turn.wait_for(|view| view.object(&item.resource, &item.id)).await?;
            let live = live.filter(|live| !is_successor(item, live, turn.session.settings.started));
            live.iter().for_each(|live| turn.set_fence(live));
            (turn.uid(), Progress::Vanished)
        }
        _ => (known, Progress::Vanished),
    };
    await_absence(turn, uid.as_deref(), turn.action().is_some()).await?;
    turn.advance(end);
    Ok(())
}

/// Without a UID, the object was gone before we looked, and only its dependents can be left.
pub async fn await_absence(turn: Turn<'_>, uid: Option<&str>, is_deleted_by_us: bool) -> Result<(), Failure> {
    let (resource, id) = (&turn.item.resource, turn.id());
    let family = if follows_dependents(turn) { Some(family(turn).await?) } else { None };
    if let Some(family) = family.filter(|_| is_deleted_by_us && uid.is_some()) {
        family.catch_up(turn.store);
    }
    let mut are_dependents_hidden = false;
    let check = |view: &View<'_>| {
        let live = view.object(resource, &id);
        let current = live.as_ref().ok().and_then(Option::as_deref).map(Json::uid);
        let dependents = family.map(|family| family.remaining(view, uid, current)).transpose();
        let live = live.clone()?.filter(|live| Some(live.uid()) == uid);
        let dependents = dependents.map_err(|blocked| match blocked {
            Blocked::Forbidden(why) => {
                are_dependents_hidden = true;
                Blocked::Forbidden(Why { message: format!("cannot see its dependents: {}", why.message), ..why })
            }
            other => other,
        });
        let on_dependents = holds::on_dependents(view, &dependents?.unwrap_or_default());
        let Some(live) = live else { return on_dependents.map_or(Ok(()), |why| Err(Blocked::Waiting(why))) };
        if is_deleted_by_us && !live.is_terminating() {
            return Err(Blocked::waiting(Reason::Deleting, "it is being deleted"));
        }
        let mut why = holds::on_object(view, &id, &live);
        if let Some(more) =
            on_dependents.filter(|_| live.texts("metadata.finalizers").any(|name| name == "foregroundDeletion"))
        {
            why.message = format!("{}; {}", why.message, more.message);
        }
        Err(Blocked::Waiting(why))
    };
    let outcome = turn.wait_for(check).await;
    outcome.map_err(|failure| {
        let can_do_without = !is_deleted_by_us && are_dependents_hidden;
        if can_do_without {
            failure.advise("To wait for the named objects alone, add --dependents=false.")
        } else {
            failure
        }
    })
}
