//! A CRD's versions change under live resources.

use super::*;

/// The last version is the stored one, and one that starts with `-` is not served.
fn crd_with(ns: &Namespace, versions: &[&str]) -> Value {
    let crd = plain_crd(ns, "Thing");
    let version = |name: &&str| {
        let entry = crd.at("spec.versions.0").clone().set("name", name.trim_start_matches('-'));
        entry.set("served", !name.starts_with('-')).set("storage", Some(name) == versions.last())
    };
    crd.clone().set("spec.versions", versions.iter().map(version).collect::<Value>())
}

fn thing(ns: &Namespace, version: &str, name: &str, size: u32) -> Value {
    ns.custom("Thing", name).set("apiVersion", format!("{}/{version}", ns.group())).set("spec.size", size)
}

fn path(ns: &Namespace, version: &str, name: &str) -> String {
    format!("/apis/{}/{version}/namespaces/{}/things/{name}", ns.group(), ns.name())
}

fn read(ns: &Namespace, version: &str, name: &str) -> Value {
    ns.cluster().send(&Request::new("GET", &path(ns, version, name))).json()
}

fn patch(ns: &Namespace, version: &str, name: &str, manager: &str, spec: Value) {
    let request = Request::new("PATCH", &format!("{}?fieldManager={manager}", path(ns, version, name)));
    let request = request.with_body("application/merge-patch+json", &json!({"spec": spec}));
    eventually(|| ns.cluster().send(&request).is_success());
}

#[test]
fn a_member_moves_to_a_version_that_its_crd_gains_in_the_same_run() {
    let ns = cluster().namespace();
    let releases = [
        vec![crd_with(&ns, &["v1"]), thing(&ns, "v1", "a", 1), thing(&ns, "v1", "b", 1), thing(&ns, "v1", "c", 1)],
        vec![crd_with(&ns, &["v1", "v2"]), thing(&ns, "v2", "a", 2), thing(&ns, "v1", "c", 1)],
        vec![crd_with(&ns, &["-v1", "-v2", "v3"]), thing(&ns, "v3", "a", 3)],
    ];
    let mut uid = None;
    for (release, version) in releases.iter().zip(["v1", "v2", "v3"]) {
        ns.run(APPLY, in_set(&ns, "--prune --dry-run").as_str(), release).assert_success();
        ns.run(APPLY, in_set(&ns, "--prune").as_str(), release).assert_success();
        let live = read(&ns, version, "a");
        assert_eq!(
            (&live["spec"], live.uid()),
            (&release[1]["spec"], uid.get_or_insert(live.uid().to_owned()).as_str())
        );
        assert!(live.items("metadata.managedFields").iter().all(|entry| entry["apiVersion"] == live["apiVersion"]));
    }
    assert_eq!(["b", "c"].map(|name| read(&ns, "v3", name)["code"].clone()), [404, 404]);
}

#[test]
fn entries_of_dropped_versions_are_moved_and_keep_their_fields() {
    let ns = cluster().namespace();
    let names = ["ours", "kubectls"];
    apply(&ns, [crd_with(&ns, &["v1alpha1", "v1beta1", "v1"]), thing(&ns, "v1alpha1", "ours", 1).set("spec.old", 1)]);
    kubectl(&ns, "create", thing(&ns, "v1alpha1", "kubectls", 1).set("spec.old", 1));
    for name in names {
        patch(&ns, "v1beta1", name, "operator", json!({"filled": 1}));
        patch(&ns, "v1", name, "operator", json!({"later": 1}));
    }
    apply(&ns, crd_with(&ns, &["v1"]));
    eventually(|| read(&ns, "v1beta1", "ours")["kind"] != "Thing");
    let moved = names.map(|name| thing(&ns, "v1", name, 2));

    assert_eq!(ns.run(APPLY, "--dry-run", &moved).assert_success().count("configured"), 2);
    apply(&ns, &moved[1]);
    ns.run(APPLY, in_set(&ns, "").as_str(), &moved).assert_success();

    for name in names {
        assert_eq!(read(&ns, "v1", name)["spec"], json!({"size": 2, "filled": 1, "later": 1}), "{name}");
    }
    let rival = moved[0].clone().set("spec.filled", 2);
    ns.run(APPLY, "", rival).assert_exit(1).assert_stderr(".spec.filled is managed by \"operator\"");
}

