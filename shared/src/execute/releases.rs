//! Keeps Helm's records in line with what a run does to a release.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::time::timeout;

use super::Execution;
use crate::cluster::{Request, patience};
use crate::helm::{Bookmark, NewRevision, Options, Pending, Records, Release, masked_notes};
use crate::inventory::set::{ListedRelease, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::event::Outcome;
use crate::model::item::Role;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::plan::delete::remains;
use crate::plan::release::ReleaseWork;
use crate::plan::{ReleaseChange, ReleaseRecord};
use crate::rules::restore;
use crate::session::Session;
use crate::source::chart::Rendered;

/// How long marking the revisions as failed may hold up the exit. The next run clears what is left.
const LAST_WORD: Duration = Duration::from_secs(5);

pub(super) async fn work(execution: &Execution<'_>, stage: Option<usize>, work: ReleaseWork) -> Result<(), Fatal> {
    let Execution { session, set, .. } = *execution;
    let work = async {
        if let Some(set) = set {
            set.confirm_lock().await?;
        }
        match (work, set) {
            (ReleaseWork::Join(listed), Some(set)) => {
                // An undo brings a release back outside any stage.
                let all = || set.releases.all().iter().map(ListedRelease::id).collect();
                set.releases
                    .expect(listed, &execution.stage.as_ref().map_or_else(all, |label| label.after_releases.clone()));
                Ok(set.save().await?)
            }
            (ReleaseWork::Conclude(rendered), _) => conclude(execution, stage, &rendered).await,
            (ReleaseWork::Withdraw(id, number), _) => withdraw(session, set, &id, number).await,
            (ReleaseWork::BeginUninstall(release), _) => {
                execution.log.borrow_mut().has_begun = true;
                let pending = Pending::begin_uninstall(session, &release).await?;
                execution.pending.borrow_mut().extend(pending);
                Ok(())
            }
            (ReleaseWork::Purge { release, is_prune }, _) => purge(execution, &release, is_prune).await,
            (ReleaseWork::Leave(release), Some(set)) => leave(session, set, &release.records).await,
            (ReleaseWork::Remains(items), _) => {
                let known = execution.known.borrow().clone();
                remains::report(session, items, &known).await
            }
            (ReleaseWork::Join(_) | ReleaseWork::Leave(_), None) => Ok(()),
        }
    };
    session.attempt(Box::pin(work)).await
}

fn change_of(release: &Release, options: Options) -> ReleaseChange {
    ReleaseChange {
        earlier: release.last_good().cloned(),
        was_sound: release.deployed().is_some(),
        options,
        unlisted: None,
    }
}

/// Creates a revision's record, which keeps helm and other runs away from the release.
pub(super) async fn begin(execution: &Execution<'_>, stage: Option<usize>, new: &NewRevision) -> Result<(), Fatal> {
    let id = new.release.id();
    let history = execution.set.map(Set::history).unwrap_or_default();
    let needed = Vec::from_iter(
        history.bookmarks().filter(|bookmark| bookmark.release_id() == *id).map(|bookmark| bookmark.revision),
    );
    if let Some(set) = execution.set {
        set.confirm_lock().await?;
    }
    let pending = Pending::begin(execution.session, new, &needed).await?;
    execution
        .session
        .events
        .emit(Event::Revision { number: pending.content.number(), of: format!("Helm release {}", id.name) });
    let (bookmark, change) = (Bookmark::of(id, &pending.content), change_of(&new.release, new.options.clone()));
    if let Some(set) = execution.set {
        // The record has the leftovers from here on.
        set.releases.edit(id, |listed| {
            (listed.first_deployed, listed.leftovers) = (bookmark.first_deployed.clone(), Vec::new())
        });
    }
    let mut log = execution.log.borrow_mut();
    log.has_begun = true;
    log.releases.push(ReleaseRecord { stage, bookmark, repeats: None, change: Some(change), is_concluded: false });
    execution.pending.borrow_mut().push(pending);
    Ok(())
}

/// A revision that is being ended. Unless that succeeds, it goes back to those that a failed run abandons.
struct Ending<'a> {
    all: &'a RefCell<Vec<Pending>>,
    pending: Option<Pending>,
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.all.borrow_mut().extend(self.pending.take());
    }
}

