//! `recreate TYPE/NAME`: replaces live objects with copies of themselves.

use std::rc::Rc;

use super::{no_objects, review};
use crate::change::{ApplySettings, Change, Earlier, membership, observe, read_all, targets};
use crate::execute::{Standard, launch, verify};
use crate::inventory::journal::Journal;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{Marks, Recreate};
use crate::rules::fields;
use crate::session::Session;
use crate::source::Input;

pub(super) async fn run(session: &Session, settings: &ApplySettings, input: Input) -> Result<(), Fatal> {
    if !settings.images.is_empty() || settings.restart_on_change || settings.undo.is_some() {
        return Err(Fatal::input(
            "--image, --restart-on-change and --rollback-on-failure need manifests: give -f, -k or --stages",
        ));
    }
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let outcome = replace(session, settings, &input, set.as_ref()).await;
    if let Some(set) = set {
        if session.events.has_reported_change() {
            set.note_run("recreate", outcome.is_ok() && session.is_going_well(), true).await;
        }
        set.release().await;
    }
    outcome
}

/// With those that an interrupted run has deleted, and not created again.
async fn named(
    session: &Session,
    input: &Input,
    set: Option<&Rc<Set>>,
    journal: &Journal<'_>,
) -> Result<Vec<Item>, Fatal> {
    let selector = input.selector.as_ref();
    let Some(set) = set else {
        let Some(targets) = &input.targets else { return Ok(Vec::new()) };
        let mut items = targets.resolve(session, selector).await?;
        for id in journal.begun_here() {
            let Some(copy) = journal.copy(&id).await? else { continue };
            items.extend(targets.would_match(session, selector, &id, &copy).await?.map(|kind| Item::named(kind, id)));
        }
        return Ok(targets::distinct(items));
    };
    set.acquire(session, false).await?;
    let (mut members, absent) = membership::live_members(session, set, |_| true).await?;
    for item in absent {
        members.extend(journal.copy(&item.id).await?.map(|copy| Item { body: Rc::new(copy), ..item }));
    }
    members.retain(|item| selector.is_none_or(|selector| selector.matches(item.body.at("metadata.labels"))));
    for item in &members {
        set.make_pending(&item.id);
    }
    set.save().await?;
    Ok(members)
}

async fn change<'a>(session: &'a Session, input: &Input, set: Option<&'a Rc<Set>>) -> Result<Change<'a>, Fatal> {
    let journal = Journal::open(&session.api, set.map(|set| &**set));
    let named = named(session, input, set, &journal).await?;
    let store = observe(session, &named);
    let mut items = Vec::new();
    for (item, live) in named.iter().zip(read_all(&store, &named, false).await?) {
        let copy = match live {
            Some(live) => Some(fields::for_rerun(&item.id, &live)),
            None => journal.copy(&item.id).await?,
        };
        let copy = copy.ok_or_else(|| Fatal::failed(format!("{} does not exist\nNothing was changed.", item.id)))?;
        let marks =
            Marks { recreate: Recreate::Always, create_only: false, depends_on: Vec::new(), ..Marks::read_live(&copy) };
        items.push(Item { body: Rc::new(copy), marks: Rc::new(marks), role: Role::Apply, uid: None, ..item.clone() });
    }
    Change::in_store(session, store, items, session.settings.wait, set.map(|set| &**set))
}

async fn replace(
    session: &Session,
    settings: &ApplySettings,
    input: &Input,
    set: Option<&Rc<Set>>,
) -> Result<(), Fatal> {
    let change = session.attempt(change(session, input, set)).await?;
    if change.items.is_empty() {
        return if input.allow_empty { Ok(()) } else { Err(no_objects("to recreate")) };
    }
    review::prepare(&change, settings.diff, &Earlier::default()).await?;
    if settings.diff {
        review::show_diff(&change).await?;
    }
    if change.refused().is_none() {
        review::ask(&change, &[]).await?;
    }
    let ledger = launch(&change).await?;
    if let Some(set) = set {
        for item in &change.items {
            change.store.peek(&item.resource, &item.id).into_iter().for_each(|live| set.note_uid(&item.id, live.uid()));
        }
    }
    if session.is_going_well() && !session.settings.dry_run {
        session.attempt(verify(session, &[ledger], Standard::Exit)).await?;
    }
    Ok(())
}
