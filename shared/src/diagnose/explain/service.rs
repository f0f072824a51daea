//! From a Service without endpoints to the Pods that should be behind it.

use std::rc::Rc;

use serde_json::Value;

use super::{pod, workload};
use crate::diagnose::explanation::{Cause, Explanation};
use crate::diagnose::facts::{Answer, Facts};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::selector::Selector;
use crate::model::workload::{has_finished, template};

pub(super) fn without_endpoints(service: &Value, backends: &[(ObjectId, Rc<Value>)], facts: &Facts) -> Explanation {
    let selector = Selector::from_labels(service.at("spec.selector"));
    let is_selected = |(id, live): &&(ObjectId, Rc<Value>)| {
        template(id, live).is_some_and(|pod_template| selector.matches(pod_template.at("metadata.labels")))
    };
    let unready = facts.explanations.once(format!("backends {:p} {selector}", backends.as_ptr()), || {
        workload::explain_unready(backends.iter().filter(is_selected), facts)
    });
    unready.unwrap_or_else(|| by_its_pods(service, facts.children("Pod", service.namespace()), facts))
}

/// The Service behind a webhook or an APIService.
pub(super) fn named(namespace: &str, name: &str, facts: &Facts) -> Explanation {
    match facts.get("Service", namespace, name).known() {
        Some([]) => {
            let message = format!("the Service {name} does not exist in namespace {namespace}");
            Cause::new(Reason::ServiceNotFound, message, format!("kubectl get services -n {namespace}")).into()
        }
        Some([service]) if service.has("spec.selector") => {
            let selector = Selector::from_labels(service.at("spec.selector"));
            let pods = facts.list("Pod", namespace, &selector.to_string());
            let is_coming = |deployment: &Value| {
                deployment.number("spec.replicas") > 0
                    && selector.matches(deployment.at("spec.template.metadata.labels"))
            };
            // Its Pods may not have been created yet.
            let to_come = facts.explanations.once(format!("to come {namespace} {selector}"), || {
                let is_due = pods.objects().is_empty()
                    && facts.list("Deployment", namespace, "").objects().iter().any(is_coming);
                is_due.then_some(Explanation::UpToControllers)
            });
            to_come.unwrap_or_else(|| by_its_pods(service, pods, facts))
        }
        _ => Explanation::Clear,
    }
}

fn by_its_pods(service: &Value, pods: &Answer, facts: &Facts) -> Explanation {
    if pods.known().is_none() {
        return Explanation::UpToControllers;
    }
    let (labels, namespace) = (service.at("spec.selector"), service.namespace());
    let selector = Selector::from_labels(labels);
    let of_pods = facts.explanations.once(format!("pods {pods:p} {selector}"), || {
        let selected = pods.indexed().labelled(labels);
        let running: Vec<&Value> = selected.filter(|pod| !pod.is_terminating() && !has_finished(pod)).collect();
        if running.iter().any(|pod| pod::is_ready(pod)) {
            return Some(Explanation::UpToControllers);
        }
        (!running.is_empty()).then(|| Explanation::best(running.iter().rev().map(|pod| pod::explain(pod, facts))))
    });
    of_pods.unwrap_or_else(|| {
        let name = service.name();
        let message = format!("the selector {selector} of the Service {name} matches no Pod in namespace {namespace}");
        let next = format!("kubectl get pods -n {namespace} --show-labels");
        Cause::new(Reason::SelectorMatchesNoPod, message, next).into()
    })
}
