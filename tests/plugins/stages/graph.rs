//! `needs`: stages that run side by side.

use fastrand::Rng;

use super::*;

fn is_ready(workload: &Value) -> bool {
    workload.at("status.readyReplicas") == 1
}

/// Stages in any order in the file, each with the numbers of those that it needs.
fn random_graph(rng: &mut Rng) -> Vec<(usize, Vec<usize>)> {
    let mut all = Vec::from_iter((0..6).map(|stage| (stage, Vec::from_iter((0..stage).filter(|_| rng.u8(..3) == 0)))));
    rng.shuffle(&mut all);
    all
}

#[test]
fn no_stage_starts_before_its_needs_or_goes_before_those_that_need_it() {
    for seed in seeds(3) {
        let (ns, mut rng) = (cluster().namespace(), Rng::with_seed(seed));
        let (graph, history) = (random_graph(&mut rng), ns.record("deployments pods"));
        let name = |stage: &usize| format!("s{stage}");
        let mut delays = Vec::new();
        let stages = graph.iter().map(|(stage, needs)| {
            let own = name(stage);
            delays.extend([Step::Start, Step::Stop].map(|step| ns.delay(step, &own, rng.f64() / 2.0)));
            let stage =
                if rng.u8(..3) == 0 { chart(&ns, &own, deployment(&own)) } else { files(&ns, &own, deployment(&own)) };
            stage.set("needs", Value::from_iter(needs.iter().map(name)))
        });
        write_stages(&ns, stages.collect());

        run(&ns, "ordered-apply", "").assert_success();
        run(&ns, "ordered-delete", "").assert_success();

        for (stage, needed) in graph.iter().flat_map(|(stage, needs)| needs.iter().map(move |needed| (stage, needed))) {
            let [later, earlier] = [stage, needed].map(|stage| format!("deployment/{}", name(stage)));
            assert!(history.first(&*earlier, is_ready) < history.created(&*later), "seed {seed}: {later}");
            assert!(
                history.gone(&*format!("pod/{}-*", name(stage))) < history.deleted(&*earlier),
                "seed {seed}: {earlier}"
            );
        }
    }
}

#[test]
fn a_stage_starts_once_its_own_needs_are_ready_and_each_wait_names_its_stage() {
    let ns = cluster().namespace();
    let slow = ns.hold(Step::Start, "slow");
    let stage = |name: &str, needs: &[&str]| needing(files(&ns, name, deployment(name)), needs);
    write_stages(
        &ns,
        json!([
            stage("slow", &[]),
            stage("quick", &[]),
            stage("next", &["quick"]),
            files(&ns, "last", config_map("last"))
        ]),
    );
    let preview = run(&ns, "ordered-apply", "--dry-run");
    preview.assert_success().assert_stderr("3     stage      last").assert_stderr("after quick");

    let apply = ns.spawn("ordered-apply", STAGES, ());
    apply.await_stdout("deployment.apps/next created").await_stderr("stage slow: waiting for deployment.apps/slow");
    assert!(!ns.exists("configmap/last"));
    slow.release();
    apply.finish().assert_success();

    run(&ns, "ordered-apply", "").assert_stderr("; no stage changed");
    ns.manifest_file("next.yaml", deployment("next").image("next:2"));
    run(&ns, "ordered-apply", "").assert_stderr("; stage next changed");
}

#[test]
fn a_terminal_has_a_line_for_each_running_stage() {
    let ns = cluster().namespace();
    let start = ns.hold(Step::Start, "");
    write_stages(
        &ns,
        ["one", "two"].map(|name| needing(files(&ns, name, [deployment(name), config_map(name)]), &[])).into(),
    );

    let run = ns.command("ordered-apply").args(STAGES).on_terminal().spawn();

    run.await_stderr("stage one: 1 of 2 done; deployment.apps/one").await_stderr("stage two: 1 of 2 done");
    start.release();
    run.finish().assert_success();
}

#[test]
fn a_failure_or_a_timeout_skips_what_needs_the_stage_and_lets_the_others_finish() {
    for (bad, limit, code) in
        [(job("bad").fate(Fate::Crash(1)), "5m", 1), (deployment("bad").fate(Fate::Unready), "4s", 3)]
    {
        let ns = cluster().namespace();
        let slow = ns.hold(Step::Start, "slow");
        let bad = chart(&ns, "bad", &bad).set("timeout", limit);
        let stages = [
            needing(bad, &[]),
            needing(files(&ns, "skipped", config_map("skipped")), &["bad"]),
            needing(chart(&ns, "slow", deployment("slow")), &[]),
            needing(files(&ns, "next", config_map("next")), &["slow"]),
        ];
        write_stages(&ns, stages.into());

        let run = ns.spawn("ordered-apply", STAGES, ());
        eventually(|| releases(&ns).contains(&"bad 1 failed".into()));
        slow.release();

        let run = run.finish();
        run.assert_exit(code)
            .assert_result("configmap/next", "created")
            .assert_stderr("error: stage bad: ")
            .assert_stderr("not started: skipped");
        assert!(!ns.exists("configmap/skipped") && releases(&ns) == ["bad 1 failed", "slow 1 deployed"]);
    }
}

