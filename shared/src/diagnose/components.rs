//! Decides whether a controller, scheduler or operator with work pending is down, or merely behind. No I/O.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Subject;
use super::explain;
use super::explanation::{Cause, Component, Explanation};
use super::facts::Facts;
use super::lease::{LeaseHistory, LeaseState};
use crate::model::json::Json;
use crate::model::reason::Reason;

const SYSTEM: &str = "kube-system";
/// How long a component may do none of its work before we guess that it is down, if no lease tells.
const SILENCE: Duration = Duration::from_secs(10);
/// The same for one that holds its lease. The garbage collector takes up to 30 s to notice a new kind.
const SILENCE_WITH_LEASE: Duration = Duration::from_secs(60);

/// A program of the control plane.
struct Part {
    /// The name of its lease, and the `component` label of its Pods.
    name: &'static str,
    title: &'static str,
    consequence: &'static str,
    down: Reason,
    restarting: Reason,
}

const CONTROLLER_MANAGER: Part = Part {
    name: "kube-controller-manager",
    title: "controller manager",
    consequence: "no Pods are created, no status is updated and the garbage collector deletes nothing",
    down: Reason::ControllerManagerDown,
    restarting: Reason::ControllerManagerRestarting,
};

const SCHEDULER: Part = Part {
    name: "kube-scheduler",
    title: "scheduler",
    consequence: "no Pod gets a node",
    down: Reason::SchedulerDown,
    restarting: Reason::SchedulerRestarting,
};

enum Health {
    Faulty(Cause),
    Running,
    /// With the words for why it cannot be checked.
    Unverifiable(&'static str),
    Unknown,
}

/// The work that was pending for a component in the last round.
#[derive(Clone)]
struct Backlog {
    tasks: HashSet<String>,
    /// When it was last seen to do any, or to be down.
    silent_since: Instant,
}

#[derive(Clone, Default)]
pub(super) struct Components {
    leases: HashMap<&'static str, LeaseHistory>,
    backlogs: HashMap<Component, Backlog>,
}

impl Components {
    /// Each subject's cause, if it has one.
    pub(super) fn causes(
        &mut self,
        subjects: &[Subject],
        explanations: Vec<Explanation>,
        facts: &Facts,
        moment: Instant,
    ) -> Vec<Option<Cause>> {
        let mut pending: HashMap<Component, (HashSet<String>, Duration)> = HashMap::new();
        for (subject, explanation) in subjects.iter().zip(&explanations) {
            if let Explanation::WaitsFor { by, task } = explanation {
                let (tasks, stalled) = pending.entry(by.clone()).or_insert((HashSet::new(), Duration::MAX));
                tasks.insert(task.clone());
                *stalled = subject.stalled.min(*stalled);
            }
        }
        let may_be_controllers =
            explanations.iter().any(|explanation| matches!(explanation, Explanation::UpToControllers))
                || pending.contains_key(&Component::Controllers)
                || pending.contains_key(&Component::GarbageCollector);
        let controllers = self.health(&CONTROLLER_MANAGER, may_be_controllers, facts, moment);
        let scheduler = self.health(&SCHEDULER, pending.contains_key(&Component::Scheduler), facts, moment);

        let mut earlier = std::mem::take(&mut self.backlogs);
        let mut faults: HashMap<Component, Cause> = HashMap::new();
        for (component, (tasks, stalled)) in pending {
            let health = match component {
                Component::Controllers | Component::GarbageCollector => &controllers,
                Component::Scheduler => &scheduler,
                Component::NamedScheduler(_) | Component::Operator(_) => &Health::Unverifiable(""),
            };
            let silent_since = match earlier.remove(&component) {
                _ if matches!(health, Health::Faulty(_)) => moment,
                Some(backlog) if backlog.tasks.is_subset(&tasks) => backlog.silent_since,
                Some(_) => moment,
                // A subject may have been stalled on something else before.
                None => moment.checked_sub(stalled.min(SILENCE / 2)).unwrap_or(moment),
            };
            faults.extend(fault_of(&component, health, moment - silent_since).map(|cause| (component.clone(), cause)));
            self.backlogs.insert(component, Backlog { tasks, silent_since });
        }

        let settle = |explanation: Explanation| match (explanation, &controllers) {
            (Explanation::Found(cause), _) => Some(cause),
            (Explanation::WaitsFor { by, .. }, _) => faults.get(&by).cloned(),
            (Explanation::UpToControllers, Health::Faulty(cause)) => Some(cause.clone()),
            _ => None,
        };
        explanations.into_iter().map(settle).collect()
    }

