use std::cell::Cell;
use std::time::Duration;

use clap::Parser;
use lifecycle::cli::flags::{CommonFlags, DryRun, not_empty};
use lifecycle::cli::{self, Plugin, Usage};
use lifecycle::model::error::{Exit, Fatal};
use lifecycle::model::event::Events;
use lifecycle::rules::job::Changes;
use lifecycle::run;
use lifecycle::session::{Mode, Session};
use lifecycle::source::Input;

const EXAMPLES: &str = "\
Examples:
  kubectl run-job cronjob/report
  kubectl run-job deploy/web -n shop -- rake db:migrate
  kubectl run-job -f job.yaml --timeout 10m

The exit code is the container's. It is 124 at the deadline, and 125 if the Job
could not be run.";

const OUT_OF_TIME: i32 = 124;
const NOT_RUN: i32 = 125;

const USAGE: Usage = Usage {
    usual: &[
        ("TYPE/NAME", "The workload, CronJob or Job to use as the template"),
        ("-f PATH", "A manifest to use instead"),
        ("-n NAMESPACE", "The namespace"),
        ("-c NAME", "The container to run, if not the default one"),
        ("--env NAME=VALUE", "Set a variable"),
        ("--image IMAGE", "Use another image"),
        ("--keep", "Leave the finished Job in the cluster"),
        ("--timeout DURATION", "Delete the Job after this long"),
        ("--dry-run", "Print the Job, and run nothing"),
    ],
    own_words: &[
        ("timeout", "Delete the Job after this long; 0 means no deadline"),
        ("output", ""),
        ("image", "Run the container with this image"),
    ],
    exit_code: NOT_RUN,
};

/// Run a Job once, print its log, and exit with its exit code
#[derive(Parser)]
#[command(name = "kubectl run-job", bin_name = "kubectl run-job", version, after_help = EXAMPLES)]
#[command(next_help_heading = "Input", mut_arg("timeout", |flag| flag.default_value("0")))]
struct Flags {
    /// The template, as TYPE/NAME or TYPE NAME: a workload, a CronJob, a Job or a Pod
    #[arg(value_name = "TARGET", num_args = 1..=2, required_unless_present = "filename", conflicts_with = "filename")]
    target: Vec<String>,
    /// The command to run in place of the container's own
    #[arg(last = true)]
    command: Vec<String>,
    /// A file or URL with one manifest to use as the template, or - for stdin
    #[arg(short, long, value_name = "PATH", value_parser = not_empty)]
    filename: Option<String>,
    /// The container to run [default: the template's default container, or its first]
    #[arg(short, long, value_name = "NAME", value_parser = not_empty)]
    container: Option<String>,
    /// Set a variable in that container (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    #[arg(long, value_parser = not_empty)]
    image: Option<String>,
    /// Leave the finished Job in the cluster
    #[arg(long)]
    keep: bool,
    /// Have the server validate the Job, and print it; run nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    dry_run: Option<DryRun>,
    #[command(flatten)]
    common: CommonFlags,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it must be NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

struct RunJob {
    flags: Flags,
    changes: Changes,
    code: Cell<Option<i32>>,
}

impl Plugin for RunJob {
    const HAS_RESULTS: bool = false;

    fn common(&self) -> &CommonFlags {
        &self.flags.common
    }

    fn names_its_place(&self) -> bool {
        true
    }

    fn mode(&self) -> Mode {
        DryRun::mode(self.flags.dry_run)
    }

    fn reads_stdin(&self) -> bool {
        self.flags.filename.as_deref() == Some("-")
    }

    async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        let Flags { target, filename, common, command, .. } = &self.flags;
        if std::env::args_os().any(|word| word == "--") && command.first().is_none_or(String::is_empty) {
            return Err(Fatal::input("the command after -- is empty; is a variable unset?"));
        }
        if common.output.is_some() {
            return Err(Fatal::input("-o has no meaning here: stdout is the container's log"));
        }
        cli::read_template(target, filename.as_deref(), common, events).await.map(Some)
    }

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal> {
        run::job::run(session, &self.changes, input, &self.code).await
    }

    fn exit(&self, exit: Exit) -> i32 {
        match exit {
            // A shell keeps only the lowest byte, which must not turn a failure into a 0.
            Exit::Failed => self.code.get().map_or(NOT_RUN, |code| if (1..=255).contains(&code) { code } else { 1 }),
            Exit::BadInput => NOT_RUN,
            Exit::TimedOut => OUT_OF_TIME,
            other => other as i32,
        }
    }
}

fn main() {
    let mut flags: Flags = cli::parse(USAGE);
    let timeout = Some(flags.common.timeout).filter(|timeout| !timeout.is_zero());
    flags.common.timeout = timeout.unwrap_or(Duration::MAX);
    let changes = Changes {
        container: flags.container.clone(),
        command: flags.command.clone(),
        env: flags.env.clone(),
        image: flags.image.clone(),
        keep: flags.keep,
        timeout,
    };
    cli::start(&RunJob { flags, changes, code: Cell::default() })
}
