//! Records the items of an apply as members of its set before any is written, and finds the members again.

use std::rc::Rc;

use serde_json::Value;

use super::{Change, observe, read_all, unless_held_up};
use crate::cluster::Request;
use crate::cluster::store::Store;
use crate::inventory::set::{Member, Set};
use crate::model::catalog::built_in;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{PART_OF, Recreate, SET_ID};
use crate::model::object::ObjectId;
use crate::session::Session;

fn joining(items: &[Item]) -> Vec<&Item> {
    items.iter().filter(|item| item.role == Role::Apply && item.origin.is_some() && !item.is_hook()).collect()
}

/// One that cannot be read yet is recorded as pending, and its write looks again whether another set has it.
async fn read_joining(store: &Store, members: &[&Item]) -> Result<Vec<Option<Rc<Value>>>, Why> {
    let of_sort = |is_custom: bool| members.iter().copied().filter(move |item| item.resource.is_custom() == is_custom);
    let read = async |is_custom: bool| {
        let lives = unless_held_up(is_custom, read_all(store, of_sort(is_custom), false)).await;
        lives.unwrap_or(Ok(Vec::new())).map(Vec::into_iter)
    };
    let (mut built_in, mut custom) = tokio::try_join!(read(false), read(true))?;
    Ok(members.iter().map(|item| if item.resource.is_custom() { custom.next() } else { built_in.next() }?).collect())
}

/// Refuses items that cannot become members.
pub(super) async fn check(session: &Session, set: &Set, store: &Store, items: &[Item]) -> Result<(), Fatal> {
    let members = joining(items);
    for (item, live) in members.iter().zip(read_joining(store, &members).await?) {
        let (id, place) = (&item.id, item.origin.as_ref().map(ToString::to_string).unwrap_or_default());
        if *id == set.parent {
            return Err(Fatal::input(format!(
                "{place}: {id} has the name of the set's record; give the set another name"
            )));
        }
        let in_cluster = live
            .as_deref()
            .filter(|live| !live.is_terminating() && !id.is_namespace_or_crd())
            .and_then(|live| live.label(PART_OF));
        if let Some(other) = in_cluster.or(item.body.label(PART_OF)).filter(|other| *other != set.id) {
            let advice = match in_cluster {
                Some(_) => format!("To take it out of that set: kubectl label {} {PART_OF}-", id.as_arguments()),
                None => format!("Remove the label {PART_OF} from the manifest."),
            };
            let other = name_of_set(session, other, [&id.namespace, &set.parent.namespace]).await;
            return Err(Fatal::failed(format!("{id} is a member of another set ({other})\nfrom {place}\n{advice}")));
        }
    }
    Ok(())
}

/// A member's label has only a hash, so the record is looked for: everywhere, or else where it is likely to be.
async fn name_of_set(session: &Session, set_id: &str, likely: [&String; 2]) -> String {
    for namespace in ["", likely[0], likely[1]] {
        for kind in ["ConfigMap", "Secret"].map(built_in) {
            let request = Request::list(&kind, namespace).query("labelSelector", format!("{SET_ID}={set_id}"));
            if let Some(record) = session.api.list(&kind, &request.metadata_list()).await.unwrap_or_default().first() {
                return format!("{} in namespace {}", record.name(), record.namespace());
            }
        }
    }
    set_id.into()
}

pub async fn record(change: &Change<'_>) -> Result<(), Fatal> {
    let Some(set) = change.set else { return Ok(()) };
    let members = joining(&change.items);
    for (item, live) in members.iter().zip(read_joining(&change.store, &members).await?) {
        // Pending, if this run may give it a new UID and be killed before it can say so.
        let may_be_replaced = item.marks.recreate.max(change.recreate) != Recreate::Never;
        let uid = live.filter(|live| !live.is_terminating() && !may_be_replaced).map(|live| live.uid().to_owned());
        set.expect(&item.id, uid, item.is_in_kept_stage, item.has_generated_name());
    }
    set.note_place(members.iter().map(|item| &item.id).collect());
    for added in change.items.iter().filter(|it| it.role == Role::Apply && it.origin.is_none() && it.id.is_namespace())
    {
        set.note_created_namespace(&added.id.name);
    }
    Ok(set.save().await?)
}

/// The served kind of each member. Those of a kind that is gone went with it, and are forgotten.
pub(super) async fn with_kinds(
    session: &Session,
    set: &Set,
    members: Vec<(ObjectId, Member)>,
) -> Result<Vec<(Item, Member)>, Fatal> {
    let (api, mut named, mut gone) = (&session.api, Vec::new(), Vec::new());
    let mut has_looked_again = false;
    for (id, member) in members {
        // The run that held the lock before us may have added the kind.
        if !has_looked_again && api.resource(&id.group, &id.kind).await?.is_none() {
            api.forget_catalog();
            has_looked_again = true;
        }
        if let Some(resource) = api.resource(&id.group, &id.kind).await? {
            named.push((Item::named(resource, id), member));
            continue;
        }
        let kind = (id.group.clone(), id.kind.clone());
        if !gone.contains(&kind) {
            let confirmed = api.confirm_kind_is_gone(&id.group, &id.kind).await;
            confirmed.map_err(|why| Fatal::failed(format!("cannot look for the member {id}: {}", why.message)))?;
            gone.push(kind);
        }
        set.forget(&id);
    }
    Ok(named)
}

/// Lists the members with generated names under those names, which a killed run never learnt.
async fn find_generated(session: &Session, set: &Set) -> Result<(), Fatal> {
    let mut found = Vec::new();
    for (Item { resource, id, .. }, member) in with_kinds(session, set, set.prefixes()).await? {
        let request = Request::list(&resource, &id.namespace).query("labelSelector", format!("{PART_OF}={}", set.id));
        for live in session.api.list(&resource, &request.metadata_list()).await? {
            if live.text("metadata.generateName") == id.name && live.controller().is_none() {
                found.push((
                    resource.id(&id.namespace, live.name()),
                    Member { uid: Some(live.uid().into()), ..member.clone() },
                ));
            }
        }
    }
    set.resolve_prefixes(found);
    Ok(())
}

/// The members that still exist and are provably ours, and those that are absent.
pub async fn live_members(
    session: &Session,
    set: &Set,
    wanted: impl Fn(&ObjectId) -> bool,
) -> Result<(Vec<Item>, Vec<Item>), Fatal> {
    find_generated(session, set).await?;
    let named = with_kinds(session, set, set.members().into_iter().filter(|(id, _)| wanted(id)).collect()).await?;
    let items = || named.iter().map(|(item, _)| item);
    let lives = read_all(&observe(session, items()), items(), false).await?;
    let (mut ours, mut absent) = (Vec::new(), Vec::new());
    for ((item, member), live) in named.into_iter().zip(lives) {
        let Some(live) = live else {
            absent.push(Item { uid: member.uid, ..item });
            continue;
        };
        // Controllers copy labels to their children, so a pending member, which has no UID to show, must have no controller.
        let is_same = member.uid.as_deref().map_or(live.controller().is_none(), |uid| uid == live.uid());
        if is_same && (set.has_marked(&live) || set.has_inherited(live.uid())) {
            ours.push(Item { is_in_kept_stage: member.keep, ..Item::of_live(item.resource, live) });
        } else {
            session.events.note(format!(
                "leaving {} alone: it is no longer the object that the set recorded, or no longer has its label",
                item.id
            ));
            set.forget(&item.id);
        }
    }
    Ok((ours, absent))
}
