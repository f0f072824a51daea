//! What only the commands that apply manifests are told.

use std::time::Duration;

use crate::model::marks::Recreate;
use crate::source::images::Image;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Preflight {
    #[default]
    Auto,
    Always,
    Never,
}

/// When a set's former members go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prune {
    #[default]
    Never,
    First,
    Last,
}

/// `--history` and `--message`.
#[derive(Clone, Debug, Default)]
pub struct RevisionSettings {
    pub limit: Option<usize>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ApplySettings {
    /// Whether the stages that no other needs, and the prune, are waited for.
    pub wait: bool,
    /// The user agrees beforehand to a set that shrinks by more than half, and to what a takeover or a rollback costs.
    pub yes: bool,
    /// An object that cannot be read is an error, as it is for a diff and a digest.
    pub needs_every_object: bool,
    /// `-l` or `--stage` is given.
    pub is_selective: bool,
    pub create_namespace: bool,
    pub restart_on_change: bool,
    pub images: Vec<Image>,
    pub recreate: Recreate,
    pub prune: Prune,
    pub preflight: Preflight,
    pub diff: bool,
    /// The shell commands that must succeed before the prune.
    pub verify: Vec<String>,
    /// The test hooks must too.
    pub test: bool,
    /// With `--rollback-on-failure`, how long the undo may take.
    pub undo: Option<Duration>,
    pub history: RevisionSettings,
    pub take_over_helm: Option<String>,
    /// The digest that the run must have.
    pub expect_plan: Option<String>,
}

impl ApplySettings {
    pub fn has_checks(&self) -> bool {
        self.test || !self.verify.is_empty()
    }
}
