//! What a chart drops, and what is not its own.

use super::*;

#[test]
fn what_a_chart_drops_goes_once_it_is_ready_and_a_later_run_takes_what_had_to_stay() {
    let ns = cluster().namespace();
    let kept = config_map("kept").annotation("helm.sh/resource-policy", "keep");
    deploy(&ns, "", [deployment("old"), claim("data"), kept]).assert_success();

    deploy(&ns, "--fail-fast", [deployment("new").fate(Fate::Crash(1)), config_map("of-the-failure")]).assert_exit(1);
    assert!(ns.exists("deployment/old"));
    let run = deploy(&ns, "", deployment("new"));
    run.assert_success().assert_result("deployment/old", "pruned").assert_result("configmap/of-the-failure", "pruned");
    run.assert_result("persistentvolumeclaim/data", "kept").assert_result("configmap/kept", "kept");

    deploy(&ns, "--allow-data-loss", deployment("new"))
        .assert_success()
        .assert_result("persistentvolumeclaim/data", "pruned");
    assert_eq!(statuses(&ns, "app"), "superseded failed deployed");
    assert!(ns.exists("configmap/kept"));
}

#[test]
fn an_uninstall_leaves_a_claim_that_was_taken_out_of_the_chart_earlier() {
    let ns = cluster().namespace();
    deploy(&ns, "", [claim("dropped"), claim("own")]).assert_success();
    deploy(&ns, "", claim("own")).assert_success();
    let run = ns.run("ordered-delete", "--release app", ());
    run.assert_success()
        .assert_result("persistentvolumeclaim/own", "deleted")
        .assert_result("persistentvolumeclaim/dropped", "kept");
}

#[test]
fn a_namespace_that_holds_a_kept_claim_stays() {
    let (ns, inner) = (cluster().namespace(), cluster().absent_namespace());
    let data = claim("data").in_namespace(inner.name()).annotation("helm.sh/resource-policy", "keep");
    deploy(&ns, "", [config_map("a"), namespace(inner.name()), data]).assert_success();
    deploy(&ns, "--allow-data-loss", config_map("a")).assert_success().assert_result(namespace(inner.name()), "kept");
    assert!(!inner.get("pvc/data").is_terminating());
}

#[test]
fn an_object_moves_between_releases_and_stages_and_keeps_its_identity() {
    let ns = cluster().namespace();
    let mut uid = None;
    for (step, holder) in ["files", "one", "two", "one", "files"].into_iter().enumerate() {
        let moving = value("moving", holder).set(&format!("data.step{step}"), "x");
        let objects =
            |name: &str| Vec::from_iter([config_map(name)].into_iter().chain((name == holder).then(|| moving.clone())));
        let stages = json!([
            chart(&ns, "one", objects("one")),
            files(&ns, "files", objects("files")),
            chart(&ns, "two", objects("two"))
        ]);
        run_stages(&ns, "ordered-apply", &set(&ns, "--prune"), stages).assert_success();

        let live = ns.get("configmap/moving");
        assert_eq!((live.uid(), &live["data"]), (uid.get_or_insert(live.uid().to_owned()).as_str(), &moving["data"]));
        let release = live.text("/metadata/annotations/meta.helm.sh~1release-name");
        let is_member = live.at("/metadata/labels/applyset.kubernetes.io~1part-of").is_string();
        assert_eq!((release, is_member), if holder == "files" { ("", true) } else { (holder, false) });
        ns.run("ordered-diff", format!("{STAGES} {}", set(&ns, "--prune")), ()).assert_exit(0);
    }
    ns.run("ordered-rollback", set(&ns, ""), ()).assert_success();
    assert_eq!((Some(ns.uid("configmap/moving")), value_of(&ns, "moving")), (uid, "one".into()));
}

#[test]
fn an_object_that_is_not_the_releases_is_refused_before_any_write() {
    let ns = cluster().namespace();
    ns.create(value("stranger", "theirs"));
    chart(&ns, "other", value("neighbour", "theirs"));
    ns.helm("install other ./other");
    for (name, cause) in
        [("stranger", "is not part of the Helm release app"), ("neighbour", "belongs to the Helm release other")]
    {
        for flags in ["", "--force-conflicts", "--preflight never"] {
            deploy(&ns, flags, config_map(name)).assert_exit(1).assert_stderr(cause);
            assert_eq!(value_of(&ns, name), "theirs");
            assert!(flags.contains("never") || name == "neighbour" || records(&ns, "app").is_empty());
        }
        ns.run("ordered-diff", format!("{APP} --read-only"), ()).assert_exit(2).assert_stderr(cause);
    }
    deploy(&ns, "--helm-arg=--take-ownership", config_map("neighbour")).assert_success();
    assert_eq!(value_of(&ns, "neighbour"), "value");
}

#[test]
fn replicas_are_left_to_a_charts_autoscaler_until_it_is_dropped() {
    let ns = cluster().namespace();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .set("spec", json!({"minReplicas": 3, "maxReplicas": 4, "scaleTargetRef": target}));
    deploy(&ns, "", [deployment("web"), autoscaler.clone()]).assert_success();
    ns.await_object("deployment/web", |web| web["spec"]["replicas"] == 3);
    deploy(&ns, "", [deployment("web"), autoscaler]).assert_result("deployment/web", "unchanged");
    assert_eq!((statuses(&ns, "app"), &ns.get("deployment/web")["spec"]["replicas"]), ("deployed".into(), &json!(3)));
    deploy(&ns, "", deployment("web")).assert_success().assert_result("deployment/web", "configured");
    assert_eq!(ns.get("deployment/web")["spec"]["replicas"], 1);
}
