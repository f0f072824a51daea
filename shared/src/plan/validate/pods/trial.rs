//! One Pod of each new template as a dry run, so that Pod Security, LimitRanges, quotas and webhooks judge it.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;

use super::outlook::{Outlook, Prospect};
use super::{Reach, Surroundings, Verdict, sample};
use crate::cluster::Request;
use crate::model::api_error::{ApiError, refuses_every_such_pod};
use crate::model::catalog::built_in;
use crate::model::failure::Failure;
use crate::model::json::{self, Json};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::workload::{has_finished, serves};
use crate::rules::cure::{self, Admission, Pending};
use crate::write::replacement::fits_quota_without;

/// Admission looks these up before it judges anything else, and the run may be about to create them.
const LOOKED_UP: [&str; 4] = ["serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName"];

/// The workloads whose Pod the server has not accepted.
pub(super) async fn ask(around: &Surroundings<'_>, outlook: &Outlook) -> Vec<(ObjectId, ApiError)> {
    let has_namespace = |workload: &&Prospect| {
        outlook
            .get(&ObjectId::of_namespace(&workload.id().namespace))
            .is_none_or(|namespace| namespace.before.is_some())
    };
    // A Pod of the input is a dry run of its own, unless that has to wait for its turn.
    let is_open =
        |workload: &&Prospect| around.reach == Reach::Server && (!workload.id().is_pod() || workload.is_provisional);
    let trials = outlook.with_new_pods().filter(is_open).filter(has_namespace).map(async |workload| {
        let pod = sample::pod(workload.id(), workload.after.as_ref()?)?;
        let answer = around.in_time(try_out(around, pod)).await;
        let error = answer.unwrap_or_else(|| Err(ApiError::unexpected("the server has not answered in time"))).err()?;
        Some((workload.id().clone(), error))
    });
    join_all(trials).await.into_iter().flatten().collect()
}

async fn try_out(around: &Surroundings<'_>, mut pod: Value) -> Result<(), ApiError> {
    let send = async |pod: &Value| {
        let resource = built_in("Pod");
        let request = Request::create(&resource, &resource.id(pod.namespace(), pod.name()), pod, "kubectl-lifecycle");
        match around.session.api.send(&request.dry_run().unannounced().patience(Some(Duration::ZERO))).await {
            Err(error) if !error.is_already_there() => Err(error),
            _ => Ok(()),
        }
    };
    let mut has_its_class = true;
    loop {
        let Err(error) = send(&pod).await else { return Ok(()) };
        let is_missed =
            |field: &&str| pod["spec"][field].as_str().is_some_and(|name| error.misses(name)) && !error.is_denial();
        // Which quotas count depends on the classes.
        let Some(field) = LOOKED_UP.into_iter().find(is_missed) else {
            return if has_its_class || error.quota_excess().is_none() { Err(error) } else { Ok(()) };
        };
        let name = json::remove(&mut pod, "spec", field);
        has_its_class &= field.starts_with("serviceAccount");
        if field == "serviceAccountName" && pod["spec"].get("serviceAccount") == name.as_ref() {
            json::remove(&mut pod, "spec", "serviceAccount");
        }
    }
}

pub(super) async fn judge(
    around: &Surroundings<'_>,
    outlook: &Outlook,
    id: &ObjectId,
    error: &ApiError,
) -> Option<Verdict> {
    let workload = outlook.get(id).filter(|workload| workload.has_new_pods())?;
    let gist = error.gist();
    if error.lacks_permission() {
        return Some(Verdict::Unjudged("you may not create Pods".into()));
    }
    if error.is_denial() {
        return Some(Verdict::Warn(format!("a policy denies us such a Pod, and may deny its controller too: {gist}")));
    }
    if error.quota_excess().is_some() {
        let pods = around.all("Pod", &id.namespace).await;
        return over_quota(outlook, workload, error, pods.as_deref());
    }
    if refuses_every_such_pod(&error.message) {
        let is_about_security = error.violates_pod_security();
        let is_changed = is_about_security && are_pods_amended(around, workload).await;
        let amended = is_changed.then(|| "the cluster may amend its controller's Pods so that they pass".to_owned());
        let doubt = workload.why_harmless().or_else(|| cure_in_run(outlook, workload, error)).or(amended);
        let reason = if is_about_security { Reason::PodSecurityViolation } else { Reason::FailedCreate };
        return Some(Verdict::unless(doubt, Failure::new(reason, format!("its Pods would be refused: {gist}"))));
    }
    Some(match error.is_invalid() {
        true => Verdict::Warn(format!("the server refuses us such a Pod: {gist}")),
        false => Verdict::Unjudged(format!("the server cannot judge them now: {gist}")),
    })
}

