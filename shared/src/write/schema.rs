//! A CRD's update that would erase fields of its resources.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::{Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::Resource;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::text::{IN_PASSING, first_few};
use crate::rules::schema::Narrowing;
use crate::session::Session;

/// Refuses `crd` if it has no room for a field that a live resource holds.
pub async fn check_keeps_fields(session: &Session, crd: &Item, live: &Value) -> Result<(), Failure> {
    if !crd.id.is_crd() || session.settings.deleting.allow_data_loss {
        return Ok(());
    }
    let refusal = |message: String| {
        Failure::new(Reason::DataLoss, message)
            .advise("Keep those fields in the CRD, or run again with --allow-data-loss.")
    };
    let mut losses = BTreeSet::new();
    for narrowing in Narrowing::between(live, &crd.body) {
        let Some(resource) = Resource::defined_by(live).max_by_key(|served| served.version == narrowing.version())
        else {
            break;
        };
        let request = Request::list(&resource, "").patience(Some(patience::SERVING));
        let resources = session.api.list(&resource, &request).await;
        let unknown = |error: ApiError| refusal(format!("it drops fields, and who holds them is unknown: {error}"));
        for held in resources.map_err(unknown)?.iter().filter(|held| !held.is_terminating()) {
            let id = resource.id(held.namespace(), held.name());
            losses.extend(narrowing.lost_fields(held).iter().map(|field| format!("{field} of {id}")));
        }
    }
    if losses.is_empty() {
        return Ok(());
    }
    Err(refusal(format!("it drops fields that are in use, which would erase {}", first_few(&losses, IN_PASSING))))
}
