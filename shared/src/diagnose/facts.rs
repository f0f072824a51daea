//! What one round knows about the cluster. Reading a fact that is not there yet asks for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::explanation::Explanation;
use super::objects::Objects;
use super::{Round, Subject, clock};
use crate::cluster::log::LogSource;
use crate::model::error::Why;
use crate::model::json::Json;

/// How many different nodes, and how many logs, one round reads.
const MOST_NODES: usize = 3;
const MOST_LOGS: usize = 8;
/// A selector with more values than this saves little and makes a long URL.
const MOST_LABEL_VALUES: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Query {
    List {
        kind: &'static str,
        namespace: String,
        labels: String,
    },
    Get {
        kind: &'static str,
        namespace: String,
        name: String,
    },
    Events {
        namespace: String,
        fields: &'static str,
    },
    /// Every node, if there are few; otherwise unknown.
    FewNodes,
    Log(LogSource),
}

#[derive(Debug)]
pub(super) enum Answer<T = Objects> {
    /// For a `Get`: one, or none if it does not exist.
    Objects(T),
    Text(String),
    /// RBAC forbids it.
    Hidden,
    Unknown,
}

impl Answer {
    pub(super) fn known(&self) -> Option<&[Value]> {
        if let Self::Objects(objects) = self { Some(objects.all()) } else { None }
    }

    /// Empty unless they are known.
    pub(super) fn indexed(&self) -> &Objects {
        static NONE: LazyLock<Objects> = LazyLock::new(Objects::default);
        if let Self::Objects(objects) = self { objects } else { &NONE }
    }

    pub(super) fn objects(&self) -> &[Value] {
        self.known().unwrap_or_default()
    }

    pub(super) fn is_hidden(&self) -> bool {
        matches!(self, Self::Hidden)
    }
}

/// What many subjects would each work out alike. It lasts until the next fact comes in.
pub(super) struct Memo<T>(RefCell<HashMap<String, Option<T>>>);

impl<T: Clone> Memo<T> {
    pub(super) fn once(&self, key: String, work_out: impl FnOnce() -> Option<T>) -> Option<T> {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = work_out();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

pub(super) struct Facts {
    /// The cluster's time when the round began.
    pub now: Timestamp,
    pub round: Round,
    pub words: Memo<String>,
    pub explanations: Memo<Explanation>,
    answers: HashMap<Query, Answer>,
    /// Every question so far, and whether it has been handed out.
    asked: RefCell<HashMap<Query, bool>>,
    nodes: RefCell<BTreeSet<String>>,
    logs: RefCell<HashMap<Why, Query>>,
    /// For each namespace, a label selector that covers the Pods of all its subjects.
    selectors: HashMap<String, String>,
}

impl Facts {
    pub(super) fn about(subjects: &[Subject], round: Round) -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH,
            round,
            words: Memo(RefCell::default()),
            explanations: Memo(RefCell::default()),
            answers: HashMap::new(),
            asked: RefCell::default(),
            nodes: RefCell::default(),
            logs: RefCell::default(),
            selectors: selectors(subjects),
        }
    }

    pub(super) fn learn(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
        self.words.0.take();
        self.explanations.0.take();
    }

    pub(super) fn take_questions(&self) -> Vec<Query> {
        let mut asked = self.asked.borrow_mut();
        asked.iter_mut().filter_map(|(query, taken)| (!std::mem::replace(taken, true)).then(|| query.clone())).collect()
    }

    pub(super) fn is_complete(&self) -> bool {
        let is_answered =
            |query: &Query| self.answers.get(query).is_some_and(|answer| !matches!(answer, Answer::Unknown));
        self.asked
            .borrow()
            .keys()
            .filter(|query| matches!(query, Query::List { .. } | Query::Get { .. }))
            .all(is_answered)
    }

    pub(super) fn ask(&self, query: Query) -> &Answer {
        self.answers.get(&query).unwrap_or_else(|| {
            self.asked.borrow_mut().entry(query).or_default();
            &Answer::Unknown
        })
    }

    /// One log speaks for all the Pods that share a cause.
    pub(super) fn ask_once_for(&self, why: &Why, log: Query) -> &Answer {
        let mut logs = self.logs.borrow_mut();
        if logs.len() >= MOST_LOGS && !logs.contains_key(why) {
            return &Answer::Unknown;
        }
        self.ask(logs.entry(why.clone()).or_insert(log).clone())
    }

