use std::rc::Rc;

use serde_json::{Value, json};

use super::*;
use crate::model::catalog::built_in;
use crate::model::marks::{Marks, PART_OF};
use crate::model::reason::Reason;

const INTENTS: [Intent; 8] = {
    use Intent::*;
    [Named, Member, Contents, Prune, Replace, Hook, Undo, Bookkeeping]
};

#[derive(Clone)]
struct Case(Item, Scope, Facts);

fn live(kind: &'static str, name: &str, mut body: Value) -> Item {
    let resource = match kind {
        "Widget" => Rc::new(Resource {
            group: "example.test".into(),
            version: "v1".into(),
            kind: kind.into(),
            plural: "widgets".into(),
            namespaced: true,
        }),
        _ => built_in(kind),
    };
    body["metadata"]["name"] = name.into();
    body["metadata"]["uid"] = format!("uid-{name}").into();
    body["metadata"]["namespace"] = if resource.namespaced { "shop" } else { "" }.into();
    Item::of_live(resource, Rc::new(body))
}

fn plain(kind: &'static str, name: &str) -> Item {
    live(kind, name, json!({}))
}

fn annotated(kind: &'static str, key: &str, value: &str) -> Item {
    live(kind, "marked", json!({"metadata": {"annotations": {key: value}}}))
}

fn marked(kind: &'static str) -> Item {
    annotated(kind, "kubectl-lifecycle/keep", "true")
}

fn labelled(kind: &'static str, labels: Value) -> Item {
    live(kind, "labelled", json!({"metadata": {"labels": labels}}))
}

fn of(object: Item) -> Case {
    Case(object, Scope { set: Some("ours".into()), ..Scope::default() }, Facts::default())
}

fn namespace_with(inner: Item) -> Case {
    of(plain("Namespace", "shop")).with(|case| case.2.contents.push(inner))
}

fn owning(owner: Item, dependent: Item) -> Case {
    of(owner).with(|case| case.2.dependents.push(dependent))
}

impl Case {
    fn with<T>(mut self, edit: impl FnOnce(&mut Self) -> T) -> Self {
        edit(&mut self);
        self
    }

    fn answer(&self, intent: Intent, allow_data_loss: bool) -> Result<Permit, Objection> {
        may_delete(intent, &self.0, &Scope { allow_data_loss, ..self.1.clone() }, &self.2)
    }

    /// For each intent: `.` goes, `f` goes only with the flag, `K` stays.
    fn row(&self) -> String {
        let sign = |intent| match (self.answer(intent, false).is_ok(), self.answer(intent, true).is_ok()) {
            (true, true) => '.',
            (false, true) => 'f',
            (false, false) => 'K',
            (true, false) => panic!("the flag forbids a deletion"),
        };
        INTENTS.map(sign).iter().collect()
    }
}