/// Whether something sets the security context of a controller's Pods. OpenShift does, and goes by who creates them.
async fn are_pods_amended(around: &Surroundings<'_>, workload: &Prospect) -> bool {
    let contexts = |pod: &Value, count: usize| {
        let containers = pod.items("spec.containers").iter().take(count).map(|container| &container["securityContext"]);
        let all = containers.chain([pod.at("spec.securityContext")]);
        Vec::from_iter(all.map(|context| context.as_object().cloned().unwrap_or_default()))
    };
    let constraints =
        around.in_time(around.session.api.resource("security.openshift.io", "SecurityContextConstraints"));
    let (constraints, pods) = tokio::join!(constraints, around.all("Pod", &workload.id().namespace));
    let is_amended = |pod: &Value| {
        workload.old_template().is_some_and(|template| {
            let count = template.items("spec.containers").len();
            workload.has_made(pod) && contexts(pod, count) != contexts(template, count)
        })
    };
    matches!(constraints, Some(Ok(Some(_)))) || pods.is_some_and(|pods| pods.iter().any(|pod| is_amended(pod)))
}

/// The step of the run that may change the terms on which Pods are admitted.
fn cure_in_run(outlook: &Outlook, workload: &Prospect, error: &ApiError) -> Option<String> {
    let levels = |namespace: &Option<Rc<Value>>| {
        let labels = namespace.iter().flat_map(|namespace| namespace.entries("metadata.labels"));
        Vec::from_iter(
            labels.filter(|(key, _)| key.starts_with("pod-security.")).map(|(key, value)| (key.clone(), value.clone())),
        )
    };
    let may_cure = |other: &&Prospect| match other.id().is_namespace() {
        true => other.id().name == workload.id().namespace && levels(&other.before) != levels(&other.after),
        // Who has room is judged by the quota's own rule, so here it counts only who sets the terms.
        false => cure::could_cure(
            &Pending { item: &other.item, exists: false, is_earlier: true },
            &workload.item,
            Some(error),
            &Admission::default(),
        ),
    };
    let curer = outlook.all.iter().filter(|other| other.is_written && other.id() != workload.id()).find(may_cure)?;
    Some(format!("{} may change that", curer.id().short()))
}

/// `pods` are those of the namespace, if they can be read.
pub(super) fn over_quota(
    outlook: &Outlook,
    workload: &Prospect,
    error: &ApiError,
    pods: Option<&[Rc<Value>]>,
) -> Option<Verdict> {
    let (id, excess) = (workload.id(), error.quota_excess()?);
    let failure = |what: &str| Failure::new(Reason::QuotaExceeded, format!("{what}: {}", error.gist()));
    let doubt = workload.why_harmless().or_else(|| cure_in_run(outlook, workload, error));
    if excess.requested.iter().any(|(name, amount)| excess.limited.get(name).is_some_and(|limit| amount > limit)) {
        return Some(Verdict::unless(doubt, failure("one of its Pods needs more than the whole quota")));
    }
    let surges = |workload: &Prospect| match (&workload.before, &workload.after) {
        (Some(before), Some(after)) => !workload.is_replaced && sample::must_surge(workload.id(), before, after),
        _ => false,
    };
    if !surges(workload) {
        let own = Vec::from_iter(workload.before.as_deref().or(workload.is_replaced.then_some(&workload.item.body)));
        let fits = fits_quota_without(error, &ObjectId::new("", "Pod", &id.namespace, ""), &own);
        return (!fits)
            .then(|| Verdict::Warn(failure("the quota has no room for its Pods as things stand").why.message));
    }
    // What is deleted or scaled down gives room back, and so may a rollout that stops its old Pods first.
    let may_shrink = |other: &&Prospect| {
        let loses_replicas = other
            .before
            .as_ref()
            .zip(other.after.as_ref())
            .is_none_or(|(before, after)| sample::replicas(after) < sample::replicas(before));
        other.is_written
            && other.before.is_some()
            && (other.item.resource.is_custom()
                || (other.old_template().is_some() && (loses_replicas || (other.has_new_pods() && !surges(other)))))
    };
    let shrinking = outlook
        .in_namespace(&id.namespace)
        .find(may_shrink)
        .map(|other| format!("{} may give room back", other.id().short()));
    let is_passing =
        |pod: &Value| !has_finished(pod) && (pod.is_terminating() || !serves(&ObjectId::new("", "Pod", "", ""), pod));
    let ending = pods
        .is_none_or(|pods| pods.iter().any(|pod| is_passing(pod)))
        .then(|| "Pods that end may give room back".to_owned());
    let refusal =
        failure("its rollout must start a new Pod before it stops an old one, and the quota has no room for that");
    let advice = "Raise the quota, or set spec.strategy.rollingUpdate.maxUnavailable to 1.";
    Some(Verdict::unless(doubt.or(shrinking).or(ending), refusal.advise(advice)))
}
