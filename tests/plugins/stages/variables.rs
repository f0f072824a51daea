//! Typed variables, `--var-file` and `server`.

use super::*;

#[test]
fn a_whole_variable_keeps_its_type_and_files_give_way_to_flags() {
    let ns = cluster().namespace();
    let shown =
        "{{ range (list .Values.on .Values.count .Values.tag .Values.mixed) }}{{ kindOf . }} {{ . }}, {{ end }}";
    let set = json!({"on": "${DEBUG}", "count": "${COUNT}", "tag": "${TAG}", "mixed": "${COUNT}m", "slip": "${DEBGU}"});
    let stage = chart(&ns, "web", config_map("web").set("data.key", shown))
        .set("helm.set", set)
        .set("helm.args", json!(["--history-max", "${COUNT}"]));
    ns.file(
        "stages.yaml",
        json!({"vars": {"DEBUG": false, "COUNT": 2, "TAG": "latest"}, "stages": [stage]}).to_string(),
    );
    ns.file("dev.yaml", "\u{feff}DEBUG: true\r\nCOUNT: 3\r\nTAG: 7\r\n");
    ns.file("more.yaml", "COUNT: '4'");
    ns.file("empty.yaml", "# nothing yet\n");

    for (flags, expected) in [
        ("--var-file empty.yaml", "bool false, int64 2, string latest, string 2m, "),
        ("--var DEBUG=false --var-file dev.yaml --var-file more.yaml", "bool false, int64 4, string 7, string 4m, "),
    ] {
        run(&ns, "ordered-apply", flags).assert_success().assert_stderr("did you mean ${DEBUG}?");
        assert_eq!(ns.get("configmap/web").text("data.key"), expected);
    }
    for (flag, cause) in
        [("DEBUG=", "true or false"), ("DEBUG=hunter2", "true or false"), ("COUNT=1.5", "a whole number")]
    {
        run(&ns, "ordered-apply", &format!("--var {flag}"))
            .assert_exit(2)
            .assert_stderr(cause)
            .assert_never_printed("hunter2");
    }
    for (text, cause) in [
        ("\nTAG: 1.10", "bad.yaml:2"),
        ("COUNT:", "no value"),
        ("TGA: a", "not declared"),
        ("TAG=hunter2", "a map"),
        ("DEBUG: 'no'", "true or false"),
    ] {
        ns.file("bad.yaml", text);
        run(&ns, "ordered-apply", "--var-file bad.yaml")
            .assert_exit(2)
            .assert_stderr(cause)
            .assert_never_printed("hunter2");
    }
}

#[test]
fn another_cluster_gets_no_request_at_all() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let server =
        ns.command("config").args("view --minify -o jsonpath={..server}").kubeconfig(proxy.kubeconfig()).run().stdout;
    let file = json!({"server": ["https://prod.example", "${SERVER}"], "vars": {"SERVER": null}, "stages": [files(&ns, "a", config_map("a"))]});
    ns.file("stages.yaml", file.to_string());
    let run =
        |verb: &str, more: &str| ns.command(verb).args(format!("{STAGES} {more}")).kubeconfig(proxy.kubeconfig()).run();
    let set = format!("-n {ns} --applyset app");
    run("ordered-apply", &format!("{set} --var SERVER={server}/")).assert_success();
    proxy.take_requests();

    let elsewhere = "--var SERVER=https://dev.example";
    for (verb, flags) in
        [("ordered-apply", &*set), ("ordered-diff", ""), ("ordered-delete", ""), ("recreate", ""), ("wait-ready", "")]
    {
        run(verb, &format!("{flags} {elsewhere}"))
            .assert_exit(2)
            .assert_stderr("https://prod.example or https://dev.example");
    }
    for flags in [format!("{elsewhere} --stage absent"), format!("{elsewhere} --image web="), String::new()] {
        run("ordered-apply", &format!("{set} {flags}")).assert_exit(2);
    }
    assert_eq!(proxy.count(|_| true), 0);
}
