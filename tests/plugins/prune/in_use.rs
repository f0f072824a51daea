//! Former members that something still refers to.

use super::*;

#[test]
fn a_hashed_config_map_stays_while_a_rollback_could_need_it() {
    let ns = cluster().namespace();
    ns.manifest_file(
        "k/web.yaml",
        deployment("web").set("spec.revisionHistoryLimit", 1).env_from("configMap", "settings"),
    );
    let release = |version: u32| {
        let generator = format!("configMapGenerator: [{{name: settings, literals: [version={version}]}}]");
        ns.file("k/kustomization.yaml", format!("resources: [web.yaml]\n{generator}"));
        let run = prune(&ns, "-k k", ());
        let used =
            ns.get("deployment/web").text("spec.template.spec.containers.0.envFrom.0.configMapRef.name").to_owned();
        (run.assert_success().clone(), format!("configmap/{used}"))
    };
    let (_, first) = release(1);
    let (run, second) = release(2);
    run.assert_result(&*first, "kept").assert_stderr("replicaset/web-");

    release(3);
    eventually(|| ns.list("replicasets").len() == 2);
    release(3).0.assert_result(&*second, "kept");
    assert!(!ns.exists(&*first));

    ns.kubectl("rollout undo deployment/web");
    ns.run("wait-ready", "deployment/web", ()).assert_success();
}

#[test]
fn what_a_pod_a_kept_workload_or_a_dependency_needs_stays_until_it_does_not() {
    let ns = cluster().namespace();
    let class = priority_class(&ns.unique("high"), 1);
    let needed = [secret("mounted"), config_map("nightly"), service("needed"), class.clone()];
    let nightly = cron_job("nightly").env_from("configMap", "nightly").annotation("kubectl-lifecycle/keep", "true");
    prune(&ns, "", [&needed[..], &[nightly]].concat()).assert_success();
    ns.create(pod("stranger").mount("secret", "mounted").set_in_pod("spec.priorityClassName", class.name()));
    let dependency = format!("/namespaces/{}/Service/needed", ns.name());

    let run = prune(&ns, "--yes", config_map("a").annotation("config.kubernetes.io/depends-on", &dependency));
    for object in &needed {
        run.assert_success().assert_result(object, "kept");
    }

    ns.delete("pod/stranger");
    ns.delete("cronjob/nightly");
    assert_eq!(prune(&ns, "--yes", config_map("a")).assert_success().count("pruned"), needed.len());
}

#[test]
fn a_finished_pod_holds_on_to_its_claim_and_to_nothing_else() {
    let ns = cluster().namespace();
    prune(&ns, "", [claim("files"), config_map("settings")]).assert_success();
    ns.create(job("report").mount("persistentVolumeClaim", "files").env_from("configMap", "settings"));
    ns.await_condition("job/report", "Complete");

    let run = prune(&ns, "--allow-data-loss", config_map("a"));

    run.assert_success()
        .assert_result("persistentvolumeclaim/files", "kept")
        .assert_result("configmap/settings", "pruned");
}

fn ingress(name: &str, certificate: &str) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    object("networking.k8s.io/v1", "Ingress", name)
        .set("spec", json!({"tls": [{"secretName": certificate}], "defaultBackend": backend}))
}

#[test]
fn what_an_ingress_or_a_custom_resource_names_stays_whoever_applied_that() {
    let ns = cluster().namespace();
    ns.create(ns.crd("Widget"));
    let widget = |name: &str| {
        ns.custom("Widget", name)
            .set("spec.configMapRef.name", name)
            .annotation("kubectl-lifecycle/ready-when", "exists")
    };
    let ours = vec![ingress("ours", "ours"), widget("ours")];
    let used = vec![secret("ours"), secret("theirs"), config_map("ours"), config_map("theirs"), service("web")];
    prune(&ns, "", [ours.clone(), used.clone(), vec![secret("unused")]].concat()).assert_success();
    ns.create(ingress("theirs", "theirs"));
    ns.create(widget("theirs"));

    let run = prune(&ns, "--yes", &ours);

    run.assert_success().assert_result("secret/unused", "pruned");
    used.iter().for_each(|object| _ = run.assert_result(object, "kept"));
}

#[test]
fn an_owner_stays_while_what_it_would_take_along_is_in_use_and_so_does_what_it_needs() {
    let ns = cluster().namespace();
    ns.create(ns.crd("Widget"));
    let generator = ns
        .custom("Widget", "w")
        .set("spec.configMapRef.name", "input")
        .annotation("kubectl-lifecycle/ready-when", "exists");
    let formers = vec![generator, config_map("input"), config_map("parent")];
    prune(&ns, "", &formers).assert_success();
    ns.create(secret("a").owned_by(&ns.get("widget/w")));
    ns.create(secret("b").owned_by(&ns.get("configmap/parent")));

    let run = prune(&ns, "--yes", deployment("web").env_from("secret", "a").mount("secret", "b"));

    run.assert_success().assert_stderr("would take secret/a with it");
    formers.iter().for_each(|object| _ = run.assert_result(object, "kept"));
    let run = prune(&ns, "--yes", config_map("other"));
    formers.iter().for_each(|object| _ = run.assert_result(object, "pruned"));
}

#[test]
fn a_former_member_that_a_controller_has_adopted_goes_only_with_that() {
    let ns = cluster().namespace();
    prune(&ns, "", [config_map("a"), config_map("owner"), secret("login")]).assert_success();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": ns.uid("configmap/owner"), "controller": true});
    ns.apply_as("adopter", object("v1", "Secret", "login").set("metadata.ownerReferences", json!([owner])));

    prune(&ns, "", config_maps("a owner"))
        .assert_success()
        .assert_result("secret/login", "kept")
        .assert_stderr("adopted");

    prune(&ns, "--yes", config_map("a")).assert_success().assert_result("configmap/owner", "pruned");
    assert!(!ns.exists("secret/login"));
}

#[test]
fn a_versioned_name_is_followed_wherever_it_counts_as_in_use() {
    let ns = cluster().namespace();
    let widget =
        ns.custom("Widget", "w").set("spec.tlsSecretName", "tls").annotation("kubectl-lifecycle/ready-when", "exists");
    let certificate = secret("tls").annotation("kapp.k14s.io/versioned", "");

    prune(&ns, "", [ns.crd("Widget"), widget, ingress("site", "tls"), certificate]).assert_success();

    assert_eq!(ns.get("ingress/site").text("spec.tls.0.secretName"), "tls-ver-1");
    assert_eq!(ns.get("widget/w").text("spec.tlsSecretName"), "tls-ver-1");
}

#[test]
fn what_a_neighbour_without_pods_names_stays() {
    let ns = cluster().namespace();
    let used = [config_map("for-job"), secret("for-paused"), role("reader", &[]), service_account("bound")];
    prune(&ns, "", &used).assert_success();
    ns.create(job("later").set("spec.suspend", true).env_from("configMap", "for-job"));
    ns.create(deployment("paused").set("spec.paused", true).env_from("secret", "for-paused"));
    ns.create(role_binding("theirs", "reader", "bound"));

    let run = prune(&ns, "--yes", config_map("other"));

    used.iter().for_each(|object| _ = run.assert_result(object, "kept"));
}
