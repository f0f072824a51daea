//! In a set, a release is a member.

use super::*;

#[track_caller]
fn prune(ns: &Namespace, more: &str, stages: Value) -> Finished {
    run_stages(ns, "ordered-apply", &set(ns, &format!("--prune {more}")), stages)
}

#[track_caller]
fn roll_back(ns: &Namespace, more: &str) -> Finished {
    ns.program(plugin_directory().join("kubectl-ordered_rollback")).args(set(ns, more)).env("PATH", "").run()
}

fn history(ns: &Namespace) -> Vec<Value> {
    ns.run("ordered-history", set(ns, "-o json"), ()).assert_success().json()
}

#[test]
fn a_rollback_needs_no_chart_and_stores_no_secret_outside_the_releases_namespace() {
    let (ns, inner) = (cluster().namespace(), cluster().namespace());
    let release = |password: &str, more: &[Value]| {
        json!([chart(&ns, "app", [&[secret("login").set("stringData.key", password)], more].concat())
            .set("helm.namespace", inner.name())])
    };
    prune(&ns, "", release("first-password", &[])).assert_success();
    let first = inner.get("secret/login")["data"].clone();
    for _ in 0..2 {
        prune(&ns, "", release("second-password", &[config_map("new")])).assert_success();
    }
    let releases =
        json!([{"name": "app", "namespace": inner.name(), "chart": "app", "version": "0.1.0", "revision": 2}]);
    assert_eq!(Vec::from_iter(history(&ns).iter().map(|revision| revision["releases"] == releases)), [false, true]);
    ns.run("ordered-history", set(&ns, "--revision 1"), ())
        .assert_stdout("name: login")
        .assert_never_printed(first.text("key"));
    for stored in ns.list("secrets") {
        let text = ns.shell(&format!("echo {} | base64 -d | gunzip", stored.text("data.part"))).run();
        text.assert_success().assert_never_printed(first.text("key")).assert_never_printed("first-password");
    }

    std::fs::remove_dir_all(ns.directory().join("app")).unwrap();
    roll_back(&ns, "")
        .assert_success()
        .assert_result("secret/login", "restored")
        .assert_result("configmap/new", "pruned");
    assert_eq!(
        (&inner.get("secret/login")["data"], statuses(&inner, "app")),
        (&first, "superseded superseded deployed".into())
    );
    assert!(inner.helm("history app").contains("Rollback to 1"));
    write_stages(&ns, release("first-password", &[]));
    ns.run("ordered-diff", format!("{STAGES} {}", set(&ns, "--prune")), ()).assert_exit(0);
}

#[test]
fn a_dropped_release_is_uninstalled_under_the_guards_and_comes_back_with_a_rollback() {
    let ns = cluster().namespace();
    let stays = files(&ns, "stays", config_map("stays"));
    let dropped = chart(&ns, "app", [value("a", "1"), claim("data"), job("farewell").annotation(HOOK, "pre-delete")]);
    prune(&ns, "", json!([stays, dropped])).assert_success();
    run_stages(&ns, "ordered-apply", &set(&ns, ""), json!([stays])).assert_success();
    run_stages(&ns, "ordered-diff", &set(&ns, "--prune"), json!([stays]))
        .assert_exit(1)
        .assert_stdout("is uninstalled")
        .assert_stdout("job.batch/farewell");
    assert_eq!(statuses(&ns, "app"), "deployed");

    let run = prune(&ns, "", json!([stays]));
    run.assert_success()
        .assert_result("configmap/a", "pruned")
        .assert_result("persistentvolumeclaim/data", "kept")
        .assert_result("job/farewell", "created");
    assert!(records(&ns, "app").is_empty() && history(&ns).iter().all(|revision| revision["restorable"] == true));

    roll_back(&ns, "").assert_success();
    assert_eq!((value_of(&ns, "a"), statuses(&ns, "app")), ("1".into(), "deployed".into()));
    roll_back(&ns, "").assert_success().assert_result("configmap/a", "pruned");
    prune(&ns, "--allow-data-loss", json!([stays]))
        .assert_success()
        .assert_result("persistentvolumeclaim/data", "pruned");
    ns.run("ordered-delete", set(&ns, ""), ()).assert_success();
    eventually(|| ns.list("secrets").is_empty());
}

#[test]
fn a_release_stays_if_it_is_kept_shared_anothers_or_dropped_before_prunes_took_releases() {
    let ns = cluster().namespace();
    let stays = files(&ns, "stays", config_map("stays"));
    let [kept, shared, namesake, earlier] =
        ["kept", "shared", "namesake", "earlier"].map(|name| chart(&ns, name, config_map(name)));
    prune(&ns, "", json!([stays, kept.set("keep", true), shared, namesake, earlier])).assert_success();
    run_stages(&ns, "ordered-apply", &format!("-n {ns} --applyset other"), json!([shared])).assert_success();
    ns.helm("uninstall namesake");
    ns.helm("install namesake ./namesake");
    let record = &records(&ns, "earlier")[0];
    let mark = record["metadata"]["labels"].as_object().unwrap().keys().find(|key| key.starts_with("shared.")).unwrap();
    ns.patch("secret/sh.helm.release.v1.earlier.v1", json!({"metadata": {"labels": {mark: null}}}));

    prune(&ns, "", json!([stays])).assert_success().assert_stderr("kubectl ordered-delete --release earlier");
    assert!(["kept", "shared", "namesake", "earlier"].iter().all(|name| statuses(&ns, name) == "deployed"));
    ns.run("ordered-delete", format!("-n {ns} --applyset other"), ())
        .assert_success()
        .assert_result("configmap/shared", "deleted");
}

