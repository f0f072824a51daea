use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::*;
use crate::inventory::set::Member;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::marks::{Marks, PART_OF};
use crate::model::origin::Origin;
use crate::model::reason::Reason;
use crate::plan::facts::{Observed, SetFacts};
use crate::plan::{Action, Proof};
use crate::source::desired::{Label, Objects};

fn item(kind: &'static str, name: &str, mut body: Value) -> Item {
    let resource = built_in(kind);
    let id = resource.id("shop", name);
    body["apiVersion"] = resource.api_version().into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    let marks = Rc::new(Marks::read(&body).unwrap());
    Item {
        body: Rc::new(body),
        marks,
        role: Role::Apply,
        origin: Some(Origin::described("a test")),
        ..Item::named(resource, id)
    }
}

fn map(name: &str, value: &str) -> Item {
    item("ConfigMap", name, json!({"data": {"key": value}}))
}

fn hook(name: &str, moments: &str) -> Item {
    item("Job", name, json!({"metadata": {"annotations": {"helm.sh/hook": moments}}}))
}

/// The ConfigMap as our apply leaves it, with more fields.
fn live(value: &str, more: Value) -> Observed {
    let owner =
        json!({"manager": "kubectl", "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:data": {"f:key": {}}}});
    let mut object = (*map("a", value).body).clone();
    object["metadata"]["managedFields"] = json!([owner]);
    for (key, value) in more.as_object().unwrap() {
        let place = if key == "immutable" { &mut object } else { &mut object["metadata"] };
        place[key] = value.clone();
    }
    Observed::Live(Rc::new(object))
}

fn facts(a: Observed) -> Facts {
    let namespace = (ObjectId::of_namespace("shop"), Observed::Live(Rc::new(json!({}))));
    Facts { objects: HashMap::from([namespace, (map("a", "").id, a)]), ..Facts::default() }
}

fn in_set(mut facts: Facts, member: Option<Member>) -> Facts {
    let members = member.map(|member| (map("a", "").id, member)).into_iter().collect();
    facts.set = Some(SetFacts { id: "ours".into(), parent: map("app", "").id, members, rivals: HashMap::new() });
    facts
}

fn build(stages: &[&[Item]], facts: &Facts, settings: &ApplySettings) -> Result<Plan, Fatal> {
    let draft = |(index, items): (usize, &&[Item])| {
        let label = Label { index, count: stages.len(), after: (0..index).collect(), ..Label::default() };
        let stage = DesiredStage { label, keep: false, objects: Objects::Documents(Vec::new()) };
        Draft::Objects(stage, Resolved { items: items.to_vec(), ..Resolved::default() })
    };
    let terms = Terms { manager: "kubectl".into(), recreate: settings.recreate, ..Terms::default() };
    let builder = Builder {
        facts,
        settings,
        terms,
        config: Config::default(),
        listing: &Listing::default(),
        wait: true,
        may_defer: true,
        home: None,
        early: None,
        written: Default::default(),
    };
    builder.build(stages.iter().enumerate().map(draft).collect())
}

/// Each phase in brackets, and each object as its action and name, with a `?` if it can be judged only later.
fn outline(plan: Result<Plan, Fatal>) -> String {
    let word = |(item, entry): (&Item, &crate::plan::Entry)| {
        let action = match entry.forecast.action {
            Action::Create => "create",
            Action::Update => "update",
            Action::Leave => "leave",
            Action::Replace(_) => "replace",
            _ => "other",
        };
        format!("{action} {}{}", item.id.name, if matches!(entry.proof, Proof::Provisional { .. }) { "?" } else { "" })
    };
    let phase = |phase: &Phase| {
        let work =
            phase.work.steps().map_or("deferred".into(), |steps| Vec::from_iter(steps.entries().map(word)).join(", "));
        format!("[{}{work}]", if phase.when == When::Failed { "on failure: " } else { "" })
    };
    plan.map_or_else(|fatal| fatal.message, |plan| plan.phases.iter().map(phase).collect())
}

