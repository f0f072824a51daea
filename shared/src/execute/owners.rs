//! Gives an object's fields back to those who owned them.

use serde_json::Value;

use crate::cluster::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::item::Item;
use crate::rules::fields;

/// For an object whose content is again that of `before`. Returns it, unless it is gone.
pub async fn return_owners(
    api: &Api,
    Item { resource, id, .. }: &Item,
    before: &Value,
    manager: &str,
) -> Result<Option<Value>, ApiError> {
    while let Some(live) = api.get(resource, &id.namespace, &id.name).await? {
        let patch = fields::helm::return_patch(&live, before, manager);
        match api.json(&Request::json_patch(resource, id, &patch, manager)).await {
            Err(error) if error.is_outdated() || error.is_absent() => {}
            outcome => return outcome.map(Some),
        }
    }
    Ok(None)
}
