//! `--stage` and `enabled`.

use super::*;

fn in_set(ns: &Namespace, more: &str) -> String {
    format!("-n {ns} --applyset app {more}")
}

#[test]
fn nothing_of_another_stage_is_applied_awaited_or_pruned() {
    let ns = cluster().namespace();
    let maps = |names: &[&str]| Vec::from_iter(names.iter().map(|name| config_map(name)));
    let dropped = [files(&ns, "gone", config_map("gone")), chart(&ns, "old", config_map("old"))];
    let one = files(&ns, "one", maps(&["a", "of-one", "to-two", "to-db"]));
    write_stages(
        &ns,
        json!([
            dropped[0],
            dropped[1],
            one,
            files(&ns, "two", maps(&["b", "of-two"])),
            chart(&ns, "db", maps(&["db"]))
        ]),
    );
    run(&ns, "ordered-apply", &in_set(&ns, "--prune")).assert_success();

    let two = [config_map("b"), config_map("to-two"), deployment("stuck").fate(Fate::Unready)];
    write_stages(
        &ns,
        json!([
            files(&ns, "one", maps(&["a", "new"])),
            files(&ns, "two", two),
            chart(&ns, "db", maps(&["db", "to-db"]))
        ]),
    );
    let flags = in_set(&ns, "--prune --stage one");
    run(&ns, "ordered-diff", &format!("{flags} -o summary"))
        .assert_exit(1)
        .assert_stdout("1 to create, 1 to prune, 1 unchanged");
    let applied = run(&ns, "ordered-apply", &flags);

    applied.assert_success().assert_result("configmap/of-one", "pruned");
    assert_eq!(
        (applied.stdout.lines().count(), releases(&ns)),
        (3, vec!["db 1 deployed".into(), "old 1 deployed".into()])
    );
    assert_eq!(run(&ns, "wait-ready", "--stage one --stage db").assert_success().count("ready"), 3);

    // The revision still describes the whole set.
    ns.delete("configmap/of-two");
    ns.run("ordered-rollback", in_set(&ns, "--to 2"), ())
        .assert_success()
        .assert_result("configmap/of-two", "restored");
    assert!(ns.exists("configmap/gone") && ns.exists("configmap/old"));
}

#[test]
fn a_deletion_of_one_stage_leaves_what_the_others_need() {
    for is_in_set in [false, true] {
        let ns = cluster().absent_namespace();
        let flags = |more: &str| if is_in_set { in_set(&ns, more) } else { more.into() };
        let home = files(&ns, "home", [namespace(ns.name()), config_map("home"), config_map("both")]);
        write_stages(&ns, json!([home, files(&ns, "app", config_map("both")), chart(&ns, "db", config_map("db"))]));
        run(&ns, "ordered-apply", &flags("")).assert_success();

        let deletion = run(&ns, "ordered-delete", &flags("--stage home --allow-data-loss"));
        deletion
            .assert_success()
            .assert_result("configmap/home", "deleted")
            .assert_result(namespace(ns.name()), "kept");
        assert_eq!(deletion.stdout.lines().count(), 2);
        assert_eq!(run(&ns, "ordered-delete", &flags("--stage db")).assert_success().stdout.lines().count(), 1);
        assert!(ns.exists("configmap/both") && releases(&ns).is_empty() && ns.exists("configmap/app") == is_in_set);
    }
}

#[test]
fn one_stage_alone_gives_a_workload_the_same_digest_as_the_whole_file() {
    let ns = cluster().namespace();
    let web = deployment("web").env_from("configMap", "of-file").mount("configMap", "of-chart");
    write_stages(
        &ns,
        json!([
            files(&ns, "a", config_map("of-file")),
            chart(&ns, "b", config_map("of-chart")),
            files(&ns, "web", web)
        ]),
    );
    run(&ns, "ordered-apply", "--restart-on-change").assert_success();
    ns.manifest_file("a.yaml", config_map("of-file").set("data.key", "not applied"));

    run(&ns, "ordered-apply", "--restart-on-change --stage web")
        .assert_success()
        .assert_result("deployment/web", "unchanged");
}

