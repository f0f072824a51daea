//! `--rollback-on-failure`.

use super::*;

#[test]
fn what_the_run_created_goes_and_what_it_adopted_is_let_go() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), config_map("former")]).assert_success();
    let stranger = ns.create(config_map("stranger"));
    let kept = deployment("kept").annotation("kubectl-lifecycle/keep", "true").env_from("secret", "needed");
    let generated = config_map("").unset("metadata.name").set("metadata.generateName", "run-");
    let adopted = config_map("stranger").set("data.key", "ours");
    let newer = [settings("2"), deployment("new"), adopted, kept, secret("needed"), generated, failing_job()];

    let run = prune(&ns, "--atomic", newer);

    assert_last_line(run.assert_exit(1).assert_stderr("effects stay"), "and rolled back");
    assert_ends_as(&run, "deployment.apps/new", "deleted");
    assert_ends_as(&run, "secret/needed", "kept");
    assert!(ns.list("configmaps").iter().all(|it| !it.name().starts_with("run-")));
    assert!(ns.exists("configmap/former") && ns.exists("deployment/kept") && !ns.exists("job/check"));
    assert_eq!((setting(&ns), outcomes(&ns)), ("1".into(), "ready rolled-back".into()));
    prune(&ns, "--yes", settings("1")).assert_success();
    let after = ns.get("configmap/stranger");
    assert_eq!((&after["data"], after.at("metadata.labels")), (&stranger["data"], &Value::Null));
}

#[test]
fn an_object_that_someone_has_changed_since_is_left_and_named() {
    let ns = cluster().namespace();
    apply(&ns, "", [settings("1"), config_map("other")]).assert_success();
    let hold = ns.hold(Step::Run, "check");
    let newer = [settings("2"), config_map("other").set("data.key", "2"), config_map("new"), failing_job()];
    let run = ns.spawn("ordered-apply", ATOMIC, newer);
    ns.await_object("job/check", |_| true);
    ns.patch("configmap/settings", json!({"data": {"key": "theirs"}}));
    ns.patch("configmap/new", json!({"data": {"more": "theirs"}}));
    hold.release();

    let run = run.finish();

    run.assert_exit(1).assert_stderr("\"kubectl-patch\" changed data.key");
    assert_ends_as(&run, "configmap/settings", "kept");
    assert_ends_as(&run, "configmap/new", "kept");
    assert_eq!((setting(&ns).as_str(), ns.get("configmap/other").text("data.key")), ("theirs", "value"));
}

#[test]
fn what_was_replaced_is_replaced_back_and_what_was_pruned_first_is_restored() {
    let ns = cluster().namespace();
    let node_port = |name: &str| service(name).set("spec.type", "NodePort");
    prune(&ns, "", [settings("1").set("immutable", true), node_port("old"), deployment("web")]).assert_success();
    let (old, web) = (ns.get("service/old"), ns.get("deployment/web"));
    let successor = node_port("new").set("spec.ports.0.nodePort", old.at("spec.ports.0.nodePort").clone());
    let relabelled =
        deployment("web").set("spec.selector.matchLabels.v", "2").set("spec.template.metadata.labels.v", "2");
    let newer = [settings("2").set("immutable", true), successor, relabelled, failing_job()];

    let run = prune(&ns, "--prune-first --recreate --atomic", newer);

    assert_last_line(run.assert_exit(1), "and rolled back");
    assert_eq!((run.count("restored"), setting(&ns)), (3, "1".into()));
    assert_eq!((&ns.get("service/old")["spec"], &ns.get("deployment/web")["spec"]), (&old["spec"], &web["spec"]));
    prune(&ns, "--yes", deployment("web")).assert_success().assert_result("service/old", "pruned");
}

#[test]
fn a_timeout_is_undone_within_a_deadline_of_its_own_and_stays_exit_3() {
    let ns = cluster().namespace();
    apply(&ns, "", deployment("web")).assert_success();
    let flags = "--atomic --timeout 4s --rollback-timeout 2m";

    let run = ns.run("recreate", flags, deployment("web").image("web:2").fate(Fate::Unready));

    assert_last_line(run.assert_exit(3), "and rolled back");
    assert_eq!(ns.get("deployment/web").at("spec.template.spec.containers.0.image"), "registry.k8s.io/pause:3.10");
    apply(&ns, "--rollback-timeout 1m", deployment("web")).assert_exit(2);
}

