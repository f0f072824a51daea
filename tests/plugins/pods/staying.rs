//! Containers that are ready must stay up.

use super::{APPLY, live_image, outcomes, released, web};
use crate::support::*;

const SETTLING: &str = "have yet to stay up";

fn flaky(tag: u32, seconds: f64) -> Value {
    web(tag).fate(Fate::Flaky).takes(Step::Run, seconds)
}

fn young(workload: Value) -> Value {
    workload.takes(Step::Age, 0.0)
}

#[test]
fn a_release_that_crashes_after_it_was_ready_is_undone_and_prunes_nothing() {
    let ns = cluster().namespace();
    ns.run(APPLY, released(&ns, ""), [web(1), config_map("a"), config_map("old")]).assert_success();
    let crash = ns.hold(Step::Run, "");
    let run = ns.spawn(
        APPLY,
        released(&ns, "--fail-fast --rollback-on-failure --stable-for 1m -o json"),
        [flaky(2, 0.0), config_map("a")],
    );
    run.await_stderr(SETTLING);
    crash.release();
    run.finish()
        .assert_exit(1)
        .assert_stdout("\"reason\":\"Unstable\"")
        .assert_stderr("exit code 1")
        .assert_stderr("and rolled back");
    assert!(ns.exists("configmap/old"));
    assert_eq!(live_image(&ns), "web:1");
    assert_eq!(outcomes(&ns).iter().filter(|outcome| *outcome == "ready").count(), 1);
}

#[test]
fn by_default_only_a_young_container_without_a_probe_is_waited_for() {
    let ns = cluster().namespace();
    let probed = young(deployment("probed")).container("readinessProbe.tcpSocket.port", 80);
    ns.run(APPLY, "", [probed, deployment("old")]).assert_success().assert_never_printed(SETTLING);
    ns.run(APPLY, "--stable-for 0", young(web(1))).assert_success().assert_never_printed(SETTLING);
    ns.run(APPLY, "", young(web(2))).assert_success().assert_stderr(SETTLING);
    // The default gives way to the deadline, and what was asked for does not.
    ns.run("wait-ready", "deploy/probed --timeout 3s", ()).assert_success();
    ns.run("wait-ready", "deploy/web --stable-for 1h --timeout 3s", ()).assert_exit(3).assert_stderr(SETTLING);
}

#[test]
fn a_container_that_keeps_restarting_is_not_ready_while_it_is_up() {
    let ns = cluster().namespace();
    ns.create(flaky(1, 0.2));
    ns.await_any("pod", |pod| pod.at("status.containerStatuses.0.restartCount").as_u64() >= Some(2));
    let _up = ns.hold(Step::Run, "");
    ns.await_any("pod", |pod| pod.condition("Ready") == "True");
    ns.await_object("deployment/web", |web| web["status"]["readyReplicas"] == 1);
    ns.run("wait-ready", "deploy/web --timeout 0", ()).assert_exit(3).assert_stderr("has been restarted");
}

#[test]
fn a_restart_is_a_reason_to_wait_and_a_deleted_pod_is_no_failure() {
    let ns = cluster().namespace();
    let (fate, crash) = (ns.impose(Fate::Flaky, ""), ns.hold(Step::Run, ""));
    let run = ns.spawn(APPLY, "--stable-for 50s", web(1));
    run.await_stderr(SETTLING);
    let backoff = ns.hold(Step::Backoff, "");
    crash.release();
    run.await_stderr("exit code 1").assert_running();
    fate.release();
    backoff.release();
    // The time counts from the restart, so only a Pod that claims its usual age ends the wait soon.
    ns.delete(ns.await_any("pod", |pod| pod.condition("Ready") == "True").set("kind", "Pod").set("apiVersion", "v1"));
    run.finish().assert_success();

    let age = ns.delay(Step::Age, "", 0.0);
    let run = ns.spawn(APPLY, "--stable-for 50s --fail-fast", web(2));
    run.await_stderr(SETTLING);
    age.release();
    ns.kubectl("delete pods --all --wait=false");
    run.finish().assert_success();
}

#[test]
fn a_crash_during_the_users_check_fails_the_release_whether_or_not_the_container_is_up_again() {
    for is_up_again in [false, true] {
        let ns = cluster().namespace();
        ns.run(APPLY, released(&ns, ""), [web(1), config_map("a"), config_map("old")]).assert_success();
        let (fate, crash) = (ns.impose(Fate::Flaky, ""), ns.hold(Step::Run, ""));
        let check = ["--verify", "echo begun; until [ -e over ]; do sleep 0.1; done"];
        let run = ns
            .command(APPLY)
            .args(released(&ns, "--fail-fast --stable-for 1s"))
            .args(check)
            .manifests([web(2), config_map("a")])
            .spawn();
        run.await_stderr("[verify] begun");
        let backoff = ns.hold(Step::Backoff, "");
        crash.release();
        ns.await_any("deployment", |web| web.at("status.unavailableReplicas") == 1);
        if is_up_again {
            fate.release();
            backoff.release();
            ns.await_any("pod", |pod| {
                pod.at("status.containerStatuses.0.restartCount") == 1 && pod.condition("Ready") == "True"
            });
        }
        ns.file("over", "");
        run.finish().assert_exit(1).assert_stderr("does not stay up");
        assert!(ns.exists("configmap/old"));
    }
}
