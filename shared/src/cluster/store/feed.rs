//! One list and watch: its objects, and who waits for which of them. No I/O.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::{Rc, Weak};

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::ownership;
use crate::model::workload::pod_references;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    /// The objects that the run names, and no others.
    Tracked,
    Name(String),
    Fields(&'static str),
    Whole,
    Metadata,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub resource: Rc<Resource>,
    /// Empty for all namespaces.
    pub namespace: String,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// With the fault that holds it up, if there is one.
    Loading(Option<Why>),
    Listed,
    /// The cluster has confirmed that it does not have this kind.
    Unserved,
    /// It is mostly of objects that nobody wants, so the wanted ones are read by name instead.
    Crowded,
    Forbidden(Why),
    Broken(Why),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Status,
    Anything,
    Object(String),
    Relative(String),
}

#[derive(Default)]
pub struct Contents {
    pub objects: HashMap<String, Rc<Value>>,
    /// From each of [`links`] to the keys of the objects that have that link.
    pub relatives: HashMap<String, BTreeSet<String>>,
    /// The last state of each named object that has gone, by UID.
    pub departed: HashMap<String, Rc<Value>>,
}

pub struct Feed {
    pub key: Key,
    pub wanted: HashSet<String>,
    pub status: RefCell<Status>,
    pub contents: RefCell<Contents>,
    /// When the list that we hold was asked for.
    pub listed_at: Cell<Instant>,
    /// Someone waits on it. Until then it is not worth a watch.
    pub followed: Cell<bool>,
    /// When its watch last delivered anything, unless that watch has ended.
    pub heard_at: Cell<Option<Instant>>,
    pub must_relist: Cell<bool>,
    pub demand: Notify,
    waiters: RefCell<HashMap<Topic, HashMap<usize, Weak<Notify>>>>,
}

pub fn object_key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// The link of the Pods that mount a claim.
pub fn user_of(claim: &str) -> String {
    format!("user of {claim}")
}

/// The link of the events about the object with this UID.
pub fn event_about(uid: &str) -> String {
    format!("event about {uid}")
}

fn links(object: &Value) -> Vec<String> {
    let mut links = ownership::links(object);
    if object.text("kind") == "Pod" && object.has("spec.volumes") {
        let used = pod_references(&object["spec"], object.namespace());
        links.extend(used.iter().filter(|id| id.is_claim()).map(|claim| user_of(&claim.name)));
    }
    links.extend(object.at("involvedObject.uid").as_str().map(event_about));
    links
}

fn version(object: &Value) -> Option<u64> {
    object.text("metadata.resourceVersion").parse().ok()
}

impl Feed {
    pub fn new(key: Key, wanted: HashSet<String>) -> Self {
        Self {
            key,
            wanted,
            status: RefCell::new(Status::Loading(None)),
            contents: RefCell::default(),
            listed_at: Cell::new(Instant::now()),
            followed: Cell::new(false),
            heard_at: Cell::default(),
            must_relist: Cell::new(false),
            demand: Notify::new(),
            waiters: RefCell::default(),
        }
    }

    pub fn wants(&self, name: &str) -> bool {
        match &self.key.selection {
            Selection::Tracked => self.wanted.contains(name),
            Selection::Name(wanted) => wanted == name,
            _ => true,
        }
    }

    pub fn subscribe(&self, topic: Topic, waiter: &Rc<Notify>) {
        let mut waiters = self.waiters.borrow_mut();
        waiters.entry(topic).or_default().insert(Rc::as_ptr(waiter).addr(), Rc::downgrade(waiter));
    }

    pub fn follow(&self) {
        if !self.followed.replace(true) {
            self.demand.notify_one();
        }
    }

    pub fn relist(&self) {
        self.status.replace(Status::Loading(None));
        self.must_relist.set(true);
        self.demand.notify_one();
    }

    fn wake(&self, topic: &Topic) {
        let woken = self.waiters.borrow_mut().remove(topic).unwrap_or_default();
        woken.values().filter_map(Weak::upgrade).for_each(|waiter| waiter.notify_one());
    }

    pub fn set_status(&self, status: Status) {
        if self.status.replace(status.clone()) != status {
            let topics: Vec<Topic> = self.waiters.borrow().keys().cloned().collect();
            topics.iter().for_each(|topic| self.wake(topic));
        }
    }

