//! Helm's own records of a release: one Secret or ConfigMap for each revision. Helm 3 and 4 store them alike.

use std::io::Read;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::cluster::{Api, Request};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::limits::MAX_BYTES;
use crate::source::manifest::{self, Document};

/// The metadata of a release's records, oldest first.
pub async fn records(api: &Api, namespace: &str, name: &str) -> Result<Vec<Item>, Fatal> {
    let kind = built_in(match std::env::var("HELM_DRIVER").unwrap_or_default().as_str() {
        "" | "secret" | "secrets" => "Secret",
        "configmap" | "configmaps" => "ConfigMap",
        other => return Err(Fatal::input(format!("HELM_DRIVER is {other}, so Helm's records are not in the cluster"))),
    });
    let request = Request::list(&kind, namespace).query("labelSelector", format!("owner=helm,name={name}"));
    let mut records = api.list(&kind, &request.metadata_list()).await?;
    records.sort_by_key(|record| record.label("version").and_then(|number| number.parse::<u64>().ok()));
    Ok(records.into_iter().map(|record| Item::of_live(kind.clone(), Rc::new(record))).collect())
}

pub fn status(record: &Item) -> &str {
    record.body.label("status").unwrap_or_default()
}

/// Whether a helm is at work on this revision, or was when it died.
pub fn is_under_way(record: &Item) -> bool {
    status(record).starts_with("pending") || status(record) == "uninstalling"
}

/// What a record says.
pub struct Revision {
    source: String,
    content: Value,
}

impl Revision {
    pub async fn read(api: &Api, Item { resource, id, .. }: &Item) -> Result<Self, Fatal> {
        let record = api.json(&Request::get(resource, &id.namespace, &id.name)).await?;
        let unpack = || -> Option<Value> {
            let mut bytes = STANDARD.decode(record.text("data.release")).ok()?;
            if id.kind == "Secret" {
                bytes = STANDARD.decode(bytes).ok()?;
            }
            let mut text = Vec::new();
            GzDecoder::new(&bytes[..]).take(MAX_BYTES as u64).read_to_end(&mut text).ok()?;
            serde_json::from_slice(&text).ok().filter(|content: &Value| content.has("info"))
        };
        let content = unpack().ok_or_else(|| Fatal::failed(format!("Helm's record {id} is damaged")))?;
        Ok(Self { source: id.short(), content })
    }

    /// `None` if there is no such release, or its records cannot be read.
    pub async fn newest(api: &Api, namespace: &str, name: &str) -> Option<Self> {
        Self::read(api, records(api, namespace, name).await.ok()?.last()?).await.ok()
    }

    /// It tells a release from a later one of the same name, as a UID would. The revisions of one release agree on it.
    pub fn first_deployed(&self) -> Option<String> {
        self.content.time("info.first_deployed").map(|moment| moment.to_string())
    }

    pub fn objects(&self) -> Result<Vec<Document>, Fatal> {
        let documents = manifest::parse(self.content.text("manifest").as_bytes(), &self.source);
        documents.map_err(|fatal| Fatal::failed(fatal.message))
    }

    fn hooks(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Document> {
        let hooks = self.content.items("hooks").iter().filter(|hook| is_wanted(hook));
        hooks.flat_map(|hook| manifest::parse(hook.text("manifest").as_bytes(), &self.source)).flatten().collect()
    }

    pub fn running_hooks(&self) -> Vec<Document> {
        self.hooks(|hook| hook.text("last_run.phase") == "Running")
    }

    /// What `helm uninstall` does not count as the release's: hooks, and the chart's `crds/`.
    pub fn unmanaged_objects(&self) -> Vec<Document> {
        let files = self.content.items("chart.files").iter().filter(|file| file.text("name").starts_with("crds/"));
        let texts = files.flat_map(|file| STANDARD.decode(file.text("data")));
        texts.flat_map(|text| manifest::parse(&text, &self.source)).flatten().chain(self.hooks(|_| true)).collect()
    }
}
