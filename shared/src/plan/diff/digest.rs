//! The fingerprint of a plan. It rests only on the manifests and on what get and list return, so that it is the same
//! for everyone, and on masked objects, so that no Secret can be guessed from it.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{Verb, delete_hooks, unrendered, why_always_run};
use crate::model::item::Item;
use crate::model::json::{self, Json};
use crate::model::marks::{CONFIG_DIGEST, EDITION, Recreate};
use crate::model::mask::{KnownSecrets, masked, masked_pair};
use crate::model::object::ObjectId;
use crate::plan::release::Revising;
use crate::plan::{Action, Entry, InventoryWork, Plan, Steps, Work};
use crate::rules::fields::{self, Difference};
use crate::session::{DeleteSettings, Session};
use crate::source::desired::DesiredStage;
use crate::source::resolve::rough_id;
use crate::write::replacement::recreate_policy;

/// The hash of each change.
#[derive(Default)]
struct Hashes(Vec<[u8; 32]>);

pub fn digest(plan: &Plan, session: &Session) -> String {
    let mut hashes = Hashes::default();
    for steps in plan.steps() {
        for (item, entry) in steps.entries().filter(|(item, _)| item.reported) {
            hashes.add(steps, item, entry, session.settings.deleting);
        }
        if let Some(Revising { record, .. }) = &steps.revision {
            hashes.push(
                Verb::Update,
                record.release.id(),
                json!([record.content.chart_name(), record.content.chart_version()]),
            );
        }
    }
    for phase in plan.foreseen() {
        phase.work.uninstalled().for_each(|release| hashes.push(Verb::Prune, release, Value::Null));
        delete_hooks(&phase.work).for_each(|hook| hashes.add_manifest(Verb::Run, &hook.id, &hook.body));
        match &phase.work {
            Work::Inventory(InventoryWork::Retire(takeover)) => {
                hashes.add_manifest(Verb::Prune, &ObjectId::of_release("", &takeover.name), &Value::Null)
            }
            Work::Deferred(deferred) => {
                unrendered(deferred, session).for_each(|release| hashes.push(Verb::Create, &release, Value::Null));
                for document in deferred.rest.stages.iter().flat_map(DesiredStage::documents) {
                    hashes.add_manifest(
                        Verb::Create,
                        &rough_id(document, &session.api.connection.namespace),
                        &document.body,
                    );
                }
            }
            _ => {}
        }
    }
    hashes.0.sort_unstable();
    format!("{:x}", Sha256::digest(hashes.0.concat()))
}

/// What `--restart-on-change` writes follows from resource versions, so it counts only that it changes.
fn record(Difference { path, before, after }: &Difference<'_>) -> Value {
    let is_derived = path.keys().last().is_some_and(|key| [EDITION, CONFIG_DIGEST].contains(key));
    if is_derived { json!([path.to_string()]) } else { json!([path.to_string(), before, after]) }
}

fn changed_fields(live: &Value, after: &Value) -> Vec<Value> {
    let (before, after) = masked_pair(&fields::comparable(live), after, &KnownSecrets::default());
    fields::differences(&before, &after).iter().map(record).collect()
}

impl Hashes {
    fn add(&mut self, steps: &Steps, item: &Item, entry: &Entry, deleting: DeleteSettings) {
        let orphans = deleting.options.orphan;
        if why_always_run(item).is_some() {
            self.add_manifest(Verb::Run, &item.id, &item.body);
            // What the last run left of it comes and goes, unless it is meant to last.
            if item.is_lasting_hook() {
                let content = entry.before.as_ref().zip(entry.forecast.after.as_ref());
                let changed = content.map(|(live, after)| changed_fields(live, after)).unwrap_or_default();
                self.push(Verb::Update, &item.id, json!([deleting.allow_data_loss, changed]));
            }
            return;
        }
        match (&entry.forecast.action, &entry.before, &entry.forecast.after) {
            (Action::Create, ..) => self.add_manifest(Verb::Create, &item.id, &item.body),
            (Action::Delete, Some(live), _) => {
                self.push(Verb::Prune, &item.id, json!([live.uid(), orphans, entry.passing_user.is_some()]))
            }
            (action @ (Action::Update | Action::Replace(_)), Some(live), Some(after)) => {
                let is_replaced = matches!(action, Action::Replace(_));
                let may_replace = recreate_policy(item, steps.terms.recreate) != Recreate::Never;
                // Where only the server knows what is immutable, the permission to replace stands for the replacement.
                let may_go = is_replaced || (may_replace && fields::frozen_fields(&item.id, live).is_none());
                let changed = changed_fields(live, after);
                let verb = if is_replaced { Verb::Replace } else { Verb::Update };
                self.push(verb, &item.id, json!([live.uid(), may_go, may_go && orphans, changed]));
            }
            _ => {}
        }
    }

    fn add_manifest(&mut self, verb: Verb, id: &ObjectId, manifest: &Value) {
        let mut manifest = masked(manifest, &KnownSecrets::default());
        json::remove(&mut manifest, "metadata.annotations", EDITION);
        json::remove(&mut manifest, "spec.template.metadata.annotations", CONFIG_DIGEST);
        self.push(verb, id, manifest);
    }

    fn push(&mut self, verb: Verb, id: &ObjectId, mut detail: Value) {
        detail.sort_all_objects();
        let record = json!([verb.word(), id.group, id.kind, id.namespace, id.name, detail]);
        self.0.push(Sha256::digest(record.to_string()).into());
    }
}
