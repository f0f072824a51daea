//! Enters a run in its set's history. A run that changes nothing makes no request here.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::Run;
use super::shelving::Shelved;
use crate::change::Change;
use crate::inventory::history::{self, Ending, Fault, History, Revision, Snapshot};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::stop::Cause;
use crate::rules::restore;
use crate::session::Session;

/// How long the history may hold up the exit once time is up.
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// How many Jobs a revision names.
const JOBS: usize = 20;

#[derive(Default)]
pub(super) struct Chronicle {
    pub set: Option<Rc<Set>>,
    /// The revision that the run goes back to, and its manifests.
    pub rollback: Option<(Revision, Snapshot)>,
    /// Once the run has a revision: the record's UID, and the task that signs and stores the revision.
    opened: Option<(String, JoinHandle<()>)>,
    shelving: Option<JoinHandle<Shelved>>,
}

fn edit_newest(set: &Set, edit: impl FnOnce(&mut Revision)) {
    set.edit_history(|history| history.revisions.last_mut().map(edit));
}

/// Notes what a later rollback must know of the items that are written.
fn note_effects<'i>(revision: &mut Revision, written: impl Iterator<Item = &'i Item>) {
    for item in written {
        if item.marks.point_of_no_return {
            revision.point_of_no_return.get_or_insert_with(|| item.id.to_string());
        }
        if restore::runs_once(&item.id, &item.body) && revision.jobs.len() < JOBS {
            revision.jobs.push(item.id.to_string());
        }
    }
}

/// Notes the objects that exist and are about to join. No rollback goes to before the first revision.
fn note_adoptions(set: &Set, change: &Change<'_>) {
    for (item, decision) in change.decisions().filter(|(it, _)| it.role == Role::Apply && !it.is_hook()) {
        let is_member = decision.before.as_ref().map(|live| set.has_marked(live));
        set.edit_history(|history| match is_member {
            Some(false) if history.revisions.len() > 1 => history.adopted.insert(item.id.clone()),
            None => history.adopted.remove(&item.id),
            Some(_) => false,
        });
    }
}

async fn in_time<T>(session: &Session, work: impl Future<Output = T>) -> Option<T> {
    let too_late = async {
        session.stop.time_up().await;
        sleep(GRACE).await;
    };
    tokio::select! {
        output = work => Some(output),
        () = too_late => None,
    }
}

