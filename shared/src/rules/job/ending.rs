//! How a Job has ended, from its status and from all that has been seen of its Pods.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::json::Json;
use crate::model::workload::{container_statuses, has_finished};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Exited {
        container: String,
        code: i32,
        is_out_of_memory: bool,
    },
    /// The Job's own `activeDeadlineSeconds` are over.
    OutOfTime,
    /// No exit code tells of it.
    NotRun(String),
}

pub fn has_ended(job: &Value) -> bool {
    ["Complete", "Failed"].iter().any(|end| job.condition_with(end, "True").is_some())
}

/// It remembers what the controller may delete before it gives its verdict.
pub struct Referee {
    container: String,
    /// The latest failure, with its time and whether it is that of the run's own container.
    failure: Option<(Option<jiff::Timestamp>, bool, Ending)>,
    /// The Pods that were told to stop while the container ran. It may exit with 0 although its work is not done.
    cut_short: HashSet<String>,
    finished: HashSet<String>,
}

fn status_of<'a>(pod: &'a Value, name: &str) -> &'a Value {
    container_statuses(pod).find(|status| status.text("name") == name).unwrap_or(&Value::Null)
}

impl Referee {
    pub fn new(container: &str) -> Self {
        Self { container: container.into(), failure: None, cut_short: HashSet::new(), finished: HashSet::new() }
    }

    pub fn is_running(&self, pod: &Value) -> bool {
        status_of(pod, &self.container).has("state.running")
    }

    /// `job` is `None` once it is gone.
    pub fn look(&mut self, job: Option<&Value>, pods: &[&Value]) -> Option<Ending> {
        let Some(job) = job.filter(|job| !job.is_terminating() || has_ended(job)) else {
            return Some(Ending::NotRun("someone has deleted the Job".into()));
        };
        pods.iter().for_each(|pod| self.note(job, pod));
        let is_single = job.number("spec.completions") <= 1 && job.number("spec.parallelism") <= 1;
        let stopped = || Ending::NotRun("its Pod was evicted or deleted while it ran".into());
        if job.condition_with("Complete", "True").is_some() {
            let is_doubtful = is_single && !self.cut_short.is_empty() && self.finished.is_subset(&self.cut_short);
            return Some(if is_doubtful && job.number("status.failed") == 0 { stopped() } else { Ending::Succeeded });
        }

        let failure = self.failure.as_ref().map(|(.., failure)| failure.clone());
        if let Some(failed) = job.condition_with("Failed", "True") {
            return match failure {
                _ if failed.text("reason") == "DeadlineExceeded" => Some(Ending::OutOfTime),
                // The Job's status can arrive before its Pod's.
                None if pods
                    .iter()
                    .any(|pod| !has_finished(pod) && (self.is_running(pod) || !pod.is_terminating())) =>
                {
                    None
                }
                None if !self.cut_short.is_empty() => Some(stopped()),
                None => Some(Ending::NotRun(format!("the Job has failed: {}", failed.text("message")))),
                failure => failure,
            };
        }

        // A container that a webhook has added may never end, and then neither does the Job.
        let own = job.items("spec.template.spec.containers");
        let ends = |pod: &'_ Value| {
            Vec::from_iter(
                own.iter().map(|container| status_of(pod, container.text("name")).at("state.terminated").clone()),
            )
        };
        let pod = pods.iter().find(|pod| {
            is_single && !has_finished(pod) && !pod.is_terminating() && pod.items("spec.containers").len() > own.len()
        })?;
        match ends(pod) {
            ends if ends.iter().any(Value::is_null) => None,
            ends if ends.iter().all(|end| end.number("exitCode") == 0) => Some(Ending::Succeeded),
            _ => failure.filter(|_| pod.text("spec.restartPolicy") == "Never"),
        }
    }

    fn note(&mut self, job: &Value, pod: &Value) {
        let is_going = pod.is_terminating() || pod.condition_with("DisruptionTarget", "True").is_some();
        if is_going && !self.finished.contains(pod.uid()) {
            self.cut_short.insert(pod.uid().into());
        }
        if status_of(pod, &self.container).at("state.terminated.exitCode") == 0 {
            self.finished.insert(pod.uid().into());
        }
        let template = job.at("spec.template.spec");
        let inits = template
            .items("initContainers")
            .iter()
            .filter(|init| init.text("restartPolicy") != "Always")
            .map(|init| (init, true));
        for (container, is_init) in inits.chain(template.items("containers").iter().map(|container| (container, false)))
        {
            let (name, status) = (container.text("name"), status_of(pod, container.text("name")));
            let ends = ["state.terminated", "lastState.terminated"].map(|path| status.at(path));
            let Some(end) = ends
                .into_iter()
                .find(|end| end.number("exitCode") != 0 && end.text("reason") != "ContainerStatusUnknown")
            else {
                continue;
            };
            let code = i32::try_from(end.number("exitCode")).unwrap_or(1);
            let ending = match end.text("reason") {
                "StartError" | "ContainerCannotRun" => {
                    Ending::NotRun(format!("container {name} cannot start: {}", end.text("message")))
                }
                _ if is_init => Ending::NotRun(format!("init container {name} has ended with exit code {code}")),
                reason => Ending::Exited { container: name.into(), code, is_out_of_memory: reason == "OOMKilled" },
            };
            let (time, is_own) = (end.time("finishedAt"), name == self.container);
            if self.failure.as_ref().is_none_or(|(known, was_own, _)| (is_own, time) >= (*was_own, *known)) {
                self.failure = Some((time, is_own, ending));
            }
        }
    }
}
