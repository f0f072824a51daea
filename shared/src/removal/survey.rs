//! Sorts the objects that are meant to go into those that may and those that stay, before anything is deleted.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures::future::{join_all, try_join_all};

use super::{Deletion, Inspector, ObjectId, Readings, Why};
use crate::cluster::patience;
use crate::cluster::store::Store;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::workload::template;
use crate::rules::deletion::{Facts, may_delete};
use crate::session::Session;

#[derive(Clone, Default)]
pub struct Survey {
    pub deletion: Deletion,
    /// Each holds its live object and has its UID, unless it is gone already.
    pub doomed: Vec<Item>,
    pub kept: Vec<(Item, Why)>,
    /// For some of the doomed, a user that the run is about to take away.
    pub passing_users: HashMap<ObjectId, String>,
    /// What will go although the input does not list it.
    pub notices: Vec<String>,
}

/// A survey whose facts are in, and that can still learn what is in use.
pub struct Inspected<'a> {
    pub survey: Survey,
    inspector: Inspector<'a>,
    facts: HashMap<ObjectId, Facts>,
}

impl Survey {
    pub async fn inspect<'a>(
        session: &'a Session,
        readings: &Readings,
        mut deletion: Deletion,
        doomed: Vec<Item>,
    ) -> Result<Inspected<'a>, Fatal> {
        deletion.scope.listed.extend(doomed.iter().filter(|item| item.uid.is_some()).map(|item| item.id.clone()));
        let inspector = Inspector { is_surveying: true, ..Inspector::new(session, readings, &deletion) };
        let survey = Self { deletion, doomed, ..Self::default() };
        let mut inspected = Inspected { survey, inspector, facts: HashMap::new() };
        inspected.sift();
        let Inspected { survey, inspector, .. } = &inspected;
        let facts = try_join_all(survey.existing().map(async |item| {
            let facts = Box::pin(inspector.facts(inspector.intent, item, Facts::default())).await;
            let failed = |why: Why| Fatal::failed(format!("{}: {}", item.id, why.message));
            facts.map(|facts| (item.id.clone(), facts)).map_err(failed)
        }));
        inspected.facts = facts.await?.into_iter().collect();
        inspected.sift();
        Ok(inspected)
    }

    pub fn existing(&self) -> impl Iterator<Item = &Item> {
        self.doomed.iter().filter(|item| item.uid.is_some())
    }

    /// Moves the doomed that `is_wanted` to a survey of their own.
    pub fn split_off(&mut self, is_wanted: impl Fn(&Item) -> bool) -> Self {
        let doomed = self.doomed.extract_if(.., |item| is_wanted(item)).collect();
        Self { deletion: self.deletion.clone(), doomed, ..Self::default() }
    }

    /// Takes over the unlisted custom resources of a stage that goes later, if their operator may be in this one.
    /// Those that have an owner are left to go with it, as their operator would only make them again.
    pub fn take_unlisted_from(&mut self, later: &mut Self) {
        if self.existing().any(|item| template(&item.id, &item.body).is_some()) {
            self.add_unlisted(later.split_off(|item| !item.reported && item.body.owners().is_empty()).doomed);
        }
    }

    fn add_unlisted(&mut self, unlisted: Vec<Item>) {
        let mut known: HashSet<_> = self.existing().map(|item| item.id.clone()).collect();
        let wave = self.doomed.iter().map(|item| item.marks.wave).max().unwrap_or_default();
        let marks = Rc::new(Marks { wave, ..Marks::default() });
        let new = unlisted.into_iter().filter(|item| known.insert(item.id.clone()));
        self.doomed.extend(new.map(|item| Item { role: Role::Remove, reported: false, marks: marks.clone(), ..item }));
    }
}

impl Inspected<'_> {
    pub fn store(&self) -> &Store {
        &self.inspector.store
    }

    /// What is to go, and what that would take along. The contents of a Namespace go together with their users.
    pub fn at_stake(&self) -> impl Iterator<Item = &Item> {
        self.survey.doomed.iter().flat_map(|item| {
            let facts = self.facts.get(&item.id).into_iter();
            let along =
                facts.flat_map(|facts| facts.contents.iter().filter(|_| item.id.is_crd()).chain(&facts.dependents));
            along.filter(|_| item.id.is_crd() || !self.inspector.scope.borrow().orphan).chain([item])
        })
    }

    /// Returns whether more objects stay for it.
    pub fn learn_users(&mut self, users: HashMap<ObjectId, String>) -> bool {
        let count = self.survey.kept.len();
        self.inspector.scope.borrow_mut().users.extend(users);
        self.sift();
        self.survey.kept.len() > count
    }

    /// What stays can be the reason for something else to stay, so this goes on until nothing is added.
    fn sift(&mut self) {
        let Survey { doomed, kept, .. } = &mut self.survey;
        let removal = &self.inspector;
        let nothing = Facts::default();
        loop {
            let count = kept.len();
            for item in std::mem::take(doomed) {
                let facts = self.facts.get(&item.id).unwrap_or(&nothing);
                let judgement = may_delete(removal.intent, &item, &removal.scope.borrow(), facts);
                match judgement {
                    Err(objection) if item.uid.is_some() => {
                        removal.scope.borrow_mut().keep(&item);
                        kept.push((item, objection.with_advice()));
                    }
                    _ => doomed.push(item),
                }
            }
            if kept.len() == count {
                return;
            }
        }
    }

    /// Unlisted custom resources may have finalizers, so they go as listed ones do: while their operator still runs.
    pub async fn finish(mut self) -> Survey {
        self.sift();
        let Self { mut survey, inspector, facts } = self;
        let scope = inspector.scope.borrow().clone();
        let takes_data = survey.existing().map(|item| (item.id.clone(), facts[&item.id].takes_data(item, &scope)));
        survey.deletion.takes_data = takes_data.collect();
        let holders: Vec<_> = survey.existing().filter(|item| item.id.is_namespace_or_crd()).collect();
        let unlisted = join_all(holders.iter().map(async |holder| {
            let facts = &facts[&holder.id];
            let is_unlisted = |inner: &&Item| inner.resource.is_custom() && !scope.listed.contains(&inner.id);
            let unlisted: Vec<_> = facts.contents.iter().filter(is_unlisted).cloned().collect();
            // Nothing is emptied for the sake of a deletion that the server would refuse.
            let permit = may_delete(inspector.intent, holder, &scope, facts).ok().filter(|_| !unlisted.is_empty())?;
            inspector.try_out(&permit, Some(patience::PREVIEW)).await.ok().map(|()| unlisted)
        }));
        let unlisted = unlisted.await.into_iter().flatten().flatten().collect();
        survey.notices = holders.iter().flat_map(|holder| inspector.notices(&holder.id, &facts[&holder.id])).collect();
        survey.add_unlisted(unlisted);
        survey.deletion.scope = scope;
        survey
    }
}
