//! The cluster as we see it: shared lists and watches, and waiting for a condition on them.
//!
//! A condition is a function of a [`View`]. The view notes what the function read, and it is run again when any of
//! that changes. A feed is listed when it is first read, and watched when someone first waits on it.

mod feed;
mod items;
mod reflector;
mod view;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, timeout_at};

use self::feed::{Feed, Key, Selection, Status};
pub use self::feed::{event_about, user_of};
pub use self::items::{begin_reading, observe, read_all};
pub use self::view::{Blocked, Collection, View};
use super::Api;
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::object::ObjectId;

/// Up to this many objects of one kind in one namespace are asked for by name, whatever else the namespace holds.
pub const FEW: usize = 5;
/// A CRD can be a megabyte. The server encodes a list on one core, and separate answers side by side.
const FEW_CRDS: usize = 32;
/// How old an unwatched list may be and still justify skipping a write.
const FRESH: Duration = Duration::from_secs(2);

pub struct Store {
    api: Rc<Api>,
    tracked: RefCell<HashMap<Key, HashSet<String>>>,
    feeds: RefCell<HashMap<Key, Rc<Feed>>>,
    reflectors: RefCell<Vec<JoinHandle<()>>>,
}

fn key(resource: &Rc<Resource>, namespace: &str, selection: Selection) -> Key {
    let namespace = if resource.namespaced { namespace.to_owned() } else { String::new() };
    Key { resource: resource.clone(), namespace, selection }
}

impl Store {
    pub fn new(api: Rc<Api>) -> Self {
        Self { api, tracked: RefCell::default(), feeds: RefCell::default(), reflectors: RefCell::default() }
    }

    /// Declares an object that will be read, so that it can share a feed with others of its kind.
    pub fn track(&self, resource: &Rc<Resource>, id: &ObjectId) {
        let shared = key(resource, &id.namespace, Selection::Tracked);
        self.tracked.borrow_mut().entry(shared).or_default().insert(id.name.clone());
    }

    /// A version at which the kind can be read now: this one, unless its CRD is yet to gain it.
    pub async fn served_version(&self, resource: &Rc<Resource>) -> Result<Rc<Resource>, Why> {
        if !resource.is_custom() {
            return Ok(resource.clone());
        }
        let catalog = self.api.catalog().await.map_err(|error| error.why())?;
        let is_served = catalog.exact(&resource.api_version(), &resource.kind).is_some();
        let other = catalog.preferred(&resource.group, &resource.kind).filter(|_| !is_served);
        Ok(other.unwrap_or_else(|| resource.clone()))
    }

    /// Starts reading an object without waiting for it.
    pub fn prefetch(&self, resource: &Rc<Resource>, id: &ObjectId) {
        self.feed_of(resource, id);
    }

    /// The same for custom resources, once discovery shows their version. Their CRD takes far longer to read.
    pub fn prefetch_if_served(self: &Rc<Self>, objects: Vec<(Rc<Resource>, ObjectId)>) {
        let (store, api) = (Rc::downgrade(self), self.api.clone());
        let prefetch = async move {
            let (Ok(catalog), Some(store)) = (api.catalog().await, store.upgrade()) else { return };
            let is_served = |resource: &Resource| catalog.exact(&resource.api_version(), &resource.kind).is_some();
            objects.iter().filter(|(resource, _)| is_served(resource)).for_each(|(kind, id)| store.prefetch(kind, id));
        };
        self.reflectors.borrow_mut().push(spawn_local(prefetch));
    }

    fn feed(&self, key: Key) -> Rc<Feed> {
        let mut feeds = self.feeds.borrow_mut();
        let feed = feeds.entry(key).or_insert_with_key(|key| {
            let wanted = self.tracked.borrow().get(key).cloned().unwrap_or_default();
            let feed = Rc::new(Feed::new(key.clone(), wanted));
            self.reflectors.borrow_mut().push(spawn_local(reflector::reflector(self.api.clone(), feed.clone())));
            feed
        });
        feed.clone()
    }

    fn feed_of(&self, resource: &Rc<Resource>, id: &ObjectId) -> Rc<Feed> {
        let own = key(resource, &id.namespace, Selection::Name(id.name.clone()));
        let shared = key(resource, &id.namespace, Selection::Tracked);
        let few = if id.is_crd() { FEW_CRDS } else { FEW };
        let is_one_of_many = self.tracked.borrow().get(&shared).is_some_and(|names| names.len() > few);
        if is_one_of_many && !self.feeds.borrow().contains_key(&own) {
            let feed = self.feed(shared);
            let status = feed.status.borrow().clone();
            match status {
                _ if !feed.wants(&id.name) => {}
                Status::Forbidden(_) => {}
                Status::Crowded => self.split(&feed),
                _ => return feed,
            }
        }
        self.feed(own)
    }

