//! A revision describes the whole set as its run left it, and a rollback to it is true.

use super::*;

fn image(ns: &Namespace) -> String {
    ns.get("deployment/web").text("spec.template.spec.containers.0.image").into()
}

#[track_caller]
fn assert_no_drift(ns: &Namespace, flags: &str, input: impl Manifests) {
    ns.run("ordered-diff", set(ns, &format!("--prune {flags}")), input).assert_success();
}

fn lasting_hook(value: &str) -> Value {
    settings(value).annotation("helm.sh/hook", "pre-install,pre-upgrade")
}

fn versioned(value: &str) -> [Value; 2] {
    [settings(value).annotation("kapp.k14s.io/versioned", ""), deployment("web").env_from("configMap", "settings")]
}

#[test]
fn a_part_that_is_seldom_deployed_outlives_the_limit_of_the_history() {
    let ns = cluster().namespace();
    apply(&ns, &set(&ns, "--history 2"), [settings("0"), deployment("web").image("web:1")]).assert_success();
    for value in ["1", "2", "3"] {
        apply(&ns, &set(&ns, ""), settings(value)).assert_success();
    }
    apply(&ns, &set(&ns, ""), deployment("web").image("web:2")).assert_success();

    roll_back(&ns, "").assert_success();

    assert_eq!((image(&ns), setting(&ns)), ("web:1".into(), "3".into()));
}

#[test]
fn a_rollback_after_a_deploy_that_changed_nothing_stays_on_the_healthy_release() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    prune(&ns, "", settings("2")).assert_success();
    let unparsable = format!("-f {}", ns.file("broken.yaml", "kind: [ConfigMap"));
    let failures = [
        ("", settings("3").set("data.bad key", ""), 1),
        ("", settings("3").set("kind", "ConfigMop"), 2),
        ("--expect-plan 0", settings("3"), 1),
        ("--expect-plan=", settings("3"), 2),
        ("--image web=", settings("3"), 2),
        (&unparsable, settings("3"), 2),
    ];
    for (flags, input, exit) in failures {
        prune(&ns, flags, input).assert_exit(exit);
        assert!(outcomes(&ns).ends_with("ready failed"));

        roll_back(&ns, "").assert_success();

        assert_eq!(setting(&ns), "2");
    }
}

#[test]
fn what_a_revision_pruned_or_lacked_stays_away() {
    let ns = cluster().namespace();
    let rest = |value: &str| [settings(value), config_map("a"), config_map("b")];
    prune(&ns, "", [&rest("1")[..], &[deployment("retired"), config_map("by-hand")]].concat()).assert_success();
    ns.delete("configmap/by-hand");
    prune(&ns, "--wait=false", rest("1")).assert_success();
    ns.await_gone("deployment/retired");
    prune(&ns, "", rest("2")).assert_success();

    roll_back(&ns, "").assert_success();

    assert!(!ns.exists("deployment/retired") && !ns.exists("configmap/by-hand"));
    assert_no_drift(&ns, "", rest("1"));
}

#[test]
fn an_adoption_is_on_record_before_a_kill() {
    let ns = cluster().namespace();
    apply(&ns, &set(&ns, ""), settings("1")).assert_success();
    ns.create(secret("login"));
    let _hold = ns.hold(Step::Start, "web");
    let run = ns.spawn("ordered-apply", set(&ns, ""), [settings("2"), secret("login"), deployment("web")]);
    run.await_stdout("secret/login").signal(Signal::Kill);
    run.finish();

    roll_back(&ns, "--yes").assert_success().assert_result("secret/login", "kept");

    assert!(ns.exists("secret/login") && setting(&ns) == "1");
}

