//! What a condition may read.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::feed::{Feed, Selection, Status, Topic, object_key};
use super::{Store, key};
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;

/// Why a condition has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocked {
    Loading,
    Waiting(Why),
    Forbidden(Why),
    Failed(Why),
}

impl Blocked {
    pub fn waiting(reason: Reason, message: impl Into<String>) -> Self {
        Self::Waiting(Why::new(reason, message))
    }

    /// For what we can do without: `None` where RBAC hides it.
    pub fn unless_forbidden<T>(read: Result<T, Self>) -> Result<Option<T>, Self> {
        match read {
            Err(Self::Forbidden(_)) => Ok(None),
            read => read.map(Some),
        }
    }
}

pub struct View<'a> {
    store: &'a Store,
    reads: RefCell<Vec<(Rc<Feed>, Topic)>>,
    recheck_at: Cell<Option<Instant>>,
}

/// The objects of one kind in one namespace.
#[derive(Clone)]
pub struct Collection<'a> {
    view: &'a View<'a>,
    feed: Rc<Feed>,
}

impl<'a> View<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, reads: RefCell::default(), recheck_at: Cell::default() }
    }

    pub(super) fn subscribe(self, waiter: &Rc<Notify>, follow: bool) -> Option<Instant> {
        for (feed, topic) in self.reads.into_inner() {
            feed.subscribe(topic, waiter);
            if follow {
                feed.follow();
            }
        }
        self.recheck_at.get()
    }

    /// Has the condition run again at this moment, even if nothing changes.
    pub fn recheck_at(&self, moment: Instant) {
        self.recheck_at.set(Some(self.recheck_at.get().map_or(moment, |earlier| earlier.min(moment))));
    }

    fn open(&'a self, feed: Rc<Feed>) -> Result<Collection<'a>, Blocked> {
        self.reads.borrow_mut().push((feed.clone(), Topic::Status));
        let status = feed.status.borrow().clone();
        match status {
            Status::Listed | Status::Unserved => Ok(Collection { view: self, feed }),
            Status::Crowded => Err(Blocked::Loading),
            Status::Loading(fault) => Err(fault.map_or(Blocked::Loading, Blocked::Waiting)),
            Status::Forbidden(why) => Err(Blocked::Forbidden(why)),
            Status::Broken(why) => Err(Blocked::Failed(why)),
        }
    }

    pub fn object(&'a self, resource: &Rc<Resource>, id: &ObjectId) -> Result<Option<Rc<Value>>, Blocked> {
        let live = self.open(self.store.feed_of(resource, id))?.named(&id.namespace, &id.name);
        self.store.api.events.secrets().learn_live(id, live.as_deref());
        Ok(live)
    }

    /// The last that was seen of an object that has gone.
    pub fn departed(&self, resource: &Rc<Resource>, id: &ObjectId, uid: &str) -> Option<Rc<Value>> {
        self.store.feed_of(resource, id).contents.borrow().departed.get(uid).cloned()
    }

    /// Whole objects. An empty namespace means all of them.
    pub fn all(&'a self, resource: &Rc<Resource>, namespace: &str) -> Result<Collection<'a>, Blocked> {
        self.open(self.store.feed(key(resource, namespace, Selection::Whole)))
    }

    pub fn metadata(&'a self, resource: &Rc<Resource>, namespace: &str) -> Result<Collection<'a>, Blocked> {
        self.open(self.store.feed(key(resource, namespace, Selection::Metadata)))
    }

    pub fn with_fields(
        &'a self,
        resource: &Rc<Resource>,
        namespace: &str,
        fields: &'static str,
    ) -> Result<Collection<'a>, Blocked> {
        self.open(self.store.feed(key(resource, namespace, Selection::Fields(fields))))
    }
}

impl Collection<'_> {
    fn note(&self, topic: Topic) {
        self.view.reads.borrow_mut().push((self.feed.clone(), topic));
    }

    pub fn resource(&self) -> &Rc<Resource> {
        &self.feed.key.resource
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<Rc<Value>> {
        let key = object_key(namespace, name);
        let object = self.feed.contents.borrow().objects.get(&key).cloned();
        self.note(Topic::Object(key));
        object
    }

    /// The objects that have this link: of ownership, [`super::user_of`] or [`super::event_about`].
    pub fn related(&self, link: &str) -> Vec<Rc<Value>> {
        self.note(Topic::Relative(link.to_owned()));
        let contents = self.feed.contents.borrow();
        contents
            .relatives
            .get(link)
            .into_iter()
            .flatten()
            .filter_map(|key| contents.objects.get(key).cloned())
            .collect()
    }

    /// Sorted by namespace and name.
    pub fn objects(&self) -> Vec<Rc<Value>> {
        self.note(Topic::Anything);
        let contents = self.feed.contents.borrow();
        let mut entries: Vec<(&String, &Rc<Value>)> = contents.objects.iter().collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.into_iter().map(|(_, object)| object.clone()).collect()
    }
}
