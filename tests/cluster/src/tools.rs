//! Finds the Kubernetes programs, or installs them from conda-forge into the user's cache.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const KUBERNETES_VERSION: &str = "1.34";
const ETCD_VERSION: &str = "3.4";
const HELM_VERSION: &str = "4.2";
const MICROMAMBA_RELEASE: &str = "2.9.0-0";
const KUBERNETES_PROGRAMS: [&str; 5] =
    ["kubectl", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// The directories that hold the programs, in the order in which they go on PATH.
pub fn tool_directories() -> &'static [PathBuf] {
    static DIRECTORIES: LazyLock<Vec<PathBuf>> = LazyLock::new(locate);
    &DIRECTORIES
}

/// The full path of `kubectl`, `helm` or a part of the control plane.
pub fn tool(name: &str) -> PathBuf {
    let mut candidates = tool_directories().iter().map(|directory| directory.join(name));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| panic!("{name} is not in {:?}", tool_directories()))
}

/// Where to find any other program whose package has its name: on PATH, else installed in this version.
pub fn directory_of(program: &str, version: &str) -> PathBuf {
    directory_on_path(program)
        .unwrap_or_else(|| install(&format!("{program}-{version}"), &format!("{program}={version}")))
}

/// Where cargo put the plugins, as seen from a program in its `examples` directory.
pub fn plugins_beside_example() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).expect("a path in cargo's target directory").into()
}

/// An environment variable; an empty one counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Writes past the test runner's capture, so that it is seen when the test passes too.
pub fn announce(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn locate() -> Vec<PathBuf> {
    let (kubernetes, helm) = (setting("LIFECYCLE_TEST_KUBERNETES"), setting("LIFECYCLE_TEST_HELM"));
    let own: Option<Vec<_>> = KUBERNETES_PROGRAMS.into_iter().map(directory_on_path).collect();
    let own = own.filter(|_| kubernetes.is_none());
    let own_helm = directory_on_path("helm").filter(|_| own.is_some() && helm.is_none());

    let mut directories = own.unwrap_or_else(|| {
        let version = kubernetes.as_deref().unwrap_or(KUBERNETES_VERSION);
        let packages = format!("kubernetes-server={version} kubernetes-client={version} etcd={ETCD_VERSION}");
        vec![install(&format!("kubernetes-{version}"), &packages)]
    });
    if let Some(directory) = own_helm {
        directories.push(directory);
    } else {
        let version = helm.as_deref().unwrap_or(HELM_VERSION);
        directories.insert(0, install(&format!("helm-{version}"), &format!("kubernetes-helm={version}")));
    }
    directories.dedup();
    directories
}

fn directory_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find(|directory| directory.join(program).is_file())
}

fn cache() -> PathBuf {
    let base = setting("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    base.expect("HOME or XDG_CACHE_HOME must be set").join("kubectl-lifecycle-tests")
}

fn install(name: &str, packages: &str) -> PathBuf {
    let cache = cache();
    fs::create_dir_all(&cache).unwrap_or_else(|error| panic!("cannot create {}: {error}", cache.display()));
    let lock = File::create(cache.join("lock")).expect("a writable cache");
    lock.lock().expect("a lock on the cache");

    let prefix = cache.join(name);
    let complete = prefix.join(".complete");
    if !complete.exists() {
        announce(&format!("installing {packages} from conda-forge into {}", prefix.display()));
        let _ = fs::remove_dir_all(&prefix);
        succeed(
            Command::new(micromamba(&cache))
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(&prefix)
                .args(packages.split(' '))
                .env("MAMBA_ROOT_PREFIX", cache.join("mamba")),
        );
        File::create(complete).expect("a writable cache");
    }
    prefix.join("bin")
}

fn micromamba(cache: &Path) -> PathBuf {
    let program = directory_on_path("micromamba").unwrap_or_else(|| cache.join("bin")).join("micromamba");
    if !program.exists() {
        let system = if cfg!(target_os = "macos") { "osx" } else { "linux" };
        let processor = match (system, env::consts::ARCH) {
            (_, "x86_64") => "64",
            ("osx", _) => "arm64",
            (_, other) => other,
        };
        let file = format!("micromamba-{MICROMAMBA_RELEASE}.tar.bz2");
        let url = format!("https://conda.anaconda.org/conda-forge/{system}-{processor}/{file}");
        succeed(Command::new("curl").args(["-fsSL", "--retry", "3", "-o", &file, &url]).current_dir(cache));
        succeed(Command::new("tar").args(["-xjf", &file, "bin/micromamba"]).current_dir(cache));
    }
    program
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
