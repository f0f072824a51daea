//! `ordered-rollback`.

use super::*;

#[test]
fn a_rollback_restores_prunes_and_is_a_revision_itself() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), secret("old"), deployment("web")]).assert_success();
    roll_back(&ns, "").assert_exit(1).assert_stderr("no good revision before");
    prune(&ns, "", [settings("2"), secret("new"), deployment("web")]).assert_success();

    let preview = roll_back(&ns, "--dry-run --diff");
    preview.assert_success().assert_result("configmap/settings", "restored").assert_stderr("+  key: '1'");
    preview.assert_result("secret/new", "pruned").assert_never_printed("aHVudGVyMg");
    assert_eq!((setting(&ns), revisions(&ns).len()), ("2".into(), 2));

    let run = roll_back(&ns, "--message broken");

    run.assert_success().assert_result("secret/old", "restored").assert_result("secret/new", "pruned");
    run.assert_result("deployment/web", "unchanged");
    let third = &revisions(&ns)[2];
    assert_eq!((setting(&ns), &third["rollbackTo"], third.text("message")), ("1".into(), &json!(1), "broken"));
    roll_back(&ns, "--to 1").assert_success();
    roll_back(&ns, "").assert_success();
    assert_eq!((setting(&ns), revisions(&ns).len()), ("2".into(), 4));
    roll_back(&ns, "--image web=web:1").assert_exit(2);
    roll_back(&ns, "--to 9").assert_exit(1).assert_stderr("no revision 9").assert_stderr("1, 2, 3, 4");
    ns.run("ordered-rollback", "--applyset other", ()).assert_exit(1).assert_stderr("no set other");
}

#[test]
fn a_terminal_is_asked_once() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    prune(&ns, "", [settings("2"), config_map("new")]).assert_success();

    let run = ns.command("ordered-rollback").args(set(&ns, "")).on_terminal().spawn();
    run.await_stderr("roll back the set app to revision 1")
        .await_stderr("update configmap/settings")
        .await_stderr("prune configmap/new");
    assert_eq!(setting(&ns), "2");
    run.await_stderr("Go ahead?").press("y\n");

    run.finish().assert_success();
    assert_eq!(setting(&ns), "1");
}

#[test]
fn a_revision_of_a_part_of_the_set_stands_for_all_of_it() {
    let ns = cluster().namespace();
    for input in [settings("1"), config_map("other"), settings("2")] {
        apply(&ns, &set(&ns, ""), input).assert_success();
    }

    roll_back(&ns, "").assert_success().assert_result("configmap/other", "unchanged");

    assert_eq!(setting(&ns), "1");
}

#[test]
fn a_secret_of_another_namespace_is_not_stored_and_is_left() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let far = |value: &str| secret("far").in_namespace(other.name()).set("stringData.key", value);
    prune(&ns, "", [settings("1"), secret("near"), far("1")]).assert_success();
    prune(&ns, "", [settings("2"), secret("near"), far("1")]).assert_success();
    other.patch("secret/far", json!({"stringData": {"key": "2"}}));

    let shown = ns.run("ordered-history", set(&ns, "--revision 1"), ());
    shown.assert_success().assert_stderr("secret/far").assert_never_printed("aHVudGVyMg");
    assert_eq!(Vec::from_iter(parse_yaml(&shown.stdout).iter().map(Value::name)), ["near", "settings"]);

    roll_back(&ns, "").assert_success().assert_result("secret/far", "kept").assert_stderr("another namespace");
    assert_eq!((setting(&ns).as_str(), other.get("secret/far").text("data.key")), ("1", "Mg=="));
}

#[test]
fn a_damaged_history_stops_a_rollback_and_never_an_apply() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    let part = history_secrets(&ns).remove(0);
    prune(&ns, "", settings("2")).assert_success();
    let refused = |cause: &str| {
        roll_back(&ns, "").assert_exit(1).assert_stderr(cause).assert_stderr("Nothing was changed");
        assert_eq!(setting(&ns), "2");
    };

    let target = format!("secret/{}", part.name());
    ns.patch(&*target, json!({"data": {"part": part.text("data.part")[..40]}}));
    refused("damaged");
    ns.patch(&*target, json!({"stringData": {"format": "3"}}));
    refused("upgrade");
    ns.delete(&*target);
    refused(&format!("{} is missing", part.name()));
    ns.patch(RECORD, json!({"binaryData": {"history.json.gz": "AAAA"}}));
    refused("damaged");

    prune(&ns, "", settings("3")).assert_success().assert_stderr("begins anew");
    assert_eq!(outcomes(&ns), "ready");
}

#[test]
fn a_killed_run_is_listed_and_a_killed_rollback_is_finished_by_the_next() {
    let ns = cluster().namespace();
    let release = |value: &str| [settings(value), deployment("web").image(&format!("web:{value}"))];
    let kill = |run: Running, expected: &str| {
        eventually(|| outcomes(&ns) == format!("{expected} running"));
        run.signal(Signal::Kill);
        run.finish();
        assert_eq!(outcomes(&ns), format!("{expected} interrupted"));
    };
    prune(&ns, "", release("1")).assert_success();
    prune(&ns, "", release("2")).assert_success();
    let hold = ns.hold(Step::Start, "web");
    kill(ns.spawn("ordered-apply", set(&ns, ""), release("3")), "ready ready");
    kill(ns.spawn("ordered-rollback", set(&ns, "--to 1"), ()), "ready ready interrupted");
    hold.release();

    roll_back(&ns, "").assert_success();

    assert_eq!((setting(&ns), outcomes(&ns)), ("1".into(), "ready ready interrupted interrupted ready".into()));
}

#[test]
fn pods_go_back_with_their_configuration() {
    let ns = cluster().namespace();
    let release = |value: &str| {
        let versioned = config_map("flags").set("data.key", value).annotation("kapp.k14s.io/versioned", "");
        let web = deployment("web").env_from("configMap", "flags");
        let api = deployment("api").env_from("secret", "keys");
        vec![versioned, secret("keys").set("stringData.key", value), web, api]
    };
    let templates = || ["deployment/web", "deployment/api"].map(|target| ns.get(target)["spec"]["template"].clone());
    prune(&ns, "--restart-on-change", release("1")).assert_success();
    let first = templates();

    let run = prune(&ns, "--restart-on-change --atomic", [release("2"), vec![failing_job()]].concat());
    assert_eq!((run.assert_exit(1).count("restored"), &templates()), (3, &first));

    prune(&ns, "--restart-on-change", release("2")).assert_success();
    assert_eq!((roll_back(&ns, "").assert_success().count("restored"), &templates()), (3, &first));
    assert_eq!(ns.get("secret/keys").text("data.key"), "MQ==");
}
