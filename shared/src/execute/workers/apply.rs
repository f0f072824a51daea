//! The worker of an apply, and of a rollback, which is one.

use super::{Changer, carry_out, prune};
use crate::execute::revision::Recorder;
use crate::execute::{self, Execution, Worker, helm};
use crate::model::error::Fatal;
use crate::plan::review::Review;
use crate::plan::undo::Deployed;
use crate::plan::{HelmWork, InventoryWork, Planner, Prune, ReleaseRecord, Steps, Work, wait};
use crate::removal::Readings;
use crate::source::desired::Desired;
use crate::source::helm::Release;

pub struct Applier<'a> {
    pub planner: &'a Planner<'a>,
    pub recorder: Option<&'a Recorder<'a>>,
}

impl Worker for Applier<'_> {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let session = execution.session;
        match (work, self.recorder) {
            (Work::Steps(steps), _) => self.write(execution, stage, &steps, &execution.readings()).await,
            (Work::Prune(pruning), _) => {
                let steps = Box::pin(prune::at_its_turn(execution, self.planner, *pruning)).await?;
                self.write(execution, stage, &steps, &Readings::new(&session.api)).await
            }
            (Work::Deferred(rest), _) => Box::pin(self.deferred(execution, *rest)).await,
            (Work::Helm(ref work), _) if let HelmWork::Install { release, keep, wait, .. } = &**work => {
                Box::pin(self.install(execution, stage, release, *keep, *wait)).await
            }
            (Work::Inventory(InventoryWork::Lock { has_made_namespace }), Some(Recorder { set, .. })) => {
                session.attempt(set.acquire(session, true)).await?;
                if has_made_namespace {
                    set.members.note_created_namespace(&set.parent.namespace);
                }
                Ok(())
            }
            (Work::Inventory(InventoryWork::Retire(takeover)), Some(Recorder { set, .. })) => {
                session.attempt(helm::takeover::retire(session, set, &takeover)).await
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

impl Applier<'_> {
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

    /// Plans stages whose turn has come, has them reviewed as any plan is, and carries them out.
    async fn deferred(&self, execution: &Execution<'_>, rest: Desired) -> Result<(), Fatal> {
        let mut planned = execution.session.attempt(self.planner.plan_deferred(rest)).await?;
        Review { expected_digest: None, takeover: None, ..Review::of(self.planner) }.admit(&mut planned).await?;
        execute::change(execution, planned, self).await
    }

    async fn install(
        &self,
        execution: &Execution<'_>,
        stage: Option<usize>,
        release: &Release,
        keep: bool,
        wait: bool,
    ) -> Result<(), Fatal> {
        let Planner { session, settings, set, releases, resolver, .. } = self.planner;
        let deployed = match settings.undo {
            Some(_) => session.attempt(Box::pin(Deployed::read(*releases, release))).await?,
            None => None,
        };
        execution.log.borrow_mut().is_upgrade |= deployed.is_some();
        execution.log.borrow_mut().releases.push(ReleaseRecord { stage, release: release.clone(), deployed });
        execution.log.borrow_mut().has_begun = true;
        execution.forget_readings();
        helm::install(*releases, release, *set, settings.create_namespace, keep).await?;
        let items = session.attempt(releases.objects(release, resolver)).await?.unwrap_or_default().items;
        // Helm can adopt a member. If it stayed one, dropping the release from the file would prune it.
        if let Some(set) = set {
            items.iter().for_each(|item| set.members.forget(&item.id));
        }
        if wait || settings.prune != Prune::Never {
            let readings = execution.readings();
            let steps = session.attempt(wait::readiness(items, &readings)).await?;
            execution.await_ready(stage, &steps, &readings).await;
        }
        Ok(())
    }
}
