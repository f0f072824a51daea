//! Custom resources without a rule, by the conventions that most operators follow.

mod conditions;
mod fields;
#[cfg(test)]
mod tests;
mod words;

use serde_json::Value;

use super::{Readiness, explain, idle, not_observed};
use crate::model::condition::generation;
use crate::model::error::Why;
use crate::model::json::Json;

/// What one part of a status says.
enum Sign {
    Good,
    Bad(Why),
    Resting(Why),
}

/// `None` if the status says nothing that we know.
pub(super) fn assess(object: &Value) -> Option<Readiness> {
    // Defaults, or an operator's first empty write.
    if object.entries("status").all(|(_, value)| is_blank(value))
        && signs(object).is_empty()
        && !generation::is_behind(object)
    {
        return Some(Readiness::NoStatus);
    }
    let stalled = object.condition_with("Stalled", "True").filter(|stalled| !generation::is_stale(stalled, object));
    let verdict = match stalled {
        _ if generation::is_stale(&object["status"], object) => not_observed(),
        Some(stalled) => Readiness::Failed(explain(stalled)),
        None if generation::is_behind(object) => not_observed(),
        None => weigh(signs(object))?,
    };
    let pause = ["spec.paused", "spec.suspend"].into_iter().find(|path| object.flag(path));
    Some(match (verdict, pause) {
        (Readiness::Pending(_), Some(path)) => idle(format!("{path} is true")),
        (verdict, _) => verdict,
    })
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        other => other.is_null() || *other == 0 || *other == "",
    }
}

/// The operator's own words on what is amiss, or on why the object rests.
pub(super) fn complaint(object: &Value) -> Option<Why> {
    match weigh(signs(object))? {
        Readiness::Pending(why) | Readiness::Idle(why) => Some(why),
        _ => None,
    }
}

/// The parts of a status are read only where nothing speaks for the whole: a ready object may have an optional part
/// that is not.
fn signs(object: &Value) -> Vec<Sign> {
    let status = &object["status"];
    let mut signs = conditions::of_the_whole(status, object);
    signs.extend(fields::of_the_whole(status));
    let phase_is_good = fields::of_the_whole(status).iter().any(|sign| matches!(sign, Sign::Good));
    let is_vouched_for = signs.iter().any(|sign| matches!(sign, Sign::Good));
    if object.condition_with("Ready", "True").is_none() {
        signs.extend(conditions::of_aspects(status, object, phase_is_good));
        signs.extend(fields::of_aspects(status));
        signs.extend(fields::replicas(object));
    }
    if !is_vouched_for {
        signs.extend(fields::error(status));
        read_parts(status, "status", object, &mut signs);
    }
    signs
}

fn read_parts(parent: &Value, path: &str, object: &Value, signs: &mut Vec<Sign>) {
    const MAX_DEPTH: usize = 3;
    if path.matches('.').count() >= MAX_DEPTH {
        return;
    }
    for (key, value) in parent.as_object().into_iter().flatten() {
        if key == "conditions" || words::is_not_about_now(key) {
            continue;
        }
        let path = format!("{path}.{}", key.replace('.', "/"));
        for part in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let mut found = conditions::of_the_whole(part, object);
            found.extend(conditions::of_aspects(part, object, false));
            // A list's items are as often past runs as present parts, but only the latter have health.
            if value.is_object() {
                found.extend(fields::of_the_whole(part));
            } else {
                found.extend(fields::state(part, "health"));
            }
            signs.extend(found.into_iter().filter_map(|sign| match sign {
                Sign::Good => Some(Sign::Good),
                Sign::Bad(why) => Some(Sign::Bad(Why::new(why.reason, format!("in {path}, {}", why.message)))),
                Sign::Resting(_) => None,
            }));
            read_parts(part, &path, object, signs);
        }
    }
}

/// What rests on purpose is rarely ready as well, so rest outweighs a complaint.
fn weigh(signs: Vec<Sign>) -> Option<Readiness> {
    let weightiest = signs.into_iter().min_by_key(|sign| match sign {
        Sign::Resting(_) => 0,
        Sign::Bad(_) => 1,
        Sign::Good => 2,
    });
    Some(match weightiest? {
        Sign::Resting(why) => Readiness::Idle(why),
        Sign::Bad(why) => Readiness::Pending(why),
        Sign::Good => Readiness::Ready,
    })
}
