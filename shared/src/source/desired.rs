//! What a run is to bring about, whatever it came from: files, a chart, a revision or an undo.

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
    pub lifecycle: Lifecycle,
    /// Whether the last stage is waited for. The others always are.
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
}

impl DesiredStage {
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
        let count = stages.len();
        let stage = |(index, Stage { name, keep, timeout, content }): (usize, Stage)| DesiredStage {
            label: Label { index, count, name, timeout },
            keep,

            objects: match content {
                Content::Documents(documents) => Objects::Documents(documents),
                Content::Chart(chart) => Objects::Chart(chart),
            },
        };
        Self { stages: stages.into_iter().enumerate().map(stage).collect(), ..Self::default() }
    }
}
