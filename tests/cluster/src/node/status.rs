//! What a kubelet reports for each state of a Pod. No I/O.

use serde_json::{Value, json};

use super::NODE_NAME;
use crate::edit::{Edit, Fields};

pub(super) const SIGTERM_EXIT: u8 = 143;
const RESTARTS_IN_A_LOOP: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Exit {
    pub code: u8,
    pub reason: &'static str,
}

impl Exit {
    pub fn with(code: u8) -> Self {
        Self { code, reason: if code == 0 { "Completed" } else { "Error" } }
    }
}

/// What the first container has been through.
#[derive(Default)]
pub(super) struct Past {
    /// Empty until it runs.
    pub started_at: String,
    pub restarts: u32,
    /// How its last run ended, as `lastState` has it.
    pub last: Option<Value>,
}

/// Containers are counted from the first init container.
#[derive(Clone, PartialEq)]
pub(super) enum State {
    Creating,
    /// Only an event tells why no container is created.
    NotSetUp {
        reason: String,
        message: String,
    },
    Waiting {
        container: usize,
        reason: String,
        message: String,
    },
    /// With the runtime's error.
    NotPulled(&'static str),
    /// Rejected or evicted.
    Failed {
        reason: &'static str,
        message: String,
        is_rejected: bool,
    },
    InitRunning,
    Running {
        ready: bool,
    },
    CrashLoop {
        container: usize,
        exit: Exit,
    },
    Exited {
        container: usize,
        exit: Exit,
    },
}

impl State {
    pub fn is_ready(&self) -> bool {
        *self == Self::Running { ready: true }
    }

    /// The container that the state is about. Init containers before it have completed.
    fn subject(&self, pod: &Value) -> usize {
        match self {
            Self::Creating | Self::NotSetUp { .. } | Self::Failed { .. } | Self::InitRunning => 0,
            Self::NotPulled(_) | Self::Running { .. } => pod.items("spec.initContainers").len(),
            Self::Waiting { container, .. } | Self::CrashLoop { container, .. } | Self::Exited { container, .. } => {
                *container
            }
        }
    }

