//! What controllers and platforms add to our objects is no conflict and no drift.

use super::*;

fn write_as(ns: &Namespace, manager: &str, target: impl Target, patch: Value) {
    let request = Request::new("PATCH", &format!("{}?fieldManager={manager}", ns.path(target)));
    assert!(ns.cluster().send(&request.with_body("application/merge-patch+json", &patch)).is_success());
}

/// Neither a review nor an apply, with force or without, finds anything to do.
#[track_caller]
fn assert_settled(ns: &Namespace, manifest: &Value) {
    let content = || ns.get(manifest).set("metadata", 0).set("status", 0);
    let before = content();
    for flags in ["", "--read-only"] {
        ns.run("ordered-diff", flags, manifest).assert_exit(0);
    }
    for flags in ["", "--force-conflicts"] {
        ns.run(APPLY, flags, manifest).assert_success().assert_result(manifest, "unchanged");
    }
    assert_eq!(content(), before);
}

fn account(secrets: &[&str]) -> Value {
    service_account("app").set("imagePullSecrets", secrets.iter().map(|name| json!({"name": name})).collect::<Value>())
}

#[test]
fn an_item_that_a_platform_adds_to_a_list_stays_until_our_list_changes() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", account(&["a", "b"])).assert_success();
    write_as(&ns, "platform", "serviceaccount/app", account(&["a", "b", "theirs"]));

    ns.run(APPLY, "", account(&["a"])).assert_exit(1).assert_stderr("conflict");
    assert_settled(&ns, &account(&["a", "b"]));
    ns.run(APPLY, "", account(&["a", "b"]).label("other", "change")).assert_result("serviceaccount/app", "configured");
    assert_eq!(ns.get("serviceaccount/app").items("imagePullSecrets").len(), 3);

    ns.run(APPLY, "--force-conflicts", account(&["a"])).assert_success();
    assert_eq!(ns.get("serviceaccount/app")["imagePullSecrets"], json!([{"name": "a"}]));
}

#[test]
fn the_same_holds_for_an_object_that_was_applied_without_a_digest_of_its_lists() {
    let ns = cluster().namespace();
    ns.apply_as("kubectl", account(&["a", "b"]));
    assert_settled(&ns, &account(&["a", "b"]));
    write_as(&ns, "platform", "serviceaccount/app", account(&["a", "b", "theirs"]));
    ns.run(APPLY, "", account(&["a"])).assert_exit(1).assert_stderr("conflict");
}

#[test]
fn a_term_that_is_added_to_a_webhooks_selector_during_the_run_is_no_failure() {
    let ns = cluster().namespace();
    let term = |key: &str| json!({"key": key, "operator": "DoesNotExist"});
    let with = |terms: Value| {
        let webhook = ns.validating_webhook("absent", &ns.group(), "widgets");
        webhook.set("webhooks.0.namespaceSelector", json!({"matchExpressions": terms}))
    };
    let ours = with(json!([term("ours")]));
    let start = ns.hold(Step::Start, "");
    let run = ns.spawn(APPLY, "", [ours.clone(), deployment("web")]);
    let live = ns.await_object(&ours, |_| true).push("webhooks.0.namespaceSelector.matchExpressions", term("theirs"));
    write_as(&ns, "enforcer", &ours, json!({"webhooks": live["webhooks"]}));
    start.release();

    run.finish().assert_success();
    assert_settled(&ns, &ours);
}

#[test]
fn an_empty_value_yields_to_whoever_filled_it() {
    let ns = cluster().namespace();
    for manager in ["rotator", "kubectl-patch", "kubectl-client-side-apply"] {
        let placeholder = object("v1", "Secret", manager).set("data", json!({"key": ""}));
        ns.run(APPLY, "", &placeholder).assert_success();
        write_as(&ns, manager, &placeholder, json!({"data": {"key": "a2V5"}}));

        assert_settled(&ns, &placeholder);
    }
}

