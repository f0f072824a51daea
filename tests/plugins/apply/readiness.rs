//! When the last wait ends.

use super::*;

#[test]
fn the_run_ends_when_every_kind_of_workload_is_ready() {
    let ns = cluster().namespace();
    let start = ns.hold(Step::Start, "");
    let replica_set = deployment("plain").set("kind", "ReplicaSet");
    let workloads = [
        deployment("web"),
        service("web"),
        stateful_set_with_claim("db"),
        daemon_set("agent"),
        replica_set,
        pod("solo"),
        job("once"),
    ];

    let run = ns.spawn(APPLY, TIMEOUT, &workloads);
    eventually(|| ns.list("pods").len() == 6);
    run.await_stderr("waiting for");
    assert_eq!(run.stdout(), "");
    start.release();

    assert_eq!(run.finish().assert_success().count("created"), workloads.len());
    assert!(ns.has_ready_endpoint("web"));
    assert!(
        ["deployment/web", "statefulset/db", "replicaset/plain"].iter().all(|target| is_available(&ns.get(target)))
    );
    assert_eq!(ns.get("daemonset/agent").at("status.numberReady"), 1);
    assert_eq!((ns.get("pod/solo").condition("Ready"), ns.get("job/once").condition("Complete")), ("True", "True"));
}

#[test]
fn what_is_not_meant_to_run_is_ready_without_a_pod() {
    let ns = cluster().namespace();
    let _start = ns.hold(Step::Start, "");
    let ingress = object("networking.k8s.io/v1", "Ingress", "web");
    let manifests = [
        idle_deployment("zero"),
        service("zero"),
        cron_job("yearly"),
        daemon_set("nowhere").set_in_pod("spec.nodeSelector.absent", "true"),
        service("nowhere"),
        claim("unused"),
        service("unbacked").set("spec.type", "LoadBalancer"),
        ingress.set("spec.defaultBackend.service", json!({"name": "zero", "port": {"number": 80}})),
        plain_crd(&ns, "Note"),
        ns.custom("Note", "a"),
    ];
    assert_eq!(apply(&ns, &manifests).assert_never_printed("warning").count("created"), manifests.len());
}

#[test]
fn what_is_paused_or_suspended_is_idle_with_a_warning() {
    let ns = cluster().namespace();
    let _start = ns.hold(Step::Start, "");
    let idle = [
        deployment("paused").set("spec.paused", true),
        job("suspended").set("spec.suspend", true),
        stateful_set("manual").set("spec.updateStrategy.type", "OnDelete"),
    ];
    let run = ns.run(APPLY, "-o json", [idle.as_slice(), &[service("paused")]].concat());
    run.assert_success().assert_stderr("it is paused").assert_stderr("it is suspended").assert_stderr("OnDelete");
    for manifest in &idle {
        let line = run.json_result(manifest);
        assert_eq!((line.text("result"), line.text("reason")), ("created", "Idle"));
    }
}

#[test]
fn a_suspended_hook_is_waited_for() {
    let ns = cluster().namespace();
    let hook = job("queued")
        .set("spec.suspend", true)
        .annotation("helm.sh/hook", "pre-install")
        .annotation("helm.sh/hook-delete-policy", "hook-succeeded");

    let run = ns.spawn(APPLY, TIMEOUT, [hook, config_map("after")]);
    run.await_stderr("it is suspended").assert_running();
    assert!(ns.exists("job/queued") && !ns.exists("configmap/after"));
    ns.patch("job/queued", json!({"spec": {"suspend": false}}));

    run.finish().assert_success().assert_result("configmap/after", "created");
}

#[test]
fn a_rollout_is_not_ready_while_old_pods_count() {
    let ns = cluster().namespace();
    let workloads = [deployment("web"), stateful_set("db"), daemon_set("agent")];
    apply(&ns, &workloads);
    let start = ns.hold(Step::Start, "");

    let run = ns.spawn(APPLY, TIMEOUT, workloads.map(|workload| workload.image("new:2")));
    let is_new = |pod: &Value| pod.text("spec.containers.0.image") == "new:2";
    eventually(|| ns.list("pods").iter().filter(|pod| is_new(pod)).count() == 3);
    run.await_stderr("waiting for deployment.apps/web");
    assert_eq!(run.stdout(), "");
    start.release();

    assert_eq!(run.finish().assert_success().count("configured"), 3);
    assert!(ns.list("pods").iter().all(|pod| is_new(pod) || pod.is_terminating()));
}

#[test]
fn a_job_counts_when_it_succeeds_even_if_its_ttl_removes_it_and_fails_if_it_vanishes() {
    let ns = cluster().namespace();
    let brief = |name: &str| job(name).set("spec.ttlSecondsAfterFinished", 0);
    let generated = brief("generated").unset("metadata.name").set("metadata.generateName", "generated-");
    assert_eq!(apply(&ns, [brief("brief"), generated]).count("created"), 2);

    let _running = ns.hold(Step::Run, "long");
    let run = ns.spawn(APPLY, "-o json", job("long"));
    run.await_stderr("1 running");
    ns.delete("job/long");
    assert_eq!(run.finish().assert_exit(1).json_result("job/long").text("result"), "failed");
}

