//! Containers that cannot start, crash, or do not become ready.

use std::time::Duration;

use serde_json::Value;

use super::{SETTLING, between, created, describe, image, kubelet};
use crate::cluster::log::LogSource;
use crate::diagnose::Round;
use crate::diagnose::explanation::Cause;
use crate::diagnose::facts::{Facts, Query, last_seen};
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::references::{self, Usage};

struct Container<'a> {
    pod: &'a Value,
    spec: &'a Value,
    status: &'a Value,
    is_init: bool,
}

pub(super) use crate::model::workload::container_statuses as statuses;

fn containers(pod: &Value) -> impl Iterator<Item = Container<'_>> {
    let of = move |list: &'static str, is_init: bool| pod.items(list).iter().map(move |spec| (spec, is_init));
    of("spec.initContainers", true).chain(of("spec.containers", false)).filter_map(move |(spec, is_init)| {
        let status = statuses(pod).find(|status| status["name"] == spec["name"])?;
        Some(Container { pod, spec, status, is_init })
    })
}

/// A container that is broken comes before one that may only be waiting for it.
pub(super) fn explain(pod: &Value, facts: &Facts) -> Option<Cause> {
    let cannot_start =
        || containers(pod).filter_map(|container| container.cannot_start(facts)).min_by_key(|cause| !cause.is_hopeless);
    let broken = crash_loop(pod, facts).or_else(cannot_start);
    broken.or_else(|| containers(pod).find_map(|container| container.not_ready(facts)))
}

pub(in crate::diagnose) fn crash_loop(pod: &Value, facts: &Facts) -> Option<Cause> {
    containers(pod).find_map(|container| container.crash_loop(facts))
}

/// Why a Pod that is not restarted has failed.
pub(super) fn failure(pod: &Value, facts: &Facts) -> Option<Cause> {
    if pod.has("status.reason") {
        let message = kubelet::verdict(pod.text("status.message"));
        return Some(disrupted(pod.text("status.reason"), message, describe("pod", pod)));
    }
    // A kubelet stops the sidecars when the others have ended, and makes up an exit code for one that it has lost.
    let failed = containers(pod)
        .filter(|container| container.status.number("state.terminated.exitCode") != 0)
        .filter(|container| !container.is_sidecar() || pod.text("status.phase") == "Failed")
        .min_by_key(|container| {
            (container.is_sidecar(), container.status.text("state.terminated.reason") == "ContainerStatusUnknown")
        });
    let ended = failed.as_ref().and_then(|container| container.status.time("state.terminated.finishedAt"));
    let came_first =
        |condition: &&Value| ended.zip(condition.time("lastTransitionTime")).is_none_or(|(ended, told)| told <= ended);
    if let Some(disruption) = pod.condition_with("DisruptionTarget", "True").filter(came_first) {
        return Some(disrupted(disruption.text("reason"), disruption.text("message"), describe("pod", pod)));
    }
    Some(failed?.ending("state.terminated", Reason::PodFailed, "ended", facts))
}

/// A Pod that was ended from outside, through no fault of its containers.
pub(super) fn disrupted(reason: &str, message: &str, next: String) -> Cause {
    Cause::new(Reason::PodFailed, format!("the Pod was stopped ({reason}): {message}"), next)
}

/// A kubelet's complaint about a Secret or ConfigMap, in the same words for a variable and for a volume.
pub(super) fn missing_reference(complaint: &str, pod: &Value, facts: &Facts) -> Option<Cause> {
    let namespace = pod.namespace();
    // The complaint stands until the kubelet's next try, which can be two minutes away.
    let mended = |kind: &'static str, name: &str, key: Option<&str>| {
        let live = facts.get(kind, namespace, name).objects().first()?;
        let message = format!("the {kind} {name} has what the Pods need now, and the kubelet will try again");
        let has_key = key.is_none_or(|key| ["data", "binaryData"].iter().any(|field| !live[field][key].is_null()));
        has_key.then(|| Cause::new(Reason::ContainerCreating, message, describe("pod", pod)))
    };
    let kinds = [("Secret", "secret", Reason::SecretNotFound), ("ConfigMap", "config", Reason::ConfigMapNotFound)];
    kinds.into_iter().find_map(|(kind, short, reason)| {
        let word = kind.to_lowercase();
        if let Some(name) =
            between(complaint, &format!("{word} \""), "\"").filter(|_| complaint.ends_with("\" not found"))
        {
            let message = format!("Pods need the {kind} {name}, which does not exist in namespace {namespace}");
            return mended(kind, name, None)
                .or_else(|| Some(Cause::new(reason, message, format!("kubectl get {word}s -n {namespace}"))));
        }
        let (key, name) = match between(complaint, &format!("non-existent {short} key: "), "\n") {
            Some(key) => (key, mounted_with_key(pod, kind, key)?),
            None => (
                between(complaint, "find key ", " ")?,
                between(complaint, &format!(" in {kind} {namespace}/"), " ")?.into(),
            ),
        };
        let message =
            format!("Pods need the key {key}, which the {kind} {name} in namespace {namespace} does not have");
        let next = format!("kubectl describe {word} {name} -n {namespace}");
        mended(kind, &name, Some(key)).or_else(|| Some(Cause::new(Reason::KeyNotFound, message, next)))
    })
}

