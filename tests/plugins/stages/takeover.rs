//! `--take-over-helm`.

use super::*;
use crate::prune::kill::kill_at_write;
use crate::prune::prune;

const TAKE: &str = "--take-over-helm shop";
/// For a takeover that is an upgrade too.
const TAKE_ALL: &str = "--take-over-helm shop --yes --allow-data-loss";

fn install(ns: &Namespace, templates: &[Value]) {
    chart(ns, "shop", templates.to_vec());
    ns.helm("upgrade --install shop ./shop");
}

fn web(is_old: bool) -> Value {
    if !is_old {
        return deployment("web");
    }
    let sidecar = json!({"name": "sidecar", "image": "example.test/sidecar:1"});
    deployment("web")
        .container("livenessProbe", json!({"httpGet": {"port": 80}}))
        .push("spec.template.spec.containers", sidecar)
}

fn settings(data: Value) -> [Value; 2] {
    [config_map("settings").set("data", data.clone()), object("v1", "Secret", "keys").set("stringData", data)]
}

fn old_version() -> Vec<Value> {
    [web(true), service("web")].into_iter().chain(settings(json!({"a": "1", "DISABLE_AUTH": "true"}))).collect()
}

fn new_version() -> Vec<Value> {
    [web(false), service("web")].into_iter().chain(settings(json!({"a": "2"}))).collect()
}

fn has_trace_of_helm(object: &Value) -> bool {
    object.at("metadata.annotations").to_string().contains("meta.helm.sh")
        || object.items("metadata.managedFields").iter().any(|entry| entry.text("manager") == "helm")
}

#[track_caller]
fn assert_is_new_version(ns: &Namespace) {
    let containers = ns.get("deployment/web").items("spec.template.spec.containers").to_vec();
    assert!(containers.len() == 1 && containers[0]["livenessProbe"].is_null(), "{containers:?}");
    assert_eq!(ns.get("configmap/settings")["data"], json!({"a": "2"}));
    assert_eq!(ns.get("secret/keys")["data"], json!({"a": "Mg=="}));
}

#[test]
fn a_release_is_taken_over_without_a_restart_and_then_loses_what_the_input_drops() {
    let ns = cluster().namespace();
    ns.file("shop/crds/widget.json", ns.crd("Widget").to_string());
    install(&ns, &old_version());
    install(&ns, &old_version());
    ns.await_condition("deployment/web", "Available");
    let (before, input) = (ns.get("deployment/web"), [old_version(), vec![ns.crd("Widget")]].concat());

    prune(&ns, TAKE, &input).assert_success();

    assert_eq!(ns.get("deployment/web")["spec"], before["spec"]);
    assert_eq!(ns.list("replicasets").len(), 1);
    assert!(input.iter().all(|object| !has_trace_of_helm(&ns.get(object))));
    assert!(releases(&ns).is_empty());
    assert_eq!(prune(&ns, TAKE, &input).assert_success().count("unchanged"), input.len());

    prune(&ns, "", [new_version(), vec![ns.crd("Widget")]].concat()).assert_success();
    assert_is_new_version(&ns);

    ns.kubectl(format!("create -f {}", ns.state_home().join("kubectl-lifecycle/backups").display()));
    assert_eq!(releases(&ns), ["shop 2 deployed"]);
}

#[test]
fn a_takeover_with_an_upgrade_is_previewed_and_prunes_under_the_usual_guards() {
    let ns = cluster().namespace();
    let kept = config_map("kept").annotation("helm.sh/resource-policy", "keep");
    let [_, keys] = settings(json!({"a": "2"}));
    let old = old_version().into_iter().map(|object| if object.name() == "keys" { keys.clone() } else { object });
    install(&ns, &Vec::from_iter(old.chain([config_map("dropped"), kept, claim("data")])));
    let proxy = ns.recording_proxy();

    let flags = format!("{TAKE} --dry-run --diff --kubeconfig {}", proxy.kubeconfig().display());
    let preview = prune(&ns, &flags, new_version());
    assert!(!ns.exists("configmap/app") && has_trace_of_helm(&ns.get("deployment/web")));
    let shown = format!("{}{}", preview.stdout, preview.stderr);
    for gone in ["sidecar", "livenessProbe", "DISABLE_AUTH", "meta.helm.sh/release-name"] {
        assert!(shown.lines().any(|line| line.starts_with('-') && line.contains(gone)), "{gone} in {shown}");
    }

    for run in [preview, prune(&ns, &format!("{TAKE} --yes"), new_version())] {
        run.assert_success().assert_result("configmap/dropped", "pruned").assert_result("configmap/kept", "kept");
        run.assert_result("persistentvolumeclaim/data", "kept").assert_result("deployment/web", "configured");
    }
    assert_is_new_version(&ns);
    assert!(!has_trace_of_helm(&ns.get("pvc/data")) && !has_trace_of_helm(&ns.get("configmap/kept")));
    prune(&ns, "--allow-data-loss", new_version())
        .assert_success()
        .assert_result("persistentvolumeclaim/data", "pruned");
}

