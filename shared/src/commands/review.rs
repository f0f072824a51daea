//! Shows a change before it is made: `--diff`, and the question on a terminal.

use futures::FutureExt;
use futures::future::join_all;

use crate::change::{Action, Change, Earlier};
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::item::Role;
use crate::model::loss::Loss;
use crate::model::pace::give_way;

/// Has the server validate the change, if a diff or a question is going to rest on that.
pub(super) async fn prepare(change: &Change<'_>, shows_diff: bool, earlier: &Earlier) -> Result<(), Fatal> {
    let session = change.session;
    if shows_diff || session.settings.dry_run || (session.prompt.is_some() && change.may_replace()) {
        session.attempt(change.validate(earlier).map(Ok)).await?;
    }
    if !session.settings.dry_run {
        change.defer_passing_refusals();
    }
    Ok(())
}

pub(super) async fn show_diff(change: &Change<'_>) -> Result<(), Fatal> {
    let show = async {
        for event in join_all((0..change.items.len()).map(|at| diff(change, at))).await.into_iter().flatten() {
            give_way().await;
            change.session.events.emit(event);
        }
        Ok(())
    };
    change.session.attempt(show).await
}

async fn diff(change: &Change<'_>, at: usize) -> Option<Event> {
    let (item, decision) = (&change.items[at], change.decision(at));
    if !decision.writes() || decision.refusal().is_some() || (item.role == Role::Remove && !item.reported) {
        return None;
    }
    let (before, after) = change.sides(at, &decision, None).await;
    Some(Event::Diff { id: item.id.clone(), before, after })
}

/// Asks about what the change deletes, if there is someone to ask. `later` is what a prune deletes afterwards.
pub(super) async fn ask(change: &Change<'_>, later: &[Loss]) -> Result<(), Fatal> {
    if change.session.prompt.is_none() {
        return Ok(());
    }
    let own = change.decisions().filter_map(|(item, decision)| match decision.action {
        Action::Replace(grounds) if !item.is_hook() && decision.before.is_some() => {
            Some(Loss::of("replace", item).because(grounds))
        }
        Action::Delete if item.role == Role::Remove && item.reported => {
            Some(change.inspector.removal.loss("prune", item))
        }
        _ => None,
    });
    change.session.confirm(&Vec::from_iter(own.chain(later.iter().cloned()))).await?;
    change.is_agreed.set(true);
    Ok(())
}
