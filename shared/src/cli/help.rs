//! `-h` fits a screen, with the examples and the flags that most people need. `--help` has every flag, in groups.

use clap::{Arg, Command};

/// What a plugin says of its command line, beside what its flags say of themselves.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The lines of `-h`: a flag as it is typed, and what it does in a few words.
    pub usual: &'static [(&'static str, &'static str)],
    /// By long name, the texts of shared flags that mean something else here. An empty text hides the flag.
    pub own_words: &'static [(&'static str, &'static str)],
    /// For a command line that cannot be parsed.
    pub exit_code: i32,
}

impl Usage {
    pub const PLAIN: Self = Self { usual: &[], own_words: &[], exit_code: 2 };

    pub(super) fn reword(self, flag: Arg) -> Arg {
        let name = flag.get_long().unwrap_or_default();
        let heading = GROUPS
            .iter()
            .find(|(_, names)| names.contains(&name) && flag.get_help_heading().is_none())
            .map(|(heading, _)| *heading);
        let flag = match self.own_words.iter().find(|(own, _)| *own == name) {
            Some((_, "")) => flag.hide(true),
            Some((_, text)) => flag.help(*text),
            None => flag,
        };
        if let Some(heading) = heading { flag.help_heading(heading) } else { flag }
    }

    pub(super) fn brief(self, command: &Command) -> String {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let width = self.usual.iter().map(|(flag, _)| flag.chars().count()).max().unwrap_or_default();
        let flags = String::from_iter(self.usual.iter().map(|(flag, text)| format!("  {flag:width$}  {text}\n")));
        format!("{about}\n\n{examples}\n\n{flags}\nFor every flag: {} --help\n", command.get_name())
    }
}

/// Headings in `--help` by what a flag is for, whichever struct it is declared in.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Sets", &["applyset", "prune", "prune-first", "history", "message", "take-over-helm"]),
    ("Checking first", &["dry-run", "diff", "preflight", "expect-plan", "read-only", "strict"]),
    (
        "Writing",
        &["create-namespace", "recreate", "always", "image", "restart-on-change", "field-manager", "force-conflicts"],
    ),
    ("Deleting", &["allow-data-loss", "cascade", "grace-period", "yes"]),
    (
        "Waiting",
        &[
            "timeout",
            "wait",
            "for",
            "dependents",
            "wait-for-address",
            "health-rules",
            "stable-for",
            "fail-fast",
            "logs",
            "verify",
            "test",
        ],
    ),
    ("Undoing", &["rollback-on-failure", "rollback-timeout"]),
];

/// Headings come in the order of their first flags, and the input belongs at the top.
pub(super) fn input_first(command: &Command) -> Command {
    let rank = |flag: &&Arg| {
        ["Input", "Chart"].iter().position(|first| flag.get_help_heading() == Some(first)).unwrap_or(usize::MAX)
    };
    let mut flags = Vec::from_iter(command.get_arguments());
    flags.sort_by_key(rank);

    let shell = Command::new("help")
        .bin_name(command.get_name())
        .version(env!("CARGO_PKG_VERSION"))
        .args(flags.into_iter().cloned());
    shell
        .about(command.get_about().cloned().unwrap_or_default())
        .after_help(command.get_after_help().cloned().unwrap_or_default())
}
