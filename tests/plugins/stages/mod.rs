//! `--stages`, with real helm and kustomize.

mod check;
mod example;
mod graph;
mod helm;
mod order;
mod selection;
mod sets;
mod takeover;
mod teardown;
mod variables;

use crate::support::*;

const STAGES: &str = "--stages stages.yaml";

pub fn write_stages(ns: &Namespace, stages: Value) {
    ns.file("stages.yaml", format!("{:#}", json!({"stages": stages})));
}

/// A stage with one file, `NAME.yaml`.
pub fn files(ns: &Namespace, name: &str, manifests: impl Manifests) -> Value {
    ns.manifest_file(&format!("{name}.yaml"), manifests);
    json!({"name": name, "files": [format!("{name}.yaml")]})
}

/// Writes the chart `NAME`, and gives the stage that installs it as the release `NAME`.
pub fn chart(ns: &Namespace, name: &str, templates: impl Manifests) -> Value {
    ns.file(&format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 0.1.0\n"));
    // Helm takes a document that starts with a brace for JSON, and then needs it to be all of the file.
    ns.file(&format!("{name}/templates/all.yaml"), templates.yaml().replace("---\n", "---\n# YAML\n"));
    json!({"name": name, "helm": {"release": name, "chart": format!("./{name}")}})
}

fn needing(stage: Value, needs: &[&str]) -> Value {
    stage.set("needs", json!(needs))
}

#[track_caller]
fn run(ns: &Namespace, verb: &str, more: &str) -> Finished {
    ns.run(verb, format!("{STAGES} {more}"), ())
}

/// `NAME REVISION STATUS` for each release.
fn releases(ns: &Namespace) -> Vec<String> {
    let list: Value = serde_json::from_str(&ns.helm("list --deployed --failed --pending --output json")).unwrap();
    let line = |it: &Value| ["name", "revision", "status"].map(|key| it.text(key)).join(" ");
    list.as_array().unwrap().iter().map(line).collect()
}
