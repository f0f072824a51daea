//! The clearance that every deletion waits for: each object to apply is known to be acceptable.

use futures::future::try_join_all;

use super::apply::apply;
use super::{Progress, Turn};
use crate::cluster::{Backoff, patience};
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::reason::Reason;
use crate::plan::validate::decide;
use crate::plan::{Action, Proof};

/// The first word counts.
pub fn note_validity(turn: Turn<'_>, is_valid: bool) {
    drop(turn.state().is_valid.set(is_valid));
}

/// An object that preflight has not validated is judged by its apply if that is under way, and otherwise by a dry run.
pub async fn await_clearance(turn: Turn<'_>) -> Result<(), Failure> {
    let all_valid = async {
        let to_apply = turn.phase.turns().filter(|other| other.item.role == Role::Apply);
        let verdict = try_join_all(to_apply.map(|other| Box::pin(validate(other)))).await.map(drop);
        verdict.inspect_err(|why| turn.session.events.error(&why.message))
    };
    Ok(turn.phase.clearance.get_or_init(|| all_valid).await.clone()?)
}

async fn validate(turn: Turn<'_>) -> Result<(), Why> {
    let state = turn.state();
    if turn.entry().is_validated() {
        note_validity(turn, true);
    }
    let is_untouched = || matches!(turn.progress(), Progress::Untouched);
    let (mut backoff, mut has_applied_others) = (Backoff::default(), false);
    while !state.is_valid.initialized() && is_untouched() {
        match decide(turn.target(), None).await.proof {
            // A refusal may only mean that the real apply got there first, and that one decides.
            Proof::Refused(_) if !is_untouched() => {}
            // The server may not have caught up with what was just applied for it.
            Proof::Refused(_) if has_applied_others && backoff.again(patience::DISCOVERY).await => {}
            Proof::Refused(failure) => {
                turn.phase.conclude_refusal(turn.at, &failure);
                drop(state.applied.set(Err(failure)));
                note_validity(turn, false);
            }
            Proof::Provisional { needs, .. } if !needs.is_empty() => {
                // Out of turn if need be: its Namespace may be in a wave that waits for this very deletion.
                for other in needs.into_iter().filter(|&other| other != turn.at) {
                    apply_out_of_turn(turn.sibling(other)).await?;
                }
                has_applied_others = true;
                backoff.pause().await;
            }
            _ => note_validity(turn, true),
        }
    }
    if *state.is_valid.wait().await { Ok(()) } else { Err(invalid(turn)) }
}

async fn apply_out_of_turn(turn: Turn<'_>) -> Result<(), Why> {
    for &needed in &turn.relations().prerequisites {
        Box::pin(apply_out_of_turn(turn.sibling(needed))).await?;
    }
    // One that must be replaced waits for the clearance that waits for us.
    if turn.action().is_none() && matches!(decide(turn.target(), None).await.action, Action::Replace(_)) {
        turn.session.failed.set(true);
        let id = &turn.item.id;
        return Err(Why::new(
            Reason::PreflightFailed,
            format!(
                "nothing is deleted, because other objects cannot be validated until {id} is replaced; replace it first, by itself"
            ),
        ));
    }
    Box::pin(apply(turn)).await.map_err(|_| invalid(turn))
}

fn invalid(turn: Turn<'_>) -> Why {
    Why::new(Reason::PreflightFailed, format!("nothing is deleted, because {} was refused", turn.item.id))
}
