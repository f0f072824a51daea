//! Nothing is lost, and exit 0 is true.

mod gateways;
mod interrupted;
mod masks;
mod neighbours;
mod prediction;
mod preflight;
mod unknown;
mod verification;

use crate::prune::{prune, spawn_prune};
use crate::support::*;

const KEEP: &str = "kubectl-lifecycle/keep";

fn wave(object: Value, number: i32) -> Value {
    object.annotation("kubectl-lifecycle/wave", &number.to_string())
}

fn mark(ns: &Namespace, target: impl Target) {
    ns.patch(target, json!({"metadata": {"annotations": {KEEP: "true"}}}));
}

#[track_caller]
fn assert_intact(ns: &Namespace, target: impl Target) {
    assert!(ns.find(target).is_some_and(|object| !object.is_terminating()));
}

fn install_crd(ns: &Namespace, kind: &str) -> Value {
    let crd = ns.create(ns.crd(kind));
    ns.await_condition(&crd, "Established")
}
