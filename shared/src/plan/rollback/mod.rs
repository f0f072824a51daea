//! Turns a revision of a set's history into what is desired, without what must not be put back.

mod releases;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use self::releases::Releases;
use crate::cluster::store::{observe, read_all};
use crate::inventory::history::{Ending, Revision, Snapshot};
use crate::inventory::set::Set;
use crate::model::catalog;
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::is_hook;
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::reason::Reason;
use crate::rules::{fields, restore};
use crate::session::Session;
use crate::source::Input;
use crate::source::desired::{Desired, Objects};
use crate::source::manifest::Document;
use crate::source::resolve::Resolver;
use crate::source::stages::{Content, Stage};

pub struct Rollback {
    pub target: Revision,
    /// The revisions after it.
    pub since: Vec<Revision>,
    pub snapshot: Snapshot,
    /// The objects that are neither written nor pruned, each with its result.
    pub aside: Vec<(Item, Outcome, Option<Why>)>,
    /// Those of them that existed before they joined the set, and now leave it again.
    pub adopted: Vec<Item>,
    /// Why the rollback hooks that are due cannot be run.
    pub lost_hooks: Option<String>,
    /// Why Helm releases stay as they are.
    pub unrestored: Vec<String>,
    stages: Vec<Stage>,
    releases: Releases,
}

/// A revision's manifests. In the first format, those of the members that its input did not name are in earlier ones.
pub async fn whole_snapshot(set: &Set, target: &Revision) -> Result<Snapshot, Fatal> {
    let storage = set.storage();
    let mut snapshot = storage.load(target).await?;
    let history = set.history();
    let earlier =
        history.revisions.iter().rev().filter(|earlier| earlier.number < target.number && earlier.outcome.is_good());
    // Beyond a state that is not stored, a manifest may be older than the one that was live.
    for revision in earlier.take_while(|earlier| earlier.is_restorable() || earlier.state != earlier.number) {
        if revision.is_restorable() && !snapshot.is_whole && !snapshot.others.is_empty() {
            snapshot.complete_from(storage.load(revision).await?);
        }
    }
    Ok(snapshot)
}

fn documents(manifests: &[Rc<Value>], revision: &Revision) -> Vec<Document> {
    let origin = Origin::described(&format!("revision {}", revision.number));
    manifests.iter().map(|manifest| Document { body: (**manifest).clone(), origin: origin.clone() }).collect()
}

fn is_namesake(stored: &Value, hook: &Value) -> bool {
    stored["kind"] == hook["kind"]
        && stored.name() == hook.name()
        && ["", stored.namespace()].contains(&hook.namespace())
}

impl Rollback {
    pub async fn to(session: &Session, set: &Set, number: Option<u64>) -> Result<Self, Fatal> {
        let history = set.history();
        let target = history
            .target(number)
            .map_err(|cause| Fatal::failed(format!("the history of the set {} {cause}", set.parent.name)))?;
        let snapshot = whole_snapshot(set, target).await?;
        let manager = &snapshot.field_manager;
        if *manager != session.settings.writing.manager {
            return Err(Fatal::input(format!(
                "revision {} was applied by the field manager {manager:?}\nRun again with --field-manager={manager}.",
                target.number
            )));
        }
        let since = history.since(target.number).cloned().collect();
        let releases = Box::pin(Releases::read(session, set, target, &snapshot)).await?;
        let mut rollback = Self {
            unrestored: releases.unrestored.clone(),
            releases,
            target: target.clone(),
            since,
            snapshot,
            aside: Vec::new(),
            adopted: Vec::new(),
            lost_hooks: None,
            stages: Vec::new(),
        };
        let unserved = rollback.set_aside_unserved(session).await?;
        rollback.set_aside_foreign(session, set, &unserved).await?;
        rollback.sift(session).await?;
        rollback.set_aside_unstored(session, set).await?;
        rollback.add_hooks(set).await;
        Ok(rollback)
    }

