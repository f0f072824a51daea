//! Rewrites `managedFields`, so that the apply that follows can do its work.

use std::rc::Rc;

use serde_json::Value;

use super::{Attempt, Progress, Refusal, Writer};
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::rules::fields::{self, Leftover};

impl Writer<'_> {
    /// The live object as the rest of the attempt is to see it.
    pub(super) fn claim_helms_fields(&self, live: Rc<Value>, progress: &mut Progress) -> Rc<Value> {
        if !self.change.takes_from_helm(self.at, &live) {
            self.change.warn_of_helm(&live);
            return live;
        }
        progress.is_from_helm = true;
        progress.live.insert(Rc::new(fields::helm::as_former(&live))).clone()
    }

    /// Makes the former managers' fields and the `leftovers` ours. False if the attempt must start again.
    pub(super) async fn take_over(
        &self,
        live: &Value,
        leftovers: &[Leftover],
        progress: &mut Progress,
    ) -> Result<bool, ApiError> {
        let Some(entries) = fields::takeover(live, self.manager, leftovers) else { return Ok(true) };
        // The server drops all ownership from an object that is patched while an entry names a dropped version.
        if let Some(moved) = self.moved_entries(live, None).await? {
            return self.write_entries(live, &moved, progress).await.map(|_| false);
        }
        self.write_entries(live, &entries, progress).await
    }

    /// The server refuses every apply while an entry names a version that the CRD has dropped, or that lacks a field.
    pub(super) async fn leave_old_version(&self, error: ApiError, progress: &mut Progress) -> Result<Attempt, Refusal> {
        let Some(live) = progress.live.clone() else {
            return match self.read_again(progress).await {
                Ok(again) if progress.live.is_some() => Ok(again),
                _ => Err(Failure::from(error)
                    .advise("Its managedFields name that version. To move them, we need the right to get the object.")
                    .into()),
            };
        };
        let Some(moved) = self.moved_entries(&live, Some(&error)).await? else { return Err(error.into()) };
        self.write_entries(&live, &moved, progress).await?;
        Ok(Attempt::Again)
    }

    async fn moved_entries(&self, live: &Value, refusal: Option<&ApiError>) -> Result<Option<Vec<Value>>, ApiError> {
        if !self.item.resource.is_custom() || !fields::has_other_versions(live) {
            return Ok(None);
        }
        if refusal.is_some_and(ApiError::outgrows_old_version) {
            return Ok(fields::moved_entries(live, |_| false));
        }
        let dropped = refusal.and_then(ApiError::dropped_version);
        // This very run may have changed the CRD.
        let api = &self.change.session.api;
        api.forget_catalog();
        let catalog = api.catalog().await?;
        let is_served =
            |version: &str| Some(version) != dropped && catalog.exact(version, &self.item.id.kind).is_some();
        Ok(fields::moved_entries(live, is_served))
    }

    /// False if the object had changed, and was read again instead.
    async fn write_entries(&self, live: &Value, entries: &[Value], progress: &mut Progress) -> Result<bool, ApiError> {
        let Item { resource, id, .. } = self.item;
        let request = Request::json_patch(resource, id, &fields::entries_patch(live, entries), self.manager);
        match self.send_for_object(request).await {
            Ok(object) => progress.live = Some(object),
            Err(error) if error.is_outdated() || error.is_absent() => {
                return self.read_again(progress).await.map(|_| false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}
