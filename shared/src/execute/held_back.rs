//! Pods that need an object which the input itself applies only once they are ready.

use std::time::Duration;

use futures::future::join_all;

use crate::cluster::Request;
use crate::execute::Engine;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::rules::order::HeldBack;

pub(in crate::execute) const ADVICE: &str =
    "Move what it needs to the same wave or an earlier one. What a pre hook needs must be a pre hook too.";

impl Engine<'_> {
    /// Warns of each wait that the plan itself would keep from ending.
    pub async fn warn_of_held_back(&self) {
        let at_risk = (0..self.plan.relations.len()).filter(|&at| !self.plan.relations[at].held_back.is_empty());
        for (at, why) in join_all(at_risk.map(async |at| (at, self.held_back(at).await))).await {
            why.into_iter().for_each(|why| self.session.events.warn(format!("{}: {}", self.id(at), why.message)));
        }
    }

    /// What the item's Pods lack right now, and will not get from this run. What cannot be read is not lacking.
    pub(in crate::execute) async fn held_back(&self, at: usize) -> Option<Why> {
        for HeldBack { item, keys } in &self.plan.relations.get(at)?.held_back {
            let (resource, id) = (&self.items[*item].resource, &self.items[*item].id);
            let request = Request::get(resource, &id.namespace, &id.name).urgent().patience(Some(Duration::ZERO));
            let lack = match self.session.api.json(&request).await {
                Err(error) if error.is_absent() => Some(format!("{}, which does not exist yet", id.short())),
                Err(_) => None,
                Ok(live) => keys
                    .iter()
                    .find(|key| ["data", "binaryData"].iter().all(|field| live.at(field)[key].is_null()))
                    .map(|key| format!("the key {key} of {}, which is not there yet", id.short())),
            };
            if let Some(lack) = lack {
                let message =
                    format!("its Pods need {lack}, and the input applies that only after they are done or ready");
                return Some(Why::new(Reason::HeldBack, message));
            }
        }
        None
    }
}
