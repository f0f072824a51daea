//! What a revision keeps of its input. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::json::Json;
use crate::model::object::{ObjectId, split_api_version};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    pub field_manager: String,
    pub stages: Vec<StoredStage>,
    /// Secrets of other namespaces, whose values may not leave them.
    pub withheld: BTreeSet<ObjectId>,
    /// The members that the input did not name, and that stayed.
    pub others: BTreeSet<ObjectId>,
    /// The names of the Helm stages' releases.
    pub releases: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredStage {
    pub name: Option<String>,
    pub keep: bool,
    /// As they were sent.
    pub manifests: Vec<Rc<Value>>,
    pub rollback_hooks: Vec<Rc<Value>>,
}

impl Snapshot {
    pub fn id_of(manifest: &Value) -> ObjectId {
        let name = if manifest.name().is_empty() { manifest.text("metadata.generateName") } else { manifest.name() };
        ObjectId::new(
            split_api_version(manifest.text("apiVersion")).0,
            manifest.text("kind"),
            manifest.namespace(),
            name,
        )
    }

    /// An object that is applied again keeps its first place, with its last manifest.
    pub fn add(&mut self, stage: usize, manifests: impl Iterator<Item = Rc<Value>>) {
        let named = self.stages.iter_mut().flat_map(|it| &mut it.manifests).filter(|it| !it.name().is_empty());
        let mut known: HashMap<_, _> = named.map(|manifest| (Self::id_of(manifest), manifest)).collect();
        let mut new = Vec::new();
        for manifest in manifests {
            match known.get_mut(&Self::id_of(&manifest)) {
                Some(earlier) => **earlier = manifest,
                None => new.push(manifest),
            }
        }
        self.stages.get_mut(stage).into_iter().for_each(|stage| stage.manifests.append(&mut new));
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Rc<Value>> {
        self.stages.iter().flat_map(|stage| &stage.manifests)
    }

    pub fn has_rollback_hooks(&self) -> bool {
        self.stages.iter().any(|stage| !stage.rollback_hooks.is_empty())
    }

    /// Whether an object's manifest is left out of a history in the namespace `home`.
    pub fn withholds(id: &ObjectId, home: &str) -> bool {
        id.is_secret() && !["", home].contains(&id.namespace.as_str())
    }

    /// Whether both hold the same objects with the same manifests, as far as those are stored.
    pub fn has_same_objects(&self, other: &Self) -> bool {
        let by_id = |all: &Self| all.manifests().map(|it| (Self::id_of(it), it.clone())).collect::<HashMap<_, _>>();
        self.withheld == other.withheld && self.others == other.others && by_id(self) == by_id(other)
    }

    /// Takes out the Secrets that do not live in the namespace `home`.
    pub fn withhold(&mut self, home: &str) {
        let is_foreign = |manifest: &Value| Self::withholds(&Self::id_of(manifest), home);
        for stage in &mut self.stages {
            self.withheld.extend(stage.manifests.extract_if(.., |it| is_foreign(it)).map(|it| Self::id_of(&it)));
            stage.rollback_hooks.retain(|hook| !is_foreign(hook));
        }
    }

    /// Takes the manifests of its other members from an earlier revision, as stages ahead of its own.
    pub fn complete_from(&mut self, mut earlier: Self) {
        for stage in &mut earlier.stages {
            stage.manifests.retain(|manifest| self.others.remove(&Self::id_of(manifest)));
            stage.rollback_hooks.clear();
        }
        earlier.stages.retain(|stage| !stage.manifests.is_empty());
        self.withheld.extend(earlier.withheld.into_iter().filter(|id| self.others.remove(id)));
        // Plain manifests are ordered together, as one may need the other.
        if let ([own @ StoredStage { name: None, .. }], [StoredStage { name: None, manifests, .. }]) =
            (&mut self.stages[..], &mut earlier.stages[..])
        {
            own.manifests.append(manifests);
        } else {
            self.stages.splice(0..0, earlier.stages);
        }
    }
}
