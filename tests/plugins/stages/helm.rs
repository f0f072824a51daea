//! Helm stages.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_release_takes_values_and_works_with_helms_own_commands() {
    let ns = cluster().absent_namespace();
    let template = config_map("db").set("data", json!({"a": "{{ .Values.a }}", "b": "{{ .Values.nested.b }}"}));
    let stage = chart(&ns, "db", template).set("helm.values", json!(["values.yaml"]));
    ns.file("values.yaml", "a: file\nnested: {b: file}");
    let apply = |value: &str, flags: &str| {
        write_stages(&ns, json!([stage.clone().set("helm.set", json!({"nested.b": value}))]));
        run(&ns, "ordered-apply", flags)
    };
    let data = || ns.get("configmap/db")["data"].clone();

    apply("", "").assert_exit(1).assert_stderr("--create-namespace");
    apply("$(id), `id`; x", "--create-namespace").assert_success().assert_result("configmap/db", "created");
    apply("second", "").assert_success();
    apply("third", "--dry-run").assert_success().assert_stderr("would record revision 3");
    assert_eq!((releases(&ns), data()), (vec!["db 2 deployed".into()], json!({"a": "file", "b": "second"})));

    ns.helm("rollback db 1");
    assert_eq!(data().text("b"), "$(id), `id`; x");
}

#[test]
fn a_later_stage_can_use_a_kind_from_a_charts_crds_directory() {
    let ns = cluster().namespace();
    ns.file("kinds/crds/widget.json", ns.crd("Widget").to_string());
    let widget = ns.custom("Widget", "a").annotation("kubectl-lifecycle/ready-when", "exists");
    write_stages(&ns, json!([chart(&ns, "kinds", config_map("a")), files(&ns, "widgets", widget)]));

    for flags in ["--dry-run", ""] {
        run(&ns, "ordered-apply", flags).assert_success().assert_result("widget/a", "created");
    }
    run(&ns, "ordered-delete", "").assert_success().assert_result("widget/a", "deleted");
}