#[test]
fn the_action_follows_from_the_live_object_and_the_flags() {
    let unknown = Observed::Unknown(Why::new(Reason::Unseen, "no answer"));
    let table = [
        (Observed::Absent, Recreate::Never, "[create a]"),
        (live("new", json!({})), Recreate::Never, "[leave a]"),
        (live("old", json!({})), Recreate::IfImmutable, "[update a]"),
        (live("new", json!({})), Recreate::Always, "[replace a]"),
        (live("old", json!({"immutable": true})), Recreate::IfImmutable, "[replace a]"),
        (live("old", json!({"immutable": true})), Recreate::Never, "[update a]"),
        (live("new", json!({"deletionTimestamp": "2020-01-01T00:00:00Z"})), Recreate::Never, "[create a]"),
        (unknown, Recreate::Never, "[create a?]"),
    ];
    for (observed, recreate, expected) in table {
        let plan = build(
            &[&[map("a", "new")]],
            &facts(observed.clone()),
            &ApplySettings { recreate, ..ApplySettings::default() },
        );
        assert_eq!(outline(plan), expected, "{observed:?} {recreate:?}");
    }
}

#[test]
fn a_run_is_an_install_until_one_has_succeeded() {
    let member = |new: bool, adopted: bool| Some(Member { new, adopted, ..Member::default() });
    let ours = || live("1", json!({"labels": {PART_OF: "ours"}}));
    let table = [
        (facts(Observed::Absent), "[create a, create install]", false),
        (facts(live("1", json!({}))), "[leave a, create upgrade]", true),
        (in_set(facts(ours()), member(true, false)), "[leave a, create install]", false),
        (in_set(facts(ours()), member(true, true)), "[leave a, create upgrade]", true),
        (in_set(facts(ours()), member(false, false)), "[leave a, create upgrade]", true),
        (in_set(facts(live("1", json!({}))), None), "[update a, create upgrade]", true),
    ];
    for (facts, expected, is_upgrade) in table {
        let plan = build(
            &[&[hook("install", "pre-install"), hook("upgrade", "pre-upgrade"), map("a", "1")]],
            &facts,
            &ApplySettings::default(),
        );
        assert_eq!(plan.as_ref().unwrap().is_upgrade, is_upgrade, "{expected}");
        assert_eq!(outline(plan), expected);
    }
}

#[test]
fn what_cannot_go_in_is_refused_or_left_until_its_turn() {
    let hidden = Observed::Hidden(Why::new(Reason::Unseen, "forbidden"));
    let installer = item("Job", "installer", json!({"spec": {"template": {"spec": {"serviceAccountName": "admin"}}}}));
    let elsewhere = Item { id: built_in("ConfigMap").id("other", "b"), ..map("b", "1") };
    let on_failure =
        item("Job", "alert", json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "SyncFail"}}}));
    let a = || map("a", "1");
    let absent = || facts(Observed::Absent);
    let table: [(&[&[Item]], Facts, bool, &str); 8] = [
        (&[&[a()], &[a()]], absent(), false, "[create a][create a?]"),
        (&[&[a(), on_failure]], absent(), false, "[create a][on failure: create alert]"),
        (&[&[a()], std::slice::from_ref(&elsewhere)], absent(), false, "namespace other does not exist"),
        (&[std::slice::from_ref(&elsewhere)], absent(), true, "[create b?, create other]"),
        (&[&[installer], std::slice::from_ref(&elsewhere)], absent(), false, "[create installer][deferred]"),
        (&[&[a(), hook("seed", "post-install")]], facts(hidden), false, "cannot tell an install from an upgrade"),
        (
            &[&[a()]],
            in_set(facts(live("1", json!({"labels": {PART_OF: "theirs"}}))), None),
            false,
            "member of another set",
        ),
        (&[&[map("app", "1")]], in_set(absent(), None), false, "has the name of the set's record"),
    ];
    for (stages, facts, create_namespace, expected) in table {
        let outline = outline(build(stages, &facts, &ApplySettings { create_namespace, ..ApplySettings::default() }));
        assert!(outline.contains(expected), "{outline}, not {expected}");
    }
}

#[test]
fn a_stage_follows_the_one_before_it_and_not_that_ones_hooks_for_a_failure() {
    let on_failure =
        item("Job", "alert", json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "SyncFail"}}}));
    let plan =
        build(&[&[map("a", "1"), on_failure], &[map("b", "1")]], &facts(Observed::Absent), &ApplySettings::default());
    assert_eq!(Vec::from_iter(plan.unwrap().phases.into_iter().map(|phase| phase.after)), [vec![], vec![0], vec![0]]);
}
