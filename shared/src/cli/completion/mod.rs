//! Tab completion. kubectl runs `kubectl_complete-PLUGIN WORDS…`, which calls the plugin as `PLUGIN __complete WORDS…`.
//! The answer is in cobra's form: a line for each candidate, then `:` and a number that directs the shell.

mod candidates;
mod install;
mod line;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, Parser, value_parser};

use self::candidates::answer;
use self::line::Line;
use crate::model::error::Exit;

const INSTALL: &str = "install-completion";
/// The shell is frozen until we answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// A plugin's flags, and `--install-completion`.
pub struct Completed<P>(pub P);

impl<P: Parser> Parser for Completed<P> {}

impl<P: Parser> CommandFactory for Completed<P> {
    fn command() -> Command {
        let help = "Set up tab completion for the installed plugins: beside them, or in DIR, which must be on PATH";
        let flag = Arg::new(INSTALL).long(INSTALL).value_name("DIR").value_parser(value_parser!(PathBuf));
        P::command().arg(flag.num_args(0..=1).exclusive(true).help_heading(None).help(help))
    }

    fn command_for_update() -> Command {
        P::command_for_update()
    }
}

impl<P: Parser> FromArgMatches for Completed<P> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        if matches.contains_id(INSTALL) {
            let outcome = install::install(matches.get_one(INSTALL)).inspect_err(|cause| eprintln!("error: {cause}"));
            std::process::exit(outcome.map_or(Exit::Failed, |()| Exit::Done) as i32);
        }
        P::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

/// If kubectl is asking for completions, this gives them and exits. Any trouble only means that there are none.
pub fn answer_if_asked(command: impl Fn() -> Command) {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() != Some("__complete") {
        return;
    }
    let mut command = command();
    command.build();
    let line: Line<'_> = Line::read(&command, words.collect());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("room for a runtime");
    let in_time = async { tokio::time::timeout(PATIENCE, answer(&command, &line)).await };
    let answer = tokio::task::LocalSet::new().block_on(&runtime, in_time).ok().flatten().unwrap_or_default();
    // This ends a credential plugin that is still running, and does not wait for a name lookup.
    runtime.shutdown_background();
    let _ = write!(std::io::stdout(), "{answer}");
    std::process::exit(0)
}