    pub fn desired(&mut self, wait: bool) -> Desired {
        let mut desired = self.releases.among(std::mem::take(&mut self.stages), &self.snapshot, &self.aside);
        desired.stages.retain(|stage| !matches!(&stage.objects, Objects::Documents(documents) if documents.is_empty()));

        let spared = self.aside.iter().map(|(item, ..)| item.clone()).collect();
        Desired {
            lifecycle: Lifecycle::Rollback,
            wait,
            spared,
            spared_releases: self.releases.spared.clone(),
            ..desired
        }
    }

    /// A CRD is never reverted, so a manifest of a version that it has dropped cannot be applied again.
    async fn set_aside_unserved(&mut self, session: &Session) -> Result<HashSet<ObjectId>, Fatal> {
        let mut unserved = HashSet::new();
        for manifest in self.snapshot.manifests().chain(self.releases.objects.iter().map(|item| &item.body)) {
            let id = Snapshot::id_of(manifest);
            let api_version = manifest.text("apiVersion");
            if catalog::stable(&id.group, &id.kind).is_some_and(|resource| resource.api_version() == api_version) {
                continue;
            }
            let catalog = session.api.catalog().await?;
            if let Some(served) =
                catalog.preferred(&id.group, &id.kind).filter(|_| catalog.exact(api_version, &id.kind).is_none())
            {
                let why = Why::new(
                    Reason::NotStored,
                    format!("it cannot be put back, as the cluster no longer serves {api_version}"),
                );
                self.aside.push((Item::named(served, id.clone()), Outcome::Failed, Some(why)));
                unserved.insert(id);
            }
        }
        Ok(unserved)
    }

    /// Someone else may have taken the name of an object that the set has pruned since.
    async fn set_aside_foreign(
        &mut self,
        session: &Session,
        set: &Set,
        unserved: &HashSet<ObjectId>,
    ) -> Result<(), Fatal> {
        let mut items = Vec::new();
        for manifest in self.snapshot.manifests().filter(|manifest| !is_hook(manifest) && !manifest.name().is_empty()) {
            let id = Snapshot::id_of(manifest);
            if set.members.get(&id).is_none() && !id.is_namespace_or_crd() && !unserved.contains(&id) {
                items.extend(session.api.resource(&id.group, &id.kind).await?.map(|kind| Item::named(kind, id)));
            }
        }
        let then = self.target.time.parse::<jiff::Timestamp>().ok();
        let is_foreign = |live: &Rc<Value>| {
            let has_our_fields = live
                .items("metadata.managedFields")
                .iter()
                .any(|entry| fields::is_ours(entry, &self.snapshot.field_manager));
            let has_moved = fields::helm::release_of(live)
                .is_some_and(|(namespace, name)| set.releases.get(&ObjectId::of_release(namespace, name)).is_some());
            !live.is_terminating()
                && !set.has_marked(live)
                && !has_moved
                && (!has_our_fields || live.time("metadata.creationTimestamp") > then)
        };
        let lives = read_all(&observe(&session.api, &items), &items, false).await?;
        let why = Why::new(
            Reason::Overwritten,
            "someone else has created it since the set pruned it, so it is left as it is",
        );
        let foreign = items.iter().zip(lives).filter(|(_, live)| live.as_ref().is_some_and(is_foreign));
        let foreign = Vec::from_iter(foreign.map(|(item, _)| (item.clone(), Outcome::Failed, Some(why.clone()))));
        self.aside.extend(foreign);
        Ok(())
    }

