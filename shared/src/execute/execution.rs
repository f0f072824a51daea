//! What the phases of a plan share while it is carried out.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::command;
use super::stability::{self, Candidate};
use super::steps::{self, PhaseRun};
use super::verify::{self, Evidence, Standard};
use crate::helm::Pending;
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::{Event, ObjectResult, Outcome};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::workload::{serves, template_pointer};
use crate::plan::{Change, Log, Plan, Record, Steps, Work};
use crate::removal::Readings;
use crate::rules::deletion::Scope;
use crate::rules::readiness::stability::Watcher;
use crate::session::Session;
use crate::source::desired::Label;
use crate::source::manifest::Document;
use crate::source::resolve::rough_id;
use crate::write::Batch;

/// Each named stage has one of its own, with its own session.
pub struct Execution<'a> {
    pub session: &'a Session,
    /// The set whose lock the run holds.
    pub set: Option<&'a Set>,
    /// The named stage that it is for, if any.
    pub(super) stage: Option<Label>,
    pub log: Rc<RefCell<Log>>,
    /// What the deletions so far have learnt about what goes and what stays.
    pub(super) known: Rc<RefCell<Scope>>,
    /// The Helm revisions that it has begun and not ended.
    pub(super) pending: RefCell<Vec<Pending>>,
    evidence: Rc<RefCell<Vec<Evidence>>>,
    /// The workloads that have been seen to stay up since they were last written.
    stable: Rc<RefCell<HashMap<ObjectId, Watcher>>>,
    /// How often any stage has written or waited for something.
    activity: Rc<Cell<usize>>,
    /// What was read to make the plan, and the activity by then. It is of no use after any more.
    readings: RefCell<Option<(Readings, usize)>>,
}

impl<'a> Execution<'a> {
    pub fn new(session: &'a Session, set: Option<&'a Set>) -> Self {
        Self {
            session,
            set,
            stage: None,
            log: Rc::default(),
            known: Rc::default(),
            pending: RefCell::default(),
            evidence: Rc::default(),
            stable: Rc::default(),
            activity: Rc::default(),
            readings: RefCell::default(),
        }
    }

    pub(super) fn for_stage<'s>(&'s self, session: &'s Session, label: &Label) -> Execution<'s> {
        self.log.borrow_mut().stages.push(label.index);
        Execution {
            session,
            set: self.set,
            stage: Some(label.clone()),
            log: self.log.clone(),
            known: self.known.clone(),
            pending: RefCell::default(),
            evidence: self.evidence.clone(),
            stable: self.stable.clone(),
            activity: self.activity.clone(),
            readings: self.readings.clone(),
        }
    }

    pub(super) fn begin(&self, readings: Readings) {
        self.readings.replace(Some((readings, self.activity.get())));
    }

    /// For work that has changed the cluster in ways that we have not seen.
    pub(super) fn forget_readings(&self) {
        self.activity.update(|count| count + 1);
    }

    fn planned_readings(&self) -> Option<Readings> {
        self.readings.borrow_mut().take_if(|(_, activity)| *activity != self.activity.get());
        self.readings.borrow().as_ref().map(|(readings, _)| readings.clone())
    }

    pub(super) fn readings(&self) -> Readings {
        self.planned_readings().unwrap_or_else(|| Readings::new(&self.session.api))
    }

    pub(super) fn report_kept(&self, steps: &Steps) {
        for (item, why) in &steps.kept {
            if item.reported {
                report(self.session, item, Outcome::Kept, Some(why.clone()));
            } else {
                self.session.events.note(format!("keeping {}: {}", item.id, why.message));
            }
        }
    }

    /// Says what a phase has to say before its first step, and sets it up.
    pub(super) fn open<'s>(&'s self, steps: &'s Steps, readings: &Readings) -> PhaseRun<'s> {
        let events = &self.session.events;
        steps.notes.iter().for_each(|note| events.note(note));
        for (id, api_version) in &steps.unserved {
            report_result(self.session, id, api_version, None, Outcome::Gone, None);
        }
        self.report_kept(steps);
        steps.spent.iter().for_each(|item| report(self.session, item, Outcome::Unchanged, None));
        events.warn_all(steps.warnings.iter().cloned());
        events.emit(Event::Expecting(steps.items.iter().filter(|item| item.reported).count()));
        let batch = steps.batch(self.session, self.set, readings);
        batch.inspector.scope.borrow_mut().staying.extend(self.known.borrow().staying.iter().cloned());
        batch.inspector.scope.borrow_mut().owners_of_staying.extend(self.known.borrow().owners_of_staying.clone());
        PhaseRun::new(steps, batch, self.planned_readings().is_none())
    }

    /// Enters a phase that has ended in the log, and returns its records.
    pub(super) fn close(&self, stage: Option<usize>, phase: &PhaseRun<'_>) -> Vec<Record> {
        let records = phase.records(stage);
        for record in &records {
            self.stable.borrow_mut().remove(&record.item.id);
        }
        let mut log = self.log.borrow_mut();
        let places = log.records.len()..log.records.len() + records.len();
        log.records.extend(records.iter().cloned());
        let last_active = phase.last_active.get();
        self.evidence.borrow_mut().push(Evidence {
            records: places,
            store: phase.batch().store.clone(),
            began: phase.began,
            last_active,
        });
        self.known.borrow_mut().learn_from(&phase.batch().inspector.scope.borrow());
        if last_active.is_some() {
            self.forget_readings();
        }
        records
    }

