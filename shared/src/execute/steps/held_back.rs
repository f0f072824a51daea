//! Pods that need an object which the input itself applies only once they are ready.

use std::time::Duration;

use futures::future::join_all;

use super::{PhaseRun, Turn};
use crate::cluster::Request;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::rules::order::HeldBack;

pub const ADVICE: &str =
    "Move what it needs to the same wave or an earlier one. What a pre hook needs must be a pre hook too.";

/// Warns of each wait that the plan itself would keep from ending.
pub async fn warn_of_held_back(phase: &PhaseRun<'_>) {
    let at_risk = (0..phase.order.relations.len()).filter(|&at| !phase.order.relations[at].held_back.is_empty());
    let warnings =
        at_risk.map(async |at| Some(format!("{}: {}", phase.id(at), held_back(phase.turn(at)).await?.message)));
    phase.session.events.warn_all(join_all(warnings).await.into_iter().flatten());
}

/// What the item's Pods lack right now, and will not get from this run. What cannot be read is not lacking.
pub async fn held_back(turn: Turn<'_>) -> Option<Why> {
    for HeldBack { item, keys } in &turn.relations().held_back {
        let (resource, id) = (&turn.sibling(*item).item.resource, &turn.sibling(*item).item.id);
        let request = Request::get(resource, &id.namespace, &id.name).urgent().patience(Some(Duration::ZERO));
        let lack = match turn.session.api.json(&request).await {
            Err(error) if error.is_absent() => Some(format!("{}, which does not exist yet", id.short())),
            Err(_) => None,
            Ok(live) => keys
                .iter()
                .find(|key| ["data", "binaryData"].iter().all(|field| live.at(field)[key].is_null()))
                .map(|key| format!("the key {key} of {}, which is not there yet", id.short())),
        };
        if let Some(lack) = lack {
            let message = format!("its Pods need {lack}, and the input applies that only after they are done or ready");
            return Some(Why::new(Reason::HeldBack, message));
        }
    }
    None
}
