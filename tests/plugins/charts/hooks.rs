//! In a chart, hooks mean what they mean to Helm, and other tools' marks mean nothing.

use super::*;

#[test]
fn an_unchanged_release_runs_no_hook_and_writes_nothing() {
    let ns = cluster().namespace();
    let hook = job("migrate-{{ randAlphaNum 5 | lower }}").annotation(HOOK, "pre-install,pre-upgrade");
    let seed = job("seed").set("spec.ttlSecondsAfterFinished", 0);
    deploy(&ns, "", [deployment("web"), hook.clone(), seed.clone()]).assert_success();
    ns.await_gone("job/seed");
    let (run, writes) = writes_of(&ns, APP);
    assert_eq!((run.count("unchanged"), run.stdout.lines().count(), writes), (2, 2, vec![]));
    ns.run("ordered-diff", APP, ()).assert_exit(0);

    // Neither a hook alone nor a value that no template uses changes an object.
    for (flags, image) in [("", "tool:2"), ("--set unused=1", "tool:2")] {
        chart(&ns, "app", [deployment("web"), hook.clone().image(image), seed.clone()]);
        ns.run("ordered-diff", format!("{APP} {flags}"), ()).assert_exit(1).assert_stdout("gets revision");
        ns.run("ordered-apply", format!("{APP} {flags}"), ()).assert_success().assert_stdout("job.batch/migrate-");
    }
    assert_eq!(statuses(&ns, "app"), "superseded superseded deployed");
}

#[test]
fn install_hooks_run_until_an_install_has_succeeded() {
    let ns = cluster().namespace();
    let hooks = ["post-install", "post-upgrade"].map(|moment| job(moment).annotation(HOOK, moment));
    let with = |web: Value| [&hooks[..], &[web]].concat();
    deploy(&ns, "--fail-fast", with(deployment("web").fate(Fate::Crash(1)))).assert_exit(1);
    deploy(&ns, "", with(deployment("web"))).assert_success().assert_result("job/post-install", "created");
    assert!(!ns.exists("job/post-upgrade"));
    let run = deploy(&ns, "", with(deployment("web").image("web:2")));
    assert_eq!((run.result("job/post-install"), run.result("job/post-upgrade")), (None, Some("created")));
}

