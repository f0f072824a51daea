//! A dry run: prints what each phase would do, and logs that as done.

use futures::FutureExt;

use crate::execute::execution::report_document;
use crate::execute::{Execution, Worker, phases, report, steps};
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::plan::delete::remains;
use crate::plan::release::{ReleaseWork, Revising};
use crate::plan::{InventoryWork, Work};
use crate::source::desired::Objects;

pub struct Previewer;

impl Worker for Previewer {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let session = execution.session;
        let events = &session.events;
        for release in work.uninstalled() {
            events
                .note(format!("would uninstall the Helm release {} in namespace {}", release.name, release.namespace));
        }
        match &work {
            Work::Prune(pruning) if pruning.planned.as_ref().is_some_and(|steps| !steps.items.is_empty()) => {
                super::prune::announce(execution, &pruning.whose)
            }
            Work::Deferred(deferred) if let Some(preview) = &deferred.preview => {
                return Box::pin(phases::run(execution, preview.clone(), self)).await;
            }
            Work::Deferred(deferred) => {
                for stage in &deferred.rest.stages {
                    if let Objects::Chart(chart) = &stage.objects {
                        events.note(format!("the Helm release {} is not validated until the stages before it have run, as its chart needs them", chart.release));
                    }
                    stage
                        .documents()
                        .iter()
                        .for_each(|document| report_document(session, document, Outcome::Created, None));
                }
            }
            Work::Steps(steps) if let Some(Revising { record, .. }) = &steps.revision => {
                let (id, number) = (record.release.id(), record.release.records.next_number());
                events.note(format!(
                    "would record revision {number} of the Helm release {} in namespace {}",
                    id.name, id.namespace
                ));
            }
            Work::Release(work) if let ReleaseWork::Remains(items) = &**work => {
                let known = execution.known.borrow().clone();
                session.attempt(remains::report(session, items.clone(), &known)).await?;
            }
            Work::Inventory(InventoryWork::Share(shared)) => {
                shared.iter().for_each(|(item, why)| report(session, item, Outcome::Kept, Some(why.clone())));
            }
            Work::Command(line) => events.note(format!("would verify: {line}")),
            Work::Inventory(InventoryWork::Retire(takeover)) => {
                events.note(format!("would back up and remove the records of the Helm release {}", takeover.name));
            }
            _ => {}
        }
        let Some(steps) = work.steps() else { return Ok(()) };
        let phase = execution.open(steps, &execution.readings());

        if !steps.items.is_empty() {
            session.attempt(steps::preview(&phase).map(Ok)).await?;
        }
        execution.close(stage, &phase);
        Ok(())
    }
}
