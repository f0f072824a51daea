//! Whether an object is ready, judged from the object alone. No I/O.

mod asked;
mod conventions;
mod health;
#[cfg(test)]
mod measurement;
mod pod_update;
pub mod stability;
#[cfg(test)]
mod tests;
mod workload;

use std::borrow::Cow;

use serde_json::Value;

use crate::model::catalog::{Resource, is_custom_group};
use crate::model::condition::Condition;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::object::{CRD_GROUP, CRD_KIND, ObjectId};
use crate::model::reason::Reason;

pub use self::health::{Definition, HealthRules, Rule};
pub use self::workload::{has_pods, held_by_pause, lacks_ready_pods, wants_pods};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Paused, suspended or waiting for a person. Enough for exit 0, but it completes no hook and succeeds nothing.
    Idle(Why),
    Pending(Why),
    /// It will not become ready without a change.
    Failed(Why),
    /// A custom resource on which nothing has reported. It may be one that never gets a status.
    NoStatus,
    /// A claim that is not bound, and that nothing has started to bind. Its class may be waiting for a consumer.
    Unclaimed,
}

impl Readiness {
    /// Whether there is nothing to wait for.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Ready | Self::Idle(_))
    }
}

/// What the user has said about readiness. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules<'a> {
    pub wait_for_address: bool,
    /// A Pod that is a hook must finish, not merely run.
    pub to_completion: bool,
    pub health: Option<&'a HealthRules>,
    /// `--for`, which wins over `ready-when`.
    pub conditions: &'a [Condition],
    pub marks: MarksOf<'a>,
}

/// Whose `ready-when` and `failed-when` count.
#[derive(Clone, Copy, Debug, Default)]
pub enum MarksOf<'a> {
    #[default]
    Nothing,
    Manifest(&'a Marks),
    LiveObject,
}

impl<'a> MarksOf<'a> {
    fn read(self, object: &Value) -> Cow<'a, Marks> {
        match self {
            Self::Nothing => Cow::default(),
            Self::Manifest(marks) => Cow::Borrowed(marks),
            Self::LiveObject => Cow::Owned(Marks::read_live(object)),
        }
    }
}

fn idle(message: impl Into<String>) -> Readiness {
    Readiness::Idle(Why::new(Reason::Idle, message))
}

fn pending(reason: Reason, message: impl Into<String>) -> Readiness {
    Readiness::Pending(Why::new(reason, message))
}

/// A condition's own words.
fn explain(condition: &Value) -> Why {
    let kind = condition.text("type");
    let status = condition["status"].as_str().map_or_else(|| condition["status"].to_string(), str::to_owned);
    let details = [condition.text("reason"), condition.text("message")].into_iter().filter(|text| !text.is_empty());
    let message = details.fold(format!("{kind} is {status}"), |message, detail| format!("{message}: {detail}"));
    let reason = condition["reason"].as_str().filter(|reason| !reason.is_empty()).unwrap_or("NotReady");
    Why::new(Reason::quoted(reason), message)
}

fn not_observed() -> Readiness {
    pending(Reason::NotObserved, "its controller has not acted on the latest change")
}

fn when_true(object: &Value, kind: &str) -> Readiness {
    match object.condition(kind) {
        Some(condition) if condition.text("status") == "True" => Readiness::Ready,
        Some(condition) => Readiness::Pending(explain(condition)),
        None => pending(Reason::NotReady, format!("it is not {kind} yet")),
    }
}

pub fn assess(id: &ObjectId, object: &Value, rules: Rules) -> Readiness {
    let own = by_kind(id, object, rules);
    asked::overrule(own, id, object, rules.conditions, &rules.marks.read(object))
}

/// Whether a health rule judges this object, in place of what we know of its kind.
pub fn has_rule(id: &ObjectId, object: &Value, rules: Rules) -> bool {
    health::find(id, object, rules.health).is_some()
}

