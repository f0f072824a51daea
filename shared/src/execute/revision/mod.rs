//! Enters a run in its set's history. A run that changes nothing makes no request here.

mod manifests;
mod storing;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use self::storing::{Stored, Storer};
use crate::helm::Bookmark;
use crate::inventory::history::{self, Ending, Fault, History, Revision, Snapshot, StoredStage};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::item::{Item, Role};
use crate::model::marks::{is_rollback_hook, is_test_hook};
use crate::model::object::ObjectId;
use crate::model::stop::Cause;
use crate::plan::{ApplySettings, Change, Log, Phase, Plan, Record, Steps, Work};
use crate::rules::restore;
use crate::session::Session;
use crate::source::stages::{Content, Stage};

/// How long the history may hold up the exit once time is up.
const GRACE: Duration = Duration::from_secs(3);
/// How many Jobs a revision names.
const JOBS: usize = 20;

/// Where a run is going.
pub enum Goal {
    /// The input's stages, still without their manifests.
    Input(Snapshot),
    /// The revision that a rollback goes back to, and its manifests.
    Revision(Box<Revision>, Snapshot),
}

pub struct Recorder<'a> {
    pub session: &'a Session,
    pub set: &'a Rc<Set>,
    settings: &'a ApplySettings,
    goal: Goal,
    /// Whether the plan had anything to change.
    had_work: Cell<bool>,
    opened: RefCell<Option<Opened>>,
    stored_ahead: RefCell<Option<Stored>>,
}

/// A revision that is listed as running.
struct Opened {
    record_uid: String,
    /// Finds out who the user is, and stores the list.
    signing: JoinHandle<()>,
}

fn edit_newest(set: &Set, edit: impl FnOnce(&mut Revision)) {
    set.edit_history(|history| history.revisions.last_mut().map(edit));
}

/// Notes what a later rollback must know of the items that are written.
fn note_effects<'i>(revision: &mut Revision, written: impl Iterator<Item = &'i Item>) {
    for item in written.filter(|item| item.role == Role::Apply) {
        if item.marks.point_of_no_return {
            revision.point_of_no_return.get_or_insert_with(|| item.id.to_string());
        }
        if restore::runs_once(&item.id, &item.body) && revision.jobs.len() < JOBS {
            revision.jobs.push(item.id.to_string());
        }
    }
}

/// The members that a run has applied have succeeded. A selection from an install that has failed does not finish it.
fn note_success(set: &Set, log: &Log, is_selective: bool) {
    let applied: HashSet<_> =
        log.records.iter().filter(|record| record.item.can_join()).map(|record| &record.item.id).collect();
    let members = set.members.all();
    let is_installing = members.iter().all(|(_, member)| member.new);
    if !(is_selective && is_installing && members.iter().any(|(id, _)| !applied.contains(id))) {
        set.members.note_success(&applied);
    }
}

/// Where the set's releases are after a run. Those that it has not come by are where they last succeeded.
fn bookmarks(set: &Set, log: &Log, earlier: &History) -> Vec<Bookmark> {
    let good = earlier.revisions.iter().rfind(|revision| revision.outcome.is_good());
    let known = || log.installed().map(|record| &record.bookmark).chain(good.iter().flat_map(|good| &good.releases));
    let listed = set.releases.all().into_iter().filter(|listed| listed.leftovers.is_empty());
    listed.filter_map(|listed| known().find(|bookmark| bookmark.release_id() == listed.id()).cloned()).collect()
}

/// A release that the run has not come by may have lost its record to helm, and a good revision must be restorable.
async fn renewed(session: &Session, log: &Log, releases: Vec<Bookmark>, ending: Ending) -> Vec<Bookmark> {
    let renewals = releases.into_iter().map(async |bookmark| {
        match ending.is_good() && !log.installed().any(|record| record.bookmark == bookmark) {
            true => bookmark.renewed(&session.api).await.unwrap_or(Some(bookmark)),
            false => Some(bookmark),
        }
    });
    join_all(renewals).await.into_iter().flatten().collect()
}