#[test]
fn a_stage_that_is_not_enabled_is_absent() {
    let ns = cluster().namespace();
    let cache = chart(&ns, "cache", config_map("cache")).set("enabled", "${CACHE}");
    let never = json!({"name": "never", "enabled": false, "files": ["absent.yaml"]});
    let web = needing(files(&ns, "web", config_map("web")), &["cache", "never"]).set("enabled", "${WEB}");
    ns.file("stages.yaml", json!({"vars": {"CACHE": true, "WEB": true}, "stages": [cache, never, web]}).to_string());
    run(&ns, "ordered-apply", &in_set(&ns, "--prune")).assert_success().assert_result("configmap/cache", "created");

    for (flags, cause) in [
        ("--stage never", "not enabled"),
        ("--stage wep", "cache, never, web"),
        ("--var CACHE=false --var WEB=false", "no stage"),
    ] {
        run(&ns, "ordered-apply", &in_set(&ns, &format!("--prune {flags}"))).assert_exit(2).assert_stderr(cause);
    }
    ns.run("ordered-apply", "--stage web", config_map("a")).assert_exit(2).assert_stderr("needs --stages");
    run(&ns, "ordered-apply", &in_set(&ns, "--prune --var CACHE=false"))
        .assert_success()
        .assert_result("configmap/cache", "pruned");
}

#[test]
fn naming_every_stage_that_is_left_still_prunes_nothing_of_another() {
    let ns = cluster().namespace();
    let (web, db, old) = (
        files(&ns, "web", config_map("web")),
        chart(&ns, "db", config_map("db")),
        files(&ns, "old", config_map("old")),
    );
    let flags = format!("--stages stages.yaml -n {ns} --applyset shop");
    write_stages(&ns, json!([web, db, old]));
    ns.run("ordered-apply", &flags, ()).assert_success();
    write_stages(&ns, json!([web, db.set("enabled", false)]));
    ns.run("ordered-apply", format!("{flags} --stage web --prune --yes"), ()).assert_success();
    ns.run("ordered-delete", format!("{flags} --stage web"), ())
        .assert_success()
        .assert_result("configmap/web", "deleted");
    assert!(ns.exists("configmap/db") && ns.exists("configmap/old") && ns.exists("configmap/shop"));
}

#[test]
fn an_object_moves_between_releases_one_stage_at_a_time_and_is_never_deleted_on_the_way() {
    for between in ["", "ordered-rollback --to 2", "ordered-delete --stages stages.yaml --stage a"] {
        let ns = cluster().namespace();
        let set = format!("-n {ns} --applyset shop");
        let apply = |more: &str| ns.run("ordered-apply", format!("--stages stages.yaml {set} --prune {more}"), ());
        write_stages(
            &ns,
            json!([chart(&ns, "a", [config_map("a"), config_map("x")]), chart(&ns, "b", config_map("b"))]),
        );
        apply("").assert_success();
        let uid = ns.uid("configmap/x");
        write_stages(
            &ns,
            json!([chart(&ns, "a", config_map("a")), chart(&ns, "b", [config_map("b"), config_map("x")])]),
        );
        if let Some((verb, flags)) = between.split_once(' ') {
            apply("--stage a").assert_success();
            ns.run(verb, format!("{set} {flags}"), ()).assert_success();
        }
        apply("--stage b").assert_success();
        apply("").assert_success();
        assert_eq!(ns.uid("configmap/x"), uid, "{between}");
    }
}

#[test]
fn two_stages_may_not_have_one_release() {
    let ns = cluster().namespace();
    let again = chart(&ns, "b", config_map("b")).set("helm.release", "a").set("helm.namespace", ns.name());
    write_stages(&ns, json!([chart(&ns, "a", config_map("a")), again]));
    ns.run("ordered-apply", "--stages stages.yaml", ()).assert_exit(2).assert_stderr("both have the Helm release a");
}
