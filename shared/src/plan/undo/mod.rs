//! `--rollback-on-failure`: what a failed run's log says was live before it becomes what is desired.

mod release;
mod remedy;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::release::Return;
use self::remedy::Reversal;
use super::facts::Facts;
use super::observe::Observer;
use super::{Change, InventoryWork, Log, Plan, Planned, ReleaseWork, Steps, Work, build};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::{Moment, Recreate};
use crate::model::object::ObjectId;
use crate::removal::in_use::{Holders, UserSearch, can_be_used};
use crate::removal::{Deletion, Readings, Survey};
use crate::rules::deletion::Intent;
use crate::rules::restore;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;
use crate::source::resolve::Resolver;
use crate::write::Terms;

pub const FIRST_INSTALL: &str = "a first install stays, to be inspected";

/// What an undone run has made. It goes unless a guard objects when its turn has come, or something still needs it.
#[derive(Clone)]
pub struct Cleanup {
    pub made: Vec<Item>,
}

pub enum Undo {
    /// A point of no return has been written.
    Forbidden(ObjectId),
    Planned {
        planned: Planned,
        /// The Jobs that have run, whose effects stay.
        jobs: Vec<ObjectId>,
    },
}

pub struct Undoer<'a> {
    pub session: &'a Session,
    pub set: Option<&'a Set>,
    pub log: &'a Log,
    /// The rollback hooks of the run's input, each with the place of its stage.
    pub hooks: &'a [(usize, Document)],
}

impl Undoer<'_> {
    pub async fn plan(&self) -> Result<Undo, Fatal> {
        let session = self.session;
        let written =
            Vec::from_iter(self.log.writes().map(|change| change.item).filter(|item| item.role == Role::Apply));
        if let Some(item) = written.iter().find(|item| item.marks.point_of_no_return) {
            return Ok(Undo::Forbidden(item.id.clone()));
        }
        let jobs = Vec::from_iter(
            written.iter().filter(|item| restore::runs_once(&item.id, &item.body)).map(|item| item.id.clone()),
        );
        let resolver = self.resolver();
        let set_id = self.set.map(|set| set.id.as_str());
        let mut returns = HashMap::new();
        for changed in self.log.changed_releases() {
            returns.insert(
                changed.0.bookmark.release_id(),
                Box::pin(Return::read(session, &resolver, changed, set_id)).await?,
            );
        }
        let changes = self.log.changes();
        let readings = Readings::new(&session.api);
        let observer = Observer { session, store: &readings.store, set: None, is_patient: true };
        let whole = returns
            .values()
            .flatten()
            .filter_map(|back| Some(back.objects.as_ref()?.iter().chain(&back.formers)))
            .flatten();
        let touched = Vec::from_iter(changes.iter().map(|change| &change.item).chain(whole));
        let facts = observer.facts(&[], &touched, &[], &resolver).await?;
        if let Some(why) = touched.iter().find_map(|item| facts.doubt(&item.id)) {
            return Err(why.clone().into());
        }
        let hooks = self.rollback_hooks().await?;
        let terms = Terms { recreate: Recreate::IfImmutable, ..Terms::of(session, Lifecycle::Undo, self.set) };
        let mut builder = UndoBuilder {
            plan: Plan::default(),
            facts: &facts,
            terms,
            unawaited: Vec::new(),
            made: Vec::new(),
            closing: Vec::new(),
        };
        builder.plan.push_steps(None, Steps::of_hooks(&hooks, Moment::PreRollback, builder.terms.clone())?);

        let parts = self.parts(&changes);
        // What a later stage has put back may become ready only once an earlier one is back too.
        let earliest = parts.iter().rposition(|(_, changes)| !changes.iter().all(|change| change.is_creation()));
        for (turn, (release, changes)) in parts.into_iter().enumerate() {
            let back = release.as_ref().and_then(|release| returns.remove(release));
            let terms = if release.is_some() { builder.terms.for_release() } else { builder.terms.clone() };
            let reversal = match &back {
                Some(Some(Return { objects: Some(objects), formers, .. })) => {
                    Reversal::to_manifests(objects, formers, &facts)
                }
                _ => Reversal::of(&changes, &facts, &terms.manager, set_id),
            };
            match back {
                Some(Some(back)) => builder.begin_release(back, &terms)?,
                Some(None) => {
                    let first = self
                        .log
                        .releases
                        .iter()
                        .map(|record| &record.bookmark)
                        .find(|bookmark| Some(bookmark.release_id()) == release);
                    builder.closing.extend(first.map(|first| {
                        Work::Release(Box::new(ReleaseWork::Withdraw(first.release_id(), first.revision)))
                    }));
                }
                None => {}
            }
            builder.add_stage(reversal, terms, Some(turn) == earliest)?;
        }
        let plan = builder.finish(&hooks)?;
        Ok(Undo::Planned { planned: Planned { plan, readings }, jobs })
    }

    /// The changes by stage and release, the last first. What the run did outside any stage counts as part of its
    /// release's stage, or else of the stage before it.
    fn parts<'c>(&self, changes: &'c [Change]) -> Vec<(Option<ObjectId>, Vec<&'c Change>)> {
        let turn = |stage: Option<usize>| {
            stage.map(|stage| self.log.stages.iter().position(|&other| other == stage).unwrap_or(stage))
        };
        let stages: HashMap<_, _> = self
            .log
            .releases
            .iter()
            .map(|record| (record.bookmark.release_id(), turn(record.stage).or(Some(usize::MAX))))
            .collect();
        let changed = self.log.changed_releases().map(|(record, _)| record.bookmark.release_id());
        let mut parts: BTreeMap<_, Vec<&Change>> =
            changed.map(|release| ((stages[&release], Some(release)), Vec::new())).collect();
        let mut current = None;
        for change in changes {
            current = turn(change.stage).or(current);
            let release = change.item.release.as_deref().cloned();
            let stage = release.as_ref().and_then(|release| *stages.get(release)?).or(current);
            parts.entry((stage, release)).or_default().push(change);
        }
        parts.into_iter().rev().map(|((_, release), changes)| (release, changes)).collect()
    }

    fn resolver(&self) -> Resolver<'_> {
        let mut resolver = Resolver::new(self.session, &Input::default(), Role::Apply);
        resolver.keeps_rollback_hooks = true;
        resolver
    }

    /// A stage that the run has not changed has nothing to take back.
    async fn rollback_hooks(&self) -> Result<Vec<Item>, Fatal> {
        let changed = self.log.changed_stages();
        let due = self.hooks.iter().filter(|(stage, _)| changed.contains(stage)).map(|(_, hook)| hook.clone());
        Ok(self.resolver().resolve(due.collect()).await?.items)
    }
}

