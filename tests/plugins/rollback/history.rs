//! What a run leaves in its set's history, and `ordered-history`.

use super::*;

#[test]
fn a_revision_says_who_did_what_and_a_run_without_changes_adds_none() {
    let ns = cluster().namespace();
    let account = ns.account("deployer", &[rule("*", "*")], &[]);
    let first = ns.command("ordered-apply").args(set(&ns, "--message first")).kubeconfig(account);
    first
        .env("GITHUB_SHA", "HEAD")
        .env("GIT_COMMIT", "0123456789abcdef")
        .manifests([settings("1"), secret("a")])
        .run()
        .assert_success();

    let proxy = ns.recording_proxy();
    let again = ns.command("ordered-apply").args(set(&ns, "")).kubeconfig(proxy.kubeconfig());
    again.manifests([settings("1"), secret("a")]).run().assert_success();
    assert_eq!(proxy.count(Request::is_write), 2, "the lock is taken and given up");
    assert_eq!(proxy.count(|request| request.parameter("labelSelector").is_some_and(|it| it.contains("history"))), 0);

    let [revision] = &revisions(&ns)[..] else { panic!("{}", outcomes(&ns)) };
    let user = format!("system:serviceaccount:{}:deployer", ns.name());
    assert_eq!(["user", "message", "commit"].map(|key| revision.text(key)), [&user, "first", "0123456789abcdef"]);
    assert_eq!((&revision["restorable"], &revision["counts"]), (&json!(true), &json!({"created": 2})));

    let table = ns.run("ordered-history", "--applyset app", ());
    table.assert_success().assert_stdout("REVISION").assert_stdout("2 created").assert_stdout("01234567 ");
    let sets = ns.run("ordered-history", "-A -o json", ()).assert_success().json();
    let own = sets.iter().find(|it| it.text("namespace") == ns.name()).unwrap();
    assert_eq!((own.text("name"), &own["members"], &own["revision"]), ("app", &json!(2), &json!(1)));
    assert_eq!(ns.run("ordered-history", "-o name", ()).assert_success().stdout, "app\n");
    ns.run("ordered-history", "--applyset other", ()).assert_exit(1).assert_stderr("no set other");
    apply(&ns, "--message lost", settings("1")).assert_exit(2);
}

#[test]
fn a_run_that_fails_its_verification_keeps_no_manifests() {
    let ns = cluster().namespace();
    let start = ns.hold(Step::Start, "web");
    let run = ns.spawn("ordered-apply", set(&ns, ""), [settings("1"), deployment("web")]);
    run.await_stdout("configmap/settings created");
    ns.await_any("pods", |_| true);
    ns.delete("configmap/settings");
    start.release();

    run.finish().assert_exit(1).assert_stderr("changed while the run went on");

    assert_eq!((&*outcomes(&ns), &revisions(&ns)[0]["restorable"]), ("failed", &json!(false)));
    assert_eq!(history_secrets(&ns).len(), 0);
}

#[test]
fn another_outcome_is_a_revision_but_no_other_state() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), secret("a")]).assert_success();
    for flags in ["--wait=false", "", "--wait=false", "--dry-run"] {
        apply(&ns, &set(&ns, flags), settings("2")).assert_success();
    }
    assert_eq!(outcomes(&ns), "ready applied ready");

    roll_back(&ns, "").assert_success();
    assert_eq!(setting(&ns), "1");
    prune(&ns, "", settings("1")).assert_success().assert_result("secret/a", "pruned");
    assert_eq!(revisions(&ns)[4]["counts"], json!({"pruned": 1, "unchanged": 1}));
}

#[test]
fn the_limit_is_remembered_and_failures_do_not_count() {
    let ns = cluster().namespace();
    let restorable = || Vec::from_iter(revisions(&ns).iter().map(|it| it["restorable"] == true));
    for (value, flags) in [("1", "--history 2"), ("2", ""), ("3", "")] {
        prune(&ns, flags, settings(value)).assert_success();
    }
    prune(&ns, "", [settings("4"), failing_job()]).assert_exit(1);
    assert_eq!((restorable(), history_secrets(&ns).len()), (vec![false, true, true, false], 2));
    roll_back(&ns, "--to 1").assert_exit(1).assert_stderr("no manifests of revision 1");

    prune(&ns, "--history 0", settings("5")).assert_success();
    assert_eq!((restorable(), history_secrets(&ns).len()), (vec![false; 5], 0));
}

