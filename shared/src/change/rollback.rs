//! Turns a revision of a set's history into the input of an apply, without what must not be put back.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use super::resolve::Resolver;
use super::{observe, read_all};
use crate::inventory::history::{Ending, Revision, Snapshot};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::reason::Reason;
use crate::rules::{fields, restore};
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;
use crate::source::stages::{Content, Stage};

pub struct Rollback {
    pub target: Revision,
    /// The revisions after it.
    pub since: Vec<Revision>,
    pub snapshot: Snapshot,
    pub stages: Vec<Stage>,
    /// The objects that are neither written nor pruned, each with its result.
    pub aside: Vec<(Item, Outcome, Option<Why>)>,
}

/// A revision's manifests. Those of the members that its input did not name come from the revisions before it.
async fn whole_snapshot(set: &Set, target: &Revision) -> Result<Snapshot, Fatal> {
    let (storage, history) = (set.storage(), set.history());
    let mut snapshot = storage.load(target).await?;
    let earlier = history.revisions.iter().rev().filter(|it| it.number < target.number && it.outcome.is_good());
    // Beyond a state that is not stored, a manifest may be older than the one that was live.
    for revision in earlier.take_while(|it| it.is_restorable() || it.state != it.number) {
        if revision.is_restorable() && !snapshot.others.is_empty() {
            snapshot.complete_from(storage.load(revision).await?);
        }
    }
    Ok(snapshot)
}

fn documents(manifests: &[Rc<Value>], revision: &Revision) -> Vec<Document> {
    let origin = Origin::described(&format!("revision {}", revision.number));
    manifests.iter().map(|it| Document { body: (**it).clone(), origin: origin.clone() }).collect()
}

impl Rollback {
    pub async fn decide(session: &Session, set: &Set, to: Option<u64>) -> Result<Self, Fatal> {
        let history = set.history();
        let target = history.target(to);
        let target =
            target.map_err(|cause| Fatal::failed(format!("the history of the set {} {cause}", set.parent.name)))?;
        let snapshot = whole_snapshot(set, target).await?;
        let manager = &snapshot.field_manager;
        if *manager != session.settings.manager {
            return Err(Fatal::input(format!(
                "revision {} was applied by the field manager {manager:?}\nRun again with --field-manager={manager}.",
                target.number
            )));
        }
        let since = history.since(target.number).cloned().collect();
        let mut rollback = Self { target: target.clone(), since, snapshot, stages: Vec::new(), aside: Vec::new() };
        rollback.sift(session).await?;
        rollback.set_aside_unstored(session, set).await?;
        rollback.add_hooks(set).await?;
        Ok(rollback)
    }

    async fn sift(&mut self, session: &Session) -> Result<(), Fatal> {
        let is_delicate = |manifest: &Rc<Value>| {
            let id = Snapshot::id_of(manifest);
            id.holds_data() || id.is_stateful_set() || restore::runs_once(&id, manifest)
        };
        let delicate: Vec<_> = self.snapshot.manifests().filter(|it| is_delicate(it)).cloned().collect();
        let mut resolver = Resolver::new(session, &Input::default(), Role::Apply);
        let items = resolver.resolve(documents(&delicate, &self.target)).await?.items;
        let mut unscaled = HashMap::new();
        for (item, live) in items.iter().zip(read_all(&observe(session, &items), &items, false).await?) {
            let live = live.filter(|live| !live.is_terminating());
            let why = if let Some(live) = live.as_deref()
                && let Some(spared) = restore::sparing_claims(&item.id, &item.body, live)
            {
                if !fields::needs_no_write(&spared, live, &session.settings.manager) {
                    session.events.warn(format!("{} keeps its replicas: {}", item.id, restore::SCALING_DELETES_CLAIMS));
                    unscaled.insert(item.id.clone(), spared);
                    continue;
                }
                Some(Why::new(Reason::DataLoss, restore::SCALING_DELETES_CLAIMS))
            } else {
                restore::objection(&item.id, &item.body, live.as_deref())
            };
            let Some(why) = why else { continue };
            let is_as_it_was =
                live.as_ref().is_some_and(|it| fields::needs_no_write(&item.body, it, &session.settings.manager));
            let (outcome, why) = if is_as_it_was { (Outcome::Unchanged, None) } else { (Outcome::Kept, Some(why)) };
            self.aside.push((Item { uid: live.map(|live| live.uid().to_owned()), ..item.clone() }, outcome, why));
        }
        let aside: HashSet<_> = self.aside.iter().map(|(item, ..)| &item.id).collect();
        for stage in &self.snapshot.stages {
            let mut documents = documents(&stage.manifests, &self.target);
            documents.retain(|document| !aside.contains(&Snapshot::id_of(&document.body)));
            for document in &mut documents {
                if let Some(spared) = unscaled.remove(&Snapshot::id_of(&document.body)) {
                    document.body = spared;
                }
            }
            self.stages.push(Stage {
                name: stage.name.clone(),
                keep: stage.keep,
                timeout: None,
                content: Content::Documents(documents),
            });
        }
        Ok(())
    }

