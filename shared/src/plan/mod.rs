//! One plan for the whole run. It bounds what the run may do: at its turn a step may do less, and never more.
//!
//! [`Planner`] reads the facts, [`build`] makes a plan of them without any I/O, and [`validate`] has the server judge
//! it. A dry run, a diff, a digest and the question on a terminal are all made from that plan.

mod build;
mod chart;
pub mod delete;
pub mod diff;
mod entry;
mod facts;
mod log;
mod observe;
mod planner;
pub mod prune;
pub mod rerun;
pub mod review;
pub mod rollback;
mod settings;
mod steps;
pub mod takeover;
pub mod undo;
pub mod validate;
pub mod wait;

use std::collections::HashSet;

pub use self::chart::Upgrade;
pub use self::entry::{Action, Decision, Entry, Forecast, Proof};
pub use self::log::{Change, Log, Record, ReleaseRecord, Write};
pub use self::planner::Planner;
use self::prune::Pruning;
pub use self::settings::{ApplySettings, Preflight, Prune, RevisionSettings};
pub use self::steps::Steps;
use self::takeover::Takeover;
use self::undo::{Cleanup, Deployed};
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::removal::Readings;
use crate::source::desired::{Desired, Label};
use crate::source::helm::Release;

#[derive(Clone, Default)]
pub struct Plan {
    pub phases: Vec<Phase>,
    /// Something of the release was there before, as the result of a run that succeeded or of someone else's work.
    pub is_upgrade: bool,
}

/// A plan, and what was read to make it.
pub struct Planned {
    pub plan: Plan,
    pub readings: Readings,
}

/// A place in [`Plan::phases`].
pub type PhaseId = usize;

#[derive(Clone)]
pub struct Phase {
    /// Phases that do not wait for each other run side by side.
    pub after: Vec<PhaseId>,
    pub when: When,
    pub stage: Option<Label>,
    pub work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Once all of `after` have succeeded.
    Succeeded,
    /// If one of them has failed, but not after a timeout or a signal.
    Failed,
}

#[derive(Clone)]
pub enum Work {
    Steps(Box<Steps>),
    /// A set's former members are looked at again, and those that the plan has doomed go if they still may.
    Prune(Box<Pruning>),
    /// The same for what an undone run has made.
    Cleanup(Box<Cleanup>),
    /// Stages that cannot be read until an earlier one has run. They are planned at their turn.
    Deferred(Box<Desired>),
    Helm(Box<HelmWork>),
    Inventory(InventoryWork),
    /// Everything must still be as the run has left it.
    Verify,
}

/// What Helm is asked to do. A preview can be validated and shown, but is not what is carried out.
#[derive(Clone)]
pub enum HelmWork {
    Install {
        release: Release,
        keep: bool,
        wait: bool,
        preview: Option<Steps>,
    },
    Uninstall {
        release: Release,
        wait: bool,
        preview: Steps,
    },
    Rollback {
        release: Release,
        deployed: Deployed,
    },
    /// Names what an uninstall has left.
    Remains(Vec<Item>),
}

/// What is done to a set's record.
#[derive(Clone)]
pub enum InventoryWork {
    /// Takes the lock, now that the record's namespace exists.
    Lock {
        has_made_namespace: bool,
    },
    /// Lets go of members and releases that stay, and notes what the members have made.
    Note {
        members: Vec<ObjectId>,
        releases: Vec<ObjectId>,
        made: HashSet<String>,
    },
    /// Takes the set's label off objects that the run which is taken back took in.
    Dismiss(Vec<Item>),
    /// Leaves CRDs and Namespaces to the other sets that list them.
    Share(Vec<(Item, Why)>),
    /// Removes the record of a set of which nothing is left but `last`.
    Close {
        last: Vec<ObjectId>,
    },
    Retire(Box<Takeover>),
}

impl Plan {
    /// Adds a phase that follows all before it.
    pub fn push(&mut self, stage: Option<&Label>, work: Work) -> PhaseId {
        let after = Vec::from_iter(self.phases.iter().rposition(|phase| phase.when == When::Succeeded));
        self.phases.push(Phase { after, when: When::Succeeded, stage: stage.cloned(), work });
        self.phases.len() - 1
    }

    /// The same for steps, unless there is nothing to them.
    pub fn push_steps(&mut self, stage: Option<&Label>, steps: Steps) {
        if !steps.is_empty() {
            self.push(stage, Work::Steps(Box::new(steps)));
        }
    }

    /// The steps of a run that goes well, as far as they are known.
    pub fn steps(&self) -> impl Iterator<Item = &Steps> {
        self.phases.iter().filter(|phase| phase.when == When::Succeeded).filter_map(|phase| phase.work.steps())
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Steps> {
        let phases = self.phases.iter_mut().filter(|phase| phase.when == When::Succeeded);
        phases.filter_map(|phase| phase.work.steps_mut())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Item, &Entry)> {
        self.steps().flat_map(Steps::entries)
    }

    /// The first object that the server or a guard refuses.
    pub fn refused(&self) -> Option<&Item> {
        self.entries().find(|(_, entry)| entry.refusal().is_some()).map(|(item, _)| item)
    }

    /// Refuses the change of an object. Returns whether the plan has one.
    pub fn refuse(&mut self, id: &ObjectId, failure: &Failure) -> bool {
        let mut entries = self.steps_mut().flat_map(|steps| steps.items.iter().zip(&mut steps.entries));
        let found = entries.find(|(item, _)| item.id == *id && item.reported);
        found.map(|(_, entry)| entry.proof = Proof::Refused(failure.clone())).is_some()
    }
}

impl Work {
    pub fn steps(&self) -> Option<&Steps> {
        match self {
            Self::Steps(steps) => Some(steps),
            Self::Prune(pruning) => pruning.planned.as_ref(),
            Self::Helm(helm) => match &**helm {
                HelmWork::Install { preview, .. } => preview.as_ref(),
                HelmWork::Uninstall { preview, .. } => Some(preview),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn steps_mut(&mut self) -> Option<&mut Steps> {
        match self {
            Self::Steps(steps) => Some(steps),
            Self::Prune(pruning) => pruning.planned.as_mut(),
            Self::Helm(helm) => match &mut **helm {
                HelmWork::Install { preview, .. } => preview.as_mut(),
                HelmWork::Uninstall { preview, .. } => Some(preview),
                _ => None,
            },
            _ => None,
        }
    }
}
