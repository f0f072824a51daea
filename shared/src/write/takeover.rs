//! Rewrites `managedFields`, so that the apply that follows can do its work.

use std::rc::Rc;

use serde_json::Value;

use super::{Attempt, Progress, Refusal, Writer};
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::rules::fields::{self, Leftover};

/// The live object as the rest of the attempt is to see it.
pub(super) fn claim_predecessors_fields(writer: &Writer<'_>, live: Rc<Value>, progress: &mut Progress) -> Rc<Value> {
    let Some(converted) = writer.target.terms.as_ours(writer.item, &live) else {
        writer.target.session.events.warn_all(warning_of_helm(writer.item, &live));
        return live;
    };
    progress.has_predecessor = true;
    progress.live.insert(Rc::new(converted)).clone()
}

/// Makes the former managers' fields and the `leftovers` ours. False if the attempt must start again.
pub(super) async fn take_over(
    writer: &Writer<'_>,
    live: &Value,
    leftovers: &[Leftover],
    progress: &mut Progress,
) -> Result<bool, ApiError> {
    let Some(entries) = fields::takeover(live, writer.manager, leftovers) else { return Ok(true) };
    // The server drops all ownership from an object that is patched while an entry names a dropped version.
    if let Some(moved) = moved_entries(writer, live, None).await? {
        return write_entries(writer, live, &moved, progress).await.map(|_| false);
    }
    write_entries(writer, live, &entries, progress).await
}

/// The server refuses every apply while an entry names a version that the CRD has dropped, or that lacks a field.
pub(super) async fn leave_old_version(
    writer: &Writer<'_>,
    error: ApiError,
    progress: &mut Progress,
) -> Result<Attempt, Refusal> {
    let Some(live) = progress.live.clone() else {
        return match writer.read_again(progress).await {
            Ok(again) if progress.live.is_some() => Ok(again),
            _ => Err(Failure::from(error)
                .advise("Its managedFields name that version. To move them, we need the right to get the object.")
                .into()),
        };
    };
    let Some(moved) = moved_entries(writer, &live, Some(&error)).await? else { return Err(error.into()) };
    write_entries(writer, &live, &moved, progress).await?;
    Ok(Attempt::Again)
}

async fn moved_entries(
    writer: &Writer<'_>,
    live: &Value,
    refusal: Option<&ApiError>,
) -> Result<Option<Vec<Value>>, ApiError> {
    if !writer.item.resource.is_custom() || !fields::has_other_versions(live) {
        return Ok(None);
    }
    if refusal.is_some_and(ApiError::outgrows_old_version) {
        return Ok(fields::moved_entries(live, |_| false));
    }
    let dropped = refusal.and_then(ApiError::dropped_version);
    // This very run may have changed the CRD.
    let api = &writer.target.session.api;
    api.forget_catalog();
    let catalog = api.catalog().await?;
    let is_served = |version: &str| Some(version) != dropped && catalog.exact(version, &writer.item.id.kind).is_some();
    Ok(fields::moved_entries(live, is_served))
}

/// False if the object had changed, and was read again instead.
async fn write_entries(
    writer: &Writer<'_>,
    live: &Value,
    entries: &[Value],
    progress: &mut Progress,
) -> Result<bool, ApiError> {
    let Item { resource, id, .. } = writer.item;
    let request = Request::json_patch(resource, id, &fields::entries_patch(live, entries), writer.manager);
    match writer.send_for_object(request).await {
        Ok(object) => progress.live = Some(object),
        Err(error) if error.is_outdated() || error.is_absent() => {
            return writer.read_again(progress).await.map(|_| false);
        }
        Err(error) => return Err(error),
    }
    Ok(true)
}

pub fn warning_of_helm(item: &Item, live: &Value) -> Option<String> {
    let (namespace, name) =
        fields::helm::release_of(live).filter(|_| item.release.is_none() && fields::helm::has_fields(live))?;
    Some(format!(
        "the input has objects of the Helm release {name}, so fields that Helm set stay even if the input drops them; \
         to move them: ordered-apply -n {namespace} --take-over-helm {name} --applyset NAME"
    ))
}

/// Nothing tells a password that `helm template` has made up from one that was changed on purpose.
pub fn warning_of_generated_values(Item { id, body, .. }: &Item, live: &Value, manager: &str) -> Option<String> {
    let is_rendered = id.is_secret() && body.label("app.kubernetes.io/managed-by") == Some("Helm");
    let keys = is_rendered.then(|| fields::overwritten_keys(body, live, manager)).filter(|keys| !keys.is_empty())?;
    Some(format!(
        "{id}: the input overwrites its {}. If the chart generates that, helm template does so anew on every run: give \
         it as a value, or deploy the chart with --chart",
        keys.join(", ")
    ))
}
