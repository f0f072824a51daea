//! `ordered-rollback`: an apply whose input is an earlier revision of the set.

use std::rc::Rc;

use super::Run;
use crate::change::outline::{Entry, Verb};
use crate::change::rollback::Rollback;
use crate::change::{ApplySettings, Planner};
use crate::execute::report;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::model::loss::{Loss, Weight};
use crate::model::text::bullets;
use crate::session::Session;
use crate::source::Input;

pub(in crate::commands) async fn run(
    session: &Session,
    settings: &ApplySettings,
    to: Option<u64>,
    input: Input,
) -> Result<(), Fatal> {
    let set = Set::new(session.api.clone(), input.applyset.as_deref().unwrap_or_default());
    let mut run = Run::new(Planner::new(session, settings, &input, Some(&set)), Default::default());
    run.chronicle.set = Some(set.clone());
    let outcome = run.roll_back(&set, to).await;
    run.close_set(&set, &outcome, false).await;
    run.with_true_exit(outcome)
}

impl Run<'_> {
    async fn roll_back(&mut self, set: &Rc<Set>, to: Option<u64>) -> Result<(), Fatal> {
        let session = self.session;
        if session.settings.allow_data_loss {
            return Err(Fatal::input("a rollback never deletes data, so it does not take --allow-data-loss"));
        }
        if self.planner.settings.restart_on_change || !self.planner.settings.images.is_empty() {
            return Err(Fatal::input(
                "a rollback applies what is stored, so it takes neither --image nor --restart-on-change",
            ));
        }
        session.attempt(set.acquire(session, false)).await?;
        if set.members().is_empty() && set.history().newest().is_none() {
            let (name, namespace) = (&set.parent.name, &set.parent.namespace);
            return Err(Fatal::failed(format!("there is no set {name} in namespace {namespace}")));
        }
        let rollback = session.attempt(Rollback::decide(session, set, to)).await?;
        self.question = vec![announce(session, set, &rollback)?];

        let Rollback { target, snapshot, mut stages, aside, .. } = rollback;
        stages.retain(|stage| !stage.documents().is_empty());
        self.planner.has_more = stages.len() > 1;
        self.planner.list(aside.iter().map(|(item, ..)| item));
        (self.stage_count, self.stages, self.is_upgrade) = (stages.len(), stages.into(), true);
        self.chronicle.rollback = Some((target, snapshot));
        if session.prompt.is_some() {
            // The run itself adds what it prunes and replaces.
            let entries = Box::pin(self.outline(None, None, false)).await?.entries;
            self.question.extend(entries.iter().filter_map(restoration));
        }
        if self.stages.is_empty() {
            session.confirm(&std::mem::take(&mut self.question)).await?;
        }
        self.story(None, None).await?;
        for (item, outcome, why) in aside {
            if let (Outcome::Failed, Some(why)) = (outcome, &why) {
                session.events.error(format!("{}: {}", item.id, why.message));
                session.failed.set(true);
            }
            report(session, &item.id, &item.resource.api_version(), item.uid, outcome, why);
        }
        Ok(())
    }
}

fn restoration(entry: &Entry) -> Option<Loss> {
    let loss = Loss::of_object(entry.verb.word(), &entry.id);
    match entry.verb {
        Verb::Prune | Verb::Replace => None,
        _ if entry.restarts_pods => Some(loss.because("restarts its Pods")),
        _ => Some(loss),
    }
}

/// Says what a rollback cannot take back, and returns what to ask on a terminal.
fn announce(session: &Session, set: &Set, rollback: &Rollback) -> Result<Loss, Fatal> {
    let (Rollback { target, since, snapshot, .. }, events) = (rollback, &session.events);
    let goal = format!("the set {} to revision {}, of {}", set.parent.name, target.number, target.time);
    let mut question = goal.clone();
    for (revision, object) in since.iter().filter_map(|it| Some((it.number, it.point_of_no_return.as_ref()?))) {
        let mark = format!("a point of no return: revision {revision} wrote {object}");
        if session.prompt.is_none() && !session.settings.yes && !session.settings.dry_run {
            return Err(Fatal::failed(format!(
                "the rollback would cross {mark}\nIf that is safe, run again with --yes."
            )));
        }
        events.warn(format!("this crosses {mark}"));
        question += &format!(", across {mark}");
    }
    events.note(format!("rolling back {goal}"));
    let jobs =
        bullets(since.iter().rev().flat_map(|it| it.jobs.iter().map(|job| format!("{job} (revision {})", it.number))));
    if !jobs.is_empty() {
        events.warn(format!("these have run since, and their effects stay:{jobs}"));
    }
    if since.iter().any(|it| it.is_inferred) {
        events.warn("a release of the plugins that keeps no history has run since; its Jobs are not known");
    }
    for release in &snapshot.releases {
        events.warn(format!("the Helm release {release} is no member of the set, and stays; use helm rollback"));
    }
    Ok(Loss { verb: "roll back", kind: "set".into(), subject: question, weight: Weight::Whole })
}
