//! The plugins' flags and Helm's, on a chart.

use super::*;

#[test]
fn images_and_digests_are_in_the_record_so_that_going_back_restarts_nothing_more() {
    let ns = cluster().namespace();
    let templates = |level: &str| [value("env", level), deployment("web").image("web").env_from("configMap", "env")];
    let flags = |tag: &str| format!("--restart-on-change --image web=web:{tag}");
    deploy(&ns, "--image absent=a:1", templates("info")).assert_exit(2).assert_stderr("absent");
    deploy(&ns, &flags("1"), templates("info")).assert_success();
    let first = ns.get("deployment/web")["spec"]["template"].clone();
    assert_eq!(writes_of(&ns, &format!("{APP} {}", flags("1"))).1, [""; 0]);

    deploy(&ns, &flags("1"), templates("debug")).assert_success().assert_result("deployment/web", "configured");
    deploy(&ns, &flags("2"), templates("debug")).assert_success().assert_result("configmap/env", "unchanged");
    ns.helm("rollback app 1");
    assert_eq!(
        (&ns.get("deployment/web")["spec"]["template"], first.text("spec.containers.0.image")),
        (&first, "web:1")
    );
}

#[test]
fn edits_conflicts_and_immutable_fields_are_dealt_with_as_for_files() {
    let ns = cluster().namespace();
    deploy(&ns, "", [value("a", "1"), job("seed")]).assert_success();
    ns.patch("configmap/a", json!({"data": {"key": "by hand"}}));
    deploy(&ns, "", [value("a", "1"), job("seed")]).assert_success().assert_result("configmap/a", "configured");

    ns.apply_as("operator", value("a", "theirs"));
    let changed = [value("a", "1"), job("seed").image("tool:2")];
    deploy(&ns, "", &changed).assert_exit(1).assert_stderr("--force-conflicts").assert_stderr("--recreate");
    assert_eq!(statuses(&ns, "app"), "superseded deployed");
    deploy(&ns, "--recreate --helm-arg=--force-conflicts", &changed)
        .assert_success()
        .assert_result("job/seed", "recreated");
    assert_eq!(value_of(&ns, "a"), "1");
}

#[test]
fn values_are_reset_unless_helms_flag_asks_to_reuse_them() {
    let ns = cluster().namespace();
    let template = value("a", "{{ .Values.a }}/{{ .Values.b }}/{{ .Release.Revision }}");
    ns.file("app/values.yaml", "{a: default, b: default}");
    ns.file("values.yaml", "a: file");
    for (flags, expected) in [
        ("--values values.yaml", "file/default/1"),
        ("--set-string b=07 --helm-arg=--reuse-values", "file/07/2"),
        ("", "default/default/3"),
    ] {
        deploy(&ns, flags, &template).assert_success();
        assert_eq!(value_of(&ns, "a"), expected);
    }
}

#[test]
fn helms_flags_about_applying_map_to_ours() {
    let ns = cluster().absent_namespace();
    ns.file("app/crds/widget.json", ns.crd("Widget").to_string());
    let flags = "--helm-arg=--create-namespace --helm-arg=--skip-crds --helm-arg=--no-hooks --helm-arg=--atomic --helm-arg=--history-max=3 --fail-fast";
    let hook = job("hook").annotation(HOOK, "pre-install,pre-upgrade,pre-rollback");
    for image in ["web:1", "web:2"] {
        deploy(&ns, flags, [deployment("web").image(image), hook.clone()]).assert_success();
    }
    deploy(&ns, flags, [deployment("web").fate(Fate::Crash(1)), hook]).assert_exit(1).assert_stderr("and rolled back");
    assert_eq!(statuses(&ns, "app"), "superseded failed deployed");
    assert!(!ns.exists("job/hook") && !ns.exists(ns.crd("Widget")));

    for (flags, cause) in [
        ("--helm-arg=--hide-secret", "--hide-secret"),
        ("--values absent.yaml", "absent.yaml"),
        ("-f a.yaml", "--release"),
    ] {
        deploy(&ns, flags, config_map("a")).assert_exit(2).assert_stderr(cause);
    }
    ns.run("ordered-apply", "--release app", ()).assert_exit(2).assert_stderr("--chart");
}

#[test]
fn notes_follow_a_change_without_their_passwords_and_warnings_are_passed_on() {
    let ns = cluster().namespace();
    ns.create(secret("theirs").set("stringData.key", "looked-up-7"));
    let lookup = "(lookup `v1` `Secret` .Release.Namespace `theirs`).data.key | b64dec";
    ns.file("app/templates/NOTES.txt", format!("Go to {{{{ .Values.host }}}} with {{{{ .Values.adminPassword }}}}, {{{{ .Values.pin }}}} or {{{{ {lookup} }}}}"));
    chart(&ns, "app", secret("login").set("stringData.key", "{{ .Values.pin }}"));
    ns.file("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0, deprecated: true}");
    let apply = |more: &str| {
        ns.run(
            "ordered-apply",
            format!("{APP} --set host=shop.example,adminPassword=hunter22,pin=in-a-secret {more}"),
            (),
        )
    };

    apply("")
        .assert_success()
        .assert_stderr("Go to shop.example with ***, *** or ***")
        .assert_stderr("chart is deprecated");
    for more in ["", "--set a=1 -q", "--set a=2 --helm-arg=--hide-notes"] {
        apply(more).assert_success().assert_never_printed("Go to");
    }
}

#[test]
fn a_workload_that_comes_before_its_configuration_rolls_after_it() {
    let ns = cluster().namespace();
    let web = deployment("web").container("envFrom", json!([{"configMapRef": {"name": "env", "optional": true}}]));
    let templates = ["1", "2"].map(|level| {
        let all = [web.clone(), value("env", level).annotation("kubectl-lifecycle/wave", "1")];
        deploy(&ns, "--restart-on-change", all).assert_success();
        ns.get("deployment/web")["spec"]["template"].take()
    });

    assert_ne!(templates[0], templates[1]);
    assert_eq!(writes_of(&ns, &format!("{APP} --restart-on-change")).1, [""; 0]);
}
