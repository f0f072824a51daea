//! What every part of a run shares: the settings, the cluster, the clock and the verdict so far.

mod deadline;

pub use self::deadline::Deadline;

use std::cell::Cell;
use std::future::Future;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::cluster::{Api, DeleteOptions};
use crate::model::api_error::ApiError;
use crate::model::condition::Condition;
use crate::model::duration::format_duration;
use crate::model::error::{Exit, Fatal, Why};
use crate::model::event::Events;
use crate::model::item::Item;
use crate::model::loss::{self, Loss};
use crate::model::stop::{Cause, Stop};
use crate::model::text::bullets;
use crate::rules::fields;
use crate::rules::readiness::HealthRules;
use crate::rules::readiness::stability::Period;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Run,
    DryRun,
    /// Not even a dry run may be sent.
    ReadOnly,
}

/// What counts as ready or gone, and what is shown meanwhile.
#[derive(Clone, Debug, Default)]
pub struct WaitSettings {
    pub conditions: Vec<Condition>,
    pub health_rules: HealthRules,
    pub wait_for_address: bool,
    pub ignore_dependents: bool,
    pub fail_fast: bool,
    pub logs: bool,
    /// Whether an error has a failed container's last lines.
    pub last_lines: bool,
    pub stable_for: Period,
}

#[derive(Clone, Debug)]
pub struct WriteSettings {
    pub manager: String,
    pub force_conflicts: bool,
}

impl Default for WriteSettings {
    fn default() -> Self {
        Self { manager: "kubectl".into(), force_conflicts: false }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeleteSettings {
    pub allow_data_loss: bool,
    pub options: DeleteOptions,
}

/// How each kind of step behaves. What a plugin is to do is in that plugin's own settings.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub started: jiff::Timestamp,
    /// Zero means: look once, and do not wait.
    pub timeout: Duration,
    pub mode: Mode,
    pub waiting: WaitSettings,
    pub writing: WriteSettings,
    pub deleting: DeleteSettings,
    /// `--kubeconfig`, for the commands that we suggest.
    pub kubeconfig: Option<String>,
}

impl Settings {
    pub fn is_dry_run(&self) -> bool {
        self.mode != Mode::Run
    }
}

/// Asks the person at the terminal a question.
pub type Prompt = Box<dyn Fn(String) -> futures::future::LocalBoxFuture<'static, bool>>;

pub struct Session {
    pub settings: Settings,
    pub api: Rc<Api>,
    pub events: Events,
    pub stop: Rc<Stop>,
    pub deadline: Deadline,
    /// Present only on a terminal, without `--yes`. Stages take turns with it.
    pub prompt: Option<Rc<Mutex<Prompt>>>,
    pub failed: Rc<Cell<bool>>,
    pub timed_out: Cell<bool>,
    /// When the run last changed an object, by the cluster's clock. That may have been the repair of an old fault.
    pub changed_at: Rc<Cell<Option<jiff::Timestamp>>>,
}

impl Session {
    /// The field manager under which an item is written.
    pub fn manager_of(&self, item: &Item) -> &str {
        if item.release.is_some() { fields::helm::MANAGER } else { &self.settings.writing.manager }
    }

    /// For work that follows a failure, and has a deadline and a verdict of its own.
    pub fn follow_up(&self, settings: Settings) -> Self {
        let stop = self.stop.follow_up();
        self.events.current_waits().iter().for_each(|(id, _)| self.events.done_waiting(id));
        Self {
            deadline: Deadline::start(settings.timeout, stop.clone()),
            api: self.api.clone(),
            events: self.events.clone(),
            prompt: None,
            failed: Rc::default(),
            timed_out: Cell::default(),
            changed_at: self.changed_at.clone(),
            settings,
            stop,
        }
    }

    /// For one stage. It has a verdict of its own, and can be stopped by itself or with the whole run.
    pub fn for_stage(&self, limit: Option<Duration>) -> Self {
        let stop = self.stop.branch();
        Self {
            settings: self.settings.clone(),
            api: self.api.clone(),
            events: self.events.clone(),
            deadline: self.deadline.for_stage(limit, stop.clone()),
            prompt: self.prompt.clone(),
            failed: Rc::default(),
            timed_out: Cell::default(),
            changed_at: self.changed_at.clone(),
            stop,
        }
    }

    /// Runs work that comes before or between plans, and gives it up if the run is stopped.
    pub async fn attempt<T>(&self, work: impl Future<Output = Result<T, Fatal>>) -> Result<T, Fatal> {
        self.stop.guard(work).await.unwrap_or_else(|| {
            let (Fatal { exit, message }, waits) = (self.stopped(), self.events.current_waits());
            Err(Fatal {
                exit,
                message: message + &bullets(waits.iter().map(|(id, why)| format!("{id}: {}", why.message))),
            })
        })
    }

    pub fn stopped(&self) -> Fatal {
        match (self.stop.cause(), self.api.outage()) {
            (Some(Cause::Signal(exit)), _) => Fatal { exit, message: "interrupted".into() },
            (Some(Cause::Deadline), None) => Fatal { exit: Exit::TimedOut, message: self.timeout_text() },
            (Some(Cause::Deadline), Some(outage)) => Fatal::failed(format!("{}: {outage}", self.timeout_text())),
            _ => Fatal::failed("stopped after a failure"),
        }
    }

    pub fn timeout_text(&self) -> String {
        format!("timed out after {}", format_duration(self.deadline.passed_limit().unwrap_or(self.settings.timeout)))
    }

    /// Whether everything so far has succeeded, so that the next thing may start.
    pub fn is_going_well(&self) -> bool {
        !self.failed.get() && !self.timed_out.get() && self.stop.cause().is_none()
    }

    /// Ends a run that is not going well. A stop that no result has accounted for becomes its error.
    pub fn give_up(&self) -> Result<(), Fatal> {
        if self.exit() == Exit::Done { Err(self.stopped()) } else { Ok(()) }
    }

    /// Whether the run would make changes with nobody there to ask.
    pub fn lacks_consent(&self) -> bool {
        self.prompt.is_none() && !self.settings.is_dry_run()
    }

    /// Asks before deleting, if there is someone to ask. The time that they take does not count.
    pub async fn confirm(&self, losses: &[Loss]) -> Result<(), Fatal> {
        let Some(prompt) = self.prompt.as_ref().filter(|_| !losses.is_empty()) else { return Ok(()) };
        let question = loss::question(losses);
        let asking = async {
            let ask = prompt.lock().await;
            Ok(self.deadline.paused(ask(question)).await)
        };
        let agreed = self.attempt(asking).await?;
        if agreed { Ok(()) } else { Err(Fatal::failed("cancelled; nothing was deleted")) }
    }

    pub fn exit(&self) -> Exit {
        match self.stop.cause() {
            Some(Cause::Signal(exit)) => exit,
            _ if self.failed.get() => Exit::Failed,
            _ if self.timed_out.get() => Exit::TimedOut,
            _ => Exit::Done,
        }
    }
}

impl From<ApiError> for Fatal {
    fn from(error: ApiError) -> Self {
        Self::failed(error.to_string())
    }
}

impl From<Why> for Fatal {
    fn from(why: Why) -> Self {
        Self::failed(why.message)
    }
}
