//! Each tool's command for each kind of work.

use std::time::Duration;

use clap::ValueEnum;

use crate::workload::Work;

/// The `--timeout` of a wait that cannot end.
pub const TIMEOUT: Duration = Duration::from_secs(8);
/// The manifests. They are also the one template of the chart `chart`.
pub const FILE: &str = "chart/templates/objects.yaml";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    /// The plugins
    Ours,
    /// The plugins in the directory given with --baseline
    Baseline,
    /// kubectl apply and diff, with --server-side
    KubectlSsa,
    /// kubectl apply, delete and wait
    Kubectl,
    Helm,
    Helmfile,
    Kapp,
    /// Rendering the charts side by side, and nothing else
    #[value(skip)]
    Floor,
}

impl Tool {
    /// Without the input and the namespace.
    pub fn command(self, work: Work) -> Option<&'static str> {
        Some(match (self, work) {
            (Self::Baseline, _) => return Self::Ours.command(work),
            (Self::Ours, Work::Deploy) => "kubectl ordered-apply --applyset=bench --prune",
            (Self::Ours, Work::Rollback) => "kubectl ordered-rollback --applyset=bench",
            (Self::Ours, Work::Diff | Work::Review) => "kubectl ordered-diff",
            (Self::KubectlSsa, Work::Review) => "kubectl diff --server-side",
            (Self::Ours, Work::TimeOut | Work::Interrupt) => "kubectl wait-ready --timeout=8s",
            (Self::Ours, Work::Apply | Work::Reapply) => "kubectl ordered-apply --wait=false",
            (Self::Ours, Work::ApplyAndWait) => "kubectl ordered-apply",
            (Self::Ours, Work::Delete) => "kubectl ordered-delete",
            (Self::Ours, Work::AwaitGone) => "kubectl wait-gone",
            (Self::Ours, Work::AwaitReady) => "kubectl wait-ready",
            (Self::KubectlSsa, Work::Apply | Work::Reapply) => "kubectl apply --server-side",
            (Self::Kubectl, Work::Apply | Work::Reapply) => "kubectl apply",
            (Self::Kubectl, Work::Delete) => "kubectl delete",
            (Self::Kubectl, Work::AwaitGone) => "kubectl wait --for=delete",
            (Self::Kubectl, Work::AwaitReady) => "kubectl wait --for=condition=Ready",
            (Self::Helm, Work::Apply | Work::Reapply) => "helm upgrade --install",
            (Self::Helm, Work::Deploy) => "helm upgrade --install --wait",
            (Self::Helm, Work::Delete) => "helm uninstall --wait",
            (Self::Kapp, Work::Apply | Work::Reapply) => "kapp deploy --wait=false",
            (Self::Kapp, Work::Delete) => "kapp delete",
            _ => return None,
        })
    }

    /// Without a namespace, each object names its own.
    pub fn words(self, work: Work, source: &str, namespace: Option<&str>) -> Vec<String> {
        let input: &[&str] = match (self, work) {
            (_, Work::Rollback) => &[],
            (Self::Helm, Work::Delete) => &["bench"],
            (Self::Helm, _) => &["bench", "./chart"],
            (Self::Kapp, Work::Delete) => &["--yes", "--app", "bench"],
            (Self::Kapp, _) => &["--yes", "--app", "bench", "-f", source],
            _ => &["-R", "-f", source],
        };
        let command = self.command(work).expect("work that the tool can do").split(' ');
        command
            .chain(input.iter().copied())
            .chain(namespace.into_iter().flat_map(|name| ["-n", name]))
            .map(String::from)
            .collect()
    }

    pub fn is_plugin(self) -> bool {
        matches!(self, Self::Ours | Self::Baseline)
    }

    pub fn is_installed(self) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        self != Self::Kapp || std::env::split_paths(&path).any(|directory| directory.join("kapp").is_file())
    }
}
