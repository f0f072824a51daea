//! What the phases of a plan share while it is carried out.

use std::cell::RefCell;

use super::steps::{self, PhaseRun};
use super::verify::{self, Evidence, Standard};
use crate::helm::Pending;
use crate::inventory::set::Set;
use crate::model::error::{Exit, Fatal, Why};
use crate::model::event::{Event, ObjectResult, Outcome};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::plan::{Log, Phase, Plan, Record, Steps, Work};
use crate::removal::Readings;
use crate::rules::deletion::Scope;
use crate::session::{Session, StageLimit};
use crate::source::desired::Label;
use crate::source::manifest::Document;
use crate::source::resolve::rough_id;
use crate::write::Batch;

pub struct Execution<'a> {
    pub session: &'a Session,
    /// The set whose lock the run holds.
    pub set: Option<&'a Set>,
    pub log: RefCell<Log>,
    /// What the deletions so far have learnt about what goes and what stays.
    pub(super) known: RefCell<Scope>,
    /// The Helm revisions that the run has begun and not ended.
    pub(super) pending: RefCell<Vec<Pending>>,
    evidence: RefCell<Vec<Evidence>>,
    /// What was read to make the plan, until something has been written or waited for.
    readings: RefCell<Option<Readings>>,
    stage: RefCell<Option<(Label, Option<StageLimit<'a>>)>>,
}

impl<'a> Execution<'a> {
    pub fn new(session: &'a Session, set: Option<&'a Set>) -> Self {
        Self {
            session,
            set,
            log: RefCell::default(),
            known: RefCell::default(),
            pending: RefCell::default(),
            evidence: RefCell::default(),
            readings: RefCell::default(),
            stage: RefCell::default(),
        }
    }

    pub(super) fn begin(&self, readings: Readings) {
        self.readings.replace(Some(readings));
    }

    /// For work that has changed the cluster in ways that we have not seen.
    pub(super) fn forget_readings(&self) {
        self.readings.take();
    }

    pub(super) fn readings(&self) -> Readings {
        self.readings.borrow().clone().unwrap_or_else(|| Readings::new(&self.session.api))
    }

    pub(super) fn is_in_stage(&self, stage: Option<&Label>) -> bool {
        self.stage.borrow().as_ref().map(|(label, _)| label) == stage
    }

    pub(super) fn enter_stage(&self, label: &Label) {
        if self.is_in_stage(Some(label)) {
            return;
        }
        self.leave_stage();
        if let Some(name) = &label.name {
            self.session.events.note(format!("stage {name} ({} of {})", label.index + 1, label.count));
        }
        self.stage.replace(Some((label.clone(), label.timeout.map(|limit| self.session.deadline.limit_stage(limit)))));
    }

    pub(super) fn leave_stage(&self) {
        self.stage.take();
    }

    pub(super) fn report_failed_stage(&self, unstarted: &[Phase]) {
        let stage = self.stage.borrow();
        let Some((label @ Label { name: Some(name), .. }, _)) = &*stage else { return };
        let is_of_later_stage = |phase: &Phase| phase.stage.as_ref().is_some_and(|other| other != label);
        let rest = if unstarted.iter().any(is_of_later_stage) { "; the later stages were not started" } else { "" };
        let is_late = label.timeout.is_some() && self.session.exit() == Exit::TimedOut;
        let ending = if is_late { self.session.timeout_text() } else { "did not succeed".into() };
        self.session.events.error(format!("stage {name} {ending}{rest}"));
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
        PhaseRun::new(steps, batch, self.readings.borrow().is_none())
    }

    /// Enters a phase that has ended in the log, and returns its records.
    pub(super) fn close(&self, stage: Option<usize>, phase: &PhaseRun<'_>) -> Vec<Record> {
        let records = phase.records(stage);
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

    /// Returns the objects that are idle.
    pub(super) async fn verify(&self, standard: Standard) -> Result<Vec<(ObjectId, Why)>, Fatal> {
        let records = self.log.borrow().records.clone();
        let evidence = self.evidence.borrow().clone();
        self.session.attempt(verify::verify(self.session, &records, &evidence, standard)).await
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
