//! Keeps track of what is being waited for, and decides what is worth a line.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::stages::{StageName, prefix};
use crate::model::error::Why;
use crate::model::event::Finding;
use crate::model::object::ObjectId;
use crate::model::ownership::owns_pods;
use crate::model::reason::Reason;
use crate::model::text::{IN_PASSING, first_few};

/// Waits that are part of every healthy run get a line only if they last.
const ROUTINE: &[Reason] = &[
    Reason::GracePeriod,
    Reason::DetachingClaims,
    Reason::ContainerCreating,
    Reason::PodInitializing,
    Reason::NotObserved,
    Reason::Progressing,
    Reason::Running,
    Reason::NoEndpoints,
    Reason::NoStatus,
    Reason::NotReady,
    Reason::Deleting,
    Reason::DependentsRemain,
    Reason::Unbound,
];
/// No wait that is shorter than this gets a line.
const LEAST_DELAY: Duration = Duration::from_secs(1);
const ROUTINE_DELAY: Duration = Duration::from_secs(2);
/// News is held back for this long after the last, so that objects with one message share a line.
const BATCH: Duration = Duration::from_secs(1);
/// A message that changes only in its numbers is repeated no more often than this.
const REPEAT_DELAY: Duration = Duration::from_secs(10);
const REMINDER: Duration = Duration::from_secs(30);
/// A reminder that says nothing new comes only this often, for the CI systems that end a silent job.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// The error at the end has a message whole. Until then, this much of it will do.
const LONGEST_MESSAGE: usize = 200;
/// How many lines come at once, before the rest are counted.
const LINES: usize = 20;

struct Wait {
    stage: StageName,
    why: Why,
    since: Instant,
    told: Vec<(String, Instant)>,
}

pub(super) struct Waits {
    all: BTreeMap<ObjectId, Wait>,
    findings: HashMap<ObjectId, Why>,
    causes_told: HashSet<(StageName, Why)>,
    reminded_at: Instant,
    last_reminder: Option<(Vec<String>, Instant)>,
    last_news: Option<Instant>,
}

/// Workloads come first, since the rest mostly wait for them.
pub(super) fn subjects(ids: &[&ObjectId]) -> String {
    if let [only] = ids {
        return only.to_string();
    }
    let workloads_first = ids.iter().filter(|id| owns_pods(id)).chain(ids.iter().filter(|id| !owns_pods(id)));
    first_few(workloads_first.map(|id| id.short()), IN_PASSING)
}

fn abridged(message: &str) -> String {
    match message.get(..message.floor_char_boundary(LONGEST_MESSAGE)).filter(|head| head.len() < message.len()) {
        Some(head) => format!("{} …", head.rsplit_once(' ').map_or(head, |(words, _)| words)),
        None => message.into(),
    }
}

/// One line for each stage and message.
fn grouped<'a>(words: &str, waits: impl Iterator<Item = (&'a StageName, &'a ObjectId, &'a str)>) -> Vec<String> {
    let mut groups: BTreeMap<(&StageName, &str), Vec<&ObjectId>> = BTreeMap::new();
    waits.for_each(|(stage, id, message)| groups.entry((stage, message)).or_default().push(id));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((stage, _), ids)| (*stage, ids[0]));
    let rest: usize = groups.iter().skip(LINES).map(|(_, ids)| ids.len()).sum();
    let lines = groups
        .iter()
        .take(LINES)
        .map(|((stage, message), ids)| format!("{}{words}{}: {}", prefix(stage), subjects(ids), abridged(message)));
    lines.chain((rest > 0).then(|| format!("{words}{rest} more"))).collect()
}

