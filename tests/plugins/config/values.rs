//! `--image`, and a stages file's `vars`, `timeout` and `helm.args`.

use super::*;
use crate::stages::chart;

#[test]
fn an_image_is_set_wherever_its_name_is_and_must_be_somewhere() {
    let ns = cluster().namespace();
    let objects = [
        deployment("web")
            .image("host:5000/web:1")
            .set_in_pod("spec.initContainers", json!([{"name": "a", "image": "host:5000/web"}])),
        cron_job("nightly").image("host:5000/web@sha256:0"),
        deployment("other").image("host:5000/web-admin:1"),
    ];
    ns.run("ordered-apply", "--image web=web:2", &objects[..]).assert_exit(2).assert_stderr("no container");
    assert!(ns.list("deployments").is_empty());

    ns.run("ordered-apply", "--image host:5000/web=web:2", &objects[..]).assert_success();
    let web = template(&ns, "deploy/web");
    assert_eq!([web.text("spec.containers.0.image"), web.text("spec.initContainers.0.image")], ["web:2"; 2]);
    assert_eq!(ns.get("cronjob/nightly").text("spec.jobTemplate.spec.template.spec.containers.0.image"), "web:2");
    assert_eq!(template(&ns, "deploy/other").text("spec.containers.0.image"), "host:5000/web-admin:1");
    ns.run("ordered-diff", "--image host:5000/web=web:2", &objects[..]).assert_success();
    ns.run("recreate", "deploy/web --image web=web:3", ()).assert_exit(2);
}

#[test]
fn variables_stay_text_and_helm_gets_its_args() {
    let ns = cluster().namespace();
    let data = json!({"tag": "{{ .Values.tag }}", "rest": "{{ .Values.rest }}", "arg": "{{ .Values.arg }}"});
    let stage = chart(&ns, "web", config_map("web").set("data", data))
        .set("helm.set", json!({"tag": "${TAG}", "rest": "${COUNT} ${HOME}"}))
        .set("helm.args", json!(["--skip-crds", "--history-max", "2", "--set=arg=${COUNT}"]));
    ns.file("web/crds/widget.json", ns.crd("Widget").to_string());
    ns.file("stages.yaml", format!("{:#}", json!({"vars": {"TAG": null, "COUNT": 2}, "stages": [stage]})));
    let run = |more: &[&str]| ns.run("ordered-apply", [&["--stages", "stages.yaml"][..], more].concat(), ());

    run(&[]).assert_exit(2).assert_stderr("--var TAG=");
    run(&["--var=TAG=1", "--var=TGA=1"]).assert_exit(2).assert_stderr("TGA");
    run(&["--var=TAG=1", "--dry-run"]).assert_success().assert_stderr(": 1 created");
    run(&["--var", "TAG=1.10}, a: [b"]).assert_success();

    assert_eq!(ns.get("configmap/web")["data"], json!({"tag": "1.10}, a: [b", "rest": "2 ${HOME}", "arg": "2"}));
    assert!(!ns.exists(ns.crd("Widget")));
    ns.run("ordered-delete", "--stages stages.yaml --var TAG=1", ()).assert_success();
    ns.run("ordered-apply", "--var TAG=1", config_map("a")).assert_exit(2);
}

#[test]
fn a_stages_timeout_holds_for_that_stage_alone() {
    let ns = cluster().namespace();
    ns.manifest_file("quick.yaml", config_map("a"));
    ns.manifest_file("slow.yaml", pod("slow").takes(Step::Start, 6.0));
    ns.manifest_file("stuck.yaml", pod("stuck").fate(Fate::Unready));
    let stages =
        "stages:\n- {files: [quick.yaml], timeout: 5s}\n- files: [slow.yaml]\n- {files: [stuck.yaml], timeout: 2s}";
    ns.file("stages.yaml", stages);

    let run = ns.run("ordered-apply", "--stages stages.yaml --timeout 1h", ());

    run.assert_exit(3).assert_result("pod/slow", "created").assert_stderr("timed out after 2s");
}
