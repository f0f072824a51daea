//! What goes to stdout and stderr, and exit codes.

use std::process::Stdio;

use super::*;

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[track_caller]
fn assert_verdict(log: &str, start: &str, end: &str) {
    let last = log.lines().last().unwrap_or_default();
    assert!(last.starts_with(start) && last.ends_with(end), "{log}");
}

#[test]
fn stdout_has_one_truthful_line_for_each_object() {
    let ns = cluster().absent_namespace();
    let first = apply(&ns, [config_map("a"), config_map("b"), namespace(ns.name())]);
    assert_eq!(first.count("created"), 3);
    assert_eq!(first.stderr.lines().count(), 2, "only the context and namespace, and the verdict");
    assert_verdict(&first.stderr, "done in ", ": 3 created");
    first.assert_stderr("context").assert_stderr(ns.name());

    let second =
        apply(&ns, [config_map("a").set("data.key", "new"), config_map("b"), namespace(ns.name()), deployment("web")]);
    assert_eq!(
        sorted_lines(&second.stdout),
        [
            format!("configmap/a configured in namespace {ns}"),
            format!("configmap/b unchanged in namespace {ns}"),
            format!("deployment.apps/web created in namespace {ns}"),
            format!("namespace/{ns} unchanged"),
        ]
    );
}

#[test]
fn names_and_json_lines_are_for_scripts() {
    let ns = cluster().namespace();
    let manifests = [config_map("a"), idle_deployment("web")];
    let names = ns.run(APPLY, "-o name", &manifests);
    assert_eq!(sorted_lines(&names.assert_success().stdout), ["configmap/a", "deployment.apps/web"]);

    let lines = ns.run(APPLY, "-o json", &manifests);
    assert_eq!(lines.assert_success().stdout.lines().count(), 2);
    let metadata = json!({"name": "web", "namespace": ns.name(), "uid": ns.uid("deployment/web")});
    let expected = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "result": "unchanged"});
    assert_eq!(lines.json_result("deployment/web"), expected);

    ns.command(APPLY).stdin(&lines.stdout).run().assert_exit(2);
    assert_eq!(ns.run(APPLY, "-o json --dry-run", config_map("b")).json_result("configmap/b")["dryRun"], true);
}

#[test]
fn quiet_keeps_results_and_errors_and_verbose_shows_requests() {
    let ns = cluster().namespace();
    let quiet = ns.run(APPLY, "-q", deployment("web"));
    assert_eq!(quiet.assert_success().assert_result("deployment/web", "created").stderr, "");
    ns.run(APPLY, "-q", config_map("a").set("dta", 1)).assert_exit(1).assert_stderr("error:");

    for (flag, name) in [("-v", "one"), ("-v=9", "two")] {
        let run = ns.run(APPLY, [flag], secret(name));
        run.assert_success().assert_stderr(&format!("PATCH /api/v1/namespaces/{ns}/secrets/{name}"));
        run.assert_never_printed("hunter2").assert_never_printed("aHVudGVyMg");
    }
}

#[test]
fn colour_follows_the_terminal_the_flag_and_no_color() {
    let ns = cluster().namespace();
    let refused = || ns.command(APPLY).manifests(config_map("a").set("dta", 1));
    let is_red = |command: Invocation| {
        let run = command.run();
        assert!(!run.assert_exit(1).stdout.contains('\x1b'));
        run.stderr.contains("\x1b[31m")
    };
    assert!(!is_red(refused()));
    assert!(is_red(refused().args("--color=always")));
    assert!(is_red(refused().on_terminal()));
    assert!(!is_red(refused().on_terminal().args("--color=never")));
    assert!(!is_red(refused().on_terminal().env("NO_COLOR", "1")));
}

