//! Many charts from one file: nine public ones beside helmfile, and ten times as many small ones.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_cluster::Fields;
use test_cluster::*;

use crate::meter::{self, Reading};
use crate::options::{Options, Row};
use crate::report::{Counts, Measurement, Report};
use crate::tool::Tool;

/// A directory with the nine charts, each under its own name.
const VARIABLE: &str = "LIFECYCLE_TEST_PLATFORM";
const STACK: &str = "kube-prometheus-stack";
/// The chart of which one value changes.
const CHANGED: &str = "prometheus-pushgateway";
const INPUT: &str = "--stages=stages.yaml --applyset=platform --prune --create-namespace --stable-for=0 --health-rules=health.yaml --namespace=default";

pub const INSTALL: &str = "Platform, first install";
pub const UNCHANGED: &str = "Platform, unchanged";
pub const DIFF: &str = "Platform, diff";
pub const CHANGE: &str = "Platform, one value changes";

/// Each chart with its values, and whether it needs the stack.
fn charts(is_changed: bool) -> [(&'static str, Value, bool); 9] {
    let monitor = json!({"enabled": true});
    // Without a password, Grafana's chart draws two on an install, and so changes again on the next run.
    let operator = json!({"admissionWebhooks": {"enabled": false}, "tls": {"enabled": false}});
    [
        (STACK, json!({"prometheusOperator": operator, "grafana": {"adminPassword": "benchmark"}}), false),
        ("prometheus-blackbox-exporter", json!({}), false),
        (CHANGED, json!({"podAnnotations": {"changed": is_changed.to_string()}}), false),
        (
            "traefik",
            json!({"metrics": {"prometheus": {"serviceMonitor": monitor}}, "service": {"spec": {"type": "ClusterIP"}}}),
            true,
        ),
        ("argo-cd", json!({}), false),
        ("argo-rollouts", json!({}), false),
        ("opentelemetry-collector", json!({"mode": "deployment", "image": {"repository": "collector"}}), false),
        ("postgresql", json!({"metrics": {"enabled": true, "serviceMonitor": monitor}}), true),
        ("redis", json!({"architecture": "standalone"}), false),
    ]
}

/// A new cluster, and the files that describe the platform to each tool. Each release has a namespace of its own.
struct Site {
    ns: Namespace,
    link: SlowLink,
}

impl Site {
    fn prepare(directory: &Path, round_trip: u64) -> Self {
        let ns = Cluster::start(&plugins_beside_example()).namespace();
        // A Job would make it, but the simulated node runs nothing.
        ns.create(namespace("argo-cd"));
        ns.create(secret("argocd-redis").in_namespace("argo-cd").set("stringData.auth", "unchecked"));
        let rules = ["Prometheus", "Alertmanager"]
            .map(|kind| json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "current": "true"}));
        ns.file("health.yaml", json!(rules).to_string());

        let (mut stages, mut releases, mut floor) = (Vec::new(), Vec::new(), String::from("set -e\n"));
        for (name, _, needs_stack) in charts(false) {
            let (chart, values) = (directory.join(name), format!("{name}.yaml"));
            let helm = json!({"release": name, "namespace": name, "chart": chart, "values": [values]});
            stages.push(json!({"name": name, "needs": Vec::from_iter(needs_stack.then_some(STACK)), "helm": helm}));
            let needs = Vec::from_iter(needs_stack.then(|| format!("{STACK}/{STACK}")));
            releases.push(json!({"name": name, "namespace": name, "chart": chart, "values": [values], "needs": needs}));
            // This is how the plugins have Helm render, so that it reads neither records nor objects.
            let record = json!([{"name": name, "namespace": name, "version": 1, "info": {"status": "deployed"}, "chart": {"metadata": {"name": name}}}]);
            ns.file(&format!("{name}.record"), record.to_string());
            floor += &format!(
                "HELM_DRIVER=memory HELM_MEMORY_DRIVER_DATA={name}.record helm upgrade --install --dry-run=server --output=json \
                 --disable-openapi-validation --reset-values -n {name} -f {values} {name} '{}' & all=\"$all $!\"\n",
                chart.display()
            );
        }
        ns.file("stages.yaml", json!({"stages": stages}).to_string());
        ns.file(
            "helmfile.yaml",
            format!("helmDefaults: {{wait: true, skipDeps: true}}\nreleases: {}\n", json!(releases)),
        );
        ns.file("floor.sh", floor + "for one in $all; do wait \"$one\"; done\n");
        let site = Self { link: ns.slow_link(round_trip), ns };
        site.write_values(false);
        site
    }

    fn write_values(&self, is_changed: bool) {
        for (name, values, _) in charts(is_changed) {
            self.ns.file(&format!("{name}.yaml"), values.to_string());
        }
    }

    fn helm_revisions(&self) -> usize {
        let records = self.ns.cluster().send(&Request::new("GET", "/api/v1/secrets?labelSelector=owner%3Dhelm"));
        records.json().items("items").len()
    }

    fn time(&self, into: &mut Measurement) -> Result<(), String> {
        let input = if into.tool == Tool::Ours { INPUT } else { "" };
        let (bytes, revisions) = (self.link.bytes(), self.helm_revisions());
        self.write_values(into.label == CHANGE);
        let reading = run(&self.ns, &format!("{} {input}", into.command), self.link.kubeconfig())?;
        note(into, &reading);
        into.bytes = self.link.bytes() - bytes;

        let expected = match (into.tool, into.label.as_str()) {
            (Tool::Helmfile, _) | (_, INSTALL) => 9,
            (_, label) => usize::from(label == CHANGE),
        };
        match self.helm_revisions() - revisions {
            added if added == expected => Ok(()),
            added => Err(format!("it has made {added} Helm revisions, not {expected}")),
        }
    }
}

