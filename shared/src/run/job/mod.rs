//! `run-job`: makes a Job of a template, prints its log, and takes it away again.

mod prepare;
mod schedule;
mod watch;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, maybe_done, pending, select};
use serde_json::{Value, json};
use tokio::sync::SetOnce;
use tokio::time::timeout;

use self::prepare::Prepared;
use self::watch::Watch;
use crate::cluster::log::learn_secrets;
use crate::cluster::{DeleteOptions, Request};
use crate::execute::logs::Follower;
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::error::{Exit, Fatal};
use crate::model::event::Event;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::mask::masked;
use crate::model::stop::Cause;
use crate::report;
use crate::rules::job::{Changes, Ending};
use crate::session::Session;
use crate::source::Input;

const MANAGER: &str = "kubectl-run-job";
const LAST_LINES: usize = 10;
const LAST_LOOK: Duration = Duration::from_secs(5);
/// What a Pod gets to go, beyond its grace period. A node that is down never reports it.
const REMOVAL_MARGIN: Duration = Duration::from_secs(60);

/// `code` gets the container's exit code, if that is why the run fails.
pub async fn run(session: &Session, changes: &Changes, input: Input, code: &Cell<Option<i32>>) -> Result<(), Fatal> {
    let prepared = session.attempt(prepare::prepare(session, changes, input)).await?;
    if session.settings.is_dry_run() {
        session.attempt(create(session, &prepared)).await?;
        let shown = masked(&prepared.task.job, session.events.secrets());
        session.events.emit(Event::Output((report::history::yaml(&shown) + "\n").into()));
        return Ok(());
    }

    let run =
        Run { session, prepared: &prepared, watch: Watch::new(session, &prepared), last_lines: RefCell::default() };
    let outcome = match session.attempt(create(session, &prepared)).await {
        Ok(job) => run.follow(&job, changes.keep).await,
        // The server has refused it, so there is nothing to take away.
        Err(fatal) if session.stop.cause().is_none() => return Err(fatal),
        Err(fatal) => {
            run.remove().await;
            Err(fatal)
        }
    };
    let id = &prepared.id;
    let failure = match outcome? {
        Ending::Succeeded => return Ok(()),
        Ending::OutOfTime => {
            Fatal { exit: Exit::TimedOut, message: format!("{id}: its activeDeadlineSeconds are over") }
        }
        Ending::NotRun(why) => Fatal::failed(format!("{id}: {why}")),
        Ending::Exited { container, code: exit_code, is_out_of_memory } => {
            code.set(Some(exit_code));
            let why = if is_out_of_memory { ", as it was killed for using too much memory" } else { "" };
            Fatal::failed(format!("{id}: container {container} has ended with exit code {exit_code}{why}"))
        }
    };
    run.quote_last_lines().await;
    Err(failure)
}

async fn create(session: &Session, prepared @ Prepared { id, task, schedule }: &Prepared) -> Result<Value, Fatal> {
    let jobs = built_in("Job");
    let request = Request::create(&jobs, id, &task.job, MANAGER).dry_run_if(session.settings.is_dry_run());
    let created = match session.api.json(&request).await {
        // An earlier attempt of ours has made it, or a run that started at the same moment.
        Err(error) if error.is_already_there() => {
            match (session.api.get(&jobs, &id.namespace, &id.name).await?, schedule) {
                (Some(job), _) if prepared.is_own(&job) => Ok(job),
                (_, Some(schedule)) => return Err(schedule.refusal(id)),
                _ => Err(error),
            }
        }
        answer => answer,
    };
    created.map_err(|error| Fatal::failed(format!("cannot create {id}: {error}")))
}

/// A Job that exists, or may.
struct Run<'a> {
    session: &'a Session,
    prepared: &'a Prepared,
    watch: Watch<'a>,
    last_lines: RefCell<VecDeque<String>>,
}

