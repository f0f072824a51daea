//! The state that a plan will leave, object by object.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::sample::why_no_pods_yet;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::workload::template;
use crate::plan::{Action, Entry, Plan, Proof, Work};
use crate::write::replacement::Grounds;

/// What will become of one object.
#[derive(Clone)]
pub(super) struct Prospect {
    pub item: Item,
    pub before: Option<Rc<Value>>,
    /// `None` if it is deleted.
    pub after: Option<Rc<Value>>,
    pub is_written: bool,
    /// It is deleted with its Pods, and created again.
    pub is_replaced: bool,
    /// Whether `before` is what the cluster has.
    pub is_read: bool,
    /// The server cannot judge anything of it until earlier steps have run.
    pub is_provisional: bool,
    /// What is yet to happen before its turn, and may change everything. It continues "until".
    pub doubt: Option<String>,
}

impl Prospect {
    fn of(item: &Item, entry: &Entry, doubt: Option<&String>) -> Option<Self> {
        let replaces =
            |action: &Action| matches!(action, Action::Replace(grounds) if !matches!(grounds, Grounds::Growth));
        let foreseen = if entry.is_validated() { &entry.action } else { &entry.forecast.action };
        let is_replaced = item.role == Role::Apply && (replaces(foreseen) || matches!(entry.proof, Proof::Unread));
        let after = match foreseen {
            Action::Keep(_) | Action::Absent | Action::Await => return None,
            Action::Delete => None,
            _ if is_replaced => Some(item.body.clone()),
            Action::Leave => entry.before.clone(),
            _ => entry.as_shown().after,
        };
        Some(Self {
            item: item.clone(),
            before: entry.before.clone(),
            after,
            is_written: !matches!(foreseen, Action::Leave),
            is_replaced,
            is_read: entry.is_read,
            is_provisional: matches!(entry.proof, Proof::Provisional { .. }),
            doubt: doubt.cloned(),
        })
    }

    pub fn id(&self) -> &ObjectId {
        &self.item.id
    }

    pub fn old_template(&self) -> Option<&Value> {
        template(self.id(), self.before.as_ref()?)
    }

    pub fn new_template(&self) -> Option<&Value> {
        template(self.id(), self.after.as_ref()?)
    }

    /// Whether it will make Pods other than those that it has.
    pub fn has_new_pods(&self) -> bool {
        let Some(after) = self.after.as_ref().filter(|_| self.is_written && self.new_template().is_some()) else {
            return false;
        };
        let is_idle = |workload: &Value| why_no_pods_yet(self.id(), workload).is_some();
        match &self.before {
            _ if self.is_replaced => true,
            Some(before) => self.old_template() != self.new_template() || (is_idle(before) && !is_idle(after)),
            None => self.is_read || self.is_provisional,
        }
    }

    /// Whether a live Pod is one of its own.
    pub fn has_made(&self, pod: &Value) -> bool {
        let Some(before) =
            self.before.as_ref().filter(|_| self.old_template().is_some() && pod.namespace() == self.id().namespace)
        else {
            return false;
        };
        let selector = match self.id().kind.as_str() {
            "Pod" => return pod.uid() == before.uid(),
            "CronJob" => return false,
            "ReplicationController" => Selector::from_labels(before.at("spec.selector")),
            _ => Selector::from_label_selector(before.at("spec.selector")),
        };
        pod.controller().is_some() && selector.matches(pod.at("metadata.labels"))
    }

    /// Why a fault of its Pods need not keep the run from succeeding.
    pub fn why_harmless(&self) -> Option<String> {
        let idle = || why_no_pods_yet(self.id(), self.after.as_ref()?).map(str::to_owned);
        let judged =
            || self.item.marks.ready_when.as_ref().map(|_| "its own condition says when it is ready".to_owned());
        let doubt = || self.doubt.as_ref().map(|until| format!("that is not certain until {until}"));
        idle().or_else(judged).or_else(doubt)
    }
}

#[derive(Default)]
pub(super) struct Outlook {
    /// Each object once, as its last step leaves it.
    pub all: Vec<Prospect>,
    places: HashMap<ObjectId, usize>,
    /// The run has a stage whose objects are not among these, and which may bring anything.
    pub has_unknown_stage: bool,
}

impl Outlook {
    pub fn of(plan: &Plan) -> Self {
        let entries = plan.steps().flat_map(|steps| {
            steps.entries().filter_map(|(item, entry)| Prospect::of(item, entry, steps.doubt.as_ref()))
        });
        let has_unknown_stage =
            plan.is_partial || plan.foreseen().iter().any(|phase| matches!(phase.work, Work::Deferred(_)));
        Self { has_unknown_stage, ..Self::from_iter(entries) }
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Prospect> {
        self.places.get(id).map(|&at| &self.all[at])
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Prospect> {
        self.all.iter().filter(move |prospect| prospect.id().namespace == namespace)
    }

    /// The workloads whose Pods are to be checked. Hooks run on every run, and count only if it changes something.
    pub fn with_new_pods(&self) -> impl Iterator<Item = &Prospect> {
        let is_routine = |prospect: &Prospect| prospect.item.is_hook() || prospect.item.has_generated_name();
        let has_changes = self.all.iter().any(|prospect| prospect.is_written && !is_routine(prospect));
        self.all.iter().filter(move |prospect| has_changes && prospect.has_new_pods())
    }
}

impl FromIterator<Prospect> for Outlook {
    fn from_iter<All: IntoIterator<Item = Prospect>>(prospects: All) -> Self {
        let mut outlook = Self::default();
        for prospect in prospects {
            match outlook.places.get(prospect.id()) {
                Some(&at) if prospect.is_written => outlook.all[at] = prospect,
                Some(_) => {}
                None => {
                    outlook.places.insert(prospect.id().clone(), outlook.all.len());
                    outlook.all.push(prospect);
                }
            }
        }
        outlook
    }
}
