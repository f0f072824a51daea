//! What a stage's objects need: their Namespaces and CRDs, their dependencies, and to be free to join the set.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use serde_json::json;

use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{CREATED_FOR, Marks, PART_OF};
use crate::model::object::ObjectId;
use crate::plan::facts::{Facts, Observed};
use crate::plan::listing::Listing;
use crate::rules::fields::helm;
use crate::rules::membership;

fn place(item: &Item) -> String {
    item.origin.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// The Namespace that `--create-namespace` adds to a run, or else the error for one that is missing.
pub fn namespace(id: &ObjectId, facts: &Facts, may_create: bool, needed_by: &str) -> Result<Item, Fatal> {
    if !may_create {
        let state = if facts.is_terminating(id) { "is terminating" } else { "does not exist" };
        return Err(Fatal::failed(format!(
            "namespace {} {state}, and {needed_by} needs it\nAdd the Namespace to the input, or run again with --create-namespace.",
            id.name
        )));
    }
    let mut body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": id.name}});
    if let Some(set) = &facts.set {
        body["metadata"]["annotations"][CREATED_FOR] = set.id.as_str().into();
    }
    let marks = Rc::new(Marks { create_only: true, ..Marks::default() });
    Ok(Item { body: Rc::new(body), marks, role: Role::Apply, ..Item::named(built_in("Namespace"), id.clone()) })
}

/// The Namespaces to add. One that we may not read is taken to exist. `written` is what earlier phases write.
pub fn namespaces(
    items: &[Item],
    facts: &Facts,
    written: &HashSet<ObjectId>,
    may_create: bool,
) -> Result<Vec<Item>, Fatal> {
    let listed: HashSet<&ObjectId> = items.iter().map(|item| &item.id).chain(written).collect();
    let mut needed: BTreeMap<ObjectId, &Item> = BTreeMap::new();
    for item in items.iter().filter(|item| item.role == Role::Apply) {
        for id in item.namespace_and_crd().filter(|id| !listed.contains(id)) {
            needed.entry(id).or_insert(item);
        }
    }
    let mut added = Vec::new();
    for (id, item) in needed {
        let needed_by = || {
            format!(
                "{}{}",
                item.id.short(),
                item.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default()
            )
        };
        if id.is_crd() && facts.is_terminating(&id) {
            return Err(Fatal::failed(format!(
                "{id} is terminating, and {} needs it\nAdd the CRD to the input.",
                needed_by()
            )));
        } else if let Observed::Unknown(why) = facts.get(&id) {
            return Err(why.clone().into());
        } else if id.is_namespace() && facts.lacks(&id) {
            added.push(namespace(&id, facts, may_create, &needed_by())?);
        }
    }
    Ok(added)
}

/// What `depends-on` names outside the stage is waited for, but must at least exist.
pub fn dependencies(items: &[Item], facts: &Facts, written: &HashSet<ObjectId>) -> Result<Vec<Item>, Fatal> {
    let mut known: HashSet<&ObjectId> = items.iter().map(|item| &item.id).chain(written).collect();
    let all = items.iter().flat_map(|item| item.marks.depends_on.iter().map(move |id| (item, id)));
    let outside =
        all.filter(|(_, id)| known.insert(id)).map(|(item, id)| match (facts.dependencies.get(id), facts.get(id)) {
            (_, Observed::Hidden(why)) => Err(why.clone().into()),
            (Some(resource), Observed::Live(_) | Observed::Unknown(_)) => {
                Ok(Item { reported: false, ..Item::named(resource.clone(), id.clone()) })
            }
            _ => {
                let place = item.origin.as_ref().map(|origin| {
                    origin.at(&["metadata", "annotations", "config.kubernetes.io/depends-on"]).to_string()
                });
                Err(Fatal::input(format!(
                    "{}: {} depends on {id}, which is neither in the input nor in the cluster",
                    place.unwrap_or_default(),
                    item.id.short()
                )))
            }
        });
    outside.collect()
}

/// The objects that change hands within the run: from a release that has dropped them, or from the set into a release.
pub fn moved(items: &[Item], facts: &Facts, listing: &Listing) -> HashSet<ObjectId> {
    let has_moved = |item: &&Item| {
        let Some(live) = facts.live(&item.id).filter(|_| item.role == Role::Apply) else { return false };
        match helm::release_of(live).map(|(namespace, name)| ObjectId::of_release(namespace, name)) {
            Some(release) => listing.has_given_up(Some(&release), &item.id),
            None => {
                item.release.is_some()
                    && facts.set.as_ref().is_some_and(|set| membership::is_member(live, &set.id))
                    && listing.has_given_up(None, &item.id)
            }
        }
    };
    items.iter().filter(has_moved).map(|item| item.id.clone()).collect()
}

/// Refuses items that cannot become members. One that cannot be read yet is looked at again when it is written.
pub fn check_membership(items: &[Item], facts: &Facts) -> Result<(), Fatal> {
    let Some(set) = &facts.set else { return Ok(()) };
    // One for each kind and namespace, so that all the missing rights are named at once.
    let mut hidden = BTreeMap::new();
    for Item { id, .. } in items.iter().filter(|item| item.can_join()) {
        if let Observed::Hidden(why) = facts.get(id) {
            hidden.entry((id.group_kind(), &id.namespace)).or_insert(why.message.as_str());
        }
    }
    if !hidden.is_empty() {
        return Err(Fatal::failed(Vec::from_iter(hidden.into_values()).join("\n")));
    }
    if let Some(item) = items.iter().find(|item| item.id == set.parent && item.role == Role::Apply) {
        return Err(Fatal::input(format!(
            "{}: {} has the name of the set's record; give the set another name",
            place(item),
            item.id
        )));
    }
    for item @ Item { id, body, .. } in items.iter().filter(|item| item.can_join()) {
        if let Observed::Unknown(why) = facts.get(id)
            && !item.resource.is_custom()
        {
            return Err(why.clone().into());
        }
        let in_cluster = facts.live(id).filter(|_| !id.is_namespace_or_crd()).and_then(|live| live.label(PART_OF));
        if let Some(other) = in_cluster.or(body.label(PART_OF)).filter(|other| *other != set.id) {
            let advice = match in_cluster {
                Some(_) => format!("To take it out of that set: kubectl label {} {PART_OF}-", id.as_arguments()),
                None => format!("Remove the label {PART_OF} from the manifest."),
            };
            let other = set.rivals.get(other).map_or(other, String::as_str);
            return Err(Fatal::failed(format!(
                "{id} is a member of another set ({other})\nfrom {}\n{advice}",
                place(item)
            )));
        }
    }
    Ok(())
}
