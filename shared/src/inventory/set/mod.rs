//! An ApplySet: a ConfigMap that records which objects belong together, and the label on each of them.

mod history;
mod label;

mod members;
mod record;
mod releases;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::history::History;
use crate::cluster::lock::{LEASE, Lock, RENEWAL, Vigil};
use crate::cluster::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::{Resource, built_in};
use crate::model::error::{Fatal, Why};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{LOCK, SET_ID};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::session::Session;

pub use self::members::{Joining, MemberList};
pub use self::record::{Member, Record, Replacing, id as set_id};
pub use self::releases::{ListedRelease, ReleaseList};

/// Owns the members' label and the parent, so that a plain apply leaves them.
pub const MANAGER: &str = "kubectl-lifecycle-applyset";
const LOCK_POLL: Duration = Duration::from_millis(250);
/// How long the last write of the record may hold up the exit.
const RELEASE: Duration = Duration::from_secs(3);

pub struct Set {
    pub(super) api: Rc<Api>,
    pub parent: ObjectId,
    pub id: String,
    /// As it should be; [`Set::save`] stores it.
    pub(super) record: Rc<RefCell<Record>>,
    pub members: MemberList,
    pub releases: ReleaseList,
    lock: Lock,
    /// Present while we hold the lock. Writes to the parent take turns on it.
    held: Mutex<Option<Held>>,
    /// By the wall clock, which runs on while the computer sleeps.
    renewed_at: Cell<SystemTime>,
}

struct Held {
    uid: String,
    version: String,
    stored: Record,
    is_new: bool,
}

/// A write of the parent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Renewal {
    LockOnly,
    WithRecord,
    /// Only if the record has changed. One write serves all the stages that have waited for their turn.
    IfChanged,
    /// Stores the record, and gives up the lock.
    Last,
}

fn lost_lock() -> Why {
    Why::new(Reason::LockLost, "another run has taken over the set's lock")
}

impl Set {
    pub fn new(api: Rc<Api>, name: &str) -> Rc<Self> {
        let parent = ObjectId::new("", "ConfigMap", &api.connection.namespace, name);
        let id = record::id(name, &parent.namespace, &parent.kind);
        let renewed_at = Cell::new(SystemTime::now());
        let record: Rc<RefCell<Record>> = Rc::default();
        Rc::new(Self {
            api,
            parent,
            id,
            members: MemberList::of(record.clone()),
            releases: ReleaseList { record: record.clone() },
            record,
            lock: Lock::for_this_run(),
            held: Mutex::default(),
            renewed_at,
        })
    }

    async fn fetch(&self) -> Result<Option<Value>, ApiError> {
        match self
            .api
            .json(&Request::get(&built_in("ConfigMap"), &self.parent.namespace, &self.parent.name).urgent())
            .await
        {
            Err(error) if error.is_absent() => Ok(None),
            parent => parent.map(Some),
        }
    }

    /// Reads the record, and returns the parent if there is one.
    pub async fn read(&self) -> Result<Option<Value>, Fatal> {
        let secret = Request::get(&built_in("Secret"), &self.parent.namespace, &self.parent.name).metadata();
        let (parent, secret) = tokio::join!(self.fetch(), self.api.json(&secret));
        if secret.is_ok_and(|secret| secret.label(SET_ID).is_some()) {
            return Err(Fatal::failed(format!(
                "kubectl already has a set named {} here, in a Secret; choose another name",
                self.parent.name
            )));
        }
        let parent = parent?;
        self.load(parent.as_ref())?;
        Ok(parent)
    }

    fn load(&self, parent: Option<&Value>) -> Result<(), Fatal> {
        let record = parent.map(|parent| Record::read(parent, &self.id)).transpose();
        self.record.replace(
            record.map_err(|problem| Fatal::failed(format!("{} {problem}", self.parent)))?.unwrap_or_default(),
        );
        Ok(())
    }

