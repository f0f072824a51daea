//! The tests' vocabulary: `use crate::support::*`. `docs/testing.md` describes it.

use std::path::Path;

pub use test_cluster::*;

pub const PLUGINS: [&str; 9] = [
    "ordered-apply",
    "ordered-delete",
    "ordered-diff",
    "ordered-history",
    "ordered-rollback",
    "recreate",
    "run-job",
    "wait-gone",
    "wait-ready",
];

/// The cluster that tests share. A test keeps to its own namespace and API group there.
pub fn cluster() -> Cluster {
    Cluster::shared(plugin_directory())
}

/// A cluster for a test that stops a part of it, or installs something that affects every namespace.
pub fn exclusive_cluster() -> Exclusive {
    Cluster::exclusive(plugin_directory())
}

/// They came with Kubernetes 1.30.
pub fn has_admission_policies(ns: &Namespace) -> bool {
    let has_them = ns.cluster().minor_version() >= 30;
    if !has_them {
        eprintln!("skipped: this Kubernetes has no admission policies");
    }
    has_them
}

pub fn plugin_directory() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_kubectl-ordered_apply")).parent().unwrap()
}

/// `LIFECYCLE_TEST_ROUNDS` raises the count, or gives a range such as `140..141`.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(rounds) = std::env::var("LIFECYCLE_TEST_ROUNDS") else { return 0..usual };
    let (first, end) = rounds.split_once("..").unwrap_or(("0", &rounds));
    first.parse().expect("a first seed")..end.parse().expect("a number of rounds")
}
