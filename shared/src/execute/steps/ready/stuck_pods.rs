//! Deletes the Pods that keep a StatefulSet from ever reaching its template.

use std::collections::HashSet;
use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;

use serde_json::Value;

use crate::cluster::store::{Blocked, View};
use crate::cluster::{DeleteOptions, Request};
use crate::execute::steps::Turn;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Recreate;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::rules::deletion::{Facts, Intent};
use crate::rules::restore::is_stuck;

/// Deletes such Pods for as long as the item's readiness is waited for.
pub async fn unsticking<T>(turn: Turn<'_>, wait: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        verdict = wait => verdict,
        never = delete_stuck_pods(turn) => match never {},
    }
}

async fn delete_stuck_pods(turn: Turn<'_>) -> Infallible {
    let item = turn.item;
    let may_delete = turn.batch().terms.lifecycle.restores() || turn.batch().terms.recreate != Recreate::Never;
    let mut tried = HashSet::new();
    while may_delete
        && item.id.is_stateful_set()
        && let Ok(pod) = turn.store.until(|view| stuck_pod(turn, view, &tried), |_| Ok(())).await
    {
        tried.insert(pod.uid().to_owned());
        let pod = Item::of_live(built_in("Pod"), pod);
        let why = format!("it is not ready, and has a template that {} has given up", item.id.short());
        match Box::pin(delete_pod(turn, &pod)).await {
            Ok(()) => turn.session.events.note(format!("deleted {}: {why}", pod.id)),
            Err(refusal) => turn.session.events.warn(format!("cannot delete {} ({why}): {}", pod.id, refusal.message)),
        }
    }
    pending().await
}

fn stuck_pod(turn: Turn<'_>, view: &View<'_>, tried: &HashSet<String>) -> Result<Rc<Value>, Blocked> {
    let Item { resource, id, .. } = turn.item;
    let none = || Blocked::waiting(Reason::Progressing, "none of its Pods is stuck");
    let is_ours = |set: &Rc<Value>| {
        turn.fence()
            .is_some_and(|fence| fence.uid == set.uid() && fence.generation == set.number("metadata.generation"))
    };
    let set = view.object(resource, id)?.filter(is_ours).ok_or_else(none)?;
    let pods = view.all(&built_in("Pod"), &id.namespace)?.related(&ownership::link(&id.kind, &id.name));
    pods.into_iter().find(|pod| !tried.contains(pod.uid()) && is_stuck(pod, &set)).ok_or_else(none)
}

async fn delete_pod(turn: Turn<'_>, pod: &Item) -> Result<(), Why> {
    let (judgement, _) = turn.batch().inspector.judge(Intent::Undo, pod, Facts::default()).await?;
    let permit = judgement.map_err(|objection| objection.why)?;
    turn.before_change().await?;
    match turn.session.api.send(&Request::delete(&permit, DeleteOptions::default())).await {
        Err(error) if !error.is_absent() && !error.is_about_another_uid() => Err(error.why()),
        _ => Ok(()),
    }
}