fn take<'a>(pending: &'a RefCell<Vec<Pending>>, id: &ObjectId) -> Ending<'a> {
    let taken = pending.borrow_mut().extract_if(.., |pending| pending.release.id() == id).next();
    Ending { all: pending, pending: taken }
}

fn note_hooks(execution: &Execution<'_>, pending: &mut Pending, has_succeeded: bool) {
    let log = execution.log.borrow();
    let id = pending.release.id().clone();
    let hooks = Vec::from_iter(log.records.iter().filter(|record| {
        record.item.is_hook() && record.item.release.as_deref() == Some(&id) && record.write.is_some()
    }));
    pending.note_hooks(|kind, name| {
        let record = hooks.iter().find(|record| record.item.id.kind == kind && record.item.id.name == name)?;
        // After a failure, the log does not tell a Job that has succeeded from one that has not.
        (has_succeeded || !restore::runs_once(&record.item.id, &record.item.body)).then_some(true)
    });
}

async fn conclude(execution: &Execution<'_>, stage: Option<usize>, rendered: &Rendered) -> Result<(), Fatal> {
    let (Execution { session, set, .. }, id) = (execution, rendered.id());
    let mut ending = take(&execution.pending, id);
    let Some(pending) = &mut ending.pending else {
        let (Some(deployed), Some(record)) = (rendered.release.deployed(), rendered.release.records.newest()) else {
            return Ok(());
        };
        if let Some(set) = set.filter(|set| !record.is_in_set(&set.id)) {
            record.mark_member(&session.api, &set.id, true).await?;
        }
        let bookmark = Bookmark::of(id, deployed);
        execution.log.borrow_mut().releases.push(ReleaseRecord {
            stage,
            bookmark,
            repeats: None,
            change: None,
            is_concluded: true,
        });
        return Ok(());
    };
    note_hooks(execution, pending, true);
    pending.succeed().await?;
    let number = pending.content.number();
    ending.pending = None;
    if let Some(record) =
        execution.log.borrow_mut().releases.iter_mut().rfind(|record| record.bookmark.release_id() == *id)
    {
        (record.is_concluded, record.repeats) = (true, rendered.repeats());
    }
    session.events.note(match rendered.rollback_to {
        Some(earlier) => {
            format!("the Helm release {} is back at its revision {earlier}, as revision {number}", id.name)
        }
        None => format!("the Helm release {} is at revision {number}", id.name),
    });
    if rendered.rollback_to.is_none() && !rendered.options.hide_notes {
        show_notes(session, rendered).await;
    }
    Ok(())
}

async fn show_notes(session: &Session, rendered: &Rendered) {
    let notes = masked_notes(&rendered.revision);
    if notes.is_empty() {
        return;
    }
    if rendered.may_quote_secrets {
        let secrets = built_in("Secret");
        let request = Request::list(&secrets, &rendered.id().namespace)
            .query("fieldSelector", "type!=helm.sh/release.v1,type!=kubectl-lifecycle/history");
        let Ok(listed) = session.api.list(&secrets, &request.patience(Some(patience::PREVIEW))).await else {
            return session
                .events
                .note(format!("its notes may quote a Secret; to see them: helm get notes {}", rendered.id().name));
        };
        listed.iter().for_each(|secret| session.events.secrets().learn(secret));
    }
    session.events.note(format!("notes of the Helm release {}:\n{notes}", rendered.id().name));
}

async fn withdraw(session: &Session, set: Option<&Set>, id: &ObjectId, number: u64) -> Result<(), Fatal> {
    let records = Records::read(&session.api, id).await?;
    let (own, others): (Vec<_>, Vec<_>) = records.all.iter().partition(|record| record.number() == number);
    try_join_all(own.iter().map(|record| session.api.delete_own(&record.0))).await?;
    if let Some(set) = set.filter(|_| others.is_empty()) {
        set.releases.forget(id);
    }
    Ok(())
}

