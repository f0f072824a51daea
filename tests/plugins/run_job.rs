//! `kubectl run-job`. What needs real containers is in `containers.rs`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const RUN: &str = "run-job";

#[track_caller]
fn assert_nothing_left(ns: &Namespace) {
    let is_ours = |pod: &Value| pod.text("metadata.ownerReferences.0.kind") == "Job";
    assert!(ns.list("jobs").is_empty() && !ns.list("pods").iter().any(is_ours));
}

#[test]
fn stdout_is_the_log_and_the_exit_code_is_the_containers() {
    let ns = cluster().namespace();
    ns.create(cron_job("report").logs("one\n\n::two\n"));
    let run = ns.run(RUN, "cronjob/report", ());
    assert_eq!(run.assert_success().stdout, "one\n\n::two\n");
    assert_nothing_left(&ns);

    let run = ns.run(RUN, "", job("migrate").fate(Fate::Crash(42)).logs("no such table"));
    assert_eq!(run.assert_exit(42).assert_stderr("exit code 42").stdout, "no such table\n");
    assert_nothing_left(&ns);
    ns.run(RUN, "", job("hungry").fate(Fate::OutOfMemory)).assert_exit(137).assert_stderr("too much memory");
    ns.run(
        RUN,
        "",
        job("early").set_in_pod("spec.initContainers", json!([{"name": "setup", "image": "a"}])).fate(Fate::InitCrash),
    )
    .assert_exit(125);
}

#[test]
fn nobody_takes_the_pod_of_a_workloads_job_for_their_own() {
    let ns = cluster().namespace();
    let sidecar = json!({"name": "proxy", "image": "proxy:1"});
    let web = deployment("web")
        .set_in_pod("metadata.labels.tier", "front")
        .set_in_pod("spec.containers.1", sidecar)
        .env_from("secret", "login");
    let set = format!("-n {ns} --applyset shop --prune");
    let app = [web, secret("login"), service("front").set("spec.selector", json!({"tier": "front"}))];
    ns.run("ordered-apply", &set, &app).assert_success();

    let running = ns.hold(Step::Run, "");
    let run = ns
        .command(RUN)
        .args(["deploy/web", "--keep", "--env", "A=b=c", "--image", "web:2", "--", "rake", "-v", "6", "--keep=false"])
        .spawn();
    let pod = ns.await_any("pod", |pod| {
        pod.text("metadata.ownerReferences.0.kind") == "Job" && pod.condition("Ready") == "True"
    });
    assert!(pod.at("metadata.labels.app").is_null() && pod.at("metadata.labels.tier").is_null());
    let main = pod.at("spec.containers.0");
    assert_eq!(
        (&main["command"], main.text("image"), main.text("env.0.value")),
        (&json!(["rake", "-v", "6", "--keep=false"]), "web:2", "b=c")
    );
    assert_eq!(
        (main.text("envFrom.0.secretRef.name"), pod.text("spec.initContainers.0.restartPolicy")),
        ("login", "Always")
    );
    assert_eq!(ns.run("ordered-apply", &set, &app).assert_success().count("unchanged"), 3);
    running.release();
    run.finish().assert_success();
    let kept = ns.list("jobs");
    assert!(kept.len() == 1 && kept[0].at("spec.ttlSecondsAfterFinished").is_null());
}

#[test]
fn a_template_keeps_its_retries_and_each_try_is_printed() {
    let ns = cluster().namespace();
    ns.create(job("migrate").set("spec.suspend", true).set("spec.backoffLimit", 1).logs("trying").fate(Fate::Crash(3)));
    assert_eq!(ns.run(RUN, "job migrate", ()).assert_exit(3).stdout, "trying\ntrying\n");
    assert_eq!(ns.list("jobs").len(), 1);
}

#[test]
fn a_signal_or_the_deadline_deletes_the_job_and_waits_for_its_pod() {
    let ns = cluster().namespace();
    let _running = ns.hold(Step::Run, "");
    for (signal, code) in [(Some(Signal::Interrupt), 130), (Some(Signal::Terminate), 143), (None, 124)] {
        let stopping = ns.hold(Step::Stop, "");
        let run = ns.spawn(RUN, if signal.is_some() { "--keep" } else { "--timeout 8s" }, job("slow").logs("begun"));
        run.await_stdout("begun");
        if let Some(signal) = signal {
            run.signal(signal);
        }
        run.await_stderr("its Pod is being stopped").assert_running();
        stopping.release();
        assert_eq!(run.finish().assert_exit(code).stdout, "begun\n");
        assert_nothing_left(&ns);
    }

    let run = ns.spawn(RUN, "--timeout 1h", job("slow").logs("begun"));
    run.await_stdout("begun").signal(Signal::Kill);
    let left = ns.await_any("job", |_| true);
    assert_eq!(
        (&left["spec"]["ttlSecondsAfterFinished"], &left["spec"]["activeDeadlineSeconds"]),
        (&json!(600), &json!(3630))
    );
}

#[test]
fn a_pod_that_cannot_start_gets_its_cause_and_one_that_is_deleted_is_no_success() {
    let ns = cluster().namespace();
    ns.run(RUN, "--keep", job("typo").fate(Fate::ImageMissing)).assert_exit(125).assert_stderr("ImagePullBackOff");
    assert_nothing_left(&ns);
    let run = ns.spawn(RUN, "", job("needy").env_from("secret", "login"));
    run.await_stderr("Pods need the Secret login");
    ns.create(secret("login"));
    run.finish().assert_success();

    let _running = ns.hold(Step::Run, "");
    for victim in ["pods", "jobs"] {
        let run = ns.spawn(RUN, "", job("slow").logs("begun"));
        run.await_stdout("begun");
        ns.kubectl(format!("delete {victim} --all --wait=false"));
        assert!([125, 143].contains(&run.finish().code));
        assert_nothing_left(&ns);
    }
}

