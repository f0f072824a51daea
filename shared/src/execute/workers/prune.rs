//! The prune, when its turn has come. It may spare what the plan has doomed, and never the other way round.

use std::collections::{HashMap, HashSet};

use crate::execute::Execution;
use crate::execute::verify::Standard;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::plan::prune::{Formers, Pruning, refuse_idle_successors};
use crate::plan::review::Review;
use crate::plan::{Plan, Planned, Planner, Steps};
use crate::removal::Readings;
use crate::removal::in_use::Holders;

pub(super) fn announce(execution: &Execution<'_>) {
    if let Some(set) = execution.set {
        execution.session.events.note(format!("pruning the former members of the set {}", set.parent.name));
    }
}

pub(super) async fn at_its_turn(
    execution: &Execution<'_>,
    planner: &Planner<'_>,
    pruning: Pruning,
) -> Result<Steps, Fatal> {
    let session = execution.session;
    let Pruning { mut listed, selector, lifecycle, planned, .. } = pruning;
    let Some(set) = execution.set else { return Ok(Steps::default()) };
    // Only now are the generated names known, and the objects of the stages that were deferred.
    listed.retain(|_, item| !item.has_generated_name());
    let applied = execution.log.borrow().records.iter().map(|record| record.item.clone()).collect::<Vec<_>>();
    listed.extend(
        applied
            .into_iter()
            .filter(|item| item.role == Role::Apply || (item.role == Role::Observe && item.reported))
            .map(|item| (item.id.clone(), item)),
    );
    let formers = Formers { session, set, selector, lifecycle, listed };

    let mut candidates = session.attempt(formers.read()).await?;
    let spared = planned.as_ref().map(|planned| spare_unplanned(&mut candidates, planned)).unwrap_or_default();
    let mut survey =
        session.attempt(formers.survey(candidates, &spared, &[], Holders::Settled, HashMap::new())).await?;
    survey.kept.extend(spared);
    let steps = Steps::of_survey(survey, planner.settings.wait, planner.terms(lifecycle))?;
    if steps.items.is_empty() {
        return Ok(steps);
    }
    if let Some(paused) = session.attempt(formers.paused_workload()).await? {
        return Err(Fatal::failed(format!("nothing was pruned: {paused} is paused and has no ready Pod")));
    }
    if planned.is_none() {
        if !planner.settings.yes {
            formers.refuse_to_halve(&Vec::from_iter(&steps.items))?;
        }
        let mut plan = Plan::default();
        plan.push_steps(None, steps.clone());
        let review = Review { shows_diff: planner.settings.diff, ..Review::plain(session, Some(set)) };
        review.admit(&mut Planned { plan, readings: Readings::new(&session.api) }).await?;
    }
    refuse_idle_successors(set, &execution.verify(Standard::Prune).await?, &steps.items)?;
    announce(execution);
    Ok(steps)
}

/// Takes out the former members that the plan does not let go, and gives each its reason.
fn spare_unplanned(candidates: &mut Vec<Item>, planned: &Steps) -> Vec<(Item, Why)> {
    let doomed: HashSet<_> = planned.items.iter().map(|item| (&item.id, &item.uid)).collect();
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
