//! Fields that the manifest sets and another manager owns.

use serde_json::Value;

use super::{Attempt, Progress, Refusal, Writer};
use crate::cluster::Request;
use crate::model::api_error::FieldConflict;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::reason::Reason;
use crate::rules::fields::{self, FieldPath};

pub(super) async fn settle(
    writer: &Writer<'_>,
    mut conflicts: Vec<FieldConflict>,
    body: &Value,
    progress: &mut Progress,
) -> Result<Attempt, Refusal> {
    let Item { resource, id, .. } = writer.item;
    conflicts.retain(|conflict| !fields::is_manual(&conflict.manager, conflict.by_update));
    conflicts
        .retain(|conflict| !(progress.has_predecessor && writer.target.terms.is_predecessor(id, &conflict.manager)));
    conflicts.retain(|conflict| !(conflict.by_scaling && writer.target.terms.takes_replicas));
    if conflicts.is_empty() {
        progress.force = true;
        return Ok(Attempt::Again);
    }
    // Another set may have made it after we looked, and then has the label that we sent.
    let may_be_shared = id.is_namespace_or_crd() && writer.target.batch.set.is_some();
    if may_be_shared && progress.live.is_none() && writer.read_again(progress).await.is_ok() && progress.live.is_some()
    {
        return Ok(Attempt::Again);
    }
    if conflicts.iter().any(|conflict| conflict.by_scaling) && !progress.has_met_autoscaler {
        // It may have scaled after we looked.
        progress.has_met_autoscaler = true;
        let again = writer.read_again(progress).await?;
        progress.live.iter().for_each(|live| writer.target.store.remember(resource, id, live.clone()));
        return Ok(again);
    }
    // The server compares before it respells `1000m` or fills in defaults. What force would not change is equal.
    let forced = Request::apply(resource, id, body, writer.manager, true).dry_run_if(!writer.dry_run);
    if let Some(live) = &progress.live
        && let Ok(forced) = writer.send_for_object(forced).await
    {
        conflicts.retain(|conflict| {
            let equal = FieldPath::spelt(&conflict.field, live).filter(|path| path.get(live) == path.get(&forced));
            let Some(path) = equal.filter(|path| path.get(live) != path.get(body)) else { return true };
            progress.respelt.push(path);
            false
        });
    }
    if conflicts.is_empty() {
        return Ok(Attempt::Again);
    }
    let fields: Vec<_> =
        conflicts.iter().map(|conflict| format!("{} is managed by {:?}", conflict.field, conflict.manager)).collect();
    Err(conflict(&fields).into())
}

pub fn conflict(fields: &[String]) -> Failure {
    Failure::new(Reason::Conflict, format!("conflict: {}", fields.join("; ")))
        .advise("Remove the field from the manifest, or take it over with --force-conflicts.")
}
