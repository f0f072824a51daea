//! `ordered-diff`: the plan of `ordered-apply`, printed.

use futures::FutureExt;

use super::apply;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::plan::Preflight;
use crate::plan::diff::{Diff, digest};
use crate::plan::validate::pods::{self, Reach};
use crate::plan::validate::validate;
use crate::plan::{ApplySettings, Plan, Planned, Planner};
use crate::removal::Readings;
use crate::report::diff::{Format, Review};
use crate::session::{Mode, Session};
use crate::source::desired::Desired;
use crate::source::{Input, images};

pub struct DiffSettings {
    pub apply: ApplySettings,
    pub strict: bool,
    pub format: Format,
    pub color: bool,
}

/// Returns whether there are changes.
pub async fn run(session: &Session, settings: &DiffSettings, input: Input) -> Result<bool, Fatal> {
    let diff = Diff { is_strict: settings.strict, ..Box::pin(compare(session, &settings.apply, input)).await? };
    if diff.lacks_rights {
        session
            .events
            .warn("the server refuses this user a dry run (403), so the diff rests on reading, as with --read-only");
    }
    let is_validated = session.settings.mode != Mode::ReadOnly && !diff.lacks_rights;
    let review = Review { diff: &diff, context: &session.api.connection.context, is_validated };
    let text = session.attempt(async { Ok(review.print(settings.format, settings.color).await) }).await?;
    session.events.emit(Event::Output((text + "\n").into()));
    for (entry, failure) in diff.entries.iter().filter_map(|entry| Some((entry, entry.refusal.as_ref()?))) {
        let mut text = format!("{}: {}", entry.id, failure.why.message);
        text.extend(entry.origin.iter().map(|origin| format!("\nfrom {origin}")));
        text.extend(failure.advice.iter().map(|advice| format!("\n{advice}")));
        session.events.error(text);
        session.failed.set(true);
    }
    Ok(diff.has_changes())
}

async fn compare(session: &Session, settings: &ApplySettings, mut input: Input) -> Result<Diff, Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let mut stages = std::mem::take(&mut input.stages);
    let unmatched_images = images::set_in_stages(&settings.images, &mut stages)?;
    let mut planner = Planner::new(session, settings, &input, set.as_deref());
    let mut planned = match apply::desire(&mut planner, &input, stages).await? {
        Some(desired) => apply::plan(&mut planner, set.as_ref(), Desired { unmatched_images, ..desired }).await?,
        None => Planned { plan: Plan::default(), readings: Readings::new(&session.api) },
    };
    let digest = digest(&planned.plan, session);
    let reach = if session.settings.mode == Mode::ReadOnly { Reach::Reading } else { Reach::Server };
    let validation = async |planned: &mut Planned| {
        if reach == Reach::Server {
            validate(session, planner.set, planned, |_| true).await;
        }
    };
    match settings.preflight {
        Preflight::Never => session.attempt(validation(&mut planned).map(Ok)).await?,
        _ => session.attempt(pods::check(session, &mut planned, reach, validation).map(Ok)).await?,
    }
    if let Some(takeover) = &planner.takeover {
        takeover.weigh(session, &mut planned.plan)?;
    }
    session.attempt(Diff::of(session, planner.set, &planned, digest)).await
}
