//! How the stages and phases of a plan have ended, and what that makes of the run.

use crate::model::error::{Exit, Fatal};
use crate::model::stop::Cause;
use crate::model::text::first_few;
use crate::session::Session;

pub(super) struct Ending {
    pub has_succeeded: bool,
    outcome: Result<(), Fatal>,
    pub stage: Option<StageEnding>,
}

pub(super) struct StageEnding {
    name: String,
    exit: Exit,
    /// Continues "stage NAME".
    summary: String,
}

impl Ending {
    pub fn of_phase(session: &Session, outcome: Result<(), Fatal>) -> Self {
        Self { has_succeeded: outcome.is_ok() && session.is_going_well(), outcome, stage: None }
    }

    pub fn of_stage(run: &Session, stage: &Session, name: &str, mut outcome: Result<(), Fatal>) -> Self {
        let has_succeeded = outcome.is_ok() && stage.is_going_well();
        let exit = match (stage.exit(), &outcome) {
            _ if run.stop.cause() == Some(Cause::Failure) && stage.exit() == Exit::Done => {
                // Its only fault is that another stage has ended the run.
                outcome = Ok(());
                Exit::Done
            }
            (Exit::Done, Err(fatal)) => fatal.exit,
            (exit, _) => exit,
        };
        let summary = match exit {
            Exit::Done => "was stopped".into(),
            Exit::TimedOut if stage.deadline.passed_limit().is_some() => stage.timeout_text(),
            _ => "did not succeed".into(),
        };
        Self { has_succeeded, outcome, stage: Some(StageEnding { name: name.into(), exit, summary }) }
    }
}

/// Those that have not succeeded, in the order in which they came.
#[derive(Default)]
pub(super) struct Endings(Vec<Ending>);

impl Endings {
    pub fn add(&mut self, ending: Ending) {
        self.0.extend((!ending.has_succeeded).then_some(ending));
    }

    pub fn has_error(&self) -> bool {
        self.0.iter().any(|ending| ending.outcome.is_err())
    }

    /// Makes the stages' verdicts the run's, and returns the first error. The others are only printed.
    pub fn conclude(self, session: &Session, skipped: Vec<&str>) -> Result<(), Fatal> {
        let (mut first, mut summaries) = (Ok(()), Vec::new());
        let is_alone = self.0.len() == 1 && skipped.is_empty();
        for Ending { outcome, stage, .. } in self.0 {
            if let Some(StageEnding { name, exit, summary }) = stage {
                summaries.extend((outcome.is_ok() || !is_alone).then(|| format!("stage {name} {summary}")));
                match exit {
                    Exit::TimedOut => session.timed_out.set(true),
                    Exit::Failed | Exit::BadInput if outcome.is_ok() || first.is_err() => session.failed.set(true),
                    _ => {}
                }
            }
            match outcome {
                Err(fatal) if first.is_err() => session.events.error(fatal.message),
                Err(fatal) => first = Err(fatal),
                Ok(()) => {}
            }
        }
        if !summaries.is_empty() {
            summaries.extend((!skipped.is_empty()).then(|| format!("not started: {}", first_few(skipped, 20))));
            session.events.error(summaries.join("; "));
        }
        first
    }
}
