//! The plan of `ordered-delete`: the stages in reverse, each between its delete hooks.

mod batches;
pub mod remains;

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::join_all;

use self::batches::Batch;
use super::release::Uninstall;
use super::{InventoryWork, Plan, Planned, ReleaseWork, Steps, Work};
use crate::cluster::store::{begin_reading, read_all};
use crate::cluster::{Backoff, patience};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::{Keep, Marks, Moment};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::removal::{Deletion, Inspector, Readings, Survey};
use crate::rules::deletion::{Intent, Scope};
use crate::rules::membership;
use crate::session::Session;
use crate::source::Input;
use crate::source::desired::Label;
use crate::write::Terms;

pub struct Deleter<'a> {
    pub session: &'a Session,
    pub set: Option<&'a Set>,
    pub wait: bool,
}

impl Deleter<'_> {
    pub async fn plan(&self, input: &mut Input) -> Result<Planned, Fatal> {
        let session = self.session;
        let batches = batches::gather(session, input, self.set).await?;
        let readings = Readings::new(&session.api);
        let mut surveys = self.survey_all(&batches, &readings).await?;
        session.events.warn_all(surveys.iter_mut().flat_map(|survey| std::mem::take(&mut survey.notices)));
        if batches.iter().all(|batch| batch.resolved.items.is_empty() && batch.resolved.unserved.is_empty()) {
            session.events.note("nothing to delete");
        }
        let uninstalled = batches.iter().filter(|batch| !batch.keep).flat_map(|batch| &batch.release);
        let unmanaged = Vec::from_iter(uninstalled.flat_map(|release| release.remains.clone()));
        let mut plan = Plan::default();
        // What members have made is written down while they are there to show it.
        let made = surveys.iter().flat_map(|survey| survey.deletion.scope.own.iter().cloned()).collect();
        self.add_inventory(&mut plan, None, InventoryWork::Note { members: Vec::new(), made });
        let labels = Vec::from_iter(batches.iter().map(|batch| batch.label.clone()));
        for (at, batch) in batches.into_iter().enumerate() {
            let mut survey = surveys.remove(0);
            surveys.iter_mut().for_each(|later| survey.take_unlisted_from(later));
            let follows = |later: &Option<Label>| {
                later.as_ref().zip(labels[at].as_ref()).is_none_or(|(later, own)| later.after.contains(&own.index))
            };
            let (wait, is_last) = (self.wait || labels[at + 1..].iter().any(follows), surveys.is_empty());
            match &labels[at] {
                Some(label) => {
                    let mut stage = Plan::default();
                    self.add_batch(&mut stage, batch, survey, wait, is_last)?;
                    plan.add_stage(label, stage);
                }
                None => self.add_batch(&mut plan, batch, survey, wait, is_last)?,
            }
        }
        if !unmanaged.is_empty() {
            plan.push_release(None, ReleaseWork::Remains(unmanaged));
        }
        Ok(Planned { plan, readings })
    }

    /// The steps for shared objects that the other sets have left to this one meanwhile.
    pub async fn plan_left_to_us(&self, items: Vec<Item>) -> Result<Planned, Fatal> {
        let batch = Batch::of(items);
        let mut backoff = Backoff::default();
        loop {
            let readings = Readings::new(&self.session.api);
            let survey = self.survey(&batch, &[], &Scope::default(), &readings).await?;
            // Their records go just after they have let go.
            if survey.kept.iter().all(|(_, why)| why.reason != Reason::Shared) || !backoff.again(patience::CACHES).await
            {
                let mut plan = Plan::default();
                plan.push_steps(None, Steps::of_survey(survey, self.wait, self.terms())?);
                return Ok(Planned { plan, readings });
            }
        }
    }

    fn terms(&self) -> Terms {
        Terms::of(self.session, Lifecycle::Remove, self.set)
    }

    fn add_inventory(&self, plan: &mut Plan, label: Option<&Label>, work: InventoryWork) {
        if self.set.is_some() {
            plan.push(label, Work::Inventory(work));
        }
    }

    /// An earlier stage can hold the Namespace of a later stage's kept object, and the other way round.
    async fn survey_all(&self, batches: &[Batch], readings: &Readings) -> Result<Vec<Survey>, Fatal> {
        let mut known = Scope::default();
        known.listed.extend(batches.iter().flat_map(|batch| &batch.release).map(|release| release.id().clone()));
        known.staying.extend(batches.iter().flat_map(|batch| batch.spared.clone()));
        batches.iter().flat_map(|batch| &batch.kept).for_each(|(item, _)| known.keep(item));
        begin_reading(&readings.store, batches.iter().flat_map(|batch| &batch.resolved.items));
        loop {
            let staying = known.staying.len();
            let mut surveys = Vec::new();
            for batch in batches {
                let survey = self.survey(batch, &surveys, &known, readings).await?;
                survey.kept.iter().for_each(|(item, _)| known.keep(item));
                if let Some(release) = batch.release.as_ref().filter(|_| batch.keep) {
                    known.staying.insert(release.id().clone());
                }
                surveys.push(survey);
            }
            if batches.len() <= 1 || known.staying.len() == staying {
                return Ok(surveys);
            }
        }
    }

    /// Pairs each item with its live object, and sorts out those that stay. `earlier` stages go first.
    async fn survey(
        &self,
        batch: &Batch,
        earlier: &[Survey],
        known: &Scope,
        readings: &Readings,
    ) -> Result<Survey, Fatal> {
        let session = self.session;
        let mut seen = HashSet::new();
        let items =
            Vec::from_iter(batch.resolved.items.iter().filter(|item| !item.is_delete_hook() && seen.insert(&item.id)));
        let mut deletion =
            Deletion::new(session, if self.set.is_some() { Intent::Member } else { Intent::Named }, self.set);
        deletion.scope.learn_from(known);
        deletion.scope.listed.extend(earlier.iter().flat_map(Survey::existing).map(|item| item.id.clone()));
        let going = earlier.iter().flat_map(Survey::existing).filter(|item| item.reported).chain(items.iter().copied());
        deletion.scope.own.extend(going.filter(|_| self.set.is_some()).filter_map(|item| item.uid.clone()));
        // Who owns data is asked beside the objects themselves, which saves a round trip.
        let inspector = Inspector::new(session, readings, &deletion);
        let mut namespaces = HashSet::new();
        let one_each = items.iter().filter(|item| !batch.keep && namespaces.insert(&item.id.namespace));
        let owners = join_all(one_each.map(|item| inspector.owned_data(deletion.intent, item)));
        let (lives, _) = tokio::join!(read_all(&readings.store, items.iter().copied(), false), owners);
        let doomed = items.into_iter().zip(lives?).map(|(item, live)| {
            let item =
                Item { role: Role::Remove, is_in_kept_stage: item.is_in_kept_stage || batch.keep, ..item.clone() };
            let live = live.map(|live| self.set.map_or(live.clone(), |set| set.as_moved(live)));
            let Some(live) = live.filter(|live| item.uid.as_deref().is_none_or(|uid| uid == live.uid())) else {
                return Item { was: item.uid.clone(), uid: None, ..item };
            };
            let own = if item.origin.is_some() { (*item.marks).clone() } else { Marks::read_live(&live) };
            let marks = Rc::new(Marks { keep: item.marks.keep.or(Keep::read(&live)), ..own });
            Item { uid: Some(live.uid().into()), body: live, marks, ..item }
        });
        let mut survey = Survey::inspect(session, readings, deletion, doomed.collect()).await?.finish().await;
        survey.kept.extend(batch.kept.iter().cloned());
        Ok(survey)
    }

    fn add_batch(
        &self,
        plan: &mut Plan,
        batch: Batch,
        mut survey: Survey,
        wait: bool,
        is_last: bool,
    ) -> Result<(), Fatal> {
        let label = batch.label.as_ref();
        let removal = |survey: Survey, wait: bool| Steps::of_survey(survey, wait, self.terms());
        let mut opening = Steps { unserved: batch.resolved.unserved.clone(), ..Steps::default() };
        let (uninstall, mut leaving) =
            if batch.keep { (None, batch.release.map(|kept| kept.release)) } else { (batch.release, None) };
        opening.notes.extend(leaving.iter().map(|release| {
            format!("the Helm release {} in namespace {} stays installed", release.id().name, release.id().namespace)
        }));
        leaving = leaving.or(batch.leaving).filter(|_| self.set.is_some());
        if label.is_some() || !opening.is_empty() {
            plan.push(label, Work::Steps(Box::new(opening)));
        }
        // What stays for another set's sake is looked at again by the next run.
        let for_good = || survey.kept.iter().filter(|(_, why)| why.reason != Reason::Shared);

        let note = InventoryWork::Note {
            members: for_good().map(|(item, _)| item.id.clone()).collect(),

            made: HashSet::new(),
        };
        self.add_inventory(plan, label, note);
        if let Some(release) = leaving {
            plan.push_release(label, ReleaseWork::Leave(release));
        }

        // With nothing left to delete, the hooks have had their turn.
        let has_work = survey.existing().any(|item| !item.is_hook());
        let hooks = Vec::from_iter(batch.resolved.items.into_iter().filter(|item| has_work && item.is_delete_hook()));
        let post_hooks = match &uninstall {
            Some(uninstall) => uninstall.hooks(Moment::PostDelete, &self.terms())?,
            None => Steps::of_hooks(&hooks, Moment::PostDelete, self.terms())?,
        };
        let home = self.set.map(|set| ObjectId::of_namespace(&set.parent.namespace));
        let needed: HashSet<_> = post_hooks
            .items
            .iter()
            .flat_map(Item::namespace_and_crd)
            .chain(home)
            .chain(uninstall.iter().map(|release| ObjectId::of_namespace(&release.id().namespace)))
            .collect();
        let last = survey.split_off(|item| needed.contains(&item.id));
        let is_shared = |(item, _): &mut (Item, Why)| {
            item.id.is_namespace_or_crd()
                && self.set.is_some_and(|set| !membership::other_sets(&item.body, &set.id).is_empty())
        };
        let shared = Vec::from_iter(survey.kept.extract_if(.., is_shared));

        plan.push_steps(label, Steps::of_hooks(&hooks, Moment::PreDelete, self.terms())?);
        if let Some(uninstall) = &uninstall {
            uninstall.open(plan, label, &self.terms())?;
        }
        plan.push_steps(label, removal(survey, wait || !last.doomed.is_empty() || !post_hooks.is_empty())?);
        plan.push_steps(label, post_hooks);
        if let Some(Uninstall { release, .. }) = uninstall {
            plan.push_release(label, ReleaseWork::Purge { release, is_prune: false });
        }
        if !shared.is_empty() {
            self.add_inventory(plan, label, InventoryWork::Share(shared));
        }
        if is_last {
            self.add_inventory(
                plan,
                label,
                InventoryWork::Close { last: last.doomed.iter().map(|item| item.id.clone()).collect() },
            );
        }
        plan.push_steps(label, removal(last, wait)?);
        Ok(())
    }
}
