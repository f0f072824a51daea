//! Watches a Job and its Pods, and asks for a diagnosis while its container does not run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::prepare::Prepared;
use crate::cluster::store::{Blocked, Store, View};
use crate::diagnose::{Diagnoser, Goal, Round, Subject};
use crate::model::catalog::built_in;
use crate::model::error::{Fatal, Why};
use crate::model::event::{Event, Finding};
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::rules::job::{Ending, Referee, has_ended};
use crate::session::Session;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const LOOK: Duration = Duration::from_secs(4);
/// A Job that waits for long is looked into at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The Job and its Pods.
type Sight = (Option<Rc<Value>>, Vec<Rc<Value>>);

pub(super) struct Watch<'a> {
    session: &'a Session,
    prepared: &'a Prepared,
    store: Store,
    referee: RefCell<Referee>,
    /// Since when no container of the Job has been running.
    idle_since: Cell<Option<Instant>>,
    finding: RefCell<Option<Finding>>,
}

fn not_started() -> Why {
    Why::new(Reason::ContainerCreating, "its container has not started")
}

impl<'a> Watch<'a> {
    pub fn new(session: &'a Session, prepared: &'a Prepared) -> Self {
        let referee = RefCell::new(Referee::new(&prepared.task.container));
        Self {
            session,
            prepared,
            store: Store::new(session.api.clone()),
            referee,
            idle_since: Cell::default(),
            finding: RefCell::default(),
        }
    }

    /// Both are asked for at once.
    fn read(&self, view: &View<'_>) -> Result<Sight, Blocked> {
        let pods = view
            .all(&built_in("Pod"), &self.prepared.id.namespace)
            .map(|pods| pods.related(&ownership::link("Job", &self.prepared.id.name)));
        match view.object(&built_in("Job"), &self.prepared.id)? {
            Some(job) if !self.prepared.is_own(&job) => Ok((None, Vec::new())),
            job => Ok((job, pods?)),
        }
    }

    /// Fails for a Pod that will not start without a change.
    pub async fn until_ended(&self) -> Result<Ending, Fatal> {
        let look = |view: &View<'_>| {
            let (job, pods) = self.read(view)?;
            let pods = Vec::from_iter(pods.iter().map(Rc::as_ref));
            let mut referee = self.referee.borrow_mut();
            if let Some(ending) = referee.look(job.as_deref(), &pods) {
                return Ok(ending);
            }
            let is_running = pods.iter().any(|pod| referee.is_running(pod));
            Err(Blocked::Waiting(if is_running { Why::new(Reason::Running, "") } else { not_started() }))
        };
        let on_wait = |why: Why| {
            if why.reason == Reason::Running {
                self.idle_since.set(None);
                self.finding.take();
                self.session.events.done_waiting(&self.prepared.id);
            } else {
                self.idle_since.update(|since| since.or(Some(Instant::now())));
                self.session.events.waiting(&self.prepared.id, why);
            }
            Ok(())
        };
        tokio::select! {
            ending = self.store.until(look, on_wait) => ending.map_err(|why| Fatal::failed(format!("{}: {}", self.prepared.id, why.message))),
            () = self.until_hopeless() => Err(self.explain(Fatal::failed("the Job cannot run"))),
        }
    }

    async fn until_hopeless(&self) {
        let mut diagnoser = Diagnoser::new(self.session.api.clone(), self.session.settings.waiting.last_lines);
        let stalled = || self.idle_since.get().map(|since| since.elapsed());
        loop {
            sleep((stalled().unwrap_or_default() / 4).clamp(BETWEEN_LOOKS, LONGEST_PAUSE)).await;
            let Some(stalled) = stalled().filter(|stalled| *stalled >= BETWEEN_LOOKS / 2) else { continue };
            let resource = built_in("Job");
            let subject = Subject {
                id: self.prepared.id.clone(),
                live: self.store.peek(&resource, &self.prepared.id),
                resource,
                goal: Goal::Ready,
                why: not_started(),
                stalled,
                dependents: Vec::new(),
                workloads: Rc::default(),
                repaired_at: None,
            };
            let diagnosis = diagnoser.diagnose(&[subject], Round::Interim, LOOK).await;
            if self.idle_since.get().is_none() {
                continue;
            }
            self.finding.replace(diagnosis.findings.first().map(|(_, finding)| finding.clone()));
            if !diagnosis.hopeless.is_empty() {
                return;
            }
            self.session.events.emit(Event::Findings(diagnosis.findings));
        }
    }

    /// Adds what keeps the container from starting, if that is known.
    pub fn explain(&self, fatal: Fatal) -> Fatal {
        let cause =
            self.finding.take().map(|finding| format!(": {} ({})", finding.why.message, finding.why.reason.word()));
        let cause = cause.or(self.idle_since.get().map(|_| format!(": {}", not_started().message)));
        Fatal { message: format!("{}: {}{}", self.prepared.id, fatal.message, cause.unwrap_or_default()), ..fatal }
    }

    /// Only a Job that its controller has ended does.
    pub fn will_expire(&self) -> bool {
        self.store.peek(&built_in("Job"), &self.prepared.id).is_some_and(|job| has_ended(&job))
    }

    pub async fn until_gone(&self) -> Result<(), Why> {
        let look = |view: &View<'_>| match Blocked::unless_forbidden(self.read(view))? {
            Some((job, pods)) if job.is_some() || !pods.is_empty() => {
                Err(Blocked::waiting(Reason::Deleting, "its Pod is being stopped"))
            }
            _ => Ok(()),
        };
        let on_wait = |why: Why| {
            self.session.events.waiting(&self.prepared.id, why);
            Ok(())
        };
        self.store.until(look, on_wait).await
    }
}
