use crate::support::*;

fn widgets(ns: &Namespace, names: &[&str]) -> String {
    ns.create(ns.crd("Widget"));
    for name in names {
        ns.create(ns.custom("Widget", name));
    }
    format!("widgets.{}", ns.group())
}

fn rule(ns: &Namespace, expressions: &str) -> String {
    format!("- apiVersion: {}/v7\n  kind: Widget\n{expressions}", ns.group())
}

#[test]
fn a_rule_waits_for_a_status_then_a_field_then_in_the_operators_words() {
    let ns = cluster().namespace();
    let target = widgets(&ns, &["a"]);
    ns.file("rules.yaml", rule(&ns, "  current: status.db.mood == 'fine'\n  message: status.detail\n"));

    let run = ns.spawn("wait-ready", format!("{target}/a --health-rules rules.yaml").as_str(), ());
    run.await_stderr("no status yet");
    ns.set_status("widget/a", json!({"db": {}}));
    run.await_stderr("needs status.db.mood");
    ns.set_status("widget/a", json!({"db": {"mood": "cold"}, "detail": "warming the cache"}));
    run.await_stderr("warming the cache");
    ns.set_status("widget/a", json!({"db": {"mood": "fine"}}));

    run.finish().assert_success().assert_result("widget/a", "ready").assert_never_printed("warning");
}

#[test]
fn a_rule_from_the_environment_fails_the_run_unless_the_flag_gives_another() {
    let ns = cluster().namespace();
    let target = format!("{}/a", widgets(&ns, &["a"]));
    ns.set_status("widget/a", json!({"mood": "lost", "detail": "the disk is gone"}));
    ns.file(
        "strict.yaml",
        rule(&ns, "  failed: status.mood == 'lost'\n  current: 'false'\n  message: status.detail\n"),
    );
    ns.file("lax.yaml", rule(&ns, "  current: has(status.mood)\n"));
    let command = || ns.command("wait-ready").env("KUBECTL_LIFECYCLE_HEALTH_RULES", "strict.yaml");

    let run = command().args([&target, "-o", "json"]).run();
    assert_eq!(
        run.assert_exit(1).assert_stdout("the disk is gone").json_result("widget/a").text("reason"),
        "ReportedFailure"
    );
    command().args([&target, "--health-rules", "lax.yaml"]).run().assert_success();
}

#[test]
fn a_rule_for_a_group_waits_only_for_kinds_that_can_have_a_status() {
    let ns = cluster().namespace();
    let target = format!("{}/a", widgets(&ns, &["a"]));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object"}}});
    ns.create(
        ns.crd("Note").unset("spec.versions.0.subresources").set("spec.versions.0.schema.openAPIV3Schema", schema),
    );
    ns.create(ns.custom("Note", "a").unset("spec"));
    ns.file("rules.yaml", format!("[{{apiVersion: {}/v1, current: status.up}}]", ns.group()));

    ns.run("wait-ready", [&format!("notes.{}/a", ns.group()), "--health-rules=rules.yaml"], ()).assert_success();
    ns.run("wait-ready", [&target, "--health-rules=rules.yaml", "--timeout=8s"], ()).assert_exit(3);
}

#[test]
fn a_bad_rule_is_named_by_file_and_line_and_nothing_is_applied() {
    let ns = cluster().namespace();
    for (expressions, line, cause) in [
        ("  failed: 'false'\n  current: status.phase ==\n", 4, "current does not parse"),
        ("  current: status.phase.isUp()\n", 3, "no function isUp()"),
        ("  current: 'true'\n  faild: 'true'\n", 4, "unknown key \"faild\""),
        ("  current: true\n", 3, "must be a string"),
        ("  failed: 'true'\n", 1, "has no current"),
    ] {
        ns.file("rules.yaml", rule(&ns, expressions));
        let run = ns.run("ordered-apply", "--health-rules rules.yaml", config_map("a"));
        run.assert_exit(2).assert_stderr(&format!("rules.yaml:{line}:")).assert_stderr(cause);
    }
    ns.run("ordered-apply", "--health-rules none.yaml", config_map("a")).assert_exit(2).assert_stderr("no such file");
    assert!(!ns.exists("configmap/a"));
}

