use serde_json::{Value, json};

use super::{Changes, Ending, Referee, Selecting, lost_policies, make};
use crate::model::json::Json;
use crate::model::object::ObjectId;

fn web() -> Value {
    let probe = json!({"httpGet": {"port": "http"}});
    let app = json!({
        "name": "app", "image": "web:1", "args": ["serve"], "livenessProbe": probe, "ports": [{"containerPort": 80, "hostPort": 80}],
        "env": [{"name": "MODE", "value": "a"}, {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}}],
    });
    let mesh = json!({"name": "mesh", "restartPolicy": "Always", "startupProbe": probe, "ports": [{"name": "http", "containerPort": 15021}]});
    let labels =
        json!({"app": "web", "tier": "front", "zone": "a", "db": "allowed", "app.kubernetes.io/managed-by": "Helm"});
    let pod = json!({"serviceAccountName": "web", "initContainers": [{"name": "setup"}, mesh], "containers": [app, {"name": "proxy", "readinessProbe": probe}]});
    json!({"metadata": {"name": "web", "uid": "u"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

fn job_of(kind: &str, source: &Value, changes: &Changes, services: Option<&[Value]>) -> Result<Value, String> {
    let id = ObjectId::new(if kind.ends_with("Job") { "batch" } else { "apps" }, kind, "shop", "web");
    let budgets = [json!({"spec": {"selector": {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}}})];
    make(&id, source, changes, Selecting { services, budgets: &budgets }, "abcde").map(|task| task.job)
}

#[test]
fn a_workload_becomes_one_try_that_nobody_selects() {
    let changes = Changes {
        command: vec!["echo".into(), "$$ $(A)".into()],
        env: vec![("MODE".into(), "b".into())],
        ..Changes::default()
    };
    let service = json!({"spec": {"selector": {"tier": "front"}}});
    let job = job_of("Deployment", &web(), &changes, Some(&[service, json!({"spec": {}})])).unwrap();
    assert_eq!((job.name(), job.number("spec.backoffLimit")), ("web-abcde", 0));
    assert_eq!(*job.at("spec.template.metadata.labels"), json!({"db": "allowed"}));
    let env = json!([{"name": "MODE", "value": "b"}, {"name": "APP", "value": "web"}]);
    let expected = json!({
        "serviceAccountName": "web",
        "restartPolicy": "Never",
        "initContainers": [
            {"name": "setup"},
            {"name": "mesh", "restartPolicy": "Always", "startupProbe": {"httpGet": {"port": 15021}}},
            {"name": "proxy", "restartPolicy": "Always"},
        ],
        "containers": [{"name": "app", "image": "web:1", "command": ["echo", "$$$$ $$(A)"], "env": env}],
    });
    assert_eq!(*job.at("spec.template.spec"), expected);
    assert_eq!(*job_of("Deployment", &web(), &changes, None).unwrap().at("spec.template.metadata.labels"), json!({}));
    let other = Changes { container: Some("ap".into()), ..Changes::default() };
    assert_eq!(job_of("Deployment", &web(), &other, None).unwrap_err(), "it has no container ap, only app, proxy");
}

#[test]
fn a_job_keeps_its_retries_and_loses_what_ties_it_to_its_first_run() {
    let template = json!({"metadata": {"labels": {"job-name": "web", "team": "a"}}, "spec": {"restartPolicy": "OnFailure", "containers": [{"name": "a"}, {"name": "b"}]}});
    let spec = json!({"backoffLimit": 4, "suspend": true, "ttlSecondsAfterFinished": 0, "activeDeadlineSeconds": 20, "selector": {}, "template": template});
    let changes = Changes { keep: true, timeout: Some(std::time::Duration::from_secs(60)), ..Changes::default() };
    for (kind, source) in
        [("Job", json!({"spec": spec})), ("CronJob", json!({"spec": {"jobTemplate": {"spec": spec}}}))]
    {
        let job = job_of(kind, &source, &changes, None).unwrap();
        assert_eq!(
            Vec::from_iter(job.entries("spec").map(|(key, _)| key.as_str())),
            ["activeDeadlineSeconds", "backoffLimit", "template"]
        );
        assert_eq!((job.number("spec.backoffLimit"), job.number("spec.activeDeadlineSeconds")), (4, 20));
        assert_eq!(
            (job.at("spec.template.spec"), job.at("spec.template.metadata.labels")),
            (&template["spec"], &json!({"team": "a"}))
        );
    }
}

#[test]
fn a_policy_that_the_pod_falls_out_of_is_named() {
    let policy = |name: &str, from: Value| json!({"metadata": {"name": name}, "spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {"matchLabels": from}}]}]}});
    let policies = [
        policy("lost", json!({"app": "web"})),
        policy("kept", json!({"db": "allowed"})),
        policy("other", json!({"app": "api"})),
    ];
    let (old, new) = (json!({"app": "web", "db": "allowed"}), json!({"db": "allowed"}));
    assert_eq!(Vec::from_iter(lost_policies(&policies, &old, &new)), ["lost"]);
}

#[test]
fn an_ending_goes_by_all_that_was_seen() {
    let job = |condition: &str, reason: &str| {
        let spec =
            json!({"template": {"spec": {"initContainers": [{"name": "init"}], "containers": [{"name": "main"}]}}});
        json!({"spec": spec, "status": {"conditions": [{"type": condition, "status": "True", "reason": reason, "message": "m"}]}})
    };
    let pod = |phase: &str, name: &str, state: Value| {
        let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main"}]});
        json!({"metadata": {"uid": "p"}, "spec": spec, "status": {"phase": phase, "containerStatuses": [{"name": name, "state": state}]}})
    };
    let exit = |code: i32| json!({"terminated": {"exitCode": code}});
    let with = |mut pod: Value, pointer: &str, value: Value| {
        *pod.pointer_mut(pointer).unwrap() = value;
        pod
    };
    let injected = |code: i32| {
        with(pod("Running", "main", exit(code)), "/spec/containers", json!([{"name": "main"}, {"name": "mesh"}]))
    };
    let running = pod("Running", "main", json!({"running": {}}));
    let evicted = with(running.clone(), "/metadata", json!({"uid": "p", "deletionTimestamp": "now"}));
    let (open, complete, failed) = (job("None", ""), job("Complete", ""), job("Failed", "BackoffLimitExceeded"));
    let exited = |code: i32| Some(Ending::Exited { container: "main".into(), code, is_out_of_memory: false });
    let not_run = |why: &str| Some(Ending::NotRun(why.into()));
    for (looks, expected) in [
        (vec![(&complete, Some(pod("Succeeded", "main", exit(0))))], Some(Ending::Succeeded)),
        (vec![(&open, Some(pod("Failed", "main", exit(3))))], None),
        (vec![(&open, Some(pod("Failed", "main", exit(3)))), (&failed, None)], exited(3)),
        (vec![(&failed, Some(running))], None),
        (
            vec![(&failed, Some(pod("Failed", "init", exit(3))))],
            not_run("init container init has ended with exit code 3"),
        ),
        (vec![(&open, Some(injected(0)))], Some(Ending::Succeeded)),
        (vec![(&open, Some(injected(4)))], exited(4)),
        (
            vec![(&open, Some(evicted)), (&complete, Some(pod("Succeeded", "main", exit(0))))],
            not_run("its Pod was evicted or deleted while it ran"),
        ),
        (vec![(&job("Failed", "DeadlineExceeded"), None)], Some(Ending::OutOfTime)),
    ] {
        let mut referee = Referee::new("main");
        let endings = Vec::from_iter(looks.iter().map(|(job, pod)| referee.look(Some(job), &Vec::from_iter(pod))));
        assert_eq!(endings.last().unwrap(), &expected, "{looks:?}");
    }
    assert_eq!(Referee::new("main").look(None, &[]), not_run("someone has deleted the Job"));
}
