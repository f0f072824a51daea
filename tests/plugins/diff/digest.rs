//! The digest, and `--expect-plan`.

use super::*;

fn digest(ns: &Namespace, flags: &str, manifests: impl Manifests) -> String {
    report(&ns.run(DIFF, format!("-o json {flags}"), manifests)).text("digest").into()
}

#[test]
fn the_plan_is_refused_once_the_input_or_the_cluster_has_moved() {
    let ns = cluster().namespace();
    let with = |value: &str| [config_map("a").set("data.key", value), config_map("b"), config_map("c")];
    let moves: [(&str, &dyn Fn()); 4] = [
        ("three", &|| {}),
        ("two", &|| drop(ns.patch("configmap/a", json!({"data": {"key": "by hand"}})))),
        ("two", &|| ns.delete("configmap/b")),
        ("two", &|| drop(ns.run("recreate", "configmap/a", ()).assert_success().clone())),
    ];
    for (applied, interfere) in moves {
        apply(&ns, &set(&ns), with("one"));
        let expected = digest(&ns, &set(&ns), with("two"));
        interfere();

        let proxy = ns.recording_proxy();
        let run = ns.command("ordered-apply").args(format!("{} --expect-plan {expected}", set(&ns)));
        let run = run.manifests(with(applied)).kubeconfig(proxy.kubeconfig()).run();

        run.assert_exit(1).assert_stderr("not the expected one").assert_stderr("Nothing was changed");
        // The set's history lists the refusal.
        assert_eq!(proxy.count(|request| request.is_write() && !request.path.ends_with("/configmaps/app")), 0);
    }
}

#[test]
fn a_prune_or_a_hook_that_was_not_reviewed_is_refused() {
    let ns = cluster().namespace();
    let hook = job("hook").annotation("helm.sh/hook", "pre-install,pre-upgrade");
    let [a, b, c] = ["a", "b", "c"].map(config_map);
    let reviewed = [a.clone(), b.clone(), hook.clone()];
    apply(&ns, &set(&ns), &reviewed);
    let flags = format!("{} --expect-plan {}", set(&ns), digest(&ns, &set(&ns), &reviewed));

    ns.run("ordered-apply", flags.as_str(), [a.clone(), b.clone(), hook.image("other:1")]).assert_exit(1);
    apply(&ns, &flags, &reviewed);
    apply(&ns, &set(&ns), [a, b, c]);
    ns.run("ordered-apply", flags.as_str(), &reviewed).assert_exit(1).assert_stderr("prune configmap/c");
    assert!(ns.exists("configmap/c"));
}

#[test]
fn status_and_the_fields_of_others_do_not_count() {
    let ns = cluster().namespace();
    let web = deployment("web").unset("spec.replicas");
    apply(&ns, "", &web);
    let expected = digest(&ns, "--read-only", web.clone().image("web:2"));
    ns.patch("deployment/web", json!({"metadata": {"annotations": {"note": "x"}}, "spec": {"replicas": 2}}));

    apply(&ns, &format!("--expect-plan {expected}"), web.image("web:2"));

    assert_eq!(ns.get("deployment/web").text("spec.template.spec.containers.0.image"), "web:2");
}

#[test]
fn of_a_secret_only_the_keys_that_change_count() {
    let ns = cluster().namespace();
    apply(&ns, "", secret("login").set("stringData.user", "ann"));
    let of = |key: &str, value: &str| {
        let changed = secret("login").set("stringData.user", "ann").set(&format!("stringData.{key}"), value);
        digest(&ns, "", [changed, secret("new").set("stringData.key", value)])
    };
    assert_eq!(of("key", "short"), of("key", "a much longer one"));
    assert_ne!(of("key", "short"), of("user", "short"));
}

#[test]
fn a_run_that_waited_for_the_lock_looks_again() {
    let ns = cluster().namespace();
    let with = |value: &str| config_map("a").set("data.key", value);
    apply(&ns, &set(&ns), with("one"));
    let hold = ns.hold(Step::Run, "hook");
    let hook = job("hook").annotation("helm.sh/hook", "pre-upgrade,pre-install");
    let first = ns.spawn("ordered-apply", set(&ns), [with("theirs"), hook]);
    ns.await_object("job/hook", |_| true);
    let flags = format!("{} --expect-plan {}", set(&ns), digest(&ns, &set(&ns), with("ours")));
    let second = ns.spawn("ordered-apply", flags, with("ours"));
    second.await_stderr("another run");

    hold.release();

    first.finish().assert_success();
    second.finish().assert_exit(1);
    assert_eq!(ns.get("configmap/a").text("data.key"), "theirs");
}

#[test]
fn a_restart_for_a_changed_secret_and_a_new_image_are_part_of_the_plan() {
    let ns = cluster().namespace();
    let with =
        |value: &str| [secret("login").set("stringData.key", value), deployment("web").env_from("secret", "login")];
    apply(&ns, "--restart-on-change", with("one"));

    let shown = in_both_modes(&ns, "--restart-on-change", &with("two"), 1);
    assert_eq!(change(&shown, "web")["restartsPods"], true);
    ns.patch("secret/login", json!({"metadata": {"labels": {"touched": "yes"}}}));

    let flags = format!("--restart-on-change --expect-plan {}", shown.text("digest"));
    let image = ns.get("deployment/web").text("spec.template.spec.containers.0.image").to_owned();
    let other = format!("{flags} --image {}=web:2", image.rsplit_once(':').unwrap().0);
    ns.run("ordered-apply", other, with("two")).assert_exit(1);
    apply(&ns, &flags, with("two"));
    in_both_modes(&ns, "--restart-on-change", &with("two"), 0);
}

#[test]
fn input_that_may_be_empty_has_a_digest_too() {
    let ns = cluster().namespace();
    let empty = format!("--allow-empty -f {}", ns.file("empty.yaml", ""));
    for (expected, exit) in [(digest(&ns, &empty, ()), 0), (digest(&ns, "", config_map("a")), 1)] {
        ns.run("ordered-apply", format!("{empty} --expect-plan {expected}"), ()).assert_exit(exit);
    }
}
