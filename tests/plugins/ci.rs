//! What a CI system gets: `--report`, and annotations on GitHub Actions.

use crate::support::*;

fn report(ns: &Namespace) -> String {
    std::fs::read_to_string(ns.directory().join("report.md")).unwrap()
}

fn on_actions(ns: &Namespace, verb: &str) -> Invocation {
    ns.command(verb).env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", ns.directory())
}

/// The commands that a runner would obey, given the lines of stderr.
fn commands(stderr: &str) -> Vec<&str> {
    stderr.split(['\n', '\r']).filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect()
}

#[test]
fn a_report_is_appended_with_the_verdict_the_revision_the_cause_and_the_masked_log() {
    let ns = cluster().namespace();
    let flags = format!("-n {ns} --applyset shop --report report.md --fail-fast -q");
    ns.file("report.md", "before");
    ns.create(secret("elsewhere").set("stringData.key", "correct-horse"));
    ns.run("ordered-apply", &flags, [config_map("a"), deployment("web")]).assert_success();
    let crashing = deployment("web").env_from("secret", "elsewhere").fate(Fate::Crash(3));
    let _log = ns.print("", "login correct-horse\n```\n<img src=x> @all");
    ns.run("ordered-apply", &flags, [config_map("a"), crashing]).assert_exit(1).assert_never_printed("correct-horse");

    let page = report(&ns);
    for part in [
        "before\n###",
        "done in",
        "2 created",
        "Revision 1 of <code>set shop",
        "failed after",
        "Revision 2",
        "exit code 3",
        "````text",
        "  | login ***",
        "CrashLoopBackOff",
    ] {
        assert!(page.contains(part), "{part:?} is not in {page}");
    }
    assert!(!page.contains("correct-horse"));

    ns.run("run-job", "--report report.md", job("migrate").env_from("secret", "elsewhere").fate(Fate::Crash(7)))
        .assert_exit(7);
    assert!(report(&ns).contains("last lines:\n\n````text\n| login ***") && !report(&ns).contains("correct-horse"));
}

#[test]
fn a_report_stays_within_a_step_summary_and_a_bad_path_changes_nothing() {
    let ns = cluster().namespace();
    ns.run("ordered-apply", "--report no/such/folder.md", config_map("a"))
        .assert_exit(2)
        .assert_stderr("no/such/folder.md");
    assert!(!ns.exists("configmap/a"));
    ns.file("report.md", " ".repeat((1 << 20) - 2000));
    ns.run(
        "ordered-apply",
        "--report report.md",
        Vec::from_iter((0..60).map(|number| config_map(&format!("a{number}")))),
    )
    .assert_success();
    let page = report(&ns);
    assert!(page.len() <= 1 << 20 && page.contains("60 created") && page.contains("Cut to fit"));
}

#[test]
fn an_error_becomes_an_annotation_on_its_line() {
    let ns = cluster().namespace();
    ns.file(
        "app/a b:c.yaml",
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec:\n  ports:\n  - port: 99999\n",
    );
    ns.file("broken.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: [\n");
    for (input, start) in [
        ("app", "::error file=app/a b%3Ac.yaml,line=7::service/web"),
        ("broken.yaml", "::error file=broken.yaml,line="),
    ] {
        let run = on_actions(&ns, "ordered-apply").args(["-f", input]).run();
        assert!(matches!(commands(&run.stderr)[..], [only] if only.starts_with(start)), "{}", run.stderr);
        assert!(!run.stdout.contains("::"));
        assert!(commands(&ns.run("ordered-apply", ["-f", input], ()).stderr).is_empty());
    }
}

#[test]
fn no_foreign_text_becomes_a_workflow_command() {
    let ns = cluster().namespace();
    let text = "::add-mask::a\n  ::error::b\n##[error]c\n";
    let input = [config_map("a").set("data.key", text), job("talk").logs(text)];
    let run = on_actions(&ns, "ordered-apply")
        .args(["--logs", "--diff", "--verify", "echo '##[group]d'"])
        .manifests(input)
        .run();
    assert_eq!(commands(&run.assert_success().assert_stderr("add-mask").stderr), [""; 0]);

    let run = on_actions(&ns, "ordered-apply").args(["--timeout", text]).run();
    assert!(matches!(commands(&run.assert_exit(2).stderr)[..], [only] if only.starts_with("::error::invalid value")));

    // Data stays as it is, so commands are switched off around it.
    let run = on_actions(&ns, "run-job").manifests(job("talk").logs(text).fate(Fate::Crash(1))).run();
    assert_eq!(run.assert_exit(1).stdout, text);
    let [stop, resume, error] = commands(&run.stderr)[..] else { panic!("{}", run.stderr) };
    assert_eq!(format!("::{}::", stop.strip_prefix("::stop-commands::").unwrap()), resume);
    assert!(error.starts_with("::error::job.batch/talk-"));
}
