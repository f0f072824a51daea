//! A chart's `crds/`.

use super::*;

/// A chart in this version, whose CRD says which that is. Releases of one chart count wherever they are, so its name is
/// the test's own.
fn operator(ns: &Namespace, version: &str) {
    chart(ns, "op", config_map("{{ .Release.Name }}"));
    ns.file("op/Chart.yaml", format!("{{apiVersion: v2, name: {}, version: {version}}}", ns.unique("op")));
    let crd = ns.crd("Widget").set("spec.versions.0.schema.openAPIV3Schema.description", version);
    ns.file("op/crds/widget.json", crd.to_string());
}

fn apply(ns: &Namespace, release: &str, version: &str) -> Finished {
    operator(ns, version);
    ns.run("ordered-apply", format!("--chart ./op --release {release}"), ())
}

fn live_version(ns: &Namespace) -> String {
    ns.get(ns.crd("Widget")).text("spec.versions.0.schema.openAPIV3Schema.description").into()
}

#[test]
fn the_newest_release_decides_a_crd_and_none_deletes_it() {
    let ns = cluster().namespace();
    apply(&ns, "a", "1.9.0").assert_success().assert_result(ns.crd("Widget"), "created");
    apply(&ns, "b", "1.10.0").assert_success().assert_result(ns.crd("Widget"), "configured");
    ns.run("ordered-delete", "--release b", ()).assert_success();
    apply(&ns, "a", "1.9.0").assert_success().assert_result(ns.crd("Widget"), "unchanged").assert_stderr("op 1.10.0");
    assert_eq!((live_version(&ns), statuses(&ns, "a")), ("1.10.0".into(), "deployed".into()));

    apply(&ns, "a", "2.0.0").assert_success();
    std::fs::remove_dir_all(ns.directory().join("op/crds")).unwrap();
    ns.run("ordered-apply", "--chart ./op --release a --allow-data-loss", ()).assert_success();
    assert_eq!(live_version(&ns), "2.0.0");
}

#[test]
fn a_crd_that_helm_has_installed_is_upgraded_but_not_by_an_older_chart() {
    let ns = cluster().namespace();
    operator(&ns, "2.0.0");
    ns.helm(format!("install newer ./op {}", by_update(&ns)));
    assert_eq!(writes_of(&ns, "--chart ./op --release newer").1, [""; 0]);
    for (release, version, expected) in [("older", "1.0.0", "2.0.0"), ("newer", "3.0.0", "3.0.0")] {
        apply(&ns, release, version).assert_success();
        assert_eq!(live_version(&ns), expected);
    }
}

#[test]
fn a_crd_that_another_tool_manages_is_left_with_a_warning() {
    let ns = cluster().namespace();
    ns.apply_as("argocd", ns.crd("Widget"));
    operator(&ns, "1.0.0");
    let run = ns.run("ordered-apply", "--chart ./op --release a --force-conflicts", ());
    run.assert_success().assert_stderr("warning: ").assert_stderr("managed by \"argocd\"");
    assert_eq!(live_version(&ns), "");
}

#[test]
fn a_chart_sees_and_uses_the_kinds_of_its_own_enabled_subcharts() {
    let ns = cluster().namespace();
    let widget = ns.custom("Widget", "a").annotation("kubectl-lifecycle/ready-when", "exists");
    let seen = value("seen", &format!("{{{{ .Capabilities.APIVersions.Has `{}/v1` }}}}", ns.group()));
    chart(&ns, "app", [widget, seen]);
    let dependencies = "[{name: widgets, version: 1.0.0}, {name: gadgets, version: 1.0.0, condition: gadgets.wanted}]";
    ns.file("app/Chart.yaml", format!("{{apiVersion: v2, name: app, version: 1.0.0, dependencies: {dependencies}}}"));
    for (name, kind) in [("widgets", "Widget"), ("gadgets", "Gadget")] {
        ns.file(&format!("{name}/Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"));
        ns.file(&format!("{name}/crds/crd.yaml"), ns.crd(kind).yaml());
        ns.helm(format!("package {name} --destination app/charts"));
    }
    let flags = format!("{APP} --set gadgets.wanted=false");
    ns.run("ordered-diff", format!("{flags} -o summary"), ()).assert_exit(1).assert_stdout("3 to create");
    ns.run("ordered-apply", &flags, ())
        .assert_success()
        .assert_result("widget/a", "created")
        .assert_result(ns.crd("Widget"), "created");
    assert!(value_of(&ns, "seen") == "true" && !ns.exists(ns.crd("Gadget")));
    assert_eq!(writes_of(&ns, &flags).1, [""; 0]);
}

#[test]
fn a_crd_that_moves_out_of_the_templates_survives_even_helms_uninstall() {
    let ns = cluster().namespace();
    deploy(&ns, "", [ns.crd("Widget"), config_map("a")]).assert_success();
    ns.file("app/crds/widget.json", ns.crd("Widget").to_string());
    deploy(&ns, "--allow-data-loss", config_map("a")).assert_success();
    ns.helm("uninstall app");
    assert!(!ns.get(ns.crd("Widget")).is_terminating());
}
