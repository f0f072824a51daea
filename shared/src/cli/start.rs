//! From parsed flags to an exit code.

use std::cell::Cell;
use std::io::IsTerminal;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use clap::CommandFactory;
use futures::FutureExt;
use tokio::sync::Mutex;

use super::arguments::{self, BadValue};
use super::completion::{self, Completed};
use super::flags::{CONCURRENCY, ChangeFlags};
use super::help::Usage;
use super::{Plugin, signals};
use crate::cluster::Api;
use crate::cluster::connection::Connection;
use crate::model::duration::format_duration;
use crate::model::error::{Exit, Fatal};
use crate::model::event::{Event, Events};
use crate::model::stop::{Cause, Stop};
use crate::report::{self, Reporter, Summary};
use crate::session::{Deadline, Mode, Session, Settings, WaitSettings};
use crate::source::Input;
use crate::source::stages::{Stage, refuse_repeated_releases};

/// How long a run whose input could not be read may take to note that in the cluster.
const AFTERWORD: Duration = Duration::from_secs(5);

/// One run of a plugin.
struct Invocation<'a, P> {
    plugin: &'a P,
    reporter: Reporter,
    events: Events,
    stop: Rc<Stop>,
    started: jiff::Timestamp,
}

/// The plugin's flags, unless the command line is about tab completion, which ends here.
pub fn parse<P: clap::Parser>(usage: Usage) -> P {
    try_parse(usage).unwrap_or_else(|bad| arguments::exit_with(&bad.error, usage))
}

/// The same, for a plugin that has something to do about a bad value.
pub fn try_parse<P: clap::Parser>(usage: Usage) -> Result<P, Box<BadValue>> {
    let command = || Completed::<P>::command().mut_args(|flag| usage.reword(flag));
    completion::answer_if_asked(command);
    arguments::parse::<Completed<P>>(command(), usage).map(|completed| completed.0)
}

pub fn start<P: Plugin>(plugin: &P) -> ! {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("the system has room for a runtime");
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let reporter = Reporter::start(report_options(plugin));
        let invocation = Invocation {
            plugin,
            events: reporter.events(),
            reporter,
            stop: Rc::default(),
            started: jiff::Timestamp::now(),
        };
        let exit = plugin.exit(invocation.run().await);
        // Without waiting for open watches, or for a thread that still reads stdin.
        std::process::exit(exit)
    })
}

fn report_options<P: Plugin>(plugin: &P) -> report::Options {
    let common = plugin.common();
    let is_terminal = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    report::Options {
        format: common.output.unwrap_or_default(),
        color: common.color.is_on(is_terminal),
        live: is_terminal,
        quiet: common.quiet,
        verbose: common.verbosity.is_some_and(|level| level > 0),
        verdict: P::HAS_RESULTS,
        dry_run: plugin.mode() != Mode::Run,
        looks_once: common.timeout.is_zero(),
    }
}

