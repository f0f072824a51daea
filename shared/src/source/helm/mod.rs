//! Running the user's helm, version 3 or 4, on our cluster and as our user.

mod mask;
mod process;
pub mod releases;
mod rollback;
mod values;

use std::io::Write;
use std::time::Duration;

use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use super::quotations::without_quotations;
use crate::cluster::connection::Connection;
use crate::model::error::Fatal;
use crate::model::json::Json;
use crate::source::helm_args::HelmArgs;

/// A Helm stage, with its paths already resolved.
#[derive(Clone, Debug, Default)]
pub struct Release {
    pub release: String,
    pub chart: String,
    pub namespace: Option<String>,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub values: Vec<String>,
    pub set: Map<String, Value>,
    pub args: HelmArgs,
}

impl Release {
    /// Enough of one to read it or to uninstall it.
    pub fn installed(namespace: &str, name: &str) -> Self {
        Self { release: name.into(), namespace: Some(namespace.into()), ..Self::default() }
    }

    /// Finds what is wrong with `set`, so that it can be refused before anything is changed.
    pub fn check(&self) -> Result<(), String> {
        values::nest(&self.set).map(drop)
    }
}

pub struct Helm {
    connection: Connection,
    version: (u32, u32),
    running: process::Running,
}

impl Helm {
    pub async fn find(connection: Connection) -> Result<Self, Fatal> {
        let running = process::Running::default();
        let printed = process::run(&["version".into(), "--template={{.Version}}".into()], None, &running)
            .await
            .map_err(|cause| Fatal::input(format!("{cause}\nA Helm stage needs helm 3 or 4 on PATH.")))?;
        let printed = String::from_utf8_lossy(&printed);
        let version = major_and_minor(&printed)
            .filter(|(major, _)| (3..=4).contains(major))
            .ok_or_else(|| Fatal::input(format!("a Helm stage needs helm 3 or 4, not {:?}", printed.trim())))?;
        Ok(Self { connection, version, running })
    }

    /// Asks the install or upgrade that is under way to give up.
    pub fn cancel(&self) {
        self.running.cancel();
    }

    /// Installs or upgrades. Helm waits for its hooks, but not for readiness.
    pub async fn install(
        &self,
        release: &Release,
        namespace: &str,
        create_namespace: bool,
        time_left: Duration,
    ) -> Result<(), String> {
        let timeout = timeout(time_left);
        let mut command = vec!["upgrade", "--install", &timeout];
        command.extend(create_namespace.then_some("--create-namespace"));
        self.run_on_chart(&command, release, namespace).await.map(drop)
    }

    /// The manifests that `install` would apply, with CRDs and hooks. It changes nothing.
    pub async fn render(&self, release: &Release, namespace: &str) -> Result<Vec<u8>, String> {
        let mut template = vec!["template"];
        template.extend((!release.args.skips_crds()).then_some("--include-crds"));
        template.extend(self.manifest(release, namespace).await?.map(|_| "--is-upgrade"));
        // Only with the server does a chart see the real capabilities and lookups.
        let with_server: &[&str] = match self.version {
            (3, ..13) => &["--validate"],
            (3, _) => &["--validate", "--dry-run=server"],
            _ => &["--dry-run=server"],
        };
        let rendered = match self.run_on_chart(&[&template, with_server].concat(), release, namespace).await {
            Err(error) if error.contains("no matches for kind") => {
                let version = self.server_version().await.map(|version| format!("--kube-version={version}"));
                template.extend(version.as_deref());
                self.run_on_chart(&template, release, namespace).await
            }
            rendered => rendered,
        };
        rendered.map(without_preamble)
    }

    /// The manifests of the installed release, or None if there is none.
    pub async fn manifest(&self, release: &Release, namespace: &str) -> Result<Option<Vec<u8>>, String> {
        unless_absent(self.run(&arguments(&["get", "manifest"], namespace, &[&release.release])).await)
    }

    /// With `keep_record`, Helm goes on knowing the release's objects until it is uninstalled once more without it.
    pub async fn uninstall(
        &self,
        release: &Release,
        namespace: &str,
        keep_record: bool,
        time_left: Duration,
    ) -> Result<(), String> {
        let timeout = timeout(time_left);
        let command: Vec<_> =
            ["uninstall", &timeout].into_iter().chain(keep_record.then_some("--keep-history")).collect();
        match self.run(&arguments(&command, namespace, &[&release.release])).await {
            Err(error) if error.ends_with("is already deleted") => Ok(()),
            outcome => unless_absent(outcome).map(drop),
        }
    }

