//! One run of one tool: prepare, measure, check that the work was done, and clear away.

use std::cell::Cell;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use test_cluster::*;

use crate::bulk;
use crate::meter::{self, Reading};
use crate::tool::{FILE, TIMEOUT, Tool};
use crate::workload::{Input, Work, Workload, collection, path};

/// Long enough for a waiting tool to have its watch open.
const HEAD_START: Duration = Duration::from_millis(1500);
/// By then a stalled wait is looking for causes.
const INTERRUPT_AFTER: &str = "5500";
const NEW_IMAGE: &str = "registry.k8s.io/pause:next";

#[derive(Clone, Copy, PartialEq)]
pub enum Launch {
    AsAUser,
    /// kubectl replaces itself with a plugin, and its peak memory would count as the plugin's.
    WithoutKubectl,
}

pub struct Lab {
    /// Its HOME is that of all runs, so that kubectl's caches stay warm.
    pub base: Namespace,
    /// Where to run, in place of a new namespace each time.
    pub crowd: Option<Namespace>,
    baseline: Option<PathBuf>,
    trials: Cell<usize>,
}

/// The cluster and the files, ready for a run. Dropping it clears away.
pub struct Trial<'a> {
    lab: &'a Lab,
    ns: Namespace,
    objects: Vec<Value>,
    source: String,
}

impl Lab {
    pub fn start(baseline: Option<PathBuf>) -> Self {
        let base = Cluster::start(&plugins_beside_example()).namespace();
        Self { base, crowd: None, baseline, trials: Cell::new(0) }
    }

    pub fn prepare(&self, workload: &Workload, tool: Tool) -> Result<Trial<'_>, String> {
        let ns = self.crowd.clone().unwrap_or_else(|| self.base.cluster().namespace());
        let objects = workload.objects(&format!("app{}", self.trials.replace(self.trials.get() + 1)), &ns);
        ns.file("chart/Chart.yaml", "{apiVersion: v2, name: bench, version: 1.0.0}");
        ns.manifest_file(FILE, &objects);
        let source = if let Input::Real(directory) = &workload.input { directory.clone() } else { FILE.into() };
        let mut trial = Trial { lab: self, ns, objects, source };
        trial.prepare(workload.work, tool)?;
        Ok(trial)
    }
}

