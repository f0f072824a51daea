//! Only what came after our write counts, for readiness and for failure.

use super::{APPLY, enforce_restricted, web};
use crate::support::*;

#[test]
fn a_template_that_changed_under_someone_elses_pause_is_not_ready() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", web(1)).assert_success();
    ns.kubectl("rollout pause deploy/web");
    ns.run(APPLY, "", web(1)).assert_success();
    let run = ns.spawn(APPLY, "", web(2));
    run.await_stderr("kubectl rollout resume").assert_running();
    ns.kubectl("rollout resume deploy/web");
    run.finish().assert_success();
    ns.run(APPLY, "", web(3).set("spec.paused", true)).assert_success();
}

#[test]
fn a_workload_that_someone_left_at_zero_replicas_is_named() {
    let ns = cluster().namespace();
    let unsized_web = web(1).unset("spec.replicas");
    ns.run(APPLY, "", &unsized_web).assert_success().assert_never_printed("zero");
    ns.kubectl("scale deploy/web --replicas 0");
    ns.run(APPLY, "", &unsized_web).assert_success().assert_stderr("scaled it to zero replicas");
}

#[test]
fn a_changed_custom_resource_is_not_ready_on_its_old_status() {
    let ready = |holds: &str| json!([{"type": "Ready", "status": holds, "reason": "Judged"}]);
    for generation in [json!({}), json!({"syncedResourceVersion": "1-ab12"}), json!({"observedGeneration": "1"})] {
        let ns = cluster().namespace();
        ns.run(APPLY, "--wait=false", [ns.crd("Thing"), ns.custom("Thing", "a")]).assert_success();
        ns.set_status("thing/a", generation.clone().set("conditions", ready("True")));
        // The operator answers the very write, so that the test does not race against the time that it is given.
        let (operator, proxy_ns) = (std::sync::Once::new(), ns.clone());
        let proxy = ns.proxy(move |request| {
            if request.method == "GET" && proxy_ns.get("thing/a")["spec"]["size"] == 2 {
                operator.call_once(|| drop(proxy_ns.set_status("thing/a", json!({"conditions": ready("False")}))));
            }
            None
        });
        let run = ns
            .command(APPLY)
            .manifests(ns.custom("Thing", "a").set("spec.size", 2))
            .kubeconfig(proxy.kubeconfig())
            .spawn();
        run.await_stderr("waiting for").assert_running();
        ns.set_status(
            "thing/a",
            json!({"conditions": ready("True"), "observedGeneration": 2, "syncedResourceVersion": "2-cd34"}),
        );
        run.finish().assert_success();
    }
}

#[test]
fn a_crash_from_before_the_run_does_not_fail_the_run_that_mends_it() {
    let ns = cluster().namespace();
    let probed = web(1).env_from("configMap", "conf").container("readinessProbe.tcpSocket.port", 80);
    let app = |value: &str| [config_map("conf").set("data.key", value), probed.clone()];
    let fate = ns.impose(Fate::Flaky, "");
    ns.run(APPLY, "--fail-fast", app("wrong")).assert_exit(1).assert_stderr("keeps crashing");
    let backoff = ns.hold(Step::Backoff, "");
    let waiting =
        ns.await_any("pod", |pod| pod.text("status.containerStatuses.0.state.waiting.reason") == "CrashLoopBackOff");
    let crashed: jiff::Timestamp =
        waiting.text("status.containerStatuses.0.lastState.terminated.finishedAt").parse().unwrap();
    eventually(|| jiff::Timestamp::now().as_second() > crashed.as_second() + 1);
    fate.release();

    let run = ns.spawn(APPLY, "--fail-fast --rollback-on-failure", app("right"));
    run.await_stderr("cause: ").assert_running();
    backoff.release();
    run.finish().assert_success();
    assert_eq!(ns.get("configmap/conf").text("data.key"), "right");
}

#[test]
fn fail_fast_ends_on_a_certain_refusal_of_pods() {
    let ns = cluster().namespace();
    enforce_restricted(&ns);
    let run = ns.run(APPLY, "--fail-fast -o json", web(1));
    assert_eq!(run.assert_exit(1).json_result("deployment/web")["reason"], "PodSecurityViolation");
}

#[test]
fn a_job_has_its_own_retries_and_its_exit_code_is_kept() {
    let ns = cluster().namespace();
    let retrying = |name: &str, limit: u32| {
        job(name).set("spec.backoffLimit", limit).set_in_pod("spec.restartPolicy", "OnFailure")
    };
    for (name, limit, is_mended) in [("mended", 50, true), ("doomed", 1, false)] {
        let (fate, backoff) = (ns.impose(Fate::Flaky, name), ns.hold(Step::Backoff, name));
        let run = ns.spawn(APPLY, "--fail-fast -o json", retrying(name, limit));
        run.await_stderr("exit code 1").assert_running();
        let _fate = (!is_mended).then_some(fate);
        backoff.release();
        let run = run.finish();
        assert_eq!(run.code, i32::from(!is_mended));
        assert_eq!(run.stdout.contains("exit code 1"), !is_mended);
    }
}

#[test]
fn logs_lose_no_line_of_a_job_that_ends_at_once() {
    let ns = cluster().namespace();
    let _log = ns.print("", &String::from_iter((1..=20_000).map(|line| format!("line {line}\n"))));
    let run = ns.run(APPLY, "--logs", job("report"));
    assert_eq!(run.assert_success().stderr.matches("] line ").count(), 20_000);
}
