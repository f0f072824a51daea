//! The one way to set a change going.

use super::{Engine, Ledger, Progress};
use crate::change::{Change, Earlier};
use crate::model::error::{Fatal, Why};
use crate::model::event::{Event, ObjectResult, Outcome};
use crate::model::item::Role;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::deletion::Intent;
use crate::session::Session;

/// Carries a change out, or in a dry run prints it. Either way, every item gets its result.
pub async fn launch(change: &Change<'_>) -> Result<Ledger, Fatal> {
    let (session, engine) = (change.session, Engine::new(change));
    let is_giving_up = matches!(change.inspector.removal.intent, Intent::Member | Intent::Prune | Intent::Undo);
    for (item, why) in &change.kept {
        if item.reported {
            report(session, &item.id, &item.resource.api_version(), item.uid.clone(), Outcome::Kept, Some(why.clone()));
        } else {
            session.events.note(format!("keeping {}: {}", item.id, why.message));
        }
        if let Some(set) = change.set.filter(|_| is_giving_up && !session.settings.dry_run) {
            session.attempt(async { Ok(set.leave_to_others(item).await?) }).await?;
        }
    }
    change.notices.iter().for_each(|notice| session.events.warn(notice));
    session.events.emit(Event::Expecting(change.items.iter().filter(|item| item.reported).count()));
    if change.items.is_empty() {
        return Ok(engine.ledger());
    }
    if session.settings.dry_run {
        let earlier = Earlier::default();
        session.attempt(async { Ok(futures::join!(change.validate(&earlier), engine.warn_of_held_back())) }).await?;
        engine.preview();
    } else if let Some(culprit) = change.refused().map(|item| item.id.clone()).or(change.refused_elsewhere.take()) {
        engine.conclude_refusals();
        let why = stopped_by(&culprit);
        session.events.error(&why.message);
        (0..change.items.len()).for_each(|at| engine.conclude(at, Outcome::Skipped, Some(why.clone())));
    } else {
        engine.note_deletions_by_helm();
        engine.execute().await;
        if session.failed.get() {
            session.stop.resume_after_failure();
            engine.remove_hooks_after_failure().await;
        }
    }
    let ledger = engine.ledger();
    // A member stays recorded until it is gone, so that a later run still waits for it.
    for entry in ledger.entries.iter().filter(|entry| entry.item.role == Role::Remove && entry.is_gone) {
        change.journal.end(&entry.item.id).await;
        change.set.into_iter().for_each(|set| set.forget(&entry.item.id));
    }
    Ok(ledger)
}

/// Why nothing is done once preflight has refused an object.
pub fn stopped_by(culprit: &ObjectId) -> Why {
    Why::new(Reason::PreflightFailed, format!("nothing is deleted or changed, because {culprit} was refused"))
}

/// For a change that will not get its turn: says what the server has refused of it.
pub fn report_refusals(change: &Change<'_>) {
    Engine::new(change).conclude_refusals();
}

/// The result of an object that needs no step.
pub fn report(
    session: &Session,
    id: &ObjectId,
    api_version: &str,
    uid: Option<String>,
    outcome: Outcome,
    why: Option<Why>,
) {
    let (id, api_version, dry_run) = (id.clone(), api_version.to_owned(), session.settings.dry_run);
    session.events.emit(Event::Expecting(1));
    session.events.emit(Event::Result(ObjectResult { id, api_version, uid, outcome, action: None, why, dry_run }));
}

impl Engine<'_> {
    fn conclude_refusals(&self) {
        for (at, (_, decision)) in self.change.decisions().enumerate() {
            if let Some(failure) = decision.refusal() {
                self.conclude_refusal(at, failure);
            }
        }
    }

    /// What Helm has just uninstalled counts as deleted by this run.
    fn note_deletions_by_helm(&self) {
        for (at, item) in self.items.iter().enumerate().filter(|_| self.change.follows_uninstall) {
            self.advance(at, if item.uid.is_some() { Progress::Deleting } else { Progress::Absent });
        }
    }
}
