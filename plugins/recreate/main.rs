use clap::Parser;
use lifecycle::cli::flags::{ChangeFlags, CommonFlags, InputFlags, ReadyFlags, TargetFlags, WriteFlags};
use lifecycle::cli::{self, Plugin, Purpose, Reader, UndoFlags, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::model::marks::Recreate;
use lifecycle::plan::ApplySettings;
use lifecycle::run;
use lifecycle::session::{Session, WaitSettings, WriteSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl recreate -f release.yaml
  kubectl recreate -f release.yaml --dry-run --diff
  kubectl recreate -f database.yaml --cascade=orphan
  kubectl recreate job/migrate -n shop";

const USAGE: Usage = Usage {
    usual: &[
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("TYPE/NAME", "Replace live objects with copies of themselves"),
        ("-n NAMESPACE", "The namespace"),
        ("--always", "Replace even where an update would do"),
        ("--cascade=orphan", "Keep the Pods of what is replaced"),
        ("--allow-data-loss", "Let a claim, a Namespace or a CRD be replaced"),
        ("-y", "Do not ask"),
        ("--dry-run", "Validate and print the plan; change nothing"),
        ("--timeout DURATION", "The deadline; by default 5m"),
    ],
    own_words: &[
        ("yes", "Do not ask before replacing"),
        ("verify", "A shell command that must succeed once everything is ready (repeatable)"),
        ("allow-data-loss", "Allow replacements that destroy claims, volumes, Namespaces or CRDs"),
    ],
    ..Usage::PLAIN
};

/// Apply objects, replace those that cannot be updated, and wait until all is ready
#[derive(Parser)]
#[command(name = "kubectl recreate", bin_name = "kubectl recreate", version, after_help = EXAMPLES)]
struct Flags {
    /// Replace even where an update would do; targets always are
    #[arg(long)]
    always: bool,

    #[command(flatten)]
    undo: UndoFlags,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    write: WriteFlags,
    #[command(flatten)]
    ready: ReadyFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

struct Recreation {
    flags: Flags,
    settings: ApplySettings,
}

impl Recreation {
    fn reader(&self) -> Reader<'_> {
        Reader { purpose: Purpose::Recreate(&self.flags.targets), flags: &self.flags.input, common: &self.flags.common }
    }
}

impl Plugin for Recreation {
    fn common(&self) -> &CommonFlags {
        &self.flags.common
    }

    fn change(&self) -> Option<&ChangeFlags> {
        Some(&self.flags.change)
    }

    fn writing(&self) -> WriteSettings {
        self.flags.write.settings()
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        self.flags.ready.settings().await
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        let input = self.reader().read(events).await?;
        let ApplySettings { images, restart_on_change, undo, test, .. } = &self.settings;
        if input.as_ref().is_some_and(|input| input.stages.is_empty())
            && (!images.is_empty() || *restart_on_change || undo.is_some() || *test)
        {
            return Err(Fatal::input(
                "--image, --restart-on-change, --test and --rollback-on-failure need manifests: give -f, -k or --stages",
            ));
        }
        Ok(input)
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        match input.stages.is_empty() {
            true => run::recreate::run(session, &self.settings, input).await,
            false => run::apply::run(session, &self.settings, input).await,
        }
    }
}

fn main() {
    let flags: Flags = cli::parse(USAGE);
    let recreate = if flags.always { Recreate::Always } else { Recreate::IfImmutable };
    let settings =
        ApplySettings { recreate, undo: flags.undo.undo(flags.common.timeout), ..flags.write.for_apply(&flags.change) };
    cli::start(&Recreation { flags, settings })
}