#[test]
fn a_user_who_cannot_store_secrets_gets_one_warning_and_a_deploy() {
    let (ns, full) = (cluster().namespace(), cluster().namespace());
    let account = ns.account("deployer", &[rule("*", "configmaps")], &[]);
    full.create(resource_quota("none", json!({"secrets": "0"})));
    full.await_object("resourcequota/none", |quota| quota["status"]["hard"].is_object());

    for (ns, kubeconfig) in [(&ns, account), (&full, full.kubeconfig())] {
        let run = ns.command("ordered-apply").args(set(ns, "")).kubeconfig(kubeconfig).manifests(settings("1")).run();
        assert_eq!(run.assert_success().stderr.matches("warning:").count(), 1);
        assert_eq!((outcomes(ns), &revisions(ns)[0]["restorable"]), ("ready".into(), &json!(false)));
    }
}

#[test]
fn deleting_a_set_removes_its_history_and_its_own_namespace() {
    let (ns, made) = (cluster().namespace(), cluster().absent_namespace());
    for ns in [&ns, &made] {
        prune(ns, "--create-namespace", settings("1")).assert_success();
        assert_eq!(history_secrets(ns).len(), 1);
        assert_eq!(ns.run("ordered-delete", set(ns, ""), ()).assert_success().count("kept"), 0);
        assert!(history_secrets(ns).is_empty());
    }
    assert!(!ns.exists(&*format!("namespace/{}", made.name())));
}

#[test]
fn a_lock_that_was_removed_by_hand_adds_no_revision() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    prune(&ns, "", settings("2")).assert_success();
    ns.patch(RECORD, json!({"metadata": {"annotations": {"kubectl-lifecycle/lock": null}}}));

    roll_back(&ns, "").assert_success();

    assert_eq!((setting(&ns), outcomes(&ns)), ("1".into(), "ready ready ready".into()));
}

#[test]
fn a_set_without_a_history_begins_one_at_its_next_run() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    let unlocked = json!({"annotations": {"kubectl-lifecycle/lock": null}});
    ns.patch(RECORD, json!({"metadata": unlocked, "binaryData": {"history.json.gz": null}}));
    roll_back(&ns, "").assert_exit(1).assert_stderr("is empty");

    prune(&ns, "", settings("1")).assert_success().assert_result("configmap/settings", "unchanged");

    assert_eq!((outcomes(&ns), &revisions(&ns)[0]["restorable"]), ("ready".into(), &json!(true)));
}

#[test]
fn a_replacement_and_a_partial_deletion_are_listed_and_can_be_gone_back_from() {
    let ns = cluster().namespace();
    for value in ["1", "2"] {
        prune(&ns, "", [settings(value), config_map("part").label("tier", "cache")]).assert_success();
    }
    ns.run("recreate", set(&ns, ""), ()).assert_success();
    ns.run("ordered-delete", set(&ns, "-l tier=cache"), ()).assert_success();
    assert_eq!(Vec::from_iter(revisions(&ns)[2..].iter().map(|it| it.text("message"))), ["recreate", "ordered-delete"]);

    roll_back(&ns, "").assert_success().assert_result("configmap/part", "restored");

    assert_eq!(setting(&ns), "2");
}

#[test]
fn a_run_that_does_not_get_the_lock_drops_no_manifests() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    let _hold = ns.hold(Step::Run, "slow");
    let _holder = ns.spawn("ordered-apply", set(&ns, ""), job("slow"));
    ns.await_object("job/slow", |_| true);

    prune(&ns, "--history 0 --timeout 1s", settings("2")).assert_exit(3);

    assert_eq!(history_secrets(&ns).len(), 1);
}