#[test]
fn a_release_stays_until_the_takeover_is_ready() {
    let ns = cluster().namespace();
    install(&ns, &old_version());

    prune(&ns, TAKE_ALL, [new_version(), vec![config_map("Bad_Name")]].concat()).assert_exit(1);
    assert!(!ns.exists("configmap/app") && has_trace_of_helm(&ns.get("deployment/web")));

    let broken = [new_version(), vec![deployment("more").fate(Fate::ImageMissing)]].concat();
    prune(&ns, &format!("{TAKE_ALL} --wait=false --fail-fast"), broken).assert_exit(1);
    assert_eq!(releases(&ns), ["shop 1 deployed"]);

    prune(&ns, TAKE, new_version()).assert_success();
    assert!(releases(&ns).is_empty());
}

#[test]
fn a_takeover_killed_at_any_write_can_be_run_again() {
    for nth in 1.. {
        let ns = cluster().namespace();
        let old = config_map("a").set("data.old", "1");
        install(&ns, &[old, config_map("dropped"), config_map("kept").annotation("helm.sh/resource-policy", "keep")]);
        let command = ns.command("ordered-apply").args(format!("-n {} --applyset app --prune {TAKE_ALL}", ns.name()));

        let was_killed = kill_at_write(&ns, nth, command.manifests(config_map("a")));

        prune(&ns, TAKE_ALL, config_map("a")).assert_success().assert_result("configmap/kept", "kept");
        let is_done = ["configmap/a", "configmap/kept"].iter().all(|it| !has_trace_of_helm(&ns.get(*it)))
            && ns.get("configmap/a")["data"] == config_map("a")["data"]
            && !ns.exists("configmap/dropped")
            && !ns.exists("secret/sh.helm.release.v1.shop.v1");
        assert!(is_done, "killed at write {nth}");
        if !was_killed {
            return assert!(nth > 8);
        }
    }
}

#[test]
fn another_releases_objects_get_a_warning_and_are_not_taken() {
    let ns = cluster().namespace();
    install(&ns, &[config_map("a").set("data.old", "1")]);

    for flags in ["--dry-run", "", "--take-over-helm other"] {
        prune(&ns, flags, config_map("a")).assert_success().assert_stderr("--take-over-helm shop");
    }
    assert_eq!((ns.get("configmap/a").text("data.old"), releases(&ns).len()), ("1", 1));

    prune(&ns, TAKE, config_map("a")).assert_success().assert_result("configmap/a", "configured");
    assert_eq!(ns.get("configmap/a")["data"], config_map("a")["data"]);
}

#[test]
fn a_release_that_helm_is_changing_or_that_a_stage_installs_is_refused() {
    let ns = cluster().namespace();
    write_stages(&ns, json!([chart(&ns, "shop", config_map("a"))]));
    run(&ns, "ordered-apply", "").assert_success();
    prune(&ns, &format!("{TAKE} {STAGES}"), ()).assert_exit(2).assert_stderr("a stage installs");

    ns.kubectl("label secret sh.helm.release.v1.shop.v1 status=pending-upgrade --overwrite");
    prune(&ns, TAKE, config_map("a")).assert_exit(1).assert_stderr("pending-upgrade");
    assert!(has_trace_of_helm(&ns.get("configmap/a")));
}