impl Run<'_> {
    /// Prints the log until the Job has ended or the run is stopped, and then clears up.
    async fn follow(&self, job: &Value, is_kept: bool) -> Result<Ending, Fatal> {
        let Self { session, prepared: Prepared { id, task, schedule, .. }, .. } = *self;
        let follower = Follower::new(session, id, job, Some(&task.container), |_, line: &[u8]| self.print(line));
        let (has_ended, ending) = (SetOnce::new(), Cell::new(None));
        let mut log = pin!(maybe_done(follower.follow(&has_ended)));
        let running = async {
            if let Some(schedule) = schedule {
                schedule.enter(session, job).await?;
            }
            session.events.note(format!("running {id}"));
            let watching = async {
                ending.set(Some(self.watch.until_ended().await));
                has_ended.set(()).ok();
                session.events.done_waiting(id);
            };
            tokio::join!(watching, log.as_mut());
            Ok(())
        };
        // The Job's ending stands even if the run is stopped while the rest of the log is read.
        let refusal = session.stop.guard(running).await.and_then(Result::err);
        let outcome =
            ending.take().unwrap_or_else(|| Err(refusal.unwrap_or_else(|| self.watch.explain(session.stopped()))));
        session.events.done_waiting(id);

        let unread = match log.as_mut().output_mut() {
            Some(read) => read.as_ref().err().map(ToString::to_string),
            None => outcome.is_ok().then(|| session.stopped().message),
        };
        if let Some(error) = &unread {
            session.events.warn(format!("the log of {id} is not shown in full: {error}"));
        }
        // A Job that has not ended could still start, so it goes even with --keep.
        if outcome.is_ok() && (is_kept || (unread.is_some() && self.watch.will_expire())) {
            session.events.note(format!("keeping {id}{}", if is_kept { "" } else { " until it expires" }));
        } else if has_ended.initialized() && session.stop.cause().is_none() {
            self.remove().await;
        } else {
            // What a container prints as it is stopped is part of its log.
            let printing = pin!(async {
                log.await;
                pending::<()>().await;
            });
            let (Either::Left(_) | Either::Right(_)) = select(pin!(self.remove()), printing).await;
        }
        if let Some(schedule) = schedule {
            let has_left = schedule.leave(session, job).await;
            if is_kept && outcome.is_ok() && schedule.heeds_its_list && !(has_left && self.cancel_expiry().await) {
                session.events.warn(format!("{id} cannot be kept for good, and expires in ten minutes"));
            }
        }
        outcome
    }

    async fn cancel_expiry(&self) -> bool {
        let patch = json!({"spec": {"ttlSecondsAfterFinished": null}});
        let request = Request::merge_patch(&built_in("Job"), &self.prepared.id, &patch, MANAGER).unannounced();
        matches!(timeout(LAST_LOOK, self.session.api.send(&request)).await, Ok(Ok(_)))
    }

    fn print(&self, line: &[u8]) {
        let mut last = self.last_lines.borrow_mut();
        if last.len() == LAST_LINES {
            last.pop_front();
        }
        last.push_back(String::from_utf8_lossy(line).trim_end().to_owned());
        self.session.events.emit(Event::Output(line.into()));
    }

    /// stdout is the log as it is. A report gets its end, and an error the runtime's words, only under the masks.
    async fn quote_last_lines(&self) {
        let Self { session, prepared, .. } = self;
        let learning = learn_secrets(&session.api, &prepared.id.namespace, prepared.task.job.at("spec.template.spec"));
        if timeout(LAST_LOOK, learning).await.is_ok() {
            session.events.emit(Event::LastLines(Vec::from(self.last_lines.take()).join("\n")));
        }
    }

    /// Deletes the Job, and waits until its Pods are gone. Only a second signal cuts that short.
    async fn remove(&self) {
        let Self { session, prepared: Prepared { id, task, .. }, .. } = *self;
        let grace = task.job.at("spec.template.spec.terminationGracePeriodSeconds").as_u64().unwrap_or(30);
        let problem = loop {
            let was_signalled = matches!(session.stop.cause(), Some(Cause::Signal(_)));
            let removal = timeout(Duration::from_secs(grace).saturating_add(REMOVAL_MARGIN), self.delete_and_wait());
            match session.stop.follow_up().guard(removal).await {
                Some(Ok(Ok(()))) => break None,
                Some(Ok(Err(error))) => break Some(error),
                Some(Err(_)) => break Some("it takes too long".into()),
                None if was_signalled => break Some("we were interrupted again".into()),
                None => {}
            }
        };
        session.events.done_waiting(id);
        if let Some(problem) = problem {
            let text =
                format!("{id} may still be there: {problem}\nnext: kubectl ordered-delete {}", id.as_arguments());
            if self.watch.will_expire() { session.events.warn(text) } else { session.events.error(text) }
        }
    }

    async fn delete_and_wait(&self) -> Result<(), String> {
        let Self { session, prepared: Prepared { id, .. }, .. } = *self;
        let jobs = built_in("Job");
        let deletion = async {
            let live = session.api.get(&jobs, &id.namespace, &id.name).await?;
            let Some(live) = live.filter(|live| self.prepared.is_own(live)) else { return Ok(()) };
            let options = DeleteOptions { foreground: true, ..DeleteOptions::default() };
            session.api.delete_own_with(&Item::of_live(jobs.clone(), Rc::new(live)), options).await
        };
        deletion.await.map_err(|error: ApiError| error.to_string())?;
        self.watch.until_gone().await.map_err(|why| why.message)
    }
}