impl<P: Plugin> Invocation<'_, P> {
    /// Someone is there to answer if stderr is a terminal, and stdin is one too or only carries the manifests.
    fn can_ask(&self) -> bool {
        let has_keyboard = || report::keyboard().is_ok();
        std::io::stderr().is_terminal()
            && (std::io::stdin().is_terminal() || (self.plugin.reads_stdin() && has_keyboard()))
    }

    async fn run(&self) -> Exit {
        let Self { events, stop, .. } = self;
        let ending = |fatal: Fatal| {
            events.error(fatal.message);
            fatal.exit
        };
        arguments::warnings().iter().for_each(|warning| events.warn(warning));
        signals::forward(stop);
        let (exit, time_left) = match self.open().await {
            Ok(Some((session, input))) => {
                let outcome = Box::pin(self.plugin.run(&session, input)).await;
                let exit = match (outcome.map_err(ending), session.exit()) {
                    (Ok(()), exit)
                    | (Err(_), exit @ (Exit::Failed | Exit::HungUp | Exit::Interrupted | Exit::Terminated))
                    | (Err(exit), _) => exit,
                };
                (exit, session.deadline.time_left())
            }
            Ok(None) => (Exit::Done, Duration::ZERO),
            Err(fatal) => {
                let deadline = Deadline::start(AFTERWORD, stop.clone());
                let connecting = Connection::load(&self.plugin.common().connection);
                let session = async { Some(self.session(connecting.await.ok()?, WaitSettings::default(), deadline)) };
                if !matches!(stop.cause(), Some(Cause::Signal(_))) {
                    drop(tokio::time::timeout(AFTERWORD, Box::pin(self.plugin.after_bad_input(session))).await);
                }
                (ending(fatal), Duration::ZERO)
            }
        };
        let _deadline = Deadline::start(time_left.max(Duration::from_millis(1)), stop.clone());
        let cut_off = async || {
            stop.time_up().await;
            if let Some(Cause::Signal(exit)) = stop.cause() { exit } else { Exit::TimedOut }
        };
        self.reporter.finish(exit, cut_off).await
    }

    /// Files are parsed while the connection opens. Stdin comes first, as it may take any time to end.
    async fn read_and_connect(&self) -> Result<Option<(Input, Connection)>, Fatal> {
        let connecting =
            async { Connection::load(&self.plugin.common().connection).await.inspect(Connection::dial_ahead) };
        let connecting = connecting.shared();
        let mut reading = pin!(self.plugin.read(&self.events));
        let input = tokio::select! {
            input = &mut reading => input,
            _ = connecting.clone(), if !self.plugin.reads_stdin() => reading.await,
        };
        let Some(input) = input? else { return Ok(None) };
        Ok(Some((input, connecting.await?)))
    }

    async fn open(&self) -> Result<Option<(Session, Input)>, Fatal> {
        let Self { plugin, events, stop, .. } = self;
        if let Some(path) = &plugin.common().report {
            let summary = Summary::open(path, arguments::command_name());
            self.reporter.write_also(
                summary.map_err(|error| Fatal::input(format!("--report: cannot write {}: {error}", path.display())))?,
            );
        }
        let timeout = plugin.common().timeout;
        if timeout.is_zero() && plugin.change().is_some() {
            return Err(Fatal::input("--timeout must be above 0; to skip the last wait, use --wait=false"));
        }
        // A single look begins when the command before the pipe has finished, however long that takes.
        let early = (!timeout.is_zero()).then(|| Deadline::start(timeout, stop.clone()));
        let reading = async {
            let waiting = plugin.waiting().await?;
            let Some((input, connection)) = self.read_and_connect().await? else { return Ok(None) };

            Ok::<_, Fatal>(Some((input, connection, waiting)))
        };
        let read = stop.guard(reading).await.ok_or_else(|| match stop.cause() {
            Some(Cause::Signal(exit)) => Fatal { exit, message: "interrupted".into() },
            _ => Fatal {
                exit: Exit::TimedOut,
                message: format!("timed out after {} while reading the input", format_duration(timeout)),
            },
        })??;
        let Some((input, connection, waiting)) = read else { return Ok(None) };
        input.servers.check(&connection)?;
        refuse_repeated_releases(&input.stages, &connection.namespace)?;
        if plugin.names_its_place() || plugin.common().report.is_some() {
            events.emit(Event::Place { context: connection.context.clone(), namespace: connection.namespace.clone() });
        }
        // An early stage may print what a later one keeps in a Secret.
        input
            .stages
            .iter()
            .skip(1)
            .flat_map(Stage::documents)
            .for_each(|document| events.secrets().learn(&document.body));
        let deadline = early.unwrap_or_else(|| Deadline::start(timeout, stop.clone()));
        Ok(Some((self.session(connection, waiting, deadline), input)))
    }

    fn session(&self, connection: Connection, waiting: WaitSettings, deadline: Deadline) -> Session {
        let plugin = self.plugin;
        let settings = Settings {
            started: self.started,
            timeout: plugin.common().timeout,
            mode: plugin.mode(),
            waiting: WaitSettings { last_lines: waiting.logs || plugin.common().report.is_some(), ..waiting },
            writing: plugin.writing(),
            deleting: plugin.change().map(ChangeFlags::deleting).unwrap_or_default(),
            kubeconfig: plugin.common().connection.kubeconfig.clone(),
        };
        let concurrency = plugin.change().map_or(CONCURRENCY, |flags| flags.concurrency);
        let may_ask = plugin.change().is_some_and(|flags| !flags.yes) && settings.mode == Mode::Run && self.can_ask();
        Session {
            api: Rc::new(Api::new(connection, self.events.clone(), concurrency.into())),
            prompt: may_ask.then(|| Rc::new(Mutex::new(self.reporter.prompt()))),
            failed: Rc::default(),
            timed_out: Cell::default(),
            changed_at: Rc::default(),
            events: self.events.clone(),
            stop: self.stop.clone(),
            settings,
            deadline,
        }
    }
}