#[test]
fn a_version_that_may_still_be_stored_is_not_dropped() {
    let ns = cluster().namespace();
    apply(&ns, [crd_with(&ns, &["v1"]), thing(&ns, "v1", "a", 1)]);

    let run = ns.run(APPLY, "--recreate --allow-data-loss", crd_with(&ns, &["v2"]));

    run.assert_exit(1).assert_stderr("may still be stored in that version");
    assert_eq!(read(&ns, "v1", "a").at("spec.size"), 1);
}

#[test]
fn a_resource_that_is_stored_in_a_dropped_version_fails_at_once() {
    let ns = cluster().namespace();
    apply(&ns, [crd_with(&ns, &["v1"]), thing(&ns, "v1", "a", 1)]);
    apply(&ns, crd_with(&ns, &["v1", "v2"]));
    ns.set_status(crd_with(&ns, &["v2"]), json!({"storedVersions": ["v2"]}));
    apply(&ns, crd_with(&ns, &["v2"]));
    eventually(|| read(&ns, "v2", "a")["code"] == 500);

    ns.run(APPLY, TIMEOUT, thing(&ns, "v2", "a", 2)).assert_exit(1).assert_stderr("invalid group/version");
    // In older versions, a kind that cannot be listed stops the garbage collector for the whole cluster.
    apply(&ns, crd_with(&ns, &["v1", "v2"]));
}

fn with_fields(crd: Value, version: usize, properties: Value) -> Value {
    let path = format!("spec.versions.{version}.schema.openAPIV3Schema.properties.spec");
    crd.set(&path, json!({"type": "object", "properties": properties}))
}

#[test]
fn a_resource_moves_to_a_version_that_has_a_new_default() {
    let ns = cluster().namespace();
    let size = json!({"type": "integer"});
    let crd = with_fields(crd_with(&ns, &["v1", "v2"]), 0, json!({"size": size}));
    let crd = with_fields(crd, 1, json!({"size": size, "policy": {"type": "string", "default": "deny"}}));
    for (flags, name) in [(String::new(), "alone"), (in_set(&ns, ""), "member")] {
        ns.run(APPLY, &*flags, [crd.clone(), thing(&ns, "v1", name, 1)]).assert_success();
        let moved = thing(&ns, "v2", name, 2).set("spec.policy", "open");

        ns.run(APPLY, format!("{flags} --dry-run"), &moved).assert_success();
        ns.run(APPLY, &*flags, thing(&ns, "v2", name, 1)).assert_success();
        ns.run(APPLY, &*flags, &moved).assert_success();

        assert_eq!(read(&ns, "v2", name)["spec"], moved["spec"]);
    }
}

#[test]
fn a_crd_keeps_the_fields_that_its_resources_hold() {
    let ns = cluster().namespace();
    let crd = |names: &[&str]| {
        with_fields(crd_with(&ns, &["v1"]), 0, names.iter().map(|name| (*name, json!({"type": "integer"}))).collect())
    };
    ns.run(APPLY, "", [crd(&["size", "zone", "own", "unused"]), thing(&ns, "v1", "ours", 1).set("spec.own", 1)])
        .assert_success();
    ns.create(thing(&ns, "v1", "theirs", 1).set("spec.zone", 7));

    ns.run(APPLY, "", thing(&ns, "v1", "ours", 1)).assert_success();
    ns.run(APPLY, "", crd(&["size", "zone"])).assert_success();
    for (verb, flags, exit) in [(APPLY, "", 1), (APPLY, "--preflight never", 1), ("ordered-diff", "--read-only", 2)] {
        ns.run(verb, flags, crd(&["size"])).assert_exit(exit).assert_stderr("spec.zone").assert_stderr("/theirs");
    }

    assert_eq!(read(&ns, "v1", "theirs").at("spec.zone"), 7);
    ns.run(APPLY, "--allow-data-loss", crd(&["size"])).assert_success();
}
