//! Which sets an object shows itself to be a member of.
//!
//! The label has room for one set. Each further set that lists a CRD or Namespace adds an annotation of its own.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::marks::PART_OF;

const SHARE_PREFIX: &str = "shared.kubectl-lifecycle/";

/// The key of a set's annotation. Its value is `NAMESPACE/NAME` of the set's record.
pub fn share_key(set_id: &str) -> String {
    format!("{SHARE_PREFIX}{set_id}")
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
        .filter(|(key, _)| key.strip_prefix(SHARE_PREFIX).is_some_and(|id| id != set_id))
        .filter_map(|(_, name)| name.as_str());
    // Controllers copy labels to their children.
    let labelled = live.label(PART_OF).filter(|id| *id != set_id && live.controller().is_none());
    sharers.chain(labelled).collect()
}
