//! Has the user's helm, version 3 or 4, fetch a chart and render it for our cluster.
//!
//! A rendering is a server dry run of `helm upgrade --install`, so lookups and capabilities are the real ones. Helm is
//! given its memory driver, with one record that we make up from the real ones. It then reads none of the release's
//! objects, minds no pending record, and accepts kinds that are not served yet. All of that is for the plan to judge.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};

use super::process::{self, Printed};
use super::{Chart, Package, Records, Revision, mask, values};
use crate::cluster::connection::{Connection, private_file};
use crate::model::error::Fatal;
use crate::model::mask::without_quotations;
use crate::model::pace::on_thread;

/// How many helm processes run at once.
const PROCESSES: usize = 16;
/// The first version whose dry run can look objects up.
const OLDEST: (u32, u32) = (3, 13);

/// How Helm words the failures of a template that it has begun to execute.
const IN_A_TEMPLATE: [&str; 3] = ["execution error", "executing \"", "YAML parse error"];

pub struct Renderer {
    connection: Connection,
    slots: Semaphore,
    /// By the arguments that fetch them, so that all renderings of a run are of one and the same chart.
    fetched: RefCell<HashMap<Vec<String>, Download>>,
}

type Download = Rc<OnceCell<Rc<Fetched>>>;

/// A chart on this machine.
struct Fetched {
    path: PathBuf,
    download: Option<TempDir>,
    warnings: Vec<String>,
}

pub struct Rendering<T> {
    pub package: Arc<Package>,
    /// What was made of the package while Helm was at work.
    pub prepared: T,
    /// The error is Helm's, masked.
    pub revision: Result<Revision, String>,
    /// It has failed for a reason that nothing in the cluster can change.
    pub is_hopeless: bool,
    pub warnings: Vec<String>,
}

impl Renderer {
    pub fn new(connection: Connection) -> Self {
        Self { connection, slots: Semaphore::new(PROCESSES), fetched: RefCell::default() }
    }

    pub fn check_installed() -> Result<(), Fatal> {
        let missing = |_| Fatal::input("cannot run helm: it is not on PATH\nA chart needs helm 3.13 or later.");
        which::which("helm").map(drop).map_err(missing)
    }

    /// Renders the revision that follows `records`. `reused` is the revision whose values the chart's args ask for.
    pub async fn render<T: Send + 'static>(
        &self,
        chart: &Chart,
        records: &Records,
        reused: Option<&Revision>,
        prepare: fn(&Package) -> T,
    ) -> Result<Rendering<T>, Fatal> {
        let set = values::nest(&chart.set).map_err(Fatal::input)?;
        let masked = |text: &str| mask::without_values(&without_quotations(text), chart, &set);
        let fetched = self.fetch(chart).await.map_err(|error| Fatal::failed(masked(&error)))?;
        let read = || {
            let path = fetched.path.clone();
            on_thread(move || {
                let package =
                    Package::read(&path).map_err(|error| Fatal::failed(format!("{}: {error}", path.display())))?;
                Ok((prepare(&package), package))
            })
        };
        // Updating the dependencies changes the files.
        let early = (!chart.args.for_rendering(false).any(|flag| flag.starts_with("--dependency"))).then(read);
        let printed = self.dry_run(chart, &set, &fetched, records, reused).await;
        if printed.is_err() {
            self.check_version().await?;
        }
        let (prepared, package) = match (early.unwrap_or_else(read).await, &printed) {
            (Ok((prepared, package)), _) => (prepared, Arc::new(package)),
            (Err(_), Err(error)) => return Err(Fatal::failed(masked(error))),
            (Err(fatal), Ok(_)) => return Err(fatal),
        };
        let warnings = fetched.warnings.iter().chain(printed.iter().flat_map(|printed| &printed.warnings));
        let warnings = warnings.map(|warning| masked(warning)).collect();
        let is_hopeless = printed.as_ref().is_err_and(|error| !IN_A_TEMPLATE.iter().any(|words| error.contains(words)));
        let revision =
            printed.map_err(|error| masked(&error)).and_then(|printed| read_revision(&printed.stdout, records));
        Ok(Rendering { package, prepared, revision, is_hopeless, warnings })
    }

    async fn run(&self, command: &mut Command) -> Result<Printed, String> {
        let _slot = self.slots.acquire().await;
        process::run(command).await
    }

    async fn fetch(&self, chart: &Chart) -> Result<Rc<Fetched>, String> {
        let has_repo = chart.repo.is_some() || chart.args.for_fetching().any(|flag| flag.starts_with("--repo="));
        if !has_repo && Path::new(&chart.reference).exists() {
            return Ok(Rc::new(Fetched { path: chart.reference.clone().into(), download: None, warnings: Vec::new() }));
        }
        let arguments = pull_arguments(chart);
        let once = self.fetched.borrow_mut().entry(arguments.clone()).or_default().clone();
        let pull = async || {
            let unwritable = |error| format!("cannot make a temporary directory for helm: {error}");
            let directory = TempDir::with_prefix("kubectl-lifecycle-").map_err(unwritable)?;
            let printed = self
                .run(process::helm().args(["pull", "--destination"]).arg(directory.path()).args(&arguments))
                .await?;
            let mut files =
                std::fs::read_dir(directory.path()).into_iter().flatten().flatten().map(|entry| entry.path());
            let path = files.find(|path| path.extension().is_none_or(|extension| extension != "prov"));
            let path = path.ok_or("helm pull has left no chart")?;
            Ok(Rc::new(Fetched { path, download: Some(directory), warnings: printed.warnings }))
        };
        once.get_or_try_init(pull).await.cloned()
    }

    async fn dry_run(
        &self,
        chart: &Chart,
        set: &Value,
        fetched: &Fetched,
        records: &Records,
        reused: Option<&Revision>,
    ) -> Result<Printed, String> {
        // In a file, values keep their types and stay out of the process list.
        let set_file = (!chart.set.is_empty()).then(|| private_file(&values::as_yaml(set))).transpose()?;
        let set_path = set_file.as_ref().map(|file| file.path().to_string_lossy());
        let (_history, history_path) = history_file(&values::as_yaml(&history(records, reused)))?;
        let kubeconfig = private_file(&self.connection.kubeconfig().await.map_err(|error| error.message)?)?;

        let mut command = process::helm();
        command.env("HELM_DRIVER", "memory").env("HELM_MEMORY_DRIVER_DATA", history_path);
        let _kubeconfig = process::hand_over(kubeconfig, &mut command);
        command.args(["upgrade", "--install", "--dry-run=server", "--output=json", "--disable-openapi-validation"]);
        command.args(reused.is_none().then_some("--reset-values"));
        command.arg(format!("--namespace={}", records.id.namespace));
        command
            .args(value_flags(chart, set, set_path.as_deref()))
            .args(chart.args.for_rendering(fetched.download.is_none()));
        self.run(command.args(["--", &chart.release]).arg(&fetched.path)).await
    }

    /// This costs a process, so it is done only once helm has failed.
    async fn check_version(&self) -> Result<(), Fatal> {
        let printed = self.run(process::helm().args(["version", "--template={{.Version}}"])).await;
        let printed =
            printed.map_or_else(|error| error, |printed| String::from_utf8_lossy(&printed.stdout).into_owned());
        match major_and_minor(&printed) {
            Some(version) if version >= OLDEST => Ok(()),
            _ => Err(Fatal::input(format!("a chart needs helm 3.13 or later, not {:?}", printed.trim()))),
        }
    }
}

