//! `--verify` and `--test`.

use super::{APPLY, live_image, outcomes, released, web};
use crate::stages::chart;
use crate::support::*;

fn verifying(ns: &Namespace, flags: &str, command: &str, input: impl Manifests) -> Invocation {
    ns.command(APPLY).args(released(ns, flags)).args(["--verify", command]).manifests(input)
}

fn smoke_test() -> Value {
    let policy = "before-hook-creation,hook-succeeded,hook-failed";
    job("smoke")
        .annotation("helm.sh/hook", "test")
        .annotation("helm.sh/hook-delete-policy", policy)
        .logs("GET / gave 200")
}

#[test]
fn a_command_sees_the_ready_release_before_the_prune_and_under_the_lock() {
    let ns = cluster().namespace();
    ns.run(APPLY, released(&ns, ""), [web(1), config_map("a"), config_map("old")]).assert_success();
    let rival = format!("kubectl ordered-rollback -n {ns} --applyset shop --to 1 --timeout 2s");
    let command = format!("kubectl get cm old -o name && kubectl get deploy web -o name && ! {rival} 2>/dev/null");
    let run = verifying(&ns, "", &command, [web(2), config_map("a")]).run();
    run.assert_success().assert_stderr("[verify] configmap/old").assert_result("configmap/old", "pruned");
    assert_eq!(run.stdout.lines().count(), 3);
    assert_eq!(live_image(&ns), "web:2");
}

#[test]
fn a_command_gets_the_runs_own_cluster_identity_and_namespace() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let deployer = ns.account("deployer", &[rule("*", "*")], &[]);
    let run = other.command(APPLY).args(["--kubeconfig", deployer.to_str().unwrap()]).manifests(config_map("a"));
    let command = "kubectl get cm a && kubectl auth whoami && echo $KUBECONFIG >path";
    run.args(["--verify", command]).run().assert_success().assert_stderr(&format!("serviceaccount:{ns}:deployer"));
    let path = std::fs::read_to_string(other.directory().join("path")).unwrap();
    assert!(!std::path::Path::new(path.trim()).exists());
}

#[test]
fn a_failed_command_fails_the_revision_and_starts_the_undo() {
    let ns = cluster().namespace();
    ns.run(APPLY, released(&ns, ""), [web(1), secret("a"), config_map("old")]).assert_success();
    let run =
        verifying(&ns, "--rollback-on-failure -o json", "echo got 500 with hunter2; exit 7", [web(2), secret("a")])
            .run();
    run.assert_exit(1)
        .assert_stdout("VerifyFailed")
        .assert_stderr("| got 500")
        .assert_stderr("and rolled back")
        .assert_never_printed("hunter2");
    assert!(ns.exists("configmap/old"));
    assert_eq!(live_image(&ns), "web:1");
    assert_eq!(outcomes(&ns).iter().filter(|outcome| *outcome == "ready").count(), 1);

    verifying(&ns, "--dry-run", "touch ran", [web(2), secret("a")])
        .run()
        .assert_success()
        .assert_stderr("would verify");
    assert!(!ns.directory().join("ran").exists());
}

#[test]
fn a_command_and_its_children_end_with_the_run() {
    for (signal, code) in [(Signal::Terminate, 143), (Signal::Kill, -9)] {
        let ns = cluster().namespace();
        let run = verifying(&ns, "", "sleep 600 & echo $! >child; echo begun; wait", config_map("a")).spawn();
        run.await_stderr("[verify] begun").signal(signal);
        run.finish().assert_exit(code);
        eventually(|| ns.shell("grep -q sleep /proc/$(cat child)/cmdline").run().code != 0);
    }
}

#[test]
fn a_test_hook_runs_only_when_asked_and_its_log_outlasts_its_delete_policy() {
    let ns = cluster().namespace();
    let run = ns.run(APPLY, released(&ns, ""), [web(1), config_map("a"), config_map("old"), smoke_test()]);
    assert_eq!(run.assert_success().result("job/smoke"), None);
    let failing = smoke_test().logs("GET / gave 500").fate(Fate::Crash(1));
    let run = ns.run(APPLY, released(&ns, "--test --rollback-on-failure -o json"), [web(2), config_map("a"), failing]);
    run.assert_exit(1).assert_stderr("GET / gave 500").assert_stdout("VerifyFailed");
    assert!(ns.exists("configmap/old") && live_image(&ns) == "web:1");

    let run = ns.run(APPLY, released(&ns, "--test"), [web(3), config_map("a"), smoke_test()]);
    run.assert_success().assert_stderr("GET / gave 200").assert_result("configmap/old", "pruned");
    ns.run("ordered-rollback", format!("-n {ns} --applyset shop --test"), ())
        .assert_success()
        .assert_stderr("GET / gave 200");
    assert!(!ns.exists("job/smoke"));
}

#[test]
fn the_checks_of_a_chart_come_before_its_prune_and_start_its_undo() {
    let ns = cluster().namespace();
    let deploy = |flags: &str, templates: Vec<Value>| {
        chart(&ns, "app", templates);
        ns.run(APPLY, format!("--chart ./app --release app {flags}"), ())
    };
    deploy("--test", vec![web(1), config_map("old"), smoke_test()]).assert_success().assert_stderr("GET / gave 200");
    deploy("--test", vec![web(1), config_map("old"), smoke_test()]).assert_success().assert_stderr("GET / gave 200");
    deploy("--test", vec![web(2), smoke_test().fate(Fate::Crash(1))]).assert_exit(1);
    assert!(ns.exists("configmap/old"));
    deploy("--verify false", vec![web(3)]).assert_exit(1);
    assert!(ns.exists("configmap/old"));
    deploy("--verify true", vec![web(3)]).assert_success().assert_result("configmap/old", "pruned");
    deploy("--verify false --rollback-on-failure", vec![web(4)]).assert_exit(1);
    assert_eq!(live_image(&ns), "web:3");
    assert!(ns.helm("get manifest app").contains("web:3"));
}
