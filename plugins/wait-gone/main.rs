use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser};
use lifecycle::cli::flags::{CommonFlags, InputFlags, TargetFlags};
use lifecycle::cli::{self, Plugin, Purpose, Reader, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::run;
use lifecycle::session::{Session, WaitSettings};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl wait-gone deploy/web -n shop
  kubectl wait-gone -f app.yaml --timeout 2m
  kubectl delete deploy/web -n shop --wait=false | kubectl wait-gone -n shop
  kubectl wait-gone namespace/shop --timeout 0";

const USAGE: Usage = Usage {
    usual: &[
        ("TYPE/NAME", "Live objects; also TYPE with -l or --all"),
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("--applyset NAME", "The members of a set"),
        ("--release NAME", "The objects of a Helm release"),
        ("-n NAMESPACE", "The namespace"),
        ("--dependents=false", "Wait for the named objects alone"),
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
    ],
    ..Usage::PLAIN
};

/// Wait until objects and their dependents are gone
#[derive(Parser)]
#[command(name = "kubectl wait-gone", bin_name = "kubectl wait-gone", version, after_help = EXAMPLES)]
struct Flags {
    /// With =false, wait for the named objects alone
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    dependents: bool,

    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Flags {
    fn reader(&self) -> Reader<'_> {
        Reader { purpose: Purpose::WaitGone(&self.targets), flags: &self.input, common: &self.common }
    }
}

impl Plugin for Flags {
    fn common(&self) -> &CommonFlags {
        &self.common
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        Ok(WaitSettings { ignore_dependents: !self.dependents, ..WaitSettings::default() })
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        self.reader().read(events).await
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        run::wait::until_gone(session, input).await
    }
}

fn main() {
    cli::start(&cli::parse::<Flags>(USAGE))
}
