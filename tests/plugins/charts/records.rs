//! Helm and the plugins take turns on one release.

use super::*;

#[test]
fn helms_own_commands_work_on_what_we_have_recorded() {
    let ns = cluster().namespace();
    let test = pod("check").set("spec.restartPolicy", "Never").annotation(HOOK, "test");
    let templates = [value("a", "{{ .Values.a }}").set("data.early", "x"), deployment("web"), test];
    ns.file("app/templates/NOTES.txt", "Hello {{ .Values.a }}");
    deploy(&ns, "--set a=one", &templates)
        .assert_success()
        .assert_result("deployment/web", "created")
        .assert_stderr("Hello one");
    deploy(&ns, "--set a=two --helm-arg=--labels=team=x --helm-arg=--description=why", &templates)
        .assert_result("configmap/a", "configured");
    assert!(!ns.exists("pod/check"));

    let history: Value = serde_json::from_str(&ns.helm("history app -o json")).unwrap();
    assert_eq!(
        [history.text("0.status"), history.text("1.status"), history.text("1.description")],
        ["superseded", "deployed", "why"]
    );
    assert_eq!(ns.helm("list --short --selector team=x"), "app\n");
    assert_eq!(ns.helm("get values app -o json").trim(), r#"{"a":"two"}"#);
    assert!(ns.helm("status app").contains("Hello two") && ns.helm("test app").contains("Succeeded"));

    chart(&ns, "app", [value("a", "three"), deployment("web")]);
    ns.helm("upgrade app ./app");
    assert_eq!(ns.get("configmap/a")["data"], json!({"key": "three"}));
    ns.helm("rollback app 1");
    assert_eq!(value_of(&ns, "a"), "one");
    assert_eq!(ns.list("replicasets").len(), 1);
    ns.helm("uninstall app");
    assert!(!ns.exists("configmap/a") && records(&ns, "app").is_empty());
}

#[test]
fn a_release_of_helms_is_picked_up_without_a_write_and_changed_without_a_restart() {
    for is_by_update in [false, true] {
        let ns = cluster().namespace();
        let flag = if is_by_update { by_update(&ns) } else { "" };
        let login = secret("login").set("stringData.old", "hunter3");
        // Its pull policy stays `Always`, which is not the default for the image that it then has.
        chart(&ns, "app", [deployment("web").image("web:latest"), login.clone()]);
        ns.helm(format!("install app ./app {flag}"));
        chart(&ns, "app", [deployment("web").image("web:1").label("old", "x"), login]);
        ns.helm("upgrade app ./app");
        let pods = ns.get("deployment/web")["spec"]["template"].clone();

        ns.run("ordered-diff", APP, ()).assert_exit(0);
        let (run, writes) = writes_of(&ns, APP);
        assert_eq!((run.count("unchanged"), writes), (2, vec![]));

        deploy(&ns, "", [deployment("web").image("web:1"), secret("login")]).assert_success();
        let web = ns.get("deployment/web");
        assert_eq!((&web["spec"]["template"], web.at("metadata.labels.old")), (&pods, &Value::Null));
        assert_eq!(ns.get("secret/login")["data"].as_object().unwrap().len(), 1);

        chart(&ns, "app", [deployment("web").image("web:2"), secret("login")]);
        ns.helm("upgrade app ./app");
        assert_eq!(writes_of(&ns, APP).1, [""; 0]);
    }
}

#[test]
fn a_release_is_deployed_only_once_it_is_ready_and_excludes_helm_until_then() {
    let ns = cluster().namespace();
    deploy(&ns, "", deployment("web")).assert_success();
    let start = ns.hold(Step::Start, "web");
    chart(&ns, "app", deployment("web").image("web:2"));
    let first = ns.spawn("ordered-apply", APP, ());
    eventually(|| statuses(&ns, "app") == "deployed pending-upgrade");

    ns.program(tool("helm")).args("upgrade app ./app").run().assert_exit(1).assert_stderr("another operation");
    let second = ns.spawn("ordered-apply", APP, ());
    second.await_stderr("has held the release");
    start.release();
    first.finish().assert_success();
    second.finish().assert_success().assert_result("deployment/web", "unchanged");
    assert_eq!(statuses(&ns, "app"), "superseded deployed");

    let _start = ns.hold(Step::Start, "web");
    deploy(&ns, "--timeout 6s", deployment("web").image("web:3")).assert_exit(3);
    deploy(&ns, "--wait=false", deployment("web").image("web:3")).assert_success();
    assert_eq!(statuses(&ns, "app"), "superseded superseded failed deployed");
}

#[test]
fn a_signal_ends_the_revision_and_the_next_run_clears_what_a_kill_has_left() {
    for (signal, left) in [(Signal::Terminate, "failed"), (Signal::Kill, "pending-install")] {
        let ns = cluster().namespace();
        let start = ns.hold(Step::Start, "web");
        chart(&ns, "app", [deployment("web"), config_map("first")]);
        let run = ns.spawn("ordered-apply", APP, ());
        eventually(|| ns.exists("deployment/web") && ns.exists("configmap/first"));
        run.signal(signal);
        run.finish();
        assert_eq!(statuses(&ns, "app"), left);

        start.release();
        ns.run("ordered-diff", APP, ()).assert_exit(1);
        deploy(&ns, "", deployment("web")).assert_success().assert_result("configmap/first", "pruned");
        assert_eq!(statuses(&ns, "app"), "failed deployed");
    }
}

#[test]
fn a_dead_run_on_another_machine_is_waited_out() {
    let ns = cluster().namespace();
    deploy(&ns, "", config_map("a")).assert_success();
    let now = jiff::Timestamp::now().to_string();
    let lock = json!({"machine": "another", "pid": 1, "since": now, "renewed": now}).to_string();
    let metadata = json!({"labels": {"status": "pending-install"}, "annotations": {"kubectl-lifecycle/lock": lock}});
    ns.patch("secret/sh.helm.release.v1.app.v1", json!({"metadata": metadata}));
    deploy(&ns, "", config_map("a")).assert_success().assert_stderr("has held the release");
    assert_eq!(statuses(&ns, "app"), "failed deployed");
}

#[test]
fn helms_pending_record_is_an_error_that_says_how_to_free_it() {
    let ns = cluster().namespace();
    deploy(&ns, "", value("a", "1")).assert_success();
    let _hook = ns.hold(Step::Run, "hook");
    chart(&ns, "app", [value("a", "2"), job("hook").annotation(HOOK, "pre-upgrade")]);
    let helm = ns.program(tool("helm")).args("upgrade app ./app").spawn();
    ns.await_object("job/hook", |_| true);

    let refused = deploy(&ns, "", value("a", "3"));
    ns.run("ordered-delete", "--release app", ()).assert_exit(1).assert_stderr("pending-upgrade");
    drop(helm);
    assert_eq!(value_of(&ns, "a"), "1");
    let (_, command) = refused.assert_exit(1).stderr.split_once("free the release with: ").unwrap();
    ns.shell(command.lines().next().unwrap()).run().assert_success();
    deploy(&ns, "", value("a", "3")).assert_success();
}

#[test]
fn a_helm_rollback_that_overtakes_a_run_ends_it() {
    let ns = cluster().namespace();
    deploy(&ns, "", value("a", "1")).assert_success();
    let _hook = ns.hold(Step::Run, "hook");
    chart(&ns, "app", [value("a", "2"), job("hook").annotation(HOOK, "pre-upgrade")]);
    let run = ns.spawn("ordered-apply", APP, ());
    ns.await_object("job/hook", |_| true);
    ns.helm("rollback app 1");
    run.finish().assert_exit(1).assert_stderr("has changed the Helm release app");
    assert_eq!((statuses(&ns, "app"), value_of(&ns, "a")), ("superseded failed deployed".into(), "1".into()));
}

#[test]
fn records_go_into_config_maps_if_helm_is_told_so_and_never_elsewhere() {
    let ns = cluster().namespace();
    chart(&ns, "app", secret("a"));
    let apply = |driver: &str| ns.command("ordered-apply").args(APP).env("HELM_DRIVER", driver).run();
    apply("sql").assert_exit(2).assert_stderr("HELM_DRIVER is sql");
    assert!(!ns.exists("secret/a"));
    apply("configmap").assert_success();
    apply("configmap").assert_result("secret/a", "unchanged");
    ns.program(tool("helm")).args("uninstall app").env("HELM_DRIVER", "configmap").run().assert_success();
    assert!(!ns.exists("secret/a"));
}

#[test]
fn a_release_too_large_for_its_record_changes_nothing() {
    let ns = cluster().namespace();
    ns.file("app/noise", Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20)));
    let stages = json!([files(&ns, "first", config_map("first")), chart(&ns, "app", config_map("a"))]);
    run_stages(&ns, "ordered-apply", "", stages).assert_exit(1).assert_stderr(".helmignore");
    assert!(!ns.exists("configmap/first"));
}

