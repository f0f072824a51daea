//! Carries out the steps of one phase: a synchronous scheduler, an async driver around it, and what each step does.

mod apply;
mod claims;
mod clearance;
mod conclusion;
mod delete;
mod driver;
mod gone;
mod held_back;
mod holds;
mod logs;
mod monitor;
mod preview;
mod progress;
mod ready;
mod replace;
mod swap;
mod turn;

use std::cell::Cell;
use std::collections::HashSet;

use tokio::sync::OnceCell;
use tokio::time::Instant;

pub(super) use self::delete::remove_hooks_after_failure;
pub(super) use self::driver::{await_absent, await_ready, change, drive};
pub(super) use self::preview::preview;
use self::progress::{Progress, State};
pub(super) use self::ready::readiness_rules;
use self::turn::Turn;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::plan::{Entry, Record, Steps};
use crate::rules::order::{Order, Step};
use crate::session::Session;
use crate::write::Batch;

/// The steps of one phase, being carried out.
pub(super) struct PhaseRun<'a> {
    batch: Batch<'a>,
    session: &'a Session,
    items: &'a [Item],
    entries: &'a [Entry],
    order: &'a Order,
    states: Vec<State>,
    /// Whether the phase ends with a wait for readiness.
    is_waiting: bool,
    /// Whether every object is known to be acceptable. Nothing is deleted before.
    clearance: OnceCell<Result<(), Why>>,
    /// Something has been written since the plan was validated, so that its proofs may no longer hold.
    is_plan_dated: Cell<bool>,
    /// When the last write began or the last wait ended. What we learnt before may have changed meanwhile.
    pub last_active: Cell<Option<Instant>>,
    pub began: Instant,
}

impl<'a> PhaseRun<'a> {
    pub fn new(steps: &'a Steps, batch: Batch<'a>, is_plan_dated: bool) -> Self {
        Self {
            session: batch.session,
            items: &steps.items,
            entries: &steps.entries,
            order: &steps.order,
            states: steps.items.iter().map(|_| State::default()).collect(),
            is_waiting: steps.order.graph.steps.iter().any(|step| matches!(step, Step::AwaitReady(_))),
            clearance: OnceCell::new(),
            is_plan_dated: Cell::new(is_plan_dated),
            last_active: Cell::default(),
            began: Instant::now(),
            batch,
        }
    }

    pub fn batch(&self) -> &Batch<'a> {
        &self.batch
    }

    fn turn(&self, at: usize) -> Turn<'_> {
        Turn { phase: self, at, item: &self.items[at], session: self.session, store: &self.batch.store }
    }

    fn turns(&self) -> impl Iterator<Item = Turn<'_>> {
        (0..self.items.len()).map(|at| self.turn(at))
    }

    /// The item's identity, with its generated name once it has one.
    fn id(&self, at: usize) -> ObjectId {
        self.turn(at).id()
    }

    /// What has become of each item. `stage` is the place of the phase's stage.
    pub fn records(&self, stage: Option<usize>) -> Vec<Record> {
        let waits =
            self.order.graph.steps.iter().filter(|step| matches!(step, Step::AwaitReady(_) | Step::AwaitGone(_)));
        let awaited: HashSet<usize> = waits.filter_map(Step::item).collect();
        self.turns().map(|turn| Record { stage, was_awaited: awaited.contains(&turn.at), ..turn.record() }).collect()
    }
}
