//! The worker that takes a failed run back.

use super::{Changer, carry_out};
use crate::execute::{Execution, Worker};
use crate::model::error::Fatal;
use crate::plan::Work;
use crate::removal::Readings;

pub struct Restorer;

impl Worker for Restorer {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let Execution { session, set, .. } = *execution;
        match work {
            Work::Cleanup(cleanup) => {
                let readings = Readings::new(&session.api);
                let left = execution.log.borrow().kept.clone();
                let steps = session.attempt(cleanup.survey(session, set, &left, &readings)).await?;
                carry_out(execution, stage, &steps, &readings).await.map(drop)
            }

            work => Changer.work(execution, stage, work).await,
        }
    }
}