#[test]
fn a_filled_value_is_no_change_of_configuration() {
    let ns = cluster().namespace();
    let placeholder = |name: &str| object("v1", "Secret", name).set("data", json!({"key": ""}));
    let web = deployment("web").env_from("secret", "plain").mount("secret", "versioned");
    let release = [placeholder("plain"), placeholder("versioned").annotation("kapp.k14s.io/versioned", ""), web];
    ns.run(APPLY, "--restart-on-change", &release).assert_success();
    for target in ["secret/plain", "secret/versioned-ver-1"] {
        write_as(&ns, "rotator", target, json!({"data": {"key": "a2V5"}}));
    }

    assert_eq!(ns.run(APPLY, "--restart-on-change", &release).assert_success().count("unchanged"), 3);
}

#[test]
fn a_value_is_not_theirs_if_we_never_sent_it_empty_or_sent_it_ourselves() {
    let ns = cluster().namespace();
    ns.apply_as("console", config_map("theirs").set("data", json!({"a": "1"})));
    let [blue, plain] = ["web-blue", "web"].map(|app| service("web").set("spec.selector", json!({"app": app})));
    ns.run(APPLY, "", blue).assert_success();
    write_as(&ns, "rollouts", "service/web", json!({"spec": {"selector": {"hash": "1"}}}));

    for manifest in [config_map("theirs").set("data", json!({"a": ""})), plain] {
        ns.run(APPLY, "", manifest).assert_exit(1).assert_stderr("conflict");
    }
}

#[test]
fn an_empty_value_that_the_server_fills_in_is_no_change() {
    let ns = cluster().namespace();
    let binding = role_binding("reader", "view", "default").set("roleRef.apiGroup", "");
    ns.create(role("view", &[]));
    ns.run(APPLY, "", &binding).assert_success();

    assert_settled(&ns, &binding);
}

#[test]
fn a_controller_may_steer_a_services_selector() {
    let ns = cluster().namespace();
    ns.run(APPLY, "", service("web")).assert_success();
    let selector = service("web").at("spec.selector").as_object().unwrap().clone();
    let steered: Value = selector.keys().map(|key| (key.clone(), json!("web-primary"))).collect();
    write_as(&ns, "flagger", "service/web", json!({"spec": {"selector": steered}}));

    assert_settled(&ns, &service("web"));
}

#[test]
fn a_workload_that_keda_has_put_to_sleep_stays_asleep() {
    let ns = cluster().namespace();
    let web = deployment("web").set("spec.replicas", 1);
    ns.run(APPLY, "", &web).assert_success();
    let owner = json!({"apiVersion": "keda.example.test/v1", "kind": "ScaledObject", "name": "web", "uid": "1", "controller": true});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "keda-web");
    ns.create(
        autoscaler
            .set("spec", json!({"maxReplicas": 9, "scaleTargetRef": target}))
            .set("metadata.ownerReferences", json!([owner])),
    );
    ns.kubectl(
        r#"patch deployment/web --subresource scale --field-manager keda --type merge -p {"spec":{"replicas":0}}"#,
    );

    assert_settled(&ns, &web);
}

#[test]
fn a_request_beside_the_spec_may_be_taken_off_once_it_is_carried_out() {
    let ns = cluster().namespace();
    let crd =
        ns.crd("Widget").set("spec.versions.0.schema.openAPIV3Schema.properties.operation", json!({"type": "string"}));
    let widget =
        ns.custom("Widget", "w").set("operation", "sync").annotation("kubectl-lifecycle/ready-when", "condition=Done");
    ns.run(APPLY, "", crd).assert_success();

    let run = ns.spawn(APPLY, "", &widget);
    ns.await_object(&widget, |_| true);
    write_as(&ns, "argocd-application-controller", &widget, json!({"operation": null}));
    ns.set_status(&widget, json!({"conditions": [{"type": "Done", "status": "True"}]}));

    run.finish().assert_success();
}
