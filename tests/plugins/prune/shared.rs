//! CRDs and Namespaces that several sets list.

use super::*;

#[track_caller]
fn in_set(ns: &Namespace, verb: &str, arguments: &str, manifests: impl Manifests) -> Finished {
    ns.run(verb, format!("-n {} --applyset {arguments}", ns.name()), manifests)
}

#[test]
fn a_shared_crd_or_namespace_goes_with_the_last_set_that_lists_it() {
    let ns = cluster().namespace();
    let shared = [ns.crd("Widget"), namespace(&ns.unique("shared"))];
    let own = |set: &str| config_maps(&format!("{set}-1 {set}-2"));
    let apply = |set: &str, more: &str| {
        in_set(&ns, "ordered-apply", &format!("{set} --prune {more}"), [own(set), shared.to_vec()].concat())
    };
    let assert_results = |run: Finished, result: &str| {
        for object in &shared {
            run.assert_success().assert_result(object, result);
        }
    };
    assert_results(apply("a", ""), "created");
    assert_results(apply("b", "--dry-run"), "configured");
    assert_results(apply("b", ""), "configured");
    assert_results(apply("c", ""), "configured");
    for set in ["a", "b", "c"] {
        assert_results(apply(set, ""), "unchanged");
    }

    assert_results(in_set(&ns, "ordered-delete", "a --allow-data-loss", ()), "kept");
    assert!(!ns.exists("configmap/a"));
    assert_results(apply("b", ""), "unchanged");
    assert_results(in_set(&ns, "ordered-apply", "b --prune --allow-data-loss", own("b")), "kept");
    assert_eq!(in_set(&ns, "ordered-apply", "b --prune --allow-data-loss", own("b")).count("kept"), 0);
    assert!(shared.iter().all(|object| ns.exists(object)));

    assert_results(in_set(&ns, "ordered-apply", "c --prune", own("c")), "kept");
    assert_results(in_set(&ns, "ordered-delete", "c", ()), "deleted");
}

#[test]
fn sets_that_create_the_same_crds_at_once_all_list_them() {
    let ns = cluster().namespace();
    let crds = ["Widget", "Gadget", "Gizmo"].map(|kind| ns.crd(kind));
    let runs = ["a", "b", "c", "d"].map(|set| ns.spawn("ordered-apply", format!("-n {ns} --applyset {set}"), &crds));
    for run in runs {
        run.finish().assert_success();
    }

    for set in ["a", "b", "c"] {
        assert_eq!(in_set(&ns, "ordered-delete", set, ()).assert_success().count("kept"), 3);
    }
    assert_eq!(in_set(&ns, "ordered-delete", "d", ()).assert_success().count("deleted"), 3);
}

#[test]
fn an_undone_run_takes_only_its_own_mark_off_a_shared_namespace() {
    let ns = cluster().namespace();
    let shared = namespace(&ns.unique("shared"));
    in_set(&ns, "ordered-apply", "a", &shared).assert_success();
    in_set(&ns, "ordered-apply", "b", deployment("web")).assert_success();

    let broken = [shared.clone(), deployment("web").fate(Fate::ImageMissing)];
    in_set(&ns, "ordered-apply", "b --rollback-on-failure --fail-fast", broken).assert_exit(1);

    in_set(&ns, "ordered-delete", "a --dry-run", ()).assert_success().assert_result(&shared, "deleted");
}

#[test]
fn sets_that_share_a_namespace_can_be_applied_and_deleted_at_once() {
    let ns = cluster().namespace();
    let name = ns.unique("shared");
    let sets = ["a", "b", "c"];
    let arguments = |set: &str| format!("-n {ns} --applyset {set}");
    let start = ns.hold(Step::Start, "");
    let input = |set: &str| [namespace(&name).label("team", set).label(set, "yes"), deployment(set)];

    let runs = sets.map(|set| ns.spawn("ordered-apply", arguments(set), input(set)));
    sets.iter().for_each(|set| _ = ns.await_object(&*format!("deployment/{set}"), |_| true));
    eventually(|| ns.get(namespace(&name)).at("metadata.annotations").to_string().matches("shared.").count() == 2);
    start.release();
    runs.into_iter().for_each(|run| _ = run.finish().assert_success());

    let runs = sets.map(|set| ns.spawn("ordered-delete", arguments(set), ())).map(Running::finish);
    let mut results = runs.each_ref().map(|run| run.assert_success().result(namespace(&name)));
    results.sort();
    assert_eq!(results, [Some("deleted"), Some("kept"), Some("kept")]);
    assert!(sets.iter().all(|set| !ns.exists(&*format!("configmap/{set}"))));
}
