//! Whether the new content of a replaced immutable ConfigMap or Secret would reach the Pods. A kubelet does not watch
//! such an object, and gives its old copy to new Pods for as long as any Pod on its node refers to the name.

use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use super::outlook::{Outlook, Prospect};
use super::{Surroundings, Verdict};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::marks::VERSIONED;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::text::first_few;
use crate::model::workload::{has_finished, pod_references, serves};
use crate::source::config::is_config;

fn is_swapped(source: &Prospect) -> bool {
    let Some((before, after)) = source.before.as_ref().zip(source.after.as_ref()) else { return false };
    let differs = ["data", "binaryData"].iter().any(|field| !before.entries(field).eq(after.entries(field)));
    is_config(source.id()) && source.is_replaced && before.flag("immutable") && differs
}

/// Whether all of a workload's Pods are gone before its first new one starts.
fn stops_first(workload: &Prospect) -> bool {
    let is_recreating = workload.after.as_ref().is_some_and(|after| after.text("spec.strategy.type") == "Recreate");
    workload.is_replaced || (workload.has_new_pods() && is_recreating)
}

/// `pods` are those of the namespace, if they can be read.
pub(super) fn judge_one(outlook: &Outlook, source: &Prospect, pods: Option<&[Rc<Value>]>) -> Option<Verdict> {
    let id = source.id();
    let refers = |pod: &Value| pod_references(&pod["spec"], &id.namespace).contains(id);
    let workloads =
        || outlook.in_namespace(&id.namespace).filter(|workload| workload.old_template().is_some_and(refers));
    let users: Vec<_> = match pods {
        Some(pods) => {
            let running = pods.iter().filter(|pod| !has_finished(pod) && refers(pod));
            running
                .map(|pod| (format!("pod/{}", pod.name()), workloads().find(|workload| workload.has_made(pod))))
                .collect()
        }
        None => workloads()
            .filter(|workload| serves(workload.id(), &workload.item.body))
            .map(|workload| (workload.id().short(), Some(workload)))
            .collect(),
    };
    // Two workloads that restart side by side keep the old copy alive for each other.
    let only = users
        .first()?
        .1
        .filter(|first| users.iter().all(|(_, workload)| workload.is_some_and(|workload| workload.id() == first.id())));
    if only.is_some_and(stops_first) {
        return None;
    }
    let names = first_few(users.iter().map(|(name, _)| name), 3);
    let message =
        format!("it is immutable and in use by {names}, so a node would go on giving the old content to new Pods too");
    let advice =
        format!("Nothing was deleted. Give each content a name of its own, as the annotation {VERSIONED}: \"\" does.");
    Some(Verdict::Refuse(Failure::new(Reason::Immutable, message).advise(advice)))
}

pub(super) async fn judge(around: &Surroundings<'_>, outlook: &Outlook) -> Vec<(ObjectId, Verdict)> {
    let verdicts = outlook.all.iter().filter(|source| is_swapped(source)).map(async |source| {
        let pods = around.all("Pod", &source.id().namespace).await;
        Some((source.id().clone(), judge_one(outlook, source, pods.as_deref())?))
    });
    join_all(verdicts).await.into_iter().flatten().collect()
}
