//! What a run is to bring about, whatever it came from: files, a chart, a revision or an undo.

use std::time::Duration;

use super::config::Config;
use super::helm::Release;
use super::manifest::Document;
use super::resolve::Resolved;
use super::stages::{Content, Stage};
use crate::model::item::Item;
use crate::model::lifecycle::Lifecycle;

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
}

#[derive(Clone)]
pub struct DesiredStage {
    pub label: Label,
    pub keep: bool,
    /// The field manager under which its objects are written.
    pub manager: String,
    pub objects: Objects,
    /// What is to go once the run's objects are ready, whatever a set's record says.
    pub former: Vec<Item>,
}

#[derive(Clone)]
pub enum Objects {
    /// Their kinds have yet to be looked up.
    Documents(Vec<Document>),
    Resolved(Resolved),
    /// Helm applies them.
    Chart(Release),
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
        if let Objects::Documents(documents) = &self.objects { documents } else { &[] }
    }
}

impl Desired {
    pub fn of(stages: Vec<Stage>, manager: &str) -> Self {
        let count = stages.len();
        let stage = |(index, Stage { name, keep, timeout, content }): (usize, Stage)| DesiredStage {
            label: Label { index, count, name, timeout },
            keep,
            manager: manager.into(),
            objects: match content {
                Content::Documents(documents) => Objects::Documents(documents),
                Content::Helm(release) => Objects::Chart(release),
            },
            former: Vec::new(),
        };
        Self { stages: stages.into_iter().enumerate().map(stage).collect(), ..Self::default() }
    }
}
