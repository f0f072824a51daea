//! Helm stages, object by object.

use super::*;
use crate::stages::chart;

const STAGES: &str = "--stages stages.yaml";

fn write_chart(ns: &Namespace, templates: &[Value]) {
    ns.file("stages.yaml", json!({"stages": [chart(ns, "app", templates)]}).to_string());
}

fn digest_and_actions(ns: &Namespace, exit: i32) -> (String, Vec<String>) {
    let reader =
        ns.account(&format!("reader-{}", fastrand::u32(..)), &[rule("get,list", "*")], &[rule("get,list", "*")]);
    let asked = report(ns.run(DIFF, format!("{STAGES} -o json"), ()).assert_exit(exit));
    let read = report(
        ns.command(DIFF).args(format!("{STAGES} -o json --read-only")).kubeconfig(reader).run().assert_exit(exit),
    );
    assert_eq!((actions(&asked), &asked["digest"]), (actions(&read), &read["digest"]));
    (asked.text("digest").into(), actions(&asked))
}

#[test]
fn an_upgrade_is_compared_with_what_it_would_remove() {
    // Helm 4 applies on the server, unless told to patch as Helm 3 does.
    for patches in [false, true] {
        let ns = cluster().namespace();
        let hook = job("hook").annotation("helm.sh/hook", "pre-upgrade");
        let kept = config_map("kept").annotation("helm.sh/resource-policy", "keep");
        let web = deployment("web").container("env", json!([{"name": "OLD", "value": "1"}]));
        ns.file("app/crds/widget.json", ns.crd("Widget").to_string());
        write_chart(&ns, &[web, service("web"), config_map("old"), kept, hook.clone()]);
        assert_eq!(digest_and_actions(&ns, 1).1.len(), 5);
        let is_helm_4 = ns.helm("version --short").starts_with("v4");
        ns.helm(format!("install app ./app {}", if patches && is_helm_4 { "--server-side=false" } else { "" }));
        assert_eq!(digest_and_actions(&ns, 0).1, [""; 0]);
        write_chart(&ns, &[deployment("web").image("web:2"), service("web"), secret("new"), hook]);
        let (digest, actions) = digest_and_actions(&ns, 1);
        assert_eq!(actions, ["create Secret/new", "prune ConfigMap/old", "run Job/hook", "update Deployment/web"]);
        let shown = ns.run(DIFF, STAGES, ());
        shown
            .assert_stdout("image: web:2")
            .assert_stdout("name: OLD")
            .assert_stdout("configmap/kept")
            .assert_never_printed("aHVudGVyMg");
        let preview = ns.run("ordered-apply", format!("{STAGES} --dry-run --diff"), ());
        preview
            .assert_result("deployment/web", "configured")
            .assert_result("configmap/old", "pruned")
            .assert_stderr("web:2");

        apply(&ns, &format!("{STAGES} --expect-plan {digest}"), ());
        assert_eq!(digest_and_actions(&ns, 0).1, [""; 0]);
    }
}

#[test]
fn a_misspelt_field_fails_the_diff_the_dry_run_and_the_preflight() {
    let ns = cluster().namespace();
    write_chart(&ns, &[config_map("a"), deployment("web")]);
    apply(&ns, STAGES, ());
    write_chart(&ns, &[config_map("a").set("data.key", "new"), deployment("web").set("spec.replica", 2)]);

    ns.run(DIFF, STAGES, ()).assert_exit(2).assert_stderr("replica");
    for flag in ["--dry-run", ""] {
        ns.run("ordered-apply", format!("{STAGES} {flag}"), ()).assert_exit(1).assert_stderr("replica");
    }

    assert_eq!(ns.get("configmap/a").text("data.key"), "value");
    assert_eq!(ns.helm("history app").lines().count(), 2);
}

#[test]
fn a_takeover_shows_what_the_release_loses() {
    let ns = cluster().namespace();
    let web = deployment("web").container("env", json!([{"name": "OLD", "value": "1"}]));
    write_chart(&ns, &[web, config_map("same"), config_map("old")]);
    ns.helm("install legacy ./app");
    let (flags, manifests) = (set(&ns) + " --take-over-helm legacy", [deployment("web"), config_map("same")]);

    let shown = in_both_modes(&ns, &flags, &manifests, 1);

    assert_eq!(actions(&shown), ["prune ConfigMap/old", "update ConfigMap/same", "update Deployment/web"]);
    assert_eq!((&shown["takesOverHelm"], &change(&shown, "web")["restartsPods"]), (&json!("legacy"), &json!(true)));
    apply(&ns, &format!("{flags} --yes --expect-plan {}", shown.text("digest")), &manifests);
    in_both_modes(&ns, &flags, &manifests, 0);
}

#[test]
fn objects_of_which_only_the_version_label_changes_share_a_line() {
    let ns = cluster().namespace();
    let write = |version: &str| {
        let web = deployment("web").set_in_pod("metadata.labels.chart", version);
        let all = [config_map("a"), config_map("b"), config_map("c").set("data.key", version), web];
        write_chart(&ns, &all.map(|object| object.label("helm.sh/chart", version)));
    };
    write("app-1");
    apply(&ns, STAGES, ());
    write("app-2");

    for format in ["diff", "summary", "markdown"] {
        let shown = ns.run(DIFF, format!("{STAGES} -o {format}"), ());
        shown
            .assert_exit(1)
            .assert_stdout("4 to update")
            .assert_stdout("configmap/c in")
            .assert_stdout("restarts its Pods");
        let line = shown.stdout.lines().find(|line| line.contains("helm.sh/chart from app-1 to app-2")).unwrap();
        assert!(line.contains("configmap/a") && line.contains("configmap/b") && !line.contains("web"), "{line}");
    }
    assert_eq!(digest_and_actions(&ns, 1).1.len(), 4);
}
