//! Makes a Job of a workload, a CronJob or another Job.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::labels::{self, Selecting};
use crate::model::json::{self, Json};
use crate::model::object::ObjectId;
use crate::model::workload::{template, with_first_claims};

/// The label of every Job that `run-job` has made. Its value is the UID of the template's object, if that is live.
pub const RUN_OF: &str = "kubectl-lifecycle/run-of";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// How long a finished Job stays if we are killed before we can delete it.
const EXPIRY: i64 = 600;
/// The cluster's deadline comes this much after ours, so that it acts only if we cannot.
const DEADLINE_MARGIN: u64 = 30;
/// A Pod's host name has 63 characters, of which two suffixes and an index take the rest.
const LONGEST_STEM: usize = 46;

/// What the command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub container: Option<String>,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub image: Option<String>,
    pub keep: bool,
    pub timeout: Option<Duration>,
}

#[derive(Debug)]
pub struct Task {
    pub job: Value,
    /// The container whose log and exit code are the run's.
    pub container: String,
}

/// An error says what is wrong with the request.
pub fn make(
    id: &ObjectId,
    source: &Value,
    changes: &Changes,
    selecting: Selecting<'_>,
    suffix: &str,
) -> Result<Task, String> {
    let template = template(id, source).ok_or("it has no Pod template; give a workload, a CronJob, a Job or a Pod")?;
    let names = Vec::from_iter(template.items("spec.containers").iter().map(|container| container.text("name")));
    let usual = template.annotation(DEFAULT_CONTAINER).filter(|name| names.contains(name)).or(names.first().copied());
    let container = changes
        .container
        .as_deref()
        .or(usual)
        .filter(|name| !name.is_empty())
        .ok_or("it has no container with a name")?;
    if !names.contains(&container) {
        return Err(format!("it has no container {container}, only {}", names.join(", ")));
    }

    let task = match id.kind.as_str() {
        "CronJob" => Some(source.at("spec.jobTemplate")),
        "Job" => Some(source),
        _ => None,
    };
    let is_zero = |field: &&str| task.is_some_and(|task| task["spec"][*field] == 0);
    if let Some(field) = ["completions", "parallelism"].into_iter().find(is_zero) {
        return Err(format!("it would run no Pod, as it has {field}: 0"));
    }
    let labels = labels::of_pod(source, template, selecting, task.is_some());
    let mut pod = template["spec"].clone();
    if task.is_none() {
        pod = for_one_run(id, with_first_claims(id, source, pod), container);
    }
    for list in ["initContainers", "containers"] {
        for each in json::items_mut(&mut pod, list) {
            keep_environment(each, template.at("metadata.labels"), &labels);
            if each.text("name") == container {
                amend(each, changes);
            }
        }
    }
    let mut annotations = template.at("metadata.annotations").as_object().cloned().unwrap_or_default();
    // A Pod's own annotations hold what its node and its deployers have noted of it.
    annotations.retain(|key, _| !id.is_pod() || key.contains("inject"));
    annotations.insert(DEFAULT_CONTAINER.into(), container.into());

    let mut spec = job_spec(task, changes);
    spec.insert("template".into(), json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}));
    let mut own = task.map(|task| labels::unclaimed(&task["metadata"])).unwrap_or_default();
    // Argo CD and older charts know a release's objects by these.
    own.retain(|key, _| !matches!(key.as_str(), "app.kubernetes.io/instance" | "release"));
    own.insert(RUN_OF.into(), source.uid().into());
    let stem = id.name[..id.name.floor_char_boundary(LONGEST_STEM)].trim_end_matches(['-', '.']).replace('.', "-");
    let metadata = json!({"name": format!("{stem}-{suffix}"), "namespace": id.namespace, "labels": own});
    Ok(Task {
        job: json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}),
        container: container.into(),
    })
}

