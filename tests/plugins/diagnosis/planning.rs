//! Inputs whose own order is in the way.

use super::*;

fn hook(job: Value) -> Value {
    job.annotation("helm.sh/hook", "pre-install,pre-upgrade")
}

#[test]
fn a_hook_that_needs_an_account_of_the_main_phase_is_warned_of_and_fails_without_a_timeout() {
    let ns = cluster().namespace();
    let app = [hook(job("migrate")).set_in_pod("spec.serviceAccountName", "app"), service_account("app")];
    let words = "its Pods need serviceaccount/app, which does not exist yet";

    ns.run("ordered-apply", "--dry-run", &app).assert_success().assert_stderr(words);
    let run = ns.run("ordered-apply", "-o json", &app);

    run.assert_exit(1).assert_stderr("must be a pre hook too");
    assert_eq!(run.json_result("job/migrate")["reason"], "HeldBack");
    assert_message(&run, "job/migrate", words);
    ns.create(service_account("app"));
    ns.run("ordered-apply", [], &app).assert_success().assert_never_printed("its Pods need");
}

#[test]
fn a_wave_that_needs_a_key_from_a_later_wave_fails_but_one_that_gets_it_elsewhere_does_not() {
    let ns = cluster().namespace();
    ns.create(config_map("settings"));
    let variable = json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "new"}}}]);
    let later = |object: Value| object.annotation("argocd.argoproj.io/sync-wave", "1");

    let app = [deployment("web").container("env", variable), later(config_map("settings").set("data.new", "1"))];
    ns.run("ordered-apply", [], app).assert_exit(1).assert_stderr("the key new of configmap/settings");

    let _maker = ns.operator("deployments", |ns, event| {
        if event.object.name() == "api" {
            ns.try_create(secret("login"));
        }
    });
    ns.run("ordered-apply", [], [deployment("api").env_from("secret", "login"), later(secret("login"))])
        .assert_success();
}

#[test]
fn a_policys_parameter_and_what_it_judges_can_change_together() {
    let ns = cluster().namespace();
    if !has_admission_policies(&ns) {
        return;
    }
    let name = &ns.unique("limit");
    let admission = |kind, spec| object("admissionregistration.k8s.io/v1", kind, name).set("spec", spec);
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
            "resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}],
        },
        "validations": [{"expression": "object.spec.replicas <= int(params.data.max)"}],
    });
    let parameter = json!({"name": "limits", "namespace": ns.name(), "parameterNotFoundAction": "Deny"});
    let release = |max: &str, replicas: u8| {
        [
            deployment("web").set("spec.replicas", replicas),
            admission(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": name, "validationActions": ["Deny"], "paramRef": parameter}),
            ),
            admission("ValidatingAdmissionPolicy", policy.clone()),
            config_map("limits").set("data.max", max),
        ]
    };
    ns.run("ordered-apply", "--dry-run", release("1", 1))
        .assert_success()
        .assert_stderr("after configmap/limits exists");
    ns.run("ordered-apply", [], release("1", 1)).assert_success();
    let too_many =
        || deployment("probe").unset("metadata.name").set("metadata.generateName", "probe-").set("spec.replicas", 2);
    eventually(|| !ns.try_create(too_many().set("spec.paused", true)).is_success());

    ns.run("ordered-apply", "--dry-run", release("3", 2)).assert_success();
    ns.run("ordered-apply", [], release("3", 2)).assert_success().assert_result("deployment/web", "configured");
    ns.run("ordered-apply", [], release("3", 4)).assert_exit(1).assert_stderr("denied request");
}
