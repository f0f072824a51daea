//! One plan for the whole run. It bounds what the run may do: at its turn a step may do less, and never more.
//!
//! [`Planner`] reads the facts, [`build`] makes a plan of them without any I/O, and [`validate`] has the server judge
//! it. A dry run, a diff, a digest and the question on a terminal are all made from that plan.

mod build;

pub mod delete;
pub mod diff;
mod drafter;
mod entry;
mod facts;
pub mod graph;
mod listing;
mod log;
mod observe;
mod planner;
pub mod prune;
pub mod release;
pub mod rerun;
pub mod review;
pub mod rollback;
mod settings;
mod steps;
pub mod takeover;
pub mod undo;
pub mod validate;
pub mod wait;

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use self::prune::Pruning;
use self::release::ReleaseWork;
use self::takeover::Takeover;
use self::undo::Cleanup;
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::removal::Readings;
use crate::source::desired::{Desired, Label};

pub use self::entry::{Action, Decision, Entry, Forecast, Proof};
pub use self::log::{Change, Log, Record, ReleaseChange, ReleaseRecord, Write};
pub use self::planner::Planner;
pub use self::settings::{ApplySettings, Preflight, Prune, RevisionSettings};
pub use self::steps::Steps;

#[derive(Clone, Default)]
pub struct Plan {
    pub phases: Vec<Phase>,
    /// Something of the release was there before, as the result of a run that succeeded or of someone else's work.
    pub is_upgrade: bool,
    /// What a stage leaves for after the last one. Only the plan of a deferred stage still has any.
    pub closing: Vec<(Late, Work)>,
    /// A stage that fails ends the others too. Otherwise they finish, and only those that need it are skipped.
    pub ends_at_failure: bool,
    /// It is that of a deferred stage, so the run has more than it shows.
    pub is_partial: bool,
}

/// What comes after the last stage, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Late {
    Writes,
    Tests,
    Removals,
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
    /// The former members of a set or a release are looked at again, and those that the plan has doomed go if they still may.
    Prune(Box<Pruning>),
    /// The same for what an undone run has made.
    Cleanup(Box<Cleanup>),
    Deferred(Box<Deferred>),
    /// Does what the deferred stages have left for after the last one.
    Closing(Late),
    /// The containers of what is ready must stay up.
    Stability,
    /// They must also have stayed up through the user's tests.
    StillStable,
    /// A shell command that must succeed.
    Command(String),
    Release(Box<ReleaseWork>),
    Inventory(InventoryWork),
    /// Everything must still be as the run has left it.
    Verify,
}

/// A stage that cannot be read or rendered for good until an earlier one has run. It is planned at its turn.
#[derive(Clone)]
pub struct Deferred {
    pub rest: Desired,
    /// What it would do as things stand. That is validated and shown, and bounds what a reviewed run may delete.
    pub preview: Option<Plan>,
    /// The kinds that must be served by then.
    pub kinds: Vec<Rc<Resource>>,
}