fn mounted_with_key(pod: &Value, kind: &str, key: &str) -> Option<String> {
    let used = references::of_pod_spec(&pod["spec"], pod.namespace()).into_iter();
    let mut mounted =
        used.filter(|reference| matches!(reference.usage, Usage::Volume | Usage::Projected) && !reference.is_optional);
    mounted
        .rfind(|reference| reference.target.kind == kind && reference.keys.iter().any(|used| used == key))
        .map(|reference| reference.target.name)
}

impl<'a> Container<'a> {
    fn title(&self) -> String {
        let workload = kubelet::workload_name(self.pod);
        format!("{}container {} of {workload}", if self.is_init { "init " } else { "" }, self.spec.text("name"))
    }

    fn is_sidecar(&self) -> bool {
        self.is_init && self.spec.text("restartPolicy") == "Always"
    }

    fn with_log(&self, reason: Reason, message: String, previous: bool) -> Cause {
        let [namespace, pod, container] =
            [self.pod.namespace(), self.pod.name(), self.spec.text("name")].map(str::to_owned);
        let next =
            format!("kubectl logs {pod} -c {container} -n {namespace}{}", if previous { " --previous" } else { "" });
        Cause {
            log: Some(Query::Log(LogSource { namespace, pod, container, previous })),
            ..Cause::new(reason, message, next)
        }
    }

