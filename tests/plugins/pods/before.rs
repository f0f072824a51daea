//! What is refused before the first write, and what must still go in.

use super::{APPLY, await_refusal_of_pods, enforce_restricted, live_image, web};
use crate::support::*;

fn is_trial(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/pods")
}

#[test]
fn a_template_that_pod_security_refuses_stops_the_run_and_the_old_pod_serves_on() {
    let ns = cluster().namespace();
    let app = |tag| [web(tag).set("spec.strategy.type", "Recreate"), config_map("a").set("data.key", tag.to_string())];
    ns.run(APPLY, "", app(1)).assert_success();
    enforce_restricted(&ns);

    let run = ns.run(APPLY, "-o json", app(2));
    assert_eq!(run.assert_exit(1).json_result("deployment/web")["reason"], "PodSecurityViolation");
    ns.run(APPLY, "--dry-run", app(2)).assert_exit(1).assert_stderr("its Pods would be refused");
    ns.run("ordered-diff", "", app(2)).assert_exit(2).assert_stderr("its Pods would be refused");
    ns.run("recreate", "deploy/web", ()).assert_exit(1).assert_stderr("its Pods would be refused");
    assert_eq!((live_image(&ns), ns.get("configmap/a").text("data.key")), ("web:1".into(), "1"));
    assert_eq!(ns.get("deployment/web")["status"]["readyReplicas"], 1);
    ns.run(APPLY, "", app(1)).assert_success();

    // The run itself lifts the level.
    let relaxed = namespace(ns.name()).label("pod-security.kubernetes.io/enforce", "baseline");
    ns.run(APPLY, "", [relaxed, app(2)[0].clone()]).assert_success();
}

#[test]
fn what_makes_no_pod_now_only_gets_a_warning() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", config_map("a")).assert_success();
    enforce_restricted(&ns);
    let input = [config_map("a").set("data.key", "2"), cron_job("report"), web(1).set("spec.replicas", 0)];
    ns.run(APPLY, "", input).assert_success().assert_stderr("until its schedule").assert_stderr("no replicas for now");
}

#[test]
fn a_limit_range_and_a_quota_without_room_to_surge_refuse() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", web(1)).assert_success();
    ns.create(resource_quota("tight", json!({"pods": "1"})));
    await_refusal_of_pods(&ns, "exceeded quota");
    ns.run(APPLY, "", web(2)).assert_exit(1).assert_stderr("maxUnavailable");
    assert_eq!(live_image(&ns), "web:1");
    ns.run(APPLY, "", [web(2), resource_quota("tight", json!({"pods": "2"}))]).assert_success();

    let limits = json!([{"type": "Container", "max": {"memory": "64Mi"}}]);
    ns.create(object("v1", "LimitRange", "small").set("spec.limits", limits));
    let greedy = web(3).container("resources.limits.memory", "1Gi");
    eventually(|| ns.run(APPLY, "--dry-run", &greedy).stderr.contains("maximum memory usage"));
    ns.run(APPLY, "", &greedy).assert_exit(1);
    assert_eq!(live_image(&ns), "web:2");
}

#[test]
fn a_policy_that_tells_us_from_the_controller_stops_nothing() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", web(1)).assert_success();
    ns.create(service("guard"));
    let _guard = ns.serve_webhook("guard", |request| match request["dryRun"] == true {
        true => Err("only controllers create Pods".into()),
        false => Ok(()),
    });
    let webhook =
        ns.create(ns.validating_webhook("guard", "", "pods").set("webhooks.0.rules.0.operations", json!(["CREATE"])));
    await_refusal_of_pods(&ns, "only controllers");
    ns.run(APPLY, "", web(2)).assert_success().assert_stderr("may deny its controller too");
    ns.delete(webhook);
}

#[test]
fn without_the_right_to_create_pods_the_release_goes_in_and_a_dry_run_says_so() {
    let ns = cluster().namespace();
    let deployer = ns.account("deployer", &[rule("*", "deployments"), rule("get,list,watch", "pods")], &[]);
    let apply = |flags: &str, tag| ns.command(APPLY).args(flags).manifests(web(tag)).kubeconfig(&deployer).run();
    apply("", 1).assert_success();
    apply("--dry-run", 2).assert_success().assert_stderr("are not validated, as you may not create Pods");
    apply("", 2).assert_success().assert_never_printed("not validated");
}

#[test]
fn only_a_changed_template_costs_a_pod_and_what_the_run_creates_counts_as_there() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let trials = |input: Vec<Value>| {
        let run = ns.command(APPLY).manifests(input).kubeconfig(proxy.kubeconfig()).run();
        run.assert_success().assert_never_printed("warning");
        let sent = Vec::from_iter(proxy.take_requests().into_iter().filter(is_trial));
        assert!(sent.iter().all(Request::is_dry_run));
        sent.len()
    };
    let db = |tag: &str| stateful_set_with_claim("db").image(tag);
    assert_eq!(trials(vec![web(1), db("db:1")]), 0);
    assert_eq!(trials(vec![web(1), db("db:1")]), 0);
    assert_eq!(trials(vec![web(1).set("spec.replicas", 2), db("db:2")]), 1);
    let with_needs = web(2).set_in_pod("spec.serviceAccountName", "web").env_from("secret", "login");
    assert_eq!(trials(vec![with_needs, service_account("web"), secret("login")]), 2);
}

