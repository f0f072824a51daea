use std::cell::Cell;
use std::io::IsTerminal;

use clap::{Arg, Parser};
use lifecycle::cli::flags::{ChangeFlags, CommonFlags};
use lifecycle::cli::{self, ApplyFlags, Plugin, Reader};
use lifecycle::model::error::{Exit, Fatal};
use lifecycle::model::event::Events;
use lifecycle::plan::ApplySettings;
use lifecycle::report::diff::Format;
use lifecycle::run;
use lifecycle::run::diff::DiffSettings;
use lifecycle::session::{Mode, Session, WaitSettings, WriteSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl ordered-diff -f app/ -R
  kubectl ordered-diff -k overlays/prod -n shop --prune --applyset shop -o summary
  kubectl ordered-diff --stages stages.yaml --read-only -o markdown > comment.md
  kubectl ordered-diff -n shop --chart ./chart --release app --values prod.yaml

Exit codes: 0 no change, 1 changes, 2 or more trouble. To apply exactly what was shown,
give the digest to kubectl ordered-apply --expect-plan.";

/// They bear on how a run goes, not on what it does. They are accepted, so that one list of flags serves both plugins.
const WITHOUT_EFFECT: [&str; 15] = [
    "expect-plan",
    "health-rules",
    "diff",
    "dry-run",
    "fail-fast",
    "grace-period",
    "history",
    "logs",
    "message",
    "rollback-on-failure",
    "rollback-timeout",
    "stable-for",
    "verify",
    "wait",
    "wait-for-address",
];

/// Show what ordered-apply would do with the same flags, and change nothing
#[derive(Parser)]
#[command(name = "kubectl ordered-diff", bin_name = "kubectl ordered-diff", version, after_help = EXAMPLES)]
#[command(mut_args = reword)]
struct Flags {
    /// Use only get and list; the server validates nothing
    #[arg(long)]
    read_only: bool,

    /// Count what someone added by hand, and an apply would leave, as a change
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    apply: ApplyFlags,
    #[command(flatten)]
    common: CommonFlags<Format>,
}

fn reword(flag: Arg) -> Arg {
    match flag.get_long().unwrap_or_default() {
        "output" => flag.help("What to print; the default is diff"),
        "timeout" => flag.help("One deadline for the whole run"),
        "yes" => flag.help("Let a set shrink by more than half"),
        name if WITHOUT_EFFECT.contains(&name) => flag.hide(true),
        _ => flag,
    }
}

struct Diff {
    apply: ApplyFlags,
    common: CommonFlags,
    mode: Mode,
    settings: DiffSettings,
    has_changes: Cell<bool>,
}

impl Diff {
    fn reader(&self) -> Reader<'_> {
        self.apply.reader(&self.settings.apply, &self.common)
    }
}

impl Plugin for Diff {
    const HAS_RESULTS: bool = false;

    fn common(&self) -> &CommonFlags {
        &self.common
    }

    fn change(&self) -> Option<&ChangeFlags> {
        Some(&self.apply.change)
    }

    fn mode(&self) -> Mode {
        self.mode
    }

    fn writing(&self) -> WriteSettings {
        self.apply.write.settings()
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        self.apply.waiting().await
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        self.reader().read(events).await
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        self.has_changes.set(run::diff::run(session, &self.settings, input).await?);
        Ok(())
    }

    /// As with `kubectl diff`, 1 means changes and nothing else.
    fn exit(&self, exit: Exit) -> Exit {
        match exit {
            Exit::Done if self.has_changes.get() => Exit::Failed,
            Exit::Failed => Exit::BadInput,
            other => other,
        }
    }
}

fn main() {
    let Flags { read_only, strict, apply, common } = cli::parse();
    let (format, common) = common.split_output();
    let settings = DiffSettings {
        apply: ApplySettings { needs_every_object: true, ..apply.settings(&common) },
        strict,
        format: format.unwrap_or_default(),
        color: common.color.is_on(std::io::stdout().is_terminal()),
    };
    let mode = if read_only { Mode::ReadOnly } else { Mode::DryRun };
    cli::start(&Diff { apply, common, mode, settings, has_changes: Cell::default() })
}
