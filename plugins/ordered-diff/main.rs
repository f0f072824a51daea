use std::cell::Cell;
use std::io::IsTerminal;

use clap::Parser;
use lifecycle::cli::flags::{ChangeFlags, CommonFlags};
use lifecycle::cli::{self, ApplyFlags, Plugin, Reader, Usage};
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
  kubectl ordered-diff -f app/ -n shop --prune --applyset shop -o summary
  kubectl ordered-diff --stages stages.yaml --read-only -o markdown > comment.md
  kubectl ordered-diff -n shop --chart ./chart --release app --values prod.yaml

The exit code is 0 for no change, 1 for changes, and 2 or more for trouble.
To apply exactly what was shown, give its digest to ordered-apply --expect-plan.";

/// The hidden flags bear on how a run goes, not on what it does. They are accepted, so that one list serves both plugins.
const USAGE: Usage = Usage {
    usual: &[
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("--chart, --release", "A Helm chart and its release; with --values or --set"),
        ("--stages FILE", "Several of those, in order"),
        ("-n NAMESPACE", "The namespace"),
        ("--applyset NAME", "The set that the objects belong to"),
        ("--prune", "Show what would be pruned too"),
        ("--read-only", "Use only get and list"),
        ("-o FORMAT", "diff, summary, markdown or json"),
    ],
    own_words: &[
        ("output", "What to print; the default is diff"),
        ("yes", "Let a set shrink by more than half"),
        ("preflight", "With never, leave out the checks of Pods"),
        ("applyset", "Compare with this set, whose record is in the namespace given with -n"),
        ("prune", "Show which of the set's former members would be deleted"),
        ("prune-first", "The same, for a run that deletes them before it applies"),
        ("test", "Show the test hooks too"),
        ("create-namespace", "Show the namespaces that would be created"),
        ("recreate", "Show a replacement where an update would be refused as immutable"),
        ("restart-on-change", "Show the workloads that would roll for a changed ConfigMap or Secret"),
        ("take-over-helm", "Show what taking over this Helm release would change"),
        ("allow-data-loss", "Show the deletions that need this flag"),
        ("force-conflicts", "Show fields being taken over from other managers"),
        ("expect-plan", ""),
        ("health-rules", ""),
        ("diff", ""),
        ("dry-run", ""),
        ("fail-fast", ""),
        ("grace-period", ""),
        ("history", ""),
        ("logs", ""),
        ("message", ""),
        ("report", ""),
        ("rollback-on-failure", ""),
        ("rollback-timeout", ""),
        ("stable-for", ""),
        ("verify", ""),
        ("wait", ""),
        ("wait-for-address", ""),
    ],
    ..Usage::PLAIN
};

/// Show what ordered-apply would do with the same flags, and change nothing
#[derive(Parser)]
#[command(name = "kubectl ordered-diff", bin_name = "kubectl ordered-diff", version, after_help = EXAMPLES)]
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
    fn exit(&self, exit: Exit) -> i32 {
        match exit {
            Exit::Done => self.has_changes.get().into(),
            Exit::Failed => 2,
            other => other as i32,
        }
    }
}

fn main() {
    let Flags { read_only, strict, apply, common } = cli::parse(USAGE);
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
