//! What one of Helm's records holds. It stays the JSON that Helm printed, so that fields we do not know survive.

use std::io::{Read, Write};
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::Status;
use crate::model::error::Fatal;
use crate::model::json::{self, Json};
use crate::model::limits::MAX_BYTES;
use crate::model::pace::on_thread;

#[derive(Clone, Default)]
pub struct Revision(Rc<Value>);

impl Revision {
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok().filter(|content: &Value| content["info"].is_object()).map(Rc::new).map(Self)
    }

    /// From the Secret or ConfigMap that is a record.
    pub(super) fn unpack(record: &Value) -> Option<Self> {
        let mut bytes = STANDARD.decode(record.text("data.release")).ok()?;
        if record.has("type") {
            bytes = STANDARD.decode(bytes).ok()?;
        }
        let mut text = Vec::new();
        GzDecoder::new(&bytes[..]).take(MAX_BYTES as u64).read_to_end(&mut text).ok()?;
        Self::parse(&text)
    }

    /// The `data` of a record of this kind.
    pub(super) async fn pack(&self, kind: &str) -> Result<Value, Fatal> {
        let (text, is_secret) = (self.0.to_string(), kind == "Secret");
        let packed = on_thread(move || {
            let mut packer = GzEncoder::new(Vec::new(), Compression::default());
            let packed = packer.write_all(text.as_bytes()).and_then(|()| packer.finish());
            let text = STANDARD.encode(packed.map_err(|error| Fatal::failed(error.to_string()))?);
            Ok(if is_secret { STANDARD.encode(text) } else { text })
        });
        Ok(json!({"release": packed.await?}))
    }

    pub fn number(&self) -> u64 {
        self.0["version"].as_u64().unwrap_or_default()
    }

    pub fn chart_name(&self) -> &str {
        self.0.text("chart.metadata.name")
    }

    pub fn chart_version(&self) -> &str {
        self.0.text("chart.metadata.version")
    }

    /// It tells a release from a later one of the same name, as a UID would. The revisions of one release agree on it.
    pub fn first_deployed(&self) -> Option<String> {
        self.0.time("info.first_deployed").map(|moment| moment.to_string())
    }

    pub fn last_deployed(&self) -> Option<jiff::Timestamp> {
        self.0.time("info.last_deployed")
    }

    pub fn notes(&self) -> &str {
        self.0.text("info.notes")
    }

    /// The user's values, and the chart's own.
    pub fn values(&self) -> (&Value, &Value) {
        (&self.0["config"], self.0.at("chart.values"))
    }

    pub fn manifest(&self) -> &str {
        self.0.text("manifest")
    }

    /// Each hook's template and manifest, and whether it has run with success in this revision.
    pub fn hooks(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let hooks = self.0.items("hooks").iter();
        hooks.map(|hook| (hook.text("path"), hook.text("manifest"), hook.text("last_run.phase") == "Succeeded"))
    }

    /// The files in `crds/` of the chart itself. A record has nothing of subcharts.
    pub fn crd_files(&self) -> impl Iterator<Item = Vec<u8>> {
        let files = self.0.items("chart.files").iter().filter(|file| file.text("name").starts_with("crds/"));
        files.flat_map(|file| STANDARD.decode(file.text("data")))
    }

    /// Whether both come from the same version of a chart, with the same values.
    pub fn has_same_settings(&self, other: &Self) -> bool {
        let same = |key: &str| self.0.at("chart.metadata")[key] == other.0.at("chart.metadata")[key];
        ["name", "version", "appVersion"].into_iter().all(same)
            && self.0.entries("config").count() == other.0.entries("config").count()
            && self.0.entries("config").all(|(key, value)| other.0["config"].get(key) == Some(value))
    }

    pub fn has_same_templates(&self, other: &Self) -> bool {
        let (own, theirs) = (self.0.items("chart.templates"), other.0.items("chart.templates"));
        let is_twin = |a: &Value, b: &Value| a["name"] == b["name"] && a["data"] == b["data"];
        own.len() == theirs.len() && own.iter().all(|a| theirs.iter().any(|b| is_twin(a, b)))
    }

    /// Gives the manifest and each hook's the text that `rewrite` returns for it, if any.
    pub fn rewrite(&mut self, mut rewrite: impl FnMut(&str) -> Option<String>) {
        let content = Rc::make_mut(&mut self.0);
        let mut edit = |holder: &mut Value| {
            if let Some(text) = rewrite(holder.text("manifest")) {
                holder["manifest"] = text.into();
            }
        };
        edit(content);
        json::items_mut(content, "hooks").iter_mut().for_each(edit);
    }

    /// The same content as a revision that is made now.
    pub(super) fn renewed(&self, number: u64, first_deployed: Option<String>) -> Self {
        let (mut content, now) = ((*self.0).clone(), jiff::Timestamp::now().to_string());
        content["info"] = json!({"first_deployed": first_deployed.unwrap_or(now.clone()), "last_deployed": now, "notes": self.notes()});
        content["version"] = number.into();
        Self(Rc::new(content))
    }

    /// Tells Helm 4 that all its objects have been applied on the server.
    pub(super) fn note_server_side(&mut self) {
        Rc::make_mut(&mut self.0)["apply_method"] = "ssa".into();
    }

    pub(super) fn set_status(&mut self, status: Status, description: Option<&str>) {
        let info = &mut Rc::make_mut(&mut self.0)["info"];
        info["status"] = status.word().into();
        if let Some(description) = description {
            info["description"] = description.into();
        }
        if status == Status::Uninstalled {
            info["deleted"] = jiff::Timestamp::now().to_string().into();
        }
    }

    /// `has_succeeded` is given a hook's kind, name and event, and answers `None` for one that has not run.
    pub(super) fn note_hooks(&mut self, has_succeeded: impl Fn(&str, &str, &str) -> Option<bool>) {
        let (started, now) = (self.0.at("info.last_deployed").clone(), jiff::Timestamp::now().to_string());
        for hook in json::items_mut(Rc::make_mut(&mut self.0), "hooks") {
            let outcome =
                hook.texts("events").find_map(|event| has_succeeded(hook.text("kind"), hook.text("name"), event));
            if let Some(has_succeeded) = outcome {
                let phase = if has_succeeded { "Succeeded" } else { "Failed" };
                hook["last_run"] = json!({"started_at": started, "completed_at": now, "phase": phase});
            }
        }
    }
}
