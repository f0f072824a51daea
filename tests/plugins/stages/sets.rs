//! Stages with `--prune`.

use super::*;
use crate::prune::prune;

#[test]
fn one_prune_follows_the_last_stage_and_spares_kept_stages() {
    let ns = cluster().namespace();
    let (db, kept) = (chart(&ns, "db", config_map("db")), files(&ns, "kept", config_map("kept")).set("keep", true));
    let first = files(&ns, "first", [config_map("a"), config_map("moves"), config_map("old")]);
    write_stages(&ns, json!([kept, first, db]));
    prune(&ns, STAGES, ()).assert_success();
    let uid = ns.uid("configmap/moves");

    let first = files(&ns, "first", config_map("a"));
    write_stages(&ns, json!([first, files(&ns, "second", config_map("Bad_Name"))]));
    assert_eq!(prune(&ns, STAGES, ()).assert_exit(1).count("pruned"), 0);

    write_stages(&ns, json!([first, db, files(&ns, "second", config_map("moves"))]));
    let run = prune(&ns, STAGES, ());
    run.assert_success().assert_result("configmap/old", "pruned").assert_result("configmap/kept", "kept");
    assert_eq!(ns.uid("configmap/moves"), uid);
    assert!(ns.exists("configmap/db") && releases(&ns) == ["db 1 deployed"]);
}

#[test]
fn a_member_that_a_release_adopts_leaves_the_set() {
    let ns = cluster().namespace();
    let adoptable = |name: &str| {
        config_map(name)
            .label("app.kubernetes.io/managed-by", "Helm")
            .annotation("meta.helm.sh/release-name", name)
            .annotation("meta.helm.sh/release-namespace", ns.name())
    };
    prune(&ns, "", [config_map("a"), adoptable("db"), adoptable("absent")]).assert_success();
    chart(&ns, "db", config_map("db"));
    ns.helm("install db ./db");

    prune(&ns, "--yes", config_map("a")).assert_success().assert_result("configmap/absent", "pruned");
    assert!(ns.exists("configmap/db"));
}
