use std::rc::Rc;

use serde_json::{Value, json};

use super::outlook::{Outlook, Prospect};
use super::{Verdict, immutable, needs, sample, services, trial};
use crate::model::api_error::ApiError;
use crate::model::catalog;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};

fn merged(mut base: Value, patch: Value) -> Value {
    match patch {
        Value::Object(fields) => {
            for (key, value) in fields {
                base[&key] = merged(base[&key].take(), value);
            }
            base
        }
        value => value,
    }
}

fn object(kind: &str, name: &str, fields: Value) -> Value {
    merged(json!({"kind": kind, "metadata": {"name": name, "namespace": "shop"}}), fields)
}

fn deployment(name: &str, image: &str, fields: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template});
    merged(object("Deployment", name, json!({"spec": spec, "status": {"replicas": 1, "availableReplicas": 1}})), fields)
}

fn pod(app: &str, spec: Value) -> Rc<Value> {
    let metadata = json!({"labels": {"app": app}, "ownerReferences": [{"controller": true}]});
    Rc::new(object(
        "Pod",
        app,
        json!({"metadata": metadata, "spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    ))
}

/// Null stands for an object that is absent.
fn change(before: Value, after: Value) -> Prospect {
    let body = Rc::new(if after.is_null() { before.clone() } else { after.clone() });
    let resource = ["", "apps", RBAC_GROUP].iter().find_map(|group| catalog::stable(group, body.text("kind"))).unwrap();
    let item = Item { role: Role::Apply, ..Item::of_live(resource, body) };
    let state = |value: &Value| (!value.is_null()).then(|| Rc::new(value.clone()));
    Prospect {
        item,
        before: state(&before),
        after: state(&after),
        is_written: before != after,
        is_replaced: false,
        is_read: true,
        is_provisional: false,
        doubt: None,
    }
}

fn word(verdict: Option<&Verdict>) -> &'static str {
    match verdict {
        None => "pass",
        Some(Verdict::Refuse(_)) => "refuse",
        Some(_) => "warn",
    }
}

#[test]
fn a_rollout_must_surge_only_if_it_may_stop_no_pod() {
    let rolling = |replicas: i64, bounds: Value| json!({"spec": {"replicas": replicas, "strategy": {"rollingUpdate": bounds}}, "status": {"replicas": replicas, "availableReplicas": replicas}});
    for (fields, expected) in [
        (rolling(3, json!({})), true),
        (rolling(4, json!({})), false),
        (rolling(9, json!({"maxUnavailable": 0})), true),
        (rolling(9, json!({"maxUnavailable": "10%"})), true),
        (rolling(1, json!({"maxUnavailable": 1})), false),
        (rolling(1, json!({"maxSurge": 0})), false),
        (json!({"spec": {"strategy": {"type": "Recreate"}}}), false),
        (json!({"status": {"availableReplicas": 0}}), false),
    ] {
        let workload = deployment("web", "a", fields.clone());
        assert_eq!(
            sample::must_surge(&ObjectId::new("apps", "Deployment", "shop", "web"), &workload, &workload),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn a_full_quota_refuses_only_a_rollout_for_which_nothing_can_make_room() {
    let full = |requested: u32| ApiError {
        code: 403,
        message: format!(
            "pods \"p\" is forbidden: exceeded quota: q, requested: pods={requested}, used: pods=2, limited: pods=2"
        ),
        ..ApiError::default()
    };
    let rolled =
        |name: &str, fields: Value| change(deployment(name, "a", fields.clone()), deployment(name, "b", fields));
    let recreating = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let quota = |pods: u32| object("ResourceQuota", "q", json!({"spec": {"hard": {"pods": pods}}}));
    let (serving, passing) = (pod("web", json!({})), pod("task", json!({"restartPolicy": "Never"})));
    for (name, all, requested, pods, expected) in [
        ("surge", vec![rolled("web", json!({}))], 1, Some(vec![serving.clone()]), "refuse"),
        ("two surges", vec![rolled("web", json!({})), rolled("api", json!({}))], 1, Some(vec![]), "refuse"),
        ("a Job runs", vec![rolled("web", json!({}))], 1, Some(vec![passing]), "warn"),
        ("hidden Pods", vec![rolled("web", json!({}))], 1, None, "warn"),
        ("a new quota", vec![rolled("web", json!({})), change(quota(2), quota(3))], 1, Some(vec![]), "warn"),
        (
            "a prune",
            vec![rolled("web", json!({})), change(deployment("old", "a", json!({})), Value::Null)],
            1,
            Some(vec![]),
            "warn",
        ),
        ("old Pods first", vec![rolled("web", recreating.clone())], 1, Some(vec![]), "pass"),
        ("never fits", vec![rolled("web", recreating)], 3, Some(vec![]), "refuse"),
        ("new", vec![change(Value::Null, deployment("web", "a", json!({})))], 1, Some(vec![]), "warn"),
    ] {
        let outlook = Outlook::from_iter(all);
        assert_eq!(
            word(trial::over_quota(&outlook, &outlook.all[0], &full(requested), pods.as_deref()).as_ref()),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_missing_key_refuses_only_if_nobody_may_add_it() {
    let reader = |key: &str, is_optional: bool| {
        let variable =
            json!({"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": key, "optional": is_optional}}});
        deployment(
            "web",
            "a",
            json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "env": [variable]}]}}}}),
        )
    };
    let new = |object: Value| change(Value::Null, object);
    let secret = |fields: Value| object("Secret", "db", merged(json!({"data": {"password": "eA=="}}), fields));
    let typo = || new(reader("pasword", false));
    let writer = object("Role", "r", json!({"rules": [{"resources": ["secrets"], "verbs": ["patch"]}]}));
    let renamed = object("Secret", "db", json!({"data": {"other": "eA=="}}));
    for (name, all, expected) in [
        ("there", vec![new(reader("password", false)), new(secret(json!({})))], "pass"),
        ("typo", vec![typo(), new(secret(json!({})))], "refuse"),
        ("optional", vec![new(reader("pasword", true)), new(secret(json!({})))], "pass"),
        ("empty", vec![typo(), new(object("Secret", "db", json!({})))], "warn"),
        (
            "generated",
            vec![typo(), new(secret(json!({"metadata": {"annotations": {"example.test/generate": "pasword"}}})))],
            "warn",
        ),
        ("a writer", vec![typo(), new(secret(json!({}))), new(writer.clone())], "warn"),
        (
            "no replicas",
            vec![new(merged(reader("pasword", false), json!({"spec": {"replicas": 0}}))), new(secret(json!({})))],
            "warn",
        ),
        (
            "lost",
            vec![change(reader("password", false), reader("password", false)), change(secret(json!({})), renamed)],
            "warn",
        ),
        (
            "unmounted",
            vec![
                new(deployment(
                    "web",
                    "a",
                    json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "db", "items": [{"key": "pasword"}]}}]}}}}),
                )),
                new(secret(json!({}))),
            ],
            "pass",
        ),
        ("absent", vec![typo()], "warn"),
        ("absent, with a writer", vec![typo(), new(writer)], "pass"),
    ] {
        let outside = needs::Outside::from([(ObjectId::new("", "Secret", "shop", "db"), None)]);
        assert_eq!(
            word(needs::judge(&Outlook::from_iter(all), &outside).first().map(|(_, verdict)| verdict)),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_service_may_not_lose_its_last_pod() {
    let service = |app: &str| object("Service", "web", json!({"spec": {"selector": {"app": app}}}));
    let web = || deployment("web", "a", json!({}));
    let relabelled = deployment("web", "a", json!({"spec": {"template": {"metadata": {"labels": {"app": "shop"}}}}}));
    let pods = |apps: &[&str]| Vec::from_iter(apps.iter().map(|app| pod(app, json!({}))));
    for (name, selected, others, pods, expected) in [
        ("typo", "wbe", vec![change(web(), web())], pods(&["web"]), "refuse"),
        ("relabelled", "web", vec![change(web(), relabelled.clone())], pods(&["web"]), "refuse"),
        ("both", "shop", vec![change(web(), relabelled)], pods(&["web"]), "pass"),
        (
            "to a new workload",
            "green",
            vec![change(Value::Null, deployment("green", "a", json!({})))],
            pods(&["web"]),
            "pass",
        ),
        (
            "to no replicas",
            "green",
            vec![change(Value::Null, deployment("green", "a", json!({"spec": {"replicas": 0}})))],
            pods(&["web"]),
            "refuse",
        ),
        ("to a neighbour", "green", vec![], pods(&["web", "green"]), "pass"),
        ("had none", "wbe", vec![], pods(&[]), "pass"),
        ("pruned", "web", vec![change(web(), Value::Null)], pods(&["web"]), "warn"),
    ] {
        let outlook = Outlook::from_iter(others.into_iter().chain([change(service("web"), service(selected))]));
        let suspect = services::suspect(&outlook, &ObjectId::new("", "Service", "shop", "web"), &service("web"));
        let verdict = suspect.and_then(|suspect| suspect.judge(&outlook, &pods));
        assert_eq!(word(verdict.as_ref().map(|(_, verdict)| verdict)), expected, "{name}");
    }
}

#[test]
fn immutable_content_is_replaced_only_if_no_pod_keeps_the_old_copy() {
    let spec = json!({"volumes": [{"name": "v", "configMap": {"name": "conf"}}]});
    let user = |name: &str, strategy: &str| {
        let fields = json!({"spec": {"strategy": {"type": strategy}, "template": {"spec": spec}}});
        change(deployment(name, "a", fields.clone()), deployment(name, "b", fields))
    };
    let source =
        change(object("ConfigMap", "conf", json!({"data": {"a": "1"}})), object("ConfigMap", "conf", json!({})));
    for (name, all, apps, expected) in [
        ("unused", vec![], vec![], "pass"),
        ("rolling", vec![user("web", "RollingUpdate")], vec!["web"], "refuse"),
        ("stops first", vec![user("web", "Recreate")], vec!["web"], "pass"),
        ("a neighbour", vec![user("web", "Recreate")], vec!["web", "other"], "refuse"),
        ("two", vec![user("web", "Recreate"), user("api", "Recreate")], vec!["web", "api"], "refuse"),
    ] {
        let pods = Vec::from_iter(apps.iter().map(|app| pod(app, spec.clone())));
        assert_eq!(
            word(immutable::judge_one(&Outlook::from_iter(all), &source, Some(&pods)).as_ref()),
            expected,
            "{name}"
        );
    }
}
