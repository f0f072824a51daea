//! `wait-ready` and `wait-gone`.

use super::no_objects;
use crate::execute;
use crate::execute::workers::{AbsenceWatcher, ReadinessWatcher};
use crate::model::error::Fatal;
use crate::model::item::Role;
use crate::plan::wait;
use crate::session::Session;
use crate::source::Input;

pub async fn until_ready(session: &Session, input: Input) -> Result<(), Fatal> {
    // A pipe that names only deletions or dry runs has done what it meant to.
    let may_be_empty = input.allow_empty || !input.lines.is_empty();
    let mut items = session.attempt(wait::gather(session, input, Role::Observe)).await?.items;
    if items.is_empty() && !may_be_empty {
        return Err(no_objects("to wait for"));
    }
    // A hook may have run long ago, or not be due at all.
    items.retain(|item| !item.is_hook());
    let planned = session.attempt(wait::until_ready(session, items)).await?;
    execute::watch(session, planned, &ReadinessWatcher).await
}

pub async fn until_gone(session: &Session, input: Input) -> Result<(), Fatal> {
    let mut resolved = session.attempt(wait::gather(session, input, Role::Remove)).await?;
    resolved.items.retain(|item| !item.is_delete_hook());
    if resolved.items.is_empty() && resolved.unserved.is_empty() {
        session.events.note("nothing to wait for");
    }
    execute::watch(session, wait::until_gone(session, resolved), &AbsenceWatcher).await
}