    /// What the history does not hold can be neither put back nor, once pruned, brought back.
    async fn set_aside_unstored(&mut self, session: &Session, set: &Set) -> Result<(), Fatal> {
        const WITHHELD: &str = "the values of a Secret in another namespace are not kept in the history";
        const UNNAMED: &str = "it was a member then, but the history has no manifest of it";
        const ADOPTED: &str = "it existed before it joined the set, so the history could not bring it back";
        let Snapshot { withheld, others, .. } = &self.snapshot;
        let mut unstored: Vec<(ObjectId, &str)> = withheld.iter().map(|id| (id.clone(), WITHHELD)).collect();
        unstored.extend(others.iter().map(|id| (id.clone(), UNNAMED)));
        let named = self.snapshot.manifests().map(|it| Snapshot::id_of(it));
        let members_then: HashSet<_> = named.chain(withheld.iter().chain(others).cloned()).collect();
        let adopted = set.history().adopted;
        for (id, _) in set.members().into_iter().filter(|(id, _)| !members_then.contains(id)) {
            if Snapshot::withholds(&id, &set.parent.namespace) {
                unstored.push((id, WITHHELD));
            } else if adopted.contains(&id) {
                unstored.push((id, ADOPTED));
            }
        }
        let mut items = Vec::new();
        for (id, cause) in unstored {
            items.extend(session.api.resource(&id.group, &id.kind).await?.map(|kind| (Item::named(kind, id), cause)));
        }
        let reads = items.iter().map(|(it, _)| session.api.get(&it.resource, &it.id.namespace, &it.id.name));
        let lives = join_all(reads).await;
        for ((item, cause), live) in items.into_iter().zip(lives) {
            let (outcome, uid, message) = match live.map(|live| live.filter(|it| !it.is_terminating())) {
                Ok(Some(live)) => (Outcome::Kept, Some(live.uid().to_owned()), cause.to_owned()),
                Err(error) => (Outcome::Kept, None, format!("{cause}; whether it exists is unknown: {error}")),
                Ok(None) if withheld.contains(&item.id) => {
                    (Outcome::Failed, None, format!("it is absent, and {cause}"))
                }
                // A member that the input did not name may have been gone even then.
                Ok(None) if others.contains(&item.id) => (Outcome::Skipped, None, format!("it is absent; {cause}")),
                Ok(None) => continue,
            };
            self.aside.push((Item { uid, ..item }, outcome, Some(Why::new(Reason::NotStored, message))));
        }
        Ok(())
    }

    /// The input that is being left knows how to take itself back, which the earlier one cannot.
    async fn add_hooks(&mut self, set: &Set) -> Result<(), Fatal> {
        let is_source = |it: &&Revision| it.place.is_some() && it.outcome != Ending::RolledBack;
        let Some(newer) = self.since.iter().rev().find(is_source) else { return Ok(()) };
        for stored in set.storage().load(newer).await?.stages {
            let at = self.stages.iter().rposition(|stage| stage.name == stored.name);
            let at = at.unwrap_or(self.stages.len().saturating_sub(1));
            if let Some(Stage { content: Content::Documents(own), .. }) = self.stages.get_mut(at) {
                own.extend(documents(&stored.rollback_hooks, newer));
            }
        }
        Ok(())
    }
}
