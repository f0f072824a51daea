//! `recreate TYPE/NAME`: replaces live objects with copies of themselves.

use super::{no_objects, with_true_exit};
use crate::execute::workers::Changer;
use crate::execute::{self, Execution};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::plan::Preflight;
use crate::plan::review::Review;
use crate::plan::{ApplySettings, rerun};
use crate::session::Session;
use crate::source::Input;

pub async fn run(session: &Session, settings: &ApplySettings, input: Input) -> Result<(), Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let execution = Execution::new(session, set.as_deref());
    let outcome = async {
        if let Some(set) = &set {
            session.attempt(set.acquire(session, false)).await?;
        }
        let mut planned = session.attempt(rerun::plan(session, &input, execution.set, settings)).await?;
        if planned.plan.entries().next().is_none() {
            return if input.allow_empty { Ok(()) } else { Err(no_objects("to recreate")) };
        }
        let checks_pods = settings.preflight != Preflight::Never;
        Review { checks_pods, shows_diff: settings.diff, ..Review::plain(session, execution.set) }
            .admit(&mut planned)
            .await?;
        execute::change(&execution, planned, &Changer).await
    };
    let outcome = Box::pin(outcome).await;
    let log = execution.log.take();
    if let Some(set) = &set {
        if log.writes().any(|change| change.outcome.is_some()) {
            set.note_run("recreate", outcome.is_ok() && session.is_going_well(), true).await;
        }
        set.release().await;
    }
    with_true_exit(&log, outcome)
}
