use super::*;

fn look(ns: &Namespace, args: &str, piped: &str) -> Finished {
    ns.command("wait-gone").args("--timeout 0").args(args).stdin(piped).run()
}

#[test]
fn every_form_of_target_names_the_object() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let web = deployment("web").set("spec.replicas", 0).label("test", ns.name());
    ns.create(web.clone());
    ns.manifest_file("app/deep/web.yaml", &web);
    ns.manifest_file("base/web.yaml", &web);
    ns.file("base/kustomization.yaml", "resources: [web.yaml]");
    ns.file("stages.yaml", "stages: [{files: [base/web.yaml]}]");
    let forms = [
        "deploy/web",
        "Deployment web absent",
        "deployments.apps/web",
        &format!("deploy,svc -l test={ns}"),
        "deploy --all",
        "all --all",
        "-f app -R",
        "-k base",
        "--stages stages.yaml",
    ];
    for form in forms {
        look(&ns, form, "").assert_exit(3).assert_result("deployment/web", "failed");
    }
    look(&other, &format!("deploy -A -l test={ns}"), "").assert_exit(3).assert_stdout(ns.name());

    look(&other, "deploy/web", "").assert_success().assert_result("deployment/web", "gone");
    assert_eq!(look(&ns, "deploy -l test=other", "").assert_success().stdout, "");
}

#[test]
fn it_waits_for_the_members_of_a_set() {
    let ns = cluster().namespace();
    let set = format!("-n {ns} --applyset app");
    ns.run("ordered-apply", &set, config_map("settings")).assert_success();
    look(&ns, &set, "").assert_exit(3).assert_result("configmap/settings", "failed");

    ns.delete("configmap/settings");

    look(&ns, &set, "").assert_success().assert_result("configmap/settings", "gone");
}

#[test]
fn every_form_of_pipe_names_the_object() {
    let ns = cluster().namespace();
    let held = stuck(&ns, "held");
    let here = format!("-n {ns}");
    let result = json!({"apiVersion": "v1", "kind": "ConfigMap", "result": "deleted",
        "metadata": {"name": "held", "namespace": ns.name(), "uid": held.uid()}});
    let forms = [
        (&*here, "configmap/held".to_owned()),
        (&here, "configmap \"held\" deleted".into()),
        (&here, "configmap \"held\" force deleted".into()),
        ("", format!("configmap \"held\" deleted from {ns} namespace")),
        ("", format!("configmap/held deleted in namespace {ns}")),
        ("", format!("configmap/held pruned in namespace {ns}")),
        ("", result.to_string()),
        ("", ns.kubectl("get configmap/held -o yaml")),
        ("", ns.kubectl("get configmaps --field-selector metadata.name=held -o json")),
    ];
    for (args, piped) in forms {
        look(&ns, args, &piped).assert_exit(3).assert_result("configmap/held", "failed").assert_stderr(HOLD);
    }
    for ignored in ["configmap/held kept", "configmap/held created", "configmap \"held\" deleted (dry run)"] {
        assert_eq!(look(&ns, &here, ignored).assert_success().stdout, "");
    }
    for failure in ["configmap/x failed", "configmap/x skipped"] {
        look(&ns, &here, failure).assert_exit(1);
    }
}

#[test]
fn bad_input_is_never_taken_for_gone() {
    let ns = cluster().namespace();
    ns.create(config_map("settings"));
    look(&ns, "", "configmap/absent").assert_exit(2).assert_stderr("-n");
    look(&ns, "", "configmap \"absent\" deleted").assert_exit(2).assert_stderr("-n");
    look(&ns, "", &ns.kubectl("get configmaps")).assert_exit(2);
    look(&ns, "", "").assert_exit(2).assert_stderr("--allow-empty");
    look(&ns, "deploymnet/web", "").assert_exit(2).assert_stderr("deploymnet");
    look(&ns, &format!("-n {ns}"), "deploymnet.apps \"web\" deleted").assert_exit(2);
    look(&ns, "", &deployment("web").set("kind", "Deploymnet").yaml()).assert_exit(2);
    look(&ns, "deploy", "").assert_exit(2);
    ns.run("wait-gone", ["deploy", "-l", ""], ()).assert_exit(2);
}

#[test]
fn nothing_to_wait_for_is_success() {
    let ns = cluster().namespace();
    look(&ns, "--allow-empty", "").assert_success();
    look(&ns, "", "No resources found\n").assert_success();
    look(&ns, "", &ns.kubectl("get pods -o yaml")).assert_success();
    ns.run("wait-gone", [], ns.custom("Widget", "a")).assert_success().assert_result("widget/a", "gone");
}

#[test]
fn it_follows_kubectl_delete_in_a_pipe() {
    let ns = cluster().namespace();
    let stop = ns.hold(Step::Stop, "web");
    ns.create(deployment("web").label("app", "web"));
    let pod = running_pod(&ns, "web");

    let run = ns.shell(&format!("kubectl delete deploy -l app=web --wait=false | kubectl wait-gone -n {ns}")).spawn();
    run.await_stderr(pod.name()).assert_running();
    stop.release();

    run.finish().assert_success().assert_result("deployment/web", "gone");
    assert!(ns.list("pods").is_empty());
}

#[test]
fn a_namesake_made_since_the_input_was_written_is_not_waited_for() {
    let ns = cluster().namespace();
    ns.create(stateful_set("db"));
    let old = running_pod(&ns, "db-0");
    // kubectl's own wait can take the successor for the Pod that it has deleted, and then never ends.
    let line = ns.kubectl("delete pod/db-0 --wait=false");
    ns.await_object("pod/db-0", |pod| pod.uid() != old.uid());

    look(&ns, &format!("-n {ns}"), &line).assert_success().assert_result("pod/db-0", "gone");
    look(&ns, "", &old.yaml()).assert_success().assert_result("pod/db-0", "gone");
    look(&ns, &format!("-n {ns}"), "pod/db-0").assert_exit(3);
}

#[test]
fn a_line_that_says_deleted_does_not_make_an_old_object_gone() {
    let ns = cluster().namespace();
    ns.create(config_map("settings"));
    let line = format!("configmap \"settings\" deleted from {ns} namespace");
    look(&ns, "", &line).assert_exit(3).assert_stderr("nobody has asked");
}
