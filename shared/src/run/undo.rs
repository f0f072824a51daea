//! `--rollback-on-failure`: takes back what a failed run did.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;

use crate::execute::workers::Restorer;
use crate::execute::{self, Execution, return_owners};
use crate::model::error::Fatal;
use crate::model::event::{self, Event};
use crate::model::json::Json;
use crate::model::marks::is_rollback_hook;
use crate::model::stop::Cause;
use crate::model::text::bullets;
use crate::plan::undo::{FIRST_INSTALL, Undo, Undoer};
use crate::plan::{Change, Log, Planner};
use crate::rules::fields;
use crate::session::{DeleteSettings, Session, Settings};
use crate::source::manifest::Document;
use crate::source::stages::Stage;

/// The input's rollback hooks, each with the place of its stage.
pub(super) fn hooks(stages: &[Stage]) -> Vec<(usize, Document)> {
    let all =
        stages.iter().enumerate().flat_map(|(at, stage)| stage.documents().iter().map(move |document| (at, document)));
    all.filter(|(_, document)| is_rollback_hook(&document.body)).map(|(at, hook)| (at, hook.clone())).collect()
}

/// Undoes a run that has failed, if that was asked for. Returns whether it is undone.
pub(super) async fn after_failure(
    planner: &Planner<'_>,
    log: &Log,
    hooks: &[(usize, Document)],
    outcome: &Result<(), Fatal>,
) -> bool {
    let Planner { session, settings, set, .. } = *planner;
    let atomic = settings.undo.is_none().then(|| of_atomic_releases(log));
    let is_whole = atomic.as_ref().is_none_or(|part| part.changed_stages() == log.changed_stages());
    let log = atomic.as_ref().unwrap_or(log);
    let has_written = log.has_begun && (log.changed_releases().next().is_some() || log.writes().next().is_some());
    let has_failed =
        (outcome.is_err() || !session.is_going_well()) && !matches!(session.stop.cause(), Some(Cause::Signal(_)));
    if !has_written || !has_failed {
        return false;
    }
    let timeout = settings.undo.unwrap_or(session.settings.timeout);
    if let Err(fatal) = outcome {
        session.events.error(&fatal.message);
    }
    let follow_up = session.follow_up(undo_settings(&session.settings, timeout));
    if !log.is_upgrade {
        session.events.error(format!("nothing is rolled back: {FIRST_INSTALL}"));
        return false;
    }
    let execution = Execution::new(&follow_up, set);
    let undoer = Undoer { session: &follow_up, set, log, hooks };
    let ending = undo(&execution, &undoer).await.unwrap_or_else(|fatal| {
        session.events.error(fatal.message);
        Some(event::Undo::Failed)
    });
    if let Some(ending) = ending {
        hand_back(&follow_up, log, &execution.log.take()).await;
        session.events.emit(Event::Undone(ending));
    }
    is_whole && ending == Some(event::Undo::Done)
}

/// The part of a log that is about failed releases whose own args ask for an undo.
fn of_atomic_releases(log: &Log) -> Log {
    let failed =
        log.changed_releases().filter(|(record, change)| change.options.rollback_on_failure && !record.is_concluded);
    let releases = Vec::from_iter(failed.map(|(record, _)| record.clone()));
    let records = log
        .records
        .iter()
        .filter(|record| releases.iter().any(|release| release.stage == record.stage))
        .cloned()
        .collect();
    let is_upgrade = releases.iter().flat_map(|record| &record.change).any(|change| change.earlier.is_some());
    Log { records, releases, stages: log.stages.clone(), is_upgrade, has_begun: log.has_begun, kept: Vec::new() }
}

fn undo_settings(settings: &Settings, timeout: Duration) -> Settings {
    let mut settings = Settings { timeout, deleting: DeleteSettings::default(), ..settings.clone() };
    // Whatever a person has changed since is left out beforehand.
    settings.writing.force_conflicts = true;
    // The Pods that it is there to replace are still failing.
    settings.waiting.fail_fast = false;
    settings
}

/// Returns nothing if it does not start.
async fn undo(execution: &Execution<'_>, undoer: &Undoer<'_>) -> Result<Option<event::Undo>, Fatal> {
    let session = execution.session;
    let (planned, jobs) = match session.attempt(undoer.plan()).await? {
        Undo::Planned { planned, jobs } => (planned, jobs),
        Undo::Forbidden(id) => {
            session.events.error(format!("nothing is rolled back: {id} is a point of no return, and has been written"));
            return Ok(None);
        }
    };
    session.events.emit(Event::Undoing);
    if !jobs.is_empty() {
        session.events.warn(format!("these have run, and their effects stay:{}", bullets(jobs)));
    }

    execute::change(execution, planned, &Restorer).await?;
    Ok(Some(if session.is_going_well() { event::Undo::Done } else { event::Undo::Failed }))
}

/// Gives back the fields that the run took from others. Helm's next upgrade would otherwise be in conflict with us, and
/// our next run would take for its own what a controller had filled in.
async fn hand_back(session: &Session, failed: &Log, undone: &Log) {
    let restored: HashMap<_, _> =
        undone.records.iter().filter_map(|record| Some((&record.item.id, &record.write.as_ref()?.after))).collect();
    let changes = failed.changes();
    let returns = changes.iter().map(async |Change { item, before, after, .. }| {
        let before = before.as_deref().filter(|before| before.has("metadata.managedFields"))?;
        let is_settled = match restored.get(&item.id) {
            Some(now) if fields::has_same_owners(now, before) => true,
            Some(_) => session
                .attempt(async { Ok(return_owners(&session.api, item, before, session.manager_of(item)).await?) })
                .await
                .is_ok(),
            None => after.is_none(),
        };
        (!is_settled && item.release.is_none() && fields::helm::has_fields(before)).then_some(&item.id)
    });
    let names = bullets(join_all(returns).await.into_iter().flatten());
    if !names.is_empty() {
        session
            .events
            .warn(format!("Helm has not got back its fields of these, so it may need --force-conflicts:{names}"));
    }
}
