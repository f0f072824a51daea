//! What the engine reports. It never prints; `report` turns these events into text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use crate::model::error::Why;
use crate::model::mask::{KnownSecrets, masked_pair};
use crate::model::object::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
    Recreated,
    Restored,
    Pruned,
    Deleted,
    Kept,
    Gone,
    Ready,
    Skipped,
    Failed,
}

impl Outcome {
    /// What it is called in a run that puts things back.
    pub fn as_restoration(self) -> Self {
        if matches!(self, Self::Created | Self::Configured | Self::Recreated) { Self::Restored } else { self }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Recreated => "recreated",
            Self::Restored => "restored",
            Self::Pruned => "pruned",
            Self::Deleted => "deleted",
            Self::Kept => "kept",
            Self::Gone => "gone",
            Self::Ready => "ready",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }
}

/// The last word on one object.
#[derive(Clone, Debug)]
pub struct ObjectResult {
    pub id: ObjectId,
    pub api_version: String,
    pub uid: Option<String>,
    pub outcome: Outcome,
    /// What was done to an object that then failed.
    pub action: Option<Outcome>,
    pub why: Option<Why>,
    pub dry_run: bool,
}

/// The cause of a wait. Objects whose findings have the same `why` are reported together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub why: Why,
    /// The command that the user would run next.
    pub next: Option<String>,
    /// A failed container's last lines.
    pub logs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanRow {
    /// Rows of one depth can run together.
    pub depth: usize,
    pub action: String,
    pub subject: String,
    /// What it waits for, each with the reason.
    pub waits: Vec<String>,
}

/// How the undoing of a failed run went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    Done,
    Failed,
}

#[derive(Clone, Debug)]
pub enum Event {
    Note(String),
    Warning(String),
    /// It is printed at the end of the run, before the verdict.
    Error(String),
    /// Text for stdout, exactly as it is, from a command that has no result lines.
    Output(Vec<u8>),
    /// Where the run works.
    Place {
        context: String,
        namespace: String,
    },
    /// The revision of a set or a Helm release that stands for the run.
    Revision {
        number: u64,
        of: String,
    },
    /// The end of a log that has gone to stdout, for the report.
    LastLines(String),
    /// The undoing of a failed run begins, so its errors are printed at once too.
    Undoing,
    /// The verdict says so.
    Undone(Undo),
    /// These two are about the [current stage](current_stage).
    StageBegun,
    StageEnded {
        has_changed: bool,
    },
    /// A line that a container has printed.
    Log {
        source: String,
        line: String,
    },
    Request(String),
    Plan(Vec<PlanRow>),
    Diff {
        id: ObjectId,
        before: Value,
        after: Value,
    },
    /// This many more results are to come.
    Expecting(usize),
    Waiting(ObjectId, Why),
    DoneWaiting(ObjectId),
    /// Every cause that is known now; it replaces the earlier ones.
    Findings(Vec<(ObjectId, Finding)>),
    Result(ObjectResult),
}

impl Event {
    /// No event leaves with a Secret's value in it. Whoever makes an `Output` has masked its objects.
    fn masked(mut self, secrets: &KnownSecrets) -> Self {
        let redact = |text: &mut String| *text = secrets.redact(text);
        match &mut self {
            Self::Note(text)
            | Self::Warning(text)
            | Self::Error(text)
            | Self::LastLines(text)
            | Self::Log { line: text, .. } => redact(text),
            Self::Waiting(_, why) | Self::Result(ObjectResult { why: Some(why), .. }) => redact(&mut why.message),
            Self::Diff { before, after, .. } => (*before, *after) = masked_pair(before, after, secrets),
            Self::Findings(findings) => {
                for (_, finding) in findings {
                    redact(&mut finding.why.message);
                    finding.logs = secrets.redact(&finding.logs.join("\n")).lines().map(str::to_owned).collect();
                }
            }
            _ => {}
        }
        self
    }
}

tokio::task_local! {
    static STAGE: Option<Rc<str>>;
}

/// Makes all events of some work a stage's, whichever layer they come from.
pub async fn as_part_of<T>(stage: Option<&str>, work: impl Future<Output = T>) -> T {
    STAGE.scope(stage.map(Rc::from), work).await
}

/// The name of the stage whose work is running right now, if the run has several.
pub fn current_stage() -> Option<Rc<str>> {
    STAGE.try_with(Clone::clone).ok().flatten()
}

/// Why an object is waited for, and by which stage.
type Wait = (Why, Option<Rc<str>>);

/// Where events go. It remembers each object's current wait, which becomes its reason if time runs out.
#[derive(Clone)]
pub struct Events {
    sink: Rc<dyn Fn(Event)>,
    waits: Rc<RefCell<HashMap<ObjectId, Wait>>>,

    secrets: Rc<KnownSecrets>,
}

impl Events {
    pub fn new(sink: impl Fn(Event) + 'static) -> Self {
        Self { sink: Rc::new(sink), waits: Rc::default(), secrets: Rc::default() }
    }

    pub fn secrets(&self) -> &KnownSecrets {
        &self.secrets
    }

    pub fn emit(&self, event: Event) {
        (self.sink)(event.masked(&self.secrets));
    }

    pub fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Warning(text.into()));
    }

    pub fn warn_all(&self, texts: impl IntoIterator<Item = String>) {
        texts.into_iter().for_each(|text| self.warn(text));
    }

    pub fn error(&self, text: impl Into<String>) {
        self.emit(Event::Error(text.into()));
    }

    pub fn waiting(&self, id: &ObjectId, why: Why) {
        if self.waits.borrow().get(id).is_none_or(|(known, _)| *known != why) {
            self.waits.borrow_mut().insert(id.clone(), (why.clone(), current_stage()));
            self.emit(Event::Waiting(id.clone(), why));
        }
    }

    pub fn done_waiting(&self, id: &ObjectId) {
        if self.waits.borrow_mut().remove(id).is_some() {
            self.emit(Event::DoneWaiting(id.clone()));
        }
    }

    /// The waits that are under way, in order. A stage gets only its own.
    pub fn current_waits(&self) -> Vec<(ObjectId, Why)> {
        let (all, own) = (self.waits.borrow(), current_stage());
        let waits = all.iter().filter(|(_, (_, stage))| own.is_none() || *stage == own);
        let mut waits = Vec::from_iter(waits.map(|(id, (why, _))| (id.clone(), why.clone())));
        waits.sort();
        waits
    }

    pub fn current_wait(&self, id: &ObjectId) -> Option<Why> {
        self.waits.borrow().get(id).map(|(why, _)| why.clone())
    }
}
