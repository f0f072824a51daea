//! Finds out why the hook that Helm waits for does not end. Helm's record says which it is.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::diagnose::{Diagnoser, Goal, Round, Subject};
use crate::inventory::helm::{self, Revision};
use crate::model::catalog::built_in;
use crate::model::error::{Fatal, Why};
use crate::model::event::Finding;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::readiness::{self, Readiness, Rules};
use crate::session::Session;
use crate::source::resolve::rough_id;

const LOOK: Duration = Duration::from_secs(5);

pub(super) struct HookWatch<'a> {
    session: &'a Session,
    release: &'a ObjectId,
    diagnoser: Diagnoser,
    /// The record when it was last read.
    record: Rc<serde_json::Value>,
    running: Vec<ObjectId>,
    since: Instant,
}

pub(super) struct Trouble {
    pub finding: Finding,
    pub is_hopeless: bool,
}

impl<'a> HookWatch<'a> {
    pub(super) fn new(session: &'a Session, release: &'a ObjectId) -> Self {
        let diagnoser = Diagnoser::new(session.api.clone(), session.settings.waiting.logs);
        Self { session, release, diagnoser, record: Rc::default(), running: Vec::new(), since: Instant::now() }
    }

    pub(super) async fn look(&mut self) -> Result<Option<Trouble>, Fatal> {
        let (api, ObjectId { namespace, name, .. }) = (&self.session.api, self.release);
        let Some(record) = helm::records(api, namespace, name).await?.pop().filter(helm::is_under_way) else {
            return Ok(None);
        };
        if record.body != self.record {
            let hooks = Revision::read(api, &record).await?.running_hooks();
            self.running = hooks.iter().map(|hook| rough_id(hook, namespace)).collect();
            (self.record, self.since) = (record.body, Instant::now());
        }
        // Helm waits for no other kinds.
        let Some(id) = self.running.iter().find(|id| id.is_job() || id.is_pod()) else { return Ok(None) };
        let resource = built_in(if id.is_job() { "Job" } else { "Pod" });
        let Some(live) = api.get(&resource, &id.namespace, &id.name).await? else { return Ok(None) };
        let why = match readiness::assess(id, &live, Rules { to_completion: true, ..Rules::default() }) {
            Readiness::Pending(why) | Readiness::Idle(why) => why,
            // One that has failed may be the last revision's, which Helm is about to replace.
            _ => return Ok(None),
        };
        let subject = Subject {
            id: id.clone(),
            resource,
            live: Some(Rc::new(live)),
            goal: Goal::Ready,
            why,
            stalled: self.since.elapsed(),
            dependents: Vec::new(),
            workloads: Rc::default(),
        };
        let mut diagnosis = self.diagnoser.diagnose(&[subject], Round::Interim, LOOK).await;
        let running = || Finding { why: Why::new(Reason::Running, "it is running"), next: None, logs: Vec::new() };
        let mut finding = diagnosis.findings.pop().map_or_else(running, |(_, finding)| finding);
        finding.why.message = format!("its hook {}: {}", id.short(), finding.why.message);
        Ok(Some(Trouble { finding, is_hopeless: diagnosis.hopeless.contains(id) }))
    }
}
