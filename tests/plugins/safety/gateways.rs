//! What stands between us and the API server may answer in its place, and may quote the request.

use super::*;

#[test]
fn a_200_that_is_not_about_the_object_is_no_success() {
    let ns = cluster().namespace();
    let uid = ns.create(config_map("a")).uid().to_owned();
    let refusal = json!({"kind": "Status", "status": "Failure"});
    for body in [json!({}), json!({"error": "login"}), refusal, config_map("other")] {
        for (method, verb) in [("DELETE", "ordered-delete"), ("PATCH", "recreate"), ("PATCH", "ordered-apply")] {
            let body = body.clone();
            let proxy = ns.proxy(move |request| (request.method == method).then(|| Response::of_json(200, &body)));
            let command = ns.command(verb).manifests(config_map("a").set("data.key", "new"));
            command.kubeconfig(proxy.kubeconfig()).run().assert_exit(1).assert_stderr("not that of a Kubernetes API");
            assert_eq!(ns.uid("configmap/a"), uid);
        }
    }
}

#[test]
fn a_member_whose_deletion_a_gateway_swallowed_is_pruned_by_the_next_run() {
    let ns = cluster().namespace();
    prune(&ns, "", [config_map("a"), config_map("old")]).assert_success();
    let proxy = ns.proxy(|request| (request.method == "DELETE").then(|| Response::of_json(200, &json!({}))));
    let command = ns.command("ordered-apply").args(format!("-n {ns} --applyset app --prune"));

    command.manifests(config_map("a")).kubeconfig(proxy.kubeconfig()).run().assert_exit(1);

    prune(&ns, "", [config_map("a")]).assert_success().assert_result("configmap/old", "pruned");
}

#[test]
fn a_secret_that_a_gateway_quotes_is_masked_in_every_line_and_before_the_quotation_is_cut() {
    let ns = cluster().namespace();
    let proxy = ns.proxy(|request| request.is_write().then(|| Response::text(502, request.body.clone())));
    let login = object("v1", "Secret", "login").set("data.key", "aHVudGVy".repeat(60));

    let run = ns.command("ordered-apply").args("--timeout 2s").manifests(login).kubeconfig(proxy.kubeconfig()).run();

    run.assert_exit(1).assert_stderr("timed out after 2s").assert_stderr("***").assert_never_printed("aHVudGVy");
}
