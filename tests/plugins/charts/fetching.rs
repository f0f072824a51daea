//! Charts from a repository and from a registry, both on loopback.

use std::net::{TcpListener, TcpStream};

use super::*;

/// Versions 1.0.0 and 2.0.0, in `public/`. The chart looks for the kind of its own CRD, so it is rendered twice.
fn package(ns: &Namespace) {
    let text = format!("{{{{ .Chart.Version }}}} {{{{ .Capabilities.APIVersions.Has `{}/v1` }}}}", ns.group());
    chart(ns, "app", value("a", &text));
    ns.file("app/crds/widget.json", ns.crd("Widget").to_string());
    for version in ["1.0.0", "2.0.0"] {
        ns.helm(format!("package app --version {version} --destination public"));
    }
    std::fs::remove_dir_all(ns.directory().join("app")).unwrap();
}

fn install_and_upgrade(ns: &Namespace, flags: &str) {
    let (path, temporary) = (spying_path(ns), ns.directory().join("tmp"));
    std::fs::create_dir(&temporary).unwrap();
    let apply = |more: &str| {
        ns.command("ordered-apply")
            .args(format!("--release app {flags} {more}"))
            .env("PATH", &path)
            .env("TMPDIR", &temporary)
            .run()
    };
    for (more, expected, calls) in
        [("--chart-version 1.0.0", "1.0.0 true", [1, 2]), ("", "2.0.0 true", [1, 1]), ("", "2.0.0 true", [1, 1])]
    {
        assert!(!apply(more).assert_success().stderr.contains("warning"));
        assert_eq!((value_of(ns, "a"), take_calls(ns, ["pull", "upgrade"])), (expected.into(), calls));
    }
    apply("--chart-version 3.0.0").assert_exit(1).assert_stderr("3.0.0");
    assert_eq!((statuses(ns, "app"), std::fs::read_dir(temporary).unwrap().count()), ("superseded deployed".into(), 0));
}

#[test]
fn a_chart_comes_from_a_repository() {
    let ns = cluster().namespace();
    let server = ns.serve_files();
    package(&ns);
    ns.helm("repo index public");
    install_and_upgrade(&ns, &format!("--chart app --repo {}", server.url("")));
}

#[test]
fn a_chart_comes_from_a_registry() {
    let ns = cluster().namespace();
    if ns.shell("command -v docker-registry").run().code != 0 {
        return announce("skipped the chart from a registry: docker-registry is not on PATH");
    }
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = json!({"filesystem": {"rootdirectory": ns.directory().join("registry")}});
    let config =
        ns.file("registry.yaml", json!({"version": 0.1, "storage": storage, "http": {"addr": address}}).to_string());
    let _registry = ns.program("docker-registry").args(["serve", &config]).spawn();
    eventually(|| TcpStream::connect(address).is_ok());
    package(&ns);
    for version in ["1.0.0", "2.0.0"] {
        ns.helm(format!("push public/app-{version}.tgz oci://{address}/charts --plain-http"));
    }
    install_and_upgrade(&ns, &format!("--chart oci://{address}/charts/app --helm-arg=--plain-http"));
}
