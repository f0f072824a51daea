use clap::Parser;
use lifecycle::cli::flags::{CommonFlags, not_empty};
use lifecycle::cli::{self, Plugin, Usage};
use lifecycle::model::error::Fatal;
use lifecycle::run;
use lifecycle::run::history::HistorySettings;
use lifecycle::session::Session;
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl ordered-history -A
  kubectl ordered-history -n shop --applyset shop
  kubectl ordered-history -n shop --applyset shop --revision 3
  kubectl ordered-history -n shop --applyset shop -o json";

const USAGE: Usage = Usage {
    usual: &[
        ("-n NAMESPACE", "The namespace"),
        ("-A", "List the sets of every namespace"),
        ("--applyset NAME", "List the revisions of this set"),
        ("--revision N", "Print the manifests of this revision"),
        ("-o json", "Print JSON Lines"),
    ],
    own_words: &[("report", ""), ("output", "Print only names or numbers, or JSON Lines")],
    ..Usage::PLAIN
};

/// List sets, or who changed one of them, when, and how that ended
#[derive(Parser)]
#[command(name = "kubectl ordered-history", bin_name = "kubectl ordered-history", version, after_help = EXAMPLES)]
struct Flags {
    /// List the revisions of this set
    #[arg(long, value_name = "NAME", value_parser = not_empty)]
    applyset: Option<String>,

    /// Print the manifests of this revision, with Secret values masked
    #[arg(long, value_name = "N", requires = "applyset")]
    revision: Option<u64>,

    /// List the sets of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["applyset", "revision"])]
    all_namespaces: bool,

    #[command(flatten)]
    common: CommonFlags,
}

struct History {
    settings: HistorySettings,
    common: CommonFlags,
}

impl Plugin for History {
    const HAS_RESULTS: bool = false;

    fn common(&self) -> &CommonFlags {
        &self.common
    }

    async fn run(&self, session: &Session, _: Input) -> Result<(), Fatal> {
        run::history::run(session, &self.settings).await
    }
}

fn main() {
    let Flags { applyset, revision, all_namespaces, common } = cli::parse(USAGE);
    let (format, common) = common.split_output();
    let settings = HistorySettings { applyset, all_namespaces, revision, format: format.unwrap_or_default() };
    cli::start(&History { settings, common })
}
