//! `ordered-rollback`: an apply of what an earlier revision of the set holds.

use crate::plan::{InventoryWork, Work};
use std::rc::Rc;

use super::{apply, with_true_exit};
use crate::execute::revision::{Goal, Recorder};
use crate::execute::workers::Applier;
use crate::execute::{Execution, report};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::model::item::Item;
use crate::model::loss::{Loss, Weight};
use crate::model::text::bullets;
use crate::plan::diff::{Verb, summary};
use crate::plan::review::Review;
use crate::plan::rollback::Rollback;
use crate::plan::{ApplySettings, Log, Planner};
use crate::removal::Readings;
use crate::session::Session;
use crate::source::Input;

pub async fn run(session: &Session, settings: &ApplySettings, name: &str, to: Option<u64>) -> Result<(), Fatal> {
    let set = Set::new(session.api.clone(), name);
    let mut rollback = match session.attempt(choose(session, &set, to)).await {
        Ok(rollback) => rollback,
        Err(fatal) => {
            set.release().await;
            return with_true_exit(&Log::default(), Err(fatal));
        }
    };
    let goal = Goal::Revision(Box::new(rollback.target.clone()), rollback.snapshot.clone());
    let recorder = Recorder::new(session, &set, settings, goal);
    let input = Input::default();
    let mut planner = Planner::new(session, settings, &input, Some(&set));
    planner.resolver.keeps_rollback_hooks = true;
    let execution = Execution::new(session, Some(&set));
    let outcome = async {
        let mut question = vec![announce(session, settings, &set, &rollback)?];
        let mut planned =
            session.attempt(planner.plan(rollback.desired(settings.wait), Readings::new(&session.api))).await?;
        planned.plan.push(None, Work::Inventory(InventoryWork::Dismiss(rollback.adopted.clone())));
        question.extend(summary(&planned.plan).filter_map(restoration));
        let applier = Applier::new(&planner, Some(&recorder));
        apply::carry_out(&execution, Review { question, ..Review::of(&planner) }, applier, planned).await?;
        report_aside(session, &rollback);
        Ok(())
    };
    let outcome = Box::pin(outcome).await;
    let log = execution.log.take();
    Box::pin(recorder.close(&log, &outcome, false)).await;
    with_true_exit(&log, outcome)
}

async fn choose(session: &Session, set: &Rc<Set>, to: Option<u64>) -> Result<Rollback, Fatal> {
    let parent = set.read().await?;
    let seen = set.history().revisions.pop();
    set.lock(session, parent, false).await?;
    // The deploy that this rollback follows may have failed only because that run had the lock.
    if let Some(newest) = set
        .history()
        .revisions
        .pop()
        .filter(|newest| to.is_none() && newest.outcome.is_good() && Some(newest) != seen.as_ref())
    {
        return Err(Fatal::failed(format!(
            "another run has made revision {} while this one waited for the set\nLook at kubectl ordered-history, and run again if you mean to take that back.",
            newest.number
        )));
    }
    if set.members.all().is_empty() && set.history().newest().is_none() {
        return Err(Fatal::failed(format!(
            "there is no set {} in namespace {}",
            set.parent.name, set.parent.namespace
        )));
    }
    Rollback::to(session, set, to).await
}

/// What the question says of a change. It names what is pruned and replaced in any case.
fn restoration((verb, item, restarts_pods): (Verb, &Item, bool)) -> Option<Loss> {
    let loss = Loss::of_object(verb.word(), &item.id);
    match verb {
        Verb::Prune | Verb::Replace => None,
        _ if restarts_pods => Some(loss.because("restarts its Pods")),
        _ => Some(loss),
    }
}

fn report_aside(session: &Session, rollback: &Rollback) {
    for problem in &rollback.unrestored {
        session.events.error(problem);
        session.failed.set(true);
    }
    for (item, outcome, why) in &rollback.aside {
        if let (Outcome::Failed, Some(why)) = (outcome, why) {
            session.events.error(format!("{}: {}", item.id, why.message));
            session.failed.set(true);
        }
        report(session, item, *outcome, why.clone());
    }
}

/// Says what a rollback cannot take back, and returns what to ask on a terminal.
fn announce(session: &Session, settings: &ApplySettings, set: &Set, rollback: &Rollback) -> Result<Loss, Fatal> {
    let Rollback { target, since, lost_hooks, .. } = rollback;
    let events = &session.events;
    let goal = format!("the set {} to revision {}, of {}", set.parent.name, target.number, target.time);
    let mut question = goal.clone();
    for revision in since {
        let Some(object) = &revision.point_of_no_return else { continue };
        let mark = format!("a point of no return: revision {} wrote {object}", revision.number);
        if !settings.yes && session.lacks_consent() {
            return Err(Fatal::failed(format!(
                "the rollback would cross {mark}\nIf that is safe, run again with --yes."
            )));
        }
        events.warn(format!("this crosses {mark}"));
        question += &format!(", across {mark}");
    }
    if let Some(cause) = lost_hooks {
        let loss = format!("the rollback hooks of what is being left cannot be run: {cause}");
        if !settings.yes && session.lacks_consent() {
            return Err(Fatal::failed(format!("{loss}\nTo roll back without them, run again with --yes.")));
        }
        events.warn(loss);
        question += ", without its rollback hooks";
    }
    events.note(format!("rolling back {goal}"));
    let jobs = since
        .iter()
        .rev()
        .flat_map(|revision| revision.jobs.iter().map(|job| format!("{job} (revision {})", revision.number)));
    let jobs = bullets(jobs);
    if !jobs.is_empty() {
        events.warn(format!("these have run since, and their effects stay:{jobs}"));
    }

    Ok(Loss { verb: "roll back", kind: "set".into(), subject: question, weight: Weight::Whole })
}
