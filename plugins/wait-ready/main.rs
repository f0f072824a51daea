use clap::Parser;
use lifecycle::cli::flags::{CommonFlags, InputFlags, ReadyFlags, TargetFlags};
use lifecycle::cli::{self, Plugin, Purpose, Reader, Usage};
use lifecycle::model::condition::Condition;
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::run;
use lifecycle::session::{Session, WaitSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl wait-ready deploy/web job/migrate -n shop
  kubectl wait-ready -f app.yaml --fail-fast --logs
  kubectl apply -f app.yaml -n shop | kubectl wait-ready -n shop
  kubectl wait-ready database/orders --for 'jsonpath={.status.phase}=Up'";

const USAGE: Usage = Usage {
    usual: &[
        ("TYPE/NAME", "Live objects; also TYPE with -l or --all"),
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("--applyset NAME", "The members of a set"),
        ("--release NAME", "The objects of a Helm release"),
        ("-n NAMESPACE", "The namespace"),
        ("--for CONDITION", "Wait for condition=NAME or jsonpath={PATH}=VALUE instead"),
        ("--fail-fast", "Stop at the first crash loop or failed image pull"),
        ("--logs", "Show what Jobs and failed containers print"),
        ("--timeout DURATION", "The deadline; by default 5m, and 0 checks once"),
    ],
    own_words: &[
        ("chart", ""),
        ("values", ""),
        ("set", ""),
        ("set-string", ""),
        ("chart-version", ""),
        ("repo", ""),
        ("helm-arg", ""),
        ("timeout", "One deadline for the whole run; 0 checks once"),
        ("release", "Take the objects of this Helm release"),
        ("logs", "Stream running Jobs, and show a failed container's last lines"),
    ],
    ..Usage::PLAIN
};

/// Wait until objects are ready, and say why they are not
#[derive(Parser)]
#[command(name = "kubectl wait-ready", bin_name = "kubectl wait-ready", version, after_help = EXAMPLES)]
struct Flags {
    /// Wait for condition=NAME[=VALUE] or jsonpath={PATH}[=VALUE] instead of readiness (repeatable)
    #[arg(long = "for", value_name = "CONDITION")]
    conditions: Vec<Condition>,

    /// Count a LoadBalancer Service or an Ingress as ready only with an address
    #[arg(long)]
    wait_for_address: bool,

    #[command(flatten)]
    ready: ReadyFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Flags {
    fn reader(&self) -> Reader<'_> {
        Reader { purpose: Purpose::WaitReady(&self.targets), flags: &self.input, common: &self.common }
    }
}

impl Plugin for Flags {
    fn common(&self) -> &CommonFlags {
        &self.common
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        Ok(WaitSettings {
            conditions: self.conditions.clone(),
            wait_for_address: self.wait_for_address,
            ..self.ready.settings().await?
        })
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        self.reader().read(events).await
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        run::wait::until_ready(session, input).await
    }
}

fn main() {
    cli::start(&cli::parse::<Flags>(USAGE))
}
