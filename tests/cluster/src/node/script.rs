//! What a test tells the node about a Pod: by annotations, or by overrides that leave the manifest alone.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::Node;
use super::complaint::Complaint;
use crate::edit::Fields;
use crate::namespace::Namespace;

pub(crate) const PREFIX: &str = "node.example.test/";
const FOREVER: &str = "forever";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// From being scheduled to running.
    Start,
    /// From running to exiting, for a Pod that runs once or is [`Fate::Flaky`].
    Run,
    /// From the crash of a flaky container to its restart.
    Backoff,
    /// How long a container claims to have been up when it starts. It is a minute, so that no test waits for it to settle.
    Age,
    /// From being deleted to being gone.
    Stop,
}

impl Step {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Start => "start-seconds",
            Self::Run => "run-seconds",
            Self::Backoff => "backoff-seconds",
            Self::Age => "age-seconds",
            Self::Stop => "stop-seconds",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Healthy,
    ImageMissing,
    /// Exits with this code: once if `restartPolicy` is `Never`, else in a loop.
    Crash(u8),
    /// Runs for its [`Step::Run`], exits with 1 and is restarted in place, over and over. Without a probe it is ready
    /// whenever it runs.
    Flaky,
    /// Like `Crash`, killed for its use of memory.
    OutOfMemory,
    /// The first init container never ends.
    InitStuck,
    /// The first init container exits with 1.
    InitCrash,
    /// Runs, and fails its readiness probe.
    Unready,
    /// The kubelet does not get it running.
    Kubelet(Complaint),
}

impl fmt::Display for Fate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{self:?}")
    }
}

impl Fate {
    fn parse(text: &str) -> Option<Self> {
        let plain = [
            Self::Healthy,
            Self::Flaky,
            Self::ImageMissing,
            Self::OutOfMemory,
            Self::InitStuck,
            Self::InitCrash,
            Self::Unready,
        ];
        let crash = || Some(Self::Crash(text.strip_prefix("Crash(")?.strip_suffix(')')?.parse().ok()?));
        plain
            .into_iter()
            .chain(Complaint::ALL.iter().copied().map(Self::Kubelet))
            .find(|fate| fate.to_string() == text)
            .or_else(crash)
    }
}

struct Rule {
    namespace: String,
    name_prefix: String,
    key: &'static str,
    value: String,
}

#[derive(Clone, Default)]
pub(crate) struct Script(Arc<Mutex<Vec<Arc<Rule>>>>);

impl Script {
    fn setting(&self, pod: &Value, key: &str) -> Option<String> {
        let rules = self.0.lock().unwrap();
        let rule = rules.iter().rev().find(|rule| {
            rule.key == key
                && pod["metadata"]["namespace"] == rule.namespace
                && pod.name().starts_with(&rule.name_prefix)
        });
        let annotation = || pod["metadata"]["annotations"][format!("{PREFIX}{key}")].as_str();
        rule.map(|rule| rule.value.as_str()).or_else(annotation).map(String::from)
    }

    pub fn fate(&self, pod: &Value) -> Fate {
        let mut images = pod["spec"]["containers"].as_array().into_iter().flatten().map(|it| &it["image"]);
        if self.setting(pod, "absent-image").is_some_and(|absent| images.any(|image| *image == absent)) {
            return Fate::ImageMissing;
        }
        self.setting(pod, "fate").and_then(|text| Fate::parse(&text)).unwrap_or(Fate::Healthy)
    }

    /// `None` while the step is held.
    pub fn duration(&self, pod: &Value, step: Step) -> Option<Duration> {
        match self.setting(pod, step.key()).as_deref() {
            Some(FOREVER) => None,
            None if step == Step::Age => Some(Duration::from_secs(60)),
            seconds => Some(Duration::from_secs_f64(seconds.and_then(|text| text.parse().ok()).unwrap_or(0.0))),
        }
    }

    pub fn log(&self, pod: &Value) -> String {
        self.setting(pod, "log").unwrap_or_default()
    }
}

/// In force until it is released or dropped.
#[must_use]
pub struct Override {
    node: Node,
    rule: Arc<Rule>,
}

impl Override {
    pub fn release(self) {}
}

impl Drop for Override {
    fn drop(&mut self) {
        self.node.script.0.lock().unwrap().retain(|rule| !Arc::ptr_eq(rule, &self.rule));
        self.node.review(&self.rule.namespace);
    }
}

/// Each applies to the Pods, present and future, whose names begin with `pods`; `""` means all.
impl Namespace {
    /// The Pods do not complete `step`. A held stop outlasts the grace period.
    #[track_caller]
    pub fn hold(&self, step: Step, pods: &str) -> Override {
        self.override_pods(pods, step.key(), FOREVER.into())
    }

    #[track_caller]
    pub fn delay(&self, step: Step, pods: &str, seconds: f64) -> Override {
        self.override_pods(pods, step.key(), seconds.to_string())
    }

    #[track_caller]
    pub fn impose(&self, fate: Fate, pods: &str) -> Override {
        self.override_pods(pods, "fate", fate.to_string())
    }

    #[track_caller]
    pub fn print(&self, pods: &str, log: &str) -> Override {
        self.override_pods(pods, "log", log.into())
    }

    /// No Pod in the namespace can pull this image.
    #[track_caller]
    pub fn lack_image(&self, image: &str) -> Override {
        self.override_pods("", "absent-image", image.into())
    }

    #[track_caller]
    fn override_pods(&self, pods: &str, key: &'static str, value: String) -> Override {
        let node = self.cluster().plane().node.clone();
        let rule = Arc::new(Rule { namespace: self.name().into(), name_prefix: pods.into(), key, value });
        node.script.0.lock().unwrap().push(rule.clone());
        node.review(self.name());
        Override { node, rule }
    }
}
