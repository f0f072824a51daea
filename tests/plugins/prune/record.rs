//! The set's parent.

use super::*;

#[test]
fn the_parent_and_the_members_follow_the_applyset_specification() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let input = [config_map("a"), role("reader", &[]).in_namespace(other.name())];
    ns.run("ordered-apply", set(&ns, ""), &input).assert_success();

    let parent = ns.get(RECORD);
    let annotation =
        |key: &str| parent["metadata"]["annotations"][format!("applyset.kubernetes.io/{key}")].as_str().unwrap();
    assert!(annotation("tooling").starts_with("kubectl-lifecycle/v"));
    assert_eq!(annotation("contains-group-kinds"), "ConfigMap,Role.rbac.authorization.k8s.io");
    assert_eq!(annotation("additional-namespaces"), other.name());
    let id = &parent["metadata"]["labels"]["applyset.kubernetes.io/id"];
    assert_eq!(id, set_of(&other.get("role/reader")));

    ns.run("ordered-apply", "", config_map("a").set("data.key", "plain")).assert_success();
    ns.kubectl(["apply", "--server-side", "-f", &ns.manifest_file("a.yaml", config_map("a"))]);
    assert_eq!(id, set_of(&ns.get("configmap/a")));

    assert_eq!(prune(&ns, "", &input).assert_success().count("unchanged"), 2);
    ns.run("ordered-apply", set(&ns, ""), config_map("a")).assert_success();
    assert!(other.exists("role/reader"));
    prune(&ns, "", config_map("a")).assert_success().assert_result("role/reader", "pruned");
}

#[test]
fn a_parent_that_is_not_ours_or_cannot_be_read_is_refused() {
    let ns = cluster().namespace();
    let refused = |cause: &str| {
        prune(&ns, "", config_map("new")).assert_exit(1).assert_stderr(cause);
        ns.run("ordered-delete", set(&ns, ""), ()).assert_exit(1).assert_stderr(cause);
        assert!(!ns.exists("configmap/new"));
    };
    ns.run("ordered-apply", "--prune --applyset app", config_map("a")).assert_exit(2);
    ns.run("ordered-apply", "--prune", config_map("a")).assert_exit(2);
    prune(&ns, "", config_map("app")).assert_exit(2).assert_stderr("record");

    ns.create(config_map("app"));
    refused("not the record");
    ns.delete(RECORD);

    prune(&ns, "", config_map("a")).assert_success();
    ns.patch(RECORD, json!({"binaryData": {"members.json.gz": "AAAA"}}));
    refused("damaged");
    ns.patch(RECORD, json!({"data": {"format": "3"}}));
    refused("upgrade");
    ns.patch(RECORD, json!({}).annotation("applyset.kubernetes.io/tooling", "other/v1"));
    refused("other/v1");
    ns.delete(RECORD);

    let kubectl = ns.command("apply").env("KUBECTL_APPLYSET", "true").args(set(&ns, "--prune"));
    kubectl.manifests(config_map("b")).run().assert_success();
    refused("kubectl");
    assert_eq!(remaining(&ns), "a b");
}

#[test]
fn a_stored_record_of_format_1_is_read() {
    let parent = parse_yaml(include_str!("../../fixtures/applyset/format-1.yaml")).remove(0);
    let id = parent["metadata"]["labels"]["applyset.kubernetes.io/id"].as_str().unwrap();
    let ns = cluster().namespace_named(parent.text("metadata.namespace"));
    ns.create(namespace(ns.name()));
    ns.create(parent.clone());
    for name in ["from-kept-stage", "other-uid", "pending"] {
        ns.create(config_map(name).label(PART_OF, id));
    }

    let run = prune(&ns, "--yes", config_map("new"));

    run.assert_success()
        .assert_result("configmap/pending", "pruned")
        .assert_result("configmap/from-kept-stage", "kept");
    assert_eq!(remaining(&ns), "from-kept-stage new other-uid");
}

#[test]
fn each_run_prunes_the_last_runs_object_with_a_generated_name() {
    let ns = cluster().namespace();
    let generated = config_map("").unset("metadata.name").set("metadata.generateName", "run-");
    prune(&ns, "", &generated).assert_success();
    let first = remaining(&ns);

    prune(&ns, "", &generated).assert_success().assert_result(&*format!("configmap/{first}"), "pruned");
    assert_eq!(remaining(&ns).len(), first.len());
}

#[test]
fn a_damaged_list_of_members_comes_with_a_way_to_go_on() {
    let ns = cluster().namespace();
    prune(&ns, "", config_maps("a b")).assert_success();
    ns.patch(RECORD, json!({"binaryData": {"members.json.gz": "AAAA"}}));

    let advice = format!("delete configmap app -n {ns}");
    prune(&ns, "", config_maps("a b")).assert_exit(1).assert_stderr(&advice);

    ns.kubectl(advice);
    prune(&ns, "", config_maps("a b")).assert_success();
    prune(&ns, "", config_maps("a")).assert_success().assert_result("configmap/b", "pruned");
    ns.run("ordered-rollback", set(&ns, ""), ()).assert_success().assert_result("configmap/b", "restored");
}
