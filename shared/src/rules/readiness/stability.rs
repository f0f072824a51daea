//! Whether the containers of a workload that is ready stay up. All times are the cluster's.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::model::duration::format_duration;
use crate::model::json::Json;
use crate::model::workload::{container_statuses, has_finished, last_written};

/// For a container without a probe, which a kubelet calls ready as soon as it runs.
const DEFAULT: Duration = Duration::from_secs(10);
/// A timestamp is cut to whole seconds, so the moment itself may be this much later.
const ROUNDING: Duration = Duration::from_secs(1);
/// A container that has been restarted twice, and last ended sooner than this after its start, is in a crash loop.
const SHORT_RUN: Duration = Duration::from_secs(60);
/// A kubelet waits at most five minutes between restarts.
const LOOP_MEMORY: Duration = Duration::from_secs(6 * 60);

/// `--stable-for`, if it was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period(pub Option<Duration>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stability {
    /// Nothing is wrong, and it has to stay so for this long. Without a time, a Pod has yet to start.
    Young(Option<Duration>),
    /// A container keeps restarting, and has to outlast its last run by staying up this long.
    Looping(Duration, Mishap),
    /// A container has ended, or a Pod has lost its readiness.
    Broken(Mishap),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mishap {
    pub message: String,
    pub pod: String,
    /// The container whose log tells more, and whether it is that of its previous run.
    pub log: Option<(String, bool)>,
}

fn between(earlier: Option<Timestamp>, later: Option<Timestamp>) -> Duration {
    earlier.zip(later).and_then(|(earlier, later)| later.duration_since(earlier).try_into().ok()).unwrap_or_default()
}

/// Those that are meant to keep running.
fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars =
        pod.items("spec.initContainers").iter().filter(|container| container.text("restartPolicy") == "Always");
    sidecars.chain(pod.items("spec.containers"))
}

impl Period {
    pub fn is_off(self) -> bool {
        self.0.is_some_and(|period| period.is_zero())
    }

    fn of(self, container: &Value) -> Duration {
        let has_probe = container.has("readinessProbe") || container.has("startupProbe");
        self.0.unwrap_or(if has_probe { Duration::ZERO } else { DEFAULT })
    }

    /// How much longer a workload has to stay as it is, for all that its own status says: no container has started since
    /// that was last written.
    pub fn left_by_status(self, template: &Value, workload: &Value, now: Timestamp) -> Duration {
        let longest = containers(template).map(|container| self.of(container)).max().filter(|period| !period.is_zero());
        let quiet = between(last_written(workload, true).or(Some(now)), Some(now));
        longest.map(|period| (period + ROUNDING).saturating_sub(quiet)).unwrap_or_default()
    }

    /// Whether a workload's Pods are worth a request. A second restart changes its status long after its spec.
    pub fn calls_for_a_look(self, template: &Value, workload: &Value, now: Timestamp) -> bool {
        let status = last_written(workload, true);
        let may_loop =
            between(last_written(workload, false), status) >= DEFAULT && between(status, Some(now)) < LOOP_MEMORY;
        !self.is_off() && (may_loop || !self.left_by_status(template, workload, now).is_zero())
    }
}

/// What has been seen of one workload's Pods.
pub struct Watcher {
    period: Period,
    /// By Pod UID and container: its restart count, and when that was first seen.
    runs: HashMap<(String, String), (i64, Timestamp)>,
    /// The Pods that have been ready, each with when it last was not.
    ready: HashMap<String, Option<Timestamp>>,
}

fn ending(name: &str, end: &Value) -> String {
    let how = match end.text("reason") {
        "OOMKilled" => "was killed for using too much memory".into(),
        _ => format!("ended with exit code {}", end.number("exitCode")),
    };
    format!("container {name} {how} after {}", format_duration(between(end.time("startedAt"), end.time("finishedAt"))))
}

impl Watcher {
    pub fn new(period: Period) -> Self {
        Self { period, runs: HashMap::new(), ready: HashMap::new() }
    }