    async fn sift(&mut self, session: &Session) -> Result<(), Fatal> {
        let is_delicate = |manifest: &&Rc<Value>| {
            let id = Snapshot::id_of(manifest);
            !self.aside.iter().any(|(item, ..)| item.id == id)
                && (id.holds_data() || id.is_stateful_set() || restore::runs_once(&id, manifest))
        };
        let delicate = Vec::from_iter(self.snapshot.manifests().filter(is_delicate).cloned());
        let mut items = Resolver::new(session, &Input::default(), Role::Apply)
            .resolve(documents(&delicate, &self.target))
            .await?
            .items;
        items.extend(self.releases.objects.iter().filter(|item| is_delicate(&&item.body)).cloned());
        let mut unscaled = HashMap::new();
        for (item, live) in items.iter().zip(read_all(&observe(&session.api, &items), &items, false).await?) {
            let live = live.filter(|live| !live.is_terminating());
            let manager = session.manager_of(item);
            let why = match live
                .as_deref()
                .and_then(|live| Some((live, restore::sparing_claims(&item.id, &item.body, live)?)))
            {
                Some((live, spared)) if !fields::needs_no_write(&spared, live, manager) => {
                    session.events.warn(format!("{} keeps its replicas: {}", item.id, restore::SCALING_DELETES_CLAIMS));
                    unscaled.insert(item.id.clone(), spared);
                    continue;
                }
                Some(_) => Some(Why::new(Reason::DataLoss, restore::SCALING_DELETES_CLAIMS)),
                None => restore::objection(&item.id, &item.body, live.as_deref()),
            };
            let Some(why) = why else { continue };
            let is_as_it_was = live.as_ref().is_some_and(|live| fields::needs_no_write(&item.body, live, manager));
            let (outcome, why) = if is_as_it_was { (Outcome::Unchanged, None) } else { (Outcome::Kept, Some(why)) };
            self.aside.push((Item { uid: live.map(|live| live.uid().to_owned()), ..item.clone() }, outcome, why));
        }
        let aside: HashSet<_> = self.aside.iter().map(|(item, ..)| &item.id).collect();
        for stage in &self.snapshot.stages {
            let tests =
                stage.test_hooks.iter().filter(|hook| !stage.manifests.iter().any(|stored| is_namesake(stored, hook)));
            let mut documents = documents(&Vec::from_iter(stage.manifests.iter().chain(tests).cloned()), &self.target);
            documents.retain(|document| !aside.contains(&Snapshot::id_of(&document.body)));
            for document in &mut documents {
                if let Some(spared) = unscaled.remove(&Snapshot::id_of(&document.body)) {
                    document.body = spared;
                }
            }
            self.stages.push(Stage {
                needs: stage.needs.clone(),
                keep: stage.keep,
                ..Stage::of(stage.name.clone(), Content::Documents(documents))
            });
        }
        self.releases.unscaled = unscaled;
        Ok(())
    }