#[test]
fn a_rollback_keeps_what_came_with_a_helm_release() {
    let ns = cluster().namespace();
    ns.file("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
    ns.manifest_file("chart/templates/all.yaml", [settings("1"), secret("generated")]);
    apply(&ns, &set(&ns, ""), config_map("own")).assert_success();
    ns.helm("install db ./chart");
    apply(&ns, &set(&ns, "--take-over-helm db"), [config_map("own"), settings("1")]).assert_success();

    roll_back(&ns, "").assert_success().assert_result("secret/generated", "kept");
}

#[test]
fn old_revisions_make_room_in_a_full_quota() {
    let ns = cluster().namespace();
    ns.create(resource_quota("few", json!({"secrets": "2"})));
    ns.await_object("resourcequota/few", |quota| quota.text("status.used.secrets") == "0");
    for value in ["1", "2", "3", "4"] {
        prune(&ns, "", settings(value)).assert_success();
    }
    prune(&ns, "", [settings("4"), secret("login")]).assert_exit(1).assert_stderr("--history");

    roll_back(&ns, "--to 3").assert_success();

    assert_eq!(setting(&ns), "3");
}

#[test]
fn a_deleted_secret_of_the_history_costs_only_its_own_revision() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    prune(&ns, "", [settings("2"), job("down").annotation("helm.sh/hook", "pre-rollback")]).assert_success();
    ns.delete(history_secrets(&ns).iter().find(|secret| secret.name().contains(".v2.")).unwrap());
    assert_eq!(Vec::from_iter(revisions(&ns).iter().map(|revision| revision["restorable"] == true)), [true, false]);

    roll_back(&ns, "").assert_exit(1).assert_stderr("--yes");
    roll_back(&ns, "--yes").assert_success().assert_stderr("rollback hooks");

    assert_eq!(setting(&ns), "1");
}

#[test]
fn a_claim_that_comes_back_empty_is_named() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), claim("uploads")]).assert_success();
    prune(&ns, "--allow-data-loss", settings("1")).assert_success();

    roll_back(&ns, "").assert_success().assert_stderr("without what it held");
}

#[test]
fn a_lasting_hook_is_diffed_undone_and_rolled_back() {
    let ns = cluster().namespace();
    let web = deployment("web").env_from("configMap", "settings");
    prune(&ns, "", [lasting_hook("good"), web.clone()]).assert_success();
    assert_no_drift(&ns, "", [lasting_hook("good"), web.clone()]);
    ns.run("ordered-diff", set(&ns, ""), [lasting_hook("typo"), web.clone()]).assert_exit(1).assert_stdout("typo");

    assert_last_line(
        prune(&ns, ATOMIC, [lasting_hook("typo"), crashing(web.clone())]).assert_exit(1),
        "and rolled back",
    );
    assert_eq!(setting(&ns), "good");

    prune(&ns, "", [lasting_hook("typo"), web]).assert_success();
    roll_back(&ns, "").assert_success();
    assert_eq!(setting(&ns), "good");
}

#[test]
fn a_rollback_past_an_autoscaler_gives_the_replicas_back() {
    let ns = cluster().namespace();
    let web = deployment("web").set("spec.replicas", 2);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .set("spec", json!({"minReplicas": 3, "maxReplicas": 9, "scaleTargetRef": target}));
    prune(&ns, "", &web).assert_success();
    prune(&ns, "", [web.clone().unset("spec.replicas"), autoscaler]).assert_success();
    ns.kubectl("scale deployment web --replicas 3");

    roll_back(&ns, "").assert_success();

    assert_eq!(ns.get("deployment/web").at("spec.replicas"), 2);
    assert_no_drift(&ns, "", &web);
}

