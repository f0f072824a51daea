//! The fingerprint of a run. It rests only on the manifests and on what get and list return, so that it is the same
//! for everyone, and on masked objects, so that no Secret can be guessed from it.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{Verb, why_always_run};
use crate::change::{Action, Change, Decision};
use crate::model::json::{self, Json};
use crate::model::marks::{CONFIG_DIGEST, EDITION};
use crate::model::mask::{KnownSecrets, masked, masked_pair};
use crate::model::object::ObjectId;
use crate::rules::fields::{self, Difference};

/// The hash of each change.
#[derive(Default)]
pub(super) struct Digest(Vec<[u8; 32]>);

/// What `--restart-on-change` writes follows from resource versions, so it counts only that it changes.
fn record(Difference { path, before, after }: &Difference<'_>) -> Value {
    let is_derived = path.keys().last().is_some_and(|key| [EDITION, CONFIG_DIGEST].contains(key));
    if is_derived { json!([path.to_string()]) } else { json!([path.to_string(), before, after]) }
}

impl Digest {
    pub(super) fn add(&mut self, change: &Change<'_>, at: usize, foreseen: &Decision) {
        let item = &change.items[at];
        let orphans = change.session.settings.delete.orphan;
        match (&foreseen.action, &foreseen.before, &foreseen.after) {
            // What the last run left of it comes and goes.
            _ if why_always_run(item).is_some() => self.add_manifest(Verb::Run, &item.id, &item.body),
            (Action::Create, ..) => self.add_manifest(Verb::Create, &item.id, &item.body),
            (Action::Delete, Some(live), _) => self.push(Verb::Prune, &item.id, json!([live.uid(), orphans])),
            (action @ (Action::Update | Action::Replace(_)), Some(live), Some(after)) => {
                let is_replaced = matches!(action, Action::Replace(_));
                // Where only the server knows what is immutable, the permission to replace stands for the replacement.
                let may_go =
                    is_replaced || (change.allows_replacing(at) && fields::frozen_fields(&item.id, live).is_none());
                let (before, after) = masked_pair(&fields::comparable(live), after, &KnownSecrets::default());
                let changed = fields::differences(&before, &after);
                let changed = Vec::from_iter(changed.iter().map(record));
                let verb = if is_replaced { Verb::Replace } else { Verb::Update };
                self.push(verb, &item.id, json!([live.uid(), may_go, may_go && orphans, changed]));
            }
            _ => {}
        }
    }

    pub(super) fn add_manifest(&mut self, verb: Verb, id: &ObjectId, manifest: &Value) {
        let mut manifest = masked(manifest, &KnownSecrets::default());
        json::remove(&mut manifest, "metadata.annotations", EDITION);
        json::remove(&mut manifest, "spec.template.metadata.annotations", CONFIG_DIGEST);
        self.push(verb, id, manifest);
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn push(&mut self, verb: Verb, id: &ObjectId, mut detail: Value) {
        detail.sort_all_objects();
        let record = json!([verb.word(), id.group, id.kind, id.namespace, id.name, detail]);
        self.0.push(Sha256::digest(record.to_string()).into());
    }

    pub(super) fn finish(&self) -> String {
        let mut all = self.0.clone();
        all.sort_unstable();
        format!("{:x}", Sha256::digest(all.concat()))
    }
}