    pub fn status(&self, pod: &Value, ip: &str, past: &Past, now: &str) -> Value {
        if let Self::Failed { reason, message, is_rejected } = self {
            let message = format!("{}{message}", if *is_rejected { "Pod was rejected: " } else { "" });
            return json!({"phase": "Failed", "reason": reason, "message": message});
        }
        let inits = pod.items("spec.initContainers").len();
        let initialized = self.subject(pod) >= inits;
        let phase = match self {
            Self::Exited { exit, .. } if exit.code == 0 => "Succeeded",
            Self::Exited { .. } => "Failed",
            Self::Running { .. } | Self::CrashLoop { .. } if initialized => "Running",
            _ => "Pending",
        };
        let condition = |kind: &str, holds: bool, reason: &str| {
            let (status, reason) = if holds { ("True", None) } else { ("False", Some(reason)) };
            json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now})
        };
        let unready = match phase {
            "Succeeded" => "PodCompleted",
            "Failed" => "PodFailed",
            _ => "ContainersNotReady",
        };
        let statuses: Vec<_> =
            (0..containers(pod).len()).map(|index| self.container_status(pod, index, past, now)).collect();
        // The list is replaced as a whole, and the scheduler's word must stay.
        let disruption = pod.items("status.conditions").iter().filter(|it| it["type"] == "DisruptionTarget").cloned();
        let own = [
            condition("Initialized", initialized, "ContainersNotInitialized"),
            condition("ContainersReady", self.is_ready(), unready),
            condition("Ready", self.is_ready(), unready),
        ];
        json!({
            "phase": phase, "podIP": ip, "podIPs": [{"ip": ip}],
            "startTime": pod["status"]["startTime"].as_str().unwrap_or(now),
            "conditions": Vec::from_iter(own.into_iter().chain(disruption)),
            "initContainerStatuses": statuses[..inits], "containerStatuses": statuses[inits..],
        })
    }

    fn container_status(&self, pod: &Value, index: usize, past: &Past, now: &str) -> Value {
        let (spec, inits, subject) =
            (containers(pod)[index], pod.items("spec.initContainers").len(), self.subject(pod));
        let status =
            json!({"name": spec["name"], "image": spec["image"], "imageID": "", "ready": false, "restartCount": 0});
        let last = past.last.clone().filter(|_| index == subject);
        let status = last
            .iter()
            .fold(status, |status, last| status.set("lastState", last.clone()).set("restartCount", past.restarts));
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let ended = |exit: Exit| json!({"terminated": {"exitCode": exit.code, "reason": exit.reason, "startedAt": now, "finishedAt": now}});
        let running =
            json!({"running": {"startedAt": if past.started_at.is_empty() { now } else { &past.started_at }}});
        let is_started_sidecar = spec["restartPolicy"] == "Always" && index < subject.min(inits);
        let (state, ready) = match self {
            Self::Exited { .. } if is_started_sidecar => (ended(Exit::with(SIGTERM_EXIT)), false),
            _ if is_started_sidecar => (running, true),
            _ if index < subject.min(inits) => (ended(Exit::with(0)), true),
            Self::Creating | Self::NotSetUp { .. } if inits == 0 => (waiting("ContainerCreating", ""), false),
            Self::Creating | Self::NotSetUp { .. } | Self::Failed { .. } => (waiting("PodInitializing", ""), false),
            _ if subject < inits && index > subject => (waiting("PodInitializing", ""), false),
            Self::Exited { exit, .. } => (ended(*exit), false),
            _ if index != subject => (running, true),
            Self::Running { ready } => (running, *ready),
            Self::InitRunning => (running, false),
            Self::NotPulled(_) => {
                (waiting("ImagePullBackOff", &format!("Back-off pulling image {}", spec["image"])), false)
            }
            Self::Waiting { reason, message, .. } => (waiting(reason, message), false),
            Self::CrashLoop { exit, .. } => {
                let message =
                    format!("back-off 40s restarting failed container={} pod={}", spec.text("name"), pod.name());
                let status = status.set("state", waiting("CrashLoopBackOff", &message));
                return if last.is_some() {
                    status
                } else {
                    status.set("lastState", ended(*exit)).set("restartCount", RESTARTS_IN_A_LOOP)
                };
            }
        };
        status.set("started", state["running"].is_object()).set("state", state).set("ready", ready)
    }

    /// The warning that comes with entering this state.
    pub fn event(&self, pod: &Value, now: &str) -> Option<Value> {
        let subject = self.subject(pod);
        let (name, image) = (containers(pod)[subject].text("name"), &containers(pod)[subject]["image"]);
        let (reason, message) = match self {
            Self::NotSetUp { reason, message } => (reason.as_str(), message.clone()),
            Self::Failed { reason, message, .. } => (*reason, message.clone()),
            Self::Waiting { message, .. } => ("Failed", format!("Error: {message}")),
            Self::NotPulled(error) => ("Failed", format!("Failed to pull image {image}: {error}")),
            Self::CrashLoop { .. } => {
                ("BackOff", format!("Back-off restarting failed container {name} in pod {}", pod.name()))
            }
            Self::Running { ready: false } => {
                ("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503".into())
            }
            _ => return None,
        };
        let list = if subject < pod.items("spec.initContainers").len() { "initContainers" } else { "containers" };
        let field =
            (!matches!(self, Self::NotSetUp { .. } | Self::Failed { .. })).then(|| format!("spec.{list}{{{name}}}"));
        Some(json!({
            "metadata": {"generateName": format!("{}.", pod.name())},
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "namespace": pod["metadata"]["namespace"],
                "name": pod.name(), "uid": pod.uid(), "fieldPath": field,
            },
            "type": "Warning", "reason": reason, "message": message,
            "source": {"component": "kubelet", "host": NODE_NAME},
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        }))
    }
}

fn containers(pod: &Value) -> Vec<&Value> {
    pod.items("spec.initContainers").iter().chain(pod.items("spec.containers")).collect()
}