#[test]
fn pods_that_started_with_the_abandoned_configuration_are_restarted() {
    for flags in ["", "--restart-on-change"] {
        let ns = cluster().namespace();
        let input = [settings("1"), deployment("web").env_from("configMap", "settings")];
        prune(&ns, flags, input.clone()).assert_success();
        ns.kubectl(r#"patch configmap settings -p {"data":{"key":"by-hand"}}"#);
        ns.kubectl("rollout restart deployment/web");
        ns.run("wait-ready", "deployment/web", ()).assert_success();
        let template = ns.get("deployment/web").at("spec.template").clone();

        roll_back(&ns, "--to 1").assert_success().assert_result("deployment/web", "restored");

        assert!(setting(&ns) == "1" && *ns.get("deployment/web").at("spec.template") != template);
        assert_no_drift(&ns, &format!("--strict {flags}"), input);
    }
}

#[test]
fn a_workload_that_comes_before_its_configuration_is_restarted_after_it() {
    let ns = cluster().namespace();
    let web = deployment("web").container("envFrom", json!([{"configMapRef": {"name": "settings", "optional": true}}]));
    for value in ["1", "2"] {
        prune(&ns, "--restart-on-change", [web.clone(), settings(value).annotation("kubectl-lifecycle/wave", "1")])
            .assert_success();
    }
    let history = ns.record(["deployments"]);

    roll_back(&ns, "").assert_success().assert_result("deployment.apps/web", "restored");

    let restarted = history.first("deployment/web", |web| web.at("spec.template").to_string().contains("restartedAt"));
    assert!(ns.get("configmap/settings").revision() < restarted);
}

#[test]
fn a_versioned_name_always_means_one_content() {
    let ns = cluster().namespace();
    let deploy = |value: &str| {
        let [config, web] = versioned(value);
        let input = [config, web.set("spec.revisionHistoryLimit", 0)];
        prune(&ns, "", input.clone()).assert_success();
        input
    };
    let first = deploy("1");
    deploy("2");
    roll_back(&ns, "").assert_success();
    assert_no_drift(&ns, "", first);

    deploy("3");
    roll_back(&ns, "--to 2").assert_success();

    assert_eq!(ns.get("configmap/settings-ver-2").text("data.key"), "2");
    assert!(ns.find("configmap/settings-ver-3").is_none_or(|newest| newest.text("data.key") == "3"));
}

#[test]
fn rollback_hooks_run_only_for_the_stages_that_were_changed() {
    for flags in [ATOMIC, "--fail-fast"] {
        let ns = cluster().namespace();
        let stages = ns.file("stages.yaml", "stages: [{name: web, files: [web.yaml]}, {name: db, files: [db.yaml]}]");
        let flags = set(&ns, &format!("--stages {stages} {flags}"));
        let hook = |name: &str| job(name).annotation("helm.sh/hook", "pre-rollback");
        ns.manifest_file("web.yaml", settings("1"));
        ns.manifest_file("db.yaml", config_map("db"));
        apply(&ns, &flags, ()).assert_success();
        ns.manifest_file("web.yaml", [settings("2"), failing_job(), hook("web-down")]);
        ns.manifest_file("db.yaml", [config_map("db").set("data.key", "2"), hook("db-down")]);

        apply(&ns, &flags, ()).assert_exit(1);
        roll_back(&ns, "").assert_success();

        assert!(ns.exists("job/web-down") && !ns.exists("job/db-down"));
    }
}

#[test]
fn an_undo_gives_back_what_a_controller_had_filled_in() {
    let ns = cluster().namespace();
    let with_key = |key: &str| secret("tls").set("stringData.key", key);
    apply(&ns, "", with_key("")).assert_success();
    ns.kubectl(r#"patch secret tls --field-manager injector -p {"stringData":{"key":"filled"}}"#);
    let filled = ns.get("secret/tls")["data"].clone();

    let run = apply(&ns, &format!("{ATOMIC} --force-conflicts"), [with_key("ours"), failing_job()]);
    assert_last_line(run.assert_exit(1), "and rolled back");
    apply(&ns, "", with_key("")).assert_success();

    assert_eq!(ns.get("secret/tls")["data"], filled);
}

#[test]
fn a_part_that_succeeds_does_not_make_the_failed_rest_good() {
    let ns = cluster().namespace();
    let hook =
        |value: &str| config_map("hook").set("data.key", value).annotation("helm.sh/hook", "pre-install,pre-upgrade");
    prune(&ns, "", [settings("1"), hook("1"), deployment("web").image("web:1")]).assert_success();
    prune(&ns, "--fail-fast", [settings("1"), hook("1"), crashing(deployment("web"))]).assert_exit(1);
    apply(&ns, &set(&ns, ""), settings("2")).assert_success();
    prune(&ns, "", [settings("3"), hook("3"), deployment("web").image("web:3")]).assert_success();

    roll_back(&ns, "").assert_success();

    assert_eq!((image(&ns), setting(&ns)), ("web:1".into(), "2".into()));
    assert_eq!(ns.get("configmap/hook").text("data.key"), "1");
}

#[test]
fn a_selection_does_not_finish_a_failed_install() {
    let ns = cluster().namespace();
    let input =
        |web: Value| [settings("1").label("part", "x"), web, job("seed").annotation("helm.sh/hook", "post-install")];
    prune(&ns, "--fail-fast", input(crashing(deployment("web")))).assert_exit(1);
    prune(&ns, "-l part=x", input(deployment("web"))).assert_success();

    prune(&ns, "", input(deployment("web"))).assert_success().assert_result("job/seed", "created");
}

#[test]
fn a_rollback_takes_no_protection_away() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    prune(&ns, "", settings("2").annotation("kubectl-lifecycle/keep", "true")).assert_success();
    roll_back(&ns, "").assert_success();

    ns.run("ordered-delete", set(&ns, ""), ()).assert_success().assert_result("configmap/settings", "kept");
}

#[test]
fn a_rollback_leaves_a_neighbours_object_that_has_a_former_members_name() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), config_map("other")]).assert_success();
    prune(&ns, "", config_map("other")).assert_success();
    ns.create(settings("theirs"));

    roll_back(&ns, "").assert_exit(1).assert_stderr("someone else has created it");

    assert_eq!(setting(&ns), "theirs");
}