fn job_spec(task: Option<&Value>, changes: &Changes) -> Map<String, Value> {
    let mut spec = task
        .and_then(|task| task["spec"].as_object().cloned())
        .unwrap_or_else(|| Map::from_iter([("backoffLimit".into(), 0.into())]));
    spec.retain(|key, _| {
        !matches!(key.as_str(), "selector" | "manualSelector" | "suspend" | "managedBy" | "ttlSecondsAfterFinished")
    });
    if !changes.keep {
        spec.insert("ttlSecondsAfterFinished".into(), EXPIRY.into());
    }
    let ours = changes.timeout.map(|timeout| timeout.as_secs().saturating_add(DEADLINE_MARGIN).min(u32::MAX.into()));
    if let Some(seconds) = ours.into_iter().chain(spec.get("activeDeadlineSeconds").and_then(Value::as_u64)).min() {
        spec.insert("activeDeadlineSeconds".into(), seconds.into());
    }
    spec
}

fn drop_fields(holder: &mut Value, fields: &[&str]) {
    if let Some(map) = holder.as_object_mut() {
        map.retain(|key, _| !fields.contains(&key.as_str()));
    }
}

/// Turns the spec of a Pod that serves into that of one which ends with its `main` container.
fn for_one_run(id: &ObjectId, mut pod: Value, main: &str) -> Value {
    // Spreading and anti-affinity would count the workload's own Pods against this one.
    drop_fields(
        &mut pod,
        &["readinessGates", "topologySpreadConstraints", "hostname", "subdomain", "ephemeralContainers"],
    );
    drop_fields(&mut pod, if id.is_pod() { &["nodeName", "priority", "overhead"] } else { &[] });
    json::remove(&mut pod, "affinity", "podAntiAffinity");

    // With the host's network every port is a host port, so none is declared. A startup probe is how a sidecar that
    // already is one holds the main container back.
    let mut inits = pod.items("initContainers").to_vec();
    inits.iter_mut().for_each(|init| drop_fields(init, &["ports", "livenessProbe", "readinessProbe"]));
    for (init, original) in inits.iter_mut().zip(pod.items("initContainers")) {
        resolve_probe_port(init, original);
    }
    let mut own = Vec::new();
    for mut container in pod.items("containers").iter().cloned() {
        drop_fields(
            &mut container,
            &["ports", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "resizePolicy"],
        );
        if container.text("name") == main {
            own.push(container);
        } else if container.is_object() {
            // A kubelet stops a sidecar once the main container has ended.
            container["restartPolicy"] = "Always".into();
            inits.push(container);
        }
    }
    (pod["containers"], pod["restartPolicy"]) = (own.into(), "Never".into());
    if !inits.is_empty() {
        pod["initContainers"] = inits.into();
    }
    pod
}

/// A probe may name a port that the container no longer declares.
fn resolve_probe_port(container: &mut Value, original: &Value) {
    for action in ["httpGet", "tcpSocket"] {
        if let Some(port) = json::at_mut(container, &format!("startupProbe.{action}.port"))
            && let Some(declared) = original.items("ports").iter().find(|declared| declared["name"] == *port)
        {
            *port = declared["containerPort"].clone();
        }
    }
}

/// A variable that reads a label which the Pod has lost gets the label's value.
fn keep_environment(container: &mut Value, old: &Value, new: &Map<String, Value>) {
    for variable in json::items_mut(container, "env") {
        let key = variable
            .text("valueFrom.fieldRef.fieldPath")
            .strip_prefix("metadata.labels['")
            .and_then(|rest| rest.strip_suffix("']"));
        if let Some(value) = key
            .filter(|key| !new.contains_key(*key) && !key.starts_with("batch.") && !key.ends_with("job-name"))
            .and_then(|key| old.get(key))
        {
            *variable = json!({"name": variable["name"], "value": value});
        }
    }
}

fn amend(container: &mut Value, changes: &Changes) {
    // A kubelet expands `$(NAME)` and turns `$$` into `$`, but the user's words are to arrive as they were typed.
    let literal = |text: &String| text.replace('$', "$$");
    if !changes.command.is_empty() {
        drop_fields(container, &["args"]);
        container["command"] = changes.command.iter().map(literal).collect();
    }
    if let Some(image) = &changes.image {
        container["image"] = image.as_str().into();
    }
    for (name, value) in &changes.env {
        let (mut all, variable) = (container.items("env").to_vec(), json!({"name": name, "value": literal(value)}));
        // It keeps its place, since later variables may be built from it.
        match all.iter_mut().rfind(|old| old.text("name") == name) {
            Some(old) => *old = variable,
            None => all.push(variable),
        }
        container["env"] = all.into();
    }
}
