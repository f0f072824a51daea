//! Finds a set's former members, and which of them may go.

mod early;
mod survey;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

pub use self::survey::{Formers, refuse_idle_successors};
use super::build::{self, Draft};
use super::facts::Facts;
use super::{Action, Plan, Planner, Prune, Steps, Work};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::workload::template;
use crate::removal::Survey;
use crate::removal::in_use::{Holders, Rollout};
use crate::source::desired::{DesiredStage, Objects};
use crate::source::resolve::{Resolver, rough_id};
use crate::write::Terms;
use crate::write::replicas::{is_autoscaler, scales};

/// A former member may be unreadable until the run has repaired something, so planning gives up on it in time.
const LONGEST_SURVEY: Duration = Duration::from_secs(30);

/// The prune at the end of a run.
#[derive(Clone)]
pub struct Pruning {
    /// Everything that the input names, applied or not.
    pub listed: HashMap<ObjectId, Item>,
    pub selector: Option<Selector>,
    pub lifecycle: Lifecycle,
    /// The most that may go. `None` if that can be known only at its turn.
    pub planned: Option<Steps>,
    pub may_have_work: bool,
}

pub struct Pruner<'a> {
    planner: &'a Planner<'a>,
    formers: Formers<'a>,
    /// Those that are left for the end. `None` if they cannot be known yet.
    late: Option<Vec<Item>>,
    /// Those that go before or among the applies.
    early: Vec<Item>,
}

impl<'a> Pruner<'a> {
    pub fn new(planner: &'a Planner<'a>, set: &'a Set, lifecycle: Lifecycle) -> Self {
        let selector = planner.resolver.selector.clone();
        let formers = Formers { session: planner.session, set, selector, lifecycle, listed: HashMap::new() };
        Self { planner, formers, late: None, early: Vec::new() }
    }

    /// Notes that the input has these, so that they are not pruned.
    pub fn list<'i>(&mut self, items: impl IntoIterator<Item = &'i Item>) {
        self.formers.listed.extend(items.into_iter().map(|item| (item.id.clone(), item.clone())));
    }

    pub async fn list_drafts(&mut self, drafts: &[Draft], resolver: &Resolver<'_>) -> Result<(), Fatal> {
        for draft in drafts {
            let stages: &[DesiredStage] = if let Draft::Deferred(stages) = draft { stages } else { &[] };
            // A version that is not served yet is listed under one that is.
            for document in stages.iter().flat_map(DesiredStage::documents) {
                let id = rough_id(document, &resolver.namespace);
                if let Some(resource) = resolver.any_version(&id).await? {
                    self.list(&[Item::named(resource.clone(), resource.id(&id.namespace, &id.name))]);
                }
            }
            if let Draft::Objects(_, resolved) = draft {
                self.list(&resolved.bystanders);
            }
            self.list(draft.items().iter().filter(|item| item.role != Role::Remove));
        }
        Ok(())
    }

    /// Gives up on a reading that a review would wait for.
    async fn in_time<T>(&self, reading: impl Future<Output = Result<T, Fatal>>) -> Result<Option<T>, Fatal> {
        if self.planner.is_reviewed() || self.planner.settings.prune == Prune::First {
            return reading.await.map(Some);
        }
        let patience = LONGEST_SURVEY.min(self.planner.session.deadline.time_left() / 4);
        // What keeps a prune from starting now may be gone when its turn comes.
        Ok(timeout(patience, reading).await.ok().and_then(Result::ok))
    }

    /// Reads the former members, and returns those that go before or among the applies.
    pub async fn find_formers(&mut self, drafts: &[Draft], is_unlocked: bool) -> Result<Option<Survey>, Fatal> {
        // A chart that has not been rendered may adopt members, and without the lock another run may add some.
        let is_opaque = |draft: &Draft| match draft {
            Draft::Deferred(stages) => stages.iter().any(|stage| matches!(stage.objects, Objects::Chart(_))),
            draft => matches!(draft, Draft::Chart(_, _, None)),
        };
        let has_candidates = self.formers.may_exist();
        if (has_candidates && drafts.iter().any(is_opaque)) || (is_unlocked && !self.planner.is_reviewed()) {
            return Ok(None);
        }
        self.late = self.in_time(self.formers.read()).await?;
        let (Some(late), [Draft::Objects(stage, resolved), rest @ ..]) = (&self.late, drafts) else { return Ok(None) };
        let is_only_stage = stage.label.name.is_none() && stage.label.count <= 1 && rest.len() <= 1;
        let candidates = early::choose(late, &resolved.items, self.planner.settings.prune == Prune::First);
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
        self.late.as_ref().map_or_else(|| self.formers.may_exist(), |late| !late.is_empty())
    }

    pub async fn add_to(mut self, plan: &mut Plan, facts: &Facts) -> Result<(), Fatal> {
        let may_have_work = self.may_have_work();
        let survey = match self.late.take() {
            Some(late) => {
                self.in_time(self.formers.survey(late, &[], &self.early, Holders::All, rollouts(plan))).await?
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
        let Formers { listed, selector, lifecycle, .. } = self.formers;
        plan.push(None, Work::Prune(Box::new(Pruning { listed, selector, lifecycle, planned, may_have_work })));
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
    for steps in plan.steps_mut().filter(|steps| steps.chart.is_none()) {
        let again = steps
            .items
            .iter_mut()
            .filter(is_unscaled)
            .map(|item| Item { reported: std::mem::take(&mut item.reported), ..item.clone() });
        let terms = Terms { takes_replicas: true, ..steps.terms.clone() };
        let mut again = build::decided(Steps::unread(again.collect(), true, terms)?, facts, &HashSet::new());
        for entry in &mut again.entries {
            entry.proof = super::Proof::Provisional { until: "its autoscaler is pruned".into(), needs: Vec::new() };
        }
        all.push(again);
    }
    Ok(all)
}
