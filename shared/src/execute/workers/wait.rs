//! The workers of the commands that only wait.

use crate::execute::verify::Standard;
use crate::execute::{Execution, Worker, steps};
use crate::model::error::Fatal;
use crate::plan::Work;

pub struct ReadinessWatcher;

impl Worker for ReadinessWatcher {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        match work.steps() {
            Some(steps) => execution.await_ready(stage, steps, &execution.readings()).await,
            None if matches!(work, Work::Stability) => execution.await_stable(false).await,
            None => drop(execution.verify(Standard::Exit).await?),
        }
        Ok(())
    }
}

pub struct AbsenceWatcher;

impl Worker for AbsenceWatcher {
    async fn work(&self, execution: &Execution<'_>, _: Option<usize>, work: Work) -> Result<(), Fatal> {
        if let Some(steps) = work.steps() {
            steps::drive(&execution.open(steps, &execution.readings()), steps::await_absent).await;
        }
        Ok(())
    }
}
