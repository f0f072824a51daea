//! A set that a backup tool has restored goes on working.

use super::*;

/// As Velero keeps them: with their labels and annotations, and without UIDs or owners.
fn back_up(ns: &Namespace) -> Vec<Value> {
    let kinds = [("configmaps", "ConfigMap"), ("secrets", "Secret")];
    let all = kinds
        .into_iter()
        .flat_map(|(plural, kind)| ns.list(plural).into_iter().map(move |object| object.set("kind", kind)));
    let strip = |object: Value| {
        let metadata = json!({"name": object.name(), "labels": object.at("metadata.labels"), "annotations": object.at("metadata.annotations")});
        object.set("apiVersion", "v1").set("metadata", metadata)
    };
    all.filter(|object| object.name() != "kube-root-ca.crt").map(strip).collect()
}

fn with_two_revisions() -> Namespace {
    let ns = cluster().namespace();
    prune(&ns, "", [settings("1"), config_map("a")]).assert_success();
    prune(&ns, "", [settings("2"), config_map("a"), config_map("b")]).assert_success();
    ns
}

#[test]
fn with_new_uids_it_is_deleted_whole() {
    let ns = with_two_revisions();
    let backup = back_up(&ns);
    ns.kubectl("delete configmaps,secrets --all");
    backup.into_iter().for_each(|object| drop(ns.create(object)));

    assert_eq!(ns.run("ordered-delete", set(&ns, ""), ()).assert_success().count("deleted"), 3);

    assert!(!ns.exists("configmap/settings") && !ns.exists("configmap/app") && ns.list("secrets").is_empty());
}

#[test]
fn in_another_namespace_it_is_rolled_back_and_leaves_the_original_alone() {
    let (original, copy) = (with_two_revisions(), cluster().namespace());
    back_up(&original).into_iter().for_each(|object| drop(copy.create(object)));

    copy.run("ordered-rollback", set(&copy, ""), ()).assert_success().assert_result("configmap/b", "pruned");

    assert_eq!([&copy, &original].map(|ns| ns.get("configmap/settings").text("data.key").to_owned()), ["1", "2"]);
    assert!(original.exists("configmap/b"));
    diff(&copy, "", [settings("1"), config_map("a")]).assert_success();
}