#[test]
fn a_status_that_says_nothing_known_is_ready_with_one_warning_for_its_kind() {
    let ns = cluster().namespace();
    let target = widgets(&ns, &["a", "b"]);
    for name in ["widget/a", "widget/b"] {
        ns.set_status(name, json!({"mood": "fine"}));
    }

    let run = ns.run("wait-ready", [format!("{target}/a").as_str(), &format!("{target}/b")], ());

    assert_eq!(run.assert_success().stderr.matches("--health-rules").count(), 1);
    let example = run.stderr.split_once("file like: ").unwrap().1.lines().next().unwrap();
    ns.file("rules.yaml", example);
    ns.run("wait-ready", [&format!("{target}/a"), "--health-rules=rules.yaml", "--timeout=0"], ()).assert_exit(3);
}

#[test]
fn a_shipped_rule_judges_its_kind_without_a_flag() {
    let ns = cluster().namespace();
    ns.create(crd("argoproj.io", "Rollout"));
    ns.create(custom_resource("argoproj.io", "Rollout", "web"));
    let look = || ns.run("wait-ready", "rollouts.argoproj.io/web --timeout=0", ());

    look().assert_exit(3).assert_stderr("no status");
    ns.set_status(
        "rollout/web",
        json!({"phase": "Paused", "pauseConditions": [{"reason": "InconclusiveAnalysisRun"}]}),
    );
    look().assert_success().assert_stderr("waits for a person");
    ns.set_status(
        "rollout/web",
        json!({"phase": "Degraded", "abort": true, "message": "aborted update to revision 2"}),
    );
    look().assert_exit(1).assert_stderr("aborted update to revision 2");
}

#[test]
fn ready_when_and_failed_when_ignore_the_status_of_an_older_generation_but_for_does_not() {
    let ns = cluster().namespace();
    let target = format!("{}/a", widgets(&ns, &["a"]));
    let marks = json!({
        "kubectl-lifecycle/ready-when": "jsonpath={.status.mood}=fine",
        "kubectl-lifecycle/failed-when": "jsonpath={.status.mood}=lost",
    });
    ns.patch("widget/a", json!({"metadata": {"annotations": marks}, "spec": {"size": 2}}));

    for (mood, generation, exit) in [("lost", "1", 3), ("lost", "2", 1), ("fine", "2", 0), ("fine", "1", 3)] {
        ns.set_status("widget/a", json!({"mood": mood, "observedGeneration": generation}));
        ns.run("wait-ready", [&target, "--timeout=0"], ()).assert_exit(exit);
    }
    ns.run("wait-ready", [&target, "--timeout=0", "--for=jsonpath={.status.mood}=fine"], ()).assert_success();
}

#[test]
fn a_rule_applies_whatever_the_letter_case_of_its_kind() {
    let ns = cluster().namespace();
    let target = widgets(&ns, &["a"]);
    ns.file("rules.yaml", rule(&ns, "  failed: spec.size == 1\n  current: 'false'\n").replace("Widget", "widget"));

    ns.run("wait-ready", format!("{target}/a --health-rules rules.yaml"), ()).assert_exit(1);
}

#[test]
fn a_subscription_is_ready_only_once_its_operator_has_started() {
    let ns = exclusive_cluster().namespace();
    let group = "operators.coreos.com";
    for kind in ["Subscription", "ClusterServiceVersion"] {
        let crd = ns.create(crd(group, kind).set("spec.versions.0.name", "v1alpha1"));
        ns.await_condition(&crd, "Established");
    }
    let [subscription, version] = [("Subscription", "db"), ("ClusterServiceVersion", "db.v1")]
        .map(|(kind, name)| ns.create(object(&format!("{group}/v1alpha1"), kind, name)));
    ns.set_status(&subscription, json!({"state": "AtLatestKnown", "installedCSV": "db.v1"}));
    ns.set_status(&version, json!({"phase": "Installing", "message": "the operator is not available"}));

    let run = ns.spawn("wait-ready", format!("subscriptions.{group}/db"), ());
    run.await_stderr("the operator is not available").assert_running();
    ns.set_status(&version, json!({"phase": "Succeeded"}));

    run.finish().assert_success();
}