#[test]
fn a_terminal_shows_what_is_being_waited_for_and_a_log_gets_plain_lines() {
    let ns = cluster().namespace();
    let start = ns.hold(Step::Start, "");
    let live = ns.command(APPLY).manifests([deployment("live"), config_map("a")]).on_terminal().spawn();
    let log = ns.spawn(APPLY, "", deployment("log"));
    live.await_stderr("1 of 2 done").await_stderr("deployment.apps/live").await_stderr("0 of 1 Pods");
    log.await_stderr("waiting for deployment.apps/log");
    start.release();

    live.finish().assert_success().assert_stderr("\x1b[J").assert_result("deployment/live", "created");
    log.finish().assert_success().assert_never_printed("\x1b").assert_never_printed("\r");
}

#[test]
fn the_servers_warnings_are_shown_and_its_control_characters_are_escaped() {
    let ns = cluster().namespace();
    let loud = ns.crd("Widget").set("spec.versions.0.deprecated", true);
    write(&ns, [loud.set("spec.versions.0.deprecationWarning", "use Gadget"), ns.custom("Widget", "a")])
        .assert_stderr("warning:")
        .assert_stderr("use Gadget");

    let stalled = json!({"type": "Stalled", "status": "True", "message": "red\x1b[31m\rerror: forged"});
    ns.set_status("widget/a", json!({"conditions": [stalled]}));
    let run = ns.run(APPLY, "", ns.custom("Widget", "a"));
    run.assert_exit(1).assert_stderr("forged").assert_never_printed("\x1b").assert_never_printed("\r");

    let message = "a\u{9b}31m\u{202e}b\u{7f}";
    ns.set_status("widget/a", json!({"conditions": [{"type": "Stalled", "status": "True", "message": message}]}));
    let run = ns.run(APPLY, "-o json", ns.custom("Widget", "a"));
    run.assert_never_printed("\u{9b}").assert_never_printed("\u{202e}").assert_never_printed("\u{7f}");
    assert!(run.json_result(ns.custom("Widget", "a")).text("message").contains(message));
}

#[test]
fn diffs_and_histories_cannot_steer_the_terminal() {
    let ns = cluster().namespace();
    let text = "a\u{9b}31m\u{202e}b";
    let input = config_map("a").set("data.key", text).set("data.plain", "\u{202e}");
    let manifest = input.to_string();
    let mut runs = vec![ns.run("ordered-diff", "-o json", &*manifest)];
    ns.run(APPLY, ["-n", ns.name(), "--applyset", "app", "--message", text], &*manifest).assert_success();
    for args in ["", "-o json", "--revision 1 -o json", "--revision 1"] {
        runs.push(ns.run("ordered-history", format!("-n {ns} --applyset app {args}"), ()));
    }
    for run in &runs {
        run.assert_stdout("31m").assert_never_printed("\u{9b}").assert_never_printed("\u{202e}");
    }
    assert_eq!(parse_yaml(&runs[4].stdout)[0]["data"], input["data"]);
}

#[test]
fn a_closed_stdout_abandons_nothing() {
    let ns = cluster().namespace();
    let maps: Vec<Value> = (0..20).map(|n| config_map(&format!("map-{n}"))).collect();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let mut command = ns.command(APPLY).args("--concurrency=1").manifests(&maps).into_command();
    let output = command.stdin(Stdio::null()).stdout(writer).output().unwrap();

    assert!(output.status.success(), "{output:?}");
    assert!(maps.iter().all(|map| ns.exists(map)));
}

#[test]
fn signals_end_the_run_with_their_codes_and_a_result_for_each_object() {
    let ns = cluster().namespace();
    let _start = ns.hold(Step::Start, "");
    for (signal, code) in [(Signal::Interrupt, 130), (Signal::Terminate, 143)] {
        let run = ns.spawn(APPLY, "", [deployment("web"), config_map("a")]);
        run.await_stderr("waiting for deployment.apps/web").signal(signal);
        assert_eq!(run.finish().assert_exit(code).assert_result("deployment/web", "failed").stdout.lines().count(), 2);
    }
    let run = ns.command(APPLY).manifests(deployment("web")).on_terminal().spawn();
    run.await_stderr("deployment.apps/web").press("\x03");
    let screen = run.finish().assert_exit(130).stderr.clone();
    let after_last_frame = screen.rsplit("waiting for:").next().unwrap();
    assert!(after_last_frame.split_once("A").unwrap().1.contains("\r\x1b[J"), "{screen:?}");
    assert!(screen.lines().last().unwrap().contains("interrupted after"), "{screen:?}");
}