#[test]
fn helm_gets_our_identity_but_no_token_on_its_command_line() {
    let ns = cluster().namespace();
    write_stages(&ns, json!([chart(&ns, "db", config_map("db")).set("helm.set.password", "hunter2")]));
    let spy =
        ns.file("bin/helm", format!("#!/bin/sh\necho \"$@\" >>arguments\nexec '{}' \"$@\"\n", tool("helm").display()));
    std::fs::set_permissions(spy, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", ns.directory().display(), ns.cluster().search_path().display());
    ns.account("deployer", &[rule("*", "*")], &[]);
    ns.account("reader", &[rule("get,list,watch", "*")], &[]);
    let apply = |flags: String| ns.command("ordered-apply").args(STAGES).args(flags).env("PATH", &path).run();

    apply(format!("--as system:serviceaccount:{}:reader", ns.name())).assert_exit(1).assert_stderr("forbidden");

    let token = ns.kubectl("create token deployer");
    let proxy = ns.recording_proxy();
    let flags = format!("--kubeconfig {} --token {token} --timeout 100s", proxy.kubeconfig().display());
    apply(flags).assert_success().assert_never_printed(token.trim());

    assert!(proxy.count(|it| it.is_write() && it.path.ends_with("/secrets")) > 0);
    let arguments = std::fs::read_to_string(ns.directory().join("arguments")).unwrap();
    assert!(!arguments.contains(token.trim()) && !arguments.contains("hunter2"));
}

#[test]
fn a_hook_that_outlasts_the_deadline_is_a_timeout_and_leaves_no_pending_release() {
    let ns = cluster().namespace();
    let _hook = ns.hold(Step::Run, "hook");
    write_stages(
        &ns,
        json!([chart(&ns, "db", [job("hook").annotation("helm.sh/hook", "pre-install"), config_map("db")])]),
    );

    run(&ns, "ordered-apply", "--timeout 4s").assert_exit(3).assert_stderr("stage db");

    assert!(releases(&ns).iter().all(|release| !release.contains("pending")));
}

#[test]
fn set_gives_the_chart_the_same_numbers_and_text() {
    let ns = cluster().namespace();
    let data = json!({
        "numbers": "{{ .Values.date }} {{ .Values.n.big }} {{ index .Values.list 1 0 }} {{ .Values.ratio }} {{ typeOf .Values.date }}",
        "odd": "{{ range .Values.odd }}{{ . }}{{ end }}",
        "text": "{{ .Values.text | b64enc }}",
    });
    let set = json!({
        "date": 20_241_225, "n.big": -1_000_000, "list": ["a", [3_000_000]], "ratio": 1.5,
        "odd": {"a.b,c=d[0]\\": 4_000_000}, "text": "TEXT",
    });
    let stages = json!({"stages": [chart(&ns, "db", config_map("db").set("data", data)).set("helm.set", set)]});
    ns.file("stages.yaml", stages.to_string().replace("TEXT", r"a\u0085b\u2028c\u007fd"));

    run(&ns, "ordered-apply", "").assert_success();

    let expected =
        json!({"numbers": "20241225 -1000000 3000000 1.5 int64", "odd": "4000000", "text": "YcKFYuKAqGN/ZA=="});
    assert_eq!(ns.get("configmap/db")["data"], expected);
}

#[test]
fn helms_error_does_not_quote_a_value_from_set() {
    let ns = cluster().namespace();
    let stage = chart(&ns, "db", config_map("db")).set("helm.set.password", "hunter22");
    ns.file("db/templates/check.yaml", r#"{{ fail (printf "too weak: %s" .Values.password) }}"#);
    write_stages(&ns, json!([stage]));

    for flags in ["--dry-run", ""] {
        run(&ns, "ordered-apply", flags).assert_exit(1).assert_stderr("too weak: ***").assert_never_printed("hunter22");
    }
}

#[test]
fn a_hook_with_a_missing_image_is_explained_and_fails_fast() {
    let ns = cluster().namespace();
    let missing = ns.impose(Fate::ImageMissing, "hook");
    let hook = job("hook").annotation("helm.sh/hook", "pre-install,pre-upgrade");
    write_stages(&ns, json!([chart(&ns, "db", [hook, config_map("db")])]));

    run(&ns, "ordered-apply", "--fail-fast").assert_exit(1).assert_stderr("job.batch/hook").assert_stderr("image");
    assert_eq!(releases(&ns), ["db 1 failed"]);
    run(&ns, "ordered-apply", "--timeout 8s").assert_exit(3).assert_stderr("job.batch/hook");

    drop(missing);
    run(&ns, "ordered-apply", "").assert_success();
}

#[test]
fn an_apply_follows_an_uninstall_that_was_interrupted() {
    let ns = cluster().namespace();
    let stop = ns.hold(Step::Stop, "web");
    write_stages(&ns, json!([chart(&ns, "db", [deployment("web"), config_map("db")])]));
    run(&ns, "ordered-apply", "").assert_success();
    let deletion = ns.spawn("ordered-delete", STAGES, ());
    eventually(|| !ns.exists("deployment/web"));
    deletion.signal(Signal::Interrupt);
    deletion.finish().assert_exit(130);
    stop.release();

    run(&ns, "ordered-apply", "--dry-run").assert_success();
    run(&ns, "ordered-apply", "").assert_success().assert_result("deployment/web", "created");

    assert!(ns.exists("configmap/db") && releases(&ns)[0].ends_with("deployed"));
}

#[test]
fn helms_error_does_not_quote_a_value_from_a_file_or_a_part_of_one() {
    let ns = cluster().namespace();
    write_stages(&ns, json!([chart(&ns, "db", config_map("db")).set("helm.values", json!(["values.yaml"]))]));
    let login = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  key: {{ .Values.key }}\n";
    let check = r#"{{ fail (printf "too weak: %s" .Values.key) }}"#;

    for (template, value, code) in [(login, "98765", 2), (login, "'*x98765'", 1), (check, "weak98765", 1)] {
        ns.file("db/templates/login.yaml", template);
        ns.file("values.yaml", format!("key: {value}"));
        run(&ns, "ordered-apply", "").assert_exit(code).assert_never_printed("98765");
    }
}
