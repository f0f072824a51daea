//! What `kubectl apply` can do and a server-side apply cannot.

use std::rc::Rc;

use serde_json::Value;

use super::{Attempt, Progress, Writer};
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::item::Item;
use crate::model::json;
use crate::model::marks::PART_OF;
use crate::rules::fields::{self, Leftover, PATCH_MANAGER};

/// Unlike an apply, this cannot overwrite what was made after we looked.
pub(super) async fn create(writer: &Writer<'_>, body: &Value, progress: &mut Progress) -> Result<Attempt, ApiError> {
    let Item { resource, id, marks, .. } = writer.item;
    let error = match writer.send_for_object(Request::create(resource, id, body, PATCH_MANAGER)).await {
        Ok(object) => return Ok(Attempt::Created(object)),
        Err(error) if writer.item.has_generated_name() => return Err(error),
        Err(error) => error,
    };
    // Validation and quota come before the name, so any refusal may hide that the object is there.
    match writer.read_again(progress).await {
        Ok(again) if progress.live.is_some() || error.is_already_there() => Ok(again),
        Err(hidden) if hidden.is_forbidden() && error.is_already_there() && marks.create_only => {
            Ok(Attempt::Present(progress.before.insert(Rc::new(body.clone())).clone()))
        }
        _ => Err(error),
    }
}

/// Lists whose items lack distinct keys cannot be applied, but can be created and patched whole.
pub(super) async fn write_whole(
    writer: &Writer<'_>,
    error: &ApiError,
    body: &Value,
    leftovers: &[Leftover],
    progress: &mut Progress,
) -> Result<Attempt, ApiError> {
    let Item { resource, id, .. } = writer.item;
    if let Some(detail) = error.bad_list_in_manifest() {
        writer.target.session.events.warn(format!("{}: {detail}; writing it without field ownership", id.short()));
    }
    let Some(mut live) = progress.live.clone() else { return create(writer, body, progress).await };
    if let Some(entries) = fields::takeover(&live, writer.manager, leftovers).filter(|_| writer.dry_run) {
        Rc::make_mut(&mut live)["metadata"]["managedFields"] = entries.into();
    }
    let mut patch = body.clone();
    if let Some(patch) = patch.as_object_mut() {
        fields::removals(patch, &fields::former_fields(&live, writer.manager), &live);
        // Admission adds to a Pod's lists, and a Pod refuses to lose what was added.
        if id.is_pod() && is_part_of(&body["spec"], &live["spec"]) {
            patch.remove("spec");
        }
    }
    json::remove(&mut patch, "metadata.labels", PART_OF);
    writer.send_for_object(Request::merge_patch(resource, id, &patch, PATCH_MANAGER)).await.map(Attempt::Present)
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, value)| is_part_of(value, &whole[name])),
        Value::Array(items) => items.iter().enumerate().all(|(at, item)| is_part_of(item, &whole[at])),
        _ => part == whole || part.is_null() || (whole.is_null() && (*part == false || *part == 0 || part == "")),
    }
}
