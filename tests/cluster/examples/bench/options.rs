use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::tool::Tool;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    /// First apply of mixed objects, without the last wait
    Apply,
    /// The same again, with nothing changed
    Reapply,
    /// Delete them and wait until they are gone
    Delete,
    /// First apply of one ConfigMap
    One,
    /// First apply of small ConfigMaps
    Small,
    /// From an object's removal to the exit of wait-gone
    Gone,
    /// From an object's turning ready to the exit of wait-ready
    Ready,
    /// First apply of ten times as many objects
    Scale,
    /// Five objects among many CRDs and other objects
    Crowded,
    /// Apply kube-prometheus again, unchanged; needs LIFECYCLE_TEST_DATA
    Prometheus,
    /// Diff kube-prometheus, unchanged; needs LIFECYCLE_TEST_DATA
    Review,
    /// One image changes among objects without Pods, with a set and prune, until ready
    Deploy,
    /// Deployments that never become ready: from the deadline and from SIGINT to the exit
    Unready,
    /// Ten times as many Services, all selecting the same workloads
    Selectors,
    /// Ten times as many members of a change group, and rules on it
    Groups,
    /// Ten times as many waves
    Waves,
    /// Ten times as many namespaces
    Namespaces,
    /// Six ConfigMaps among ten times as many large ones
    Large,
    /// The diff of ten times as many changed objects
    Diffs,
    /// Rolling back ten times as many changed objects
    History,
    /// One Deployment with ten times as many Pods that crash
    Pods,
    /// Nine public charts: installed, unchanged, diffed and changed; needs LIFECYCLE_TEST_PLATFORM
    Platform,
    /// Ten times as many small charts
    Stages,
}

/// Measures the plugins and their peers on a new test cluster, and prints Markdown tables
#[derive(Parser)]
#[command(name = "bench")]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_values_t = Row::value_variants().to_vec(), value_enum)]
    pub rows: Vec<Row>,
    /// Each runs in the rows that it has a command for; kapp only if it is on PATH
    #[arg(long, value_delimiter = ',', default_value = "ours,baseline,kubectl-ssa,kubectl,helm,helmfile,kapp")]
    pub tools: Vec<Tool>,
    /// A directory with another build of the plugins, to measure as the tool baseline
    #[arg(long, value_name = "DIRECTORY", value_parser = directory_of_plugins)]
    pub baseline: Option<PathBuf>,
    /// Milliseconds added to each round trip
    #[arg(long, value_delimiter = ',', default_value = "0,50")]
    pub round_trips: Vec<u64>,
    /// Timed runs for each median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub repeats: u16,
    /// Stop repeating a measurement once it has taken this many seconds, preparation included
    #[arg(long, default_value_t = 60)]
    pub budget: u64,
    /// Leave out the extra run that counts requests
    #[arg(long)]
    pub no_counts: bool,
    /// Objects in the rows apply, reapply, delete, small and deploy
    #[arg(long, default_value_t = 500)]
    pub objects: usize,
    /// Objects in the smaller half of the row scale
    #[arg(long, default_value_t = 1000)]
    pub scale_objects: usize,
    /// Objects in the smaller half of the rows selectors, groups, waves, namespaces, diffs and history
    #[arg(long, default_value_t = 300)]
    pub shape_objects: usize,
    /// Pods in the larger half of the rows unready and pods
    #[arg(long, default_value_t = 400)]
    pub unready: usize,
    /// ConfigMaps of 250 kB in the larger half of the row large
    #[arg(long, default_value_t = 1000)]
    pub large_objects: usize,
    /// CRDs in the row crowded
    #[arg(long, default_value_t = 300)]
    pub crowd_crds: usize,
    /// Other objects in the namespace in the row crowded
    #[arg(long, default_value_t = 5000)]
    pub crowd_objects: usize,
}

/// Without this check, a wrong path would have our own build measured twice.
fn directory_of_plugins(text: &str) -> Result<PathBuf, String> {
    let directory = std::fs::canonicalize(text).map_err(|error| error.to_string())?;
    let plugins = ["ordered_apply", "ordered_delete", "wait_gone", "wait_ready"].map(|name| format!("kubectl-{name}"));
    match plugins.iter().find(|plugin| !directory.join(plugin).is_file()) {
        Some(missing) => Err(format!("it has no {missing}")),
        None => Ok(directory),
    }
}
