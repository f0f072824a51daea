use clap::Parser;
use lifecycle::cli::flags::{ChangeFlags, CommonFlags, ReadyFlags, WriteFlags, not_empty};
use lifecycle::cli::{self, HistoryFlags, Plugin, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::model::marks::Recreate;
use lifecycle::plan::{ApplySettings, Prune};
use lifecycle::run;
use lifecycle::session::{Session, WaitSettings, WriteSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl ordered-rollback -n shop --applyset shop
  kubectl ordered-rollback -n shop --applyset shop --to 3 --dry-run --diff
  kubectl ordered-rollback -n shop --applyset shop -y --message 'bad release'";

const USAGE: Usage = Usage {
    usual: &[
        ("--applyset NAME", "The set"),
        ("-n NAMESPACE", "The namespace of its record"),
        ("--to N", "The revision; by default the last good one before this"),
        ("--diff", "Show what changes"),
        ("--message TEXT", "A note for the history"),
        ("-y", "Do not ask"),
        ("--dry-run", "Validate and print the plan; change nothing"),
        ("--timeout DURATION", "The deadline; by default 5m"),
    ],
    own_words: &[
        ("allow-data-loss", ""),
        ("image", ""),
        ("restart-on-change", ""),
        ("yes", "Do not ask, cross a point of no return, and let the set shrink by more than half"),
        ("test", "Run the revision's test hooks at that point too"),
    ],
    ..Usage::PLAIN
};

/// Put a set back to an earlier revision, and wait until it is ready
#[derive(Parser)]
#[command(name = "kubectl ordered-rollback", bin_name = "kubectl ordered-rollback", version, after_help = EXAMPLES)]
struct Flags {
    /// The set
    #[arg(long, value_name = "NAME", value_parser = not_empty)]
    applyset: String,

    /// The revision, as ordered-history lists it [default: the last good state before the present one]
    #[arg(long, value_name = "N")]
    to: Option<u64>,

    /// Count a LoadBalancer Service or an Ingress as ready only with an address
    #[arg(long)]
    wait_for_address: bool,

    #[command(flatten)]
    history: HistoryFlags,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    write: WriteFlags,
    #[command(flatten)]
    ready: ReadyFlags,
    #[command(flatten)]
    common: CommonFlags,
}

struct Rollback {
    flags: Flags,
    settings: ApplySettings,
}

impl Plugin for Rollback {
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
        Ok(WaitSettings { wait_for_address: self.flags.wait_for_address, ..self.flags.ready.settings().await? })
    }

    async fn read(&self, _: &Events) -> Result<Option<Input>, Fatal> {
        if self.flags.change.allow_data_loss {
            return Err(Fatal::input("a rollback never deletes data, so it does not take --allow-data-loss"));
        }
        if self.settings.restart_on_change || !self.settings.images.is_empty() {
            return Err(Fatal::input(
                "a rollback applies what is stored, so it takes neither --image nor --restart-on-change",
            ));
        }
        Ok(Some(Input::default()))
    }

    async fn run(&self, session: &Session, _: Input) -> Result<(), Fatal> {
        run::rollback::run(session, &self.settings, &self.flags.applyset, self.flags.to).await
    }
}

fn main() {
    let flags: Flags = cli::parse(USAGE);
    let settings = ApplySettings {
        recreate: Recreate::IfImmutable,
        prune: Prune::Last,
        create_namespace: true,
        history: flags.history.settings(),
        ..flags.write.for_apply(&flags.change)
    };
    cli::start(&Rollback { flags, settings })
}
