use std::sync::{Mutex, mpsc};

use super::*;

#[test]
fn a_slow_rollout_is_looked_into_and_gets_no_cause() {
    let ns = cluster().namespace();
    let (slow, proxy) = (ns.hold(Step::Start, ""), ns.recording_proxy());
    let app =
        [deployment("web").set("spec.replicas", 3), service("web"), stateful_set_with_claim("db"), job("migrate")];

    let run = ns.command("ordered-apply").manifests(app).kubeconfig(proxy.kubeconfig()).spawn();
    eventually(|| proxy.count(is_lease_read) >= 4);
    slow.release();

    run.finish().assert_success().assert_never_printed("cause:");
}

#[test]
fn a_run_that_does_not_stall_sends_no_request_for_diagnosis() {
    let ns = cluster().namespace();
    let proxy = ns.recording_proxy();
    let probed = deployment("web").container("readinessProbe.tcpSocket.port", 80);
    ns.run("ordered-apply", [], [probed, service("web")]).assert_success();

    ns.command("wait-ready").args("deployment/web service/web").kubeconfig(proxy.kubeconfig()).run().assert_success();

    assert_eq!(
        proxy.count(|it| ["/leases", "/events", "/pods", "/nodes"].iter().any(|kind| it.path.contains(kind))),
        0
    );
}

#[test]
fn the_requests_of_a_look_do_not_grow_with_the_number_of_objects() {
    let ns = cluster().namespace();
    let targets: Vec<String> = (0..8).map(|number| format!("deployment/web{number}")).collect();
    for number in 0..8 {
        ns.create(deployment(&format!("web{number}")).fate(Fate::ImageMissing));
    }
    await_reasons(&ns, &targets.iter().map(|target| (target.as_str(), "ImagePullBackOff")).collect::<Vec<_>>());
    let proxy = ns.recording_proxy();

    ns.command("wait-ready").args(&targets).args("--timeout=0").kubeconfig(proxy.kubeconfig()).run().assert_exit(3);

    for kind in ["/pods", "/replicasets", "/events", "/nodes"] {
        assert!(proxy.count(|request| request.path.contains(kind)) <= 2, "{kind}");
    }
}

#[test]
fn what_rbac_hides_is_said_and_is_no_error() {
    let ns = cluster().namespace();
    let viewer = ns.account("viewer", &[rule("get,list,watch", "deployments,pods")], &[]);
    let blind = ns.account("blind", &[rule("get,list,watch", "deployments")], &[]);
    ns.create(deployment("probe").fate(Fate::Unready));
    ns.create(deployment("crash").fate(Fate::Crash(1)).logs("private"));

    let run =
        await_reasons_as(&ns, &viewer, &[("deployment/probe", "Unhealthy"), ("deployment/crash", "CrashLoopBackOff")]);

    assert_message(&run, "deployment/probe", "probe probably fails (you may not list events");
    run.assert_exit(3).assert_stderr("you may not read its log").assert_never_printed("private");
    let run = await_reasons_as(&ns, &blind, &[("deployment/crash", "Progressing")]);
    run.assert_exit(3).assert_stderr("you may not list its Pods");
}

#[test]
fn reads_that_hang_or_fail_hold_up_neither_the_exit_nor_the_other_facts() {
    let ns = cluster().namespace();
    ns.create(deployment("web").fate(Fate::ImageMissing));
    let (_until_the_end, never) = mpsc::channel::<()>();
    let never = Mutex::new(never);
    let proxy = ns.proxy(move |request| {
        if request.path.ends_with("/events") {
            let _ = never.lock().unwrap().recv();
        }
        request.path.contains("/leases/").then(|| Response::failure(500, "InternalError", "etcd is slow"))
    });

    let run = await_reasons_as(&ns, proxy.kubeconfig(), &[("deployment/web", "ImagePullBackOff")]);

    run.assert_exit(3).assert_never_printed("etcd is slow");
}
