//! What can be known is refused before the first write, and a run does no more than its plan says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[test]
fn less_than_half_of_a_set_is_refused_before_the_first_write() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), config_map("a"), config_map("b"), config_map("c")]).assert_success();

    prune(&ns, "", settings("2")).assert_exit(1).assert_stderr("less than half").assert_stderr("Nothing was changed");

    assert_eq!(ns.get("configmap/settings").text("data.key"), "1");
}

#[test]
fn a_state_folder_that_cannot_be_written_is_refused_before_the_first_write() {
    let ns = cluster().namespace();
    let input = |value: &str| [settings(value), config_map("frozen").set("immutable", true).set("data.key", value)];
    prune(&ns, "", input("1")).assert_success();
    prune(&ns, "--recreate", input("2")).assert_success();
    let file = ns.directory().join(ns.file("not-a-folder", ""));

    let run = ns.command("ordered-rollback").args(set(&ns, "")).env("XDG_STATE_HOME", file).run();

    run.assert_exit(1).assert_stderr("XDG_STATE_HOME");
    assert_eq!(ns.get("configmap/settings").text("data.key"), "2");
}

#[test]
fn a_first_install_names_every_missing_right_at_once() {
    let ns = cluster().namespace();
    let user = ns.account("ci", &[rule("get,list,watch", "*"), rule("create,patch", "configmaps")], &[]);
    let input = [settings("1"), deployment("web"), job("seed").annotation("helm.sh/hook", "post-install")];

    let run = ns.command("ordered-apply").manifests(input).kubeconfig(user).run();

    run.assert_exit(1).assert_stderr("deployments.apps").assert_stderr("jobs.batch");
    assert!(!ns.exists("configmap/settings"));
}

#[test]
fn a_prune_that_waits_for_a_rollout_is_in_the_diff() {
    let ns = cluster().namespace();
    let web = deployment("web").set("spec.revisionHistoryLimit", 0);
    prune(&ns, "", [web.clone().mount("persistentVolumeClaim", "data"), claim("data")]).assert_success();

    let shown = diff(&ns, "--allow-data-loss -o json", &web).assert_exit(1).json().remove(0);

    let pruned = shown.items("changes").iter().find(|change| change["action"] == "prune").unwrap();
    assert!(pruned["name"] == "data" && pruned.text("reason").contains("no longer uses it"), "{pruned}");
    let flags = format!("--allow-data-loss --expect-plan {}", shown.text("digest"));
    prune(&ns, &flags, &web).assert_success().assert_result("persistentvolumeclaim/data", "pruned");
}

#[test]
fn what_the_plan_keeps_stays_although_its_user_goes_meanwhile() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), config_map("a")]).assert_success();
    ns.create(pod("neighbour").mount("configMap", "settings"));
    let hold = ns.hold(Step::Start, "web");
    let run = ns.spawn("ordered-apply", set(&ns, "--prune"), [config_map("a"), deployment("web")]);
    ns.await_object("deployment/web", |_| true);
    ns.delete("pod/neighbour");
    ns.await_gone("pod/neighbour");
    hold.release();

    run.finish().assert_success().assert_result("configmap/settings", "kept");

    prune(&ns, "", [config_map("a"), deployment("web")]).assert_success().assert_result("configmap/settings", "pruned");
}

#[test]
fn install_hooks_run_until_an_install_has_succeeded() {
    let ns = cluster().namespace();
    let seed = job("seed").annotation("helm.sh/hook", "post-install");
    prune(&ns, "--fail-fast", [deployment("db").fate(Fate::Crash(1)), seed.clone()]).assert_exit(1);

    prune(&ns, "", [deployment("db").image("db:2"), seed.clone()])
        .assert_success()
        .assert_result("job/seed", "created");

    let uid = ns.uid("job/seed");
    prune(&ns, "", [deployment("db").image("db:3"), seed]).assert_success();
    assert_eq!(ns.uid("job/seed"), uid);
}

#[test]
fn a_strict_diff_counts_what_was_added_by_hand() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    diff(&ns, "--strict", settings("1")).assert_success();
    ns.kubectl(r#"patch configmap settings -p {"data":{"extra":"x"}}"#);

    diff(&ns, "--read-only", settings("1")).assert_success();
    diff(&ns, "--read-only --strict", settings("1"))
        .assert_exit(1)
        .assert_stdout("1 edited by hand")
        .assert_stdout("data.extra");
}

#[test]
fn recreate_keeps_an_object_in_its_set() {
    let ns = cluster().namespace();
    let input = [settings("1"), job("migrate")];
    prune(&ns, "", input.clone()).assert_success();

    ns.run("recreate", "job/migrate", ()).assert_success();
    ns.run("recreate", "--always", settings("1")).assert_success();

    diff(&ns, "--strict", input.clone()).assert_success();
    diff(&ns, "--read-only", input).assert_success();
    let deletion = ns.run("ordered-delete", set(&ns, ""), ());
    assert_eq!(deletion.assert_success().count("deleted"), 2);
}

#[test]
fn what_a_webhook_has_made_of_an_unchanged_manifest_is_no_change() {
    let ns = cluster().namespace();
    let pins = std::sync::atomic::AtomicU64::default();
    ns.create(service("pin"));
    let _backend = ns.serve("pin", move |request| {
        let mut review = request.json();
        let asked = review["request"].take();
        let image = asked.text("object.spec.template.spec.containers.0.image");
        // The tag has moved each time that it is looked up.
        let pin = pins.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let pinned = if image.contains('@') { image.into() } else { format!("{image}@sha256:{pin:064}") };
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": pinned}]);
        let verdict = json!({"uid": asked["uid"], "allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())});
        Response::of_json(200, &review.set("response", verdict))
    });
    ns.create(ns.validating_webhook("pin", "batch", "jobs").set("kind", "MutatingWebhookConfiguration"));
    let probe = ns.manifest_file("probe.yaml", job("probe"));
    eventually(|| ns.kubectl(format!("create --dry-run=server -o json -f {probe}")).contains("@sha256"));
    prune(&ns, "", [settings("1"), job("migrate")]).assert_success();

    diff(&ns, "--read-only", [settings("1"), job("migrate")]).assert_success();
    prune(&ns, "", [settings("2"), job("migrate")]).assert_success().assert_result("job/migrate", "unchanged");
    diff(&ns, "--recreate", [settings("2"), job("migrate").image("other:2")]).assert_exit(1);
}

#[test]
fn a_diff_and_the_history_mask_the_secrets_that_the_input_leaves_out() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let value = "correct-horse-battery";
    let login = secret("login").set("stringData.password", value).in_namespace(other.name());
    prune(&ns, "", [login, settings(value)]).assert_success();

    ns.run("ordered-diff", set(&ns, ""), settings("new")).assert_exit(1).assert_never_printed(value);
    ns.run("ordered-history", set(&ns, "--revision 1"), ()).assert_success().assert_never_printed(value);
}
