//! The workloads whose Pods have read a value once, and go on with it although it has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::content;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::CONFIG_DIGEST;
use crate::model::object::ObjectId;
use crate::model::references::{self, Reference};
use crate::model::workload::{serves, template};

/// One object before and after a run.
#[derive(Clone)]
pub struct Transition {
    id: ObjectId,
    /// Null if it is new.
    before: Rc<Value>,
    after: Rc<Value>,
}

impl Transition {
    /// `None` for what is neither configuration nor a workload, and for a workload that is meant not to roll.
    pub fn of(item: &Item, before: Option<Rc<Value>>, after: Rc<Value>) -> Option<Self> {
        let is_workload = serves(&item.id, &after) && item.marks.restart_on_change != Some(false);
        let matters = is_workload || content::is_config(&item.id);
        matters.then(|| Self { id: item.id.clone(), before: before.unwrap_or_default(), after })
    }

    fn changes_key(&self, key: &str) -> bool {
        content::value(&self.before, key) != content::value(&self.after, key)
    }

    fn affects(&self, reference: &Reference) -> bool {
        let mut all = content::entries(&self.before).chain(content::entries(&self.after));
        match &reference.keys[..] {
            [] => all.any(|(key, _)| self.changes_key(key)),
            keys => keys.iter().any(|key| self.changes_key(key)),
        }
    }

    fn keeps_pods(&self) -> bool {
        let Some((old, new)) = template(&self.id, &self.before).zip(template(&self.id, &self.after)) else {
            return false;
        };
        self.before.uid() == self.after.uid() && self.after.at("spec.replicas") != 0 && (self.id.is_pod() || old == new)
    }
}

/// Whether the Pods of `workload` go on with the old content of `source` until they restart.
pub fn is_read_by(source: &Transition, workload: &ObjectId, manifest: &Value) -> bool {
    // A workload with a digest has asked to roll for what it mounts too.
    let has_digest = manifest.at("spec.template").annotation(CONFIG_DIGEST).is_some();
    let is_stale =
        |used: &Reference| used.target == source.id && (has_digest || used.is_read_once()) && source.affects(used);
    references::of_pods(workload, manifest).iter().any(is_stale)
}

pub fn note(all: &[Transition], has_flag: bool) -> Option<String> {
    let (sources, workloads): (Vec<_>, Vec<_>) = all.iter().partition(|item| content::is_config(&item.id));
    let sources: HashMap<_, _> = sources.into_iter().map(|source| (&source.id, source)).collect();
    let rolled: HashSet<_> =
        workloads.iter().filter(|workload| !workload.keeps_pods()).map(|workload| &workload.id).collect();
    let is_stale = |reference: &Reference| {
        reference.is_read_once() && sources.get(&reference.target).is_some_and(|source| source.affects(reference))
    };
    let line = |workload: &&Transition| {
        let used = references::of_pods(&workload.id, &workload.after);
        let names: BTreeSet<_> =
            used.iter().filter(|reference| is_stale(reference)).map(|reference| reference.target.short()).collect();
        (!names.is_empty()).then(|| format!("\n- {}: {}", workload.id, Vec::from_iter(names).join(", ")))
    };
    let lines: BTreeSet<_> =
        workloads.iter().filter(|workload| !rolled.contains(&workload.id)).filter_map(line).collect();

    let advice = match has_flag {
        true => "Restart them yourself, as --restart-on-change does not reach them.",
        false => "To roll them, run again with --restart-on-change.",
    };
    (!lines.is_empty()).then(|| {
        format!(
            "these workloads go on with old values, which their Pods read only when they start:{}\n{advice}",
            String::from_iter(lines)
        )
    })
}