/// Puts the phases of an undo in order. No I/O.
struct UndoBuilder<'a> {
    plan: Plan,
    facts: &'a Facts,
    terms: Terms,
    /// What has been put back without a wait.
    unawaited: Vec<Item>,
    /// What the run created, stage by stage from the last.
    made: Vec<Vec<Item>>,
    /// What ends the releases' revisions once all is back.
    closing: Vec<Work>,
}

impl UndoBuilder<'_> {
    fn add_cleanup(&mut self, made: Vec<Item>) {
        if !made.is_empty() {
            self.plan.push(None, Work::Cleanup(Box::new(Cleanup { made })));
        }
    }

    fn begin_release(&mut self, back: Return, terms: &Terms) -> Result<(), Fatal> {
        if let Some(listed) = back.unlisted {
            self.plan.push_release(None, ReleaseWork::Join(listed));
        }
        let before = Steps::of_hooks(&back.hooks, Moment::PreRollback, terms.clone())?;
        self.plan.push_steps(None, Steps { revision: Some(back.revising), ..before });
        self.closing.push(Work::Steps(Box::new(Steps::of_hooks(&back.hooks, Moment::PostRollback, terms.clone())?)));
        self.closing.push(Work::Release(Box::new(ReleaseWork::Conclude(back.rendered))));
        Ok(())
    }

    fn add_stage(&mut self, reversal: Reversal, terms: Terms, wait: bool) -> Result<(), Fatal> {
        let Reversal { restored, former, in_the_way, left, adopted, warnings } = reversal;
        // What has to stay is known before anything is deleted, since it may need some of that.
        self.plan.push_steps(None, Steps { kept: left, terms: self.terms.clone(), ..Steps::default() });
        self.add_cleanup(in_the_way);
        let steps = Steps { warnings, ..Steps::unread(restored, wait, terms)? };
        let restored = steps.items.iter().filter(|_| !wait).map(|item| Item {
            role: Role::Observe,
            reported: false,
            ..item.clone()
        });
        self.unawaited.extend(restored);
        self.plan.push_steps(None, build::decided(steps, self.facts, &HashSet::new()));
        if !adopted.is_empty() {
            self.plan.push(None, Work::Inventory(InventoryWork::Dismiss(adopted)));
        }
        self.made.push(former);
        Ok(())
    }

    /// Waits until everything is ready, and then deletes what the run made.
    fn finish(mut self, hooks: &[Item]) -> Result<Plan, Fatal> {
        self.plan.push_steps(None, Steps::unread(std::mem::take(&mut self.unawaited), true, self.terms.clone())?);
        std::mem::take(&mut self.made).into_iter().for_each(|made| self.add_cleanup(made));
        for work in self.closing {
            self.plan.push(None, work);
        }
        self.plan.push_steps(None, Steps::of_hooks(hooks, Moment::PostRollback, self.terms)?);
        self.plan.push(None, Work::Verify);
        Ok(self.plan)
    }
}

impl Cleanup {
    /// `left` is what the undo has had to leave so far.
    pub async fn survey(
        self,
        session: &Session,
        set: Option<&Set>,
        left: &[(Item, Why)],
        readings: &Readings,
    ) -> Result<Steps, Fatal> {
        let mut deletion = Deletion::new(session, Intent::Undo, set);
        left.iter().for_each(|(item, _)| deletion.scope.keep(item));
        let homes = set.into_iter().flat_map(|set| set.members.all()).map(|(id, _)| id.namespace);
        let search = UserSearch {
            session,
            staying: left.iter().map(|(item, _)| item).collect(),
            subject: self.made[0].id.clone(),
            near: homes.chain(self.made.iter().map(|item| item.id.namespace.clone())).collect(),
            gone: HashSet::new(),
            holders: Holders::Running,
            rollouts: HashMap::new(),
        };
        let mut inspected = Survey::inspect(session, readings, deletion, self.made).await?;
        if let Err(why) = search.spare_used(&mut inspected).await {
            session.events.warn(format!("cannot see what is still in use: {}", why.message));
            let doubted = inspected.at_stake().filter(|item| can_be_used(&item.id));
            inspected.learn_users(doubted.map(|item| (item.id.clone(), "perhaps a Pod".into())).collect());
        }
        Steps::of_survey(inspected.finish().await, true, Terms::of(session, Lifecycle::Undo, set))
    }
}
