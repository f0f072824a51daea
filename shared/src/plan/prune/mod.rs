//! Finds the former members of a set or a release, and which of them may go.

mod dropped;
mod early;
mod survey;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::timeout;

use self::dropped::Staying;
pub use self::survey::{Formers, Part, Whose, refuse_idle_successors};
use super::build::{self, Draft};
use super::facts::Facts;
use super::listing::Listing;
use super::{Action, Plan, Planner, Prune, ReleaseWork, Steps, Work};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::Marks;
use crate::model::object::ObjectId;
use crate::model::workload::template;
use crate::removal::Survey;
use crate::removal::in_use::{Holders, Rollout};
use crate::source::desired::Desired;
use crate::write::Terms;
use crate::write::replicas::{is_autoscaler, scales};

/// A former member may be unreadable until the run has repaired something, so planning gives up on it in time.
const LONGEST_SURVEY: Duration = Duration::from_secs(30);

/// The prune of a set at the end of a run, or that of a release at the end of its stage.
#[derive(Clone)]
pub struct Pruning {
    pub whose: Whose,
    pub lifecycle: Lifecycle,
    /// The most that may go. `None` if that can be known only at its turn.
    pub planned: Option<Steps>,
    pub may_have_work: bool,
}

impl Pruning {
    pub fn unsurveyed(whose: Whose, lifecycle: Lifecycle) -> Self {
        Self { whose, lifecycle, planned: None, may_have_work: true }
    }
}

pub struct Pruner<'a> {
    planner: &'a Planner<'a>,
    set: &'a Set,
    formers: Formers<'a>,
    /// The releases that the set keeps although no stage has them.
    spared: Vec<ObjectId>,
    /// What is done about the dropped releases that stay installed.
    staying: Staying,
    /// Those that are left for the end. `None` if they cannot be known yet.
    late: Option<Vec<Item>>,
    /// Those that go before or among the applies.
    early: Vec<Item>,
}

pub fn formers<'a>(planner: &Planner<'a>, whose: Whose, lifecycle: Lifecycle) -> Formers<'a> {
    let listed = planner.listing.borrow().items().map(|(id, item)| (id.clone(), item.clone())).collect();
    Formers { session: planner.session, set: planner.set, whose, lifecycle, listed }
}

/// Finds out what the prunes of the plan's releases may delete. Returns what is to be done once they have.
pub async fn survey_releases(planner: &Planner<'_>, plan: &mut Plan, facts: &Facts) -> Result<Vec<Work>, Fatal> {
    let (rollouts, mut doomed) = (rollouts(plan), Vec::new());
    let prunes = plan
        .foreseen_mut()
        .into_iter()
        .filter_map(|work| if let Work::Prune(pruning) = work { Some(pruning) } else { None });
    let surveys = prunes.map(async |pruning| {
        let formers = formers(planner, pruning.whose.clone(), pruning.lifecycle);
        let survey = async { formers.survey(formers.read().await?, &[], &[], Holders::All, rollouts.clone()).await };
        let survey = in_time(planner, Box::pin(survey)).await?;
        pruning.planned = survey
            .map(|survey| Steps::of_survey(survey, planner.settings.wait, planner.terms(pruning.lifecycle)))
            .transpose()?;
        Ok::<_, Fatal>(pruning.planned.iter().flat_map(|steps| steps.items.clone()).collect::<Vec<Item>>())
    });
    doomed.extend(try_join_all(surveys).await?.into_iter().flatten());
    if doomed.is_empty() {
        return Ok(Vec::new());
    }
    let unscaled = unscaled(plan, &Vec::from_iter(&doomed), facts)?.into_iter().filter(|steps| !steps.is_empty());
    Ok(unscaled.map(|steps| Work::Steps(Box::new(steps))).collect())
}

/// Gives up on a reading that a review would wait for.
async fn in_time<T>(
    planner: &Planner<'_>,
    reading: impl Future<Output = Result<T, Fatal>>,
) -> Result<Option<T>, Fatal> {
    if planner.is_reviewed() || planner.settings.prune == Prune::First {
        return reading.await.map(Some);
    }
    let patience = LONGEST_SURVEY.min(planner.session.deadline.time_left() / 4);
    // What keeps a prune from starting now may be gone when its turn comes.
    Ok(timeout(patience, reading).await.ok().and_then(Result::ok))
}

impl<'a> Pruner<'a> {
    pub fn new(planner: &'a Planner<'a>, set: &'a Set, desired: &Desired) -> Self {
        let part = Part { selector: planner.resolver.selector.clone(), stages: desired.chosen.clone() };
        let formers = formers(planner, Whose::Set(part, Vec::new()), desired.lifecycle);
        let spared = desired.spared_releases.clone();
        Self { planner, set, formers, spared, staying: Staying::default(), late: None, early: Vec::new() }
    }

    /// Whether the stages lack a member that one of them has applied.
    pub fn has_dropped_members(&self, drafts: &[Draft]) -> bool {
        let Whose::Set(part, _) = &self.formers.whose else { return false };
        let named = HashSet::<&ObjectId>::from_iter(drafts.iter().flat_map(Draft::items).map(|item| &item.id));
        self.set.members.all().iter().any(|(id, member)| part.may_have(member) && !named.contains(id))
    }

