//! `--rollback-on-failure`, a set's history, and `ordered-rollback`.

mod history;
mod losses;
mod model;
mod real;
mod revisions;
mod stages;
mod targets;
mod traps;
mod undo;
mod whole_set;

use crate::prune::prune;
use crate::support::*;

const ATOMIC: &str = "--rollback-on-failure --fail-fast";
const RECORD: &str = "configmap/app";
const POINT_OF_NO_RETURN: &str = "kubectl-lifecycle/point-of-no-return";

fn set(ns: &Namespace, more: &str) -> String {
    format!("-n {} --applyset app {more}", ns.name())
}

#[track_caller]
fn apply(ns: &Namespace, flags: &str, manifests: impl Manifests) -> Finished {
    ns.run("ordered-apply", flags, manifests)
}

#[track_caller]
fn roll_back(ns: &Namespace, more: &str) -> Finished {
    ns.run("ordered-rollback", set(ns, more), ())
}

#[track_caller]
fn revisions(ns: &Namespace) -> Vec<Value> {
    ns.run("ordered-history", set(ns, "-o json"), ()).assert_success().json()
}

#[track_caller]
fn outcomes(ns: &Namespace) -> String {
    Vec::from_iter(revisions(ns).iter().map(|it| it.text("outcome"))).join(" ")
}

fn history_secrets(ns: &Namespace) -> Vec<Value> {
    ns.list("secrets").into_iter().filter(|secret| secret.text("type") == "kubectl-lifecycle/history").collect()
}

fn settings(value: &str) -> Value {
    config_map("settings").set("data.key", value)
}

fn setting(ns: &Namespace) -> String {
    ns.get("configmap/settings").text("data.key").into()
}

fn crashing(workload: Value) -> Value {
    workload.image("broken:2").fate(Fate::Crash(1))
}

fn failing_job() -> Value {
    job("check").fate(Fate::Crash(1)).annotation("kubectl-lifecycle/wave", "9")
}

#[track_caller]
fn assert_last_line(run: &Finished, text: &str) {
    let last = run.stderr.lines().last().unwrap_or_default();
    assert!(last.contains(text), "{last}");
}

/// An undone object has two lines, and the second is the one that counts.
#[track_caller]
fn assert_ends_as(run: &Finished, object: &str, result: &str) {
    let last = run.stdout.lines().rfind(|line| line.starts_with(&format!("{object} ")));
    assert_eq!(last.and_then(|line| line.split(' ').nth(1)), Some(result), "{object}");
}
