//! A StatefulSet whose claim templates have only grown: its claims are expanded, and its Pods stay.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::cluster::Request;
use crate::model::catalog::built_in;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::{self, Json};
use crate::model::object::ObjectId;
use crate::model::quantity;
use crate::model::reason::Reason;
use crate::model::workload::is_claim_from;
use crate::rules::fields::PATCH_MANAGER;
use crate::write::Target;

const TEMPLATES: &str = "spec.volumeClaimTemplates";
const SIZE: &str = "spec.resources.requests.storage";

/// A claim that is smaller than its template.
pub struct Expansion {
    pub claim: ObjectId,
    pub size: Value,
    uid: String,
}

impl Expansion {
    pub fn request(&self) -> Request {
        let patch = json!({"metadata": {"uid": self.uid}, "spec": {"resources": {"requests": {"storage": self.size}}}});
        Request::merge_patch(&built_in("PersistentVolumeClaim"), &self.claim, &patch, PATCH_MANAGER)
    }
}

fn is_larger(new: &Value, old: &Value) -> bool {
    quantity::of(new.at(SIZE)).zip(quantity::of(old.at(SIZE))).is_some_and(|(new, old)| new > old)
}

/// The manifest's templates that ask for more than the live ones.
fn grown<'a>(manifest: &'a Value, live: &'a Value) -> impl Iterator<Item = &'a Value> {
    let pairs = manifest.items(TEMPLATES).iter().zip(live.items(TEMPLATES));
    pairs.filter(|(new, old)| is_larger(new, old)).map(|(new, _)| new)
}

/// Whether the server would take the update if the claim templates had not grown.
pub async fn has_only_grown(target: Target<'_>, live: &Value, patience: Option<Duration>) -> Result<bool, Failure> {
    let item @ Item { resource, id, .. } = target.item;
    if !id.is_stateful_set() || grown(&item.body, live).next().is_none() {
        return Ok(false);
    }
    let mut trial = (*item.body).clone();
    for (new, old) in json::items_mut(&mut trial, TEMPLATES).iter_mut().zip(live.items(TEMPLATES)) {
        if is_larger(new, old) {
            new["spec"]["resources"]["requests"]["storage"] = old.at(SIZE).clone();
        }
    }
    let request = Request::apply(resource, id, &trial, &target.terms.manager, true);
    match target.session.api.json(&request.dry_run().patience(patience)).await {
        Ok(_) => Ok(true),
        Err(error) if error.is_invalid() => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// What is left to expand, the claims of Pods that were scaled away included.
pub async fn expansions(target: Target<'_>, live: &Value) -> Result<Vec<Expansion>, Failure> {
    let (Item { id, body, .. }, kind) = (target.item, built_in("PersistentVolumeClaim"));
    let claims = target.session.api.list(&kind, &Request::list(&kind, &id.namespace)).await?;
    let mut expansions = Vec::new();
    for template in grown(body, live) {
        let is_small = |claim: &&Value| is_claim_from(live, template, claim.name()) && is_larger(template, claim);
        expansions.extend(claims.iter().filter(is_small).filter(|claim| !claim.is_terminating()).map(|claim| {
            Expansion {
                claim: kind.id(&id.namespace, claim.name()),
                size: template.at(SIZE).clone(),
                uid: claim.uid().into(),
            }
        }));
    }
    Ok(expansions)
}

pub async fn prove_expandable(target: Target<'_>, live: &Value, patience: Option<Duration>) -> Result<(), Failure> {
    let expansions = expansions(target, live).await?;
    let try_out = async |expansion: &Expansion| {
        let answer = target.session.api.json(&expansion.request().dry_run().patience(patience)).await;
        answer.map_err(|error| {
            if error.is_no_verdict() || error.lacks_permission() {
                return Failure::from(error);
            }
            // The server's answer to an unbound claim is a diff of its whole spec.
            let cause = error.message.lines().next().unwrap_or_default();
            Failure::new(Reason::Refused, format!("{} cannot be expanded: {cause}", expansion.claim.short())).advise(
                "A claim grows only if it is bound and its StorageClass has allowVolumeExpansion. \
                 To change only the template, and restart the Pods, use recreate --always.",
            )
        })
    };
    try_join_all(expansions.iter().map(try_out)).await.map(drop)
}
