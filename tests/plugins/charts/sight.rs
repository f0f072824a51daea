//! A chart is rendered once, unless an earlier stage changes what it would see.

use super::*;

fn reader(ns: &Namespace) -> Value {
    let stage = chart(ns, "reader", value("copy", "{{ $found.data.key }}"));
    let path = ns.directory().join("reader/templates/all.yaml");
    let lookup = "{{- $found := lookup `v1` `ConfigMap` .Release.Namespace `source` | default (dict `data` dict) }}\n";
    std::fs::write(&path, lookup.to_owned() + &std::fs::read_to_string(&path).unwrap()).unwrap();
    stage
}

#[test]
fn only_a_chart_that_looks_is_rendered_again_and_only_after_a_change() {
    let ns = cluster().namespace();
    let path = spying_path(&ns);
    for (content, renderings) in [("1", 3), ("1", 2), ("2", 3)] {
        write_stages(
            &ns,
            json!([files(&ns, "source", value("source", content)), reader(&ns), chart(&ns, "blind", config_map("a"))]),
        );
        let run = ns.command("ordered-apply").args(STAGES).env("PATH", &path).run();
        assert_eq!(run.assert_success().stdout.lines().count(), 3);
        assert_eq!((value_of(&ns, "copy"), take_calls(&ns, ["upgrade", "version"])), (content.into(), [renderings, 0]));
    }
}

#[test]
fn a_chart_that_needs_an_earlier_stage_is_not_validated_until_then_but_a_broken_one_changes_nothing() {
    let ns = cluster().namespace();
    let stages = json!([files(&ns, "source", config_map("source")), chart(&ns, "app", config_map("a"))]);
    let check = "{{ if not (lookup `v1` `ConfigMap` .Release.Namespace `source`) }}{{ fail `no source` }}";
    ns.file("app/templates/check.yaml", check);
    run_stages(&ns, "ordered-apply", "", stages.clone()).assert_exit(1).assert_stderr("check.yaml");
    assert!(!ns.exists("configmap/source"));

    ns.file("app/templates/check.yaml", format!("{check}{{{{ end }}}}"));
    ns.run("ordered-apply", APP, ()).assert_exit(1).assert_stderr("no source");
    run_stages(&ns, "ordered-diff", "", stages.clone()).assert_exit(1).assert_stdout("is not validated until");
    run_stages(&ns, "ordered-apply", "", stages).assert_success().assert_result("configmap/a", "created");
}

#[test]
fn a_second_rendering_deletes_nothing_that_the_reviewed_plan_did_not() {
    let ns = cluster().namespace();
    let stage = chart(&ns, "app", config_map("a"));
    let unless = "{{ if not (lookup `v1` `ConfigMap` .Release.Namespace `source`) }}";
    ns.file("app/templates/fallback.yaml", format!("{unless}\n# YAML\n{}\n{{{{ end }}}}", config_map("fallback")));
    ns.run("ordered-apply", APP, ()).assert_success();

    let stages = json!([files(&ns, "source", config_map("source")), stage]);
    let digest = run_stages(&ns, "ordered-diff", "-o json", stages).json()[0].text("digest").to_owned();
    ns.run("ordered-apply", format!("{STAGES} --expect-plan {digest}"), ())
        .assert_success()
        .assert_result("configmap/fallback", "kept");
    ns.run("ordered-apply", STAGES, ()).assert_success().assert_result("configmap/fallback", "pruned");
}

#[test]
fn an_object_may_move_to_a_chart_that_cannot_be_rendered_yet() {
    let ns = cluster().namespace();
    run_stages(&ns, "ordered-apply", "", json!([chart(&ns, "one", [config_map("moving"), config_map("old")])]))
        .assert_success();
    let uid = ns.uid("configmap/moving");
    let stages = json!([chart(&ns, "one", config_map("source")), chart(&ns, "two", config_map("moving"))]);
    ns.file(
        "two/templates/check.yaml",
        "{{ $_ := required `no source` (lookup `v1` `ConfigMap` .Release.Namespace `source`).data }}",
    );
    run_stages(&ns, "ordered-apply", "", stages).assert_success().assert_result("configmap/old", "pruned");
    assert_eq!(ns.uid("configmap/moving"), uid);
}
