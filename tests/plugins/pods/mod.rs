//! Exit 0 means that it runs: Pods are checked before the write, and watched after "ready".

mod before;
mod checks;
mod since_the_write;
mod staying;

use crate::support::*;

const APPLY: &str = "ordered-apply";

fn web(tag: u32) -> Value {
    deployment("web").image(&format!("web:{tag}"))
}

/// The flags of a release with a set.
fn released(ns: &Namespace, more: &str) -> String {
    format!("-n {ns} --applyset shop --prune {more}")
}

#[track_caller]
fn live_image(ns: &Namespace) -> String {
    ns.get("deployment/web").text("spec.template.spec.containers.0.image").into()
}

#[track_caller]
fn outcomes(ns: &Namespace) -> Vec<String> {
    let history = ns.run("ordered-history", format!("-n {ns} --applyset shop -o json"), ());
    history.json().iter().map(|revision| revision.text("outcome").to_owned()).collect()
}

fn enforce_restricted(ns: &Namespace) {
    ns.patch(
        format!("namespace/{ns}"),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    await_refusal_of_pods(ns, "PodSecurity");
}

/// Admission learns of new terms a moment after they are stored.
fn await_refusal_of_pods(ns: &Namespace, words: &str) {
    let path = format!("/api/v1/namespaces/{ns}/pods?dryRun=All");
    let probe = Request::new("POST", &path).with_body("application/json", &pod("probe"));
    eventually(|| ns.cluster().send(&probe).json().text("message").contains(words));
}
