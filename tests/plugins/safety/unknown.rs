//! What could not be read is unknown, not absent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Fails this namespace's lists of widgets for as long as the flag is up.
fn failing_lists(ns: &Namespace, code: u16) -> (Proxy, Arc<AtomicBool>) {
    let (is_down, group) = (Arc::new(AtomicBool::new(true)), ns.group());
    let flag = is_down.clone();
    let proxy = ns.proxy(move |request| {
        let is_hit = request.path.contains(&group) && request.path.ends_with("/widgets") && flag.load(Ordering::SeqCst);
        is_hit
            .then(|| if code == 429 { Response::too_many_requests(1) } else { Response::failure(code, "", "not now") })
    });
    (proxy, is_down)
}

#[test]
fn what_holds_or_owns_a_marked_resource_stays_while_that_cannot_be_listed() {
    let ns = cluster().namespace();
    let crd = install_crd(&ns, "Widget");
    install_crd(&ns, "Gadget");
    let owner = ns.create(ns.custom("Gadget", "owner"));
    let marked = ns.create(ns.custom("Widget", "marked").annotation(KEEP, "true").owned_by(&owner));

    for (target, code) in [(namespace(ns.name()), 503), (ns.crd("Widget"), 429), (ns.custom("Gadget", "owner"), 500)] {
        let (proxy, is_down) = failing_lists(&ns, code);
        let command = || ns.command("ordered-delete").manifests(&target).kubeconfig(proxy.kubeconfig());
        command().args("--timeout 5s").run().assert_exit(3);

        proxy.take_requests();
        let run = command().spawn();
        eventually(|| {
            proxy.count(|request| request.path.contains(&ns.group()) && request.path.ends_with("/widgets")) > 1
        });
        is_down.store(false, Ordering::SeqCst);
        run.finish().assert_success().assert_result(&target, "kept");
    }
    for object in [&crd, &owner, &marked] {
        assert_intact(&ns, object);
    }
}

#[test]
fn a_set_can_repair_the_crd_that_keeps_its_resources_from_being_read() {
    let ns = cluster().namespace();
    let widget = |size: u32| ns.custom("Widget", "a").set("spec.size", size);
    prune(&ns, "", [ns.crd("Widget"), widget(1)]).assert_success();
    let (is_repaired, group) = (AtomicBool::new(false), ns.group());
    let proxy = ns.proxy(move |request| {
        is_repaired.fetch_or(request.is_write() && request.path.contains("definitions/"), Ordering::SeqCst);
        let is_broken = request.path.starts_with(&format!("/apis/{group}/")) && !is_repaired.load(Ordering::SeqCst);
        is_broken.then(|| Response::failure(500, "", "conversion webhook failed: connection refused"))
    });
    let command = ns.command("ordered-apply").args(format!("-n {ns} --applyset app --prune"));

    let input = [ns.crd("Widget").label("repaired", "yes"), widget(2)];
    command
        .manifests(input)
        .kubeconfig(proxy.kubeconfig())
        .run()
        .assert_success()
        .assert_result("widget/a", "configured");

    prune(&ns, "", ns.crd("Widget")).assert_success().assert_result("widget/a", "pruned");
}

#[test]
fn with_the_flag_unknown_marks_are_no_reason_to_wait() {
    let ns = cluster().namespace();
    let crd = install_crd(&ns, "Widget");
    let (proxy, _is_down) = failing_lists(&ns, 503);

    let run = ns
        .command("ordered-delete")
        .args("--allow-data-loss")
        .manifests(ns.crd("Widget"))
        .kubeconfig(proxy.kubeconfig())
        .run();

    run.assert_success().assert_result(&crd, "deleted").assert_stderr("cannot see");
}

#[test]
fn wait_gone_does_not_pass_over_dependents_that_it_cannot_list() {
    let ns = cluster().namespace();
    install_crd(&ns, "Widget");
    install_crd(&ns, "Gadget");
    let owner = ns.create(ns.custom("Gadget", "owner"));
    ns.create(ns.custom("Widget", "child").finalizer(crate::gone::HOLD).owned_by(&owner));
    ns.delete(&owner);
    let (proxy, _is_down) = failing_lists(&ns, 503);

    ns.command("wait-gone").args("--timeout 3s").manifests(&owner).kubeconfig(proxy.kubeconfig()).run().assert_exit(3);
}

#[test]
fn a_resource_whose_crd_serves_no_version_is_not_gone() {
    let ns = cluster().namespace();
    prune(&ns, "--wait=false", [ns.crd("Widget"), ns.custom("Widget", "a")]).assert_success();
    ns.patch(ns.crd("Widget"), ns.crd("Widget").set("spec.versions.0.served", false));
    eventually(|| !ns.kubectl("api-versions").contains(&ns.group()));

    for verb in ["wait-gone", "ordered-delete"] {
        ns.run(verb, "", ns.custom("Widget", "a")).assert_exit(1).assert_stderr("serves no version");
        ns.run(verb, format!("-n {ns} --applyset app"), ()).assert_exit(1).assert_stderr("serves no version");
    }
    ns.run("ordered-delete", "", ns.crd("Widget")).assert_exit(1).assert_stderr("serves no version");
    assert_intact(&ns, ns.crd("Widget"));
}
