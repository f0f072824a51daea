//! The flags that several commands share. Each plugin picks its groups.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, ValueEnum};

use super::chart::ChartFlags;
use super::stages::StagesFlags;
use crate::cluster::DeleteOptions;
use crate::cluster::connection::flags::ConnectionFlags;
use crate::model::duration::parse_duration;
use crate::model::error::Fatal;
use crate::model::selector::Selector;
use crate::plan::{ApplySettings, Preflight};
use crate::report::Format;
use crate::rules::readiness::stability::Period;
use crate::session::{DeleteSettings, Mode, WaitSettings, WriteSettings};
use crate::source::health_rules;
use crate::source::images::Image;

/// Enough to keep an API server busy over a slow link. One that has too much answers 429, and we then slow down.
pub(super) const CONCURRENCY: u16 = 64;

pub fn not_empty(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; is a variable unset?") } else { Ok(text.into()) }
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Input", about = None, long_about = None)]
pub struct InputFlags {
    /// A file, directory or URL with manifests, or - for stdin (repeatable)
    #[arg(short, long, value_name = "PATH", value_parser = not_empty)]
    pub filename: Vec<String>,

    /// Read directories recursively
    #[arg(short = 'R', long)]
    pub recursive: bool,

    /// A kustomization directory
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive"])]
    pub kustomize: Option<PathBuf>,

    /// Take only the objects whose labels match
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<Selector>,

    /// Succeed when the input is empty
    #[arg(long)]
    pub allow_empty: bool,
    #[command(flatten)]
    pub stages: StagesFlags,
    #[command(flatten)]
    pub chart: ChartFlags,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Input", about = None, long_about = None)]
pub struct TargetFlags {
    /// TYPE/NAME…, TYPE NAME…, or TYPE[,TYPE] with -l or --all
    #[arg(value_name = "TARGET", help_heading = None::<&str>, conflicts_with_all = ["filename", "kustomize", "stages", "release", "applyset"])]
    pub targets: Vec<String>,

    /// Take every object of the given types
    #[arg(long)]
    pub all: bool,

    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,

    /// Take the members of this set, whose record is in the namespace given with -n
    #[arg(long, value_name = "NAME", value_parser = not_empty, requires = "namespace")]
    #[arg(conflicts_with_all = ["filename", "kustomize", "stages", "release"])]
    pub applyset: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DryRun {
    Server,
    Client,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Cascade {
    #[value(alias = "foreground", alias = "true")]
    Background,
    #[value(alias = "false")]
    Orphan,
}

/// For the commands that change the cluster.
#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct ChangeFlags {
    /// With =false, skip the last wait; waits that the order needs remain
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub wait: bool,

    /// Validate on the server and print the plan; change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    dry_run: Option<DryRun>,

    /// How many requests may be in flight
    #[arg(long, value_name = "N", default_value_t = CONCURRENCY, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) concurrency: u16,

    /// Allow deletions that destroy claims, volumes, Namespaces or CRDs which would otherwise be kept
    #[arg(long)]
    pub allow_data_loss: bool,

    /// With =orphan, leave the dependents of what is deleted
    #[arg(long, value_name = "POLICY", num_args = 0..=1, default_missing_value = "background")]
    cascade: Option<Cascade>,

    /// The seconds that what is deleted gets to stop
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    grace_period: Option<i32>,

    /// Do not ask before deleting, and let a set shrink by more than half
    #[arg(short, long)]
    pub(super) yes: bool,
}

/// For the commands that write manifests.
#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct WriteFlags {
    /// Show what changes, with Secret values masked
    #[arg(long)]
    diff: bool,

    /// When to check every write, and the Pods that follow from it, before the first; auto means whenever a live object would change
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    preflight: Preflight,

    /// Roll a workload when a ConfigMap or Secret of the input that it uses changes
    #[arg(long)]
    restart_on_change: bool,

    /// Give every container whose image is NAME, whatever its tag, this image (repeatable)
    #[arg(long, value_name = "NAME=REFERENCE")]
    image: Vec<Image>,

    /// A shell command that must succeed once everything is ready, and before the prune (repeatable)
    #[arg(long, value_name = "COMMAND", value_parser = not_empty)]
    verify: Vec<String>,
    /// Run the test hooks at that point too
    #[arg(long)]
    test: bool,
    /// The name under which the fields are owned
    #[arg(long, value_name = "NAME", default_value = "kubectl", value_parser = not_empty)]
    field_manager: String,

    /// Take fields over from other managers
    #[arg(long)]
    force_conflicts: bool,

    /// Accepted for kubectl's sake: every apply is server-side
    #[arg(long, hide = true)]
    server_side: bool,
}

/// For the commands that wait for readiness.
#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct ReadyFlags {
    /// Stream running Jobs and hooks, and show a failed container's last lines (they may hold secrets)
    #[arg(long)]
    logs: bool,

    /// Stop at the first crash loop or failed image pull
    #[arg(long)]
    fail_fast: bool,

    /// How long containers must stay up; 0 turns it off [default: 10s for those without a probe]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    stable_for: Option<Duration>,
    /// A file of rules for when custom resources are ready (repeatable; also KUBECTL_LIFECYCLE_HEALTH_RULES)
    #[arg(long, value_name = "FILE")]
    health_rules: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Color {
    Auto,
    #[value(alias = "true")]
    Always,
    #[value(alias = "false")]
    Never,
}

/// For every command. It goes last.
#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct CommonFlags<Output: ValueEnum + Send + Sync + 'static = Format> {
    /// One deadline for the whole run
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration, allow_hyphen_values = true)]
    pub timeout: Duration,

    /// Print results as names, or as JSON Lines
    #[arg(short, long, value_name = "FORMAT", help_heading = "Output")]
    pub output: Option<Output>,

    /// Append the run to this file as Markdown, with the last lines of failed containers
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub report: Option<PathBuf>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto", num_args = 0..=1, default_missing_value = "always", help_heading = "Output")]
    pub color: Color,

    /// Print only errors on stderr
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    /// Show each request
    #[arg(short = 'v', long = "v", alias = "verbose", value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "6", help_heading = "Output")]
    pub verbosity: Option<u8>,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}

