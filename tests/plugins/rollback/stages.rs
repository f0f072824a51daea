//! Going back through stages, with real helm.

use super::*;
use crate::stages::chart;

fn stages(ns: &Namespace, value: &str, more_in_chart: &[Value], last: Value) -> String {
    let first = ns.manifest_file("first.yaml", settings(value));
    let release = chart(ns, "db", [&[config_map("db").set("data.key", value)], more_in_chart].concat());
    let last = ns.manifest_file("last.yaml", [config_map("last").set("data.key", value), last]);
    let all = json!([{"name": "first", "files": [first]}, release, {"name": "last", "files": [last]}]);
    format!("--stages {}", ns.file("stages.yaml", json!({"stages": all}).to_string()))
}

fn states(ns: &Namespace) -> [Value; 3] {
    ["last", "db", "settings"].map(|name| ns.get(&*format!("configmap/{name}")))
}

#[test]
fn all_stages_are_undone_in_reverse_and_a_release_gets_a_revision() {
    let ns = cluster().namespace();
    apply(&ns, &stages(&ns, "1", &[], secret("a")), ()).assert_success();

    let run = apply(&ns, &format!("{} --atomic", stages(&ns, "2", &[], failing_job())), ());

    assert_last_line(run.assert_exit(1), "and rolled back");
    assert!(states(&ns).iter().all(|it| it.text("data.key") == "1") && states(&ns).is_sorted_by_key(Value::revision));
    assert!(ns.helm("history db").contains("Rollback to 1"));
}

#[test]
fn an_undone_release_leaves_its_new_claim() {
    let ns = cluster().namespace();
    apply(&ns, &stages(&ns, "1", &[], secret("a")), ()).assert_success();

    let run = apply(&ns, &format!("{} --atomic", stages(&ns, "2", &[claim("data")], failing_job())), ());
    assert_last_line(run.assert_exit(1).assert_stderr("persistentvolumeclaim/data"), "and rolled back");
    assert_eq!(states(&ns).map(|it| it.text("data.key").to_owned()), ["1"; 3]);
    assert!(!ns.get("pvc/data").is_terminating());
}

#[test]
fn a_rollback_goes_through_the_stages_and_takes_a_release_back_too() {
    let ns = cluster().namespace();
    for value in ["1", "2"] {
        prune(&ns, &stages(&ns, value, &[], secret(&format!("s{value}"))), ()).assert_success();
    }

    roll_back(&ns, "").assert_success().assert_stderr("Helm release db").assert_result("secret/s2", "pruned");

    let [last, db, first] = states(&ns);
    assert_eq!([&last, &db, &first].map(|it| it.text("data.key")), ["1"; 3]);
    assert!(first.revision() < last.revision() && ns.exists("secret/s1"));
}

#[test]
fn a_later_stage_may_need_an_earlier_one_back_to_become_ready() {
    let ns = cluster().namespace();
    let stages = |key: &str, last: &[Value]| {
        let reference = json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": key}}}]);
        let web = deployment("web").set("spec.strategy.type", "Recreate").container("env", reference);
        let first = ns.manifest_file("first.yaml", config_map("settings").set("data", json!({key: "1"})));
        let last = ns.manifest_file("last.yaml", [&[web], last].concat());
        let all = json!([{"name": "first", "files": [first]}, {"name": "last", "files": [last]}]);
        format!("--atomic --stages {}", ns.file("stages.yaml", json!({"stages": all}).to_string()))
    };
    apply(&ns, &stages("old", &[]), ()).assert_success();

    assert_last_line(apply(&ns, &stages("new", &[failing_job()]), ()).assert_exit(1), "and rolled back");

    assert_eq!(ns.get("deployment/web")["status"]["readyReplicas"], 1);
}

#[test]
fn an_undone_takeover_leaves_the_release_to_helm() {
    let ns = cluster().namespace();
    chart(&ns, "shop", [settings("1").set("data.dropped", "x"), deployment("web")]);
    ns.helm("install shop ./shop");
    let content = || {
        let all = ["configmap/settings", "deployment/web"].map(|target| ns.get(target));
        all.map(|it| {
            json!([
                it["data"],
                it["spec"],
                it["metadata"]["labels"],
                it["metadata"]["annotations"]["meta.helm.sh/release-name"]
            ])
        })
    };
    let before = content();

    let run = prune(&ns, &format!("{ATOMIC} --take-over-helm shop"), [settings("2"), crashing(deployment("web"))]);

    assert_last_line(run.assert_exit(1), "and rolled back");
    assert_eq!(content(), before);
    chart(&ns, "shop", [settings("3"), deployment("web").image("web:3")]);
    ns.helm("upgrade shop ./shop");
    assert_eq!(ns.get("configmap/settings")["data"], json!({"key": "3"}));
}

#[test]
fn an_undone_release_deletes_no_claims_by_way_of_a_stateful_set() {
    for policy in ["whenDeleted", "whenScaled"] {
        let ns = cluster().namespace();
        let db = |replicas: u32| {
            let retention = json!({policy: "Delete"});
            stateful_set_with_claim("db")
                .set("spec.replicas", replicas)
                .set("spec.persistentVolumeClaimRetentionPolicy", retention)
        };
        let first = Vec::from_iter((policy == "whenScaled").then(|| db(1)));
        apply(&ns, &stages(&ns, "1", &first, secret("a")), ()).assert_success();

        let run = apply(&ns, &format!("{} --atomic", stages(&ns, "2", &[db(2)], failing_job())), ());

        assert_last_line(run.assert_exit(1), "and rolled back");
        assert!(policy == "whenDeleted" || ns.get("statefulset/db")["spec"]["replicas"] == 2);
        let is_free = |claim: &Value| claim.items("metadata.ownerReferences").is_empty();
        assert!(ns.exists("statefulset/db") || ns.list("persistentvolumeclaims").iter().all(is_free));
        assert_eq!(ns.list("persistentvolumeclaims").iter().filter(|it| !it.is_terminating()).count(), 2);
    }
}

#[test]
fn a_helm_hook_is_a_point_of_no_return_only_if_it_has_run() {
    let ns = cluster().namespace();
    let hook = |moment: &str| job("migrate").annotation("helm.sh/hook", moment).annotation(POINT_OF_NO_RETURN, "true");
    let fail = |more: &[Value]| apply(&ns, &format!("{} --atomic", stages(&ns, "2", more, failing_job())), ());
    apply(&ns, &stages(&ns, "1", &[hook("pre-install")], secret("a")), ()).assert_success();

    assert_last_line(fail(&[hook("pre-install"), config_map("new")]).assert_exit(1), "and rolled back");
    assert!(!ns.exists("configmap/new"));

    fail(&[hook("pre-upgrade")]).assert_exit(1).assert_stderr("is a point of no return");
    assert!(states(&ns).iter().all(|it| it.text("data.key") == "2"));
}

#[test]
fn an_undo_puts_back_the_hotfix_of_a_charts_object() {
    let ns = cluster().namespace();
    apply(&ns, &stages(&ns, "1", &[], secret("a")), ()).assert_success();
    let hotfix = json!({"key": "hotfix", "note": "stays"});
    ns.patch("configmap/db", json!({"data": hotfix}));

    let run = apply(&ns, &format!("{} --atomic", stages(&ns, "2", &[], failing_job())), ());
    assert_last_line(run.assert_exit(1), "and rolled back");
    assert_eq!(ns.get("configmap/db")["data"], hotfix);
}
