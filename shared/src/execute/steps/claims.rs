//! What is written to a StatefulSet's claims before it goes.

use serde_json::{Value, json};

use super::Turn;
use crate::cluster::Request;
use crate::cluster::store::{Blocked, View};
use crate::model::catalog::built_in;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::model::workload::is_claim_of;
use crate::rules::fields::PATCH_MANAGER;
use crate::write::replacement::expansions;

/// Comes before the deletion, so that a run which is cut short still finds the old template, and the work left.
pub async fn expand_claims(turn: Turn<'_>, live: &Value) -> Result<(), Failure> {
    for expansion in expansions(turn.target(), live).await? {
        turn.before_change().await?;
        turn.session.api.json(&expansion.request()).await?;
        let size = expansion.size.as_str().map_or_else(|| expansion.size.to_string(), str::to_owned);
        turn.session.events.note(format!("expanding {} to {size}", expansion.claim));
    }
    Ok(())
}

/// The controller lets go only of the claims of its Pods. This does it for those of Pods that were scaled away,
/// once the controller has seen the `generation` that retains them.
pub async fn release_idle_claims(turn: Turn<'_>, live: &Value, generation: i64) -> Result<(), Failure> {
    let (Item { resource, id, .. }, kind) = (turn.item, built_in("PersistentVolumeClaim"));
    let first = live.number("spec.ordinals.start");
    let is_idle = |claim: &Value| {
        let ordinal = claim.name().rsplit('-').next().and_then(|ordinal| ordinal.parse().ok()).unwrap_or(first);
        is_claim_of(live, claim.name()) && !(first..first + live.number("spec.replicas")).contains(&ordinal)
    };
    let idle_claims = |view: &View<'_>| {
        let claims = Blocked::unless_forbidden(view.metadata(&kind, &id.namespace))?;
        let mut claims = claims.map(|claims| claims.related(&ownership::link(&id.kind, &id.name))).unwrap_or_default();
        claims.retain(|claim| is_idle(claim));
        let is_observed =
            view.object(resource, id)?.is_none_or(|set| set.number("status.observedGeneration") >= generation);
        if claims.is_empty() || is_observed {
            return Ok(claims);
        }
        Err(Blocked::waiting(Reason::DetachingClaims, "its controller has yet to see that its claims are to stay"))
    };
    for claim in turn.wait_for(idle_claims).await? {
        let Some(owner) = claim.owners().iter().position(|owner| owner.text("uid") == live.uid()) else { continue };
        let path = format!("/metadata/ownerReferences/{owner}");
        let patch = json!([
            {"op": "test", "path": format!("{path}/uid"), "value": live.uid()},
            {"op": "remove", "path": path},
        ]);
        let request = Request::json_patch(&kind, &kind.id(&id.namespace, claim.name()), &patch, PATCH_MANAGER);
        match turn.session.api.json(&request).await {
            // It has changed or gone meanwhile, and the wait that follows will tell how.
            Err(error) if error.is_absent() || error.code == 422 => {}
            answer => drop(answer?),
        }
    }
    Ok(())
}
