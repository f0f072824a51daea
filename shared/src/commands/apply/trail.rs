//! What a run has done so far, as an undo and the history need it.

use std::collections::HashMap;
use std::rc::Rc;

use futures::FutureExt;

use super::Run;
use super::undo::Deployed;
use crate::change::undo::Deed;
use crate::change::{Basis, Change};
use crate::execute::Ledger;
use crate::inventory::history::{Snapshot, StoredStage};
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::marks::is_rollback_hook;
use crate::model::object::ObjectId;
use crate::source::helm::Release;
use crate::source::stages::{Content, Stage};

pub(super) enum Leg {
    Objects(Vec<Deed>),
    Release(Box<Release>, Option<Deployed>),
}

#[derive(Default)]
pub(super) struct Trail {
    pub legs: Vec<Leg>,
    /// Where in `legs` each object's deed is. One that is written twice has one deed.
    places: HashMap<ObjectId, (usize, usize)>,
    /// The hooks that were written, or may have been, which nothing takes back.
    pub hooks: Vec<Item>,
    pub snapshot: Snapshot,
    /// An object or a Helm release of the input was there before.
    pub is_upgrade: bool,
}

impl Trail {
    pub(super) fn deeds(&self) -> impl Iterator<Item = &Deed> {
        self.legs.iter().flat_map(|leg| if let Leg::Objects(deeds) = leg { &deeds[..] } else { &[][..] })
    }

    /// What has been written, or may have been.
    pub(super) fn written(&self) -> impl Iterator<Item = &Item> {
        self.deeds().map(|deed| &deed.item).filter(|item| item.role == Role::Apply).chain(&self.hooks)
    }

    /// Whether an object is known to have been changed.
    pub(super) fn has_changes(&self) -> bool {
        self.deeds().any(|deed| deed.action.is_some())
    }

    /// Notes the stages, and their rollback hooks, which no change of this run will hold.
    pub(super) fn of(stages: &[Stage]) -> Self {
        let mut snapshot = Snapshot::default();
        for stage in stages {
            let hooks = stage.documents().iter().filter(|document| is_rollback_hook(&document.body));
            let rollback_hooks = hooks.map(|document| Rc::new(document.body.clone())).collect();
            let (name, keep) = (stage.name.clone(), stage.keep);
            snapshot.stages.push(StoredStage { name, keep, manifests: Vec::new(), rollback_hooks });
            if let Content::Helm(release) = &stage.content {
                snapshot.releases.push(release.release.clone());
            }
        }
        Self { snapshot, ..Self::default() }
    }

    fn add(&mut self, deeds: impl Iterator<Item = Deed>) {
        let mut own = Vec::new();
        for deed in deeds {
            match self.places.get(&deed.item.id).map(|&(leg, at)| (self.legs.get_mut(leg), at)) {
                Some((Some(Leg::Objects(earlier)), at)) if deed.action.is_some() => {
                    earlier[at] = Deed { item: deed.item, after: deed.after, ..earlier[at].clone() };
                }
                Some(_) => {}
                None => {
                    self.places.insert(deed.item.id.clone(), (self.legs.len(), own.len()));
                    own.push(deed);
                }
            }
        }
        self.legs.push(Leg::Objects(own));
    }
}

impl<'a> Run<'a> {
    fn keeps_trail(&self) -> bool {
        self.writes() && (self.planner.set.is_some() || self.planner.settings.undo.is_some())
    }

    /// Comes before a change's first write.
    pub(super) async fn begin_leg(&mut self, change: &Change<'a>) -> Result<(), Fatal> {
        if self.keeps_trail() {
            self.session.attempt(change.read().map(Ok)).await?;
            self.trail.is_upgrade |= change.finds_a_release();
            self.open_revision(change).await;
        }
        Ok(())
    }

    pub(super) async fn begin_release(&mut self, release: &Release) -> Result<(), Fatal> {
        if self.planner.settings.undo.is_some() {
            let deployed = self.session.attempt(Box::pin(Deployed::read(self.planner.releases, release))).await?;
            self.trail.is_upgrade |= deployed.is_some();
            self.trail.legs.push(Leg::Release(Box::new(release.clone()), deployed));
        }
        Ok(())
    }

    pub(super) fn end_leg(&mut self, change: &Change<'a>, ledger: &Ledger) {
        if !self.keeps_trail() {
            return;
        }
        // The set's namespace is made before the first stage, which lists it again.
        let stage = (self.stage_count - self.stages.len()).checked_sub(1);
        let members = change.items.iter().filter(|it| it.role == Role::Apply && it.origin.is_some() && !it.is_hook());
        stage.into_iter().for_each(|stage| self.trail.snapshot.add(stage, members.clone().map(|it| it.body.clone())));
        let mut deeds = Vec::new();
        for (entry, (_, decision)) in ledger.entries.iter().zip(change.decisions()) {
            let is_known = matches!(decision.basis, Basis::Read | Basis::Validated) && decision.writes();
            let (before, after) = match (&entry.write, entry.action) {
                (Some(write), _) if write.outcome != Outcome::Unchanged => {
                    (write.before.clone(), Some(write.after.clone()))
                }
                (None, Some(Outcome::Deleted | Outcome::Pruned)) => (decision.before, None),
                (None, None) if entry.is_in_doubt && is_known && !entry.item.has_generated_name() => {
                    (decision.before, None)
                }
                _ => continue,
            };
            // With the name that the server generated, the manifest is no longer that of an object to come.
            let body =
                after.clone().filter(|_| entry.item.has_generated_name()).unwrap_or_else(|| entry.item.body.clone());
            let item = Item { body, ..entry.item.clone() };
            if !item.is_hook() {
                deeds.push(Deed { item, action: entry.action, before, after, is_autoscaled: entry.is_autoscaled });
            } else if after.is_some() || entry.action.is_none() {
                self.trail.hooks.push(item);
            }
        }
        self.trail.add(deeds.into_iter());
    }
}
