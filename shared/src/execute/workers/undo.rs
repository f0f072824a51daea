//! The worker that takes a failed run back.

use super::{Changer, carry_out};
use crate::execute::{Execution, Worker, helm};
use crate::model::error::Fatal;
use crate::plan::{HelmWork, Work};
use crate::removal::Readings;
use crate::source::helm::releases::Releases;

pub struct Restorer<'a> {
    pub releases: Releases<'a>,
}

impl Worker for Restorer<'_> {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let Execution { session, set, .. } = *execution;
        match work {
            Work::Cleanup(cleanup) => {
                let readings = Readings::new(&session.api);
                let left = execution.log.borrow().kept.clone();
                let steps = session.attempt(cleanup.survey(session, set, &left, &readings)).await?;
                carry_out(execution, stage, &steps, &readings).await.map(drop)
            }
            Work::Helm(ref work) if let HelmWork::Rollback { release, deployed } = &**work => {
                execution.forget_readings();
                helm::roll_back(self.releases, release, set, deployed.revision).await?;
                session
                    .events
                    .note(format!("the release {} is back at its revision {}", release.release, deployed.revision));
                deployed.warn_of_lost_edits(session, &release.release).await;
                Ok(())
            }
            work => Changer.work(execution, stage, work).await,
        }
    }
}