    /// Runs a phase that only waits for readiness.
    pub(super) async fn await_ready(&self, stage: Option<usize>, steps: &Steps, readings: &Readings) {
        let phase = self.open(steps, readings);
        steps::drive(&phase, steps::await_ready).await;
        self.close(stage, &phase);
    }

    /// A stage answers only for itself and for those that it follows.
    fn own_evidence(&self) -> Vec<Evidence> {
        let log = self.log.borrow();
        let is_relevant = |evidence: &&Evidence| {
            let stage = log.records[evidence.records.clone()].first().and_then(|record| record.stage);
            self.stage.as_ref().zip(stage).is_none_or(|(own, stage)| stage == own.index || own.after.contains(&stage))
        };
        self.evidence.borrow().iter().filter(is_relevant).cloned().collect()
    }

    /// Returns the objects that are idle.
    pub(super) async fn verify(&self, standard: Standard) -> Result<Vec<(ObjectId, Why)>, Fatal> {
        let (records, evidence) = (self.log.borrow().records.clone(), self.own_evidence());
        self.session.attempt(verify::verify(self.session, &records, &evidence, standard)).await
    }

    /// The workloads that have been waited for, each as it was last seen.
    fn ready_workloads(&self) -> Vec<Candidate> {
        let (log, mut all) = (self.log.borrow(), BTreeMap::new());
        for Evidence { records, store, .. } in self.own_evidence() {
            let awaited =
                log.records[records].iter().filter(|record| record.was_awaited && record.item.role != Role::Remove);
            for Record { item, write, .. } in awaited.filter(|record| template_pointer(&record.item.id).is_some()) {
                let before = write.as_ref().and_then(|write| write.before.clone());
                let candidate = |live| Candidate { item: item.clone(), live, before, seen: None };
                all.extend(store.peek(&item.resource, &item.id).map(|live| (&item.id, candidate(live))));
            }
        }
        all.into_values().collect()
    }

    /// A second look goes on from what the first has seen, and leaves no workload out.
    pub(super) async fn await_stable(&self, is_second_look: bool) {
        let mut candidates = self.ready_workloads();
        candidates.retain(|candidate| is_second_look || !self.stable.borrow().contains_key(&candidate.item.id));
        for candidate in candidates.iter_mut().filter(|_| is_second_look) {
            let first = self.stable.borrow_mut().remove(&candidate.item.id);
            candidate.seen = first.or_else(|| Some(Watcher::new(self.session.settings.waiting.stable_for)));
        }
        let watched = Box::pin(stability::await_stable(self.session, candidates)).await;
        if self.session.is_going_well() {
            self.stable.borrow_mut().extend(watched);
        }
    }

    /// A command that fails is the failure of the workloads that the run has changed.
    pub(super) async fn run_command(&self, line: &str) -> Result<(), Fatal> {
        let session = self.session;
        let outcome = session.attempt(Box::pin(command::run(session, line))).await;
        let unfinished = |fatal: Fatal| Fatal {
            message: format!("{}\nThe --verify command had not ended: {line}", fatal.message),
            ..fatal
        };
        let Some((why, last_lines)) = outcome.map_err(unfinished)? else {
            self.forget_readings();
            return Ok(());
        };
        session.failed.set(true);
        session.events.error(format!("{} ({}){last_lines}", why.message, why.reason.word()));
        let changes = self.log.borrow().changes();
        for Change { item, .. } in
            changes.iter().filter(|change| change.after.is_some() && serves(&change.item.id, &change.item.body))
        {
            report(session, item, Outcome::Failed, Some(why.clone()));
        }
        Ok(())
    }

    /// Reports a plan of which nothing is carried out, because `culprit` is refused.
    pub(super) fn refuse(&self, plan: &Plan, culprit: &ObjectId) {
        let readings = self.readings();
        let why =
            Why::new(Reason::PreflightFailed, format!("nothing is deleted or changed, because {culprit} was refused"));
        for phase in plan.foreseen() {
            let Some(steps) = phase.work.steps() else { continue };
            let batch = Batch::new(self.session, self.set, &readings, &steps.items, &steps.order, &steps.terms);
            let run = PhaseRun::new(steps, batch, false);
            run.conclude_refusals();
            if matches!(phase.work, Work::Steps(_)) {
                run.skip_all(&why);
            }
        }
        self.session.events.error(why.message);
    }
}

/// The result of an object that needs no step.
pub fn report(session: &Session, item: &Item, outcome: Outcome, why: Option<Why>) {
    report_result(session, &item.id, &item.resource.api_version(), item.uid.clone(), outcome, why);
}

/// The same for a manifest whose kind is not served yet.
pub(super) fn report_document(session: &Session, document: &Document, outcome: Outcome, why: Option<Why>) {
    let id = rough_id(document, &session.api.connection.namespace);
    report_result(session, &id, document.body.text("apiVersion"), None, outcome, why);
}

fn report_result(
    session: &Session,
    id: &ObjectId,
    api_version: &str,
    uid: Option<String>,
    outcome: Outcome,
    why: Option<Why>,
) {
    let dry_run = session.settings.is_dry_run();
    session.events.emit(Event::Expecting(1));
    session.events.emit(Event::Result(ObjectResult {
        id: id.clone(),
        api_version: api_version.into(),
        uid,
        outcome,
        action: None,
        why,
        dry_run,
    }));
}
