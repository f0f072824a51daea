//! What a revision keeps of its set. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::json::Json;
use crate::model::marks::is_hook;
use crate::model::object::{ObjectId, split_api_version};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    pub field_manager: String,
    pub stages: Vec<StoredStage>,
    /// Secrets of other namespaces, whose values may not leave them.
    pub withheld: BTreeSet<ObjectId>,
    /// The members of which it has no manifest.
    pub others: BTreeSet<ObjectId>,
    /// Former members that the run's prune had to keep. A rollback neither needs nor restores them.
    pub leftovers: BTreeSet<ObjectId>,
    /// In the first format, a revision held only its run's input, and earlier revisions have the manifests of `others`.
    pub is_whole: bool,
    /// Where the set was when this was stored.
    pub namespace: Option<String>,
    /// In the first format, the names of the Helm stages' releases, whose revisions were not noted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredStage {
    pub name: Option<String>,
    /// The names of the earlier stages that it follows. `None` stands for all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Vec<String>>,
    pub keep: bool,
    /// As they were sent.
    pub manifests: Vec<Rc<Value>>,
    pub rollback_hooks: Vec<Rc<Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub test_hooks: Vec<Rc<Value>>,
    /// For a chart. Its manifests are in Helm's record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ObjectId>,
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
        let named = self
            .stages
            .iter_mut()
            .flat_map(|stage| &mut stage.manifests)
            .filter(|manifest| !manifest.name().is_empty());
        let mut known: HashMap<_, _> = named.map(|manifest| (Self::id_of(manifest), manifest)).collect();
        let mut new = Vec::new();
        for manifest in manifests {
            match known.get_mut(&Self::id_of(&manifest)) {
                Some(earlier) => **earlier = manifest,
                None => new.push(manifest),
            }
        }
        if let Some(stage) = self.stages.get_mut(stage) {
            stage.manifests.append(&mut new);
        }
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
        let by_id = |all: &Self| {
            all.manifests().map(|manifest| (Self::id_of(manifest), manifest.clone())).collect::<HashMap<_, _>>()
        };
        self.withheld == other.withheld && self.others == other.others && by_id(self) == by_id(other)
    }

    pub fn move_into(&mut self, home: &str, former_home: &str) {
        for list in self
            .stages
            .iter_mut()
            .flat_map(|stage| [&mut stage.manifests, &mut stage.rollback_hooks, &mut stage.test_hooks])
        {
            list.retain(|manifest| {
                ["", former_home].contains(&manifest.namespace())
                    && (is_hook(manifest) || !manifest.namespace().is_empty())
            });
            list.iter_mut().for_each(|manifest| Rc::make_mut(manifest)["metadata"]["namespace"] = home.into());
        }
        for list in [&mut self.others, &mut self.leftovers] {
            let own = std::mem::take(list).into_iter().filter(|id| id.namespace == former_home);
            *list = own.map(|id| ObjectId { namespace: home.into(), ..id }).collect();
        }
        self.withheld.clear();
    }

    /// Takes the manifests of its other members from another snapshot, as stages ahead of its own.
    pub fn complete_from(&mut self, mut earlier: Self) {
        self.withheld.extend(earlier.withheld.into_iter().filter(|id| self.others.remove(id)));
        for stage in &mut earlier.stages {
            stage.manifests.retain(|manifest| self.others.remove(&Self::id_of(manifest)));
            stage.rollback_hooks.clear();
            // Manifests of one stage are ordered together, as one may need the other.
            if let Some(own) = self.stages.iter_mut().find(|own| own.name == stage.name && own.keep == stage.keep) {
                own.manifests.append(&mut stage.manifests);
            }
        }
        earlier.stages.retain(|stage| !stage.manifests.is_empty());
        self.stages.splice(0..0, earlier.stages);
    }

    /// Takes out the Secrets that do not live in the namespace `home`.
    pub fn withhold(&mut self, home: &str) {
        let is_foreign = |manifest: &Value| Self::withholds(&Self::id_of(manifest), home);
        for stage in &mut self.stages {
            self.withheld.extend(
                stage.manifests.extract_if(.., |manifest| is_foreign(manifest)).map(|manifest| Self::id_of(&manifest)),
            );
            stage.rollback_hooks.retain(|hook| !is_foreign(hook));
            stage.test_hooks.retain(|hook| !is_foreign(hook));
        }
    }
}
