//! A kind that discovery does not show is not always gone: its CRD may hold objects and serve no version of them.

use super::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::reason::Reason;

impl Api {
    /// For a custom kind that the catalog lacks. `kind` may also be its plural or singular.
    pub async fn confirm_kind_is_gone(&self, group: &str, kind: &str) -> Result<(), Why> {
        let outage = self.catalog().await.map_err(|error| error.why())?.outage(group);
        if let Some(outage) = outage {
            return Err(Why::new(Reason::APIServiceUnavailable, outage));
        }
        match self.defining_crd(group, kind).await {
            Ok(Some(name)) => Err(Why::new(
                Reason::Unseen,
                format!("the CRD {name} serves no version, so its resources cannot be seen"),
            )),
            Err(error) if !error.is_forbidden() => Err(error.why()),
            _ => Ok(()),
        }
    }

    async fn defining_crd(&self, group: &str, kind: &str) -> Result<Option<String>, ApiError> {
        let crds = built_in("CustomResourceDefinition");
        let all = self.list(&crds, &Request::list(&crds, "").metadata_list()).await?;
        for listed in all.iter().filter(|crd| crd.name().split_once('.').is_some_and(|(_, rest)| rest == group)) {
            let crd = self.get(&crds, "", listed.name()).await?.unwrap_or_default();
            let names = ["kind", "plural", "singular"].map(|key| crd.at("spec.names").text(key));
            // One that was never established has never had an object.
            if crd.condition_with("Established", "True").is_some()
                && names.iter().any(|name| name.eq_ignore_ascii_case(kind))
            {
                return Ok(Some(crd.name().into()));
            }
        }
        Ok(None)
    }
}
