//! Asks the server, by dry runs, what would become of one object.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::cluster::patience;
use crate::cluster::store::Blocked;
use crate::model::api_error::ApiError;
use crate::model::catalog::Resource;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::plan::{Action, Decision, Proof};
use crate::rules::order::admission::called_services;
use crate::write::replacement::{
    Grounds, grounds_for_change, grounds_to_replace, prove_replaceable, prove_valid_as_new, prove_valid_without,
};
use crate::write::{Refusal, Target, Writer};

fn validated(action: Action, before: Option<Rc<Value>>, after: Rc<Value>) -> Decision {
    Decision { action, proof: Proof::Validated, before, after: Some(after) }
}

async fn read_live(target: Target<'_>) -> Result<Option<Rc<Value>>, Failure> {
    let item = target.item;
    if item.has_generated_name() {
        return Ok(None);
    }
    Ok(target.store.read(|view| Blocked::unless_forbidden(view.object(&item.resource, &item.id))).await?.flatten())
}

/// Those of `others` that this run has yet to create.
async fn still_to_come(target: Target<'_>, others: &[usize]) -> Result<Vec<usize>, Failure> {
    let mut missing = Vec::new();
    for &other in others.iter().filter(|&&other| !target.sibling(other).is_written()) {
        if read_live(target.sibling(other)).await?.is_none_or(|live| live.is_terminating()) {
            missing.push(other);
        }
    }
    Ok(missing)
}

fn unwritten_crd(target: Target<'_>) -> Option<usize> {
    let mut needed = target.relations().prerequisites.iter().copied();
    needed.find(|&other| target.batch.items[other].id.is_crd() && !target.sibling(other).is_written())
}

fn after_others(target: Target<'_>, before: Option<Rc<Value>>, needs: Vec<usize>) -> Decision {
    let until = format!("{} is applied", target.batch.items[needs[0]].id.short());
    Decision::unproved(target.item, before, Proof::Provisional { until, needs })
}

/// The decision on an item whose Namespace, CRD or version is still to come.
async fn beyond_the_server(target: Target<'_>) -> Result<Option<Decision>, Failure> {
    let item = target.item;
    let missing = still_to_come(target, &target.relations().prerequisites).await?;
    if !missing.is_empty() {
        return Ok(Some(after_others(target, None, missing)));
    }
    let Some(crd) = unwritten_crd(target) else { return Ok(None) };
    let served: Vec<_> =
        read_live(target.sibling(crd)).await?.iter().flat_map(|live| Resource::defined_by(live)).collect();
    let Some(old) = served.first().filter(|_| served.iter().all(|resource| resource.version != item.resource.version))
    else {
        return Ok(None);
    };
    let before = target.session.api.get(old, &item.id.namespace, &item.id.name).await?;
    Ok(Some(after_others(target, before.map(Rc::new), vec![crd])))
}

/// Asks the server, and changes nothing. With `patience`, a webhook that does not answer is not waited for.
pub async fn decide(target: Target<'_>, patience: Option<Duration>) -> Decision {
    let item = target.item;
    let decided = match item.role {
        Role::Apply => Box::pin(decide_write(target, patience)).await,
        Role::Remove if item.uid.is_some() => Box::pin(decide_deletion(target, patience)).await,
        _ => Ok(Decision { proof: Proof::Validated, ..Decision::of(item) }),
    };
    decided.unwrap_or_else(|failure| match item.role {
        Role::Apply if !item.has_generated_name() => {
            Decision::unproved(item, target.store.peek(&item.resource, &item.id), Proof::Refused(failure))
        }
        _ => Decision { proof: Proof::Refused(failure), ..Decision::of(item) },
    })
}

async fn decide_deletion(target: Target<'_>, patience: Option<Duration>) -> Result<Decision, Failure> {
    let item = target.item;
    let action = match target.batch.inspector.judge_removal(item).await? {
        Ok(permit) => target.batch.inspector.try_out(&permit, patience).await.map(|()| Action::Delete)?,
        Err(objection) => Action::Keep(objection.with_advice()),
    };
    Ok(Decision { action, proof: Proof::Validated, ..Decision::of(item) })
}