    /// The lease is read even if the part is not suspected, as it also tells the cluster's time.
    fn health(&mut self, part: &Part, is_suspected: bool, facts: &Facts, moment: Instant) -> Health {
        let Part { name, title, consequence, .. } = part;
        let lease = facts.get("Lease", SYSTEM, name);
        let history = self.leases.entry(name).or_default();
        let state = lease.objects().first().map(|lease| history.observe(lease, facts.now, moment));
        if !is_suspected {
            return Health::Unknown;
        }
        let pods = facts.list("Pod", SYSTEM, &format!("component={name}")).objects();
        let crashes: Vec<(&Value, Cause)> =
            pods.iter().filter_map(|pod| Some((pod, explain::crash_loop(pod, facts)?))).collect();
        let fault = |reason: Reason, state: &str, evidence: &str| {
            let message = format!("the cluster's {title} {state}: {evidence}\nUntil it is back, {consequence}.");
            let next = match pods {
                [] => format!("kubectl describe lease {name} -n {SYSTEM}"),
                _ => format!("kubectl logs -n {SYSTEM} -l component={name}"),
            };
            Cause::new(reason, message, next)
        };
        match (state, crashes.first()) {
            // A standby that crashes does no harm while another holds the lease.
            (_, Some((pod, crash)))
                if state.is_some_and(|lease| lease != LeaseState::Held) || crashes.len() == pods.len() =>
            {
                let evidence = format!("its Pod {} in {SYSTEM} is in a crash loop", pod.name());
                let Cause { why, .. } = fault(part.restarting.clone(), "keeps restarting", &evidence);
                Health::Faulty(Cause { why, is_hopeless: false, ..crash.clone() })
            }
            (Some(LeaseState::ChangingHands), _) => {
                Health::Faulty(fault(part.restarting.clone(), "keeps restarting", "its lease keeps changing hands"))
            }
            (Some(LeaseState::Expired), _) => {
                Health::Faulty(fault(part.down.clone(), "is not running", "its lease has expired"))
            }
            (Some(LeaseState::Held), _) => Health::Running,
            (None, _) if lease.is_hidden() => Health::Unverifiable("you may not read its lease"),
            (None, _) if lease.known().is_some() => Health::Unverifiable("it has no lease"),
            (None, _) => Health::Unverifiable("its lease cannot be read"),
        }
    }
}

fn fault_of(component: &Component, health: &Health, silence: Duration) -> Option<Cause> {
    let guess = |part: &Part| match health {
        Health::Unverifiable(obstacle) => {
            format!("the cluster's {} is probably down or overloaded ({obstacle}, which would tell)", part.title)
        }
        _ => format!("the cluster's {} is running, but is probably overloaded or stuck", part.title),
    };
    let next = "kubectl get componentstatuses";
    match health {
        Health::Faulty(cause) => return Some(cause.clone()),
        Health::Running if silence >= SILENCE_WITH_LEASE => {}
        Health::Unverifiable(_) if silence >= SILENCE => {}
        _ => return None,
    }
    Some(match component {
        Component::Controllers => {
            let message = format!("no controller has acted on the latest change; {}", guess(&CONTROLLER_MANAGER));
            Cause::new(Reason::ControllerNotActing, message, next)
        }
        Component::GarbageCollector => {
            let message = format!("the garbage collector is not deleting dependents; {}", guess(&CONTROLLER_MANAGER));
            Cause::new(Reason::GarbageCollectorNotActing, message, next)
        }
        Component::Scheduler => Cause::new(
            Reason::SchedulerNotActing,
            format!("no scheduler has looked at the Pods; {}", guess(&SCHEDULER)),
            next,
        ),
        Component::NamedScheduler(name) => Cause::new(
            Reason::SchedulerNotActing,
            format!("the Pods ask for the scheduler {name}, which has not looked at them; it is probably not running"),
            "kubectl get deployments -A",
        ),
        Component::Operator(resource) => Cause::new(
            Reason::OperatorNotActing,
            format!(
                "no operator has reported on the latest change; the one for {resource} is probably not installed or not running"
            ),
            "kubectl get deployments -A",
        ),
    })
}