    /// Forgets a record that is about to go with its namespace.
    pub fn start_afresh(&self) {
        self.record.take();
    }

    /// Reads the record and takes the lock, waiting for another run to finish. A dry run only reads.
    pub async fn acquire(self: &Rc<Self>, session: &Session, create: bool) -> Result<(), Fatal> {
        self.lock(session, self.read().await?, create).await.map(drop)
    }

    /// The same, for a `parent` that has just been [read](Self::read). Returns whether no other run can have been at work
    /// since then.
    pub async fn lock(
        self: &Rc<Self>,
        session: &Session,
        mut parent: Option<Value>,
        create: bool,
    ) -> Result<bool, Fatal> {
        if session.settings.is_dry_run() {
            self.edit_history(History::catch_up);
            return Ok(true);
        }
        let mut is_alone = parent.as_ref().and_then(Lock::on).is_none();
        let mut vigil = Vigil::default();
        while parent.is_some() || create {
            let theirs = parent
                .as_ref()
                .and_then(Lock::on)
                .filter(|lock| !lock.has_same_holder(&self.lock) && vigil.is_held(lock));
            if let Some(lock) = theirs {
                self.api.events.waiting(&self.parent, Why::new(Reason::Locked, lock.explanation("the set")));
            } else if self.try_acquire(parent.as_ref()).await? {
                self.api.events.done_waiting(&self.parent);
                self.keep_renewing(session);
                self.finish_move().await?;
                return Ok(is_alone);
            }
            is_alone = false;
            sleep(LOCK_POLL).await;
            parent = self.fetch().await?;
            self.load(parent.as_ref())?;
        }
        self.api.events.done_waiting(&self.parent);
        Ok(false)
    }

    async fn try_acquire(&self, parent: Option<&Value>) -> Result<bool, Fatal> {
        let stored = self.record.borrow().clone();
        let started = SystemTime::now();
        let request = match parent {
            Some(parent) => self.patch(json!({}), parent.text("metadata.resourceVersion"), self.lock.renewed()),
            None => {
                let mut body =
                    stored.parent(&self.parent, &self.id).map_err(|error| Fatal::failed(error.to_string()))?;
                body["metadata"]["annotations"][LOCK] = self.lock.renewed();
                Request::create(&built_in("ConfigMap"), &self.parent, &body, MANAGER)
            }
        };
        match self.api.json(&request).await {
            Err(error) if error.code == 409 || (error.is_absent() && parent.is_some()) => Ok(false),
            Err(error) => Err(Fatal::failed(format!("cannot write the set's record, {}: {error}", self.parent))),
            Ok(locked) => {
                let version: String = locked.text("metadata.resourceVersion").into();
                *self.held.lock().await =
                    Some(Held { uid: locked.uid().into(), version, stored, is_new: parent.is_none() });
                self.edit_history(History::catch_up);
                self.record.borrow_mut().uid = Some(locked.uid().into());
                self.renewed_at.set(started);
                Ok(true)
            }
        }
    }

    fn patch(&self, mut patch: Value, version: &str, lock: Value) -> Request {
        patch["metadata"]["resourceVersion"] = version.into();
        patch["metadata"]["annotations"][LOCK] = lock;
        Request::merge_patch(&built_in("ConfigMap"), &self.parent, &patch, MANAGER).urgent()
    }

    fn keep_renewing(self: &Rc<Self>, session: &Session) {
        let (set, stop, failed) = (self.clone(), session.stop.clone(), session.failed.clone());
        tokio::task::spawn_local(async move {
            loop {
                sleep(RENEWAL).await;
                if set.write(Renewal::WithRecord).await.is_err_and(|why| why == lost_lock()) {
                    set.api.events.error(format!("{}: {}", set.parent, lost_lock().message));
                    failed.set(true);
                    return stop.trigger(Cause::Failure);
                }
            }
        });
    }