fn have_same(these: &[Bookmark], those: &[Bookmark]) -> bool {
    these.len() == those.len() && these.iter().all(|bookmark| those.contains(bookmark))
}

/// The changes that a rollback may be unable to take back.
fn delicate_changes(set: &Set, log: &Log) -> BTreeSet<ObjectId> {
    let is_delicate =
        |change: &Change| change.item.is_hook() || Snapshot::withholds(&change.item.id, &set.parent.namespace);
    let updates = log.changes().into_iter().filter(|change| change.before.is_some() && change.after.is_some());
    updates.filter(is_delicate).map(|change| change.item.id).collect()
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

impl Goal {
    pub fn of_input(stages: &[Stage], home: &str) -> Self {
        let mut snapshot = Snapshot::default();
        for stage in stages {
            let hooks = |is_wanted: fn(&Value) -> bool| {
                stage
                    .documents()
                    .iter()
                    .filter(|document| is_wanted(&document.body))
                    .map(|document| Rc::new(document.body.clone()))
                    .collect()
            };
            snapshot.stages.push(StoredStage {
                name: stage.name.clone(),
                needs: stage.needs.clone(),
                keep: stage.keep,
                manifests: Vec::new(),
                rollback_hooks: hooks(is_rollback_hook),
                test_hooks: hooks(is_test_hook),
                release: if let Content::Chart(chart) = &stage.content { Some(chart.release_id(home)) } else { None },
            });
        }
        Self::Input(snapshot)
    }

    fn snapshot(&self) -> &Snapshot {
        let (Self::Input(snapshot) | Self::Revision(_, snapshot)) = self;
        snapshot
    }

    fn revision(&self) -> Option<&Revision> {
        if let Self::Revision(target, _) = self { Some(target) } else { None }
    }
}

impl<'a> Recorder<'a> {
    pub fn new(session: &'a Session, set: &'a Rc<Set>, settings: &'a ApplySettings, goal: Goal) -> Self {
        Self {
            session,
            set,
            settings,
            goal,
            had_work: Cell::default(),
            opened: RefCell::default(),
            stored_ahead: RefCell::default(),
        }
    }

    pub fn expect(&self, plan: &Plan) {
        let is_opaque = |phase: &Phase| matches!(phase.work, Work::Deferred(_));
        self.had_work.set(plan.phases.iter().any(is_opaque) || plan.steps().any(Steps::changes_anything));
    }

    fn is_open(&self) -> bool {
        self.opened.borrow().is_some()
    }

    /// Lists the run as running while its first writes are under way, so that a killed one is not forgotten.
    pub(super) async fn before_writes(&self, steps: &Steps) {
        let to_write =
            || steps.entries().filter(|(item, entry)| entry.writes() || item.is_hook()).map(|(item, _)| item);
        let is_final = to_write().any(|item| item.role == Role::Apply && item.marks.point_of_no_return);
        if !(self.is_open() || ((steps.changes_anything() || is_final) && self.open().await)) {
            return;
        }
        edit_newest(self.set, |revision| note_effects(revision, to_write()));
        // Record a point of no return before it is written. A failure to store it shows again at the next write.
        if is_final {
            drop(self.session.attempt(async { Ok(self.set.save().await?) }).await);
        }
    }

    /// Adds a revision, and returns whether it could.
    async fn open(&self) -> bool {
        let set = self.set;
        let Some(record_uid) = in_time(self.session, set.held_uid()).await.flatten() else { return false };
        // Another stage may have got here first.
        if self.is_open() {
            return true;
        }
        let history = set.history();
        if let Err(problem) = history.check() {
            let is_damaged = history.fault == Some(Fault::Damaged);
            let follow_up = if is_damaged { "it begins anew" } else { "this run is not recorded" };
            self.session.events.warn(format!("the history of the set {} {problem}: {follow_up}", set.parent.name));
            if !is_damaged {
                return false;
            }
            set.edit_history(|history| *history = History::default());
        }
        let revision = Revision {
            message: self.settings.history.message.clone(),
            commit: history::commit(),
            rollback_to: self.goal.revision().map(|target| target.number),
            ..Revision::default()
        };
        set.edit_history(|history| history.add(revision));
        let set = set.clone();
        let api = self.session.api.clone();
        let signing = spawn_local(async move {
            let (user, _) = tokio::join!(history::user(&api), set.save());
            edit_newest(&set, |revision| revision.user = user.unwrap_or_default());
        });
        self.opened.replace(Some(Opened { record_uid, signing }));
        true
    }

    /// Stores the manifests while the run is verified, in the hope that it ends well.
    pub(super) async fn store_ahead(&self, log: &Log) {
        let record_uid = self.opened.borrow().as_ref().map(|opened| opened.record_uid.clone());
        if let Some(uid) = record_uid.filter(|_| {
            log.changed_releases().next().is_some() || log.changes().iter().any(|change| change.outcome.is_some())
        }) {
            self.stored_ahead.replace(in_time(self.session, self.storer(log, &uid).store(Ending::Ready, false)).await);
        }
    }

    fn storer<'s>(&'s self, log: &'s Log, record_uid: &'s str) -> Storer<'s> {
        Storer {
            session: self.session,
            set: self.set,
            goal: &self.goal,
            limit: self.settings.history.limit,
            log,
            record_uid,
        }
    }

    fn ending(&self, outcome: &Result<(), Fatal>, is_undone: bool) -> Ending {
        match self.session.stop.cause() {
            Some(Cause::Signal(_)) => Ending::Interrupted,
            _ if is_undone => Ending::RolledBack,
            _ if outcome.is_err() || !self.session.is_going_well() => Ending::Failed,
            _ if self.settings.wait => Ending::Ready,
            _ => Ending::Applied,
        }
    }

    fn counts(&self, log: &Log) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        let changed: HashSet<_> = log.changes().into_iter().map(|change| change.item.id).collect();
        let reported = log
            .records
            .iter()
            .filter(|Record { item, .. }| item.reported && (!item.is_hook() || changed.contains(&item.id)));
        for outcome in reported.filter_map(|record| record.outcome) {
            let outcome = if self.goal.revision().is_some() { outcome.as_restoration() } else { outcome };
            *counts.entry(outcome.word().to_owned()).or_default() += 1;
        }
        counts
    }

    fn may_have_changed(&self, log: &Log) -> bool {
        log.changed_releases().next().is_some()
            || log.changes().iter().any(|change| change.outcome.is_some() || self.is_open())
    }

    /// The earlier state that the run leaves the set in, as far as that shows without comparing manifests.
    fn evident_state(&self, log: &Log, earlier: &History, ending: Ending) -> Option<u64> {
        let present = earlier.newest().map(|newest| newest.state);
        // Such a run was on its way to another state, even if it has changed nothing yet.
        let is_cut_short = !ending.is_good() && log.has_begun && (self.had_work.get() || log.writes().next().is_some());
        match self.goal.revision() {
            Some(target) if ending.is_good() => Some(target.state),
            _ if ending == Ending::RolledBack => present,
            _ => present.filter(|_| !self.may_have_changed(log) && !is_cut_short),
        }
    }

    /// Ends the run's revision, if it has earned one, and gives up the set.
    pub async fn close(&self, log: &Log, outcome: &Result<(), Fatal>, is_undone: bool) {
        let set = self.set;
        let ending = self.ending(outcome, is_undone);
        if ending.is_good() {
            note_success(set, log, self.settings.is_selective);
        }
        if !log.has_begun {
            set.members.disinherit();
        }
        // A deploy that was refused is listed, so that a rollback after it does not take the release before it down.
        let is_refused_deploy = self.goal.revision().is_none() && set.history().newest().is_some();
        let counts = log.has_begun || ending.is_good() || is_refused_deploy;
        // Without the lock, the list that we hold may lack another run's revision, whose Secrets would look needless.
        let is_ours = counts && in_time(self.session, set.is_ours()).await == Some(true);
        let listed = if is_ours { Box::pin(self.close_revision(log, ending)).await } else { Vec::new() };
        let storage = set.storage();
        let history = set.history();
        if let Some(newest) = history.newest().filter(|_| is_ours) {
            self.session.events.emit(Event::Revision { number: newest.number, of: format!("set {}", set.parent.name) });
        }
        if is_ours && history.fault.is_none() {
            set.sweep_archives(&history).await;
        }
        drop(tokio::join!(set.release(), timeout(GRACE, storage.sweep(listed, &history))));
    }

    /// Returns the Secrets of the history, if some may have become needless.
    async fn close_revision(&self, log: &Log, ending: Ending) -> Vec<Value> {
        let Self { session, set, .. } = *self;
        let mut earlier = set.history();
        earlier.revisions.pop_if(|_| self.is_open());
        let written = Vec::from_iter(log.writes().map(|change| change.item));
        let is_final = written.iter().any(|item| item.role == Role::Apply && item.marks.point_of_no_return);
        let releases = bookmarks(set, log, &earlier);
        // A release may have joined without a change, or helm may have changed it as this run would have.
        let has_other_releases = ending.is_good()
            && earlier
                .revisions
                .iter()
                .rfind(|revision| revision.outcome.is_good())
                .is_some_and(|good| !have_same(&good.releases, &releases));
        let is_due = self.may_have_changed(log) || is_final || earlier.is_news(ending) || has_other_releases;
        let evident_state =
            self.evident_state(log, &earlier, ending).filter(|_| !has_other_releases || self.goal.revision().is_some());
        if is_due && !self.is_open() {
            self.open().await;
        }
        let is_refused = !log.has_begun && !ending.is_good();
        let limit = self.settings.history.limit.filter(|limit| earlier.limit != Some(*limit) && !is_refused);
        set.edit_history(|history| history.limit = limit.or(history.limit));
        let Some(Opened { record_uid, mut signing }) = self.opened.take() else {
            set.edit_history(History::trim);
            let may_have_too_many = limit.is_some() && earlier.fault.is_none();
            return if may_have_too_many {
                in_time(session, set.storage().list()).await.flatten().unwrap_or_default()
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

        let ahead = self.stored_ahead.take();
        let storing = async {
            match ahead {
                _ if is_refused => Stored::default(),
                Some(stored) if ending.is_good() => stored,
                _ => self.storer(log, &record_uid).store(ending, ahead.is_some()).await,
            }
        };
        let renewing = renewed(session, log, releases.clone(), ending);
        let all = in_time(session, async { tokio::join!(storing, renewing, &mut signing) }).await;
        let (stored, releases) = all.map_or((None, releases), |(stored, releases, _)| (Some(stored), releases));
        signing.abort();
        let too_late = || Stored { place: ending.is_good().then(|| Err("the time is up".into())), ..Stored::default() };
        let Stored { place, listed, repeated } = stored.unwrap_or_else(too_late);
        let stages = &self.goal.snapshot().stages;
        let changed_stages =
            log.changed_stages().into_iter().filter_map(|at| Some(stages.get(at)?.name.clone().unwrap_or_default()));
        edit_newest(set, |revision| {
            if let Some(Err(problem)) = &place {
                session.events.warn(format!(
                    "revision {} cannot be rolled back to, as its manifests could not be stored: {problem}\n\
                     To keep no manifests, give --history=0.",
                    revision.number
                ));
            }
            *revision = Revision {
                outcome: ending,
                counts: self.counts(log),
                place: place.and_then(Result::ok),
                state: repeated.or(evident_state).unwrap_or(revision.number),
                point_of_no_return: None,
                jobs: Vec::new(),
                is_refused,
                delicate_changes: delicate_changes(set, log),
                changed_stages: self.goal.revision().is_none().then(|| changed_stages.collect()),
                releases,
                has_rollback_hooks: Some(self.goal.snapshot().has_rollback_hooks()),
                ..revision.clone()
            };
            note_effects(revision, written.iter());
        });
        set.edit_history(History::trim);
        listed
    }
}