/// What is done to a set's record.
#[derive(Clone)]
pub enum InventoryWork {
    /// Takes the lock, now that the record's namespace exists.
    Lock {
        has_made_namespace: bool,
    },
    /// Lets go of members that stay, and notes what the members have made.
    Note {
        members: Vec<ObjectId>,
        made: HashSet<String>,
    },
    /// Takes the set's label off objects that a run which is taken back took in, or that a release has taken over.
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
        let usual = || self.phases.iter().enumerate().filter(|(_, phase)| phase.when == When::Succeeded);
        let followed = HashSet::<&PhaseId>::from_iter(usual().flat_map(|(_, phase)| &phase.after));
        let after = usual().map(|(id, _)| id).filter(|id| !followed.contains(id)).collect();
        self.phases.push(Phase { after, when: When::Succeeded, stage: stage.cloned(), work });
        self.phases.len() - 1
    }

    /// Adds the phases of one stage. They follow the stages that it needs, and whatever belongs to no stage.
    pub fn add_stage(&mut self, label: &Label, stage: Self) {
        let usual = self.phases.iter().enumerate().filter(|(_, phase)| phase.when == When::Succeeded);
        let places = usual.map(|(id, phase)| (phase.stage.as_ref().map(|other| other.index), id));
        let last =
            BTreeMap::from_iter(places.filter(|(place, _)| place.is_none_or(|place| label.after.contains(&place))));
        let offset = self.phases.len();
        for phase in stage.phases {
            let after = if phase.after.is_empty() {
                last.values().copied().collect()
            } else {
                phase.after.iter().map(|id| id + offset).collect()
            };
            self.phases.push(Phase { after, ..phase });
        }
        self.closing.extend(stage.closing);
    }

    /// The same as [`push`](Self::push) for steps, unless there is nothing to them.
    pub fn push_steps(&mut self, stage: Option<&Label>, steps: Steps) {
        if !steps.is_empty() {
            self.push(stage, Work::Steps(Box::new(steps)));
        }
    }

    /// Adds what comes after the last stage. Nothing is removed until all is up and has passed its checks.
    pub fn close(&mut self, settings: &ApplySettings) {
        let closing = std::mem::take(&mut self.closing);
        let has_deferred = self.phases.iter().any(|phase| matches!(phase.work, Work::Deferred(_) | Work::Prune(_)));
        for turn in [Late::Writes, Late::Tests, Late::Removals] {
            let before = match turn {
                Late::Writes => Vec::new(),
                Late::Tests => vec![Work::Stability],
                Late::Removals => settings
                    .verify
                    .iter()
                    .cloned()
                    .map(Work::Command)
                    .chain(settings.has_checks().then_some(Work::StillStable))
                    .collect(),
            };
            let own = closing.iter().filter(|(late, _)| *late == turn).map(|(_, work)| work.clone());
            for work in before.into_iter().chain(has_deferred.then_some(Work::Closing(turn))).chain(own) {
                self.push(None, work);
            }
        }
    }

    pub fn push_release(&mut self, stage: Option<&Label>, work: ReleaseWork) {
        self.push(stage, Work::Release(Box::new(work)));
    }

    /// The phases of a run that goes well, with a preview in place of what is deferred.
    pub fn foreseen(&self) -> Vec<&Phase> {
        let phases = self.phases.iter().filter(|phase| phase.when == When::Succeeded);
        phases
            .flat_map(|phase| match &phase.work {
                Work::Deferred(deferred) if let Some(preview) = &deferred.preview => preview.foreseen(),
                _ => vec![phase],
            })
            .collect()
    }

    fn foreseen_mut(&mut self) -> Vec<&mut Work> {
        let mut all = Vec::new();
        for phase in self.phases.iter_mut().filter(|phase| phase.when == When::Succeeded) {
            match &mut phase.work {
                Work::Deferred(deferred) => all.extend(deferred.preview.iter_mut().flat_map(Self::foreseen_mut)),
                work => all.push(work),
            }
        }
        all
    }

    /// The steps of a run that goes well, as far as they are known.
    pub fn steps(&self) -> impl Iterator<Item = &Steps> {
        self.foreseen().into_iter().filter_map(|phase| phase.work.steps())
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Steps> {
        self.foreseen_mut().into_iter().filter_map(Work::steps_mut)
    }

    /// The same without previews, which are planned again at their turn.
    fn own_steps_mut(&mut self) -> impl Iterator<Item = &mut Steps> {
        self.phases.iter_mut().filter(|phase| phase.when == When::Succeeded).filter_map(|phase| phase.work.steps_mut())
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
    /// The releases that it uninstalls.
    pub fn uninstalled(&self) -> impl Iterator<Item = &ObjectId> {
        let releases = match self {
            Self::Prune(pruning) => pruning.whose.dropped().iter().map(|dropped| &dropped.release).collect(),
            Self::Release(work) if let ReleaseWork::BeginUninstall(release) = &**work => vec![release],
            _ => Vec::new(),
        };
        releases.into_iter().filter(|release| release.records.newest().is_some()).map(|release| release.id())
    }

    pub fn steps(&self) -> Option<&Steps> {
        match self {
            Self::Steps(steps) => Some(steps),
            Self::Prune(pruning) => pruning.planned.as_ref(),

            _ => None,
        }
    }

    pub fn steps_mut(&mut self) -> Option<&mut Steps> {
        match self {
            Self::Steps(steps) => Some(steps),
            Self::Prune(pruning) => pruning.planned.as_mut(),

            _ => None,
        }
    }
}