/// The object that a ready one has handed its work to, and that must be ready too. An OLM Subscription is content once
/// it has made its ClusterServiceVersion, whether or not the operator then starts.
pub fn delegate(id: &ObjectId, object: &Value, rules: Rules) -> Option<(Resource, ObjectId)> {
    let is_ours_to_judge = rules.conditions.is_empty()
        && rules.marks.read(object).ready_when.is_none()
        && health::find(id, object, rules.health).is_some_and(health::Rule::is_shipped);
    (id.group_kind() == ("operators.coreos.com", "Subscription") && is_ours_to_judge).then(|| {
        let resource = Resource {
            group: id.group.clone(),
            version: "v1alpha1".into(),
            kind: "ClusterServiceVersion".into(),
            plural: "clusterserviceversions".into(),
            namespaced: true,
        };
        let delegate = resource.id(&id.namespace, object.text("status.installedCSV"));
        (resource, delegate)
    })
}

/// Whether a custom resource counts as ready only because its status says nothing that we know.
pub fn is_unreadable(id: &ObjectId, object: &Value, rules: Rules) -> bool {
    is_custom_group(&id.group)
        && rules.conditions.is_empty()
        && !has_rule(id, object, rules)
        && conventions::assess(object).is_none()
        && rules.marks.read(object).ready_when.is_none()
}

/// Whether an object that is ready owes that to its status.
pub fn goes_by_status(id: &ObjectId, object: &Value, rules: Rules) -> bool {
    let mut bare = object.as_object().cloned().unwrap_or_default();
    bare.remove("status");
    !is_unreadable(id, object, rules) && !assess(id, &bare.into(), rules).is_settled()
}

fn has_status(object: &Value) -> bool {
    object.entries("status").next().is_some()
}

fn by_kind(id: &ObjectId, object: &Value, rules: Rules) -> Readiness {
    // A Job's outcome stands while its TTL removes it.
    if object.is_terminating() && !id.is_job() {
        return pending(Reason::Terminating, "it is being deleted");
    }
    if let Some(rule) = health::find(id, object, rules.health) {
        return rule.assess(id, object);
    }
    match id.group_kind() {
        ("apps", "Deployment") => workload::deployment(object),
        ("apps", "StatefulSet") => workload::stateful_set(object),
        ("apps", "DaemonSet") => workload::daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workload::replica_set(object),
        ("batch", "Job") => workload::job(object),
        ("", "Pod") => workload::pod(object, rules.to_completion),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Node") => when_true(object, "Ready"),
        ("", "Service") if rules.wait_for_address && object.text("spec.type") == "LoadBalancer" => address(object),
        ("networking.k8s.io", "Ingress") if rules.wait_for_address => address(object),
        ("apiregistration.k8s.io", "APIService") => when_true(object, "Available"),
        (CRD_GROUP, CRD_KIND) => match object.condition_with("NamesAccepted", "False") {
            Some(clash) => Readiness::Failed(explain(clash)),
            None => when_true(object, "Established"),
        },
        (group, _) if is_custom_group(group) => conventions::assess(object).unwrap_or(Readiness::Ready),
        _ => Readiness::Ready,
    }
}

fn claim(claim: &Value) -> Readiness {
    let is_provisioning = ["selected-node", "storage-provisioner"]
        .iter()
        .any(|key| claim.annotation(&format!("volume.kubernetes.io/{key}")).is_some());
    match claim.text("status.phase") {
        "Bound" => Readiness::Ready,
        "Lost" => Readiness::Failed(Why::new(Reason::ClaimLost, "its volume no longer exists")),
        _ if is_provisioning || !claim.text("spec.volumeName").is_empty() => Readiness::Pending(unbound()),
        _ => Readiness::Unclaimed,
    }
}

pub fn unbound() -> Why {
    Why::new(Reason::Unbound, "it is not bound to a volume")
}

fn address(object: &Value) -> Readiness {
    if object.items("status.loadBalancer.ingress").is_empty() {
        pending(Reason::NoAddress, "it has no address yet")
    } else {
        Readiness::Ready
    }
}

pub fn has_ready_endpoint(slice: &Value) -> bool {
    slice.items("endpoints").iter().any(|endpoint| endpoint.at("conditions.ready").as_bool().unwrap_or(true))
}

/// Whether a CRD lets objects of this version have a status.
pub fn defines_status(crd: &Value, version: &str) -> bool {
    let mut versions = crd.items("spec.versions").iter().filter(|entry| entry.text("name") == version);
    versions.any(|entry| entry.has("subresources.status") || entry.has("schema.openAPIV3Schema.properties.status"))
}
