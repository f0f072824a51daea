use std::path::Path;

use serde_json::{Value, json};

use super::{Definition, HealthRules, Rule, find, shipped};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::readiness::{Readiness, Rules, assess};

fn describe(verdict: Readiness) -> (&'static str, String) {
    match verdict {
        Readiness::Ready => ("ready", String::new()),
        Readiness::Idle(why) => ("idle", why.message),
        Readiness::Pending(why) => ("waiting", why.message),
        Readiness::Failed(why) => ("failed", why.message),
        Readiness::NoStatus | Readiness::Unclaimed => ("silent", String::new()),
    }
}

fn directory(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/rules/readiness/health").join(name)
}

#[test]
fn every_shipped_file_is_listed_and_compiles() {
    assert_eq!(directory("shipped").read_dir().unwrap().count(), ["mod.rs"].len() + shipped::FILES.len());
    for rule in shipped::RULES.iter() {
        assert_eq!(Rule::compile(rule.definition.clone()).err(), None, "{:?}", rule.definition);
    }
}

/// A case is an object of generation 2, with its verdict in `is` and a part of its message in `says`.
#[test]
fn every_shipped_rule_has_fixtures_and_judges_them_as_they_say() {
    let mut untried: Vec<&Rule> = shipped::RULES.iter().collect();
    let mut wrong = Vec::new();
    for (name, _) in shipped::FILES {
        let text = std::fs::read_to_string(directory("fixtures").join(format!("{name}.yaml"))).unwrap();
        for kind in serde_yaml::from_str::<Vec<Value>>(&text).unwrap() {
            let id = ObjectId::new(kind.text("apiVersion").split('/').next().unwrap(), kind.text("kind"), "shop", "a");
            for case in kind.items("cases") {
                let mut object = case.clone();
                object["metadata"]["generation"] = json!(2);
                object["metadata"]["namespace"] = json!("shop");
                object.as_object_mut().unwrap().entry("spec").or_insert(json!({}));
                let (verdict, message) = describe(assess(&id, &object, Rules::default()));
                if verdict != case.text("is") || !message.contains(case.text("says")) || message.contains("evaluated") {
                    wrong.push(format!("{} {case}: {verdict}: {message}", id.kind));
                }
                let used = find(&id, &object, None);
                untried.retain(|rule| used.is_none_or(|used| !std::ptr::eq(*rule, used)));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(untried.is_empty(), "{:?}", untried[0].definition);
}

fn judge(rules: &str, group: &str, kind: &str, object: Value) -> (&'static str, String) {
    let definitions: Vec<Definition> = serde_yaml::from_str(rules).unwrap();
    let rules = HealthRules(definitions.into_iter().map(|rule| Rule::compile(rule).unwrap()).collect());
    describe(assess(&ObjectId::new(group, kind, "n", "a"), &object, Rules { health: Some(&rules), ..Rules::default() }))
}

#[test]
fn the_first_true_expression_decides_and_a_missing_field_is_named() {
    let rule =
        "[{apiVersion: a.org/v9, kind: A, inProgress: status.busy, failed: status.db.broken, current: status.up}]";
    let verdict = |status| judge(rule, "a.org", "A", json!({"metadata": {"generation": 2}, "status": status}));
    assert_eq!(verdict(json!({"busy": true, "db": {"broken": true}})).0, "waiting");
    assert_eq!(verdict(json!({"busy": false, "db": {"broken": true}, "up": true})).0, "failed");
    assert_eq!(verdict(json!({"busy": false, "db": {"broken": false}, "up": true})).0, "ready");
    assert_eq!(verdict(json!({"busy": false, "db": {"broken": true}, "observedGeneration": 1})).0, "waiting");
    let missing = verdict(json!({"busy": false, "db": {}, "up": true}));
    assert_eq!(missing, ("waiting", "its health rule needs status.db.broken, which is not set".into()));
    assert!(verdict(json!({"busy": "yes"})).1.contains("not true or false"));
    assert_eq!(verdict(json!({})), ("waiting", "it has no status yet".into()));
}

#[test]
fn the_users_rule_wins_then_one_for_the_kind_then_the_later() {
    let rules = "
        - {apiVersion: keda.sh/v1, kind: A, current: 'false'}
        - {apiVersion: keda.sh/v1, kind: A, current: 'true'}
        - {apiVersion: keda.sh/v1, failed: 'true', current: 'true'}";
    assert_eq!(judge(rules, "keda.sh", "A", json!({})).0, "ready");
    assert_eq!(judge(rules, "keda.sh", "ScaledObject", json!({})).0, "failed");
    assert_eq!(judge(rules, "not.keda.sh", "A", json!({})).0, "silent");
}

#[test]
fn a_rule_may_judge_a_built_in_kind_but_never_quotes_a_secret() {
    let rule = r#"[{apiVersion: v1, current: "data.key.matches('^ok') || data.key + 1 > 0", message: data.key}]"#;
    assert_eq!(judge(rule, "", "Secret", json!({"data": {"key": "okay"}})).0, "ready");
    let (verdict, message) = judge(rule, "", "Secret", json!({"data": {"key": "hunter2"}}));
    assert!(verdict == "waiting" && !message.contains("hunter2"), "{message}");
    assert!(judge(rule, "", "ConfigMap", json!({"data": {"key": "plain"}})).1.contains("plain"));
}

#[test]
fn what_cannot_be_evaluated_is_refused_and_never_panics() {
    let problem = |current: &str| {
        let definition = serde_json::from_value(json!({"apiVersion": "a.org/v1", "current": current})).unwrap();
        Rule::compile(definition).unwrap_err().1
    };
    assert_eq!(problem("status.phase.startWith('U')"), "there is no function startWith()");
    assert_eq!(problem("timestamp(status.at) > 0"), "there is no function timestamp()");
    for text in ["a ==", " ", "'é", "has(a)", "a.all(1, 2)", &"(".repeat(4000), &vec!["a"; 100_000].join("+")] {
        assert!(!problem(text).is_empty());
    }
}

#[test]
fn a_chain_too_deep_to_evaluate_is_refused() {
    for current in [vec!["1"; 2000].join("+") + ">0", format!("has(a{})", ".a".repeat(2000))] {
        let definition = serde_json::from_value(json!({"apiVersion": "a.org/v1", "current": current})).unwrap();
        assert_eq!(Rule::compile(definition).unwrap_err().1, "it is nested more than 100 deep");
    }
}
