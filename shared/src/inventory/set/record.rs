//! What a set's parent stores, and how. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::ListedRelease;
use crate::inventory::history::History;
use crate::model::json::Json;
use crate::model::marks::SET_ID;
use crate::model::object::ObjectId;

const TOOLING: &str = "applyset.kubernetes.io/tooling";
const TOOL: &str = "kubectl-lifecycle";
const FORMAT: &str = "2";
/// It lacks the record's UID, the adoptions and the versions, which are then worked out as far as they can be.
const FIRST_FORMAT: &str = "1";
const MEMBERS: &str = "members.json.gz";
/// Far above what a full ConfigMap of real members unpacks to.
const LARGEST_UNPACKED: u64 = 64 << 20;

/// The id that KEP-3659 gives a set with this parent.
pub fn id(name: &str, namespace: &str, kind: &str) -> String {
    format!("applyset-{}-v1", URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{name}.{namespace}.{kind}."))))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Absent while a run may be creating it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The name of the stage that has last applied it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// It comes from a stage with `keep: true`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// No run has ended well since it joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new: bool,
    /// It existed before it joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub members: BTreeMap<ObjectId, Member>,
    /// Members whose names the server may have generated without our hearing of it, by prefix.
    pub generated: BTreeMap<ObjectId, Member>,
    /// Those that `--create-namespace` made, or was about to.
    pub created_namespaces: BTreeSet<String>,
    /// The UIDs of claims and custom resources that members made, noted when the set's deletion begins.
    pub made: BTreeSet<String>,
    pub releases: Vec<ListedRelease>,
    /// The copies of Helm's records that revisions need of releases which the set has uninstalled.
    pub archives: BTreeSet<ObjectId>,
    /// Members that may have been deleted, and not yet created again.
    pub replacing: BTreeMap<ObjectId, Replacing>,
    /// The highest number of each versioned object, so that a name never comes to mean another content.
    pub versions: BTreeMap<ObjectId, Version>,
    pub history: History,
    /// The UID of the ConfigMap. Under another one, the record has been restored from a backup.
    pub uid: Option<String>,
    /// The namespace that the set was in before it was restored into this one.
    pub moved_from: Option<String>,
    /// Its members may still have the label that the set had there.
    pub is_moving: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacing {
    pub carried: Value,
    pub has_copy: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    members: Vec<Entry<Member>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    generated: Vec<Entry<Member>>,
    created_namespaces: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    made: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    releases: Vec<ListedRelease>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    archives: BTreeSet<ObjectId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replacing: Vec<Entry<Replacing>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    versions: Vec<Entry<Version>>,
    uid: Option<String>,
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_from: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_moving: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    #[serde(flatten)]
    id: ObjectId,
    #[serde(flatten)]
    value: T,
}

fn by_id<T>(list: Vec<Entry<T>>) -> BTreeMap<ObjectId, T> {
    list.into_iter().map(|entry| (entry.id, entry.value)).collect()
}

fn in_order<T: Clone>(map: &BTreeMap<ObjectId, T>) -> Vec<Entry<T>> {
    map.clone().into_iter().map(|(id, value)| Entry { id, value }).collect()
}

fn damaged(parent: &Value) -> String {
    format!(
        "has a damaged list of members\nRestore it from a backup. Or delete it, with kubectl delete configmap {} -n {}, and \
         apply the manifests that are deployed: their objects join the set again, and its history starts afresh.",
        parent.name(),
        parent.namespace()
    )
}

impl Record {
    /// The error continues "the ConfigMap …".
    pub fn read(parent: &Value, set_id: &str) -> Result<Self, String> {
        let tooling = parent.annotation(TOOLING).unwrap_or_default();
        match parent.label(SET_ID) {
            None => return Err("exists and is not the record of a set; choose another name".into()),
            Some(_) if tooling.split('/').next() != Some(TOOL) => {
                return Err(format!("belongs to another tool ({tooling})"));
            }

            Some(_) => {}
        }
        let format = parent.text("data.format");
        if ![FIRST_FORMAT, FORMAT].contains(&format) {
            return Err(format!("has format {format:?}, which this release cannot read; upgrade the plugins"));
        }
        let unpack = || -> Option<Stored> {
            let packed = STANDARD.decode(parent["binaryData"][MEMBERS].as_str()?).ok()?;
            let mut text = Vec::new();
            GzDecoder::new(&packed[..]).take(LARGEST_UNPACKED).read_to_end(&mut text).ok()?;
            serde_json::from_slice(&text).ok()
        };
        let stored = unpack().ok_or_else(|| damaged(parent))?;
        let mut record = Self {
            members: by_id(stored.members),
            generated: by_id(stored.generated),
            created_namespaces: stored.created_namespaces,
            made: stored.made,
            releases: stored.releases,
            archives: stored.archives,
            replacing: by_id(stored.replacing),
            versions: by_id(stored.versions),
            history: History::read(parent),
            uid: stored.uid,
            moved_from: stored.moved_from,
            is_moving: stored.is_moving,
        };
        if format == FIRST_FORMAT {
            record.infer_adoptions();
        }
        let label = parent.label(SET_ID).unwrap_or_default();
        if label != set_id {
            let mut homes = stored.namespace.iter().chain(record.members.keys().map(|member| &member.namespace));
            let former_home = homes.find(|home| id(parent.name(), home, "ConfigMap") == label).cloned();
            let advice = "is a copy of another set's record\nDelete the copy with kubectl delete configmap, or choose another name.";
            record.move_into(parent.namespace(), former_home.ok_or(advice)?);
        }
        if label != set_id || record.is_restored(parent) {
            // Its members were restored with it, so their labels have to speak for them.
            record.members.values_mut().for_each(|member| member.uid = None);
        }
        Ok(record)
    }

    fn infer_adoptions(&mut self) {
        let has_only_installed = self.history.has_only_failed_to_install();
        let adopted = std::mem::take(&mut self.history.adopted);
        for (id, member) in &mut self.members {
            member.adopted =
                adopted.contains(id) || (member.new && !has_only_installed && self.history.last_good().is_none());
        }
    }

    fn is_restored(&self, parent: &Value) -> bool {
        let first_run = self.history.revisions.first().and_then(|first| first.time.parse::<jiff::Timestamp>().ok());
        // Without a UID to go by, a ConfigMap that is younger than its own history gives it away. Clocks may differ.
        let is_too_young =
            |(created, first_run): (jiff::Timestamp, _)| created.duration_since(first_run).as_secs() > 300;
        match &self.uid {
            Some(uid) => uid != parent.uid(),
            None => parent.time("metadata.creationTimestamp").zip(first_run).is_some_and(is_too_young),
        }
    }

    /// What the set had outside its own namespace was not copied with it, and stays the original's.
    fn move_into(&mut self, home: &str, former_home: String) {
        fn moved<T>(all: &mut BTreeMap<ObjectId, T>, home: &str, former_home: &str) {
            let own = std::mem::take(all).into_iter().filter(|(id, _)| id.namespace == former_home);
            *all = own.map(|(id, value)| (ObjectId { namespace: home.into(), ..id }, value)).collect();
        }
        moved(&mut self.members, home, &former_home);
        moved(&mut self.generated, home, &former_home);
        moved(&mut self.versions, home, &former_home);
        self.releases.retain(|release| release.namespace == former_home);
        for release in &mut self.releases {
            release.namespace = home.into();
            release.followers.clear();
            release.leftovers.clear();
        }
        // Their manifests may name the former namespace, so going back to them would change the original.
        for revision in self.history.revisions.iter_mut().filter(|revision| !revision.releases.is_empty()) {
            revision.place = None;
        }
        self.archives.clear();
        self.replacing.clear();
        self.created_namespaces.clear();
        self.moved_from = Some(former_home);
        self.is_moving = true;
    }

    /// Whether it records nothing yet.
    pub fn is_blank(&self) -> bool {
        *self == Self { uid: self.uid.clone(), ..Self::default() }
    }

    /// The parent that holds this record.
    pub fn parent(&self, parent: &ObjectId, set_id: &str) -> std::io::Result<Value> {
        let stored = Stored {
            members: in_order(&self.members),
            generated: in_order(&self.generated),
            created_namespaces: self.created_namespaces.clone(),
            made: self.made.clone(),
            releases: self.releases.clone(),
            archives: self.archives.clone(),
            replacing: in_order(&self.replacing),
            versions: in_order(&self.versions),
            uid: self.uid.clone(),
            namespace: Some(parent.namespace.clone()),
            moved_from: self.moved_from.clone(),
            is_moving: self.is_moving,
        };
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&serde_json::to_vec(&stored)?)?;
        let list = |words: BTreeSet<String>| Vec::from_iter(words).join(",");
        let ids = || self.members.keys().chain(self.generated.keys());
        let kinds = ids().map(|id| format!("{}.{}", id.kind, id.group).trim_end_matches('.').to_owned());
        let namespaces =
            ids().map(|id| id.namespace.clone()).filter(|name| !name.is_empty() && *name != parent.namespace);
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": parent.name,
                "namespace": parent.namespace,
                "labels": {SET_ID: set_id},
                "annotations": {
                    TOOLING: format!("{TOOL}/v{}", env!("CARGO_PKG_VERSION")),
                    "applyset.kubernetes.io/contains-group-kinds": list(kinds.collect()),
                    "applyset.kubernetes.io/additional-namespaces": list(namespaces.collect()),
                },
            },
            "data": {"format": FORMAT},
            "binaryData": {MEMBERS: STANDARD.encode(packer.finish()?)},
        });
        self.history.write(&mut body).map(|()| body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_one_in_the_specification() {
        assert_eq!(id("my-set", "test", "Secret"), "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1");
    }

    #[test]
    fn ten_thousand_members_fit_in_a_config_map_and_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut record = Record::default();
        for _ in 0..10_000 {
            let id = ObjectId::new("apps", "Deployment", "shop", &format!("service-{:032x}", random.u128(..)));
            record.members.insert(
                id,
                Member {
                    stage: Some("web".into()),
                    uid: Some(format!("{:036x}", random.u128(..))),
                    keep: random.bool(),
                    new: random.bool(),
                    adopted: random.bool(),
                },
            );
        }
        let parent = record.parent(&ObjectId::new("", "ConfigMap", "shop", "set"), "id").unwrap();
        assert!(parent.to_string().len() < 1 << 20);
        assert_eq!(Record::read(&parent, "id"), Ok(record));
    }
}