#[test]
fn only_keep_marks_and_our_own_count_in_a_chart() {
    let ns = cluster().namespace();
    let marked = [
        ("argocd.argoproj.io/hook", "Skip"),
        ("kapp.k14s.io/versioned", ""),
        ("kapp.k14s.io/exists", ""),
        ("config.kubernetes.io/local-config", "true"),
        ("config.kubernetes.io/depends-on", "/namespaces/a/ConfigMap/absent"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    let mut all = Vec::from_iter(
        (0..).zip(marked).map(|(at, (key, value))| config_map(&format!("c{at}")).annotation(key, value)),
    );
    // As a wave, this would keep the Secret from the Pod that waits for it.
    all.push(secret("login").annotation("argocd.argoproj.io/sync-wave", "5").annotation("helm.sh/hook-weight", "5"));
    all.push(deployment("web").mount("secret", "login"));
    assert_eq!(deploy(&ns, "", &all).assert_success().count("created"), 8);

    deploy(&ns, "", config_map("a").annotation("kubectl-lifecycle/wave", "soon"))
        .assert_exit(2)
        .assert_stderr("app/templates/all.yaml");
    deploy(&ns, "", &all[6..])
        .assert_success()
        .assert_result("configmap/c5", "kept")
        .assert_result("configmap/c0", "pruned");
}

#[test]
fn a_hook_that_is_no_job_is_not_waited_for() {
    let ns = cluster().namespace();
    let early = deployment("early").mount("secret", "login").annotation(HOOK, "pre-install");
    deploy(&ns, "", [early, secret("login")]).assert_success();
}

#[test]
fn a_last_hook_may_have_a_kind_that_the_release_brings_as_it_runs() {
    let ns = cluster().namespace();
    let _operator = ns.operator("configmaps", |ns, event| {
        if event.change == Change::Added && event.object.name() == "operator" {
            ns.create(ns.crd("Widget"));
        }
    });
    let first = ns.hold(Step::Run, "wait");
    chart(&ns, "app", [config_map("operator"), job("wait"), ns.custom("Widget", "a").annotation(HOOK, "post-install")]);
    let run = ns.spawn("ordered-apply", APP, ());
    ns.await_condition(ns.crd("Widget"), "Established");
    first.release();
    run.finish().assert_success().assert_result("widget/a", "created");
    assert_eq!(statuses(&ns, "app"), "deployed");
}

#[test]
fn going_back_runs_the_earlier_revisions_hooks_and_keeps_a_password_from_the_install() {
    let ns = cluster().namespace();
    let login = secret("login").set("stringData.key", "{{ randAlphaNum 20 }}").annotation(HOOK, "pre-install");
    let release = |version: &str| {
        let settings = value("settings", version).annotation(HOOK, "pre-install,pre-upgrade");
        [value("a", version), login.clone(), settings, job(&format!("down-{version}")).annotation(HOOK, "pre-rollback")]
    };
    deploy(&ns, &set(&ns, ""), release("1")).assert_success();
    let password = ns.get("secret/login")["data"].clone();
    for version in ["2", "3"] {
        deploy(&ns, &set(&ns, ""), release(version)).assert_success();
    }
    ns.run("ordered-rollback", set(&ns, ""), ()).assert_success().assert_result("job/down-2", "created");
    assert_eq!([value_of(&ns, "a"), value_of(&ns, "settings")], ["2", "2"]);
    assert!(ns.get("secret/login")["data"] == password && !ns.exists("job/down-3"));
}

#[test]
fn a_hooks_log_is_streamed() {
    let ns = cluster().namespace();
    let hook = job("migrate")
        .logs("table added")
        .annotation(HOOK, "pre-install")
        .annotation("helm.sh/hook-delete-policy", "hook-succeeded");
    deploy(&ns, "--logs", [hook, config_map("a")]).assert_success().assert_stderr("table added");
    assert!(!ns.exists("job/migrate"));
}

#[test]
fn without_the_last_wait_a_last_hook_runs_at_once_and_is_still_waited_for() {
    let ns = cluster().namespace();
    let _not_ready = ns.hold(Step::Start, "web");
    let failing = job("migrate").annotation(HOOK, "post-install").fate(Fate::Crash(1));
    deploy(&ns, "--wait=false", [failing, deployment("web")]).assert_exit(1).assert_result("job/migrate", "failed");
    let passing = job("migrate")
        .annotation(HOOK, "post-install")
        .annotation("helm.sh/hook-delete-policy", "before-hook-creation,hook-succeeded");
    deploy(&ns, "--wait=false", [passing, deployment("web")]).assert_success();
    assert_eq!(super::statuses(&ns, "app"), "failed deployed");
}

#[test]
fn a_hook_takes_neither_another_releases_object_nor_one_that_it_would_not_back_up() {
    let ns = cluster().namespace();
    ns.create(secret("handmade"));
    ns.create(
        secret("theirs")
            .annotation("meta.helm.sh/release-name", "other")
            .annotation("meta.helm.sh/release-namespace", ns.name()),
    );
    for (name, policy) in [("handmade", "hook-succeeded"), ("theirs", "before-hook-creation")] {
        let before = ns.get(format!("secret/{name}"));
        let hook = secret(name)
            .set("stringData.key", "other")
            .annotation(HOOK, "pre-install")
            .annotation("helm.sh/hook-delete-policy", policy);
        deploy(&ns, "", [hook, config_map("a")]).assert_exit(1).assert_stderr("--take-ownership");
        assert_eq!(ns.get(&before), before);
    }
}

#[test]
fn the_notes_show_neither_a_short_nor_a_numeric_password() {
    let ns = cluster().namespace();
    ns.file("app/templates/NOTES.txt", "log in with {{ .Values.db.password }} or {{ .Values.password }} today");
    ns.file("values.yaml", "db: {password: 87654321}\npassword: abc12\n");
    deploy(&ns, "--values values.yaml", config_map("a")).assert_success().assert_stderr("log in with *** or *** today");
}
