use clap::builder::Resettable;
use clap::{Arg, Id, Parser};
use lifecycle::cli::flags::{ChangeFlags, CommonFlags, InputFlags, TargetFlags};
use lifecycle::cli::{self, Plugin, Purpose, Reader, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::model::event::Events;
use lifecycle::run;
use lifecycle::session::Session;
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl ordered-delete -f app/ -R
  kubectl ordered-delete -f operator.yaml --dry-run
  kubectl ordered-delete deploy,svc -n shop -l app=web
  kubectl ordered-delete -n shop --applyset shop
  kubectl ordered-delete -n shop --release app
  kubectl ordered-delete --stages stages.yaml";

const USAGE: Usage = Usage {
    usual: &[
        ("TYPE/NAME", "Live objects; also TYPE with -l or --all"),
        ("-f PATH, -k DIR", "Manifests in a file, a directory or a kustomization"),
        ("--applyset NAME", "The members of a set, and its record"),
        ("--release NAME", "Uninstall a Helm release"),
        ("--stages FILE", "All that a stages file has, last stage first"),
        ("-n NAMESPACE", "The namespace"),
        ("-y", "Do not ask"),
        ("--dry-run", "Validate and print the plan; change nothing"),
        ("--timeout DURATION", "The deadline; by default 5m"),
    ],
    own_words: &[
        ("chart", ""),
        ("values", ""),
        ("set", ""),
        ("set-string", ""),
        ("chart-version", ""),
        ("repo", ""),
        ("helm-arg", ""),
        ("release", "Uninstall this Helm release, whoever installed it"),
        ("yes", "Do not ask before deleting"),
        ("wait", "With =false, do not wait for the last objects to go; waits that the order needs remain"),
        (
            "allow-data-loss",
            "Also delete a Namespace or CRD that holds what is marked to be kept, or what belongs to others",
        ),
        ("applyset", "Delete the members of this set, and its record in the namespace given with -n"),
    ],
    ..Usage::PLAIN
};

/// Delete objects in reverse dependency order, and wait until they are gone
#[derive(Parser)]
#[command(name = "kubectl ordered-delete", bin_name = "kubectl ordered-delete", version, after_help = EXAMPLES)]
#[command(mut_arg("applyset", allow_stages))]
struct Flags {
    /// Accepted for kubectl's sake: an absent object is always a success
    #[arg(long, hide = true)]
    ignore_not_found: bool,

    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

fn allow_stages(applyset: Arg) -> Arg {
    applyset.conflicts_with(Resettable::<Id>::Reset).conflicts_with_all(["filename", "kustomize"])
}

impl Flags {
    fn reader(&self) -> Reader<'_> {
        Reader { purpose: Purpose::Delete(&self.targets), flags: &self.input, common: &self.common }
    }
}

impl Plugin for Flags {
    fn common(&self) -> &CommonFlags {
        &self.common
    }

    fn change(&self) -> Option<&ChangeFlags> {
        Some(&self.change)
    }

    fn reads_stdin(&self) -> bool {
        self.reader().reads_stdin()
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        self.reader().read(events).await
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        run::delete::run(session, self.change.wait, input).await
    }
}

fn main() {
    cli::start(&cli::parse::<Flags>(USAGE))
}
