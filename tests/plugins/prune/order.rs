//! Pruning comes last, and only after success.

use super::*;

fn front(backend: &str) -> [Value; 2] {
    [service("front").set("spec.selector.app", backend), deployment(backend)]
}

#[test]
fn former_members_go_in_reverse_order_once_everything_new_is_ready() {
    let ns = cluster().namespace();
    let history = ns.record("deployments pods secrets");
    prune(&ns, "", [deployment("old").env_from("secret", "old"), secret("old")]).assert_success();
    let (start, stop) = (ns.hold(Step::Start, "new"), ns.hold(Step::Stop, "old"));

    let run = spawn_prune(&ns, "--wait=false", deployment("new"));
    run.await_stderr("deployment.apps/new");
    assert!(ns.exists("deployment/old"));
    start.release();
    ns.await_gone("deployment/old");
    stop.release();
    run.finish().assert_success().assert_result("deployment/old", "pruned").assert_result("secret/old", "pruned");
    assert!(
        history.first("deployment/new", |it| it.at("status.readyReplicas") == 1) < history.deleted("deployment/old")
    );
    assert!(history.deleted("deployment/old") < history.deleted("secret/old"));

    let stop = ns.hold(Step::Stop, "new");
    let run = spawn_prune(&ns, "", config_map("last"));
    run.await_stderr("pod/new-").assert_running();
    stop.release();
    run.finish().assert_success().assert_result("deployment/new", "pruned");
    assert!(ns.list("pods").iter().all(|pod| !pod.name().starts_with("new")));
}

#[test]
fn nothing_is_pruned_after_a_failure_or_a_timeout_and_a_later_good_run_prunes_it_all() {
    let ns = cluster().namespace();
    prune(&ns, "", config_maps("a b old")).assert_success();
    let with = |extra: Value| [config_map("a"), config_map("b"), extra];

    prune(&ns, "", with(job("broken").fate(Fate::Crash(1)))).assert_exit(1).assert_never_printed("old pruned");
    prune(&ns, "--timeout 5s", with(deployment("slow").fate(Fate::Unready))).assert_exit(3);
    assert!(ns.exists("configmap/old") && ns.exists("job/broken"));

    let run = prune(&ns, "", with(config_map("new")));
    for former in ["configmap/old", "job/broken", "deployment/slow"] {
        run.assert_success().assert_result(former, "pruned");
        assert!(!ns.exists(former));
    }
}

#[test]
fn a_rename_to_an_invalid_name_leaves_the_old_application_serving() {
    let ns = cluster().namespace();
    prune(&ns, "", front("web")).assert_success();
    let uid = ns.uid("deployment/web");

    for flags in ["", "--prune-first"] {
        for input in [front("Web_2"), [service("Web_2"), deployment("Web_2")]] {
            let run = prune(&ns, flags, input);
            assert_eq!(run.assert_exit(1).assert_stderr("Web_2").count("pruned"), 0);
            assert_eq!(ns.uid("deployment/web"), uid);
            assert_eq!(ns.get("service/front").text("spec.selector.app"), "web", "with {flags:?}");
            assert!(ns.has_ready_endpoint("front"));
        }
    }
    prune(&ns, "", front("web")).assert_success().assert_result("deployment/web", "unchanged");
}

#[test]
fn during_a_valid_rename_the_service_never_lacks_a_ready_endpoint() {
    let ns = cluster().namespace();
    prune(&ns, "", front("old")).assert_success();
    let history = ns.record("endpointslices");
    let _slow = ns.delay(Step::Start, "new", 1.0);

    prune(&ns, "", front("new")).assert_success().assert_result("deployment/old", "pruned");

    let serves = |slice: &Value, pods: &str| {
        let mut ready = slice.items("endpoints").iter().filter(|it| it.at("conditions.ready") == true);
        ready.any(|it| it.text("targetRef.name").starts_with(pods))
    };
    history.first("endpointslice/front-*", |slice| serves(slice, "new"));
    assert!(history.events().iter().all(|event| serves(&event.object, "")));
}

#[test]
fn nothing_is_pruned_for_a_paused_workload_with_no_ready_pod() {
    let ns = cluster().namespace();
    prune(&ns, "", deployment("old")).assert_success();
    for flags in ["--prune-first", ""] {
        prune(&ns, flags, deployment("new").set("spec.paused", true)).assert_exit(1).assert_stderr("paused");
        assert!(ns.exists("deployment/old"));
    }
}

#[test]
fn a_dry_run_lists_what_would_be_pruned_and_writes_nothing() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let dry_run = |flag: &str| {
        let command = ns.command("ordered-apply").args(set(&ns, flag)).args("--dry-run");
        command.kubeconfig(proxy.kubeconfig()).manifests(config_maps("a new")).run()
    };
    dry_run("--prune").assert_success().assert_result("configmap/a", "created");
    prune(&ns, "", config_maps("a old")).assert_success();

    for flag in ["--prune", "--prune-first"] {
        let line = format!("configmap/old pruned in namespace {} (dry run)", ns.name());
        dry_run(flag).assert_success().assert_result("configmap/old", "pruned").assert_stdout(&line);
    }
    assert_eq!(proxy.count(Request::is_write), 0);
}

#[test]
fn on_a_terminal_the_prune_is_confirmed_before_anything_changes() {
    let ns = cluster().namespace();
    prune(&ns, "", config_maps("a old")).assert_success();
    let answer = |keys: &str| {
        let command = ns.command("ordered-apply").args(set(&ns, "--prune")).manifests(config_maps("a new"));
        let run = command.on_terminal().spawn();
        run.await_stderr("prune configmap/old").await_stderr("Go ahead?").press(keys);
        run.finish()
    };
    answer("n\n").assert_exit(1);
    assert_eq!(remaining(&ns), "a old");
    answer("y\n").assert_success();
    assert_eq!(remaining(&ns), "a new");
}
