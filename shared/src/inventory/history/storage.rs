//! The Secrets that hold the revisions' manifests.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FIRST_FORMAT, FORMAT, History, Revision, Snapshot, pack, unpack};
use crate::cluster::{Api, DeleteOptions, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::deletion::{Facts, Intent, Scope, may_delete};

/// Has the set's id. It is none of the ApplySet labels, so the Secrets are neither members nor another set.
pub const HISTORY_LABEL: &str = "kubectl-lifecycle/history-of";
const MANAGER: &str = "kubectl-lifecycle-history";
const KEY: &str = "part";
/// A Secret holds 1 MiB.
const PART_SIZE: usize = 900 << 10;
/// Leaves room for the rest of a Secret's name.
const LONGEST_SET_NAME: usize = 150;

/// The Secrets `NAME.1` to `NAME.PARTS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub name: String,
    pub parts: usize,
}

impl Place {
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        (1..=self.parts).map(|part| format!("{}.{part}", self.name))
    }
}

pub struct Storage<'a> {
    pub api: &'a Api,
    pub parent: &'a ObjectId,
    pub set_id: &'a str,
    /// The namespace of the manifests that do not say theirs, if the set has moved.
    pub first_home: Option<String>,
}

impl Storage<'_> {
    /// The record, whose UID is `owner`, owns the Secrets, so that they go with it whoever deletes it.
    pub async fn store(&self, number: u64, mut snapshot: Snapshot, owner: &str) -> Result<Place, ApiError> {
        snapshot.namespace = Some(self.parent.namespace.clone());
        snapshot.withhold(&self.parent.namespace);
        let text = serde_json::to_vec(&snapshot);
        let packing = tokio::task::spawn_blocking(move || pack(&text?));
        let packed = packing
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| ApiError::unexpected(error.to_string()))?;
        let set: String = self.parent.name.chars().take(LONGEST_SET_NAME).collect();
        // With the time, so that nothing that a killed run or a deleted namesake has left is in the way.
        let moment = jiff::Timestamp::now().as_millisecond();
        let name = format!("kubectl-lifecycle.{}.v{number}.{moment:x}", set.trim_end_matches(['.', '-']));
        let place = Place { name, parts: packed.len().div_ceil(PART_SIZE) };
        let writes = place.names().zip(packed.chunks(PART_SIZE)).map(|(name, part)| self.create(name, part, owner));
        join_all(writes).await.into_iter().collect::<Result<(), _>>().map(|()| place)
    }

    async fn create(&self, name: String, part: &[u8], owner: &str) -> Result<(), ApiError> {
        let secrets = built_in("Secret");
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": self.parent.name, "uid": owner});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubectl-lifecycle/history",
            "metadata": {"name": name, "labels": {HISTORY_LABEL: self.set_id}, "ownerReferences": [owner]},
            "data": {"format": STANDARD.encode(FORMAT), KEY: STANDARD.encode(part)},
        });
        let request = Request::create(&secrets, &secrets.id(&self.parent.namespace, &name), &secret, MANAGER);
        match self.api.send(&request.patience(Some(patience::PREVIEW))).await {
            Err(error) if !(error.is_already_there() && error.repeated) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn load(&self, revision: &Revision) -> Result<Snapshot, Fatal> {
        let unreadable = |problem: String| {
            Fatal::failed(format!(
                "cannot read revision {} of the set {}: {problem}",
                revision.number, self.parent.name
            ))
        };
        let place = revision.place.as_ref().ok_or_else(|| unreadable("its manifests are not kept".into()))?;
        let packed = try_join_all(place.names().map(|name| self.part(name))).await.map_err(&unreadable)?.concat();
        let snapshot = unpack(&packed).and_then(|text| serde_json::from_slice(&text).ok());
        let mut snapshot: Snapshot =
            snapshot.ok_or_else(|| unreadable(format!("what the Secrets {}.* hold is damaged", place.name)))?;
        if let Some(home) =
            snapshot.namespace.take().or(self.first_home.clone()).filter(|home| *home != self.parent.namespace)
        {
            snapshot.move_into(&self.parent.namespace, &home);
        }
        Ok(snapshot)
    }

    async fn part(&self, name: String) -> Result<Vec<u8>, String> {
        let secret = self.api.get(&built_in("Secret"), &self.parent.namespace, &name).await;
        let secret =
            secret.map_err(|error| error.to_string())?.ok_or_else(|| format!("the Secret {name} is missing"))?;
        let value = |key: &str| {
            let decoded = secret["data"][key].as_str().and_then(|text| STANDARD.decode(text).ok());
            decoded.ok_or_else(|| format!("the Secret {name} is damaged"))
        };
        let format = value("format")?;
        if ![FIRST_FORMAT, FORMAT].iter().any(|known| known.as_bytes() == format) {
            return Err(format!("the Secret {name} has a format that this release cannot read; upgrade the plugins"));
        }
        value(KEY)
    }

    /// The metadata of the set's Secrets. Those that cannot be listed now go with a later run, or with the record.
    pub async fn list(&self) -> Option<Vec<Value>> {
        let secrets = built_in("Secret");
        let request = Request::list(&secrets, &self.parent.namespace).metadata_list().patience(Some(patience::PREVIEW));
        let request = request.query("labelSelector", format!("{HISTORY_LABEL}={}", self.set_id));
        self.api.list(&secrets, &request).await.ok()
    }

    /// Deletes those of the `listed` Secrets that no revision refers to.
    pub async fn sweep(&self, mut listed: Vec<Value>, history: &History) {
        let needed: Vec<_> =
            history.revisions.iter().flat_map(|revision| &revision.place).flat_map(Place::names).collect();
        listed.retain(|secret| !needed.iter().any(|name| name == secret.name()));
        let permits = listed.into_iter().filter_map(|secret| {
            let secret = Item::of_live(built_in("Secret"), Rc::new(secret));
            may_delete(Intent::Bookkeeping, &secret, &Scope::default(), &Facts::default()).ok()
        });
        let requests: Vec<_> = permits
            .map(|permit| Request::delete(&permit, DeleteOptions::default()).patience(Some(patience::PREVIEW)))
            .collect();
        join_all(requests.iter().map(|request| self.api.send(request))).await;
    }
}