#[test]
fn the_last_line_says_when_the_rollback_failed_too() {
    let ns = cluster().namespace();
    let web = deployment("web").set("spec.strategy.type", "Recreate");
    prune(&ns, "", &web).assert_success();
    let _broken = ns.impose(Fate::Crash(1), "web");

    let run = prune(&ns, &format!("{ATOMIC} --rollback-timeout 3s"), web.image("web:2"));

    assert_last_line(run.assert_exit(1), "the rollback failed too");
    assert_eq!(outcomes(&ns), "ready failed");
}

#[test]
fn a_signal_undoes_nothing() {
    let ns = cluster().namespace();
    prune(&ns, "", settings("1")).assert_success();
    let _hold = ns.hold(Step::Run, "check");
    let run = ns.spawn("ordered-apply", set(&ns, ATOMIC), [settings("2"), failing_job()]);
    ns.await_object("job/check", |_| true);
    eventually(|| outcomes(&ns) == "ready running");

    run.signal(Signal::Interrupt);

    run.finish().assert_exit(130);
    assert_eq!((setting(&ns), outcomes(&ns)), ("2".into(), "ready interrupted".into()));
}

#[test]
fn autoscaled_replicas_stay() {
    let ns = cluster().namespace();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .set("spec", json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 5}));
    apply(&ns, "", deployment("web")).assert_success();
    let hold = ns.hold(Step::Run, "check");
    let run = ns.spawn("ordered-apply", ATOMIC, [deployment("web").image("web:2"), failing_job()]);
    ns.await_object("job/check", |_| true);
    ns.create(autoscaler.set("spec.minReplicas", 3));
    ns.await_object("deployment/web", |web| web["spec"]["replicas"] == 3);
    hold.release();

    assert_ends_as(run.finish().assert_exit(1), "deployment.apps/web", "restored");
    assert_eq!(ns.get("deployment/web")["spec"]["replicas"], 3);
}

#[test]
fn a_point_of_no_return_stops_an_undo_and_makes_a_rollback_ask() {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), secret("a"), secret("b")]).assert_success();
    let migration = job("migrate").annotation(POINT_OF_NO_RETURN, "true");
    let unreached = migration.clone().annotation("kubectl-lifecycle/wave", "10");
    assert_last_line(prune(&ns, ATOMIC, [settings("2"), unreached, failing_job()]).assert_exit(1), "and rolled back");

    prune(&ns, ATOMIC, [settings("2"), migration, failing_job()]).assert_exit(1).assert_stderr("point of no return");
    roll_back(&ns, "").assert_exit(1).assert_stderr("revision 3 wrote job.batch/migrate").assert_stderr("--yes");
    let asking = ns.command("ordered-rollback").args(set(&ns, "")).on_terminal().spawn();
    asking.await_stderr("across a point of no return").await_stderr("Go ahead?").press("n\n");
    asking.finish().assert_exit(1);
    assert_eq!(setting(&ns), "2");

    roll_back(&ns, "--yes").assert_success();
    assert_eq!(setting(&ns), "1");
    apply(&ns, "", settings("1").annotation(POINT_OF_NO_RETURN, "yes")).assert_exit(2);
}

#[test]
fn rollback_hooks_come_from_the_newer_input_and_run_around_the_way_back() {
    for flags in [ATOMIC, "", "--wait=false"] {
        let ns = cluster().namespace();
        let hook = |name: &str, moment: &str| job(name).annotation("helm.sh/hook", moment);
        prune(&ns, "", [settings("1"), hook("older", "pre-rollback")]).assert_success();
        let mut newer = vec![settings("2"), hook("before", "pre-rollback"), hook("after", "post-rollback")];
        newer.extend((flags != "--wait=false").then(failing_job));
        let history = ns.record(["jobs"]);

        prune(&ns, flags, newer);
        if flags != ATOMIC {
            assert!(!ns.exists("job/before"));
            roll_back(&ns, "").assert_success();
        }

        let restored = ns.get("configmap/settings");
        assert!(
            history.created("job/before") < restored.revision() && restored.revision() < history.created("job/after")
        );
        assert!(setting(&ns) == "1" && !ns.exists("job/older"));
    }
}
