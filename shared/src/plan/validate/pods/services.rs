//! Whether a Service that has endpoints would be left to select nothing.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use super::outlook::{Outlook, Prospect};
use super::{Surroundings, Verdict};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::selector::Selector;
use crate::model::workload::{has_finished, is_controllers_label};

/// A Service whose selector may find nothing after the run.
pub(super) struct Suspect<'a> {
    service: ObjectId,
    before: Selector,
    after: Selector,
    /// The object whose change does it.
    culprit: &'a Prospect,
}

fn selector(service: &Value) -> Option<Selector> {
    let has_one = service.entries("spec.selector").next().is_some() && service.text("spec.type") != "ExternalName";
    has_one.then(|| Selector::from_labels(service.at("spec.selector")))
}

fn selects(selector: &Selector, pod: Option<&Value>) -> bool {
    pod.is_some_and(|pod| selector.matches(pod.at("metadata.labels")))
}

/// Whether a workload's Pods will lack a label that they have now.
fn loses_a_label(workload: &Prospect) -> bool {
    let keeps_all = |old: &Value| selects(&Selector::from_labels(old.at("metadata.labels")), workload.new_template());
    workload.is_written && !workload.item.is_hook() && workload.old_template().is_some_and(|old| !keeps_all(old))
}

/// The labels of the Pod that will stand in a live one's place. What others have added to this one, they will add again.
fn successor_labels(workload: &Prospect, pod: &Value) -> Option<Value> {
    let (old, new) = workload
        .old_template()
        .zip(workload.new_template())
        .filter(|_| workload.after.iter().all(|after| after.at("spec.replicas") != 0))?;
    let added = pod.entries("metadata.labels").filter(|(key, _)| old.label(key).is_none());
    Some(added.chain(new.entries("metadata.labels")).map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// `service` is the live one.
pub(super) fn suspect<'a>(outlook: &'a Outlook, id: &ObjectId, service: &Value) -> Option<Suspect<'a>> {
    let (own, before) = (outlook.get(id), selector(service)?);
    let after = own.map_or(Some(before.clone()), |own| selector(own.after.as_ref()?))?;
    let neighbours =
        || outlook.all.iter().filter(|other| other.id().namespace == id.namespace && !other.item.is_hook());
    let culprit = match own {
        Some(own) if before != after => own,
        _ => neighbours().find(|workload| loses_a_label(workload) && selects(&before, workload.old_template()))?,
    };
    let mut wanted = own.and_then(|own| own.after.as_deref()).unwrap_or(service).at("spec.selector").clone();
    wanted.as_object_mut().into_iter().for_each(|labels| labels.retain(|key, _| !is_controllers_label(key)));
    let has_replicas =
        |workload: &&Prospect| workload.after.as_ref().is_some_and(|after| after.at("spec.replicas") != 0);
    let is_served = neighbours()
        .filter(has_replicas)
        .any(|workload| selects(&Selector::from_labels(&wanted), workload.new_template()));
    (!is_served).then(|| Suspect { service: id.clone(), before, after, culprit })
}

impl Suspect<'_> {
    /// `pods` are those of its namespace.
    pub fn judge(&self, outlook: &Outlook, pods: &[Rc<Value>]) -> Option<(ObjectId, Verdict)> {
        let running = || pods.iter().filter(|pod| !pod.is_terminating() && !has_finished(pod));
        let neighbours = || outlook.in_namespace(&self.service.namespace);
        let has_endpoints =
            running().any(|pod| pod.condition_with("Ready", "True").is_some() && selects(&self.before, Some(pod)));
        let will_match = |pod: &Value| match neighbours().find(|workload| workload.has_made(pod)) {
            Some(workload) => successor_labels(workload, pod).is_some_and(|labels| self.after.matches(&labels)),
            None => selects(&self.after, Some(pod)),
        };
        if !has_endpoints || running().any(|pod| will_match(pod)) {
            return None;
        }

        let spec = |state: &Option<Rc<Value>>| state.as_ref().map(|object| object["spec"].clone());
        let makes_pods = |other: &&Prospect| {
            other.is_written
                && other.item.resource.is_custom()
                && other.after.is_some()
                && spec(&other.before) != spec(&other.after)
        };
        let maker = neighbours()
            .find(makes_pods)
            .map(|other| other.id().short())
            .or(outlook.has_unknown_stage.then(|| "another stage".into()));
        let doubt = match self.culprit.after {
            None => Some("that is because its workload is pruned".to_owned()),
            Some(_) => {
                maker.map(|maker| format!("{maker} may yet bring such Pods")).or_else(|| self.culprit.why_harmless())
            }
        };
        let subject = if *self.culprit.id() == self.service { "it".into() } else { self.service.short() };
        let message = format!("{subject} has endpoints now, and would have none: no Pod would match {}", self.after);
        let advice = "Correct the selector or the Pods' labels. If that is meant, run again with --preflight never.";
        Some((
            self.culprit.id().clone(),
            Verdict::unless(doubt, Failure::new(Reason::SelectorMatchesNoPod, message).advise(advice)),
        ))
    }
}

pub(super) async fn judge(around: &Surroundings<'_>, outlook: &Outlook) -> Vec<(ObjectId, Verdict)> {
    let is_service = |prospect: &&Prospect| prospect.id().group_kind() == ("", "Service");
    let relabelled = BTreeSet::from_iter(
        outlook.all.iter().filter(|workload| loses_a_label(workload)).map(|workload| &workload.id().namespace),
    );
    let is_at_risk = |service: &&Prospect| service.is_written || relabelled.contains(&service.id().namespace);
    let own = outlook.all.iter().filter(is_service).filter(is_at_risk);
    let mut suspects =
        Vec::from_iter(own.filter_map(|service| suspect(outlook, service.id(), service.before.as_ref()?)));

    // A workload may be selected by a Service that comes from elsewhere.
    let others = join_all(relabelled.iter().map(|namespace| around.all("Service", namespace))).await;
    for live in others.into_iter().flatten().flatten() {
        let id = ObjectId::new("", "Service", live.namespace(), live.name());
        suspects.extend(suspect(outlook, &id, &live).filter(|_| outlook.get(&id).is_none()));
    }
    let verdicts = suspects
        .iter()
        .map(async |suspect| suspect.judge(outlook, &around.all("Pod", &suspect.service.namespace).await?));
    join_all(verdicts).await.into_iter().flatten().collect()
}