#[test]
fn a_timeout_exits_3_with_each_reason_and_a_refusal_wins_over_it() {
    let ns = cluster().namespace();
    let unready =
        [deployment("web").fate(Fate::Unready), service("web"), claim("data").set("spec.storageClassName", "none")];
    let refused = ns.spawn(APPLY, "--timeout=5s", [pod("slow").fate(Fate::Unready), config_map("a").set("dta", 1)]);

    let run = ns.run(APPLY, "--timeout=5s -o json", unready);

    assert_verdict(&run.assert_exit(3).stderr, "timed out after ", ": 3 failed");
    for target in ["deployment.apps/web", "service/web", "persistentvolumeclaim/data"] {
        let line = run.json_result(target);
        assert_eq!((line.text("result"), line.text("action")), ("failed", "created"));
        assert!(!line.text("reason").is_empty());
        if target != "service/web" {
            run.assert_stderr(target).assert_stderr(line.text("message").lines().next().unwrap());
        }
    }
    refused.finish().assert_exit(1).assert_stderr("error: configmap/a").assert_stderr("error: pod/slow");
}

#[test]
fn a_log_ends_with_the_object_at_fault_and_then_the_verdict() {
    let ns = cluster().namespace();
    let later = (0..12).map(|n| config_map(&format!("later-{n}")).annotation("argocd.argoproj.io/sync-wave", "1"));
    let app = [deployment("web").fate(Fate::ImageMissing), service("web"), config_map("early")];
    ns.manifest_file("app.yaml", Vec::from_iter(app.into_iter().chain(later)));

    let run =
        ns.shell(&format!("kubectl ordered-apply -f app.yaml --fail-fast -n {ns} --applyset app --prune 2>&1")).run();

    let (before, end) = run.assert_exit(1).stdout.split_once("error: ").unwrap();
    assert_eq!(before.matches(" skipped in namespace").count(), 12);
    assert!(end.starts_with("deployment.apps/web") && end.contains("cannot be pulled"), "{end}");
    assert!(end.contains("from app.yaml:") && end.contains("it holds up 13 other objects"), "{end}");
    assert!(end.lines().count() <= 5 && !before.contains("prune"), "{}", run.stdout);
    assert_verdict(end, "failed after ", ": 1 created, 2 failed, 12 skipped");
}

#[test]
fn a_refusal_is_announced_while_the_rest_is_still_awaited() {
    let ns = cluster().namespace();
    let start = ns.hold(Step::Start, "");
    let run = ns.spawn(APPLY, "--preflight=never", [deployment("web"), config_map("a").set("dta", 1)]);
    run.await_stderr("failing: configmap/a");
    start.release();
    assert_verdict(&run.finish().assert_exit(1).stderr, "failed after ", ": 1 created, 1 failed");
}

#[test]
fn objects_that_are_kept_for_one_reason_share_a_line() {
    let ns = cluster().namespace();
    let maps = ["a", "b", "c", "d", "e"].map(|name| config_map(name).annotation("helm.sh/resource-policy", "keep"));
    ns.run(APPLY, "", &maps).assert_success();
    let run = ns.run("ordered-delete", "", &maps);
    assert_eq!(run.assert_success().assert_stderr("and 2 more: ").stderr.lines().count(), 3);
    assert_verdict(&run.stderr, "done in ", ": 5 kept");
}

