//! What a run is to bring about, whatever it came from: files, a chart, a revision or an undo.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::chart::Rendered;
use super::config::Config;
use super::manifest::Document;
use super::resolve::Resolved;
use super::stages::{Content, Stage};
use crate::helm::Chart;
use crate::model::item::Item;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::Moment;
use crate::model::object::ObjectId;

#[derive(Clone, Default)]
pub struct Desired {
    pub stages: Vec<DesiredStage>,
    /// The stages that `--stage` leaves out.
    pub others: Vec<DesiredStage>,
    /// The names of those that it has chosen, if it is given.
    pub chosen: Option<Vec<String>>,
    pub lifecycle: Lifecycle,
    /// Whether a stage that no other needs is waited for. The rest always are.
    pub wait: bool,
    /// What renames and stamps the stages' objects. It looks at all stages at once.
    pub config: Config,
    /// Objects that are neither written nor pruned.
    pub spared: Vec<Item>,
    /// The releases that the set keeps although no stage has them.
    pub spared_releases: Vec<ObjectId>,
    /// Those of `--image` that no manifest has had so far.
    pub unmatched_images: Vec<String>,
}

#[derive(Clone)]
pub struct DesiredStage {
    pub label: Label,
    pub keep: bool,

    pub objects: Objects,
}

#[derive(Clone)]
pub enum Objects {
    /// Their kinds have yet to be looked up.
    Documents(Vec<Document>),
    Resolved(Resolved),
    /// It has yet to be rendered.
    Chart(Chart),
    Rendered(Rc<Rendered>),
    /// A release's last hooks, of a kind that the release itself is to bring.
    LateHooks(ObjectId, Moment, Vec<Document>),
}

/// What a stage's phases have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Label {
    /// Its place among the stages, from 0.
    pub index: usize,
    pub count: usize,
    /// `None` for input that did not come from a stages file.
    pub name: Option<String>,
    pub timeout: Option<Duration>,
    /// The places of all stages that it follows, directly or not. Some may not be part of the run.
    pub after: BTreeSet<usize>,
    /// Another stage of the run follows it.
    pub is_needed: bool,
    /// For those that the input does not say it follows, why it does.
    pub reasons: BTreeMap<usize, String>,
    /// The Helm releases of the stages that it follows.
    pub after_releases: Vec<ObjectId>,
}

impl Label {
    pub fn of_all(stages: &[Stage]) -> Vec<Self> {
        let mut labels: Vec<Self> = Vec::new();
        for (index, Stage { name, needs, timeout, .. }) in stages.iter().enumerate() {
            let after = match needs {
                None => (0..index).collect(),
                Some(needs) => {
                    let needed =
                        labels.iter().filter(|other| other.name.as_ref().is_some_and(|name| needs.contains(name)));
                    needed.flat_map(|other| other.after.iter().copied().chain([other.index])).collect()
                }
            };
            labels.push(Self {
                index,
                count: stages.len(),
                name: name.clone(),
                timeout: *timeout,
                after,
                ..Self::default()
            });
        }
        labels
    }

    /// Whether what another stage brings can be there in time for this one.
    pub fn can_follow(&self, other: &Self) -> bool {
        self.index != other.index && !other.after.contains(&self.index)
    }
}

impl DesiredStage {
    /// `home` is the namespace of a release that names none.
    pub fn release_id(&self, home: &str) -> Option<ObjectId> {
        match &self.objects {
            Objects::Chart(chart) => Some(chart.release_id(home)),
            Objects::Rendered(rendered) => Some(rendered.id().clone()),
            _ => None,
        }
    }
    pub fn documents(&self) -> &[Document] {
        if let Objects::Documents(documents) | Objects::LateHooks(.., documents) = &self.objects {
            documents
        } else {
            &[]
        }
    }
}

impl Desired {
    pub fn of(stages: Vec<Stage>) -> Self {
        let mut desired = Self::default();
        for (label, Stage { is_selected, keep, content, .. }) in Label::of_all(&stages).into_iter().zip(stages) {
            let objects = match content {
                Content::Documents(documents) => Objects::Documents(documents),
                Content::Chart(chart) => Objects::Chart(chart),
            };
            let list = if is_selected { &mut desired.stages } else { &mut desired.others };
            list.push(DesiredStage { label, keep, objects });
        }
        desired
    }
}