    /// What the history does not hold can be neither put back nor, once pruned, brought back.
    async fn set_aside_unstored(&mut self, session: &Session, set: &Set) -> Result<(), Fatal> {
        const WITHHELD: &str = "the values of a Secret in another namespace are not kept in the history";
        const UNNAMED: &str = "it was a member then, but the history has no manifest of it";
        const ADOPTED: &str =
            "it existed before it joined the set, so the history could not bring it back; it leaves the set";
        const LEFTOVER: &str = "it was left over from an earlier run even then, and the history has no manifest of it";
        const HOOK: &str = "revisions of an earlier release of the plugins have no manifests of hooks";
        let Snapshot { withheld, others, leftovers, is_whole, .. } = &self.snapshot;
        let mut unstored = Vec::from_iter(withheld.iter().map(|id| (id.clone(), WITHHELD)));
        unstored.extend(others.iter().map(|id| (id.clone(), UNNAMED)));
        let named = self.snapshot.manifests().map(|manifest| Snapshot::id_of(manifest));
        let named = named.chain(self.releases.objects.iter().map(|item| item.id.clone()));
        let members_then: HashSet<_> = named.chain(withheld.iter().chain(others).cloned()).collect();
        for (id, member) in set.members.all().into_iter().filter(|(id, _)| !members_then.contains(id)) {
            if Snapshot::withholds(&id, &set.parent.namespace) {
                unstored.push((id, WITHHELD));
            } else if member.adopted {
                unstored.push((id, ADOPTED));
            } else if leftovers.contains(&id) {
                unstored.push((id, LEFTOVER));
            }
        }
        let lasting = self.since.iter().filter(|revision| revision.outcome != Ending::RolledBack);
        let changed: HashSet<_> = lasting.flat_map(|revision| &revision.delicate_changes).collect();
        let hooks =
            changed.iter().filter(|id| !is_whole && !members_then.contains(id) && set.members.get(id).is_none());
        unstored.extend(hooks.map(|&id| (id.clone(), HOOK)));
        let mut items = Vec::new();
        for (id, cause) in unstored {
            items.extend(session.api.resource(&id.group, &id.kind).await?.map(|kind| (Item::named(kind, id), cause)));
        }
        let lives =
            join_all(items.iter().map(|(item, _)| session.api.get(&item.resource, &item.id.namespace, &item.id.name)))
                .await;
        for ((item, cause), live) in items.into_iter().zip(lives) {
            let (outcome, uid, message) = match live.map(|live| live.filter(|live| !live.is_terminating())) {
                Ok(Some(live)) => {
                    session.events.secrets().learn(&live);
                    let uid = Some(live.uid().to_owned());
                    if cause == ADOPTED {
                        self.adopted.push(Item::of_live(item.resource.clone(), Rc::new(live)));
                    }
                    match changed.contains(&item.id) && (cause == HOOK || members_then.contains(&item.id)) {
                        true => {
                            (Outcome::Failed, uid, format!("it has changed since, and {cause}; put it back yourself"))
                        }
                        false => (Outcome::Kept, uid, cause.to_owned()),
                    }
                }
                Err(error) => (Outcome::Kept, None, format!("{cause}; whether it exists is unknown: {error}")),
                // In the first format, a member that the input did not name may have been gone even then.
                Ok(None) if others.contains(&item.id) && !is_whole => {
                    (Outcome::Skipped, None, format!("it is absent; {cause}"))
                }
                Ok(None) if members_then.contains(&item.id) => {
                    (Outcome::Failed, None, format!("it is absent, and {cause}"))
                }
                Ok(None) => continue,
            };
            self.aside.push((Item { uid, ..item }, outcome, Some(Why::new(Reason::NotStored, message))));
        }
        Ok(())
    }

    /// The input that is being left knows how to take itself back, which the earlier one cannot. A stage that no run
    /// has changed since has nothing to take back.
    async fn add_hooks(&mut self, set: &Set) {
        let left =
            || self.since.iter().filter(|revision| revision.outcome != Ending::RolledBack && !revision.is_refused);
        let source = left().rfind(|revision| revision.place.is_some());
        let Some(newer) = source.filter(|revision| revision.has_rollback_hooks != Some(false)) else { return };
        let stages = match set.storage().load(newer).await {
            Ok(snapshot) => snapshot.stages,
            Err(fatal) => return self.lost_hooks = Some(fatal.message),
        };
        for stored in stages.into_iter().filter(|stored| stored.release.is_none()) {
            let name = stored.name.clone().unwrap_or_default();
            let is_changed =
                left().any(|revision| revision.changed_stages.as_ref().is_none_or(|stages| stages.contains(&name)));
            let at = self.stages.iter().rposition(|stage| stage.name == stored.name);
            let is_chart = |at: &usize| self.snapshot.stages.get(*at).is_some_and(|stage| stage.release.is_some());
            let at = at.or(self.stages.len().checked_sub(1)).filter(|at| !is_chart(at)).unwrap_or_else(|| {
                self.stages.push(Stage::of(stored.name.clone(), Content::Documents(Vec::new())));
                self.stages.len() - 1
            });
            if let Some(Stage { content: Content::Documents(own), .. }) = self.stages.get_mut(at).filter(|_| is_changed)
            {
                // Where the revision has the hook itself, it is that content which is to come back.
                let mut hooks = documents(&stored.rollback_hooks, newer);
                hooks.retain(|hook| !own.iter().any(|document| is_namesake(&document.body, &hook.body)));
                own.extend(hooks);
            }
        }
    }
}
