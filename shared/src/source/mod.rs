//! What the user gives us: manifests, stages files, and what helm and kustomize make.

pub mod chart;
pub mod check;
pub mod config;
pub mod desired;
pub mod health_rules;

pub mod images;
pub mod kustomize;
pub mod lookup;
pub mod manifest;

pub mod resolve;
pub mod stages;
pub mod targets;

use self::manifest::{PipedLine, Servers};
use self::stages::Stage;
use self::targets::Targets;
use crate::model::selector::Selector;

/// Everything that the user named, read but not yet checked against the cluster.
#[derive(Default)]
pub struct Input {
    /// Plain manifests are one stage without a name.
    pub stages: Vec<Stage>,

    /// `--stage` is given, even if it names every stage that the file has today.
    pub has_chosen_stages: bool,
    pub servers: Servers,
    pub lines: Vec<PipedLine>,
    pub targets: Option<Targets>,
    pub selector: Option<Selector>,
    pub applyset: Option<String>,
    /// `-n`, if it was given.
    pub namespace: Option<String>,
    pub allow_empty: bool,
}

impl Input {
    /// The names of the stages that `--stage` has chosen, if it is given.
    pub fn chosen_stages(&self, stages: &[Stage]) -> Option<Vec<String>> {
        let names = stages.iter().filter(|stage| stage.is_selected).filter_map(|stage| stage.name.clone());
        self.has_chosen_stages.then(|| names.collect())
    }
}
