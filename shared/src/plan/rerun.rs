//! The plan of `recreate TYPE/NAME`, which replaces live objects with copies of themselves.

use std::collections::HashSet;
use std::rc::Rc;

use super::facts::{Facts, Observed};
use super::{ApplySettings, Plan, Planned, Steps, Work, build};
use crate::cluster::store::{begin_reading, read_all};
use crate::inventory::journal::Journal;
use crate::inventory::lookup::live_members;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::{Marks, Recreate};
use crate::removal::Readings;
use crate::rules::fields;
use crate::session::Session;
use crate::source::{Input, lookup};
use crate::write::Terms;

/// With those that an interrupted run has deleted, and not created again.
async fn named(session: &Session, input: &Input, set: Option<&Set>, journal: &Journal<'_>) -> Result<Vec<Item>, Fatal> {
    let selector = input.selector.as_ref();
    if let Some(set) = set {
        let (mut members, absent) = live_members(session, set, |_| true).await?;
        for item in absent {
            members.extend(journal.copy(&item.id).await?.map(|copy| Item { body: Rc::new(copy), ..item }));
        }
        members.retain(|item| selector.is_none_or(|selector| selector.matches(item.body.at("metadata.labels"))));
        return Ok(members);
    }
    let Some(targets) = &input.targets else { return Ok(Vec::new()) };
    let mut items = targets.resolve(session, selector).await?;
    for id in journal.begun_here() {
        let Some(copy) = journal.copy(&id).await? else { continue };
        items.extend(targets.would_match(session, selector, &id, &copy).await?.map(|kind| Item::named(kind, id)));
    }
    Ok(lookup::distinct(items))
}

pub async fn plan(
    session: &Session,
    input: &Input,
    set: Option<&Set>,
    settings: &ApplySettings,
) -> Result<Planned, Fatal> {
    let journal = Journal::open(&session.api, set);
    let named = named(session, input, set, &journal).await?;
    let readings = Readings::new(&session.api);
    begin_reading(&readings.store, &named);
    let mut facts = Facts::default();
    let mut items = Vec::new();
    for (item, live) in named.iter().zip(read_all(&readings.store, &named, false).await?) {
        let copy = match &live {
            Some(live) => Some(fields::for_rerun(&item.id, live)),
            None => journal.copy(&item.id).await?,
        };
        let copy = copy.ok_or_else(|| Fatal::failed(format!("{} does not exist", item.id)))?;
        let marks =
            Marks { recreate: Recreate::Always, create_only: false, depends_on: Vec::new(), ..Marks::read_live(&copy) };
        items.push(Item { body: Rc::new(copy), marks: Rc::new(marks), role: Role::Apply, uid: None, ..item.clone() });
        facts.objects.insert(item.id.clone(), live.map_or(Observed::Absent, Observed::Live));
    }
    let steps =
        Steps::unread(items, settings.wait || settings.has_checks(), Terms::of(session, Lifecycle::Deploy, set))?;
    let mut plan = Plan::default();
    plan.push_steps(None, build::decided(steps, &facts, &HashSet::new()));
    plan.close(settings);
    plan.push(None, Work::Verify);
    Ok(Planned { plan, readings })
}
