//! After a rollback, no Pod goes on with the configuration that was taken back.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::marks::CONFIG_DIGEST;
use crate::model::selector::Selector;
use crate::plan::facts::Facts;
use crate::plan::{Action, Plan};
use crate::rules::fields;
use crate::source::config::{Transition, is_config, is_read_by};

/// When the content of a live ConfigMap or Secret was last written.
fn written_at(live: &Value) -> Option<jiff::Timestamp> {
    let writers =
        ["data", "binaryData"].iter().flat_map(|field| fields::managers_of(live, std::slice::from_ref(field)));
    writers.filter_map(|entry| entry.time("time")).max()
}

/// Restarts the workloads that would not roll, although they have Pods that started with other configuration.
pub fn add(plan: &mut Plan, facts: &Facts) {
    let mut sources = Vec::new();
    for steps in plan.steps_mut() {
        for (item, entry) in steps.entries().filter(|(item, _)| is_config(&item.id)) {
            let source =
                entry.forecast.after.clone().and_then(|after| Transition::of(item, entry.before.clone(), after));
            sources.extend(source.zip(entry.before.as_deref().and_then(written_at)));
        }
        for (item, entry) in steps.items.iter().zip(&mut steps.entries) {
            let can_roll = matches!(item.id.group_kind(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"));
            let Some(live) = entry.before.clone().filter(|_| can_roll && item.marks.restart_on_change != Some(false))
            else {
                continue;
            };
            let rolls = entry
                .forecast
                .after
                .as_ref()
                .is_some_and(|after| after.at("spec.template") != live.at("spec.template"));
            let selector = Selector::from_labels(live.at("spec.selector"));
            let has_pod_since = |moment: jiff::Timestamp| {
                let mut pods = facts
                    .pods
                    .iter()
                    .filter(|pod| pod.namespace() == item.id.namespace && selector.matches(pod.at("metadata.labels")));
                // One that has asked for it rolls in any case.
                live.at("spec.template").annotation(CONFIG_DIGEST).is_some()
                    || pods.any(|pod| pod.time("metadata.creationTimestamp") >= Some(moment))
            };
            let is_stale = sources
                .iter()
                .any(|(source, moment)| is_read_by(source, &item.id, &item.body) && has_pod_since(*moment));
            if is_stale && !rolls && matches!(entry.action, Action::Leave | Action::Update) {
                entry.restarts = true;
                entry.action = Action::Update;
            }
        }
    }
}