#[test]
fn a_question_leads_with_the_counts_and_with_what_holds_data() {
    let ns = cluster().namespace();
    let all = Vec::from_iter((0..30).map(|n| config_map(&format!("map-{n}"))).chain([claim("data")]));
    ns.run(APPLY, "--wait=false", &all).assert_success();

    let run = ns.command("ordered-delete").manifests(&all).on_terminal().spawn();
    run.await_stderr("Go ahead?").press("n\n");

    let run = run.finish();
    let mut question = run.assert_exit(1).stderr.lines().skip_while(|line| !line.contains("This will"));
    assert!(question.next().unwrap().contains("This will delete 31 objects; 1 holds data:"));
    assert!(question.next().unwrap().contains("persistentvolumeclaim/data"));
    run.assert_stderr("and 15 more, which --dry-run lists: 15 ConfigMap");
}

#[test]
fn a_connection_flag_that_contradicts_itself_warns() {
    let ns = cluster().namespace();
    let run = ns.run(APPLY, format!("-n other --namespace={ns}").as_str(), config_map("a"));
    run.assert_success().assert_stderr(&format!("warning: --namespace is given as other and as {ns}"));
    assert!(ns.exists("configmap/a"));
    ns.run(APPLY, format!("-n {ns} -n {ns}").as_str(), config_map("a"))
        .assert_success()
        .assert_never_printed("warning");
    let run = ns.run(APPLY, "--token=hunter2 --token=hunter3", config_map("a"));
    run.assert_stderr("warning: --token").assert_never_printed("hunter");
}

#[test]
fn a_running_job_and_a_hook_are_streamed_only_when_asked() {
    let ns = cluster().namespace();
    let running = ns.hold(Step::Run, "migrate");
    let hook = job("check").annotation("helm.sh/hook", "post-install,post-upgrade").logs("all is well");
    let app = [job("migrate").logs("\x1b[1mstep 1\x1b[0m\nerror: forged"), hook];

    let run = ns.spawn(APPLY, "--logs", &app);
    run.await_stderr("[job.batch/migrate] step 1\n[job.batch/migrate] error: forged\n").assert_running();
    running.release();

    let run = run.finish();
    assert_eq!(run.assert_success().assert_stderr("[job.batch/check] all is well").stderr.matches("step 1").count(), 1);
    assert!(!run.stdout.contains("step 1"));
    ns.run(APPLY, "--logs", &app).assert_success().assert_stderr("all is well").assert_never_printed("step 1");
    ns.run(APPLY, "", &app).assert_success().assert_never_printed("all is well");
}

#[test]
fn a_full_disk_fails_the_run_after_the_work_is_done() {
    let ns = cluster().namespace();
    ns.manifest_file("app.yaml", [config_map("a"), deployment("web")]);
    let run = ns.shell("kubectl ordered-apply -f app.yaml >/dev/full").run();
    run.assert_exit(1).assert_stderr("cannot write to stdout: No space left");
    assert_verdict(&run.stderr, "failed after ", ": 2 created");
}

#[test]
fn a_stdout_that_nobody_reads_holds_up_neither_the_work_nor_the_deadline_nor_a_signal() {
    let ns = cluster().namespace();
    // The pipe is full before the run begins, and the run itself holds its other end.
    let start = |name: &str, timeout: &str| {
        ns.manifest_file("app.yaml", [config_map(name), deployment(name)]);
        let fill =
            format!("mkfifo {name}; exec 3<>{name}; dd if=/dev/zero of={name} oflag=nonblock bs=4096 2>/dev/null");
        ns.shell(&format!("{fill} || true; exec kubectl ordered-apply -f app.yaml --timeout={timeout} >&3")).spawn()
    };
    start("late", "5s").finish().assert_exit(3).assert_stderr("nothing reads it");

    let run = start("stopped", "1h");
    ns.await_condition("deployment/stopped", "Available");
    run.signal(Signal::Terminate);
    run.finish().assert_exit(143).assert_stderr("nothing reads it");
}
