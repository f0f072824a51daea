//! After a rollback, no Pod goes on with the configuration that was taken back.

use std::collections::HashSet;

use serde_json::Value;

use super::{Fatal, decided};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::CONFIG_DIGEST;
use crate::model::selector::Selector;
use crate::plan::facts::Facts;
use crate::plan::{Action, Entry, Plan, Proof, Steps};
use crate::rules::{cure, fields};
use crate::source::config::{Transition, is_config, is_read_by};

/// When the content of a live ConfigMap or Secret was last written.
fn written_at(live: &Value) -> Option<jiff::Timestamp> {
    let writers =
        ["data", "binaryData"].iter().flat_map(|field| fields::managers_of(live, std::slice::from_ref(field)));
    writers.filter_map(|entry| entry.time("time")).max()
}

/// Configuration that the plan takes back.
struct Source {
    item: Item,
    /// The place of its steps in the plan.
    place: usize,
    transition: Transition,
    /// Since when the content that is abandoned has been live.
    since: jiff::Timestamp,
}

fn sources(plan: &Plan) -> Vec<Source> {
    let all = plan
        .steps()
        .enumerate()
        .flat_map(|(place, steps)| steps.entries().map(move |(item, entry)| (place, item, entry)));
    let source = |(place, item, entry): (usize, &Item, &Entry)| {
        let transition = Transition::of(item, entry.before.clone(), entry.forecast.after.clone()?)?;
        Some(Source { item: item.clone(), place, transition, since: written_at(entry.before.as_ref()?)? })
    };
    all.filter(|(_, item, _)| is_config(&item.id)).filter_map(source).collect()
}

/// Whether a live workload may have a Pod that started at that moment or later.
fn has_pod_since(live: &Value, moment: jiff::Timestamp, facts: &Facts) -> bool {
    let selector = Selector::from_labels(live.at("spec.selector"));
    let mut pods = facts
        .pods
        .iter()
        .filter(|pod| pod.namespace() == live.namespace() && selector.matches(pod.at("metadata.labels")));
    // One with a digest has asked to roll in any case.
    live.at("spec.template").annotation(CONFIG_DIGEST).is_some()
        || pods.any(|pod| pod.time("metadata.creationTimestamp") >= Some(moment))
}

fn restart(entry: &mut Entry) {
    entry.restarts = true;
    entry.action = Action::Update;
}

/// Restarts the workloads whose Pods would go on with other configuration. One that comes before its configuration is
/// restarted after the last stage, and has its result only then.
pub fn add(plan: &mut Plan, facts: &Facts, wait: bool) -> Result<(), Fatal> {
    let sources = sources(plan);
    let mut late = Vec::new();
    for (place, steps) in plan.steps_mut().enumerate() {
        let mut again = Vec::new();
        for (item, entry) in steps.items.iter_mut().zip(&mut steps.entries) {
            let can_roll = matches!(item.id.group_kind(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"));
            if !can_roll || item.marks.restart_on_change == Some(false) {
                continue;
            }
            let starts_pods = entry.before.as_ref().is_none_or(|live| {
                let rolls = entry
                    .forecast
                    .after
                    .as_ref()
                    .is_some_and(|after| after.at("spec.template") != live.at("spec.template"));
                rolls || matches!(entry.action, Action::Replace(_))
            });
            let is_stale =
                |source: &Source| entry.before.as_ref().is_some_and(|live| has_pod_since(live, source.since, facts));
            let comes_later = |source: &Source| {
                source.place > place || (source.place == place && cure::goes_before(item, &source.item))
            };
            let read =
                Vec::from_iter(sources.iter().filter(|source| is_read_by(&source.transition, &item.id, &item.body)));
            if read.iter().any(|source| comes_later(source) && (starts_pods || is_stale(source))) {
                again.push(Item { reported: std::mem::take(&mut item.reported), ..item.clone() });
            } else if !starts_pods && read.into_iter().any(is_stale) {
                restart(entry);
            }
        }
        let mut again = decided(Steps::unread(again, wait, steps.terms.clone())?, facts, &HashSet::new());
        for entry in &mut again.entries {
            restart(entry);
            entry.proof = Proof::Provisional { until: "its configuration is restored".into(), needs: Vec::new() };
        }
        late.push(again);
    }
    late.into_iter().for_each(|steps| plan.push_steps(None, steps));
    Ok(())
}