    /// The worst that is true of any container, or `None` if all have stayed up. Pods that were evicted or are being
    /// deleted do not count.
    pub fn look<'a>(&mut self, pods: impl Iterator<Item = &'a Value>, now: Timestamp) -> Option<Stability> {
        let is_going = |pod: &Value| {
            pod.is_terminating() || has_finished(pod) || pod.condition_with("DisruptionTarget", "True").is_some()
        };
        let all = pods.filter(|pod| !is_going(pod)).flat_map(|pod| self.look_at_pod(pod, now));
        all.max_by_key(|stability| match stability {
            Stability::Young(left) => (0, left.unwrap_or(Duration::MAX)),
            Stability::Looping(left, _) => (1, *left),
            Stability::Broken(_) => (2, Duration::ZERO),
        })
    }

    fn look_at_pod(&mut self, pod: &Value, now: Timestamp) -> Vec<Stability> {
        let mut all = Vec::new();
        if pod.condition_with("Ready", "True").is_some() {
            self.ready.entry(pod.uid().into()).or_default();
        } else if let Some(lost) = self.ready.get_mut(pod.uid()) {
            *lost = Some(now);
            all.push(Stability::Broken(Mishap {
                message: "a Pod has lost its readiness".into(),
                pod: pod.name().into(),
                log: None,
            }));
        } else if containers(pod).any(|container| !self.period.of(container).is_zero()) {
            all.push(Stability::Young(None));
        }
        all.extend(containers(pod).filter_map(|container| self.look_at_container(pod, container, now)));
        all
    }

    fn look_at_container(&mut self, pod: &Value, container: &Value, now: Timestamp) -> Option<Stability> {
        let name = container.text("name");
        let status = container_statuses(pod).find(|status| status.text("name") == name)?;
        let (restarts, last) = (status.number("restartCount"), status.at("lastState.terminated"));
        let mishap = |message: String, previous: bool| Mishap {
            message,
            pod: pod.name().into(),
            log: Some((name.into(), previous)),
        };

        let run = self.runs.entry((pod.uid().into(), name.into())).or_insert((restarts, now));
        let has_restarted = run.0 != restarts;
        if has_restarted {
            *run = (restarts, now);
        }
        if status.has("state.terminated") {
            return Some(Stability::Broken(mishap(ending(name, status.at("state.terminated")), false)));
        }
        if !last.is_null() && (has_restarted || !status.has("state.running")) {
            return Some(Stability::Broken(mishap(ending(name, last), true)));
        }

        // A node's clock may be ahead, but the container has not started after we saw it run.
        let started = (status.time("state.running.startedAt")? + ROUNDING).min(run.1);
        let left = |period: Duration, since: Option<Timestamp>| {
            Some(period.saturating_sub(between(since, Some(now)))).filter(|left| !left.is_zero())
        };
        let last_run = between(last.time("startedAt"), last.time("finishedAt"));
        let is_looping = restarts >= 2 && !last.is_null() && last_run < SHORT_RUN && last.text("reason") != "Unknown";
        if let Some(left) = left(last_run + DEFAULT, Some(started)).filter(|_| is_looping) {
            return Some(Stability::Looping(
                left,
                mishap(format!("{}, and has been restarted {restarts} times", ending(name, last)), true),
            ));
        }
        let regained = self.ready.get(pod.uid()).copied().flatten();
        left(self.period.of(container), regained.max(Some(started))).map(|left| Stability::Young(Some(left)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn running(since: i64) -> Value {
        json!({"name": "main", "restartCount": 0, "state": {"running": {"startedAt": at(since).to_string()}}})
    }

    fn restarted(since: i64, count: i64, last_run: i64) -> Value {
        let mut status = running(since);
        status["restartCount"] = count.into();
        status["lastState"]["terminated"] =
            json!({"exitCode": 1, "startedAt": at(0).to_string(), "finishedAt": at(last_run).to_string()});
        status
    }

    fn pod(has_probe: bool, is_ready: bool, status: Value) -> Value {
        let container = json!({"name": "main", "readinessProbe": has_probe.then(|| json!({}))});
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        json!({"metadata": {"uid": "1"}, "spec": {"containers": [container]}, "status": {"conditions": [ready], "containerStatuses": [status]}})
    }

    fn word(stability: Option<Stability>) -> String {
        match stability {
            None => "stable".into(),
            Some(Stability::Young(left)) => left.map_or("starting".into(), |left| format!("young {}", left.as_secs())),
            Some(Stability::Looping(left, _)) => format!("looping {}", left.as_secs()),
            Some(Stability::Broken(mishap)) => mishap.message,
        }
    }

    #[test]
    fn the_time_counts_from_a_containers_own_start() {
        let mut evicted = pod(false, false, running(99));
        evicted["status"]["phase"] = "Failed".into();
        let ended = json!({"name": "main", "state": {"terminated": {"exitCode": 3}}});
        let table = [
            (None, pod(false, true, running(96)), "young 7"),
            (None, pod(false, true, running(89)), "stable"),
            (None, pod(false, true, running(500)), "young 10"),
            (None, pod(true, true, running(99)), "stable"),
            (Some(30), pod(true, true, running(79)), "young 10"),
            (None, pod(true, true, restarted(99, 1, 1)), "stable"),
            (None, pod(true, true, restarted(95, 2, 15)), "looping 21"),
            (None, pod(true, true, restarted(70, 9, 15)), "stable"),
            (None, pod(true, true, restarted(99, 9, 90)), "stable"),
            (None, pod(false, false, json!({})), "starting"),
            (None, pod(true, false, running(99)), "stable"),
            (None, pod(false, false, ended), "container main ended with exit code 3 after 0s"),
            (None, evicted, "stable"),
        ];
        for (period, pod, expected) in table {
            let mut watcher = Watcher::new(Period(period.map(Duration::from_secs)));
            assert_eq!(word(watcher.look([&pod].into_iter(), at(100))), expected, "{pod}");
        }
    }

    #[test]
    fn a_restart_or_a_lost_readiness_starts_the_time_again() {
        let mut watcher = Watcher::new(Period::default());
        let steps = [
            (101, true, running(100), "young 10"),
            (105, true, restarted(104, 1, 3), "container main ended with exit code 1 after 3s"),
            (106, true, restarted(104, 1, 3), "young 9"),
            (110, false, restarted(104, 1, 3), "a Pod has lost its readiness"),
            (116, true, restarted(104, 1, 3), "young 4"),
            (120, true, restarted(104, 1, 3), "stable"),
        ];
        for (now, is_ready, status, expected) in steps {
            assert_eq!(word(watcher.look([&pod(false, is_ready, status)].into_iter(), at(now))), expected, "{now}");
        }
    }
}