#[test]
fn a_cron_job_that_forbids_concurrent_runs_is_respected_both_ways() {
    let ns = cluster().namespace();
    let report = ns.create(cron_job("report").set("spec.concurrencyPolicy", "Forbid").logs("begun"));
    let running = ns.hold(Step::Run, "");
    let first = ns.spawn(RUN, "cronjob/report --keep", ());
    first.await_stdout("begun");
    ns.run(RUN, "cronjob/report", ()).assert_exit(125).assert_stderr("allows one run at a time");
    assert_eq!(ns.get(&report).items("status.active").len(), 1);
    // If the run were killed now, only the Job's expiry would free the schedule.
    let expiry = || ns.list("jobs")[0].at("spec.ttlSecondsAfterFinished").as_u64();
    assert_eq!(expiry(), Some(600));
    running.release();
    first.finish().assert_success();
    assert_eq!(expiry(), None);
    assert!(ns.get(&report).items("status.active").is_empty());

    ns.create(job("scheduled").set("spec.suspend", true).owned_by(&report));
    ns.run(RUN, "cronjob/report", ()).assert_exit(125).assert_stderr("job.batch/scheduled has not ended");
}

#[test]
fn of_two_runs_that_start_at_once_only_one_gets_a_job() {
    let ns = cluster().namespace();
    ns.create(cron_job("report").set("spec.concurrencyPolicy", "Forbid"));
    let (running, arrivals) = (ns.hold(Step::Run, ""), AtomicUsize::new(0));
    let proxy = ns.proxy(move |request| {
        if request.method == "POST" && request.path.contains("/jobs") {
            arrivals.fetch_add(1, Ordering::SeqCst);
            eventually(|| arrivals.load(Ordering::SeqCst) >= 2);
        }
        None
    });
    let runs = [(); 2].map(|()| ns.command(RUN).args("cronjob/report --keep").kubeconfig(proxy.kubeconfig()).spawn());
    ns.await_any("pod", |pod| pod.condition("Ready") == "True");
    running.release();
    let mut codes = runs.map(|run| run.finish().code);
    codes.sort();
    assert_eq!((codes, ns.list("jobs").len()), ([0, 125], 1));
    assert_eq!(proxy.count(|request| request.method == "DELETE"), 0);
}

#[test]
fn a_job_that_has_ended_in_time_keeps_its_result_although_its_log_takes_too_long() {
    let ns = cluster().namespace();
    let (over, has_hung) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (is_over, hangs) = (over.clone(), has_hung.clone());
    let proxy = ns.proxy(move |request| {
        if request.path.contains("/log") {
            hangs.fetch_add(1, Ordering::SeqCst);
            eventually(|| is_over.load(Ordering::SeqCst) > 0);
        }
        None
    });
    let run = ns.command(RUN).args("--timeout 20s").manifests(job("quick")).kubeconfig(proxy.kubeconfig()).run();
    over.store(1, Ordering::SeqCst);
    run.assert_success().assert_stderr("is not shown in full").assert_stderr("until it expires");
    assert!(has_hung.load(Ordering::SeqCst) > 0 && ns.list("jobs").len() == 1);
}

#[test]
fn a_broken_connection_loses_no_line_and_doubles_none() {
    let ns = cluster().namespace();
    let (proxy, running, begun) = (ns.recording_proxy(), ns.hold(Step::Run, ""), ns.print("", "same\nsame\n"));
    let run = ns.command(RUN).manifests(job("steps")).kubeconfig(proxy.kubeconfig()).spawn();
    run.await_stdout("same\nsame\n");
    proxy.cut_connections();
    let _rest = ns.print("", "same\nsame\nsame\nlast\n");
    begun.release();
    running.release();
    assert_eq!(run.finish().assert_success().stdout, "same\nsame\nsame\nlast\n");
}

#[test]
fn what_cannot_be_run_exits_with_125_and_a_dry_run_only_prints_the_job() {
    let ns = cluster().namespace();
    ns.create(config_map("a"));
    ns.create(stateful_set_with_claim("db").set("spec.replicas", 0));
    for (flags, words) in [
        ("", "required"),
        ("--nonsense", "--nonsense"),
        ("deploy/absent", "does not exist"),
        ("cm/a", "no Pod template"),
        ("sts/db -c db", "only main"),
        ("sts/db --env A", "NAME=VALUE"),
        ("sts/db --", "is a variable unset?"),
    ] {
        assert_eq!(ns.run(RUN, flags, ()).assert_exit(125).assert_stderr(words).stdout, "");
    }
    ns.run(RUN, "", [job("a"), job("b")]).assert_exit(125).assert_stderr("must be one object");
    ns.run(RUN, "", job("a").container("imagee", "x")).assert_exit(125).assert_stderr("imagee");
    ns.run(RUN, "", job("a").set("spec.completions", 0)).assert_exit(125).assert_stderr("would run no Pod");
    let blind = ns.account("blind", &[rule("*", "jobs")], &[]);
    ns.command(RUN).manifests(job("a")).kubeconfig(blind).run().assert_exit(125).assert_stderr("is not created");
    let printed = parse_yaml(&ns.run(RUN, "sts/db --dry-run -- true", ()).assert_success().stdout);
    assert_eq!(printed[0].text("spec.template.spec.volumes.0.persistentVolumeClaim.claimName"), "data-db-0");
    assert_nothing_left(&ns);
}
