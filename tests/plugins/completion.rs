//! Tab completion through kubectl, `--help` and `--version`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use crate::support::*;

/// A shell with the plugins linked into a directory of its own, as krew links them.
struct Shell {
    ns: Namespace,
    path: String,
}

impl Shell {
    fn new() -> Self {
        let ns = cluster().namespace();
        let bin = ns.directory().join("bin");
        fs::create_dir(&bin).unwrap();
        for file in PLUGINS.map(|plugin| format!("kubectl-{}", plugin.replace('-', "_"))) {
            symlink(plugin_directory().join(&file), bin.join(&file)).unwrap();
        }
        Self { path: format!("{}:{}", bin.display(), ns.cluster().search_path().display()), ns }
    }

    fn with_completion() -> Self {
        let shell = Self::new();
        shell.kubectl("wait-gone --install-completion").assert_success();
        shell
    }

    /// A space at the end gives an empty last word.
    fn kubectl(&self, line: &str) -> Finished {
        self.ns.program(tool("kubectl")).args(Vec::from_iter(line.split(' '))).env("PATH", &self.path).run()
    }

    /// The candidates without their descriptions, and then the directive.
    fn tab(&self, line: &str) -> Vec<String> {
        let run = self.kubectl(&format!("__complete {line}"));
        run.assert_success().stdout.lines().map(|line| line.split('\t').next().unwrap().into()).collect()
    }
}

#[test]
fn one_install_gives_completion_to_every_plugin() {
    let shell = Shell::new();
    assert!(!shell.tab("recreate --time").contains(&"--timeout".into()));

    for _ in 0..2 {
        shell.kubectl("recreate --install-completion").assert_success().assert_stdout("bin/kubectl_complete-wait_gone");
    }
    for plugin in PLUGINS {
        assert_eq!(shell.tab(&format!("{plugin} --time")), ["--timeout", ":4"]);
    }
}

#[test]
fn installing_completion_elsewhere_says_what_is_wrong_with_the_directory() {
    let shell = Shell::new();
    shell.kubectl("recreate --install-completion=other").assert_exit(1).assert_stderr("cannot write in other");
    shell.ns.file("other/keep", "");
    shell.kubectl("recreate --install-completion=other").assert_success().assert_stderr("until other is on PATH");
    assert!(shell.ns.directory().join("other/kubectl_complete-recreate").is_file());
}

#[test]
fn completion_offers_each_plugins_own_flags_and_their_values() {
    let shell = Shell::with_completion();
    assert_eq!(shell.tab("ordered-apply --pru"), ["--prune", "--prune-first", ":4"]);
    assert_eq!(shell.tab("wait-gone --pru"), [":4"]);
    assert_eq!(shell.tab("ordered-apply --cache"), [":4"]);
    assert_eq!(shell.tab("wait-gone -o "), ["json", "name", ":4"]);
    assert_eq!(shell.tab("ordered-delete --dry-run=s"), ["server", ":4"]);
    assert_eq!(shell.tab("wait-ready --for c"), ["condition=", ":6"]);
    assert_eq!(shell.tab("ordered-apply -Rf "), [":0"]);
    assert_eq!(shell.tab("ordered-apply -k "), [":16"]);
}

#[test]
fn completion_offers_types_and_names_in_both_forms() {
    let shell = Shell::with_completion();
    for name in ["web", "worker", "cache"] {
        shell.ns.create(secret(name));
    }
    assert_eq!(shell.tab("wait-ready deplo"), ["deployments.apps", ":4"]);
    assert_eq!(shell.tab("wait-gone pods,secr"), ["pods,secrets", ":4"]);
    assert_eq!(shell.tab("ordered-delete --timeout 5s --dry-run secret w"), ["web", "worker", ":4"]);
    assert_eq!(shell.tab("ordered-delete secrets web "), ["cache", "worker", ":4"]);
    assert_eq!(shell.tab("recreate Secret/c"), ["Secret/cache", ":4"]);
    assert_eq!(shell.tab("recreate secret/web deplo"), ["deployments.apps/", ":6"]);
    assert_eq!(shell.tab("recreate nonsense "), [":4"]);
}

#[test]
fn completion_offers_namespaces_and_contexts_and_follows_those_already_given() {
    let shell = Shell::with_completion();
    let other = cluster().namespace();
    other.create(secret("elsewhere"));
    shell.ns.kubectl(format!("config set-context staging --cluster=test --user=test --namespace={other}"));

    assert_eq!(shell.tab("ordered-apply -n kube-sy"), ["kube-system", ":4"]);
    assert_eq!(shell.tab("ordered-apply --context="), ["staging", "test", ":4"]);
    for flag in [format!("-n{other}"), format!("--namespace {other}"), "--context=staging".into()] {
        assert_eq!(shell.tab(&format!("wait-gone {flag} secret ")), ["elsewhere", ":4"]);
    }
}

#[test]
fn completion_gives_up_quietly_on_a_server_that_never_answers() {
    let shell = Shell::with_completion();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(shell.tab(&format!("wait-gone -s http://{} pods ", silent.local_addr().unwrap())), [":4"]);
}

#[test]
fn help_names_the_kubectl_command_and_has_examples() {
    let shell = Shell::new();
    for plugin in PLUGINS {
        let help = shell.kubectl(&format!("{plugin} --help"));
        help.assert_success().assert_stdout(&format!("Usage: kubectl {plugin} ")).assert_stdout("--install-completion");
        let headings = help.stdout.split("\n\n").filter(|group| !group.starts_with("Connection:"));
        let flags = |group: &str| group.lines().filter(|line| line.trim_start().starts_with('-')).count();
        assert!(headings.map(flags).all(|count| count <= 12), "a group of flags is too long: {}", help.stdout);
        let (_, examples) = help.stdout.split_once("Examples:").expect("examples");
        assert!(examples.contains(&format!("kubectl {plugin} ")), "{examples}");
        help.assert_never_printed(&format!("kubectl-{}", plugin.replace('-', "_")));
    }
}

#[test]
fn version_is_the_packages() {
    let ns = cluster().namespace();
    for plugin in PLUGINS {
        assert_eq!(ns.kubectl([plugin, "--version"]), format!("kubectl {plugin} {}\n", env!("CARGO_PKG_VERSION")));
    }
}