async fn leave(session: &Session, set: &Set, records: &Records) -> Result<(), Fatal> {
    // A `helm rollback` would bring an earlier record's label back.
    let marked = records.all.iter().filter(|record| record.is_in_set(&set.id));
    try_join_all(marked.map(|record| record.mark_member(&session.api, &set.id, false))).await?;
    set.releases.forget(&records.id);
    Ok(())
}

async fn purge(execution: &Execution<'_>, release: &Rc<Release>, is_prune: bool) -> Result<(), Fatal> {
    let (Execution { session, set, .. }, id) = (execution, release.id());
    if let Some(set) = set.filter(|_| is_prune) {
        let history = set.history();
        let needed = Vec::from_iter(history.bookmarks().filter(|bookmark| bookmark.release_id() == *id));
        needed.iter().for_each(|bookmark| set.releases.note_archive(bookmark.archive_id(&set.id)));
        let listed = set.releases.get(id);
        set.releases.edit(id, |listed| listed.leftovers = leftovers(execution, id));
        set.save().await?;
        try_join_all(needed.iter().map(|bookmark| bookmark.archive(&session.api, &release.records, &set.id))).await?;
        if let Some(newest) = release.present.last() {
            let options =
                Options { no_hooks: listed.as_ref().is_some_and(|listed| listed.no_hooks), ..Options::default() };
            let change = Some(ReleaseChange { unlisted: listed, was_sound: true, ..change_of(release, options) });
            let bookmark = Bookmark::of(id, newest);
            execution.log.borrow_mut().releases.push(ReleaseRecord {
                stage: None,
                bookmark,
                repeats: None,
                change,
                is_concluded: true,
            });
        }
    }
    let mut ending = take(&execution.pending, id);
    if let Some(pending) = &mut ending.pending {
        pending.purge().await?;
        session.events.note(format!("the Helm release {} is uninstalled", id.name));
    }
    ending.pending = None;
    if let Some(set) =
        set.filter(|set| !is_prune || set.releases.get(id).is_some_and(|listed| listed.leftovers.is_empty()))
    {
        set.releases.forget(id);
    }
    Ok(())
}

/// The objects of a release that a prune has had to keep, and that a later one may delete.
fn leftovers(execution: &Execution<'_>, id: &ObjectId) -> Vec<ObjectId> {
    let log = execution.log.borrow();
    let at_their_turn =
        log.records.iter().filter(|record| record.item.role == Role::Remove && record.outcome == Some(Outcome::Kept));
    let surveyed = log.kept.iter().filter(|(_, why)| why.reason != Reason::KeepMark).map(|(item, _)| item);
    let own =
        surveyed.chain(at_their_turn.map(|record| &record.item)).filter(|item| item.release.as_deref() == Some(id));
    own.map(|item| item.id.clone()).collect()
}

/// Marks the revisions that a failed run has begun, so that neither helm nor the next run finds them pending.
pub(super) async fn abandon(execution: &Execution<'_>) {
    let session = execution.session;
    let description = match session.stop.cause() {
        Some(Cause::Signal(_)) => "Interrupted",
        Some(Cause::Deadline) => "Timed out",
        _ => "Failed",
    };
    let endings = execution.pending.take().into_iter().map(async |mut pending| {
        let name = pending.release.id().name.clone();
        note_hooks(execution, &mut pending, false);
        let problem = match timeout(LAST_WORD, pending.fail(description)).await {
            Ok(Ok(())) => return,
            Ok(Err(fatal)) => fatal.message,
            Err(_) => "the cluster does not answer".into(),
        };
        session.events.warn(format!("the Helm release {name} is left pending ({problem}); the next run will free it"));
    });
    join_all(endings).await;
}
