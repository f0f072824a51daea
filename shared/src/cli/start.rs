//! From parsed flags to an exit code.

use std::cell::Cell;
use std::io::IsTerminal;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;

use super::completion::{self, Completed};
use super::flags::{CONCURRENCY, ChangeFlags, CommonFlags, InputFlags, TargetFlags};
use super::{arguments, signals};
use crate::cluster::Api;
use crate::cluster::connection::Connection;
use crate::commands::{self, Command};
use crate::model::duration::format_duration;
use crate::model::error::{Exit, Fatal};
use crate::model::event::Events;
use crate::model::stop::{Cause, Stop};
use crate::report::{self, Reporter};
use crate::session::{Deadline, Session, Settings};
use crate::source::helm::Helm;
use crate::source::stages::Content;
use crate::source::{Input, health_rules};

/// What a plugin was asked to do.
pub struct Invocation {
    pub command: Command,
    pub input: InputFlags,
    pub targets: TargetFlags,
    /// `None` for the commands that only wait.
    pub change: Option<ChangeFlags>,
    pub common: CommonFlags,
    /// What the plugin's own flags say.
    pub settings: Settings,
}

/// The plugin's flags, unless the command line is about tab completion, which ends here.
pub fn parse<P: clap::Parser>() -> P {
    completion::answer_if_asked::<Completed<P>>();
    arguments::parse::<Completed<P>>().0
}

pub fn start(mut invocation: Invocation) -> ! {
    invocation.settings.timeout = invocation.common.timeout;
    invocation.settings.started = jiff::Timestamp::now();
    invocation.settings.wait = true;
    invocation.settings.kubeconfig.clone_from(&invocation.common.connection.kubeconfig);
    invocation.change.iter().for_each(|flags| flags.settle(&mut invocation.settings));
    invocation.settings.dry_run |= matches!(invocation.command, Command::Diff(_));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("the system has room for a runtime");
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let reporter = Reporter::start(invocation.report_options());
        let exit = invocation.run(&reporter).await;
        let exit = if let Command::Diff(diff) = &invocation.command { diff.exit(exit) } else { exit };
        // Without waiting for open watches, or for a thread that still reads stdin.
        std::process::exit(exit as i32)
    })
}

impl Invocation {
    fn report_options(&self) -> report::Options {
        let is_terminal = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let color = self.common.color.is_on(is_terminal);
        let verbose = self.common.verbosity.is_some_and(|level| level > 0);
        report::Options {
            format: self.common.output.unwrap_or_default(),
            color,
            live: is_terminal,
            quiet: self.common.quiet,
            verbose,
            verdict: self.has_results(),
            dry_run: self.settings.dry_run,
            looks_once: self.settings.timeout.is_zero(),
        }
    }

    /// Whether stdout has a result line for each object, which a verdict then sums up.
    fn has_results(&self) -> bool {
        use Command::{Apply, Delete, Recreate, Rollback, WaitGone, WaitReady};
        matches!(self.command, Apply(_) | Recreate(_) | Rollback(..) | Delete | WaitGone | WaitReady)
    }

    /// Someone is there to answer if stderr is a terminal, and stdin is one too or only carries the manifests.
    fn can_ask(&self) -> bool {
        let has_keyboard = || report::keyboard().is_ok();
        std::io::stderr().is_terminal() && (std::io::stdin().is_terminal() || (self.reads_stdin() && has_keyboard()))
    }

