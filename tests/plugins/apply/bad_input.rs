//! Input that must change nothing, and errors that must not be retried.

use super::*;

const GOOD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: good}\n---\n";

#[test]
fn bad_input_names_file_line_and_cause_and_changes_nothing() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let map = "apiVersion: v1\nkind: ConfigMap\n";
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let cases = [
        ("kind: [unclosed\n".into(), "app.yaml:", "invalid YAML"),
        ("apiVersion: v1\nmetadata: {name: a}\n".into(), "app.yaml:5", "kind"),
        (format!("{map}metadata: {{}}\n"), "app.yaml:", "name"),
        ("apiVersion: v1\nkind: Configmap\nmetadata: {name: a}\n".into(), "app.yaml:6", "ConfigMap"),
        ("apiVersion: nobody.example.org/v1\nkind: Gizmo\nmetadata: {name: a}\n".into(), "app.yaml:6", "Gizmo"),
        (format!("{map}metadata: {{name: good}}\ndata: {{a: b}}\n"), "app.yaml:5", "twice"),
        (
            "apiVersion: networking.k8s.io/v1beta1\nkind: Ingress\nmetadata: {name: a}\n".into(),
            "app.yaml:5",
            "serves networking.k8s.io/v1\n",
        ),
        (
            format!("{map}metadata:\n  name: a\n  annotations:\n    kapp.k14s.io/exists: ''\n"),
            "app.yaml:10",
            "kapp.k14s.io/exists",
        ),
        (
            "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  pin: 7391\n".into(),
            "app.yaml:9",
            "quotes",
        ),
        (format!("{map}metadata: {{name: a/b}}\n"), "app.yaml:7", "name"),
        (format!("a: {}{}\n", "[".repeat(5000), "]".repeat(5000)), "app.yaml:5", "nest"),
        (format!("a0: &a0 lol\n{laughs}"), "app.yaml:", "alias"),
    ];
    for (text, place, cause) in cases {
        ns.file("app.yaml", format!("{GOOD}{text}"));
        let run = ns.command(APPLY).args("-f app.yaml").kubeconfig(proxy.kubeconfig()).run();
        run.assert_exit(2).assert_stderr(place).assert_stderr(cause).assert_never_printed("pin: 7391");
        assert_eq!(run.stdout, "");
    }
    assert_no_writes(&proxy);
}

#[test]
fn empty_input_is_an_error_unless_allowed() {
    let ns = cluster().namespace();
    for text in ["", "# only a comment\n---\n", "apiVersion: v1\nkind: List\nitems: []\n"] {
        ns.run(APPLY, "", text).assert_exit(2);
        ns.command(APPLY).stdin(text).run().assert_exit(2);
        ns.run(APPLY, "--allow-empty", text).assert_success();
    }
}

#[test]
fn bad_usage_exits_2() {
    let ns = cluster().namespace();
    for flag in
        ["--timeout=0", "--timeout=soon", "--namespace=", "--selector=", "--context=", "--concurrency=0", "-oxml"]
    {
        ns.run(APPLY, [flag], config_map("a")).assert_exit(2);
    }
    ns.run(APPLY, "-f missing.yaml", ()).assert_exit(2).assert_stderr("missing.yaml");
    ns.command(APPLY).stdin("configmap/a created\n").run().assert_exit(2);
    assert!(!ns.exists("configmap/a"));
}

#[test]
fn the_same_object_twice_with_the_same_content_is_applied_once() {
    let ns = cluster().namespace();
    apply(&ns, [config_map("a"), config_map("a").in_namespace(ns.name())]).assert_result("configmap/a", "created");
}

#[test]
fn the_manifests_own_faults_are_refused_and_never_retried() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let faulty = [
        deployment("misspelt").set("spec.replica", 2),
        config_map("metadata").set("metadata.lables.a", "b"),
        deployment("wrong-type").set("spec.replicas", "two"),
        deployment("quantity").container("resources.limits.memory", "lots"),
        object("v1", "Secret", "base64").set("data.key", "hunter2!"),
        config_map("large").set("data.key", "x".repeat(1_100_000)),
        ns.custom("Blob", "for-etcd").set("spec.data", "x".repeat(1_700_000)),
        ns.custom("Blob", "for-grpc").set("spec.data", "x".repeat(2_400_000)),
        ns.custom("Blob", "for-the-server").set("spec.data", "x".repeat(3_300_000)),
    ];
    apply(&ns, [plain_crd(&ns, "Blob"), ns.custom("Blob", "small")]);

    let run = ns.command(APPLY).args(TIMEOUT).manifests(&faulty[..8]).kubeconfig(proxy.kubeconfig()).run();

    run.assert_exit(1).assert_stderr("spec.replica").assert_stderr("lables").assert_never_printed("hunter2");
    assert_eq!((run.count("failed"), proxy.count(Request::is_write)), (8, 8));
    ns.run(APPLY, TIMEOUT, &faulty[8]).assert_exit(1).assert_never_printed("timed out");
    assert!(faulty.iter().all(|manifest| !ns.exists(manifest)));
}

#[test]
fn a_refusal_points_at_the_field_and_skips_only_what_needs_the_object() {
    let ns = cluster().namespace();
    ns.file("settings.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndta:\n  a: b\n");
    let rest = [deployment("web").env_from("configMap", "settings"), config_map("other")];

    let run = ns.run(APPLY, "-f settings.yaml", rest);

    run.assert_exit(1).assert_stderr("settings.yaml:5").assert_result("configmap/settings", "failed");
    run.assert_result("deployment/web", "skipped").assert_result("configmap/other", "created");
    assert!(!ns.exists("deployment/web"));
}

#[test]
fn a_missing_namespace_stops_the_run_before_any_write_unless_it_may_be_created() {
    let (ns, absent) = (cluster().namespace(), cluster().absent_namespace());
    let manifests = [config_map("here"), pod("there").in_namespace(absent.name())];

    ns.run(APPLY, "", &manifests).assert_exit(1).assert_stderr("--create-namespace");
    assert!(!ns.exists("configmap/here"));

    let run = ns.run(APPLY, [TIMEOUT, "--create-namespace"], &manifests);
    run.assert_success().assert_result(namespace(absent.name()), "created").assert_result("pod/there", "created");
}

#[test]
fn a_byte_that_is_no_utf_8_is_refused_in_a_value_and_harmless_in_a_comment() {
    let ns = cluster().namespace();
    let start = b"# caf\xe9\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    for (rest, line) in [(&b"data:\n  city: Z\xfcrich\n"[..], 6), (b"data:\n  text: |\n    in\n    Z\xfcrich\n", 8)] {
        ns.file("app.yaml", [start, rest].concat());
        ns.run(APPLY, "-f app.yaml", ())
            .assert_exit(2)
            .assert_stderr(&format!("app.yaml:{line}: "))
            .assert_stderr("UTF-8");
    }
    ns.file("app.yaml", start);
    ns.run(APPLY, "-f app.yaml", ()).assert_success().assert_result("configmap/a", "created");
}