fn run(ns: &Namespace, command: &str, kubeconfig: &Path) -> Result<Reading, String> {
    let mut words = Vec::from_iter(command.split_whitespace().map(String::from));
    if words[0] == "helmfile" {
        words[0] = directory_of("helmfile", "1.5").join("helmfile").to_string_lossy().into();
    }
    meter::read(meter::command(ns, &words).kubeconfig(kubeconfig).into_command().output().unwrap(), 0)
}

/// The CPU time and the memory include Helm's.
fn note(into: &mut Measurement, reading: &Reading) {
    into.times.push(reading.time);
    (into.cpu, into.peak_kib) = (Some(reading.cpu), Some(reading.peak_kib));
}

pub fn measure(options: &Options, report: &mut Report) {
    let Some(directory) = env::var_os(VARIABLE).and_then(|path| std::fs::canonicalize(path).ok()) else {
        return eprintln!("warning: the row platform is left out, as it needs {VARIABLE}");
    };
    let (apply, sync, floor) = ("kubectl ordered-apply", "helmfile sync", "sh floor.sh");
    let ours = [
        (INSTALL, Tool::Ours, apply),
        (UNCHANGED, Tool::Ours, apply),
        (UNCHANGED, Tool::Floor, floor),
        (DIFF, Tool::Ours, "kubectl ordered-diff"),
        (DIFF, Tool::Floor, floor),
        (CHANGE, Tool::Ours, apply),
    ];
    let theirs = [INSTALL, UNCHANGED, CHANGE].map(|label| (label, Tool::Helmfile, sync));
    for &round_trip in &options.round_trips {
        let series = [&ours[..], &theirs[..]].into_iter().filter(|steps| options.tools.contains(&steps[0].1));
        let blank = |&(label, tool, command): &(&str, Tool, &'static str)| {
            (Measurement::blank(Row::Platform, label, round_trip, tool, command), Ok(()))
        };
        let mut series = Vec::from_iter(series.map(|steps| (Vec::from_iter(steps.iter().map(blank)), Duration::ZERO)));
        for _ in 0..options.repeats {
            for (steps, spent) in series.iter_mut().filter(|(_, spent)| spent.as_secs() <= options.budget) {
                let (started, site) = (Instant::now(), Site::prepare(&directory, round_trip));
                for (measurement, outcome) in steps.iter_mut().filter(|(_, outcome)| outcome.is_ok()) {
                    *outcome = site.time(measurement);
                }
                *spent += started.elapsed();
            }
        }
        for (measurement, outcome) in series.into_iter().flat_map(|(steps, _)| steps) {
            report.add(measurement, outcome);
        }
    }
}

/// A first install and an unchanged run of small charts that need nothing, through the proxy that counts requests.
pub fn measure_growth(report: &mut Report) {
    let cluster = Cluster::start(&plugins_beside_example());
    for count in [9, 90] {
        let ns = cluster.namespace();
        ns.file("chart/Chart.yaml", "{apiVersion: v2, name: bench, version: 1.0.0}");
        let name = "{{ .Release.Name }}";
        let objects = [config_map(name), secret(name), service_account(name), deployment(name).set("spec.replicas", 0)];
        objects.iter().for_each(|object| {
            drop(ns.file(&format!("chart/templates/{}.yaml", object.text("kind")), object.to_string()))
        });
        let stages = (0..count)
            .map(|number| json!({"needs": [], "helm": {"release": format!("r{number}"), "chart": "./chart"}}));
        ns.file("stages.yaml", json!({"stages": Vec::from_iter(stages)}).to_string());
        let proxy = ns.recording_proxy();
        for work in ["First install", "Unchanged"] {
            let label = |count: usize| format!("{work}, {count} charts");
            let mut measurement =
                Measurement::blank(Row::Stages, &label(count), 0, Tool::Ours, "kubectl ordered-apply");
            measurement.grown_from = (count == 90).then(|| label(9));
            proxy.take_requests();
            let command = format!("{} --stages=stages.yaml --applyset=bench --prune -n {ns}", measurement.command);
            let outcome = run(&ns, &command, proxy.kubeconfig()).map(|reading| note(&mut measurement, &reading));
            measurement.counts =
                Some(Counts { requests: proxy.count(|_| true), writes: proxy.count(Request::is_write) });
            report.add(measurement, outcome);
        }
    }
}
