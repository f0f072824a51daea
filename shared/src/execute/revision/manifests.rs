//! Puts together what a revision holds: the whole set as a run has left it, and not only that run's input.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;
use tokio::time::timeout;

use crate::cluster::patience;
use crate::cluster::store::{observe, read_all};
use crate::inventory::history::{Snapshot, StoredStage};
use crate::inventory::set::Set;
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::{PART_OF, is_hook};
use crate::model::object::ObjectId;
use crate::plan::Log;
use crate::rules::fields;
use crate::session::Session;

/// The members that are meant to stay, and those that only could not go. A member that is on its way out is neither.
fn members(set: &Set, log: &Log) -> (BTreeSet<ObjectId>, BTreeSet<ObjectId>) {
    let removals = || log.records.iter().filter(|record| record.item.role == Role::Remove);
    let kept = removals().filter(|record| record.outcome == Some(Outcome::Kept)).map(|record| &record.item);
    let kept: HashSet<_> = kept.chain(log.kept.iter().map(|(item, _)| item)).map(|item| &item.id).collect();
    let doomed: HashSet<_> = removals().map(|record| &record.item.id).collect();
    let staying =
        set.members.all().into_iter().map(|(id, _)| id).filter(|id| kept.contains(id) || !doomed.contains(id));
    staying.partition(|id| !kept.contains(id))
}

/// `snapshot` is that of the revision that the run went back to.
pub(super) fn after_rollback(set: &Set, log: &Log, mut snapshot: Snapshot) -> Snapshot {
    let (members, leftovers) = members(set, log);
    snapshot.others.retain(|id| members.contains(id));
    snapshot.leftovers.extend(leftovers);
    Snapshot { is_whole: true, ..snapshot }
}

/// `snapshot` has the input's stages. `last_good` is only waited for if the input has left members out.
pub(super) async fn after_deploy(
    session: &Session,
    set: &Set,
    log: &Log,
    mut snapshot: Snapshot,

    last_good: impl Future<Output = Option<Snapshot>>,
) -> Snapshot {
    let applied =
        Vec::from_iter(log.records.iter().filter(|record| {
            record.item.can_join() || (record.item.role == Role::Apply && record.item.is_lasting_hook())
        }));
    for records in applied.chunk_by(|a, b| a.stage == b.stage) {
        // What is written outside the stages, such as the set's Namespace, is in one of them too.
        snapshot.add(records[0].stage.unwrap_or(usize::MAX), records.iter().map(|record| record.item.body.clone()));
    }
    (snapshot.others, snapshot.leftovers) = members(set, log);
    for record in applied {
        snapshot.others.remove(&record.item.id);
    }
    if !snapshot.others.is_empty() {
        let (lives, last_good) = tokio::join!(read(session, &snapshot.others), last_good);
        complete(&mut snapshot, set, &lives, last_good.unwrap_or_default());
    }
    Snapshot { is_whole: true, ..snapshot }
}

/// Each object that could be read: live, or `None` if it is gone or going.
async fn read(session: &Session, ids: &BTreeSet<ObjectId>) -> HashMap<ObjectId, Option<Rc<Value>>> {
    let mut items = Vec::new();
    for id in ids {
        let resource = session.api.resource(&id.group, &id.kind).await.ok().flatten();
        items.extend(resource.map(|resource| Item::named(resource, id.clone())));
    }
    let store = observe(&session.api, &items);
    let reads = items.iter().map(async |item| {
        let live = timeout(patience::PREVIEW, read_all(&store, [item], false)).await.ok()?.ok()?.pop()?;
        Some((item.id.clone(), live.filter(|live| !live.is_terminating())))
    });
    join_all(reads).await.into_iter().flatten().collect()
}

/// Finds manifests for the members that the input has left out: those with which they last succeeded. What a failed
/// run has written since is nothing to go back to.
fn complete(snapshot: &mut Snapshot, set: &Set, lives: &HashMap<ObjectId, Option<Rc<Value>>>, last_good: Snapshot) {
    let manager = snapshot.field_manager.clone();
    snapshot.others.retain(|id| !matches!(lives.get(id), Some(None)));
    let live = |id: &ObjectId| lives.get(id).and_then(Option::as_deref);
    // Hooks are no members, and a part of the set may come without them.
    let own: HashSet<_> = snapshot.manifests().map(|manifest| Snapshot::id_of(manifest)).collect();
    let hooks = last_good.manifests().filter(|manifest| is_hook(manifest)).map(|hook| Snapshot::id_of(hook));
    snapshot.others.extend(hooks.filter(|id| !own.contains(id)));
    snapshot.leftovers.extend(last_good.leftovers.iter().filter(|id| snapshot.others.remove(id)).cloned());
    snapshot.complete_from(last_good);

    let has_never_succeeded = |id: &ObjectId| set.members.get(id).is_some_and(|member| member.new);
    snapshot.leftovers.extend(snapshot.others.extract_if(.., has_never_succeeded));

    // What is left was applied while no manifests were kept. Its fields that are ours say how.
    let mut stages = [false, true].map(|keep| StoredStage { keep, ..StoredStage::default() });
    for (id, live) in snapshot.others.iter().filter_map(|id| Some((id, live(id)?))) {
        let is_ours = live.items("metadata.managedFields").iter().any(|entry| fields::is_ours(entry, &manager));
        if let Some(member) = set.members.get(id).filter(|_| is_ours && !live.has("metadata.generateName")) {
            let mut manifest = fields::earlier_manifest(live, live, &manager);
            json::remove(&mut manifest, "metadata.labels", PART_OF);
            stages[usize::from(member.keep)].manifests.push(Rc::new(manifest));
        }
    }
    snapshot.complete_from(Snapshot { stages: stages.into(), ..Snapshot::default() });
}
