//! What changes while a run goes on is noticed before the prune, and before exit 0.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_successor_that_vanishes_or_fails_meanwhile_stops_the_prune() {
    for victim in ["deployment/green", "configmap/settings", "pod/agent"] {
        let ns = cluster().namespace();
        prune(&ns, "", deployment("blue")).assert_success();
        let slow = ns.hold(Step::Start, "slow");
        let run = spawn_prune(
            &ns,
            "",
            [deployment("green"), config_map("settings"), pod("agent"), wave(deployment("slow"), 1)],
        );
        ns.await_object("deployment/slow", |_| true);

        ns.delete(victim);
        ns.await_gone(victim);
        slow.release();

        run.finish()
            .assert_exit(1)
            .assert_stderr("nothing was pruned")
            .assert_stderr(victim.split_once('/').unwrap().1);
        assert_intact(&ns, "deployment/blue");
    }
}

#[test]
fn a_watch_that_cannot_be_reopened_vouches_for_nothing() {
    let ns = cluster().namespace();
    let is_down = Arc::new(AtomicBool::new(false));
    let (flag, job_runs) = (is_down.clone(), ns.hold(Step::Run, "check"));
    let is_theirs = |request: &Request| request.is_watch() && request.path.ends_with("/deployments");
    let proxy =
        ns.proxy(move |it| (is_theirs(it) && flag.load(Ordering::SeqCst)).then(|| Response::too_many_requests(1)));
    let command = ns.command("ordered-apply").manifests([deployment("web"), wave(job("check"), 1)]);
    let run = command.kubeconfig(proxy.kubeconfig()).spawn();
    ns.await_object("job/check", |_| true);

    is_down.store(true, Ordering::SeqCst);
    proxy.take_requests();
    proxy.cut_connections();
    proxy.await_request(is_theirs);
    ns.delete("deployment/web");
    job_runs.release();

    run.finish().assert_exit(1).assert_stderr("something has deleted it");
}

#[test]
fn a_stateful_set_without_a_ready_pod_succeeds_nothing_until_it_has_one() {
    let ns = cluster().namespace();
    prune(&ns, "", deployment("old")).assert_success();
    let start = ns.hold(Step::Start, "db");
    let db = stateful_set("db").set("spec.updateStrategy.type", "OnDelete");

    prune(&ns, "--timeout 5s", &db).assert_exit(3);
    assert_intact(&ns, "deployment/old");

    start.release();
    prune(&ns, "", &db).assert_success().assert_result("deployment/old", "pruned");
}

#[test]
fn a_rollout_that_someone_undoes_is_a_failure_that_names_them() {
    let ns = cluster().namespace();
    prune(&ns, "", [deployment("web"), config_map("old")]).assert_success();
    let run = spawn_prune(&ns, "", deployment("web").image("web:2").fate(Fate::Crash(1)));
    eventually(|| ns.list("replicasets").len() == 2);

    ns.kubectl("rollout undo deployment/web");

    run.finish()
        .assert_exit(1)
        .assert_result("deployment/web", "failed")
        .assert_stderr("\"kubectl")
        .assert_stderr("spec.template");
    assert_intact(&ns, "configmap/old");
}

#[test]
fn a_namespace_that_is_deleted_between_waves_is_no_success() {
    let ns = cluster().absent_namespace();
    let gate = cluster().namespace();
    let hold = gate.hold(Step::Start, "");
    let input = [
        namespace(ns.name()),
        config_map("early"),
        wave(pod("gate").in_namespace(gate.name()), 1),
        wave(config_map("late"), 2),
    ];
    let run = ns.spawn("ordered-apply", "", input);
    gate.await_object("pod/gate", |_| true);

    ns.delete(namespace(ns.name()));
    ns.await_gone(namespace(ns.name()));
    hold.release();

    run.finish().assert_exit(1).assert_stderr("configmap/early");
}

#[test]
fn what_controllers_and_autoscalers_change_is_no_failure() {
    let ns = cluster().namespace();
    let slow = ns.hold(Step::Start, "slow");
    let input =
        [deployment("web"), config_map("filled").set("data.ca", ""), config_map("tuned"), wave(deployment("slow"), 1)];
    let run = ns.spawn("ordered-apply", "", input);
    ns.await_object("deployment/slow", |_| true);

    ns.apply_as("keda", deployment("web").set("spec.replicas", 2));
    ns.patch("configmap/filled", json!({"data": {"ca": "certificate", "more": "added"}}));
    ns.apply_as("tuning-operator", config_map("tuned").set("data.key", "tuned"));
    ns.kubectl("rollout restart deployment/web");
    slow.release();

    run.finish().assert_success();
}

#[test]
fn wait_ready_goes_on_waiting_for_what_has_stopped_being_ready() {
    let ns = cluster().namespace();
    let slow = ns.hold(Step::Start, "slow");
    ns.create(deployment("slow"));
    ns.create(deployment("web"));
    let run = ns.spawn("wait-ready", "deployment/web deployment/slow", ());
    run.await_stdout("deployment.apps/web ready");

    ns.delete("deployment/web");
    slow.release();
    run.await_stderr("something has deleted it").assert_running();
    ns.create(deployment("web"));

    run.finish().assert_success();
}

#[test]
fn a_successor_that_is_scaled_to_zero_meanwhile_stops_the_prune() {
    let ns = cluster().namespace();
    prune(&ns, "", deployment("blue")).assert_success();
    let slow = ns.hold(Step::Start, "slow");
    let run = spawn_prune(&ns, "", [deployment("green"), wave(deployment("slow"), 1)]);
    ns.await_object("deployment/slow", |_| true);

    ns.apply_as("keda", deployment("green").set("spec.replicas", 0));
    ns.await_object("deployment/green", |it| {
        it.at("status.observedGeneration") == 2 && it.at("status.replicas").is_null()
    });
    slow.release();

    run.finish().assert_exit(1).assert_stderr("scaled to zero");
    assert_intact(&ns, "deployment/blue");
}

#[test]
fn a_custom_resource_that_stops_being_ready_is_waited_for_again() {
    let ns = cluster().namespace();
    install_crd(&ns, "Widget");
    let widget = ns.create(ns.custom("Widget", "a"));
    let say = |status: &str| {
        ns.set_status(&widget, json!({"conditions": [{"type": "Ready", "status": status, "message": "its own words"}]}))
    };
    say("True");
    let slow = ns.hold(Step::Start, "slow");
    let run = ns.spawn("ordered-apply", "", [ns.custom("Widget", "a"), wave(deployment("slow"), 1)]);
    ns.await_object("deployment/slow", |_| true);

    say("False");
    slow.release();
    run.await_stderr("its own words").assert_running();
    say("True");

    run.finish().assert_success();
}
