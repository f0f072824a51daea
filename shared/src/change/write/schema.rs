//! A CRD's update that would erase fields of its resources.

use std::collections::HashMap;

use serde_json::Value;

use crate::change::Change;
use crate::cluster::{Request, patience};
use crate::model::catalog::Resource;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::text::{IN_PASSING, first_few};
use crate::rules::fields;
use crate::rules::schema::Narrowing;

/// Refuses `crd` if it has no room for a field that a live resource holds.
pub(in crate::change) async fn check_keeps_fields(
    change: &Change<'_>,
    crd: &Item,
    live: &Value,
) -> Result<(), Failure> {
    let settings = &change.session.settings;
    let may_lose = crd.id.is_crd() && !settings.allow_data_loss;
    let Some(narrowing) = may_lose.then(|| Narrowing::between(live, &crd.body)).flatten() else { return Ok(()) };
    let Some(resource) = Resource::defined_by(live).max_by_key(|served| served.version == narrowing.version()) else {
        return Ok(());
    };
    let refusal = |message: String| {
        Failure::new(Reason::DataLoss, message)
            .advise("Keep those fields in the CRD, or run again with --allow-data-loss.")
    };
    let request = Request::list(&resource, "").patience(Some(patience::SERVING));
    let resources = change.session.api.list(&resource, &request).await;
    let resources =
        resources.map_err(|error| refusal(format!("it drops fields, and who holds them is unknown: {error}")))?;
    let applied = change.items.iter().filter(|item| item.role == Role::Apply && !item.marks.create_only);
    let applied: HashMap<_, _> = applied.map(|item| (&item.id, &item.body)).collect();
    let mut losses = Vec::new();
    for held in resources.iter().filter(|held| !held.is_terminating()) {
        let id = resource.id(held.namespace(), held.name());
        let mut lost = narrowing.lost_fields(held);
        // What the run itself takes out of a resource is meant to go.
        if let Some(manifest) = applied.get(&id).filter(|_| !lost.is_empty()) {
            lost = &lost & &narrowing.lost_fields(&fields::predict(manifest, held, &settings.manager, None));
        }
        losses.extend(lost.iter().map(|field| format!("{field} of {id}")));
    }
    if losses.is_empty() {
        return Ok(());
    }
    Err(refusal(format!("it drops fields that are in use, which would erase {}", first_few(&losses, IN_PASSING))))
}
