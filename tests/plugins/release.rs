//! The release scripts, and installing what they make with real krew.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

const PLATFORMS: [&str; 5] = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64", "windows-amd64"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Releases are served from loopback, and `index` is a krew index of them.
struct Release {
    ns: Namespace,
    server: FileServer,
}

impl Release {
    fn new() -> Self {
        let ns = cluster().namespace();
        Self { server: ns.serve_files(), ns }
    }

    /// Packs files that hold only their platform's name.
    fn of_placeholders(platforms: &[&str]) -> Self {
        let release = Self::new();
        for platform in platforms {
            for plugin in PLUGINS {
                release.ns.file(&format!("built/{}", binary(plugin, platform)), platform);
            }
            release
                .script("pack", &[platform, &format!("{}/built", release.ns.directory().display())])
                .assert_success();
        }
        release.script("krew-manifests", &[]).assert_success();
        release
    }

    fn dist(&self) -> PathBuf {
        self.ns.directory().join(format!("public/releases/download/v{VERSION}"))
    }

    fn script(&self, name: &str, args: &[&str]) -> Finished {
        let script = self.ns.program(format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR"))).args(args);
        let script = script.env("DIST", self.dist()).env("MANIFESTS", self.ns.directory().join("index/plugins"));
        // At the usual level, debug builds take minutes to compress beside the other tests.
        script.env("REPOSITORY", self.server.url("")).env("GZIP", "-1").run()
    }

    /// With krew and what it installs on PATH, and not the plugins that cargo built. krew reaches nothing outside.
    fn shell(&self, line: &str) -> Invocation {
        let root = self.ns.directory().join("krew");
        let directories = [
            root.join("bin"),
            directory_of("kubectl-krew", "0.5"),
            tool("kubectl").with_file_name(""),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        let shell = self.ns.shell(line).env("PATH", std::env::join_paths(directories).unwrap()).env("KREW_ROOT", root);
        shell.env("KREW_NO_UPGRADE_CHECK", "1").env("KREW_DEFAULT_INDEX_URI", self.ns.directory().join("index"))
    }

    fn install(&self, plugin: &str, platform: &str) -> Finished {
        let archive = self.dist().join(format!("kubectl-{plugin}-v{VERSION}-{platform}.tar.gz"));
        let line =
            format!("kubectl krew install --manifest index/plugins/{plugin}.yaml --archive {}", archive.display());
        let (os, arch) = platform.split_once('-').unwrap();
        self.shell(&line).env("KREW_OS", os).env("KREW_ARCH", arch).run()
    }
}

fn binary(plugin: &str, platform: &str) -> String {
    format!("kubectl-{}{}", plugin.replace('-', "_"), if platform.starts_with("windows") { ".exe" } else { "" })
}

#[test]
fn krew_installs_each_plugin_from_the_index_and_kubectl_runs_it() {
    let release = Release::new();
    let platform = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-amd64" };
    release.script("pack", &[platform, plugin_directory().to_str().unwrap()]).assert_success();
    release.script("krew-manifests", &[]).assert_success();
    let publish =
        "cd index && git init && git add . && git -c user.name=a -c user.email=a@example.test commit -m index";
    release.shell(publish).run().assert_success();

    release.shell("kubectl krew index add lifecycle $PWD/index").run().assert_success();
    for plugin in PLUGINS {
        release.shell(&format!("kubectl {plugin} --version")).run().assert_exit(1);
        let install = release.shell(&format!("kubectl krew install lifecycle/{plugin}")).run();
        install.assert_success().assert_stderr(&format!("kubectl {plugin} --install-completion"));
        release.shell(&format!("kubectl {plugin} --version")).run().assert_success().assert_stdout(VERSION);
    }

    release.ns.manifest_file("app.yaml", config_map("settings"));
    release
        .shell("kubectl ordered-apply -f app.yaml")
        .run()
        .assert_success()
        .assert_result("configmap/settings", "created");
    let tab = "kubectl recreate --install-completion >/dev/null && kubectl __complete wait-gone cm s";
    release.shell(tab).run().assert_success().assert_stdout("settings\n");
}

#[test]
fn krew_accepts_each_manifest_and_finds_each_platforms_binary_and_licence() {
    let release = Release::of_placeholders(&PLATFORMS);
    release.shell("sha256sum --check checksums.txt").current_dir(release.dist()).run().assert_success();
    assert_eq!(
        fs::read_to_string(release.dist().join("checksums.txt")).unwrap().lines().count(),
        (PLUGINS.len() + 1) * PLATFORMS.len()
    );

    let root = release.ns.directory().join("krew");
    for platform in PLATFORMS {
        for plugin in PLUGINS {
            release.install(plugin, platform).assert_success();
            assert_eq!(fs::read_to_string(root.join("bin").join(binary(plugin, platform))).unwrap(), platform);
            assert!(root.join(format!("store/{plugin}/v{VERSION}/LICENSE")).is_file());
        }
        fs::remove_dir_all(&root).unwrap();
    }
}

#[test]
fn krew_refuses_an_archive_that_changed_after_its_manifest_was_written() {
    let release = Release::of_placeholders(&["linux-amd64"]);
    release.ns.file("built/kubectl-recreate", "something else");
    release.script("pack", &["linux-amd64", &format!("{}/built", release.ns.directory().display())]).assert_success();
    release.install("recreate", "linux-amd64").assert_exit(1).assert_stderr("checksum does not match");
}

impl Release {
    /// The plugins in a directory of the namespace's.
    fn installed(&self, directory: &str) -> usize {
        fs::read_dir(self.ns.directory().join(directory)).map_or(0, Iterator::count)
    }

    fn damage(&self) {
        for platform in ["linux-amd64", "linux-arm64"] {
            let archive = self.dist().join(format!("kubectl-lifecycle-v{VERSION}-{platform}.tar.gz"));
            let whole = fs::read(&archive).unwrap();
            fs::write(archive, &whole[..whole.len() - 1]).unwrap();
        }
    }
}

#[test]
fn the_install_script_installs_every_plugin_or_none() {
    let release = Release::of_placeholders(&PLATFORMS);
    release
        .shell(&format!("mkdir public/releases/latest && ln -s ../download/v{VERSION} public/releases/latest/download"))
        .run()
        .assert_success();
    let install = |flags: &str| {
        release
            .shell(&format!(
                "curl -fsS {} | sh -s -- {flags}",
                release.server.url("releases/latest/download/install.sh")
            ))
            .run()
    };
    install("").assert_success().assert_stderr("is on PATH");
    assert_eq!(release.installed("home/.local/bin"), PLUGINS.len());
    install(&format!("--version v{VERSION} --dir 'my tools'")).assert_success().assert_stdout(VERSION);
    assert!(fs::read_to_string(release.ns.directory().join("my tools/kubectl-run_job")).unwrap().starts_with("linux-"));

    install("--version 0.0.1 --dir other").assert_exit(1).assert_stderr("cannot fetch");
    release.damage();
    install("--dir other").assert_exit(1).assert_stderr("does not have its checksum");
    assert_eq!(release.installed("other"), 0);
}

#[test]
fn the_action_installs_its_own_version_and_adds_it_to_the_path() {
    let (release, root) = (Release::of_placeholders(&PLATFORMS), env!("CARGO_MANIFEST_DIR"));
    let action = parse_yaml(&fs::read_to_string(format!("{root}/action.yml")).unwrap()).remove(0);
    let step = |temporary: &str| {
        let shell = release.ns.program("bash").args(["-eo", "pipefail", "-c", action.text("runs.steps.0.run")]);
        let shell = shell.env("GITHUB_ACTION_PATH", root).env("RUNNER_TEMP", release.ns.directory().join(temporary));
        shell.env("GITHUB_PATH", release.ns.directory().join("path")).env("MIRROR", release.server.url("")).run()
    };
    step("first").assert_success();
    assert_eq!(release.installed("first/kubectl-lifecycle"), PLUGINS.len());
    release.damage();
    step("second").assert_exit(1);
    let path = fs::read_to_string(release.ns.directory().join("path")).unwrap();
    assert_eq!(path, format!("{}/first/kubectl-lifecycle\n", release.ns.directory().display()));
}

#[test]
fn no_krew_manifest_is_written_without_an_archive() {
    let release = Release::new();
    release.script("krew-manifests", &[]).assert_exit(1).assert_stderr("has no archive");
    assert!(!release.ns.directory().join("index/plugins/ordered-apply.yaml").exists());
}

#[test]
fn cargo_installs_every_plugin_that_is_released() {
    let cargo = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap();
    assert_eq!(cargo.matches("[[bin]]").count(), PLUGINS.len());
    for plugin in PLUGINS {
        assert!(cargo.contains(&format!("[[bin]]\nname = \"{}\"", binary(plugin, "linux"))), "{plugin}");
    }
}

#[test]
fn the_smoke_test_passes() {
    // The example has fixed names.
    let cluster = exclusive_cluster();
    let (ns, shop) = (cluster.namespace(), cluster.namespace_named("shop"));
    let _node = [shop.lack_image("nginx:1.82-alpine"), shop.print("migrate", "converting prices to EUR")];
    let smoke = ns.program(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/smoke"));
    let run = smoke.args([plugin_directory().to_str().unwrap(), ns.kubeconfig().to_str().unwrap()]).run();
    run.assert_success().assert_stdout("ok: kubectl wait-gone");
}
