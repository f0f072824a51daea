//! The worker of an apply, and of a rollback, which is one.

use std::cell::RefCell;

use super::{Changer, carry_out, prune};
use crate::execute::revision::Recorder;
use crate::execute::{self, Execution, Worker, takeover};
use crate::model::error::Fatal;
use crate::plan::prune::Pruning;
use crate::plan::review::{Review, hold_to};
use crate::plan::{Deferred, InventoryWork, Late, Planner, Steps, Work};
use crate::removal::Readings;

pub struct Applier<'a> {
    pub planner: &'a Planner<'a>,
    pub recorder: Option<&'a Recorder<'a>>,
    /// What has been left for after the last stage.
    closing: RefCell<Vec<(Late, Work)>>,
}

impl Worker for Applier<'_> {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let session = execution.session;
        match (work, self.recorder) {
            (Work::Steps(steps), _) => self.write(execution, stage, &steps, &execution.readings()).await,
            // An object may have moved to a stage of which nothing is known yet, and the checks come before any prune.
            (work @ Work::Prune(_), _)
                if stage.is_some()
                    && (!self.planner.listing.borrow().is_complete() || self.planner.settings.has_checks()) =>
            {
                self.closing.borrow_mut().push((Late::Removals, work));
                Ok(())
            }
            (Work::Prune(pruning), _) => Box::pin(self.prune(execution, stage, *pruning)).await,
            (Work::Deferred(deferred), _) => Box::pin(self.deferred(execution, *deferred)).await,
            (Work::Closing(turn), _) => {
                let due =
                    self.closing.borrow_mut().extract_if(.., |(late, _)| *late == turn).map(|(_, work)| work).collect();
                self.in_turn(execution, None, due).await
            }
            (Work::Inventory(InventoryWork::Lock { has_made_namespace }), Some(Recorder { set, .. })) => {
                session.attempt(set.acquire(session, true)).await?;
                if has_made_namespace {
                    set.members.note_created_namespace(&set.parent.namespace);
                }
                Ok(())
            }
            (Work::Inventory(InventoryWork::Retire(takeover)), Some(Recorder { set, .. })) => {
                session.attempt(takeover::retire(session, set, &takeover)).await
            }
            // The end of a takeover may still change the set.
            (work @ Work::Verify, Some(recorder)) if self.planner.takeover.is_none() => {
                let log = execution.log.borrow().clone();
                tokio::join!(Changer.work(execution, stage, work), recorder.store_ahead(&log)).0
            }
            (work, _) => Changer.work(execution, stage, work).await,
        }
    }
}

impl<'a> Applier<'a> {
    pub fn new(planner: &'a Planner<'a>, recorder: Option<&'a Recorder<'a>>) -> Self {
        Self { planner, recorder, closing: RefCell::default() }
    }

    async fn in_turn(&self, execution: &Execution<'_>, stage: Option<usize>, all: Vec<Work>) -> Result<(), Fatal> {
        for work in all {
            if execution.session.is_going_well() {
                Box::pin(self.work(execution, stage, work)).await?;
            }
        }
        Ok(())
    }

    async fn prune(&self, execution: &Execution<'_>, stage: Option<usize>, pruning: Pruning) -> Result<(), Fatal> {
        let plan = prune::at_its_turn(execution, self.planner, pruning).await?;
        execution.forget_readings();
        self.in_turn(execution, stage, plan.phases.into_iter().map(|phase| phase.work).collect()).await
    }

    async fn write(
        &self,
        execution: &Execution<'_>,
        stage: Option<usize>,
        steps: &Steps,
        readings: &Readings,
    ) -> Result<(), Fatal> {
        if let Some(recorder) = self.recorder {
            recorder.before_writes(steps).await;
        }
        carry_out(execution, stage, steps, readings).await.map(drop)
    }

    /// Plans a stage whose turn has come, has it reviewed as any plan is, and carries it out.
    async fn deferred(
        &self,
        execution: &Execution<'_>,
        Deferred { rest, preview, kinds }: Deferred,
    ) -> Result<(), Fatal> {
        let mut planned = execution.session.attempt(self.planner.plan_deferred(rest, &kinds)).await?;
        if self.planner.settings.expect_plan.is_some() {
            hold_to(&mut planned.plan, preview.as_ref());
        }
        let review = Review {
            session: execution.session,
            expected_digest: None,
            takeover: None,
            foretold: preview.as_ref(),
            ..Review::of(self.planner)
        };
        review.admit(&mut planned).await?;
        let closing = std::mem::take(&mut planned.plan.closing);
        execute::change(execution, planned, self).await?;
        self.closing.borrow_mut().extend(closing);
        Ok(())
    }
}