fn pull_arguments(chart: &Chart) -> Vec<String> {
    let repo = chart.repo.iter().map(|repo| format!("--repo={repo}"));
    let version = chart.version.iter().map(|version| format!("--version={version}"));
    let given = chart.args.for_fetching().chain(["--", &chart.reference]).map(String::from);
    repo.chain(version).chain(given).collect()
}

/// Helm reads `--values` as CSV, and later files win.
fn value_flags(chart: &Chart, set: &Value, set_file: Option<&str>) -> Vec<String> {
    let files = chart.values.iter().map(String::as_str).chain(set_file);
    files.map(|file| format!("--values=\"{}\"", file.replace('"', "\"\""))).chain(values::integer_flags(set)).collect()
}

/// As much of the release's records as bears on a rendering: whether it is an upgrade, its number, and values to reuse.
fn history(records: &Records, reused: Option<&Revision>) -> Value {
    let Some(newest) = records.newest().filter(|_| records.exists()) else { return json!([]) };
    let (config, defaults) = reused.map(Revision::values).unwrap_or((&Value::Null, &Value::Null));
    json!([{
        "name": records.id.name,
        "namespace": records.id.namespace,
        "version": newest.number(),
        "info": {"status": "deployed"},
        "chart": {"metadata": {"name": records.id.name}, "values": defaults},
        "config": config,
    }])
}

/// Helm splits the path at colons, so on Windows the file is put where it can be named without its drive.
fn history_file(content: &str) -> Result<(NamedTempFile, PathBuf), String> {
    let file = private_file(&content)?;
    if !file.path().to_string_lossy().contains(':') {
        let path = file.path().to_owned();
        return Ok((file, path));
    }
    let near = NamedTempFile::with_prefix_in(".kubectl-lifecycle-", ".")
        .and_then(|near| std::fs::write(&near, content).map(|()| near));
    let near = near.map_err(|error| format!("cannot write a temporary file for helm: {error}"))?;
    let name = near.path().file_name().unwrap_or_default().into();
    Ok((near, name))
}

/// Helm reports on dependencies and signatures on stdout too, ahead of the release.
fn read_revision(stdout: &[u8], records: &Records) -> Result<Revision, String> {
    let line = stdout.rsplit(|byte| *byte == b'\n').find(|line| line.starts_with(b"{"));
    let revision = line.and_then(Revision::parse).ok_or("helm has printed no release")?;
    let expected = if records.exists() { records.next_number() } else { 1 };
    if revision.number() != expected {
        return Err(format!("this version of helm has rendered revision {} in place of {expected}", revision.number()));
    }
    Ok(revision)
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_comes_after_the_files_and_a_chart_cannot_pass_for_a_flag() {
        let chart = Chart {
            reference: "--evil".into(),
            values: vec!["a,\"b".into()],
            repo: Some("r".into()),
            ..Chart::default()
        };
        assert_eq!(pull_arguments(&chart), ["--repo=r", "--", "--evil"]);
        let flags = value_flags(&chart, &json!({"n": 2}), Some("set"));
        assert_eq!(flags, [r#"--values="a,""b""#, r#"--values="set""#, "--set=n=2"]);
    }

    #[test]
    fn a_version_is_read_whatever_follows_it() {
        assert_eq!(["v3.19.0+g3d8990f\n", "v4.2", "none"].map(major_and_minor), [Some((3, 19)), Some((4, 2)), None]);
    }
}