#[test]
fn every_intent_meets_every_guard() {
    let argo = |option| of(annotated("ConfigMap", "argocd.argoproj.io/sync-options", option));
    let controlled = json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "j", "controller": true}]}});
    let hook = Rc::new(Marks::read(&json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}})).unwrap());
    let claim = plain("PersistentVolumeClaim", "data");
    let volume = live("PersistentVolume", "v", json!({"spec": {"claimRef": {"namespace": "shop", "name": "data"}}}));
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let (settings, widget) = (plain("ConfigMap", "settings"), || plain("Widget", "w"));
    let stays = |case: &mut Case| case.1.staying.insert(settings.id.clone());
    let leaving = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "labels": {PART_OF: "theirs"}}});

    let of_helm = |joined: &str| {
        let ours = json!({"time": joined, "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{PART_OF}"): {}}}}});
        let entries = json!([{"manager": "helm", "time": "2026-06-01T00:00:00Z"}, ours]);
        of(live(
            "ConfigMap",
            "c",
            json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}, "managedFields": entries}}),
        ))
    };

    let adopted = |manager: &str| {
        let owner =
            json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "w", "uid": "uid-w", "controller": true});
        let fields = json!({"f:metadata": {"f:ownerReferences": {r#"k:{"uid":"uid-w"}"#: {}}}});
        let entries = json!([{"manager": manager, "operation": "Update", "fieldsV1": fields}]);
        live("Secret", "login", json!({"metadata": {"ownerReferences": [owner], "managedFields": entries}}))
    };
    let is_used = |case: &mut Case| case.1.users.insert(adopted("").id, "pod/p".into());

    // Named, Member, Contents, Prune, Replace, Hook, Undo, Bookkeeping
    let table = [
        ("........", "an ordinary object", of(settings.clone())),
        ("....K...", "a controller's", of(live("Pod", "p", controlled))),
        ("KKfKKKK.", "marked", of(marked("ConfigMap"))),
        ("...K..K.", "marked against prunes", argo("Prune=false")),
        ("KKf...K.", "marked against deletes", argo("Delete=false")),
        ("KK.KKKK.", "the Namespace default", of(plain("Namespace", "default"))),
        (".K.KffK.", "a Namespace that another set lists", of(labelled("Namespace", json!({PART_OF: "theirs"})))),
        (".K.KffK.", "one that it shares", of(annotated("Namespace", "shared.kubectl-lifecycle/theirs", "a/b"))),
        ("...fffK.", "one that we share", of(annotated("Namespace", "shared.kubectl-lifecycle/ours", "a/b"))),
        (".K.K..K.", "a member that Helm has adopted", of_helm("2026-01-01T00:00:00Z")),
        ("........", "one that we took from Helm", of_helm("2026-12-01T00:00:00Z")),
        (".K.KK.K.", "one that a controller has adopted", of(adopted("operator"))),
        (
            "....K...",
            "one that goes with that controller",
            of(adopted("operator")).with(|it| it.1.listed.insert(widget().id)),
        ),
        ("....K...", "one that was made with its controller", of(adopted("kubectl-create"))),
        ("...KK.K.", "the owner of what is in use", owning(widget(), adopted("operator")).with(is_used)),
        ("........", "one of its two owners", owning(plain("Widget", "other"), adopted("operator")).with(is_used)),
        ("...fffK.", "a claim", of(claim.clone())),
        ("f..fffK.", "a claim that is a hook", of(Item { marks: hook, ..claim.clone() })),
        ("...fffK.", "a claim's owner", owning(widget(), claim.clone())),
        ("........", "one that orphans it", owning(widget(), claim.clone()).with(|it| it.1.orphan = true)),
        ("...fffK.", "one whose claims are hidden", of(widget()).with(|it| it.2.hidden = Some("403".into()))),
        ("...f....", "a StatefulSet that deletes claims", of(live("StatefulSet", "db", policy))),
        ("...KK.K.", "in use", of(settings.clone()).with(|it| it.1.users.insert(settings.id.clone(), "pod/p".into()))),
        ("KK.KffK.", "a kept claim's volume", of(volume).with(|it| it.1.keep(&claim))),
        ("KKKK..K.", "a kept object's owner", owning(widget(), settings.clone()).with(stays)),
        ("KKKKffK.", "a kept object's Namespace", of(plain("Namespace", "shop")).with(stays)),
        ("fffKKKK.", "a marked object's owner", owning(widget(), marked("Secret"))),
        ("........", "the owner of a copied mark", owning(widget(), marked("ReplicaSet"))),
        ("fffKKKK.", "a marked object's Namespace", namespace_with(marked("Pod"))),
        (".f.KfKK.", "another set's Namespace", namespace_with(labelled("Service", json!({PART_OF: "theirs"})))),
        (".f.KfKK.", "a release's Namespace", namespace_with(labelled("Secret", json!({"owner": "helm"})))),
        (".f.fffK.", "the Namespace of a stranger's claim", namespace_with(claim.clone())),
        (".f.fffK.", "that of a stranger's resource", namespace_with(widget())),
        (
            "...fffK.",
            "that of a claim that we made",
            namespace_with(claim).with(|it| it.1.own.insert("uid-data".into())),
        ),
        ("...fffK.", "that of our member", namespace_with(labelled("Service", json!({PART_OF: "ours"})))),
        ("...fffK.", "that of something on its way out", namespace_with(live("Widget", "w", leaving))),
    ];
    for (expected, what, case) in &table {
        assert_eq!(case.row(), *expected, "{what}");
    }
    for (guard, _) in TABLE {
        let objects = |(_, _, Case(object, scope, facts)): &(&str, &str, Case)| {
            guard.objection(&guards::Case { intent: Intent::Named, object, scope, facts }).is_some()
        };
        assert!(table.iter().any(objects), "no row tries {guard:?}");
    }
}

#[test]
fn a_stateful_set_goes_after_it_has_let_go_of_a_kept_claim() {
    let with_claim = |claim| owning(plain("StatefulSet", "db"), claim).answer(Intent::Named, false).unwrap();
    assert!(with_claim(marked("PersistentVolumeClaim")).spares_claims());
    assert!(!with_claim(plain("PersistentVolumeClaim", "data")).spares_claims());
    assert!(of(plain("StatefulSet", "db")).answer(Intent::Replace, false).unwrap().spares_claims());
}

#[test]
fn an_objection_names_the_tenant_and_offers_the_flag_only_if_it_helps() {
    let case = namespace_with(labelled("Secret", json!({"owner": "helm", "name": "db"})));
    let why = case.answer(Intent::Member, false).unwrap_err().with_advice();
    assert_eq!(why.message, "it holds the Helm release db; to delete it, add --allow-data-loss");
    let why = case.answer(Intent::Prune, true).unwrap_err().with_advice();
    assert_eq!((why.reason, why.message.as_str()), (Reason::Shared, "it holds the Helm release db"));
}
