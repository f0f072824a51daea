//! Real applications, shuffled.

use std::fs;
use std::path::Path;

use super::*;

pub(super) fn read_all(path: &Path) -> Vec<Value> {
    if path.is_dir() {
        let mut paths: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.iter().flat_map(|path| read_all(path)).collect()
    } else if path.extension().is_some_and(|extension| extension == "yaml") {
        parse_yaml(&fs::read_to_string(path).unwrap())
    } else {
        Vec::new()
    }
}

#[track_caller]
fn assert_second_apply_writes_nothing(ns: &Namespace, source: &str, count: usize) {
    let proxy = ns.recording_proxy();
    let run = ns.command(APPLY).args(["--wait=false", "-R", "-f", source]).kubeconfig(proxy.kubeconfig()).run();
    assert_eq!(run.assert_success().count("unchanged"), count);
    assert_no_writes(&proxy);
}

#[test]
#[ignore = "needs LIFECYCLE_TEST_DATA"]
fn online_boutique_goes_in_and_comes_back_after_a_delete() {
    let path = real_manifests("online-boutique");
    let ns = cluster().namespace();
    let manifests = shuffled(read_all(path.as_ref()), 0);

    assert_eq!(apply(&ns, &manifests).count("created"), manifests.len());
    assert_second_apply_writes_nothing(&ns, &path, manifests.len());

    for seed in seeds(1) {
        let old = ns.list("deployments");
        old.iter().for_each(|old| drop(ns.patch(old, json!({"metadata": {"finalizers": [HOLD]}}))));
        ns.manifest_file("app.yaml", shuffled(manifests.clone(), seed));
        let run =
            ns.shell("kubectl delete -f app.yaml --wait=false >/dev/null; kubectl ordered-apply -f app.yaml").spawn();
        run.await_stderr(HOLD);
        shuffled(old.clone(), seed).iter().for_each(|old| ns.release(old));

        assert_eq!(run.finish().assert_success().count("created"), manifests.len());
        let new = ns.list("deployments");
        assert_eq!(new.iter().filter(|new| is_available(new) && !new.is_terminating()).count(), 12);
    }
}

#[test]
#[ignore = "needs LIFECYCLE_TEST_DATA"]
fn kube_prometheus_goes_in_and_the_wait_names_its_api_service() {
    let path = real_manifests("kube-prometheus");
    let cluster = exclusive_cluster();
    let ns = cluster.namespace_named("monitoring");

    let manifests = shuffled(read_all(path.as_ref()), 0);
    let total: usize = manifests.iter().map(|manifest| manifest.items("items").len().max(1)).sum();

    let run = ns.spawn(APPLY, "", manifests);

    // Neither the adapter nor the operator really runs.
    let unready = ["apiservice/v1beta1.metrics.k8s.io", "prometheus/k8s", "alertmanager/main"];
    eventually(|| run.stdout().lines().count() == total - unready.len() || !run.is_running());
    run.await_stderr("prometheus.monitoring.coreos.com/k8s").await_stderr("alertmanager.monitoring.coreos.com/main");
    run.await_stderr("v1beta1.metrics.k8s.io").signal(Signal::Interrupt);

    let run = run.finish();
    for target in unready {
        run.assert_result(target, "failed");
    }
    assert_eq!(run.count("created"), total - unready.len());
    assert_second_apply_writes_nothing(&ns, &path, total);
}

#[test]
#[ignore = "needs LIFECYCLE_TEST_DATA"]
fn ingress_nginx_goes_in_although_its_jobs_vanish() {
    let path = real_manifests("ingress-nginx");
    let cluster = exclusive_cluster();
    let ns = cluster.namespace_named("ingress-nginx");
    let manifests = shuffled(read_all(path.as_ref()), 0);
    let jobs = ns.hold(Step::Run, "ingress-nginx-admission");

    let run = ns.spawn(APPLY, TIMEOUT, &manifests);
    ns.await_object("job/ingress-nginx-admission-create", |_| true);
    ns.create(secret("ingress-nginx-admission"));
    ns.await_object("validatingwebhookconfiguration/ingress-nginx-admission", |_| true);
    jobs.release();

    assert_eq!(run.finish().assert_success().count("created"), manifests.len());
}

#[test]
#[ignore = "needs LIFECYCLE_TEST_DATA"]
fn the_pods_of_real_applications_pass_preflight_without_a_warning() {
    let cluster = exclusive_cluster();
    for application in ["online-boutique", "kube-prometheus", "ingress-nginx"] {
        let ns = cluster.namespace();
        // Other tests leave these applications in their own namespaces. What is cluster-wide has no Pods.
        let text = read_all(real_manifests(application).as_ref()).yaml();
        let text = ["monitoring", "ingress-nginx"].iter().fold(text, |text, name| {
            text.replace(&format!("\"namespace\": \"{name}\""), &format!("\"namespace\": \"{ns}\""))
        });
        let is_needed = |manifest: &Value| {
            ["v1", "apps/v1", "batch/v1"].contains(&manifest.text("apiVersion")) && manifest["kind"] != "Namespace"
        };
        let manifests = Vec::from_iter(parse_yaml(&text).into_iter().filter(is_needed));
        let proxy = ns.recording_proxy();
        let run = ns.command(APPLY).args("--dry-run").manifests(manifests).kubeconfig(proxy.kubeconfig()).run();
        run.assert_success().assert_never_printed("its Pods").assert_never_printed("not validated");
        assert!(proxy.count(|request| request.method == "POST" && request.path.ends_with("/pods")) >= 3);
    }
}
