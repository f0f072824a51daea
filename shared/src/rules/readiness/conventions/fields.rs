//! What the plain fields of a status say: words, flags and counts.

use serde_json::Value;

use super::Sign;
use super::words::{self, Meaning};
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::reason::Reason;

const STATES: [&str; 4] = ["phase", "state", "health", "status"];
const FLAGS: [&str; 4] = ["ready", "available", "healthy", "readyToUse"];
const MESSAGES: [&str; 3] = ["message", "reason", "description"];
const WANTED: [&str; 4] =
    ["status.desiredReplicas", "status.desiredNumberScheduled", "spec.replicas", "status.replicas"];
const READY: [&str; 3] = ["status.readyReplicas", "status.availableReplicas", "status.numberReady"];

/// An error is text, a map with a message, or a list of these.
fn error_text(report: &Value) -> Option<&str> {
    let fields = report.as_object()?.iter();
    let errors = fields.filter(|(key, _)| words::names_an_error(key) && !words::names_a_state(key));
    let mut texts = errors
        .map(|(_, error)| error.get(0).unwrap_or(error))
        .map(|error| error.as_str().unwrap_or(error.text("message")));
    texts.find(|text| !text.is_empty() && !text.eq_ignore_ascii_case("none"))
}

fn quote(report: &Value, key: &str, value: &str) -> String {
    let detail =
        MESSAGES.iter().map(|key| report.text(key)).find(|text| !text.is_empty()).or_else(|| error_text(report));
    detail.map_or_else(|| format!("{key} is {value}"), |detail| format!("{key} is {value}: {detail}"))
}

pub(super) fn state(report: &Value, key: &str) -> Option<Sign> {
    let value = report[key].as_str()?;
    Some(match words::meaning(value)? {
        Meaning::Good => Sign::Good,
        Meaning::Resting => Sign::Resting(Why::new(Reason::Idle, quote(report, key, value))),
        Meaning::Busy => Sign::Bad(Why::new(Reason::Progressing, quote(report, key, value))),
        Meaning::Trouble => Sign::Bad(Why::new(Reason::NotReady, quote(report, key, value))),
    })
}

pub(super) fn of_the_whole(report: &Value) -> Vec<Sign> {
    let flag = |key: &&str| match report[key].as_bool()? {
        true => Some(Sign::Good),
        false => Some(Sign::Bad(Why::new(Reason::NotReady, quote(report, key, "false")))),
    };
    STATES.iter().filter_map(|key| state(report, key)).chain(FLAGS.iter().filter_map(flag)).collect()
}

pub(super) fn of_aspects(status: &Value) -> Vec<Sign> {
    let keys = status.as_object().into_iter().flat_map(|fields| fields.keys());
    let signs = keys.filter(|key| words::names_a_state(key)).filter_map(|key| state(status, key));
    signs.filter(|sign| !matches!(sign, Sign::Resting(_))).collect()
}

pub(super) fn error(status: &Value) -> Option<Sign> {
    error_text(status).map(|error| Sign::Bad(Why::new(Reason::NotReady, format!("it reports: {error}"))))
}

pub(super) fn replicas(object: &Value) -> Option<Sign> {
    let count = |path: &&str| object.at(path).as_i64();
    let wanted = WANTED.iter().find_map(count)?;
    let short = |count: i64, state: &str| {
        let message = || format!("{count} of {wanted} replicas are {state}");
        (count < wanted).then(|| Sign::Bad(Why::new(Reason::Progressing, message())))
    };
    // A count of zero is often left out, but so is one that the kind does not have.
    let by_difference = || count(&"status.unavailableReplicas").map(|unavailable| (wanted - unavailable).max(0));
    let ready = READY.iter().filter_map(count).min().or_else(by_difference)?;
    let updated = count(&"status.updatedReplicas").filter(|_| !holds_back_replicas(object.at("spec.updateStrategy")));
    Some(short(ready, "ready").or_else(|| short(updated?, "up to date")).unwrap_or(Sign::Good))
}

fn holds_back_replicas(strategy: &Value) -> bool {
    let is_set = |value: &Value| !value.is_null() && *value != 0 && *value != false;
    let mut levels = [strategy, &strategy["rollingUpdate"]].into_iter();
    strategy["type"] == "OnDelete" || levels.any(|level| is_set(&level["partition"]) || is_set(&level["paused"]))
}
