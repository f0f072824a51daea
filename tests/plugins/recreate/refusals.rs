//! A refusal that is not about an immutable field deletes nothing, and neither does a replacement that would fail.

use super::*;

#[test]
fn a_replacement_with_a_fault_of_its_own_deletes_nothing() {
    let ns = cluster().namespace();
    install(&ns, &[job("migrate"), frozen("big", "old")]);

    for args in ["", "--always"] {
        assert_refuses(&ns, args, changed_job("migrate").set("spec.backofLimit", 1), "backofLimit");
        assert_refuses(&ns, args, changed_job("migrate").label("bad", "no spaces"), "no spaces");
        assert_refuses(&ns, args, changed_job("migrate").set_in_pod("spec.restartPolicy", "Always"), "restartPolicy");
    }
    assert_refuses(&ns, "", job("migrate").label("bad", "field is immutable"), "metadata.labels");
    assert_refuses(&ns, "", frozen("big", "new").set("metadata.finalizers", vec![HOLD; 90_000]), "too large");
}

#[test]
fn a_service_that_could_not_be_created_deletes_nothing() {
    let ns = cluster().namespace();
    let open = || service("web").set("spec.type", "NodePort");
    install(&ns, &[open(), service("other")]);
    let (own_port, taken) = (ns.get("service/web").at("spec.ports.0.nodePort").clone(), ns.get("service/other"));

    assert_refuses(&ns, "", open().set("spec.clusterIP", taken.text("spec.clusterIP")), "already allocated");
    assert_refuses(&ns, "", open().set("spec.clusterIP", "192.0.2.1"), "192.0.2.1");
    assert_refuses(&ns, "--always", open().set("spec.ports.0.nodePort", 80), "range");
    assert_refuses(
        &ns,
        "--always",
        open().set("spec.ports.0.nodePort", own_port).label("bad", "no spaces"),
        "no spaces",
    );
}

#[test]
fn a_missing_right_deletes_nothing() {
    let ns = cluster().namespace();
    install(&ns, &[frozen("settings", "old")]);
    for (name, verbs) in
        [("no-create", "patch,update,delete"), ("no-delete", "patch,create"), ("no-patch", "create,delete")]
    {
        let user = ns.account(name, &[rule(&format!("get,list,watch,{verbs}"), "configmaps")], &[]);
        let run = assert_spares(&ns, ns.command("recreate").kubeconfig(user), &[frozen("settings", "new")]);
        run.assert_exit(1).assert_stderr("forbidden");
    }
}

#[test]
fn a_conflict_or_a_clash_with_another_managers_field_is_no_reason() {
    let ns = cluster().namespace();
    ns.apply_as("operator", frozen("theirs", "old"));
    assert_refuses(&ns, "", frozen("theirs", "new"), "operator");

    let probed = |handler: Value| deployment("web").set("spec.replicas", 0).container("readinessProbe", handler);
    ns.apply_as("operator", probed(json!({"tcpSocket": {"port": 80}})));
    assert_refuses(&ns, "", probed(json!({"httpGet": {"port": 80}})), "readinessProbe");
}

#[test]
fn leftovers_of_our_own_and_a_stale_uid_are_updated_in_place() {
    let ns = cluster().namespace();
    let idle = |name| deployment(name).set("spec.replicas", 0);
    let variable = |source: Value| idle("env").container("env", json!([source.set("name", "A")]));
    let old = [
        idle("strategy"),
        idle("probe").container("readinessProbe.tcpSocket.port", 80),
        variable(json!({"value": "1"})),
        service("port"),
        config_map("stale"),
    ];
    ns.run("apply", [], &old).assert_success();
    let new = [
        idle("strategy").set("spec.strategy.type", "Recreate"),
        idle("probe").container("readinessProbe.httpGet.port", 80),
        variable(json!({"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})),
        service("port").set("spec.ports.0.port", 81),
        config_map("stale").set("data.key", "new").set("metadata.uid", "00000000-0000-0000-0000-000000000000"),
    ];

    let run = assert_spares(&ns, ns.command("recreate"), &new);

    assert_eq!(run.assert_success().count("configured"), new.len());
}

#[test]
fn a_webhooks_freeze_violation_or_outage_is_no_reason() {
    let ns = cluster().namespace();
    install(&ns, &[config_map("plain"), frozen("sealed", "old"), frozen("policed", "old")]);
    let policy = guard(&ns, &config_map("plain"), ("", "configmaps"), |request| match request.text("name") {
        "policed" if request.at("object.data.key") == "forbidden" => Err("that value is against policy".into()),
        "plain" | "sealed" if request["operation"] == "UPDATE" => {
            Err("nothing may be changed: it cannot be changed today".into())
        }
        _ => Ok(()),
    });

    assert_refuses(&ns, "", config_map("plain").set("data.key", "new"), "today");
    assert_refuses(&ns, "", frozen("sealed", "new"), "today");
    assert_refuses(&ns, "", frozen("policed", "forbidden"), "against policy");

    drop(policy);
    ns.delete("service/policy");
    await_refusal(&ns, &config_map("plain"), "failed calling webhook");
    let run = assert_spares(&ns, ns.command("recreate").args("--timeout 2s"), &[frozen("policed", "new")]);
    assert_ne!(run.assert_stderr("failed calling webhook").code, 0);
}

#[test]
fn an_admission_policys_freeze_is_no_reason() {
    let ns = cluster().namespace();
    if !has_admission_policies(&ns) {
        return;
    }
    install(&ns, &[config_map("plain"), frozen("sealed", "old")]);
    let named = |kind| object("admissionregistration.k8s.io/v1", kind, &ns.unique("freeze"));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]});
    ns.create(
        named("ValidatingAdmissionPolicy")
            .push("spec.matchConstraints.resourceRules", rule)
            .push("spec.validations", json!({"expression": "false", "message": "this field is immutable today"})),
    );
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}}});
    let binding = json!({"policyName": ns.unique("freeze"), "validationActions": ["Deny"], "matchResources": here});
    ns.create(named("ValidatingAdmissionPolicyBinding").set("spec", binding));
    await_refusal(&ns, &config_map("plain"), "today");

    assert_refuses(&ns, "", config_map("plain").set("data.key", "new"), "today");
    assert_refuses(&ns, "", frozen("sealed", "new"), "today");
}

#[test]
fn one_invalid_object_and_nothing_in_the_bundle_is_deleted() {
    let ns = cluster().namespace();
    install(&ns, &[job("migrate"), frozen("settings", "old")]);
    let invalid = [
        config_map("first").label("bad", "no spaces"),
        deployment("user").env_from("configMap", "settings").set("spec.replicas", -1),
        config_map("late").annotation("kubectl-lifecycle/wave", "5").set("dta.key", "typo"),
    ];
    for invalid in invalid {
        let bundle = [changed_job("migrate"), frozen("settings", "new"), invalid.clone()];
        let run = assert_spares(&ns, ns.command("recreate"), &bundle);
        run.assert_exit(1).assert_result(&invalid, "failed").assert_result("job/migrate", "skipped");
        assert_eq!(run.stderr.matches("nothing is deleted").count(), 1);
    }
    let with_new_kind = [changed_job("migrate"), ns.crd("Widget"), ns.custom("Widget", "a").set("spce.size", 1)];
    assert_spares(&ns, ns.command("recreate"), &with_new_kind).assert_exit(1).assert_result("widget/a", "failed");
}
