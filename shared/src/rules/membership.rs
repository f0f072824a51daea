//! Which sets an object shows itself to be a member of.
//!
//! The label has room for one set. Each further set that lists a CRD or Namespace adds an annotation of its own.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::marks::{PART_OF, REPLACES};
use crate::model::object::ObjectId;

const SHARE_PREFIX: &str = "shared.kubectl-lifecycle/";

/// The key of a set's annotation, whose value is `NAMESPACE/NAME` of the set's record, and of its label on a release.
pub fn share_key(set_id: &str) -> String {
    format!("{SHARE_PREFIX}{set_id}")
}

/// The id of the set whose key this is.
pub fn sharer(key: &str) -> Option<&str> {
    key.strip_prefix(SHARE_PREFIX)
}

pub fn is_shared(object: &Value) -> bool {
    other_sets(object, "").len() > 1
}

pub fn is_member(live: &Value, set_id: &str) -> bool {
    live.label(PART_OF) == Some(set_id) || live.annotation(&share_key(set_id)).is_some()
}

/// Each by its name, or by its id where the object has no more.
pub fn other_sets<'a>(live: &'a Value, set_id: &str) -> Vec<&'a str> {
    let sharers = live
        .entries("metadata.annotations")
        .filter(|(key, _)| sharer(key).is_some_and(|id| id != set_id))
        .filter_map(|(_, name)| name.as_str());
    // Controllers copy labels to their children.
    let labelled = live.label(PART_OF).filter(|id| *id != set_id && live.controller().is_none());
    sharers.chain(labelled).collect()
}

/// The annotation by which the set whose record is `parent` shares a CRD or Namespace that has another set's label.
pub fn share(set_id: &str, parent: &ObjectId, id: &ObjectId, object: &Value) -> Option<(String, String)> {
    let is_taken = id.is_namespace_or_crd() && object.label(PART_OF).is_some_and(|other| other != set_id);
    is_taken.then(|| (share_key(set_id), format!("{}/{}", parent.namespace, parent.name)))
}

/// The object as a member of that set.
pub fn marked(set_id: &str, parent: &ObjectId, id: &ObjectId, object: &Value) -> Value {
    let mut marked = object.clone();
    match share(set_id, parent, id, object) {
        Some((key, name)) => marked["metadata"]["annotations"][key] = name.into(),
        None => marked["metadata"]["labels"][PART_OF] = set_id.into(),
    }
    marked
}

/// How many earlier UIDs an object remembers beside its first.
const PREDECESSORS: usize = 8;

/// What a member's successor says of itself, so that its set knows it although the run did not have the record.
pub fn predecessors(live: &Value) -> String {
    let mut uids =
        Vec::from_iter(live.annotation(REPLACES).into_iter().flat_map(|list| list.split(',')).chain([live.uid()]));
    uids.drain(1..uids.len().saturating_sub(PREDECESSORS).max(1));
    uids.join(",")
}

/// Whether `live` is the object with this UID, or has replaced it.
pub fn stands_for(live: &Value, uid: &str) -> bool {
    live.uid() == uid || live.annotation(REPLACES).is_some_and(|list| list.split(',').any(|earlier| earlier == uid))
}
