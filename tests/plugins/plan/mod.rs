//! One plan for the whole run: what it refuses before the first write, and how it bounds the run.

mod bounds;
mod restored;
mod stored;

use crate::prune::prune;
use crate::support::*;

fn set(ns: &Namespace, more: &str) -> String {
    format!("-n {} --applyset app {more}", ns.name())
}

fn settings(value: &str) -> Value {
    config_map("settings").set("data.key", value)
}

#[track_caller]
fn diff(ns: &Namespace, more: &str, input: impl Manifests) -> Finished {
    ns.run("ordered-diff", set(ns, &format!("--prune {more}")), input)
}
