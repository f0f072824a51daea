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
use crate::model::workload::has_finished;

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
    let is_served = neighbours().any(|workload| selects(&after, workload.new_template()));
    (!is_served).then(|| Suspect { service: id.clone(), before, after, culprit })
}

impl Suspect<'_> {
    /// `pods` are those of its namespace.
    pub fn judge(&self, outlook: &Outlook, pods: &[Rc<Value>]) -> Option<(ObjectId, Verdict)> {
        let running = || pods.iter().filter(|pod| !pod.is_terminating() && !has_finished(pod));
        let neighbours = || outlook.in_namespace(&self.service.namespace);
        let has_endpoints =
            running().any(|pod| pod.condition_with("Ready", "True").is_some() && selects(&self.before, Some(pod)));
        let stays = |pod: &Value| {
            !neighbours()
                .any(|workload| (workload.after.is_none() || workload.has_new_pods()) && workload.has_made(pod))
        };
        if !has_endpoints || running().any(|pod| selects(&self.after, Some(pod)) && stays(pod)) {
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