#[test]
fn a_file_that_has_lost_most_of_its_releases_uninstalls_none() {
    let ns = cluster().namespace();
    let all = ["a", "b", "c"].map(|name| chart(&ns, name, config_map(name)));
    prune(&ns, "", json!(all)).assert_success();
    prune(&ns, "", json!(all[..1])).assert_exit(1).assert_stderr("less than half");
    assert_eq!(prune(&ns, "--yes", json!(all[..1])).assert_success().count("pruned"), 2);
}

#[test]
fn the_records_that_revisions_need_outlast_our_limit_and_the_history_notices_helms() {
    let ns = cluster().namespace();
    for version in ["1", "2", "3"] {
        deploy(&ns, &set(&ns, "--helm-arg=--history-max=1"), value("a", version)).assert_success();
    }
    roll_back(&ns, "--to 1").assert_success();
    ns.helm("upgrade app ./app --history-max 3");
    assert_eq!(
        Vec::from_iter(history(&ns).iter().map(|revision| revision["restorable"] == true)),
        [false, false, true, true]
    );
    roll_back(&ns, "--to 2").assert_exit(1).assert_stderr("whose record has been removed");
    assert_eq!(value_of(&ns, "a"), "3");
}

#[test]
fn a_rollback_lets_go_of_a_release_that_was_there_before_it_joined() {
    let ns = cluster().namespace();
    let stays = files(&ns, "stays", config_map("stays"));
    let release = chart(&ns, "app", config_map("a"));
    ns.helm("install app ./app");
    prune(&ns, "", json!([stays])).assert_success();
    prune(&ns, "", json!([stays, release])).assert_success();
    roll_back(&ns, "").assert_success().assert_stderr("before it joined");
    ns.run("ordered-delete", set(&ns, ""), ()).assert_success();
    assert_eq!(statuses(&ns, "app"), "deployed");
}

#[test]
fn the_waits_of_a_set_look_at_its_releases() {
    let ns = cluster().namespace();
    deploy(&ns, &set(&ns, ""), deployment("web")).assert_success();
    ns.run("wait-ready", set(&ns, ""), ()).assert_success().assert_result("deployment/web", "ready");
    ns.delete("deployment/web");
    ns.run("wait-ready", set(&ns, "--timeout 0"), ()).assert_exit(3);
}

#[test]
fn an_undo_brings_back_what_the_stage_has_pruned_and_takes_away_a_new_release() {
    let ns = cluster().namespace();
    prune(&ns, "", json!([chart(&ns, "app", [value("a", "1"), config_map("old")])])).assert_success();
    let stages = json!([
        chart(&ns, "app", value("a", "2")),
        chart(&ns, "new", config_map("new")),
        files(&ns, "last", job("check").fate(Fate::Crash(1)))
    ]);
    prune(&ns, "--atomic", stages).assert_exit(1).assert_stderr("and rolled back");
    assert!(value_of(&ns, "a") == "1" && ns.exists("configmap/old") && !ns.exists("configmap/new"));
    assert_eq!([statuses(&ns, "app"), statuses(&ns, "new")], ["superseded superseded deployed", ""]);
    write_stages(&ns, json!([chart(&ns, "app", [value("a", "1"), config_map("old")])]));
    ns.run("ordered-diff", format!("{STAGES} {}", set(&ns, "--prune")), ()).assert_exit(0);
}

#[test]
fn the_undo_of_a_release_that_helm_updates_leaves_it_to_helm() {
    let ns = cluster().namespace();
    chart(&ns, "app", [value("a", "1"), value("late", "1").annotation("kubectl-lifecycle/wave", "9")]);
    ns.helm(format!("install app ./app {}", by_update(&ns)));
    let failing = [
        value("a", "2"),
        job("check").fate(Fate::Crash(1)),
        value("late", "2").annotation("kubectl-lifecycle/wave", "9"),
    ];
    deploy(&ns, "--atomic", failing).assert_exit(1).assert_stderr("and rolled back");
    chart(&ns, "app", [value("a", "3"), value("late", "3")]);
    ns.helm("upgrade app ./app");
    assert_eq!([value_of(&ns, "a"), value_of(&ns, "late")], ["3", "3"]);
}

#[test]
fn a_revision_after_helm_has_uninstalled_a_release_can_still_be_restored() {
    let ns = cluster().namespace();
    deploy(&ns, &set(&ns, ""), config_map("a")).assert_success();
    ns.helm("uninstall app");
    for version in ["1", "2"] {
        ns.run("ordered-apply", set(&ns, ""), value("plain", version)).assert_success();
    }
    ns.run("ordered-rollback", set(&ns, ""), ()).assert_success();
    assert_eq!(value_of(&ns, "plain"), "1");
    assert!(!ns.exists("configmap/a"));
}