impl Color {
    pub fn is_on(self, is_terminal: bool) -> bool {
        let is_able = is_terminal && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        match self {
            Self::Auto => is_able && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            choice => choice == Self::Always,
        }
    }
}

impl<Output: ValueEnum + Send + Sync> CommonFlags<Output> {
    /// For a command that only prints, in formats of its own.
    pub fn split_output(self) -> (Option<Output>, CommonFlags) {
        let Self { timeout, output, color, quiet, verbosity, connection, .. } = self;
        (output, CommonFlags { timeout, output: None, report: None, color, quiet, verbosity, connection })
    }
}

impl DryRun {
    pub fn mode(flag: Option<Self>) -> Mode {
        if flag.is_some_and(|mode| mode != Self::None) { Mode::DryRun } else { Mode::Run }
    }
}

impl ChangeFlags {
    pub(super) fn mode(&self) -> Mode {
        DryRun::mode(self.dry_run)
    }

    pub(super) fn deleting(&self) -> DeleteSettings {
        // As in kubectl, a negative period is the default, and 0 is 1: a forced deletion would not wait for the Pod.
        let grace_period =
            self.grace_period.and_then(|seconds| u32::try_from(seconds).ok()).map(|seconds| seconds.max(1));
        let options =
            DeleteOptions { orphan: self.cascade == Some(Cascade::Orphan), grace_period, ..DeleteOptions::default() };
        DeleteSettings { allow_data_loss: self.allow_data_loss, options }
    }
}

impl WriteFlags {
    pub fn for_apply(&self, change: &ChangeFlags) -> ApplySettings {
        ApplySettings {
            wait: change.wait,
            yes: change.yes,
            diff: self.diff,
            preflight: self.preflight,
            restart_on_change: self.restart_on_change,
            images: self.image.clone(),
            verify: self.verify.clone(),
            test: self.test,
            ..ApplySettings::default()
        }
    }

    pub fn settings(&self) -> WriteSettings {
        WriteSettings { manager: self.field_manager.clone(), force_conflicts: self.force_conflicts }
    }
}

impl ReadyFlags {
    pub async fn settings(&self) -> Result<WaitSettings, Fatal> {
        let listed = std::env::var_os("KUBECTL_LIFECYCLE_HEALTH_RULES").unwrap_or_default();
        let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
        let health_rules = health_rules::load(listed.chain(self.health_rules.clone()).collect()).await?;
        Ok(WaitSettings {
            logs: self.logs,
            fail_fast: self.fail_fast,
            stable_for: Period(self.stable_for),
            health_rules,
            ..WaitSettings::default()
        })
    }
}
