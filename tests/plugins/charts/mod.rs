//! Charts: real helm renders them, we apply them, and helm takes its turns in between.

mod args;
mod corpus;
mod crds;
mod fetching;
mod hooks;
mod pruning;
mod records;
mod sets;
mod sight;

use crate::stages::{chart, files, write_stages};
use crate::support::*;

const HOOK: &str = "helm.sh/hook";
const STAGES: &str = "--stages stages.yaml";
const APP: &str = "--chart ./app --release app";

/// Writes the chart `app`, and applies it as the release `app`.
#[track_caller]
fn deploy(ns: &Namespace, flags: &str, templates: impl Manifests) -> Finished {
    chart(ns, "app", templates);
    ns.run("ordered-apply", format!("{APP} {flags}"), ())
}

#[track_caller]
fn run_stages(ns: &Namespace, verb: &str, flags: &str, stages: Value) -> Finished {
    write_stages(ns, stages);
    ns.run(verb, format!("{STAGES} {flags}"), ())
}

fn set(ns: &Namespace, more: &str) -> String {
    format!("-n {ns} --applyset shop {more}")
}

fn records(ns: &Namespace, release: &str) -> Vec<Value> {
    let mut all = ns.list("secrets");
    all.retain(|secret| {
        secret.text("metadata.labels.owner") == "helm" && secret.text("metadata.labels.name") == release
    });
    all.sort_by_key(|record| record.text("metadata.labels.version").parse::<u32>().unwrap());
    all
}

/// The status of each revision, as its label has it.
fn statuses(ns: &Namespace, release: &str) -> String {
    Vec::from_iter(records(ns, release).iter().map(|record| record.text("metadata.labels.status"))).join(" ")
}

fn value(name: &str, value: &str) -> Value {
    config_map(name).set("data.key", value)
}

#[track_caller]
fn value_of(ns: &Namespace, name: &str) -> String {
    ns.get(format!("configmap/{name}")).text("data.key").into()
}

/// A run that must succeed, and the writes that it or its helm has made.
#[track_caller]
fn writes_of(ns: &Namespace, flags: &str) -> (Finished, Vec<String>) {
    let proxy = ns.recording_proxy();
    let run = ns.command("ordered-apply").args(flags).kubeconfig(proxy.kubeconfig()).run();
    run.assert_success();
    (run, proxy.requests().into_iter().filter(Request::is_write).map(|request| request.path).collect())
}

/// What makes Helm write as version 3 does, by updates.
fn by_update(ns: &Namespace) -> &'static str {
    if ns.helm("version --short").starts_with("v4") { "--server-side=false" } else { "" }
}

/// A PATH whose helm notes its arguments in the file `calls`.
fn spying_path(ns: &Namespace) -> String {
    let script = format!(
        "#!/bin/sh\necho \"$@\" >>'{}/calls'\nexec '{}' \"$@\"\n",
        ns.directory().display(),
        tool("helm").display()
    );
    std::fs::set_permissions(ns.file("bin/helm", script), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    format!("{}/bin:{}", ns.directory().display(), ns.cluster().search_path().display())
}

/// How often that helm has been given this command, since this was last asked.
fn take_calls(ns: &Namespace, commands: [&str; 2]) -> [usize; 2] {
    let calls = std::fs::read_to_string(ns.directory().join("calls")).unwrap_or_default();
    ns.file("calls", "");
    commands.map(|command| calls.lines().filter(|line| line.split(' ').any(|word| word == command)).count())
}