    async fn run(&self, reporter: &Reporter) -> Exit {
        let events = reporter.events();
        let ending = |fatal: Fatal| {
            events.error(fatal.message);
            fatal.exit
        };
        arguments::warnings().iter().for_each(|warning| events.warn(warning));
        let stop: Rc<Stop> = Rc::default();
        signals::forward(&stop);
        let (exit, time_left) = match self.open(reporter, events.clone(), stop.clone()).await {
            Ok(Some((session, input))) => {
                let outcome = commands::run(&session, &self.command, input).await;
                let exit = match (outcome.map_err(ending), session.exit()) {
                    (Ok(()), exit)
                    | (Err(_), exit @ (Exit::Failed | Exit::HungUp | Exit::Interrupted | Exit::Terminated))
                    | (Err(exit), _) => exit,
                };
                (exit, session.deadline.time_left())
            }
            Ok(None) => (Exit::Done, Duration::ZERO),
            Err(fatal) => (ending(fatal), Duration::ZERO),
        };
        let _deadline = Deadline::start(time_left.max(Duration::from_millis(1)), stop.clone());
        let cut_off = async || {
            stop.time_up().await;
            if let Some(Cause::Signal(exit)) = stop.cause() { exit } else { Exit::TimedOut }
        };
        reporter.finish(exit, cut_off).await
    }

    /// Files are parsed while the connection opens. Stdin comes first, as it may take any time to end.
    async fn read_and_connect(&self, events: &Events) -> Result<Option<(Input, Connection)>, Fatal> {
        let connecting = async { Connection::load(&self.common.connection).await.inspect(Connection::dial_ahead) };
        let connecting = connecting.shared();
        let mut reading = pin!(self.read_input(events));
        let input = tokio::select! {
            input = &mut reading => input,
            _ = connecting.clone(), if !self.reads_stdin() => reading.await,
        };
        let Some(input) = input? else { return Ok(None) };
        Ok(Some((input, connecting.await?)))
    }

    async fn open(
        &self,
        reporter: &Reporter,
        events: Events,
        stop: Rc<Stop>,
    ) -> Result<Option<(Session, Input)>, Fatal> {
        let mut settings = self.settings.clone();
        if settings.timeout.is_zero() && self.change.is_some() {
            return Err(Fatal::input("--timeout must be above 0; to skip the last wait, use --wait=false"));
        }
        // A single look begins when the command before the pipe has finished, however long that takes.
        let early = (!settings.timeout.is_zero()).then(|| Deadline::start(settings.timeout, stop.clone()));
        let reading = async {
            settings.health_rules = health_rules::load(settings.health_rule_files.clone()).await?;
            let Some((mut input, connection)) = self.read_and_connect(&events).await? else { return Ok(None) };
            // Read once, and shared with helm: the kubeconfig may be a pipe.
            if input.stages.iter().any(|stage| matches!(stage.content, Content::Helm(_))) {
                input.helm = Some(Helm::find(connection.clone()).await?);
            }
            Ok::<_, Fatal>(Some((input, connection)))
        };
        let input = stop.guard(reading).await.ok_or_else(|| match stop.cause() {
            Some(Cause::Signal(exit)) => Fatal { exit, message: "interrupted".into() },
            _ => Fatal {
                exit: Exit::TimedOut,
                message: format!("timed out after {} while reading the input", format_duration(settings.timeout)),
            },
        })??;
        let Some((input, connection)) = input else { return Ok(None) };
        if self.change.is_some() && !matches!(self.command, Command::Diff(_)) {
            events.note(format!("context {}, namespace {}", connection.context, connection.namespace));
        }
        // An early stage may print what a later one keeps in a Secret.
        for stage in input.stages.iter().skip(1) {
            if let Content::Documents(documents) = &stage.content {
                documents.iter().for_each(|document| events.secrets().learn(&document.body));
            }
        }
        let concurrency = self.change.as_ref().map_or(CONCURRENCY, |flags| flags.concurrency);
        let may_ask = self.change.is_some() && !settings.yes && !settings.dry_run && self.can_ask();
        let session = Session {
            api: Rc::new(Api::new(connection, events.clone(), concurrency.into())),
            deadline: early.unwrap_or_else(|| Deadline::start(settings.timeout, stop.clone())),
            prompt: may_ask.then(|| reporter.prompt()),
            failed: Rc::default(),
            timed_out: Cell::default(),
            settings,
            events,
            stop,
        };
        Ok(Some((session, input)))
    }
}
