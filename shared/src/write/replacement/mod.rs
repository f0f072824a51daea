//! When an object is to be replaced, and the proof that it can be.

mod capacity;
mod carried;
mod growth;
mod immutable;
mod proof;

use std::fmt;
use std::time::Duration;

use serde_json::Value;

pub use self::capacity::fits_quota_without;
pub use self::carried::{carried, carry_over};
pub use self::growth::expansions;
use self::growth::has_only_grown;
pub use self::immutable::{ImmutableChange, immutable_change, silent_change};
use self::proof::prove_immutable;
pub use self::proof::{
    judge_live, permit_to_replace, prove_replaceable, prove_valid_as_new, prove_valid_without, with_defaults,
};
use super::Target;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::marks::{Hook, Recreate};
use crate::model::reason::Reason;
use crate::rules::deletion::Intent;
use crate::rules::readiness::{self, Readiness, Rules};

#[derive(Clone, Debug)]
pub enum Grounds {
    Immutable(ImmutableChange),
    /// A StatefulSet's claim templates ask for more, and nothing else is in the way of an update.
    Growth,
    FailedJob,
    Asked,
    Hook,
    Unfinished,
}

impl fmt::Display for Grounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Immutable(change) => &change.description,
            Self::Growth => "only the size in spec.volumeClaimTemplates needs a replacement",
            Self::FailedJob => "the Job has failed",
            Self::Asked => "as asked, whether or not it changed",
            Self::Hook => "a hook starts afresh",
            Self::Unfinished => "an earlier run deleted it and was cut short",
        })
    }
}

fn state(item: &Item, live: &Value) -> Readiness {
    readiness::assess(&item.id, live, Rules { to_completion: true, ..Rules::default() })
}

/// When an item is replaced, given what the flags `allow`.
pub fn recreate_policy(item: &Item, allow: Recreate) -> Recreate {
    if item.marks.create_only { Recreate::Never } else { item.marks.recreate.max(allow) }
}

/// The reasons to replace that take no request to know.
pub fn evident_grounds(item: &Item, allow: Recreate, live: &Value) -> Option<Grounds> {
    match recreate_policy(item, allow) {
        Recreate::Always => Some(Grounds::Asked),
        Recreate::IfImmutable if item.id.is_job() && matches!(state(item, live), Readiness::Failed(_)) => {
            Some(Grounds::FailedJob)
        }
        _ => None,
    }
}

/// The reasons to replace that are known without trying an update.
pub async fn grounds_to_replace(target: Target<'_>, live: &Value) -> Result<Option<Grounds>, Failure> {
    let item = target.item;
    match (evident_grounds(item, target.terms.recreate, live), &item.marks.hook) {
        (None, Some(hook)) if is_spent(item, hook, &state(item, live))? => {}
        (grounds, _) => return Ok(grounds),
    }
    if !item.id.is_job()
        && !item.id.is_pod()
        && let Err(objection) = judge_live(target, Intent::Hook, live).await?
    {
        let text =
            format!("the hook {} is updated in place; it cannot be replaced: {}", item.id, objection.why.message);
        target.session.events.warn(text);
        return Ok(None);
    }
    Ok(Some(Grounds::Hook))
}

pub async fn grounds_for_change(
    target: Target<'_>,
    live: &Value,
    change: ImmutableChange,
    patience: Option<Duration>,
) -> Result<Grounds, Failure> {
    if recreate_policy(target.item, target.terms.recreate) == Recreate::Never {
        let flags = if target.item.id.holds_data() { "--recreate --allow-data-loss" } else { "--recreate" };
        let failure = Failure::new(Reason::Immutable, format!("cannot be updated: {}", change.description));
        let advice = change.remedy.unwrap_or_else(|| format!("To replace it, run again with {flags}."));
        return Err(failure.advise(format!("Nothing was deleted. {advice}")));
    }
    if change.is_refused {
        prove_immutable(target, live, patience).await?;
    }
    let has_grown = has_only_grown(target, live, patience).await?;
    Ok(if has_grown { Grounds::Growth } else { Grounds::Immutable(change) })
}

/// Whether a hook's delete policy has a leftover from an earlier run go before this one.
fn is_spent(item: &Item, hook: &Hook, state: &Readiness) -> Result<bool, Failure> {
    let runs = item.id.is_job() || item.id.is_pod();
    match state {
        _ if hook.delete_before_creation => Ok(true),
        Readiness::Failed(_) => Ok(hook.delete_on_failure),
        Readiness::Ready if runs && !hook.delete_on_success => Err(Failure::new(
            Reason::AlreadyExists,
            "the hook is left from an earlier run, and its delete policy does not remove it",
        )
        .advise("Delete it, or add before-hook-creation to its policy.")),
        Readiness::Ready => Ok(runs),
        _ => Ok(false),
    }
}