    async fn run_on_chart(&self, command: &[&str], release: &Release, namespace: &str) -> Result<Vec<u8>, String> {
        // In a file, values keep their types and stay out of the process list.
        let values = values::nest(&release.set)?;
        let set = if release.set.is_empty() { None } else { Some(private_file(&values::as_yaml(&values))?) };
        let integers = values::integer_flags(&values);
        let command: Vec<_> = command.iter().copied().chain(integers.iter().map(String::as_str)).collect();
        let set_path = set.as_ref().map(|file| file.path().to_string_lossy());
        let outcome = self.run(&chart_arguments(&command, release, namespace, set_path.as_deref())).await;
        outcome.map_err(|error| mask::without_values(&error, release, &values))
    }

    async fn run(&self, arguments: &[String]) -> Result<Vec<u8>, String> {
        let kubeconfig = self.connection.kubeconfig().await.map_err(|error| error.message)?;
        let outcome = process::run(arguments, Some(private_file(&kubeconfig)?), &self.running).await;
        outcome.map_err(|error| without_quotations(&error))
    }

    async fn server_version(&self) -> Option<String> {
        let request = http::Request::get("/version").body(bytes::Bytes::new()).ok()?;
        let body = self.connection.send(request).await.ok()?.bytes().await.ok()?;
        Some(serde_json::from_slice::<Value>(&body).ok()?.at("gitVersion").as_str()?.into())
    }
}

fn arguments(command: &[&str], namespace: &str, operands: &[&str]) -> Vec<String> {
    let namespace = format!("--namespace={namespace}");
    [command, &[&namespace, "--"], operands].concat().into_iter().map(String::from).collect()
}

fn chart_arguments(command: &[&str], release: &Release, namespace: &str, set_file: Option<&str>) -> Vec<String> {
    let mut flags = Vec::new();
    flags.extend(release.repo.iter().map(|repo| format!("--repo={repo}")));
    flags.extend(release.version.iter().map(|version| format!("--version={version}")));
    // Helm reads this flag as CSV, and later files win.
    let files = release.values.iter().map(String::as_str).chain(set_file);
    flags.extend(files.map(|file| format!("--values=\"{}\"", file.replace('"', "\"\""))));
    let command: Vec<_> = command.iter().copied().chain(flags.iter().map(String::as_str)).collect();
    let mut all = arguments(&command, namespace, &[&release.release, &release.chart]);
    // After ours, so that one which lacks its value cannot swallow the namespace.
    let end = command.len() + 1;
    all.splice(end..end, release.args.for_command(command[0]).map(String::from));
    all
}

/// Never zero, which helm may take as no limit.
fn timeout(time_left: Duration) -> String {
    format!("--timeout={}ms", time_left.as_millis().max(1))
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn unless_absent(outcome: Result<Vec<u8>, String>) -> Result<Option<Vec<u8>>, String> {
    match outcome {
        Err(error) if error.ends_with("release: not found") => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Some versions report an OCI download on stdout, ahead of the first document.
fn without_preamble(mut output: Vec<u8>) -> Vec<u8> {
    let lines = output.split_inclusive(|byte| *byte == b'\n');
    let length = lines.take_while(|line| !line.starts_with(b"---")).map(<[u8]>::len).sum();
    output.split_off(length)
}

/// A temporary file that only its owner can read.
fn private_file(content: &impl ToString) -> Result<NamedTempFile, String> {
    NamedTempFile::with_prefix("kubectl-lifecycle-")
        .and_then(|mut file| file.write_all(content.to_string().as_bytes()).map(|()| file))
        .map_err(|error| format!("cannot write a temporary file for helm: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_comes_last_as_a_file_and_names_cannot_pass_for_flags() {
        let release = Release {
            release: "db".into(),
            chart: "--odd".into(),
            namespace: None,
            repo: Some("https://charts.test".into()),
            version: Some("1.2".into()),
            values: vec!["a,b.yaml".into()],
            set: Map::from_iter([("password".into(), "hunter2".into())]),
            args: HelmArgs::default(),
        };
        assert_eq!(
            chart_arguments(&["template"], &release, "shop", Some("set")).join(" "),
            r#"template --repo=https://charts.test --version=1.2 --values="a,b.yaml" --values="set" --namespace=shop -- db --odd"#
        );
    }

    #[test]
    fn the_timeout_is_never_zero() {
        assert_eq!(timeout(Duration::ZERO), "--timeout=1ms");
    }

    #[test]
    fn versions_are_read_with_or_without_a_patch_level() {
        assert_eq!(major_and_minor("v3.19.0+g1234\n"), Some((3, 19)));
        assert_eq!(major_and_minor("v4.0"), Some((4, 0)));
        assert_eq!(major_and_minor("unknown"), None);
    }

    #[test]
    fn only_a_missing_release_counts_as_absent() {
        assert_eq!(unless_absent(Err("uninstall: Release not loaded: db: release: not found".into())), Ok(None));
        assert!(unless_absent(Err("exec: executable login not found".into())).is_err());
    }

    #[test]
    fn download_notices_are_not_manifests() {
        assert_eq!(without_preamble(b"Pulled: a\nDigest: b\n---\nkind: A\n".into()), b"---\nkind: A\n");
    }
}