#[test]
fn the_waits_and_the_deletion_need_only_the_name_of_a_release() {
    let ns = cluster().namespace();
    let without_helm = |verb: &str, flags: &str| {
        ns.program(plugin_directory().join(format!("kubectl-{verb}")))
            .args(format!("--release app {flags}"))
            .env("PATH", "")
    };
    without_helm("wait_ready", "").run().assert_exit(1).assert_stderr("not installed");
    let kept = config_map("kept").annotation("helm.sh/resource-policy", "keep");
    let [before, after] = ["pre-delete", "post-delete"].map(|moment| job(moment).annotation(HOOK, moment));
    let seed = job("seed").set("spec.ttlSecondsAfterFinished", 0);
    chart(&ns, "app", [deployment("web"), config_map("taken"), kept, before, after, seed]);
    ns.helm("install app ./app");
    ns.await_gone("job/seed");
    without_helm("wait_ready", "").run().assert_success().assert_result("deployment/web", "ready");
    without_helm("wait_gone", "--timeout 0").run().assert_exit(3);

    ns.patch("configmap/taken", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}));
    let history = ns.record(["jobs", "deployments"]);
    without_helm("ordered_delete", "")
        .run()
        .assert_success()
        .assert_result("deployment/web", "deleted")
        .assert_result("configmap/kept", "kept");
    assert!(history.created("job/pre-delete") < history.deleted("deployment/web"));
    assert!(history.gone("deployment/web") < history.created("job/post-delete"));
    assert!(ns.exists("configmap/taken") && records(&ns, "app").is_empty());
    without_helm("ordered_delete", "").run().assert_success();
}

#[test]
fn wait_gone_outlasts_the_pods_of_a_release_whose_records_helm_has_removed() {
    let ns = cluster().namespace();
    let stop = ns.hold(Step::Stop, "web");
    deploy(&ns, "", deployment("web").set("/spec/template/metadata/labels/app.kubernetes.io~1instance", "app"))
        .assert_success();
    ns.helm("uninstall app");
    let run = ns.spawn("wait-gone", "--release app", ());
    run.await_stderr("pod/web-").assert_running();
    stop.release();
    run.finish().assert_success();
}