impl Trial<'_> {
    fn prepare(&mut self, work: Work, tool: Tool) -> Result<(), String> {
        let kubeconfig = &self.lab.base.kubeconfig();
        match (work, tool) {
            (Work::Apply | Work::ApplyAndWait, _) => return Ok(()),
            (Work::AwaitGone, _) => self.ns.delete(self.ns.create(self.objects[0].clone())),
            (Work::AwaitReady, _) => {
                self.ns.create(self.objects[0].clone());
                self.set_ready("False");
            }
            (Work::Deploy, _) => {
                self.measure(work, tool, kubeconfig, Launch::AsAUser)?;
                let last = self.objects.iter_mut().rfind(|it| it["kind"] == "Deployment").ok_or("too few objects")?;
                *last = last.take().image(NEW_IMAGE);
                self.ns.manifest_file(FILE, &self.objects);
            }
            (Work::Diff, _) => bulk::apply(kubeconfig, &self.with_other_data())?,
            (Work::Rollback, _) => {
                self.measure(Work::Deploy, tool, kubeconfig, Launch::AsAUser)?;
                self.ns.manifest_file(FILE, self.with_other_data());
                self.measure(Work::Deploy, tool, kubeconfig, Launch::AsAUser)?;
            }
            (Work::TimeOut | Work::Interrupt, _) => {
                bulk::apply(kubeconfig, &self.objects)?;
                let is_stuck =
                    |pod: &&Value| pod.text("status.containerStatuses.0.state.waiting.reason").ends_with("BackOff");
                let wanted: u64 = self.objects.iter().map(|it| it["spec"]["replicas"].as_u64().unwrap_or(1)).sum();
                self.await_slowly(|| self.ns.list("pods").iter().filter(is_stuck).count() as u64 == wanted);
                let has_its_pods = |it: &Value| it["status"]["updatedReplicas"] == it["spec"]["replicas"];
                self.await_slowly(|| self.ns.list("deployments").iter().all(has_its_pods));
                return Ok(());
            }
            // The objects must be as the tool itself would have left them. These keep records of their own.
            (_, Tool::Helm | Tool::Kapp | Tool::Ours | Tool::Baseline) | (Work::Reapply, Tool::Kubectl) => {
                self.measure(Work::Apply, tool, kubeconfig, Launch::AsAUser)?;
            }
            _ => bulk::apply(kubeconfig, &self.objects)?,
        }
        let is_settled = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && it["spec"]["replicas"] == it["status"]["availableReplicas"].as_u64().unwrap_or_default()
        };
        self.await_slowly(|| self.ns.list("deployments").iter().all(is_settled));
        Ok(())
    }

    /// Real manifests have fixed names, so the tools share the objects, and each leaves them a little different.
    pub fn hand_to(&self, tool: Tool) -> Result<(), String> {
        self.measure(Work::Apply, tool, &self.lab.base.kubeconfig(), Launch::AsAUser).map(drop)
    }

    fn with_other_data(&self) -> Vec<Value> {
        self.objects.iter().map(|it| it.clone().set("data.key", "other")).collect()
    }

    pub fn run(&self, work: Work, tool: Tool, kubeconfig: &Path, launch: Launch) -> Result<Reading, String> {
        let reading = self.measure(work, tool, kubeconfig, launch)?;
        self.check(work).map(|()| reading)
    }

    fn measure(&self, work: Work, tool: Tool, kubeconfig: &Path, launch: Launch) -> Result<Reading, String> {
        let mut child = self.spawn(work, tool, kubeconfig, launch);
        let mut changed = None;
        if matches!(work, Work::AwaitGone | Work::AwaitReady) {
            thread::sleep(HEAD_START);
            if child.try_wait().unwrap().is_some() {
                meter::read(child.wait_with_output().unwrap(), 0)?;
                return Err("it did not wait".into());
            }
            changed = Some(Instant::now());
            if work == Work::AwaitGone { self.ns.release(&self.objects[0]) } else { self.set_ready("True") }
        }
        let reading = meter::read(child.wait_with_output().unwrap(), work.exit_code())?;
        let time = match changed {
            Some(changed) => changed.elapsed(),
            None if work == Work::TimeOut => reading.time.checked_sub(TIMEOUT).ok_or("it did not wait")?,
            None => reading.time,
        };
        Ok(Reading { time, ..reading })
    }

    fn spawn(&self, work: Work, tool: Tool, kubeconfig: &Path, launch: Launch) -> Child {
        let is_at_home = self.objects.first().is_some_and(|it| it["metadata"]["namespace"] == self.ns.name());
        let mut words = tool.words(work, &self.source, is_at_home.then(|| self.ns.name()));
        if launch == Launch::WithoutKubectl {
            words[0] = format!("kubectl-{}", words.remove(1).replace('-', "_"));
        }
        let first = self.lab.baseline.clone().filter(|_| tool == Tool::Baseline);
        let search_path = env::join_paths(first.into_iter().chain(env::split_paths(&self.ns.cluster().search_path())));
        let run = meter::command(&self.ns, &words).kubeconfig(kubeconfig).env("HOME", self.lab.base.home());
        let run = run.env("PATH", search_path.unwrap());
        let run = if work == Work::Interrupt { run.env(meter::INTERRUPT_AFTER, INTERRUPT_AFTER) } else { run };
        run.into_command().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn set_ready(&self, status: &str) {
        self.ns.set_status(&self.objects[0], json!({"conditions": [{"type": "Ready", "status": status}]}));
    }

    /// A tool that is fast because it did nothing must not win.
    fn check(&self, work: Work) -> Result<(), String> {
        let should_exist = !matches!(work, Work::Delete | Work::AwaitGone);
        let ends = self.objects.iter().take(5).chain(self.objects.iter().rev().take(5));
        let is_done = |object: &&Value| {
            let live = self.ns.cluster().send(&Request::new("GET", &path(object)));
            let field = if work == Work::Rollback { "data.key" } else { "spec.template.spec.containers.0.image" };
            if should_exist {
                live.is_success() && live.json().text(field) == object.text(field)
            } else {
                live.status == 404
            }
        };
        match ends.into_iter().find(|object| !is_done(object)) {
            Some(object) => Err(format!("it succeeded without doing its work on {}", object.target())),
            None => Ok(()),
        }
    }

    /// Listing hundreds of objects without a pause would hold up what is awaited.
    fn await_slowly(&self, is_done: impl Fn() -> bool) {
        eventually(|| {
            is_done() || {
                thread::sleep(Duration::from_millis(200));
                false
            }
        });
    }
}

/// Controllers that are still busy with this run would slow down the next.
impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        for kind in [service("any"), deployment("any")] {
            self.ns.cluster().send(&Request::new("DELETE", &collection(&kind.in_namespace(self.ns.name()))));
        }
        self.await_slowly(|| self.ns.list("replicasets").is_empty() && self.ns.list("pods").is_empty());
    }
}
