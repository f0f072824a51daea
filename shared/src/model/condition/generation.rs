//! Which generation of an object its status is about.

use serde_json::Value;

use crate::model::json::Json;

/// The first that a status or a condition has counts, in any letter case and with or without `_` between its words.
const NAMES: [&str; 13] = [
    "observedGeneration",
    "lastObservedGeneration",
    "reconciledGeneration",
    "lastReconciledGeneration",
    "appliedGeneration",
    "lastAppliedGeneration",
    "syncedGeneration",
    "lastSyncedGeneration",
    "processedGeneration",
    "lastProcessedGeneration",
    "observedSpecGeneration",
    "handledGeneration",
    "lastHandledGeneration",
];

/// Conditions that speak for the whole object, in order of authority.
pub const SUMMARIES: [&str; 8] =
    ["Ready", "Available", "Healthy", "Programmed", "Reconciled", "Synced", "Accepted", "Succeeded"];

/// The generation that a status or a condition names. Text that is no number, such as a hash, names none.
pub fn observed(report: &Value) -> Option<i64> {
    let fields = || report.as_object().into_iter().flatten().filter(|(key, _)| key.len() > "generation".len());
    let is_called = |key: &str, name: &str| {
        key.chars()
            .filter(|letter| !matches!(letter, '_' | '-'))
            .map(|letter| letter.to_ascii_lowercase())
            .eq(name.chars().map(|letter| letter.to_ascii_lowercase()))
    };
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let named = NAMES.iter().find_map(|name| number(fields().find(|(key, _)| is_called(key, name))?.1));
    named.or_else(|| last_synced(report))
}

/// External Secrets writes `GENERATION-HASH`, and only after a success. A failure is about the latest generation.
fn last_synced(status: &Value) -> Option<i64> {
    let has_failed = status
        .items("conditions")
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "False");
    status["syncedResourceVersion"].as_str().filter(|_| !has_failed)?.split_once('-')?.0.parse().ok()
}

/// Whether an object's status says anywhere which generation it is about.
pub fn is_named(object: &Value) -> bool {
    object.items("status.conditions").iter().chain([&object["status"]]).any(|report| observed(report).is_some())
}

/// Whether a status or a condition of `object` names an older generation.
pub fn is_stale(report: &Value, object: &Value) -> bool {
    observed(report).is_some_and(|observed| observed < object.number("metadata.generation"))
}

/// Whether the status, or the conditions that speak for it, are about an older generation.
pub fn is_behind(object: &Value) -> bool {
    let conditions = object.items("status.conditions");
    let summaries = || SUMMARIES.iter().filter_map(|kind| object.condition(kind));
    is_stale(&object["status"], object)
        || match summaries().find(|summary| observed(summary).is_some()) {
            Some(summary) => is_stale(summary, object),
            None => !conditions.is_empty() && conditions.iter().all(|condition| is_stale(condition, object)),
        }
}
