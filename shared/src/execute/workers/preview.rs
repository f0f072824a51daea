//! A dry run: prints what each phase would do, and logs that as done.

use futures::FutureExt;

use crate::execute::execution::report_document;
use crate::execute::{Execution, Worker, report, steps};
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::model::item::Role;
use crate::plan::delete::remains;
use crate::plan::{HelmWork, InventoryWork, Work};
use crate::source::desired::DesiredStage;
use crate::source::helm::Release;

pub struct Previewer;

impl Worker for Previewer {
    async fn work(&self, execution: &Execution<'_>, stage: Option<usize>, work: Work) -> Result<(), Fatal> {
        let session = execution.session;
        let events = &session.events;
        let namespace_of =
            |release: &Release| release.namespace.clone().unwrap_or_else(|| session.api.connection.namespace.clone());
        match &work {
            Work::Prune(pruning) if pruning.planned.as_ref().is_some_and(|steps| !steps.items.is_empty()) => {
                super::prune::announce(execution)
            }
            Work::Deferred(rest) => {
                for document in rest.stages.iter().flat_map(DesiredStage::documents) {
                    report_document(session, document, Outcome::Created, None);
                }
            }
            Work::Helm(helm) => match &**helm {
                HelmWork::Install { release, preview, .. } => {
                    let count =
                        preview.iter().flat_map(|steps| &steps.items).filter(|item| item.role == Role::Apply).count();
                    events.note(format!(
                        "would run helm upgrade --install {} in namespace {} ({count} objects)",
                        release.release,
                        namespace_of(release)
                    ));
                }
                HelmWork::Uninstall { release, .. } => events.note(format!(
                    "would run helm uninstall {} in namespace {}",
                    release.release,
                    namespace_of(release)
                )),
                HelmWork::Remains(items) => {
                    let known = execution.known.borrow().clone();
                    session.attempt(remains::report(session, items.clone(), &known)).await?;
                }
                HelmWork::Rollback { .. } => {}
            },
            Work::Inventory(InventoryWork::Share(shared)) => {
                shared.iter().for_each(|(item, why)| report(session, item, Outcome::Kept, Some(why.clone())));
            }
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