async fn decide_write(target: Target<'_>, patience: Option<Duration>) -> Result<Decision, Failure> {
    let item = target.item;
    if let Some(decision) = beyond_the_server(target).await? {
        return Ok(decision);
    }
    let live = read_live(target).await?;

    let is_unfinished = target.batch.journal.carried(&item.id).await.is_some();
    let creation = || if is_unfinished { Action::Replace(Grounds::Unfinished) } else { Action::Create };
    if let Some(live) = live.as_ref().filter(|live| live.is_terminating()) {
        return Ok(validated(creation(), None, prove_valid_as_new(target, live, patience).await?));
    }
    let replacement = async |live: Rc<Value>, grounds: Grounds| {
        let after = prove_replaceable(target, &live, &grounds, patience).await?;
        Ok(validated(Action::Replace(grounds), Some(live), after))
    };
    if let Some(live) = &live
        && let Some(grounds) = grounds_to_replace(target, live).await?
    {
        return replacement(live.clone(), grounds).await;
    }
    match Writer::new(target).dry_run(patience).write(live.clone()).await {
        Ok(written) => {
            let action = match written.outcome {
                Outcome::Created => creation(),
                Outcome::Unchanged => Action::Leave,
                _ => Action::Update,
            };
            Ok(validated(action, live, written.object))
        }
        Err(Refusal::Other(failure)) => Err(failure),
        Err(Refusal::Immutable { live, change }) => {
            let grounds = grounds_for_change(target, &live, change, patience).await?;
            replacement(live, grounds).await
        }
        Err(Refusal::Server(error)) => look_past(target, live, error, patience).await,
    }
}

/// A refusal is not the last word if it is plainly about something that this plan is yet to do.
async fn look_past(
    target: Target<'_>,
    live: Option<Rc<Value>>,
    error: ApiError,
    patience: Option<Duration>,
) -> Result<Decision, Failure> {
    let item = target.item;
    let doomed: Vec<_> =
        target.batch.items.iter().filter(|other| other.role == Role::Remove).map(|other| &*other.body).collect();
    if live.is_none() && error.is_held_by_another() && !doomed.is_empty() {
        let after = prove_valid_without(target, &item.body, &doomed, patience).await?;
        return Ok(validated(Action::Create, None, after));
    }
    let needs = needed_first(target, &error).await?;
    let (until, needs) = if !needs.is_empty() {
        return Ok(after_others(target, live, needs));
    } else if error.awaits_controllers() {
        ("the controller manager has set up its namespace", vec![target.at])
    } else if error.is_webhook_down() && target.batch.items.iter().any(|other| !called_services(other).is_empty()) {
        ("its webhook answers", Vec::new())
    } else {
        return Err(target.explain_refusal(error));
    };
    Ok(Decision::unproved(item, live, Proof::Provisional { until: until.into(), needs }))
}

async fn needed_first(target: Target<'_>, error: &ApiError) -> Result<Vec<usize>, Failure> {
    if error.misses_reference() {
        let mut missing = still_to_come(target, &target.relations().references).await?;
        missing.retain(|&other| error.misses(&target.sibling(other).item.id.name));
        return Ok(missing);
    }
    // The policy that denies it may be about to change, or its CRD to gain the field that it uses.
    let policies = target.relations().policies.iter().copied().filter(|_| error.is_denial());
    let crd = unwritten_crd(target).filter(|_| matches!(error.code, 400 | 404 | 422 | 500));
    let is_to_write = |other: &usize| {
        *other != target.at && !target.sibling(*other).is_written() && target.batch.items[*other].role == Role::Apply
    };
    for other in policies.chain(crd).filter(is_to_write) {
        let write = Writer::new(target.sibling(other)).dry_run(Some(patience::PREVIEW));
        if Box::pin(write.write(read_live(target.sibling(other)).await?))
            .await
            .is_ok_and(|written| written.outcome != Outcome::Unchanged)
        {
            return Ok(vec![other]);
        }
    }
    Ok(Vec::new())
}
