use clap::Parser;
use lifecycle::cli::flags::{ChangeFlags, CommonFlags};
use lifecycle::cli::{self, ApplyFlags, Plugin, Reader, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::plan::ApplySettings;
use lifecycle::run;
use lifecycle::session::{Session, WaitSettings, WriteSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl ordered-apply -f app/ -R
  kubectl ordered-apply -k overlays/prod --dry-run --diff
  kubectl ordered-apply -n shop --chart ./chart --release app --values prod.yaml
  kubectl ordered-apply -f app/ -n shop --prune --applyset shop
  kubectl ordered-apply --stages stages.yaml --timeout 15m";

const USAGE: Usage = Usage {
    usual: &[
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("--chart, --release", "A Helm chart and its release; with --values or --set"),
        ("--stages FILE", "Several of those, in order"),
        ("-n NAMESPACE", "The namespace"),
        ("--applyset NAME", "Record the objects as a set, with a history"),
        ("--prune", "Delete what has left the set, once all is ready"),
        ("--recreate", "Replace what cannot be updated"),
        ("--rollback-on-failure", "Undo the run if it fails"),
        ("--verify COMMAND", "A check that must pass before the prune"),
        ("--dry-run", "Validate and print the plan; change nothing"),
        ("--timeout DURATION", "The deadline; by default 5m"),
    ],
    ..Usage::PLAIN
};

/// Apply objects in dependency order, and wait until they are ready
#[derive(Parser)]
#[command(name = "kubectl ordered-apply", bin_name = "kubectl ordered-apply", version, after_help = EXAMPLES)]
struct Flags {
    #[command(flatten)]
    apply: ApplyFlags,
    #[command(flatten)]
    common: CommonFlags,
}

struct Apply {
    flags: Flags,
    settings: ApplySettings,
}

impl Apply {
    fn reader(&self) -> Reader<'_> {
        self.flags.apply.reader(&self.settings, &self.flags.common)
    }
}

impl Plugin for Apply {
    fn common(&self) -> &CommonFlags {
        &self.flags.common
    }

    fn change(&self) -> Option<&ChangeFlags> {
        Some(&self.flags.apply.change)
    }

    fn writing(&self) -> WriteSettings {
        self.flags.apply.write.settings()
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        self.flags.apply.waiting().await
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        self.reader().read(events).await
    }

    async fn after_bad_input(&self, session: impl Future<Output = Option<Session>>) {
        if let Some(name) = &self.flags.apply.applyset
            && let Some(session) = session.await
            && self.flags.apply.input.stages.allows(&session.api.connection)
        {
            run::apply::record_refusal(&session, &self.settings, Some(name)).await;
        }
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        run::apply::run(session, &self.settings, input).await
    }
}

/// A deploy with a bad value for a flag, which only says so and lists itself as failed.
struct Refusal(Box<cli::BadValue>);

impl Plugin for Refusal {
    const HAS_RESULTS: bool = false;

    fn common(&self) -> &CommonFlags {
        &self.0.common
    }

    async fn read(&self, _: &Events) -> Result<Option<Input>, Fatal> {
        Err(Fatal::input(self.0.error.to_string().trim_start_matches("error: ").trim_end()))
    }

    async fn after_bad_input(&self, session: impl Future<Output = Option<Session>>) {
        if let Some(session) = session.await
            && self.0.stages.allows(&session.api.connection)
        {
            run::apply::record_refusal(&session, &ApplySettings::default(), Some(&self.0.applyset)).await;
        }
    }

    async fn run(&self, session: &Session, _: Input) -> Result<(), Fatal> {
        self.read(&session.events).await.map(drop)
    }
}

fn main() {
    let flags: Flags = cli::try_parse(USAGE).unwrap_or_else(|bad| cli::start(&Refusal(bad)));
    cli::start(&Apply { settings: flags.apply.settings(&flags.common), flags })
}