    /// Gives each object of a shared feed one of its own, all at once so that they load side by side.
    fn split(&self, shared: &Feed) {
        let Key { resource, namespace, .. } = &shared.key;
        for name in &shared.wanted {
            let own = self.feed(key(resource, namespace, Selection::Name(name.clone())));
            let written = shared.contents.borrow_mut().objects.remove(&feed::object_key(namespace, name));
            written.into_iter().for_each(|object| own.upsert(object));
        }
    }

    /// What we hold of an object right now, without waiting for anything.
    pub fn peek(&self, resource: &Rc<Resource>, id: &ObjectId) -> Option<Rc<Value>> {
        self.feed_of(resource, id).contents.borrow().objects.get(&feed::object_key(&id.namespace, &id.name)).cloned()
    }

    /// Takes in the answer to a write, so that what we read next is never older than what we wrote.
    pub fn remember(&self, resource: &Rc<Resource>, id: &ObjectId, object: Rc<Value>) {
        let feed = self.feed_of(resource, id);
        feed.upsert(object);
        if *feed.status.borrow() == Status::Unserved {
            feed.relist();
        }
    }

    /// Takes in an object whose name the server has just made up. Its watch starts from this very state, so that
    /// the end of a short Job is not missed.
    pub fn adopt(&self, resource: &Rc<Resource>, id: &ObjectId, object: Rc<Value>) {
        let feed = self.feed(key(resource, &id.namespace, Selection::Name(id.name.clone())));
        feed.upsert(object);
        feed.set_status(Status::Listed);
    }

    /// Makes the next read of an object reflect the cluster as of `moment` or later.
    pub fn refresh(&self, resource: &Rc<Resource>, id: &ObjectId, moment: Instant) {
        let feed = self.feed_of(resource, id);
        if feed.listed_at.get() < moment {
            feed.relist();
        }
    }

    /// Opens the watch that a wait is about to need.
    pub fn watch_ahead(&self, resource: &Rc<Resource>, id: &ObjectId) {
        self.feed_of(resource, id).follow();
    }

    /// When a watch last showed that what we hold of an object is current. A silent one may be dead.
    pub fn heard_at(&self, resource: &Rc<Resource>, id: &ObjectId) -> Option<Instant> {
        self.feed_of(resource, id).heard_at.get()
    }

    /// Catches up on an object whose list has grown old while nobody watched it.
    pub fn keep_current(&self, resource: &Rc<Resource>, id: &ObjectId) {
        let feed = self.feed_of(resource, id);
        if *feed.status.borrow() == Status::Listed && !feed.followed.get() && feed.listed_at.get().elapsed() > FRESH {
            feed.relist();
            feed.follow();
        }
    }

    /// Lists a kind's metadata again, and watches it from then on, if what we hold has not been watched.
    pub fn catch_up(&self, resource: &Rc<Resource>, namespace: &str) {
        let feed = self.feeds.borrow().get(&key(resource, namespace, Selection::Metadata)).cloned();
        if let Some(feed) = feed.filter(|feed| *feed.status.borrow() == Status::Listed && !feed.followed.get()) {
            feed.relist();
            feed.follow();
        }
    }

    /// Runs `check` until it has an answer or fails. `on_wait` hears why it has none yet, and may give up.
    pub async fn until<T>(
        &self,
        mut check: impl FnMut(&View<'_>) -> Result<T, Blocked>,
        mut on_wait: impl FnMut(Why) -> Result<(), Why>,
    ) -> Result<T, Why> {
        let waiter = Rc::new(Notify::new());
        loop {
            let view = View::new(self);
            let is_waiting = match check(&view) {
                Ok(answer) => return Ok(answer),
                Err(Blocked::Failed(why) | Blocked::Forbidden(why)) => return Err(why),
                Err(Blocked::Loading) => false,
                Err(Blocked::Waiting(why)) => on_wait(why).map(|()| true)?,
            };
            match view.subscribe(&waiter, is_waiting) {
                Some(moment) => drop(timeout_at(moment, waiter.notified()).await),
                None => waiter.notified().await,
            }
        }
    }

    /// Runs `check` once what it reads has been listed.
    pub async fn read<T>(&self, check: impl FnMut(&View<'_>) -> Result<T, Blocked>) -> Result<T, Why> {
        self.until(check, |why| {
            self.api.events.warn(format!("{}; retrying", why.message));
            Ok(())
        })
        .await
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.reflectors.get_mut().iter().for_each(JoinHandle::abort);
    }
}
