//! Asks for a diagnosis when a wait stalls. A run that keeps making progress pays nothing for it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join, join_all};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::driver::Open;
use super::{PhaseRun, Turn, held_back};
use crate::diagnose::{Diagnoser, Diagnosis, Goal, Round, Subject, Workloads};
use crate::model::error::Why;
use crate::model::event::{Event, Finding};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::model::workload::template;
use crate::plan::Write;
use crate::rules::order::Step;

/// How often progress is noted, which takes no request.
const TICK: Duration = Duration::from_secs(1);
/// In ticks: how long a wait stands still before it is looked into, and the time between looks.
const INTERVAL: u32 = 4;
/// After this long, looks become rarer.
const LONG_WAIT: Duration = Duration::from_secs(30);
const RARE_INTERVAL: u32 = 10;
/// How long a look may take while the wait goes on, and how long the last one may delay the exit.
const LOOK: Duration = Duration::from_secs(4);
const LAST_LOOK: Duration = Duration::from_secs(2);
/// The last one, if it can only confirm causes that are known. It is left out if they are this fresh.
const LAST_GLANCE: Duration = Duration::from_millis(300);
const FRESH: Duration = Duration::from_secs(5);

/// A wait makes progress when it says something that it has not said before. Going back and forth is none.
struct Progress {
    said: HashSet<(String, String)>,
    at: Instant,
}

pub(super) struct Monitor<'a> {
    run: &'a PhaseRun<'a>,
    open: &'a Open,
    diagnoser: Mutex<Diagnoser>,
    progress: RefCell<BTreeMap<usize, Progress>>,
    findings: RefCell<HashMap<ObjectId, Finding>>,
    /// How each Job's containers last failed. Its controller may delete the Pods as it gives up.
    last_failures: RefCell<HashMap<ObjectId, Finding>>,
    /// When the look that brought the findings began, if it got all its answers.
    looked_at: Cell<Option<Instant>>,
}

fn is_containers_failure(finding: &Finding) -> bool {
    matches!(finding.why.reason, Reason::CrashLoopBackOff | Reason::OOMKilled | Reason::PodFailed)
}

/// Whether the run has given an object new Pods, so that whatever is wrong with them is about the run.
fn has_new_pods(turn: Turn<'_>) -> bool {
    let super::progress::Progress::Applied(Write { before, after, .. }) = turn.progress() else { return false };
    let id = &turn.item.id;
    before.is_none_or(|before| before.uid() != after.uid() || template(id, &before) != template(id, &after))
}

impl<'a> Monitor<'a> {
    pub(super) fn new(run: &'a PhaseRun<'a>, open: &'a Open) -> Self {
        let diagnoser = Diagnoser::new(run.session.api.clone(), run.session.settings.waiting.last_lines);
        Self {
            run,
            open,
            diagnoser: Mutex::new(diagnoser),
            progress: RefCell::default(),
            findings: RefCell::default(),
            last_failures: RefCell::default(),
            looked_at: Cell::default(),
        }
    }

    pub(super) async fn run(&self) -> Infallible {
        join(held_back::warn_of_held_back(self.run), self.watch()).await.1
    }

    async fn watch(&self) -> Infallible {
        let session = self.run.session;
        let (first, usual, rare) =
            if session.settings.waiting.fail_fast { (0, 1, 2) } else { (INTERVAL, INTERVAL, RARE_INTERVAL) };
        let mut pause: u32 = 0;
        loop {
            sleep(TICK).await;
            pause = pause.saturating_sub(1);
            let Some(stalled) = self.note_progress().await else { continue };
            // A cause that has been shown is checked until it is gone.
            let is_due = stalled >= TICK * first || !self.findings.borrow().is_empty();
            if !is_due || pause > 0 || session.api.outage().is_some() {
                continue;
            }
            pause = if stalled < LONG_WAIT { usual } else { rare };
            let (steps, subjects) = self.subjects().await;
            drop(timeout(LOOK, self.give_up_on_held_back()).await);
            let began = Instant::now();
            let Diagnosis { findings, hopeless, is_complete } =
                self.diagnoser.lock().await.diagnose(&subjects, Round::Interim, LOOK).await;
            self.looked_at.set(is_complete.then_some(began));
            let mut known = self.findings.borrow_mut();
            if is_complete {
                known.clear();
            }
            self.last_failures
                .borrow_mut()
                .extend(findings.iter().filter(|(id, finding)| id.is_job() && is_containers_failure(finding)).cloned());
            known.extend(findings);
            if session.settings.waiting.fail_fast {
                let awaited = steps.into_iter().zip(&subjects).filter(|(_, subject)| subject.goal == Goal::Ready);
                let doomed = awaited.filter(|(_, subject)| hopeless.contains(&subject.id));
                for (step, finding) in doomed.filter_map(|(step, subject)| Some((step, known.get(&subject.id)?))) {
                    self.give_up(step, Failure::hopeless(finding.why.clone()));
                }
            }
            // A run that is ending tells its causes as errors.
            if session.stop.cause().is_none() {
                let current =
                    subjects.iter().filter_map(|subject| Some((subject.id.clone(), known.get(&subject.id)?.clone())));
                session.events.emit(Event::Findings(current.collect()));
            }
        }
    }