    /// Without the lock it does nothing.
    async fn write(&self, renewal: Renewal) -> Result<(), Why> {
        let (with_record, keep_lock) = (renewal != Renewal::LockOnly, renewal != Renewal::Last);
        let mut guard = self.held.lock().await;
        let Some(held) = guard.as_mut() else { return Ok(()) };
        let changed = with_record.then(|| self.record.borrow().clone()).filter(|record| *record != held.stored);
        if changed.is_none() && renewal == Renewal::IfChanged {
            return Ok(());
        }
        let patch = changed.as_ref().map(|record| record.parent(&self.parent, &self.id)).transpose();
        let patch = patch.map_err(|error| Why::new(Reason::Refused, error.to_string()))?.unwrap_or_else(|| json!({}));
        loop {
            let (started, lock) = (SystemTime::now(), if keep_lock { self.lock.renewed() } else { Value::Null });
            let parent = match self.api.json(&self.patch(patch.clone(), &held.version, lock)).await {
                Ok(parent) => {
                    held.version = parent.text("metadata.resourceVersion").into();
                    if let Some(record) = changed {
                        held.stored = record;
                    }
                    self.renewed_at.set(started);
                    guard.take_if(|_| !keep_lock);
                    return Ok(());
                }
                // An edit by hand, or a write of ours whose answer was lost, changes the version too.
                Err(error) if error.code == 409 || error.is_absent() => {
                    self.fetch().await.map_err(|error| error.why())?
                }
                Err(error) => {
                    return Err(Why::new(
                        error.why().reason,
                        format!("cannot write the set's record, {}: {error}", self.parent),
                    ));
                }
            };
            match parent.filter(|parent| Lock::on(parent).is_some_and(|lock| lock.has_same_holder(&self.lock))) {
                Some(parent) => held.version = parent.text("metadata.resourceVersion").into(),
                None => return Err(lost_lock()),
            }
        }
    }

    pub async fn save(&self) -> Result<(), Why> {
        self.write(Renewal::IfChanged).await
    }

    /// Makes sure, before a change, that the lock has not expired while we stood still.
    pub async fn confirm_lock(&self) -> Result<(), Why> {
        let is_fresh = || self.renewed_at.get().elapsed().is_ok_and(|age| age < LEASE / 2);
        if !is_fresh() {
            // A renewal that is under way answers for everyone who waits.
            drop(self.held.lock().await);
        }
        if is_fresh() { Ok(()) } else { self.write(Renewal::LockOnly).await }
    }

    /// Stores the record and gives up the lock, even after a stop. A record that we made and never used is removed.
    pub async fn release(&self) {
        let release = async {
            let is_unused =
                self.held.lock().await.as_ref().is_some_and(|held| held.is_new && self.record.borrow().is_blank());
            if is_unused { self.remove().await } else { self.write(Renewal::Last).await }
        };
        let problem = match timeout(RELEASE, release).await {
            Ok(Ok(())) => return,
            // The record is now another run's to keep.
            Ok(Err(why)) if why == lost_lock() => return,
            Ok(Err(why)) => why.message,
            Err(_) => "the cluster does not answer".into(),
        };
        self.api.events.warn(format!("the set's record is not up to date ({problem}); the next run will put it right"));
    }

    /// Deletes the parent, and the history.
    pub async fn remove(&self) -> Result<(), Why> {
        let Some(held) = self.held.lock().await.take() else { return Ok(()) };
        let parent =
            json!({"metadata": {"namespace": self.parent.namespace, "name": self.parent.name, "uid": held.uid}});

        let no_history = History::default();
        tokio::join!(
            self.delete_own(built_in("ConfigMap"), Rc::new(parent)),
            self.remove_history(),
            self.sweep_archives(&no_history)
        )
        .0
    }

    pub(super) async fn delete_own(&self, resource: Rc<Resource>, object: Rc<Value>) -> Result<(), Why> {
        self.api.delete_own(&Item::of_live(resource, object)).await.map_err(|error| error.why())
    }
}