    /// Takes a state from a watch or from the answer to a write, which may arrive in either order.
    pub fn upsert(&self, object: Rc<Value>) {
        let key = object_key(object.namespace(), object.name());
        let is_outdated = {
            let contents = self.contents.borrow();
            let held = contents.objects.get(&key).and_then(|held| version(held));
            contents.departed.contains_key(object.uid())
                || held.zip(version(&object)).is_some_and(|(held, new)| held >= new)
        };
        if !is_outdated {
            self.set(key, Some(object));
        }
    }

    pub fn remove(&self, last: Rc<Value>) {
        let key = object_key(last.namespace(), last.name());
        let is_held = self.contents.borrow().objects.get(&key).is_some_and(|held| held.uid() == last.uid());
        if is_held {
            self.set(key.clone(), None);
        }
        self.note_departure(last);
        self.wake(&Topic::Object(key));
    }

    /// Takes a fresh list. What is missing from it went while we were not looking, unless we wrote it since.
    pub fn replace_all(&self, objects: Vec<Value>, list_version: &str) {
        let listed: HashSet<&str> = objects.iter().map(Json::uid).collect();
        let written_since = |held: &Value| {
            version(held).zip(list_version.parse().ok()).is_some_and(|(own, list): (u64, u64)| own > list)
        };
        let held: Vec<Rc<Value>> = self.contents.borrow().objects.values().cloned().collect();
        let vanished = held.into_iter().filter(|held| !listed.contains(held.uid()) && !written_since(held));
        vanished.for_each(|object| self.remove(object));
        objects.into_iter().for_each(|object| self.upsert(Rc::new(object)));
    }

    fn note_departure(&self, last: Rc<Value>) {
        if matches!(self.key.selection, Selection::Tracked | Selection::Name(_)) && !last.uid().is_empty() {
            self.contents.borrow_mut().departed.insert(last.uid().to_owned(), last);
        }
    }

    fn set(&self, key: String, new: Option<Rc<Value>>) {
        let mut contents = self.contents.borrow_mut();
        let old = match &new {
            Some(object) => contents.objects.insert(key.clone(), object.clone()),
            None => contents.objects.remove(&key),
        };
        for link in old.iter().flat_map(|object| links(object)) {
            contents.relatives.entry(link.clone()).or_default().remove(&key);
            self.wake(&Topic::Relative(link));
        }
        for link in new.iter().flat_map(|object| links(object)) {
            contents.relatives.entry(link.clone()).or_default().insert(key.clone());
            self.wake(&Topic::Relative(link));
        }
        self.wake(&Topic::Object(key));
        self.wake(&Topic::Anything);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn feed() -> Feed {
        let key = Key {
            resource: crate::model::catalog::built_in("Job"),
            namespace: "n".into(),
            selection: Selection::Tracked,
        };
        Feed::new(key, HashSet::new())
    }

    fn job(uid: &str, version: u64) -> Rc<Value> {
        json!({"metadata": {"namespace": "n", "name": "a", "uid": uid, "resourceVersion": version.to_string()}}).into()
    }

    fn held(feed: &Feed) -> Option<Rc<Value>> {
        feed.contents.borrow().objects.get("n/a").cloned()
    }

    #[test]
    fn a_late_event_about_an_older_namesake_changes_nothing() {
        let feed = feed();
        feed.upsert(job("new", 9));
        feed.upsert(job("old", 5));
        feed.remove(job("old", 6));
        assert_eq!(held(&feed), Some(job("new", 9)));
    }

    #[test]
    fn a_late_answer_to_a_write_does_not_bring_an_object_back() {
        let feed = feed();
        feed.remove(job("a", 6));
        feed.upsert(job("a", 5));
        assert_eq!(held(&feed), None);
    }

    #[test]
    fn a_relist_drops_what_vanished_but_not_what_was_written_after_it() {
        let feed = feed();
        feed.upsert(job("a", 9));
        feed.replace_all(vec![], "8");
        assert!(held(&feed).is_some());
        feed.replace_all(vec![], "10");
        assert_eq!(held(&feed), None);
    }
}
