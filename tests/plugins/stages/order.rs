//! Stages run one after another, and are deleted in reverse.

use super::*;

#[test]
fn every_kind_of_stage_is_ready_before_the_next_starts_and_gone_before_the_previous_goes() {
    let ns = cluster().namespace();
    let (server, history) = (ns.serve_files(), ns.record("deployments pods"));
    let _slow = (ns.delay(Step::Start, "", 0.3), ns.delay(Step::Stop, "", 0.3));
    ns.manifest_file("public/url.yaml", deployment("url"));
    ns.manifest_file("k/all.yaml", deployment("kustomized"));
    ns.file("k/kustomization.yaml", "resources: [all.yaml]");
    let [one, two] = ["one", "two"].map(|name| chart(&ns, name, deployment(name)));
    let file = files(&ns, "file", deployment("file"));
    write_stages(&ns, json!([one, {"files": [server.url("url.yaml")]}, {"kustomize": "k"}, two, file]));
    let order = ["one", "url", "kustomized", "two", "file"];

    run(&ns, "ordered-apply", "--wait=false").assert_success();
    assert_eq!(releases(&ns), ["one 1 deployed", "two 1 deployed"]);
    ns.await_condition("deployment/file", "Available");
    run(&ns, "ordered-delete", "--dry-run").assert_success();
    assert_eq!(ns.list("deployments").len(), order.len());
    run(&ns, "ordered-delete", "").assert_success();

    assert!(releases(&ns).is_empty() && ns.list("pods").is_empty());
    for pair in order.windows(2) {
        let [earlier, later] = [0, 1].map(|at| format!("deployment/{}", pair[at]));
        assert!(
            history.first(&*earlier, |it| it.at("status.readyReplicas") == 1) < history.created(&*later),
            "{pair:?}"
        );
        assert!(history.gone(&*format!("pod/{}-*", pair[1])) < history.deleted(&*earlier), "{pair:?}");
    }
}

#[test]
fn a_failed_stage_stops_the_run_and_is_named() {
    let ns = cluster().namespace();
    let after = files(&ns, "after", config_map("after"));
    for (stage, flags, code, cause) in [
        (files(&ns, "migrate", job("migrate").fate(Fate::Crash(1))), "", 1, "job.batch/migrate"),
        (chart(&ns, "broken", "{{ fail \"a password is needed\" }}"), "", 1, "a password is needed"),
        (chart(&ns, "failing", job("failing").fate(Fate::Crash(1))), "", 1, "job.batch/failing"),
        (files(&ns, "slow", deployment("slow").fate(Fate::Unready)), "--timeout 5s", 3, "deployment.apps/slow"),
    ] {
        write_stages(&ns, json!([stage, after]));
        let run = run(&ns, "ordered-apply", flags);
        run.assert_exit(code).assert_stderr(cause).assert_stderr(&format!("error: stage {}", stage.text("name")));
        assert!(!ns.exists("configmap/after"));
    }
}

#[test]
fn a_fault_found_in_a_later_stage_does_not_claim_that_nothing_was_changed() {
    let ns = cluster().namespace();
    write_stages(&ns, json!([chart(&ns, "first", config_map("first")), files(&ns, "late", ns.custom("Widget", "a"))]));
    run(&ns, "ordered-apply", "")
        .assert_exit(1)
        .assert_stderr("error: stage late")
        .assert_never_printed("Nothing was changed");
}

#[test]
fn ordered_delete_leaves_kept_stages_and_the_namespace_that_they_need() {
    let ns = cluster().absent_namespace();
    let home = files(&ns, "home", namespace(ns.name()));
    let kept =
        [files(&ns, "file", config_map("file")), chart(&ns, "db", config_map("db"))].map(|it| it.set("keep", true));
    write_stages(&ns, json!([home, kept[0], kept[1], files(&ns, "app", config_map("app"))]));
    run(&ns, "ordered-apply", "").assert_success();

    let run = run(&ns, "ordered-delete", "");

    run.assert_success().assert_result("configmap/app", "deleted").assert_result(namespace(ns.name()), "kept");
    run.assert_result("configmap/file", "kept").assert_result("configmap/db", "kept");
    assert_eq!(releases(&ns), ["db 1 deployed"]);
}

#[test]
fn an_uninstall_leaves_the_crd_that_a_kept_stage_needs() {
    let ns = cluster().namespace();
    let widget = ns.custom("Widget", "a").annotation("kubectl-lifecycle/ready-when", "exists");
    write_stages(&ns, json!([chart(&ns, "kinds", ns.crd("Widget")), files(&ns, "data", &widget).set("keep", true)]));
    run(&ns, "ordered-apply", "").assert_success();

    run(&ns, "ordered-delete", "").assert_result("widget/a", "kept").assert_result(ns.crd("Widget"), "kept");

    assert!(ns.exists(&widget) && releases(&ns).is_empty());
}