    /// Reads the former members, and returns those that go before or among the applies.
    pub async fn find_formers(
        &mut self,
        drafts: &[Draft],
        listing: &mut Listing,
        is_unlocked: bool,
    ) -> Result<Option<Survey>, Fatal> {
        self.formers.listed = listing.items().map(|(id, item)| (id.clone(), item.clone())).collect();
        if let Whose::Set(part, dropped) = &mut self.formers.whose
            && part.is_whole()
        {
            let mut listed = self.set.releases.all();
            listed.retain(|release| !listing.has_release(&release.id()) && !self.spared.contains(&release.id()));
            (*dropped, self.staying) =
                Box::pin(dropped::sort_out(self.planner.session, self.set, listed, self.formers.lifecycle)).await?;
            listing.dropped = dropped.iter().map(|release| release.id().clone()).collect();
        }
        // A chart that has not been rendered may adopt members, and without the lock another run may add some.
        if (self.formers.may_exist() && !listing.is_complete() && !self.planner.is_reviewed())
            || (is_unlocked && !self.planner.is_reviewed())
        {
            return Ok(None);
        }
        self.late = in_time(self.planner, self.formers.read()).await?;
        let (Some(late), [Draft::Objects(stage, resolved)]) = (&self.late, drafts) else { return Ok(None) };
        let is_only_stage = stage.label.name.is_none() && stage.label.count <= 1;
        let mut candidates = early::choose(late, &resolved.items, self.planner.settings.prune == Prune::First);
        candidates.retain(|item| item.release.is_none());
        if !is_only_stage || candidates.is_empty() || self.formers.paused_workload().await?.is_some() {
            return Ok(None);
        }
        // What must stay for now is looked at again at the end.
        let survey = self.formers.survey(candidates, &[], &[], Holders::All, HashMap::new()).await?;
        self.early = Vec::from_iter(survey.doomed.iter().filter(|item| item.reported).cloned());
        let going: HashSet<_> = self.early.iter().map(|item| &item.id).collect();
        self.late.iter_mut().for_each(|late| late.retain(|item| !going.contains(&item.id)));
        Ok(Some(survey))
    }

    /// Whether the prune at the end has anything to look at.
    pub fn may_have_work(&self) -> bool {
        self.late.as_ref().map_or_else(
            || self.formers.may_exist(),
            |late| !late.is_empty() || !self.formers.whose.dropped().is_empty(),
        )
    }

    pub async fn add_to(mut self, plan: &mut Plan, facts: &Facts) -> Result<(), Fatal> {
        let may_have_work = self.may_have_work();
        let survey = match self.late.take() {
            Some(late) => {
                in_time(self.planner, self.formers.survey(late, &[], &self.early, Holders::All, rollouts(plan))).await?
            }
            None => None,
        };
        let doomed = Vec::from_iter(self.early.iter().chain(survey.iter().flat_map(|survey| &survey.doomed)));
        if !self.planner.settings.yes {
            self.formers.refuse_to_halve(&doomed)?;
        }
        let unscaled = unscaled(plan, &doomed, facts)?;
        let terms = self.planner.terms(self.formers.lifecycle);
        let planned = survey.map(|survey| Steps::of_survey(survey, self.planner.settings.wait, terms)).transpose()?;
        let Formers { whose, lifecycle, .. } = self.formers;
        plan.push(None, Work::Prune(Box::new(Pruning { whose, lifecycle, planned, may_have_work })));
        plan.push_steps(None, Steps { notes: self.staying.notes, ..Steps::default() });
        self.staying.leaving.into_iter().for_each(|release| plan.push_release(None, ReleaseWork::Leave(release)));
        unscaled.into_iter().for_each(|steps| plan.push_steps(None, steps));
        Ok(())
    }
}

/// The workloads whose Pods a plan replaces.
fn rollouts(plan: &Plan) -> HashMap<ObjectId, Rollout> {
    let rollout = |(item, entry): (&Item, &super::Entry)| {
        let before = entry.before.as_ref().filter(|_| template(&item.id, &item.body).is_some())?;
        let after = entry.forecast.after.as_ref().unwrap_or(before);
        let rollout = match entry.forecast.action {
            _ if item.is_hook() => Rollout::Replacement,
            Action::Replace(_) => Rollout::Replacement,
            _ if template(&item.id, before) == template(&item.id, after) => return None,
            _ => {
                Rollout::Update { history_limit: after.at("spec.revisionHistoryLimit").as_u64().unwrap_or(10) as usize }
            }
        };
        Some((item.id.clone(), rollout))
    };
    plan.entries().filter_map(rollout).collect()
}

/// Once its autoscaler is pruned, a workload gets the replicas of its manifest. It has its result only then.
fn unscaled(plan: &mut Plan, doomed: &[&Item], facts: &Facts) -> Result<Vec<Steps>, Fatal> {
    let autoscalers = Vec::from_iter(doomed.iter().filter(|item| is_autoscaler(&item.id)));
    let is_unscaled = |item: &&mut Item| {
        let differs = |live: &Rc<Value>| {
            item.body.has("spec.replicas") && live.at("spec.replicas") != item.body.at("spec.replicas")
        };
        item.role == Role::Apply
            && autoscalers.iter().any(|autoscaler| scales(&autoscaler.body, &item.id))
            && facts.live(&item.id).is_some_and(differs)
    };
    let mut all = Vec::new();
    for steps in plan.own_steps_mut() {
        let again = steps.items.iter_mut().filter(is_unscaled).map(|item| {
            // An unchanged release writes nothing, but these are its replicas again.
            let marks = Rc::new(Marks {
                create_only: item.marks.create_only && item.release.is_none(),
                ..(*item.marks).clone()
            });
            Item { reported: std::mem::take(&mut item.reported), marks, ..item.clone() }
        });
        let terms = Terms { takes_replicas: true, ..steps.terms.clone() };
        let mut again = build::decided(Steps::unread(again.collect(), true, terms)?, facts, &HashSet::new());
        for entry in &mut again.entries {
            entry.proof = super::Proof::Provisional { until: "its autoscaler is pruned".into(), needs: Vec::new() };
        }
        all.push(again);
    }
    Ok(all)
}
