use super::*;

#[test]
fn one_quota_is_one_cause_for_every_kind_of_workload() {
    let ns = cluster().namespace();
    ns.create(resource_quota("small", json!({"pods": "0"})));
    ns.await_object("resourcequota/small", |quota| quota.at("status.used").is_object());
    for workload in [deployment("web"), stateful_set("db"), daemon_set("agent"), job("migrate")] {
        ns.create(workload);
    }

    let all = ["deployment/web", "statefulset/db", "daemonset/agent", "job/migrate"];
    let run = await_reasons(&ns, &all.map(|target| (target, "QuotaExceeded")));

    run.assert_stderr(&format!(
        "4 objects are not ready: Pods cannot be created: the quota small in namespace {ns} has no room for more pods"
    ));
    run.assert_stderr("next: kubectl describe quota small");
}

#[test]
fn pod_security_and_a_missing_service_account_are_named() {
    let ns = cluster().namespace();
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    ns.patch(format!("namespace/{ns}"), json!({"metadata": {"labels": labels}}));
    let privileged = |object: Value| object.container("securityContext.privileged", true);
    eventually(|| !ns.try_create(privileged(pod("").set("metadata.generateName", "try-"))).is_success());
    ns.create(privileged(deployment("root")));
    ns.create(stateful_set("db").set_in_pod("spec.serviceAccountName", "robot"));

    let run = await_reasons(
        &ns,
        &[("deployment/root", "PodSecurityViolation"), ("statefulset/db", "ServiceAccountNotFound")],
    );

    assert_message(&run, "deployment/root", "securityContext.privileged=true");
    assert_message(&run, "statefulset/db", "the ServiceAccount robot does not exist");
}

#[test]
fn a_webhook_that_denies_pods_is_quoted() {
    let ns = cluster().namespace();
    let _backend = ns.serve_webhook("policy", |_| Err("images must be signed".into()));
    ns.create(service("policy"));
    ns.create(ns.validating_webhook("policy", "", "pods"));
    eventually(|| !ns.try_create(pod("").set("metadata.generateName", "try-")).is_success());
    ns.create(deployment("web"));

    let run = await_reasons(&ns, &[("deployment/web", "WebhookDenied")]);

    assert_message(&run, "deployment/web", "denied the request: images must be signed");
}

#[test]
fn a_webhook_that_does_not_answer_is_followed_to_its_service() {
    let ns = cluster().namespace();
    let _backend = ns.serve_webhook("policy", |_| Ok(())).only_while_ready();
    ns.create(service("policy"));
    ns.create(ns.validating_webhook("policy", "", "pods"));
    eventually(|| !ns.try_create(pod("").set("metadata.generateName", "try-")).is_success());
    ns.create(deployment("web"));
    let cause = "the selector app=policy of the Service policy matches no Pod";

    let write = ns.spawn("ordered-apply", [], pod("direct"));

    assert_message(&await_reasons(&ns, &[("deployment/web", "WebhookUnavailable")]), "deployment/web", cause);
    write.await_stderr(cause);
}

#[test]
fn a_controller_that_may_not_delete_its_old_pods_says_so() {
    let ns = cluster().namespace();
    if !has_admission_policies(&ns) {
        return;
    }
    let (name, workloads) = (&ns.unique("keep"), [deployment("web"), stateful_set("db")]);
    ns.run("ordered-apply", [], &workloads).assert_success();
    let admission = |kind, spec| object("admissionregistration.k8s.io/v1", kind, name).set("spec", spec);
    let scope = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}],
    });
    let policy = json!({"matchConstraints": scope, "validations": [{"expression": "false", "message": "Pods stay"}]});
    ns.create(admission("ValidatingAdmissionPolicy", policy));
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let binding = ns.create(admission("ValidatingAdmissionPolicyBinding", binding));
    let probe = Request::new("DELETE", &format!("{}?dryRun=All", ns.path("pod/db-0")));
    eventually(|| !ns.cluster().send(&probe).is_success());

    workloads.iter().for_each(|workload| drop(ns.patch(workload, json!({"spec": {"replicas": 0}}))));

    let run = await_reasons(&ns, &[("deployment/web", "FailedDelete"), ("statefulset/db", "FailedDelete")]);
    workloads.iter().for_each(|workload| assert_message(&run, &workload.target(), "Pods stay"));
    ns.delete(&binding);
}