#[test]
fn a_failed_job_a_failed_pod_or_a_missed_progress_deadline_ends_the_run_at_once() {
    let doomed = [
        job("doomed").fate(Fate::Crash(3)).set("spec.ttlSecondsAfterFinished", 0),
        pod("doomed").fate(Fate::Crash(3)).set("spec.restartPolicy", "Never"),
        deployment("doomed").fate(Fate::Unready).set("spec.progressDeadlineSeconds", 1),
    ];
    let start = |manifest: &Value| {
        cluster().namespace().spawn(APPLY, "--timeout=1h", [manifest.clone(), pod("never").fate(Fate::Unready)])
    };
    for (run, manifest) in doomed.each_ref().map(start).into_iter().zip(&doomed) {
        run.finish().assert_exit(1).assert_result(manifest, "failed");
    }
}

#[test]
fn a_fix_after_a_missed_progress_deadline_is_judged_afresh() {
    let ns = cluster().namespace();
    let stuck = deployment("web").fate(Fate::Unready).set("spec.progressDeadlineSeconds", 1);
    ns.run(APPLY, TIMEOUT, stuck).assert_exit(1).assert_stderr("progress deadline");
    apply(&ns, deployment("web").takes(Step::Start, 1.0)).assert_result("deployment/web", "configured");
}

#[test]
fn a_custom_resource_is_judged_by_conditions_of_its_current_generation() {
    let ns = cluster().namespace();
    let report = |kind: &str, status: &str, generation: u32, message: &str| {
        let condition = json!({"type": kind, "status": status, "observedGeneration": generation, "message": message});
        ns.set_status("widget/a", json!({"conditions": [condition]}));
    };
    write(&ns, [ns.crd("Widget"), ns.custom("Widget", "a")]);
    report("Ready", "True", 1, "");

    let run = ns.spawn(APPLY, TIMEOUT, ns.custom("Widget", "a").set("spec.size", 2));
    run.await_stderr("waiting for widget");
    report("Ready", "False", 2, "resizing");
    run.await_stderr("resizing");
    report("Ready", "True", 2, "");
    run.finish().assert_success().assert_result("widget/a", "configured");
}

#[test]
fn a_custom_resource_that_gets_no_status_is_ready_with_a_warning() {
    let ns = cluster().namespace();
    let run = ns.run(APPLY, "-o json", [ns.crd("Widget"), ns.custom("Widget", "a")]);
    let line = run.assert_success().assert_stderr("warning:").json_result("widget/a");
    assert_eq!((line.text("result"), line.text("reason")), ("created", "NoStatus"));
}

#[test]
fn an_address_is_waited_for_on_request() {
    let ns = cluster().namespace();
    let run = ns.spawn(APPLY, "--wait-for-address", service("web").set("spec.type", "LoadBalancer"));
    run.await_stderr("address");
    ns.set_status("service/web", json!({"loadBalancer": {"ingress": [{"hostname": "web.example.test"}]}}));
    run.finish().assert_success();
}

#[test]
fn a_namesake_does_not_answer_for_the_object_that_was_applied() {
    let ns = cluster().namespace();
    let run = ns.spawn(APPLY, TIMEOUT, deployment("web").fate(Fate::Unready));
    run.await_stderr("deployment.apps/web").signal(Signal::Suspend);
    ns.delete("deployment/web");
    ns.create(deployment("web"));
    ns.await_object("deployment/web", is_available);
    run.signal(Signal::Resume);
    run.finish().assert_exit(1).assert_result("deployment/web", "failed");
}

#[test]
fn a_missed_deadline_from_before_fails_only_a_run_that_changes_nothing() {
    let ns = cluster().namespace();
    let web = deployment("web").env_from("secret", "login").set("spec.progressDeadlineSeconds", 1);
    ns.run(APPLY, TIMEOUT, &web).assert_exit(1);
    ns.run(APPLY, TIMEOUT, &web).assert_exit(1).assert_never_printed("may yet recover");

    apply(&ns, [web, secret("login")]).assert_result("deployment/web", "unchanged");
}

#[test]
fn a_pod_with_a_new_image_is_not_ready_on_its_old_container() {
    let ns = cluster().namespace();
    apply(&ns, pod("solo").image("app:1"));
    // Before Kubernetes 1.33 only times in whole seconds show the change, and no real Pod starts so soon.
    let created: jiff::Timestamp = ns.get("pod/solo").text("metadata.creationTimestamp").parse().unwrap();
    eventually(|| jiff::Timestamp::now().as_second() > created.as_second());

    let run = ns.spawn(APPLY, TIMEOUT, pod("solo").image("app:2"));
    run.await_stderr("still runs app:1, not app:2").assert_running();
    let restarted = ns.get("pod/solo").at("status.containerStatuses.0").clone().set("image", "docker.io/library/app:2");
    ns.set_status("pod/solo", json!({"containerStatuses": [restarted]}));

    run.finish().assert_success().assert_result("pod/solo", "configured");
}
