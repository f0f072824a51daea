//! Annotations, ours and other tools'.

mod argo_hooks;
mod change_rules;
mod helm_hooks;
mod keep;
mod order;
mod update;

use crate::support::*;

#[track_caller]
fn apply(ns: &Namespace, manifests: impl Manifests) -> Finished {
    ns.run("ordered-apply", "", manifests)
}

#[track_caller]
fn completed(history: &Recorder, job: &str) -> u64 {
    history.first(&*format!("job/{job}"), |job| job.condition("Complete") == "True")
}

#[track_caller]
fn available(history: &Recorder, deployment: &str) -> u64 {
    history.first(&*format!("deployment/{deployment}"), |it| it.at("status.readyReplicas") == 1)
}

/// One ConfigMap for each mark: `PREFIX0`, `PREFIX1`…
fn marked(prefix: &str, marks: &[(&str, &str)]) -> Vec<Value> {
    marks
        .iter()
        .enumerate()
        .map(|(at, (key, value))| config_map(&format!("{prefix}{at}")).annotation(key, value))
        .collect()
}

#[test]
fn a_malformed_or_unsupported_mark_is_an_input_error_with_file_and_line() {
    let ns = cluster().namespace();
    for (key, value) in [
        ("kubectl-lifecycle/wave", "first"),
        ("kubectl-lifecycle/keep", "always"),
        ("kubectl-lifecycle/kep", "true"),
        ("kubectl-lifecycle/recreate", "sometimes"),
        ("kubectl-lifecycle/ready-when", "Synced"),
        ("argocd.argoproj.io/hook", "Presink"),
        ("helm.sh/hook", "pre-instal"),
        ("kapp.k14s.io/update-strategy", "replace"),
        ("kapp.k14s.io/exists", ""),
    ] {
        let bad =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: bad\n  annotations:\n    {key}: {value:?}\n");
        ns.file("bad.yaml", bad);
        ns.run("ordered-apply", "-f bad.yaml", config_map("good"))
            .assert_exit(2)
            .assert_stderr("bad.yaml:6")
            .assert_stderr(key);
    }
    assert!(!ns.exists("configmap/good"));
}

#[test]
fn a_mark_that_is_safe_to_ignore_gets_a_warning_with_file_and_line() {
    let ns = cluster().namespace();
    let marks = "    argocd.argoproj.io/sync-options: Replace=true\n    argocd.argoproj.io/sync-wave: '1.5'";
    ns.file("odd.yaml", format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: odd\n  annotations:\n{marks}\n"));

    let run = ns.run("ordered-apply", "-f odd.yaml", ());

    run.assert_success().assert_stderr("warning: odd.yaml:7").assert_never_printed("Replace");
}

#[test]
fn a_hook_that_is_marked_to_be_kept_runs_again() {
    let ns = cluster().namespace();
    let hook = job("migrate").annotation("helm.sh/hook", "pre-install,pre-upgrade");
    let release = [hook.annotation("helm.sh/resource-policy", "keep"), config_map("a")];
    apply(&ns, &release).assert_success();
    let first = ns.uid("job/migrate");

    apply(&ns, &release).assert_success();

    assert_ne!(ns.uid("job/migrate"), first);
    ns.run("ordered-delete", "", &release).assert_success().assert_result("job/migrate", "kept");
}
