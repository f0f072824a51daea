//! Parses the command line, taking the spellings that kubectl takes and clap does not.

use std::ffi::OsString;
use std::io::Write;
use std::sync::OnceLock;

use clap::builder::Resettable;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Args, Command, FromArgMatches, Parser};

use super::flags::CommonFlags;
use super::help::{self, Usage};
use super::stages::StagesFlags;
use crate::cluster::connection::flags::ConnectionFlags;

/// What there is to say about the command line, once there is somewhere to say it.
static WARNINGS: OnceLock<Vec<String>> = OnceLock::new();

static NAME: OnceLock<String> = OnceLock::new();

/// Such as `kubectl ordered-apply`.
pub(super) fn command_name() -> &'static str {
    NAME.get().map_or("kubectl", String::as_str)
}

pub(super) fn warnings() -> &'static [String] {
    WARNINGS.get().map_or(&[], Vec::as_slice)
}

/// A command line that names a set, and has a bad value for some other flag, as an unset variable gives.
pub struct BadValue {
    pub error: clap::Error,
    pub applyset: String,
    pub stages: StagesFlags,
    pub common: CommonFlags,
}

/// Exits at any other mistake.
pub fn parse<P: Parser>(command: Command, usage: Usage) -> Result<P, Box<BadValue>> {
    let command = command.args_override_self(true);
    NAME.get_or_init(|| command.get_name().into());
    let arguments: Vec<OsString> = respell(&command, std::env::args_os().collect());
    WARNINGS.get_or_init(|| contradictions(command.clone(), &arguments));
    let parsed = command.clone().try_get_matches_from(&arguments).and_then(|matches| P::from_arg_matches(&matches));
    if parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::DisplayHelp) {
        let is_brief = arguments.iter().take_while(|word| *word != "--").all(|word| word != "--help");
        let shown = if is_brief {
            write!(std::io::stdout(), "{}", usage.brief(&command))
        } else {
            help::input_first(&command).print_help()
        };
        std::process::exit(i32::from(shown.is_err_and(|error| error.kind() != std::io::ErrorKind::BrokenPipe)));
    }
    parsed.map_err(|error| match where_to(command, &arguments) {
        Some((applyset, stages, common)) => Box::new(BadValue { error, applyset, stages, common }),
        None => exit_with(&error, usage),
    })
}

/// `--version` comes as an error too.
pub(super) fn exit_with(error: &clap::Error, usage: Usage) -> ! {
    match crate::report::for_workflow(&error.to_string()).filter(|_| error.use_stderr()) {
        Some(text) => eprint!("{text}"),
        None => drop(error.print()),
    }
    std::process::exit(if error.use_stderr() { usage.exit_code } else { 0 })
}

/// The set and the cluster that a run would have changed, if all but the other flags' values is in order.
fn where_to(command: Command, arguments: &[OsString]) -> Option<(String, StagesFlags, CommonFlags)> {
    let common = StagesFlags::augment_args(<CommonFlags>::augment_args(Command::new("common")));
    let matters =
        |flag: &Arg| flag.get_id() == "applyset" || common.get_arguments().any(|own| own.get_id() == flag.get_id());
    let relaxed = command.mut_args(|flag| match flag.get_action().takes_values() && !matters(&flag) {
        true => flag.value_parser(clap::value_parser!(OsString)),
        false => flag,
    });
    let matches = relaxed.try_get_matches_from(arguments).ok()?;
    let is_dry_run =
        matches.try_get_raw("dry_run").ok().flatten().is_some_and(|mut modes| modes.any(|mode| mode != "none"));
    let applyset = matches.try_get_one::<String>("applyset").ok()?.filter(|_| !is_dry_run)?;
    // Not every plugin reads a stages file.
    let stages = matches.try_contains_id("stages").is_ok().then(|| StagesFlags::from_arg_matches(&matches).ok());
    Some((applyset.clone(), stages.flatten().unwrap_or_default(), CommonFlags::from_arg_matches(&matches).ok()?))
}

/// The last of a repeated flag wins, so an alias or a wrapper can send a run to another cluster than was typed.
fn contradictions(command: Command, arguments: &[OsString]) -> Vec<String> {
    let connection = ConnectionFlags::augment_args(Command::new("connection"));
    let single = || connection.get_arguments().filter(|arg| matches!(arg.get_action(), ArgAction::Set));
    let gathering = command.mut_args(|arg| match single().any(|flag| flag.get_id() == arg.get_id()) {
        true => arg.action(ArgAction::Append).overrides_with(Resettable::Reset),
        false => arg,
    });
    let Ok(matches) = gathering.try_get_matches_from(arguments) else { return Vec::new() };
    let warning = |arg: &Arg| {
        let (name, values) = (arg.get_long()?, Vec::from_iter(matches.try_get_raw(arg.get_id().as_str()).ok()??));
        let last = values.last()?;
        let other = values.iter().find(|value| *value != last)?;
        Some(match name {
            // A URL can hold a password.
            "token" | "server" => format!("--{name} is given more than once, with different values; the last counts"),
            _ => format!("--{name} is given as {} and as {}; the last counts", other.display(), last.display()),
        })
    };
    single().filter_map(warning).collect()
}

/// `--prune=true`, `--prune=false`, `-v6` and `-v 6`.
fn respell(command: &Command, arguments: Vec<OsString>) -> Vec<OsString> {
    let switch = |name: &str| {
        let is_named = |arg: &&Arg| match name.strip_prefix("--") {
            Some(long) => {
                arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|aliases| aliases.contains(&long))
            }
            None => arg.get_short().is_some_and(|short| name == format!("-{short}")),
        };
        command
            .get_arguments()
            .find(is_named)
            .filter(|arg| matches!(arg.get_action(), ArgAction::SetTrue))
            .map(Arg::get_id)
    };
    let is_level = |text: &str| text.parse::<u8>().is_ok();
    let mut respelt: Vec<OsString> = Vec::new();
    for argument in arguments {
        // What follows `--` is someone else's command line.
        let text = argument.to_str().filter(|_| !respelt.iter().any(|word| word == "--")).unwrap_or_default();
        match text.split_once('=').and_then(|(name, value)| Some((name, switch(name)?, value.to_lowercase()))) {
            Some((name, _, value)) if matches!(value.as_str(), "true" | "t" | "1") => respelt.push(name.into()),
            Some((_, id, value)) if matches!(value.as_str(), "false" | "f" | "0") => {
                respelt.retain(|earlier| earlier.to_str().and_then(switch) != Some(id))
            }
            _ if text.strip_prefix("-v").is_some_and(is_level) => respelt.push(format!("-v={}", &text[2..]).into()),
            _ if is_level(text) && respelt.pop_if(|last| last == "-v" || last == "--v").is_some() => {
                respelt.push(format!("-v={text}").into())
            }
            _ => respelt.push(argument),
        }
    }
    respelt
}
