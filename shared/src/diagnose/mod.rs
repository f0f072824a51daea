//! Finds out why a wait goes on. It only reads, and never fails a run.
//!
//! `explain` follows the chain from an object to a cause, and notes the facts that it lacks. `gather` fetches those,
//! and the two take turns until nothing is lacking or time is up.

mod clock;
mod components;
mod explain;
mod explanation;
mod facts;
mod gather;
pub(super) mod lease;
mod objects;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::clock::Clock;
use self::components::Components;
use self::explanation::Cause;
use self::facts::{Answer, Facts, Query};
use self::gather::{Fetched, Fetcher};
use self::objects::Objects;
use crate::cluster::Api;
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::event::Finding;
use crate::model::json;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The server refuses our write for now.
    Accepted,
    Ready,
    Gone,
}

/// Subjects that rely on the same workloads share one list, which is then looked into once.
pub type Workloads = Rc<[(ObjectId, Rc<Value>)]>;

/// An object that is being waited for.
#[derive(Clone, Debug)]
pub struct Subject {
    pub id: ObjectId,
    pub resource: Rc<Resource>,
    pub live: Option<Rc<Value>>,
    pub goal: Goal,
    /// What the wait itself says.
    pub why: Why,
    /// For how long the wait has made no progress.
    pub stalled: Duration,
    /// The dependents that are left, when the goal is to be gone.
    pub dependents: Vec<(ObjectId, Rc<Value>)>,
    /// The workloads of the run that it relies on: a Service's backends, or a custom resource's operators.
    pub workloads: Workloads,
    /// For one whose Pods are older than the run: when the run last changed something, which may have repaired them.
    pub repaired_at: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// The wait goes on, so what may be mere slowness is held back.
    Interim,
    /// For the final report, which also says what was merely not finished.
    Last,
}

pub struct Diagnoser {
    api: Rc<Api>,
    clock: Clock,
    components: Components,
    /// The lines already read for each cause; `None` without `--logs`.
    logs: Option<HashMap<Why, Vec<String>>>,
}

/// What one round has found.
pub struct Diagnosis {
    pub findings: Vec<(ObjectId, Finding)>,
    /// The subjects whose cause will not pass without a change.
    pub hopeless: HashSet<ObjectId>,
    /// Whether every question was answered, if only with a refusal.
    pub is_complete: bool,
}

impl Diagnoser {
    pub fn new(api: Rc<Api>, logs: bool) -> Self {
        Self { api, clock: Clock::default(), components: Components::default(), logs: logs.then(HashMap::new) }
    }

    /// After `budget`, the facts that have come must do.
    pub async fn diagnose(&mut self, subjects: &[Subject], round: Round, budget: Duration) -> Diagnosis {
        let (api, started) = (self.api.clone(), Instant::now());
        let mut fetcher = Fetcher::new(&api, started + budget);
        let mut facts = Facts::about(subjects, round);
        for subject in subjects {
            self.clock.note_subject(subject);
            give_way().await;
        }
        loop {
            facts.now = self.clock.at(started);
            let mut explanations = Vec::with_capacity(subjects.len());
            for subject in subjects {
                explanations.push(explain::explain(subject, &facts));
                give_way().await;
            }
            // Only the last pass is remembered, as the earlier ones lack facts.
            let mut components = self.components.clone();
            let causes = components.causes(subjects, explanations, &facts, started);
            let (mut findings, mut hopeless) = (Vec::new(), HashSet::new());
            for (subject, cause) in subjects.iter().zip(causes) {
                let Some(cause) = cause.or_else(|| explain::last_resort(subject, &facts)) else { continue };
                let is_news = subject.repaired_at.is_none() || cause.tried_at > subject.repaired_at;
                hopeless.extend((cause.is_hopeless && is_news).then(|| subject.id.clone()));
                findings.push((subject.id.clone(), self.with_log(cause, &facts)));
                give_way().await;
            }
            let Some(answers) = fetcher.fetch(facts.take_questions()).await else {
                self.components = components;
                return Diagnosis { findings, hopeless, is_complete: facts.is_complete() };
            };
            for (query, answer) in answers {
                facts.learn(query, self.take_in(answer).await);
            }
        }
    }

    async fn take_in(&mut self, answer: Fetched) -> Answer {
        let listed = match answer {
            Answer::Objects(listed) => listed,
            Answer::Text(text) => return Answer::Text(text),
            Answer::Hidden => return Answer::Hidden,
            Answer::Unknown => return Answer::Unknown,
        };
        let mut objects = Objects::default();
        for mut object in listed {
            self.clock.note(&object);
            json::remove(&mut object, "metadata", "managedFields");
            objects.push(object);
            give_way().await;
        }
        Answer::Objects(objects)
    }

    fn with_log(&mut self, Cause { why, next, log, .. }: Cause, facts: &Facts) -> Finding {
        let read = |known: &mut HashMap<Why, Vec<String>>, query: Query| {
            if let Some(lines) = known.get(&why) {
                return lines.clone();
            }
            let lines = match facts.ask_once_for(&why, query) {
                Answer::Text(text) if text.trim().is_empty() => return vec!["(its log is empty)".into()],
                Answer::Text(text) => text.lines().map(str::to_owned).collect(),
                Answer::Hidden => vec!["(you may not read its log)".into()],
                _ => return vec!["(its log is not available)".into()],
            };
            known.insert(why.clone(), lines.clone());
            lines
        };
        let logs = self.logs.as_mut().zip(log).map(|(known, query)| read(known, query)).unwrap_or_default();
        Finding { why, next: Some(next), logs }
    }
}
