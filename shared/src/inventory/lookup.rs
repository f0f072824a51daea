//! Finds the members of a set in the cluster.

use crate::cluster::Request;
use crate::cluster::store::{observe, read_all};
use crate::inventory::set::{Member, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{PART_OF, SET_ID};
use crate::model::object::ObjectId;
use crate::rules::membership;
use crate::session::Session;

/// A member's label has only a hash, so the record is looked for: everywhere, or else where it is likely to be.
pub async fn name_of_set(session: &Session, set_id: &str, likely: [&String; 2]) -> String {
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

/// The served kind of each member. Those of a kind that is gone went with it, and are forgotten.
pub async fn with_kinds(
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
        set.members.forget(&id);
    }
    Ok(named)
}

/// Lists the members with generated names under those names, which a killed run never learnt.
async fn find_generated(session: &Session, set: &Set) -> Result<(), Fatal> {
    let mut found = Vec::new();
    for (Item { resource, id, .. }, member) in with_kinds(session, set, set.members.prefixes()).await? {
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
    set.members.resolve_prefixes(found);
    Ok(())
}

/// The members that still exist and are provably ours, and those that are absent.
pub async fn live_members(
    session: &Session,
    set: &Set,
    wanted: impl Fn(&ObjectId) -> bool,
) -> Result<(Vec<Item>, Vec<Item>), Fatal> {
    find_generated(session, set).await?;
    let named = with_kinds(session, set, set.members.all().into_iter().filter(|(id, _)| wanted(id)).collect()).await?;
    let items = || named.iter().map(|(item, _)| item);
    let lives = read_all(&observe(&session.api, items()), items(), false).await?;
    let (mut ours, mut absent) = (Vec::new(), Vec::new());
    for ((item, member), live) in named.into_iter().zip(lives) {
        let Some(live) = live.map(|live| set.as_moved(live)) else {
            absent.push(Item { uid: member.uid, ..item });
            continue;
        };
        // Controllers copy labels to their children, so a pending member, which has no UID to show, must have no controller.
        let is_same =
            member.uid.as_deref().map_or(live.controller().is_none(), |uid| membership::stands_for(&live, uid));
        if is_same && (set.has_marked(&live) || set.members.has_inherited(live.uid())) {
            ours.push(Item { is_in_kept_stage: member.keep, ..Item::of_live(item.resource, live) });
        } else {
            session.events.note(format!(
                "leaving {} alone: it is no longer the object that the set recorded, or no longer has its label",
                item.id
            ));
            set.members.forget(&item.id);
        }
    }
    Ok((ours, absent))
}