impl Waits {
    pub(super) fn new() -> Self {
        Self {
            all: BTreeMap::new(),
            findings: HashMap::new(),
            causes_told: HashSet::new(),
            reminded_at: Instant::now(),
            last_reminder: None,
            last_news: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn begin(&mut self, stage: StageName, id: ObjectId, why: Why) {
        self.all.entry(id).and_modify(|wait| wait.why = why.clone()).or_insert(Wait {
            stage,
            why,
            since: Instant::now(),
            told: Vec::new(),
        });
    }

    pub(super) fn end(&mut self, id: &ObjectId) {
        self.all.remove(id);
        self.findings.remove(id);
    }

    /// Takes the causes that a stage knows now, and words those that are new.
    pub(super) fn explain(&mut self, stage: &StageName, mut findings: Vec<(ObjectId, Finding)>) -> Vec<String> {
        findings.retain(|(id, _)| self.all.contains_key(id));
        self.findings.retain(|id, _| self.all.get(id).is_some_and(|wait| wait.stage != *stage));
        self.findings.extend(findings.iter().map(|(id, finding)| (id.clone(), finding.why.clone())));
        let mut fresh: BTreeMap<&Why, (Vec<&ObjectId>, &Finding)> = BTreeMap::new();
        for (id, finding) in
            findings.iter().filter(|(_, finding)| !self.causes_told.contains(&(stage.clone(), finding.why.clone())))
        {
            fresh.entry(&finding.why).or_insert((Vec::new(), finding)).0.push(id);
        }
        self.causes_told.extend(fresh.keys().map(|why| (stage.clone(), (*why).clone())));
        let word = |(ids, finding): &(Vec<&ObjectId>, &Finding)| {
            let logs: String = finding.logs.iter().map(|line| format!("\n| {line}")).collect();
            let next: String = finding.next.iter().map(|command| format!("\nnext: {command}")).collect();
            format!("{}{}{logs}\nholds up: {}{next}", prefix(stage), abridged(&finding.why.message), subjects(ids))
        };
        fresh.values().map(word).collect()
    }

    /// A cause has been spelt out once, so from then on its name will do.
    fn current(&self) -> impl Iterator<Item = (&StageName, &ObjectId, &str)> {
        self.all.iter().map(|(id, wait)| {
            (&wait.stage, id, self.findings.get(id).map_or(&*wait.why.message, |cause| cause.reason.word()))
        })
    }

    /// For the live view.
    pub(super) fn summary(&self, stage: &StageName) -> Vec<String> {
        grouped("", self.current().filter(|(own, ..)| *own == stage).map(|(_, id, message)| (&None, id, message)))
    }

    /// For a log: the waits that have changed, and now and then all of them.
    pub(super) fn news(&mut self) -> Vec<String> {
        if self.all.is_empty() {
            self.reminded_at = Instant::now();
        } else if self.reminded_at.elapsed() >= REMINDER {
            self.reminded_at = Instant::now();
            let lines = grouped("still waiting for ", self.current());
            if self.last_reminder.as_ref().is_none_or(|(last, at)| *last != lines || at.elapsed() >= HEARTBEAT) {
                self.last_reminder = Some((lines.clone(), Instant::now()));
                return lines;
            }
        }
        if self.last_news.is_some_and(|at| at.elapsed() < BATCH) {
            return Vec::new();
        }
        let without_numbers = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let mut changed = Vec::new();
        for (id, wait) in self.all.iter_mut().filter(|(id, _)| !self.findings.contains_key(id)) {
            let is_routine = ROUTINE.contains(&wait.why.reason);
            let is_news = match wait.told.last() {
                None => wait.since.elapsed() >= if is_routine { ROUTINE_DELAY } else { LEAST_DELAY },
                _ if wait.told.iter().any(|(told, _)| *told == wait.why.message) => false,
                Some((told, at)) if without_numbers(told) == without_numbers(&wait.why.message) => {
                    at.elapsed() >= REPEAT_DELAY
                }
                Some((_, at)) => at.elapsed() >= ROUTINE_DELAY || !is_routine,
            };
            if is_news {
                wait.told.push((wait.why.message.clone(), Instant::now()));
                changed.push((&wait.stage, id, wait.why.message.as_str()));
            }
        }
        if !changed.is_empty() {
            self.last_news = Some(Instant::now());
        }
        grouped("waiting for ", changed.into_iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_told_once_in_short_and_then_recalled_once() {
        let mut waits = Waits::new();
        let mut lines = Vec::new();
        for second in 0..200 {
            let message = ["is forbidden ", "is refused "][second % 2].repeat(40);
            waits.begin(None, ObjectId::new("", "Pod", "", "a"), Why::new(Reason::NotFound, message));
            lines.extend(waits.news());
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert_eq!(lines.len(), 3, "{lines:#?}");
        assert!(lines.iter().all(|line| line.len() < 240 && line.ends_with(" …")), "{lines:#?}");
    }
}
