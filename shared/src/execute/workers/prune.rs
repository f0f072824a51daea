//! The prune, when its turn has come. It may spare what the plan has doomed, and never the other way round.

use std::collections::{HashMap, HashSet};

use crate::execute::Execution;
use crate::execute::verify::Standard;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Moment;
use crate::model::reason::Reason;
use crate::plan::prune::{Pruning, Whose, formers, refuse_idle_successors};
use crate::plan::release::ReleaseWork;
use crate::plan::review::Review;
use crate::plan::{Action, Entry, Plan, Planned, Planner, Steps};
use crate::removal::Readings;
use crate::removal::in_use::Holders;

pub(super) fn announce(execution: &Execution<'_>, whose: &Whose) {
    match (whose, execution.set) {
        (Whose::Release(id, _), _) => {
            execution.session.events.note(format!("pruning what the Helm release {} has dropped", id.name))
        }
        (_, Some(set)) => {
            execution.session.events.note(format!("pruning the former members of the set {}", set.parent.name))
        }
        _ => {}
    }
}

/// Returns phases that follow one another.
pub(super) async fn at_its_turn(
    execution: &Execution<'_>,
    planner: &Planner<'_>,
    pruning: Pruning,
) -> Result<Plan, Fatal> {
    let session = execution.session;
    let Pruning { whose, lifecycle, planned, .. } = pruning;
    let mut formers = formers(planner, whose, lifecycle);
    let listed = &mut formers.listed;
    // Only now are the generated names known, and the objects of the stages that were deferred.
    listed.retain(|_, item| !item.has_generated_name());
    let applied = execution.log.borrow().records.iter().map(|record| record.item.clone()).collect::<Vec<_>>();
    listed.extend(
        applied
            .into_iter()
            .filter(|item| item.role == Role::Apply || (item.role == Role::Observe && item.reported))
            .map(|item| (item.id.clone(), item)),
    );

    let mut candidates = session.attempt(formers.read()).await?;
    let spared = planned.as_ref().map(|planned| spare_unplanned(&mut candidates, planned)).unwrap_or_default();
    let mut survey =
        session.attempt(formers.survey(candidates, &spared, &[], Holders::Settled, HashMap::new())).await?;
    survey.kept.extend(spared);
    let (dropped, terms) = (formers.whose.dropped(), planner.terms(lifecycle));
    let mut plan = Plan::default();
    // A release's hooks and records need their Namespaces until the end.
    let last = survey.split_off(|item| item.id.is_namespace() && !dropped.is_empty());
    for release in dropped {
        release.open(&mut plan, None, &terms)?;
    }
    plan.push_steps(None, Steps::of_survey(survey, planner.settings.wait || !dropped.is_empty(), terms.clone())?);
    for release in dropped {
        plan.push_steps(None, release.hooks(Moment::PostDelete, &terms)?);
        plan.push_release(None, ReleaseWork::Purge { release: release.release.clone(), is_prune: true });
    }
    plan.push_steps(None, Steps::of_survey(last, planner.settings.wait, terms)?);
    let doomed = Vec::from_iter(plan.entries().map(|(item, _)| item).filter(|item| item.role == Role::Remove).cloned());
    if doomed.is_empty() && dropped.iter().all(|release| release.release.records.newest().is_none()) {
        return Ok(plan);
    }
    if let Some(paused) = session.attempt(formers.paused_workload()).await? {
        return Err(Fatal::failed(format!("nothing was pruned: {paused} is paused and has no ready Pod")));
    }
    if planned.is_none() {
        if !planner.settings.yes {
            formers.refuse_to_halve(&Vec::from_iter(&doomed))?;
        }

        let review = Review { shows_diff: planner.settings.diff, ..Review::plain(session, execution.set) };
        review.admit(&mut Planned { plan: plan.clone(), readings: Readings::new(&session.api) }).await?;
    }
    let idle = execution.verify(Standard::Prune).await?;
    refuse_idle_successors(execution.set, &execution.log.borrow(), &idle, &doomed)?;
    announce(execution, &formers.whose);
    Ok(plan)
}

/// Takes out the former members that the plan does not let go, and gives each its reason.
fn spare_unplanned(candidates: &mut Vec<Item>, planned: &Steps) -> Vec<(Item, Why)> {
    let is_unreviewed =
        |entry: &Entry| matches!(&entry.action, Action::Keep(why) if why.reason == Reason::NotConfirmed);
    let doomed: HashSet<_> =
        planned.entries().filter(|(_, entry)| !is_unreviewed(entry)).map(|(item, _)| (&item.id, &item.uid)).collect();
    let reasons: HashMap<_, _> = planned.kept.iter().map(|(item, why)| (&item.id, why)).collect();
    let with_reason = |item: Item| {
        let unplanned =
            || Why::new(Reason::NotConfirmed, "its prune was not part of the plan; the next run will look at it");
        let why = reasons.get(&item.id).map_or_else(unplanned, |&why| why.clone());
        (item, why)
    };
    // What is on its way out already is only waited for.
    candidates
        .extract_if(.., |item| !doomed.contains(&(&item.id, &item.uid)) && !item.body.is_terminating())
        .map(with_reason)
        .collect()
}
