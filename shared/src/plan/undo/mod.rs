//! `--rollback-on-failure`: what a failed run's log says was live before it becomes what is desired.

mod chart;
mod remedy;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::chart::Abandoned;
pub use self::chart::Deployed;
use self::remedy::Reversal;
use super::facts::Facts;
use super::observe::Observer;
use super::{Change, HelmWork, InventoryWork, Log, Plan, Planned, Steps, Work, build};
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
use crate::source::desired::{DesiredStage, Objects};
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;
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
        /// Why Helm releases have to stay as they are.
        left_releases: Vec<String>,
    },
}

pub struct Undoer<'a> {
    pub releases: Releases<'a>,
    pub set: Option<&'a Set>,
    pub log: &'a Log,
    /// The rollback hooks of the run's input, each with the place of its stage.
    pub hooks: &'a [(usize, Document)],
}

impl Undoer<'_> {
    pub async fn plan(&self) -> Result<Undo, Fatal> {
        let session = self.releases.session;
        let written =
            Vec::from_iter(self.log.writes().map(|change| change.item).filter(|item| item.role == Role::Apply));
        if let Some(item) = written.iter().find(|item| item.marks.point_of_no_return) {
            return Ok(Undo::Forbidden(item.id.clone()));
        }
        let mut jobs = Vec::from_iter(
            written.iter().filter(|item| restore::runs_once(&item.id, &item.body)).map(|item| item.id.clone()),
        );
        let mut abandoned = BTreeMap::new();
        for record in &self.log.releases {
            let newest = Abandoned::read(self.releases, &record.release, record.deployed.as_ref()).await?;
            if let Some(id) = newest.point_of_no_return(record.deployed.as_ref()) {
                return Ok(Undo::Forbidden(id.clone()));
            }
            jobs.extend(newest.jobs().cloned());
            abandoned.insert(record.stage, (record, newest));
        }

        let changes = self.log.changes();
        let readings = Readings::new(&session.api);
        let resolver = self.resolver();
        let observer = Observer { session, store: &readings.store, set: None, is_patient: true };
        let facts =
            observer.facts(&[], &Vec::from_iter(changes.iter().map(|change| &change.item)), &[], &resolver).await?;
        if let Some(why) = changes.iter().find_map(|change| facts.doubt(&change.item.id)) {
            return Err(why.clone().into());
        }
        let hooks = self.rollback_hooks().await?;
        let terms = Terms { recreate: Recreate::IfImmutable, ..Terms::of(session, Lifecycle::Undo, self.set) };
        let mut builder =
            UndoBuilder { plan: Plan::default(), facts: &facts, terms, unawaited: Vec::new(), made: Vec::new() };
        builder.plan.push_steps(None, Steps::of_hooks(&hooks, Moment::PreRollback, builder.terms.clone())?);

        let mut left_releases = Vec::new();
        let mut left = Vec::new();
        let stages = by_stage(&changes, abandoned.keys().copied());
        // What a later stage has put back may become ready only once an earlier one is back too.
        let earliest = stages.iter().rposition(|(place, changes)| {
            abandoned.contains_key(place) || !changes.iter().all(|change| change.is_creation())
        });
        for (turn, (place, changes)) in stages.into_iter().enumerate() {
            if let Some((record, newest)) = abandoned.get(&place) {
                let stays = format!("the release {} is not rolled back", record.release.release);
                match &record.deployed {
                    None => session.events.warn(format!("{stays}: {FIRST_INSTALL}")),
                    Some(deployed) => match chart::objection(session, self.set, &left, deployed, newest).await? {
                        Some((id, why)) => left_releases.push(format!(
                            "{stays}: helm would change {}, and {}",
                            id.short(),
                            why.message
                        )),
                        None => builder.add_release(&record.release, deployed, deployed.objects(session).await?),
                    },
                }
            }
            let reversal = Reversal::of(&changes, &facts, &builder.terms.manager, self.set.map(|set| set.id.as_str()));
            left.extend(reversal.left.iter().cloned());
            builder.add_stage(reversal, Some(turn) == earliest && !abandoned.contains_key(&place))?;
        }
        let plan = builder.finish(&hooks)?;
        Ok(Undo::Planned { planned: Planned { plan, readings }, jobs, left_releases })
    }

    fn resolver(&self) -> Resolver<'_> {
        let mut resolver = Resolver::new(self.releases.session, &Input::default(), Role::Apply);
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

/// The changes by stage, the last first. What the run did outside any stage counts as part of the stage before it.
fn by_stage(changes: &[Change], releases: impl Iterator<Item = Option<usize>>) -> Vec<(Option<usize>, Vec<&Change>)> {
    let mut stages: BTreeMap<Option<usize>, Vec<&Change>> = releases.map(|stage| (stage, Vec::new())).collect();
    let mut current = None;
    for change in changes {
        current = change.stage.or(current);
        stages.entry(current).or_default().push(change);
    }
    stages.into_iter().rev().collect()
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
}

impl UndoBuilder<'_> {
    fn add_cleanup(&mut self, made: Vec<Item>) {
        if !made.is_empty() {
            self.plan.push(None, Work::Cleanup(Box::new(Cleanup { made })));
        }
    }

    fn add_release(&mut self, release: &Release, deployed: &Deployed, objects: Vec<Item>) {
        // Helm may be about to remove the operator that their finalizers need.
        let resources =
            self.made.iter_mut().flat_map(|made| made.extract_if(.., |item| item.resource.is_custom())).collect();
        self.add_cleanup(resources);
        self.plan.push(
            None,
            Work::Helm(Box::new(HelmWork::Rollback { release: release.clone(), deployed: deployed.clone() })),
        );
        self.unawaited.extend(objects);
    }

    fn add_stage(
        &mut self,
        Reversal { stage, in_the_way, left, adopted, warnings }: Reversal,
        wait: bool,
    ) -> Result<(), Fatal> {
        let DesiredStage { objects: Objects::Resolved(resolved), former, manager, .. } = stage else { return Ok(()) };
        // What has to stay is known before anything is deleted, since it may need some of that.
        self.plan.push_steps(None, Steps { kept: left, terms: self.terms.clone(), ..Steps::default() });
        self.add_cleanup(in_the_way);
        let steps = Steps { warnings, ..Steps::unread(resolved.items, wait, Terms { manager, ..self.terms.clone() })? };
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
