//! How a set's history refers to a revision of a release. The content stays in the release's own namespace.

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Records, Revision};
use crate::cluster::{Api, Request};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::object::ObjectId;
use crate::rules::fields::helm::MANAGER;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bookmark {
    pub name: String,
    pub namespace: String,
    pub chart: String,
    pub version: String,
    pub revision: u64,
    /// A release that is installed anew counts from 1 again, and has another.
    pub first_deployed: Option<String>,
}

impl Bookmark {
    pub fn of(release: &ObjectId, revision: &Revision) -> Self {
        Self {
            name: release.name.clone(),
            namespace: release.namespace.clone(),
            chart: revision.chart_name().into(),
            version: revision.chart_version().into(),
            revision: revision.number(),
            first_deployed: revision.first_deployed(),
        }
    }

    pub fn release_id(&self) -> ObjectId {
        ObjectId::of_release(&self.namespace, &self.name)
    }

    /// The Secret that holds a copy of the record once the set has uninstalled the release. Helm does not see it.
    pub fn archive_id(&self, set_id: &str) -> ObjectId {
        let digest = Sha256::digest(format!("{set_id}/{}", self.first_deployed.as_deref().unwrap_or_default()));
        built_in("Secret")
            .id(&self.namespace, &format!("kubectl-lifecycle.release.{}.v{}.{digest:.10x}", self.name, self.revision))
    }

    async fn in_records(&self, api: &Api, records: &Records) -> Result<Option<Revision>, Fatal> {
        let Some(record) = records.all.iter().find(|record| record.number() == self.revision) else { return Ok(None) };
        Ok(Some(record.read(api).await?).filter(|revision| revision.first_deployed() == self.first_deployed))
    }

    /// `None` if helm has removed the record since.
    pub async fn load(&self, api: &Api, records: &Records, set_id: &str) -> Result<Option<Revision>, Fatal> {
        if let Some(revision) = self.in_records(api, records).await? {
            return Ok(Some(revision));
        }
        let id = self.archive_id(set_id);
        Ok(api.get(&built_in("Secret"), &id.namespace, &id.name).await?.as_ref().and_then(Revision::unpack))
    }

    /// Those of one release's bookmarks that cannot be [loaded](Self::load) any more. It reads only what it must.
    pub async fn missing(api: &Api, release: &ObjectId, all: Vec<&Self>, set_id: &str) -> Result<Vec<Self>, Fatal> {
        let records = Records::read(api, release).await?;
        let first_deployed = match records.newest() {
            Some(newest) => newest.read(api).await?.first_deployed(),
            None => None,
        };
        let mut missing = Vec::new();
        for bookmark in all {
            let is_there = bookmark.first_deployed == first_deployed
                && records.all.iter().any(|record| record.number() == bookmark.revision);
            if !is_there && bookmark.load(api, &records, set_id).await?.is_none() {
                missing.push(bookmark.clone());
            }
        }
        Ok(missing)
    }

    /// What stands for the release today: this, unless helm has removed its record. `None` if it is not installed.
    pub async fn renewed(&self, api: &Api) -> Result<Option<Self>, Fatal> {
        let records = Records::read(api, &self.release_id()).await?;
        let Some(good) = records.last_good() else { return Ok(None) };
        Ok(Some(match self.in_records(api, &records).await? {
            Some(_) => self.clone(),
            None => Self::of(&records.id, &good.read(api).await?),
        }))
    }

    pub async fn archive(&self, api: &Api, records: &Records, set_id: &str) -> Result<(), Fatal> {
        let Some(revision) = self.in_records(api, records).await? else { return Ok(()) };
        let (id, data) = (self.archive_id(set_id), revision.pack("Secret").await?);
        let body = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubectl-lifecycle/release", "metadata": {"name": id.name}, "data": data});
        match api.send(&Request::create(&built_in("Secret"), &id, &body, MANAGER).metadata()).await {
            Err(error)
                if !error.is_already_there() && !error.is_namespace_terminating() && !error.is_namespace_absent() =>
            {
                Err(Fatal::failed(format!(
                    "cannot keep revision {} of the Helm release {} for a rollback: {error}",
                    self.revision, self.name
                )))
            }
            _ => Ok(()),
        }
    }
}
