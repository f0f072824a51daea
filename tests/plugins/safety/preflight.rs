//! An upgrade with a mistake in it changes nothing, and one that an earlier step cures still works.

use super::*;
use crate::stages::{files, write_stages};

fn changed() -> Value {
    config_map("settings").set("data.key", "new")
}

fn installed() -> Namespace {
    let ns = cluster().namespace();
    ns.run("ordered-apply", "", config_map("settings")).assert_success();
    ns
}

#[track_caller]
fn assert_unchanged(ns: &Namespace) {
    assert_eq!(ns.get("configmap/settings").text("data.key"), "value");
}

/// Refuses the Secrets that have the label `bad`, in force on return.
fn refuse_bad_secrets(ns: &Namespace) -> Backend {
    let backend = ns.serve_webhook("policy", |request| match request.at("object.metadata.labels.bad") {
        Value::Null => Ok(()),
        _ => Err("against policy".into()),
    });
    ns.create(service("policy"));
    ns.create(ns.validating_webhook("policy", "", "secrets"));
    let probe = Request::new("POST", &format!("/api/v1/namespaces/{ns}/secrets?dryRun=All"));
    let probe = probe.with_body("application/json", &secret("probe").label("bad", "yes"));
    eventually(|| ns.cluster().send(&probe).json().text("message").contains("against policy"));
    backend
}

#[test]
fn every_mistake_is_listed_and_nothing_is_written() {
    let ns = installed();
    let _policy = refuse_bad_secrets(&ns);
    let proxy = ns.recording_proxy();
    let misspelt = wave(deployment("web").env_from("configMap", "settings").set("spec.replica", 1), 2);
    let input = [changed(), config_map("new"), misspelt, wave(secret("login").label("bad", "yes"), 3)];

    let run = ns.command("ordered-apply").manifests(&input).kubeconfig(proxy.kubeconfig()).run();

    run.assert_exit(1)
        .assert_stderr("replica")
        .assert_stderr("against policy")
        .assert_result("configmap/new", "skipped");
    assert_eq!((run.count("failed"), proxy.count(Request::is_write)), (2, 0));
    ns.run("ordered-apply", "--preflight=never", &input)
        .assert_exit(1)
        .assert_result("configmap/settings", "configured");
}

#[test]
fn showing_the_diff_does_not_bring_preflight_back() {
    let ns = installed();
    let input = [changed(), config_map("misspelt").set("dta", 1)];

    let run = ns.run("ordered-apply", "--preflight=never --diff", &input);

    run.assert_exit(1).assert_result("configmap/settings", "configured").assert_result("configmap/misspelt", "failed");
    assert_eq!(ns.get("configmap/settings").at("data"), changed().at("data"));
}

#[test]
fn a_missing_right_to_write_or_to_prune_is_found_first() {
    let ns = cluster().namespace();
    prune(&ns, "", [config_map("settings"), service("old")]).assert_success();
    let user = ns.account("ci", &[rule("*", "configmaps"), rule("get,list,watch", "*")], &[]);

    for (more, input) in [("", vec![changed(), secret("login")]), ("--prune", vec![changed()])] {
        let command = ns.command("ordered-apply").args(format!("-n {ns} --applyset app {more}"));
        command.manifests(input).kubeconfig(&user).run().assert_exit(1).assert_stderr("forbidden");
        assert_unchanged(&ns);
    }
}

#[test]
fn a_mistake_in_a_later_stage_stops_the_first() {
    let ns = installed();
    let typo = config_map("typo").set("dta.key", "x");
    write_stages(&ns, json!([files(&ns, "first", changed()), files(&ns, "second", typo)]));

    ns.run("ordered-apply", "--stages stages.yaml", ()).assert_exit(1).assert_result("configmap/typo", "failed");

    assert_unchanged(&ns);
}

#[test]
fn a_first_install_and_a_run_without_changes_make_no_dry_run_unless_asked() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let input = [config_map("settings"), deployment("web"), service("web")];
    let run = |args: &str, input: &[Value]| {
        ns.command("ordered-apply").args(args).manifests(input).kubeconfig(proxy.kubeconfig()).run()
    };

    for _ in 0..2 {
        run("", &input).assert_success();
    }
    assert_eq!(proxy.count(Request::is_dry_run), 0);

    run("--preflight=always", &[config_map("good"), config_map("Bad_Name")]).assert_exit(1);
    assert!(!ns.exists("configmap/good"));
}

#[test]
fn a_new_field_or_a_raised_quota_is_judged_in_its_turn() {
    let ns = installed();
    let spec = "spec.versions.0.schema.openAPIV3Schema.properties.spec";
    let crd = |fields: Value| {
        ns.crd("Widget")
            .set(spec, json!({"type": "object", "properties": fields}))
            .unset("spec.versions.0.subresources")
    };
    let (number, quota) = (json!({"type": "integer"}), |most: &str| resource_quota("quota", json!({"secrets": most})));
    let old = [crd(json!({"size": number})), ns.custom("Widget", "a"), quota("0")];
    ns.run("ordered-apply", "--wait=false", old).assert_success();
    ns.await_object("resourcequota/quota", |quota| quota.at("status.hard.secrets") == "0");
    let first = [crd(json!({"size": number, "shade": number})), quota("1"), changed()];
    let then = [ns.custom("Widget", "a").set("spec.shade", 2), secret("login")];
    write_stages(&ns, json!([files(&ns, "first", &first), files(&ns, "then", &then)]));

    let in_waves = [&first[..], &then.clone().map(|it| wave(it, 1))].concat();
    ns.run("ordered-apply", "--dry-run", in_waves).assert_success().assert_stderr("not validated");
    ns.run("ordered-apply", "--stages stages.yaml --wait=false", ())
        .assert_success()
        .assert_result("secret/login", "created");
}

#[test]
fn a_new_role_or_an_upgraded_webhook_is_judged_in_its_turn() {
    let ns = installed();
    let user = ns.account("ci", &[rule("*", "configmaps,roles,rolebindings"), rule("get,list,watch", "secrets")], &[]);
    let grant = [role("more", &[rule("*", "secrets")]), role_binding("more", "more", "ci")];
    let input = [&grant[..], &[changed(), wave(secret("login"), 1)]].concat();
    ns.command("ordered-apply").manifests(input).kubeconfig(user).run().assert_success();

    let _policy = refuse_bad_secrets(&ns);
    let relaxed = ns.validating_webhook("policy", "", "services");
    let input = [relaxed, wave(secret("login").label("bad", "yes"), 1)];
    ns.run("ordered-apply", "", input).assert_success().assert_result("secret/login", "configured");
}

#[test]
fn a_claim_may_grow_once_its_class_allows_it() {
    let ns = cluster().namespace();
    let (name, sized) = (ns.unique("class"), |size: &str| claim("data").set("spec.resources.requests.storage", size));
    let class = storage_class(&name).set("provisioner", ns.get("storageclass/standard").text("provisioner"));
    let sized = |size| wave(sized(size).set("spec.storageClassName", name.as_str()), 1);
    let user = wave(
        pod("user").set("spec.volumes", json!([{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}])),
        1,
    );
    ns.run("ordered-apply", "", [class.clone(), sized("1Gi"), user]).assert_success();

    ns.run("ordered-apply", "--wait=false", [class.set("allowVolumeExpansion", true), sized("2Gi")]).assert_success();
}