#[test]
fn fail_fast_and_an_undo_end_the_other_stages() {
    for flag in ["--fail-fast", "--rollback-on-failure"] {
        let ns = cluster().namespace();
        let write = |slow: Value, bad: Value| {
            write_stages(&ns, json!([needing(chart(&ns, "slow", slow), &[]), needing(files(&ns, "bad", bad), &[])]))
        };
        write(deployment("slow"), config_map("a"));
        run(&ns, "ordered-apply", "").assert_success();
        write(deployment("slow").image("slow:2").fate(Fate::Unready), job("bad").fate(Fate::Crash(1)));
        let start = ns.hold(Step::Run, "bad");

        let run = ns.spawn("ordered-apply", format!("{STAGES} {flag}"), ());
        ns.await_object("deployment/slow", |live| live.to_string().contains("slow:2"));
        start.release();

        run.finish().assert_exit(1).assert_stderr("stage bad did not succeed; stage slow was stopped");
        let is_undone = !ns.get("deployment/slow")["spec"].to_string().contains("slow:2");
        let expected = if flag == "--fail-fast" { (false, "slow 2 failed") } else { (true, "slow 3 deployed") };
        assert_eq!((is_undone, releases(&ns)[0].as_str()), expected);
    }
}

#[test]
fn a_namespace_and_a_crd_of_another_stage_need_no_declaring() {
    let ns = cluster().absent_namespace();
    let widget = ns.custom("Widget", "a").annotation("kubectl-lifecycle/ready-when", "exists");
    let asks =
        config_map("asks").set("data.key", format!("{{{{ .Capabilities.APIVersions.Has `{}/v1` }}}}", ns.group()));
    ns.file("kinds/crds/widget.json", ns.crd("Widget").to_string());
    let stages = [
        files(&ns, "widgets", &widget),
        chart(&ns, "asks", asks),
        chart(&ns, "kinds", config_map("a")),
        files(&ns, "home", namespace(ns.name())),
    ];
    write_stages(&ns, stages.map(|stage| needing(stage, &[])).into());

    run(&ns, "ordered-apply", "--dry-run")
        .assert_success()
        .assert_stderr("after kinds: it uses customresourcedefinition");
    run(&ns, "ordered-apply", "").assert_success().assert_result(&widget, "created");
    assert_eq!(ns.get("configmap/asks").text("data.key"), "true");
    run(&ns, "ordered-diff", "").assert_exit(0);
    run(&ns, "ordered-delete", "")
        .assert_success()
        .assert_result(&widget, "deleted")
        .assert_result("configmap/a", "deleted");
}

#[test]
fn stages_side_by_side_make_one_namespace_and_one_revision_and_are_rolled_back_as_a_graph() {
    let ns = cluster().absent_namespace();
    let flags = format!("-n {ns} --applyset app");
    let deploy = |version: &str| {
        let stage = |name: &str| chart(&ns, name, deployment(name).image(&format!("{name}:{version}")));
        write_stages(
            &ns,
            json!([
                needing(stage("web"), &["db"]),
                needing(stage("db"), &[]),
                needing(files(&ns, "a", config_map("a").set("data.key", version)), &[])
            ]),
        );
        run(&ns, "ordered-apply", &format!("{flags} --prune --create-namespace"))
    };
    assert_eq!(deploy("1").assert_success().count("created"), 4);
    deploy("2").assert_success();
    assert_eq!(ns.run("ordered-history", format!("{flags} -o json"), ()).json().len(), 2);

    let db = ns.hold(Step::Start, "db");
    let rollback = ns.spawn("ordered-rollback", &flags, ());
    rollback.await_stdout("configmap/a restored").await_stderr("stage db: waiting");
    assert!(ns.get("deployment/web")["spec"].to_string().contains("web:2"));
    db.release();
    rollback.finish().assert_success().assert_result("deployment/web", "restored");

    let history = ns.record("deployments");
    ns.run("ordered-delete", &flags, ()).assert_success();
    assert!(history.gone("deployment/web") < history.deleted("deployment/db"));
}

#[test]
fn a_workload_rolls_after_the_configuration_of_a_stage_beside_it() {
    let ns = cluster().namespace();
    let history = ns.record("deployments");
    for name in ["one", "two"] {
        ns.create(config_map(name));
    }
    for level in ["1", "2"] {
        let stage = |name: &str, other: &str| {
            needing(
                files(
                    &ns,
                    name,
                    [deployment(name).env_from("configMap", other), config_map(name).set("data.key", level)],
                ),
                &[],
            )
        };

        write_stages(&ns, json!([stage("one", "two"), stage("two", "one")]));
        run(&ns, "ordered-apply", "--restart-on-change --force-conflicts").assert_success();
    }
    for (name, other) in [("one", "two"), ("two", "one")] {
        let target = format!("deployment/{name}");
        let template = ns.get(&*target)["spec"]["template"].take();
        assert!(
            ns.get(&*format!("configmap/{other}")).revision()
                < history.first(&*target, |live| live["spec"]["template"] == template)
        );
    }
}

#[test]
fn at_most_sixteen_helm_processes_run_at_once() {
    let ns = cluster().namespace();
    write_stages(
        &ns,
        (0..20)
            .map(|number| needing(chart(&ns, &format!("c{number}"), config_map(&format!("c{number}"))), &[]))
            .collect(),
    );
    // It fails without running helm, but not before sixteen have begun.
    let script = "#!/bin/sh\necho begun >>calls\nuntil [ \"$(grep -c begun calls)\" -ge 16 ]; do sleep 0.1; done\necho ended >>calls\nexit 1\n";
    std::fs::set_permissions(ns.file("bin/helm", script), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", ns.directory().display(), ns.cluster().search_path().display());

    ns.command("ordered-diff").args(STAGES).env("PATH", path).run().assert_exit(2);

    let calls = std::fs::read_to_string(ns.directory().join("calls")).unwrap();
    assert_eq!(calls.lines().take_while(|line| *line == "begun").count(), 16);
}