impl Run<'_> {
    /// Lists the run as running while its first writes are under way, so that a killed one is not forgotten.
    pub(super) async fn open_revision(&mut self, change: &Change<'_>) {
        let was_open = self.chronicle.opened.is_some();
        let Some(set) = self.chronicle.set.clone() else { return };
        let to_write =
            change.decisions().filter(|(it, decision)| it.role == Role::Apply && (decision.writes() || it.is_hook()));
        let to_write: Vec<_> = to_write.map(|(item, _)| item).collect();
        let is_final = to_write.iter().any(|item| item.marks.point_of_no_return);
        if !(was_open || ((change.changes_anything() || is_final) && self.add_revision(&set).await)) {
            return;
        }
        edit_newest(&set, |revision| note_effects(revision, to_write.iter().copied()));
        note_adoptions(&set, change);
        // That must be on record before it is true. A failure to store it shows again at the next write.
        if is_final {
            drop(self.session.attempt(async { Ok(set.save().await?) }).await);
        }
    }

    async fn add_revision(&mut self, set: &Rc<Set>) -> bool {
        let Some(uid) = in_time(self.session, set.held_uid()).await.flatten() else { return false };
        let (history, name) = (set.history(), &set.parent.name);
        if let Err(problem) = history.check() {
            let is_damaged = history.fault == Some(Fault::Damaged);
            let follow_up = if is_damaged { "it begins anew" } else { "this run is not recorded" };
            self.session.events.warn(format!("the history of the set {name} {problem}: {follow_up}"));
            if !is_damaged {
                return false;
            }
            set.edit_history(|history| *history = History::default());
        }
        let rollback_to = self.chronicle.rollback.as_ref().map(|(target, _)| target.number);
        let message = self.planner.settings.history.message.clone();
        let revision = Revision { message, commit: history::commit(), rollback_to, ..Revision::default() };
        set.edit_history(|history| history.add(revision));
        let (set, api) = (set.clone(), self.session.api.clone());
        let signing = spawn_local(async move {
            let (user, _) = tokio::join!(history::user(&api), set.save());
            edit_newest(&set, |revision| revision.user = user.unwrap_or_default());
        });
        self.chronicle.opened = Some((uid, signing));
        true
    }

    fn ending(&self, outcome: &Result<(), Fatal>, is_undone: bool) -> Ending {
        let session = self.session;
        match session.stop.cause() {
            Some(Cause::Signal(_)) => Ending::Interrupted,
            _ if is_undone => Ending::RolledBack,
            _ if outcome.is_err() || !session.is_going_well() => Ending::Failed,
            _ if session.settings.wait => Ending::Ready,
            _ => Ending::Applied,
        }
    }

    fn counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        let entries = self.ledgers.iter().flat_map(|ledger| &ledger.entries);
        for action in entries.filter(|it| it.item.reported && !it.item.is_hook()).filter_map(|it| it.action) {
            let action = if self.session.settings.restores { action.as_restoration() } else { action };
            *counts.entry(action.word().to_owned()).or_default() += 1;
        }
        counts
    }

    fn may_have_changed(&self) -> bool {
        self.trail.has_changes() || (self.chronicle.opened.is_some() && self.trail.deeds().next().is_some())
    }

    /// The earlier state that the run leaves the set in, as far as that shows without comparing manifests.
    fn evident_state(&self, earlier: &History, ending: Ending) -> Option<u64> {
        // Such a run was on its way to another state, even if it has changed nothing yet.
        let is_cut_short = !ending.is_good()
            && (self.chronicle.opened.is_some() || !self.stages.is_empty() || !self.trail.hooks.is_empty());
        match (&self.chronicle.rollback, ending) {
            (Some((target, _)), _) if ending.is_good() => Some(target.state),
            (_, Ending::RolledBack) => earlier.newest().map(|it| it.state),
            _ => earlier.newest().filter(|_| !self.may_have_changed() && !is_cut_short).map(|it| it.state),
        }
    }

    /// Stores the manifests while the run is verified, in the hope that it ends well.
    pub(super) fn shelve_ahead(&mut self) {
        if let (Some(set), Some((uid, _))) = (&self.chronicle.set, &self.chronicle.opened)
            && self.trail.has_changes()
        {
            self.chronicle.shelving = Some(spawn_local(self.shelve(set, Ending::Ready, None, uid.clone(), false)));
        }
    }

    async fn shelved(&mut self, set: &Rc<Set>, ending: Ending, evident_state: Option<u64>, uid: String) -> Shelved {
        let ahead = OptionFuture::from(self.chronicle.shelving.take()).await;
        match ahead {
            Some(Ok(shelved)) if ending.is_good() => shelved,
            _ => self.shelve(set, ending, evident_state, uid, ahead.is_some()).await,
        }
    }

    /// Ends the run's revision, if it has earned one, and gives up the set.
    pub(super) async fn close_set(&mut self, set: &Rc<Set>, outcome: &Result<(), Fatal>, is_undone: bool) {
        let ending = self.ending(outcome, is_undone);
        if ending.is_good() {
            set.note_success();
        }
        let has_run = self.writes() && (self.has_changed || ending.is_good());
        // Without the lock, the list that we hold may lack another run's revision, whose Secrets would look needless.
        let is_ours = has_run && in_time(self.session, set.is_ours()).await == Some(true);
        let listed = if is_ours { Box::pin(self.close_revision(set, ending)).await } else { Vec::new() };
        let (storage, history) = (set.storage(), set.history());
        drop(tokio::join!(set.release(), timeout(GRACE, storage.sweep(listed, &history))));
    }

    /// Returns the Secrets of the history, if some may have become needless.
    async fn close_revision(&mut self, set: &Rc<Set>, ending: Ending) -> Vec<serde_json::Value> {
        let (session, storage, mut earlier) = (self.session, set.storage(), set.history());
        earlier.revisions.pop_if(|_| self.chronicle.opened.is_some());
        let is_final = self.trail.written().any(|item| item.marks.point_of_no_return);
        let is_due = self.may_have_changed() || is_final || earlier.is_news(ending);
        let evident_state = self.evident_state(&earlier, ending);
        if is_due && self.chronicle.opened.is_none() {
            self.add_revision(set).await;
        }
        let limit = self.planner.settings.history.limit.filter(|limit| earlier.limit != Some(*limit));
        set.edit_history(|history| history.limit = limit.or(history.limit));
        let Some((uid, mut signing)) = self.chronicle.opened.take() else {
            set.edit_history(History::trim);
            let may_have_too_many = limit.is_some() && earlier.fault.is_none();
            return if may_have_too_many {
                in_time(session, storage.list()).await.unwrap_or_default()
            } else {
                Vec::new()
            };
        };
        if !is_due {
            // What looked like a change has proved to be none.
            in_time(session, &mut signing).await;
            signing.abort();
            set.edit_history(|history| history.revisions.pop());
            return Vec::new();
        }

        let number = set.history().newest().map_or(0, |it| it.number);
        let all =
            in_time(session, async { tokio::join!(self.shelved(set, ending, evident_state, uid), &mut signing).0 })
                .await;
        signing.abort();
        let too_late =
            || Shelved { stored: ending.is_good().then(|| Err("the time is up".into())), ..Shelved::default() };
        let Shelved { stored, listed, repeated } = all.unwrap_or_else(too_late);
        let state = repeated.or(evident_state);
        if let Some(Err(problem)) = &stored {
            session.events.warn(format!(
                "revision {number} cannot be rolled back to, as its manifests could not be stored: {problem}\n\
                 To keep no manifests, give --history=0."
            ));
        }
        let counts = self.counts();
        edit_newest(set, |revision| {
            (revision.outcome, revision.counts, revision.place) = (ending, counts, stored.and_then(Result::ok));
            (revision.state, revision.point_of_no_return, revision.jobs) = (state.unwrap_or(number), None, Vec::new());
            note_effects(revision, self.trail.written());
        });
        let members: HashSet<_> = set.members().into_iter().map(|(id, _)| id).collect();
        set.edit_history(|history| history.adopted.retain(|id| members.contains(id)));
        set.edit_history(History::trim);
        listed
    }
}
