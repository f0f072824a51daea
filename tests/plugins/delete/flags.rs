use super::*;

#[test]
fn every_form_of_target_deletes_what_it_names_and_no_more() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    install(&ns, &["a", "b", "c", "piped", "bystander"].map(config_map));
    install(&ns, &[config_map("d").label("app", "d"), secret("d").label("app", "d"), secret("e"), service("f")]);
    install(&other, &[config_map("far").label("test", ns.name())]);
    let forms = [
        ("cm/a", 1),
        ("configmaps b c", 2),
        ("cm,secret -l app=d", 2),
        ("secrets --all", 1),
        ("all --all", 1),
        (&format!("cm -A -l test={ns}"), 1),
        ("cm -l app=none", 0),
    ];
    for (form, count) in forms {
        assert_eq!(ns.run("ordered-delete", form, ()).assert_success().count("deleted"), count, "{form}");
    }
    let bystander = config_map("bystander");
    ns.command("ordered-delete").stdin(&bystander).run().assert_exit(2).assert_stderr("-f -");
    ns.command("ordered-delete").args("-f -").stdin("configmap/bystander").run().assert_exit(2);
    ns.run("ordered-delete", "cm", ()).assert_exit(2);
    ns.run("ordered-delete", ["cm", "-l", ""], ()).assert_exit(2);
    ns.run("ordered-delete", "--timeout 0", &bystander).assert_exit(2);
    ns.run("ordered-delete", "-l app=none", &bystander).assert_success();
    ns.shell("kubectl get pods -o yaml | kubectl ordered-delete -f -").run().assert_success();
    ns.shell("kubectl get cm piped -o yaml | kubectl ordered-delete -f -")
        .run()
        .assert_result("configmap/piped", "deleted");
    assert_untouched(&ns, &bystander);
}

#[test]
fn a_newer_namesake_is_left_alone() {
    let ns = cluster().namespace();
    let old = ns.create(config_map("settings"));
    ns.delete(&old);
    let new = ns.create(config_map("settings"));
    ns.run("ordered-delete", [], &old).assert_success().assert_result(&old, "gone");
    assert_eq!(ns.uid(&new), new.uid());

    let racer = ns.clone();
    let proxy = ns.proxy(move |request| {
        if request.method == "DELETE" {
            racer.delete("configmap/settings");
            racer.create(config_map("settings"));
        }
        None
    });
    ns.command("ordered-delete").args("cm/settings").kubeconfig(proxy.kubeconfig()).run().assert_success();
    assert_ne!(ns.uid(&new), new.uid());
}

#[test]
fn a_dry_run_shows_the_order_and_deletes_nothing() {
    let ns = cluster().namespace();
    let app = [claim("data"), deployment("web").mount("persistentVolumeClaim", "data")];
    install(&ns, &app);

    let run = ns.run("ordered-delete", "--dry-run", &app);

    run.assert_success().assert_stdout(&format!("deployment.apps/web deleted in namespace {ns} (dry run)"));
    run.assert_stderr("its Pods use the claim");
    assert!(run.stderr.find("deployment.apps/web") < run.stderr.find("persistentvolumeclaim/data"));
    app.iter().for_each(|object| assert_untouched(&ns, object));
}

#[test]
fn on_a_terminal_it_asks_first_even_with_a_pipe() {
    let ns = cluster().namespace();
    install(&ns, &["a", "b"].map(config_map));
    ns.manifest_file("a.yaml", config_map("a"));
    let answer = |keys: &str| {
        let run = ns.shell("cat a.yaml | kubectl ordered-delete -f -").on_terminal().spawn();
        run.await_stderr("configmap/a").await_stderr("Go ahead?").press(keys);
        run.finish()
    };

    for refusal in ["n\n", "\n", "kubectl get deploy\n", "y\x04\x04"] {
        answer(refusal).assert_exit(1);
    }
    assert_untouched(&ns, "configmap/a");
    answer("YES\n").assert_success();
    ns.command("ordered-delete").args("cm/b --yes").on_terminal().run().assert_success();

    assert!(!ns.exists("configmap/a") && !ns.exists("configmap/b"));
}

#[test]
fn what_was_typed_before_the_question_is_no_answer() {
    let ns = cluster().namespace();
    install(&ns, &[config_map("a")]);
    // The first line lets the command start, and the second is left waiting in the terminal.
    let run = ns.shell("read -r _; kubectl ordered-delete cm/a").on_terminal().spawn();
    run.press("go\ny\n").await_stderr("Go ahead?").press("\n");

    run.finish().assert_exit(1);
    assert_untouched(&ns, "configmap/a");
}

#[test]
fn grace_period_orphan_and_no_wait_work_as_in_kubectl() {
    let ns = cluster().namespace();
    let _stop = ns.hold(Step::Stop, "");
    install(&ns, &[pod("slow"), deployment("parent"), deployment("quick")]);
    let [_, orphan, left] = ["slow", "parent", "quick"].map(|name| running_pod(&ns, name));

    ns.run("ordered-delete", "pod/slow --grace-period 77 --wait=false", ()).assert_result("pod/slow", "deleted");
    assert_eq!(ns.get("pod/slow").at("metadata.deletionGracePeriodSeconds"), 77);
    ns.run("ordered-delete", "deploy/parent --cascade=orphan", ()).assert_success();
    assert!(!ns.exists("deployment/parent"));
    assert_untouched(&ns, &orphan);

    let pipe = ns.shell("kubectl ordered-delete deploy/quick --wait=false | kubectl wait-gone --timeout 0").run();
    pipe.assert_exit(3).assert_result("deployment/quick", "failed");
    assert!(ns.exists(&left));
}

#[test]
fn the_question_says_truly_what_holds_data() {
    let ns = cluster().namespace();
    let [empty, full] = ["empty", "full"].map(|name| ns.unique(name));
    install(
        &ns,
        &[namespace(&empty), namespace(&full), claim("data").in_namespace(&full)]
            .map(|it| it.annotation("kubectl-lifecycle/ready-when", "exists")),
    );

    let run = ns.command("ordered-delete").args(format!("ns/{empty} ns/{full}")).on_terminal().spawn();
    run.await_stderr("Go ahead?").press("n\n");

    run.finish().assert_stderr("1 holds data").assert_stderr(&format!("namespace/{full} (holds data)"));
}