#[test]
fn a_key_that_the_inputs_own_secret_lacks_is_found_by_reading() {
    let ns = cluster().namespace();
    let app = |key: &str| {
        [
            secret("db"),
            web(1).container("env", json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}])),
        ]
    };
    ns.run(APPLY, "", app("kye")).assert_exit(1).assert_stderr("secret/db has no key kye (it has key)");
    assert!(!ns.exists("secret/db"));
    ns.run(APPLY, "", app("key")).assert_success();
    ns.run("ordered-diff", "--read-only", app("kye"))
        .assert_exit(2)
        .assert_stderr("no key kye")
        .assert_never_printed("hunter2");
    ns.run(APPLY, "", app("kye")).assert_exit(1);
    assert_eq!(ns.get("deployment/web")["metadata"]["generation"], 1);

    let run = ns.spawn(APPLY, "", web(2).env_from("secret", "later"));
    run.await_stderr("cannot start until secret/later exists");
    ns.create(secret("later"));
    run.finish().assert_success();
}

#[test]
fn a_service_that_has_endpoints_may_not_be_left_without() {
    let ns = cluster().namespace();
    let tiered = |tier: &str| web(1).set_in_pod("metadata.labels.tier", tier);
    let selecting = |tier: &str| service("web").set("spec.selector.tier", tier);
    ns.run(APPLY, "", [tiered("front"), selecting("front")]).assert_success();
    let run = ns.run(APPLY, "-o json", [tiered("front"), selecting("fornt")]);
    assert_eq!(run.assert_exit(1).json_result("service/web")["reason"], "SelectorMatchesNoPod");
    ns.run(APPLY, "", tiered("back")).assert_exit(1).assert_stderr("service/web has endpoints now");
    assert!(ns.has_ready_endpoint("web"));
    ns.run(APPLY, "", [tiered("back"), selecting("back")]).assert_success();
    ns.run(APPLY, "--preflight never", [tiered("back"), selecting("closed")]).assert_success();
}

#[test]
fn an_immutable_config_map_is_replaced_only_if_the_new_content_would_reach_the_pods() {
    let ns = cluster().namespace();
    let app = |value: &str, strategy: &str| {
        let user = web(1).env_from("configMap", "conf").set("spec.strategy.type", strategy);
        [config_map("conf").set("immutable", true).set("data.key", value), user]
    };
    let flags = "--recreate --restart-on-change";
    ns.run(APPLY, flags, app("old", "Recreate")).assert_success();
    ns.run(APPLY, flags, app("new", "RollingUpdate")).assert_exit(1).assert_stderr("kapp.k14s.io/versioned");
    assert_eq!(ns.get("configmap/conf").text("data.key"), "old");
    ns.run(APPLY, flags, app("new", "Recreate")).assert_success().assert_result("configmap/conf", "recreated");
}

#[test]
fn a_selector_may_use_what_a_controller_or_an_operator_adds_to_the_pods() {
    for (key, value) in [("statefulset.kubernetes.io/pod-name", "db-0"), ("role", "primary")] {
        let ns = cluster().namespace();
        ns.run(APPLY, "", [stateful_set("db"), service("db")]).assert_success();
        ns.patch("pod/db-0", json!({"metadata": {"labels": {"role": "primary"}}}));
        let narrowed = service("db").set("spec.selector", json!({"app": "db", key: value}));
        ns.run(APPLY, "--dry-run", [stateful_set("db").image("db:2"), narrowed]).assert_success();
    }
}

#[test]
fn a_new_account_does_not_take_the_pods_class_out_of_the_trial() {
    let ns = cluster().namespace();
    let class = ns.create(priority_class(&ns.unique("usual"), 5));
    let classed = |tag| web(tag).set_in_pod("spec.priorityClassName", class.name());
    ns.run(APPLY, "", classed(1)).assert_success();
    let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "DoesNotExist"}]});
    ns.create(resource_quota("classless", json!({"pods": "0"})).set("spec.scopeSelector", scope));
    await_refusal_of_pods(&ns, "exceeded quota");
    ns.run(APPLY, "", [classed(2).set_in_pod("spec.serviceAccountName", "web"), service_account("web")])
        .assert_success();
}

#[test]
fn a_test_that_could_never_start_is_refused_before_the_release() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", config_map("a")).assert_success();
    enforce_restricted(&ns);
    for test in [job("smoke"), pod("smoke").set("spec.restartPolicy", "Never")] {
        let input = [config_map("a").set("data.key", "2"), test.annotation("helm.sh/hook", "test")];
        ns.run(APPLY, "--test", input).assert_exit(1).assert_stderr("its Pods would be refused");
        assert_eq!(ns.get("configmap/a").text("data.key"), "value");
    }
}