    pub(super) fn list(&self, kind: &'static str, namespace: &str, labels: &str) -> &Answer {
        self.ask(Query::List { kind, namespace: namespace.into(), labels: labels.into() })
    }

    pub(super) fn get(&self, kind: &'static str, namespace: &str, name: &str) -> &Answer {
        self.ask(Query::Get { kind, namespace: namespace.into(), name: name.into() })
    }

    /// The Pods or ReplicaSets of a namespace's subjects, and perhaps others.
    pub(super) fn children(&self, kind: &'static str, namespace: &str) -> &Answer {
        self.list(kind, namespace, self.selectors.get(namespace).map_or("", String::as_str))
    }

    pub(super) fn node(&self, name: &str) -> Option<&Value> {
        let mut nodes = self.nodes.borrow_mut();
        if name.is_empty() || (nodes.len() >= MOST_NODES && !nodes.contains(name)) {
            return None;
        }
        nodes.insert(name.into());
        self.get("Node", "", name).objects().first()
    }

    pub(super) fn warnings(&self, namespace: &str) -> &Answer {
        self.events(namespace, "type=Warning")
    }

    pub(super) fn events(&self, namespace: &str, fields: &'static str) -> &Answer {
        self.ask(Query::Events { namespace: namespace.into(), fields })
    }

    /// About this very object, and no namesake.
    pub(super) fn warnings_about(&self, object: &Value) -> impl Iterator<Item = &Value> + use<'_> {
        let events = self.warnings(object.namespace()).indexed().about(object.text("kind"), object.name());
        let uid = object.uid().to_owned();
        events.filter(move |event| event.text("involvedObject.uid") == uid)
    }

    /// The latest of them that `wanted` accepts.
    pub(super) fn warning(&self, object: &Value, wanted: impl Fn(&Value) -> bool) -> Option<&Value> {
        self.warnings_about(object).filter(|event| wanted(event)).max_by_key(|event| last_seen(event))
    }

    pub(super) fn age(&self, since: Option<Timestamp>) -> Duration {
        since.map(|since| clock::age(since, self.now)).unwrap_or_default()
    }

    /// Whether a state that is also part of a healthy start is worth a word by now.
    pub(super) fn has_lasted(&self, since: Option<Timestamp>, patience: Duration) -> bool {
        self.round == Round::Last || self.age(since) >= patience
    }
}

pub(super) fn last_seen(event: &Value) -> Option<Timestamp> {
    let fields = ["series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp"];
    fields.iter().find_map(|field| event.time(field))
}

fn selectors(subjects: &[Subject]) -> HashMap<String, String> {
    let mut namespaces: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    let mut groups = HashSet::new();
    for subject in subjects {
        // What is left of a deleted object may have any labels.
        for (id, _) in &subject.dependents {
            namespaces.entry(&id.namespace).or_default().push(&Value::Null);
        }
        let own = subject.live.iter().filter(|_| !subject.resource.is_custom());
        let workloads = if groups.insert(subject.workloads.as_ptr()) { &subject.workloads[..] } else { &[] };
        for object in own.chain(workloads.iter().map(|(_, live)| live)).filter(|holder| holder.has("spec.selector")) {
            let selector = object.at("spec.selector");
            namespaces.entry(object.namespace()).or_default().push(selector.get("matchLabels").unwrap_or(selector));
        }
    }
    namespaces.iter().filter_map(|(name, all)| Some(((*name).to_owned(), common_selector(all)?))).collect()
}

/// `key in (a,b)`, if all these sets of labels have a key in common.
fn common_selector(selectors: &[&Value]) -> Option<String> {
    let values = |key: &String| selectors.iter().map(|labels| labels[key].as_str()).collect::<Option<BTreeSet<&str>>>();
    let shared = selectors.first()?.as_object()?.keys().filter_map(|key| Some((key, values(key)?)));
    let (key, values) =
        shared.filter(|(_, values)| values.len() <= MOST_LABEL_VALUES).max_by_key(|(_, it)| it.len())?;
    Some(format!("{key} in ({})", Vec::from_iter(values).join(",")))
}
