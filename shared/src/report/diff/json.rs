//! `ordered-diff -o json`.

use serde_json::{Value, json};

use super::Review;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::plan::diff::{Fate, ObjectDiff, ReleaseDiff};

/// `more`, with the object's identity and without the keys that have nothing to say.
fn about(id: &ObjectId, mut more: Value) -> Value {
    more["kind"] = id.kind.as_str().into();
    more["namespace"] = Some(id.namespace.as_str()).filter(|namespace| !namespace.is_empty()).into();
    more["name"] = id.name.as_str().into();
    if let Some(keys) = more.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    more
}

fn change(entry: &ObjectDiff) -> Value {
    let fields = entry.fields();
    let fields = fields
        .iter()
        .map(|field| json!({"path": field.path.to_string(), "before": field.before, "after": field.after}));
    let along = Vec::from_iter(entry.takes_along.iter().map(|id| about(id, json!({"group": id.group}))));
    let refused = entry
        .refusal
        .as_ref()
        .map(|failure| json!({"reason": failure.why.reason.word(), "message": failure.why.message}));
    let change = json!({
        "apiVersion": entry.api_version,
        "action": entry.verb.word(),
        "restartsPods": entry.restarts_pods,
        "fields": Vec::from_iter(fields),
        "reason": entry.reason,
        "alsoDeletes": Some(along).filter(|ids| !ids.is_empty()),
        "refused": refused,
        "notValidatedUntil": entry.until,
        "release": entry.release,
    });
    about(&entry.id, change)
}

pub(super) async fn object(Review { diff, context, is_validated }: &Review<'_>) -> Value {
    let mut changes = Vec::new();
    for entry in &diff.entries {
        give_way().await;
        changes.push(change(entry));
    }
    let kept = diff
        .kept
        .iter()
        .map(|(id, why)| about(id, json!({"group": id.group, "reason": why.reason.word(), "message": why.message})));
    let edits = diff.hand_edits.iter().map(|(id, edit)| {
        about(id, json!({"group": id.group, "fields": edit.fields, "manager": edit.manager, "time": edit.time}))
    });
    let mut object = json!({
        "digest": diff.digest,
        "context": context,
        "validated": is_validated,
        "unchanged": diff.unchanged,
        "takesOverHelm": diff.retired,
        "kept": Vec::from_iter(kept),
        "addedByHand": Vec::from_iter(edits),
    });
    let release = |ReleaseDiff { id, fate }: &ReleaseDiff| match fate {
        Fate::Revised { revision, chart, version } => {
            json!({"name": id.name, "namespace": id.namespace, "action": "revise", "revision": revision, "chart": chart, "version": version})
        }
        Fate::Uninstalled => json!({"name": id.name, "namespace": id.namespace, "action": "uninstall"}),
        Fate::Unknown => json!({"name": id.name, "namespace": id.namespace, "action": "unknown"}),
    };
    object["releases"] = diff.releases.iter().map(release).collect();
    // The macro would copy them.
    object["changes"] = changes.into();
    object
}