#[test]
fn a_takeover_can_be_undone_and_a_later_upgrade_rolled_back() {
    let ns = cluster().namespace();
    install(&ns, &old_version());
    ns.await_condition("deployment/web", "Available");
    let content = || [ns.get("deployment/web")["spec"].clone(), ns.get("secret/keys")["data"].clone()];
    let before = content();

    let broken = [new_version(), vec![deployment("more").fate(Fate::ImageMissing)]].concat();
    prune(&ns, &format!("{TAKE_ALL} --rollback-on-failure --fail-fast"), broken)
        .assert_exit(1)
        .assert_stderr("rolling back");
    assert_eq!((content(), releases(&ns)), (before.clone(), vec!["shop 1 deployed".into()]));

    prune(&ns, TAKE, old_version()).assert_success();
    prune(&ns, TAKE, new_version()).assert_success();
    assert_is_new_version(&ns);
    ns.run("ordered-rollback", format!("-n {ns} --applyset app"), ()).assert_success();
    assert_eq!(content(), before);
}

#[test]
fn ordered_diff_shows_a_takeover_that_is_then_held_to_its_plan() {
    let ns = cluster().namespace();
    install(&ns, &[old_version(), vec![config_map("dropped")]].concat());
    let diff = |more: &str| {
        ns.run("ordered-diff", format!("-n {ns} --applyset app --prune {TAKE_ALL} -o json {more}"), new_version())
    };

    let [_, validated] = ["--read-only", ""].map(|flags| {
        let run = diff(flags);
        run.assert_exit(1).assert_stdout("sidecar").assert_stdout("DISABLE_AUTH").assert_stdout("dropped");
        serde_json::from_str::<Value>(&run.stdout).unwrap()
    });
    prune(&ns, &format!("{TAKE_ALL} --expect-plan {}", validated.text("digest")), new_version()).assert_success();

    assert_is_new_version(&ns);
    diff("").assert_exit(0);
}

#[test]
fn a_takeover_overwrites_no_secret_value_unless_that_is_allowed() {
    let ns = cluster().namespace();
    let release = |password: &str| [config_map("a"), secret("db").set("stringData", json!({"password": password}))];
    install(&ns, &release("generated-1"));

    let diff = ns.run("ordered-diff", format!("-n {ns} --applyset app {TAKE}"), release("generated-2"));
    let run = prune(&ns, &format!("{TAKE} --yes"), release("generated-2"));

    diff.assert_exit(2).assert_stdout("REFUSED");
    run.assert_exit(1).assert_stderr("overwrite its password").assert_never_printed("generated-");
    assert!(has_trace_of_helm(&ns.get("configmap/a")) && !ns.exists("configmap/app"));
    prune(&ns, TAKE_ALL, release("generated-2")).assert_success().assert_result("secret/db", "configured");
}

#[test]
fn a_takeover_prunes_nothing_of_the_release_without_consent() {
    let ns = cluster().namespace();
    install(&ns, &["a", "b", "unrendered"].map(config_map));
    let rendered = ["a", "b"].map(config_map);
    let answer = |keys: &str| {
        let command = ns.command("ordered-apply").args(format!("-n {ns} --applyset app --prune {TAKE}"));
        let run = command.manifests(&rendered).on_terminal().spawn();
        run.await_stderr("prune configmap/unrendered").await_stderr("Go ahead?").press(keys);
        run.finish()
    };

    prune(&ns, TAKE, &rendered).assert_exit(1).assert_stderr("configmap/unrendered").assert_stderr("--yes");
    answer("n\n").assert_exit(1);
    assert!(has_trace_of_helm(&ns.get("configmap/a")) && ns.exists("configmap/unrendered"));

    answer("y\n").assert_success();
    assert!(!ns.exists("configmap/unrendered"));
}

#[test]
fn a_rendered_secret_whose_value_changes_gets_a_warning() {
    let ns = cluster().namespace();
    let rendered = |password: &str| {
        secret("db").label("app.kubernetes.io/managed-by", "Helm").set("stringData", json!({"password": password}))
    };
    prune(&ns, "", rendered("generated-1")).assert_success().assert_never_printed("warning");
    prune(&ns, "", rendered("generated-2")).assert_success().assert_stderr("overwrites its password");
}