    fn warning(&self, facts: &'a Facts, wanted: impl Fn(&Value) -> bool) -> Option<&'a str> {
        let field = format!("{{{}}}", self.spec.text("name"));
        let is_meant = |event: &Value| wanted(event) && event.text("involvedObject.fieldPath").ends_with(&field);
        Some(facts.warning(self.pod, is_meant)?.text("message"))
    }

    /// The latest failure of its probe of this kind, such as `Readiness`.
    fn probe_failure(&self, kind: &str, facts: &'a Facts) -> Option<&'a str> {
        let start = format!("{kind} probe ");
        self.warning(facts, |event| event.text("message").starts_with(&start))?.split_once(": ").map(|(_, it)| it)
    }

    /// What makes the kubelet stop it.
    fn killer(&self, facts: &Facts) -> Option<&'static str> {
        let probes = [("Liveness", "liveness probe"), ("Startup", "startup probe")];
        let probe = probes.into_iter().find(|(kind, _)| self.probe_failure(kind, facts).is_some());
        let hook = || self.warning(facts, |event| event.text("reason") == "FailedPostStartHook");
        probe.map(|(_, name)| name).or_else(|| hook().map(|_| "postStart hook"))
    }

    fn crash_loop(&self, facts: &Facts) -> Option<Cause> {
        let (status, restarts) = (self.status, self.status.number("restartCount"));
        let is_work_done =
            || self.pod.items("status.containerStatuses").iter().all(|status| status.has("state.terminated"));
        let is_wound_up = self.is_sidecar() && is_work_done();
        let has_just_crashed = restarts > 0 && !is_wound_up && status.number("state.terminated.exitCode") != 0;
        // While the wait goes on, one that runs again may be recovering.
        let is_between_crashes =
            facts.round == Round::Last && restarts > 1 && status.has("state.running") && !status.flag("ready");
        let is_backing_off = status.text("state.waiting.reason") == "CrashLoopBackOff";
        let end = if has_just_crashed { "state.terminated" } else { "lastState.terminated" };
        let is_looping = is_backing_off || has_just_crashed || is_between_crashes;
        is_looping.then(|| {
            self.ending(end, Reason::CrashLoopBackOff, "keeps crashing", facts).hopeless_if(!self.has_retries())
        })
    }

    fn ending(&self, path: &str, reason: Reason, verb: &str, facts: &Facts) -> Cause {
        let (end, title) = (self.status.at(path), self.title());
        let code = end.number("exitCode");
        let (reason, how) = match end.text("reason") {
            "OOMKilled" => {
                let limit =
                    self.spec.at("resources.limits.memory").as_str().map(|limit| format!(" (its limit is {limit})"));
                (Reason::OOMKilled, format!("was killed for using too much memory{}", limit.unwrap_or_default()))
            }
            "StartError" | "ContainerCannotRun" => (reason, format!("cannot run its command: {}", end.text("message"))),
            _ if end.is_null() => (reason, verb.into()),
            // A kubelet stops a container with SIGTERM, then SIGKILL.
            _ => match matches!(code, 0 | 137 | 143).then(|| self.killer(facts)).flatten() {
                Some(killer) => (reason, format!("is stopped because its {killer} fails")),
                None if code == 0 => (reason, "keeps ending with exit code 0, but is meant to keep running".into()),
                None => (reason, format!("{verb} with exit code {code}")),
            },
        };
        let is_out_of_memory = reason == Reason::OOMKilled;
        self.with_log(reason, format!("{title} {how}"), path.starts_with("lastState"))
            .hopeless_if(is_out_of_memory && !self.has_retries())
            .tried_at(end.time("startedAt"))
    }

    /// A Job's author has said how often it may fail, and its controller gives the verdict.
    fn has_retries(&self) -> bool {
        self.pod.controller().is_some_and(|owner| owner.text("kind") == "Job")
    }

    fn cannot_start(&self, facts: &Facts) -> Option<Cause> {
        let (state, complaint) = (self.status.text("state.waiting.reason"), self.status.text("state.waiting.message"));
        let image = self.spec.text("image");
        let (reason, message) = match state {
            "" | "ContainerCreating" | "PodInitializing" | "RestartingAllContainers" => return None,
            "ImagePullBackOff" | "ErrImagePull" => return Some(image::failed(image, complaint, self.pod, facts)),
            "InvalidImageName" => (Reason::InvalidImageName, format!("{image} is not a valid image name")),
            "ErrImageNeverPull" => (
                Reason::ErrImageNeverPull,
                format!("the image {image} is not on the node, and its pull policy is Never"),
            ),
            _ => {
                if let Some(cause) = missing_reference(complaint, self.pod, facts) {
                    return Some(cause);
                }
                // Some reasons are spelt out on the Pod, and not on its containers.
                let complaint = if complaint.is_empty() { self.pod.text("status.message") } else { complaint };
                let words = kubelet::for_any_pod(if complaint.is_empty() { state } else { complaint }, self.pod);
                (Reason::quoted(state), format!("{} cannot start: {words}", self.title()))
            }
        };
        let passes = matches!(state, "RegistryUnavailable" | "ContainerStatusUnknown") || kubelet::passes(complaint);
        let tried_at = facts.warning(self.pod, |event| event.text("reason") != "BackOff").and_then(last_seen);
        Some(
            Cause::new(reason, message, describe("pod", self.pod))
                .hopeless_if(!passes)
                .tried_at(tried_at.max(created(self.pod))),
        )
    }

    fn not_ready(&self, facts: &Facts) -> Option<Cause> {
        let started = self.status.time("state.running.startedAt")?.max(created(self.pod)?);
        if self.is_init && !self.is_sidecar() {
            let message = format!("{} has not finished, and the other containers wait for it", self.title());
            return facts
                .has_lasted(Some(started), SETTLING)
                .then(|| self.with_log(Reason::InitContainerRunning, message, false));
        }
        let is_starting = self.spec.has("startupProbe") && !self.status.flag("started");
        let (kind, probe) = if is_starting {
            ("Startup", &self.spec["startupProbe"])
        } else {
            ("Readiness", &self.spec["readinessProbe"])
        };
        // The probe's own settings say how slow a start its author expects.
        let allowance =
            probe.number("initialDelaySeconds") + probe.number("periodSeconds") * probe.number("failureThreshold");
        if self.status.flag("ready")
            || !facts.has_lasted(Some(started), SETTLING.max(Duration::from_secs(allowance.unsigned_abs())))
        {
            return None;
        }
        let (title, probe) = (self.title(), kind.to_lowercase());
        let message = match self.probe_failure(kind, facts) {
            Some(detail) => format!("{title} runs, but its {probe} probe fails: {}", without_addresses(detail)),
            None if facts.warnings(self.pod.namespace()).is_hidden() => {
                format!(
                    "{title} runs but is not ready, so its {probe} probe probably fails (you may not list events, which would tell)"
                )
            }
            None => return None,
        };
        Some(self.with_log(Reason::Unhealthy, message, false))
    }
}

/// `Get "http://10.0.0.7:80/": dial tcp 10.0.0.7:80: connect: connection refused` differs from Pod to Pod but for its end.
fn without_addresses(detail: &str) -> &str {
    let first = detail.lines().next().unwrap_or_default();
    if first.starts_with("Get \"") || first.starts_with("dial ") {
        first.rsplit(": ").next().unwrap_or(first)
    } else {
        first
    }
}
