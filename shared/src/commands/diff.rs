//! `ordered-diff`: `ordered-apply`'s own rehearsal, printed.

use std::cell::Cell;

use futures::FutureExt;

use super::apply;
use crate::change::ApplySettings;
use crate::change::outline::Outline;
use crate::model::error::{Exit, Fatal};
use crate::model::event::Event;
use crate::report::diff::{Format, Review};
use crate::session::Session;
use crate::source::Input;

#[derive(Clone, Debug)]
pub struct Diff {
    pub apply: ApplySettings,
    format: Format,
    color: bool,
    has_changes: Cell<bool>,
}

impl Diff {
    pub fn new(apply: ApplySettings, format: Format, color: bool) -> Self {
        Self { apply, format, color, has_changes: Cell::default() }
    }

    /// As with `kubectl diff`, 1 means changes and nothing else.
    pub fn exit(&self, exit: Exit) -> Exit {
        match exit {
            Exit::Done if self.has_changes.get() => Exit::Failed,
            Exit::Failed => Exit::BadInput,
            other => other,
        }
    }
}

pub(super) async fn run(session: &Session, diff: &Diff, input: Input) -> Result<(), Fatal> {
    let mut outline = Outline::default();
    apply::perform(session, &diff.apply, input, Some(&mut outline)).await?;
    session.attempt(outline.mask(session.events.secrets()).map(Ok)).await?;
    if outline.lacks_rights {
        session
            .events
            .warn("the server refuses this user a dry run (403), so the diff rests on reading, as with --read-only");
    }
    let is_validated = !session.settings.read_only && !outline.lacks_rights;
    let review = Review { outline: &outline, context: &session.api.connection.context, is_validated };
    let text = session.attempt(review.print(diff.format, diff.color).map(Ok)).await?;
    session.events.emit(Event::Output(text + "\n"));
    diff.has_changes.set(outline.has_changes());
    for (entry, failure) in outline.entries.iter().filter_map(|entry| Some((entry, entry.refusal.as_ref()?))) {
        let mut text = format!("{}: {}", entry.id, failure.why.message);
        text.extend(entry.origin.iter().map(|origin| format!("\nfrom {origin}")));
        text.extend(failure.advice.iter().map(|advice| format!("\n{advice}")));
        session.events.error(text);
        session.failed.set(true);
    }
    Ok(())
}