    /// The causes for the final report. If the cluster is slow to tell, the last ones known will do.
    pub(super) async fn final_findings(&self) -> HashMap<ObjectId, Finding> {
        let session = self.run.session;
        let known = self.findings.take();
        if matches!(session.stop.cause(), Some(Cause::Signal(_))) || session.api.outage().is_some() {
            return known;
        }
        let age = self.looked_at.get().map(|moment| moment.elapsed());
        self.note_progress().await;
        let (_, subjects) = self.subjects().await;
        if subjects.is_empty() {
            return known;
        }
        let is_explained = |subject: &Subject, age: Duration| {
            known.get(&subject.id).is_some_and(|finding| subject.stalled >= age || finding.why == subject.why)
        };
        let budget = match age.filter(|&age| subjects.iter().all(|subject| is_explained(subject, age))) {
            Some(age) if age < FRESH => return known,
            Some(_) => LAST_GLANCE,
            None => LAST_LOOK,
        };
        let Diagnosis { findings, is_complete, .. } =
            self.diagnoser.lock().await.diagnose(&subjects, Round::Last, budget).await;
        let mut all: HashMap<_, _> = findings.into_iter().chain(known.into_iter().filter(|_| !is_complete)).collect();
        for (id, earlier) in self.last_failures.take() {
            if let Some(finding) = all
                .get_mut(&id)
                .filter(|finding| subjects.iter().any(|subject| subject.id == id && subject.why == finding.why))
            {
                (finding.why, finding.logs) = (earlier.why, earlier.logs);
            }
        }
        all
    }

    /// Only after a stall, since something else may be about to make what is lacking.
    async fn give_up_on_held_back(&self) {
        let (run, progress) = (self.run, &self.progress);
        let at_risk = |(&step, progress): (&usize, &Progress)| {
            let Step::AwaitReady(at) = run.order.graph.steps[step] else { return None };
            let is_stalled = progress.at.elapsed() >= TICK * INTERVAL;
            (is_stalled && !run.order.relations[at].held_back.is_empty()).then_some((step, at))
        };
        let stalled: Vec<(usize, usize)> = progress.borrow().iter().filter_map(at_risk).collect();
        for (step, why) in
            join_all(stalled.into_iter().map(async |(step, at)| (step, held_back::held_back(run.turn(at)).await))).await
        {
            if let Some(why) = why {
                self.give_up(step, Failure::hopeless(why).advise(held_back::ADVICE));
            }
        }
    }

    fn give_up(&self, step: usize, failure: Failure) {
        if let Some(end) = self.open.borrow_mut().get_mut(&step) {
            end.get_or_insert(failure);
            self.run.session.stop.trigger(Cause::Failure);
        }
    }

    /// The open steps that wait for something, each with its item and what it says.
    fn waits(&self) -> Vec<(usize, usize, Why)> {
        let (run, open) = (self.run, self.open.borrow());
        let wait = |(&step, failure): (&usize, &Option<Failure>)| {
            let at = run.order.graph.steps[step].item()?;
            let own = failure.as_ref().map(|failure| failure.why.clone());
            Some((step, at, own.or_else(|| run.session.events.current_wait(&run.id(at)))?))
        };
        open.iter().filter_map(wait).collect()
    }

    /// Returns the longest time for which a wait has stood still.
    async fn note_progress(&self) -> Option<Duration> {
        let (waits, now) = (self.waits(), Instant::now());
        let steps: HashSet<usize> = waits.iter().map(|(step, ..)| *step).collect();
        self.progress.borrow_mut().retain(|step, _| steps.contains(step));
        for (step, at, why) in waits {
            give_way().await;
            let mut all = self.progress.borrow_mut();
            let progress = all.entry(step).or_insert(Progress { said: HashSet::new(), at: now });
            if progress.said.insert((self.live(at).map(|live| live.uid().to_owned()).unwrap_or_default(), why.message))
            {
                progress.at = now;
            }
        }
        self.progress.borrow().values().map(|progress| now - progress.at).max()
    }

    fn live(&self, at: usize) -> Option<Rc<Value>> {
        self.run.batch.store.peek(&self.run.items[at].resource, &self.run.id(at))
    }

    /// One subject for each item that waits, and its step.
    async fn subjects(&self) -> (Vec<usize>, Vec<Subject>) {
        let (mut seen, mut groups) = (HashSet::new(), HashMap::new());
        let (mut steps, mut subjects) = (Vec::new(), Vec::new());
        for (step, at, why) in self.waits().into_iter().filter(|(_, at, _)| seen.insert(*at)) {
            let relations = self.run.order.relations.get(at);
            let group: &[usize] = relations.map_or(&[], |relations| {
                if relations.backends.is_empty() { &relations.operators } else { &relations.backends }
            });
            let workloads: &Workloads = groups.entry(group.as_ptr()).or_insert_with(|| {
                group.iter().filter_map(|&other| Some((self.run.id(other), self.live(other)?))).collect()
            });
            steps.push(step);
            subjects.push(self.subject(step, at, why, workloads.clone()));
            give_way().await;
        }
        (steps, subjects)
    }

    fn subject(&self, step: usize, at: usize, why: Why, workloads: Workloads) -> Subject {
        let run = self.run;
        let dependents = run.states[at].family.get().map(|family| family.last_seen()).unwrap_or_default();
        let goal = match run.order.graph.steps[step] {
            Step::AwaitReady(_) | Step::AwaitEndpoint(_) | Step::AwaitStarted(_) => Goal::Ready,
            Step::AwaitGone(_) | Step::RemoveHook(_) => Goal::Gone,
            _ if why.reason == Reason::Terminating || !dependents.is_empty() => Goal::Gone,
            _ if self.live(at).is_some_and(|live| live.is_terminating()) => Goal::Gone,
            _ => Goal::Accepted,
        };
        Subject {
            id: run.id(at),
            resource: run.items[at].resource.clone(),
            live: self.live(at),
            goal,
            why,
            stalled: self.progress.borrow().get(&step).map(|progress| progress.at.elapsed()).unwrap_or_default(),
            repaired_at: run.session.changed_at.get().filter(|_| !has_new_pods(run.turn(at))),
            dependents,
            workloads,
        }
    }
}