#[test]
fn what_a_failed_deploy_adopted_survives_its_rollback_and_the_next_prune() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    ns.create(secret("theirs"));
    prune(&ns, "--fail-fast", [settings("2"), secret("theirs"), failing_job()]).assert_exit(1);
    roll_back(&ns, "").assert_success();

    prune(&ns, "", settings("1")).assert_success();

    assert!(ns.exists("secret/theirs"));
}

#[test]
fn a_rollback_does_not_take_back_the_run_that_it_waited_for() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    let hold = ns.hold(Step::Start, "web");
    let rival = ns.spawn("ordered-apply", set(&ns, ""), [settings("2"), deployment("web")]);
    ns.await_object("deployment/web", |_| true);
    let rollback = ns.spawn("ordered-rollback", set(&ns, ""), ());
    rollback.await_stderr("another run");
    hold.release();
    rival.finish().assert_success();

    rollback.finish().assert_exit(1).assert_stderr("while this one waited");

    assert_eq!(setting(&ns), "2");
}

#[test]
fn a_rollback_that_changes_nothing_pushes_no_release_out_of_the_history() {
    let ns = cluster().namespace();
    prune(&ns, "--history 2", settings("1")).assert_success();
    prune(&ns, "", settings("2")).assert_success();
    prune(&ns, "--health-rules absent.yaml", settings("3")).assert_exit(2);
    roll_back(&ns, "").assert_success().assert_result("configmap/settings", "unchanged");

    roll_back(&ns, "").assert_success();

    assert_eq!(setting(&ns), "1");
}

#[test]
fn a_secret_of_another_namespace_that_has_changed_since_fails_the_rollback() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    for value in ["first", "second"] {
        prune(&ns, "", [settings(value), secret("login").set("stringData.key", value).in_namespace(other.name())])
            .assert_success();
    }

    roll_back(&ns, "").assert_exit(1).assert_stderr("put it back yourself");

    assert_eq!(setting(&ns), "first");
}

#[test]
fn the_diff_and_its_digest_show_what_goes_with_a_hook_that_starts_afresh() {
    let ns = cluster().namespace();
    let input = || [lasting_hook("1"), config_map("other")];
    prune(&ns, "", input()).assert_success();
    let clean = ns.run("ordered-diff", set(&ns, "-o json"), input()).assert_success().json().remove(0);
    ns.patch("configmap/settings", json!({"data": {"added": "by an operator"}}));

    ns.run("ordered-diff", set(&ns, "-o summary"), input())
        .assert_exit(1)
        .assert_stdout("replace")
        .assert_stdout("data.added");

    apply(&ns, &set(&ns, &format!("--expect-plan {}", clean.text("digest"))), input()).assert_exit(1);
}
