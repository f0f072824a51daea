//! Objects and dependents that linger. What holds one in plain sight, such as a finalizer, the wait says itself.

use std::collections::HashSet;

use serde_json::Value;

use super::pod;
use crate::diagnose::Subject;
use crate::diagnose::explanation::{Component, Explanation};
use crate::diagnose::facts::Facts;
use crate::model::json::Json;
use crate::model::reason::Reason;

/// Finalizers that the controller manager removes.
const BUILT_IN_FINALIZERS: [&str; 5] = [
    "foregroundDeletion",
    "orphan",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "batch.kubernetes.io/job-tracking",
];

pub(super) fn explain(subject: &Subject, facts: &Facts) -> Explanation {
    let own = subject.live.iter().map(|live| (&subject.id, &**live));
    let all: Vec<_> = own.chain(subject.dependents.iter().map(|(id, object)| (id, &**object))).collect();
    let has = |object: &Value, wanted: &[&str]| object.texts("metadata.finalizers").any(|name| wanted.contains(&name));
    let keepers: HashSet<&str> =
        all.iter().filter(|(_, it)| !has(it, &["foregroundDeletion"])).map(|(_, it)| it.uid()).collect();
    let is_garbage = |object: &Value| {
        !object.is_terminating() && !object.owners().iter().any(|owner| keepers.contains(owner.text("uid")))
    };
    if let Some((_, garbage)) = subject.dependents.iter().find(|(_, object)| is_garbage(object)) {
        return Explanation::waits_for(Component::GarbageCollector, garbage.uid());
    }
    Explanation::best(all.iter().filter(|(_, object)| object.is_terminating()).map(|(id, object)| {
        let is_stopping = id.is_pod() && object.number("metadata.deletionGracePeriodSeconds") > 0;
        if is_stopping {
            // Of a dependent, only the metadata is at hand.
            let listed = || {
                facts.children("Pod", &id.namespace).indexed().named(&id.name).filter(|pod| pod.uid() == object.uid())
            };
            object.has("spec").then_some(*object).or_else(listed).and_then(|pod| pod::on_its_node(pod, facts)).into()
        } else if id.is_namespace() || (has(object, &BUILT_IN_FINALIZERS) && subject.why.reason != Reason::InUse) {
            Explanation::UpToControllers
        } else {
            Explanation::Clear
        }
    }))
}
