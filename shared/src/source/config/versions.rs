//! kapp's versioned resources: a change makes a new object, `NAME-ver-N`, and the references follow it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::{annotate, content};
use crate::cluster::Request;
use crate::cluster::store::{observe, read_all};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::{MANIFEST_DIGEST, Marks, VERSIONED, explicit_references, split_version, version_name};
use crate::model::object::{ObjectId, split_api_version};
use crate::model::quantity;
use crate::model::references::{self, Reference, Usage};
use crate::session::Session;

/// The metadata of the objects that are named like an item's versions, by number.
type Namesakes = BTreeMap<u64, Value>;

#[derive(Clone, Default)]
pub struct Versions {
    /// The number that each versioned object of the input has in this run.
    numbers: HashMap<ObjectId, u64>,
    retained: Vec<Item>,
}

/// Controllers copy annotations to what they make.
fn is_version(live: &Value) -> bool {
    live.annotation(VERSIONED).is_some() && live.controller().is_none()
}

fn version_id(id: &ObjectId, number: u64) -> ObjectId {
    ObjectId { name: version_name(&id.name, number), ..id.clone() }
}

fn named_version(item: &Item, number: u64) -> Item {
    Item::named(item.resource.clone(), version_id(&item.id, number))
}

async fn namesakes(session: &Session, items: &[&Item]) -> Result<Vec<Namesakes>, Fatal> {
    let (mut lists, mut found) = (HashMap::new(), Vec::new());
    for Item { resource, id, .. } in items {
        let list = match lists.entry((resource, &id.namespace)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let request = Request::list(resource, &id.namespace).metadata_list();
                entry.insert(match session.api.list(resource, &request).await {
                    Ok(list) => list,
                    // Its CRD is still to come.
                    Err(error) if error.code == 404 && resource.is_custom() => Vec::new(),
                    Err(error) => return Err(Fatal::failed(format!("cannot look for the versions of {id}: {error}"))),
                })
            }
        };
        let number = |live: &Value| split_version(live.name()).filter(|(name, _)| *name == id.name).map(|it| it.1);
        found.push(list.iter().filter_map(|live| Some((number(live)?, live.clone()))).collect());
    }
    Ok(found)
}

/// For the commands that write no manifest: a versioned one stands for all its versions if they are to go, and else
/// for the newest.
pub async fn existing(session: &Session, items: &mut Vec<Item>, role: Role) -> Result<(), Fatal> {
    let versioned: Vec<Item> = items.extract_if(.., |item| item.marks.versioned.is_some()).collect();
    for (item, namesakes) in versioned.iter().zip(namesakes(session, &Vec::from_iter(&versioned)).await?) {
        let numbers = namesakes.iter().rev().filter(|(_, live)| is_version(live)).map(|(number, _)| *number);
        let mut numbers: Vec<u64> = numbers.take(if role == Role::Remove { usize::MAX } else { 1 }).collect();
        if numbers.is_empty() {
            numbers.push(namesakes.keys().last().map_or(1, |last| last + 1));
        }
        items.extend(numbers.into_iter().map(|number| Item { uid: None, ..renamed(item, number) }));
        items.extend(original(item));
    }
    Ok(())
}

fn original(item: &Item) -> Option<Item> {
    let marks = || Rc::new(Marks { versioned: None, ..(*item.marks).clone() });
    item.marks.versioned.filter(|versioned| versioned.keeps_original).map(|_| Item { marks: marks(), ..item.clone() })
}

fn renamed(item: &Item, number: u64) -> Item {
    let (id, mut body) = (version_id(&item.id, number), (*item.body).clone());
    // A Secret's content is compared as it is: a diff prints annotations, and a digest would let it be guessed.
    let secret = id.is_secret().then(|| body.as_object_mut()?.remove("data")).flatten();
    let digest = content::digest(&body);
    if let Some(data) = secret {
        body["data"] = data;
    }
    annotate(&mut body, MANIFEST_DIGEST, &digest);
    body["metadata"]["name"] = id.name.as_str().into();
    Item { id, body: Rc::new(body), marks: Rc::new(Marks { versioned: None, ..(*item.marks).clone() }), ..item.clone() }
}

/// Whether a live version was made from this manifest. One that kapp made has no digest, but has labels of kapp's.
fn is_made_from(version: &Item, live: &Value) -> bool {
    let mut manifest = (*version.body).clone();
    let digest = json::remove(&mut manifest, "metadata.annotations", MANIFEST_DIGEST);
    let is_same = match live.annotation(MANIFEST_DIGEST) {
        Some(held) => digest.is_some_and(|digest| digest == held),
        None => is_within(&manifest, live),
    };
    is_same && (!content::is_config(&version.id) || content::was_written_with(VERSIONED, &manifest, live))
}

fn is_within(wanted: &Value, held: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_within(value, &held[key])),
        Value::Array(list) => {
            held.as_array().map_or(0, Vec::len) == list.len()
                && list.iter().enumerate().all(|(at, value)| is_within(value, &held[at]))
        }
        _ if held.is_null() => *wanted == false || *wanted == 0 || wanted == "",
        _ => wanted == held || (wanted.is_number() && quantity::of(wanted) == quantity::of(held)),
    }
}

/// What the live counterparts of the input's users of versioned objects refer to.
async fn named_by_live_users(
    session: &Session,
    input: &[Item],
    versioned: &[&Item],
) -> Result<HashSet<ObjectId>, Fatal> {
    let is_user = |item: &&Item| {
        references::of(&item.id, &item.body).iter().any(|used| versioned.iter().any(|source| used.means(&source.id)))
    };
    let users =
        Vec::from_iter(input.iter().filter(|item| !versioned.is_empty() && !item.resource.is_custom()).filter(is_user));
    let lives = read_all(&observe(&session.api, users.iter().copied()), users.iter().copied(), true).await?;
    let named = users.iter().zip(lives).flat_map(|(user, live)| references::of(&user.id, &live.unwrap_or_default()));
    Ok(named.map(|reference| reference.target).collect())
}

impl Versions {
    pub(super) async fn settle(
        session: &Session,
        input: &[Item],
        used: &HashMap<ObjectId, u64>,
    ) -> Result<Self, Fatal> {
        let versioned: Vec<&Item> = input.iter().filter(|item| item.marks.versioned.is_some()).collect();
        let all = namesakes(session, &versioned).await?;
        let in_use = named_by_live_users(session, input, &versioned).await?;
        let mut versions = Self::default();
        let mut unchanged = Vec::new();
        for (&item, namesakes) in versioned.iter().zip(&all) {
            let next = namesakes.keys().last().max(used.get(&item.id)).map_or(1, |last| last + 1);
            // After a rollback, the current version is not the one with the highest number.
            let existing = || namesakes.iter().filter(|(_, live)| is_version(live));
            let current = existing().rfind(|(number, _)| in_use.contains(&version_id(&item.id, **number)));
            let newest = current.or(existing().next_back()).filter(|(_, live)| !live.is_terminating());
            versions.numbers.insert(item.id.clone(), newest.map_or(next, |(number, _)| *number));
            let newest = newest.filter(|_| item.role == Role::Apply);
            unchanged.extend(newest.map(|(number, _)| (item, named_version(item, *number), next)));
        }
        let newest = || unchanged.iter().map(|(_, newest, _)| newest);
        let lives = read_all(&observe(&session.api, newest()), newest(), false).await?;
        let mut unchanged: Vec<_> = unchanged.iter().zip(lives).collect();
        // A new version changes whatever refers to it, which may be versioned too.
        loop {
            let holds = |item: &Item, live: &Value| is_made_from(&versions.rewrite(item.clone())[0], live);
            let changed: Vec<_> = unchanged
                .extract_if(.., |((item, ..), live)| !live.as_deref().is_some_and(|live| holds(item, live)))
                .collect();
            if changed.is_empty() {
                break;
            }
            versions.numbers.extend(changed.into_iter().map(|((item, _, next), _)| (item.id.clone(), *next)));
        }
        for (item, namesakes) in versioned.iter().zip(&all) {
            let (current, count) =
                (versions.numbers[&item.id], item.marks.versioned.map_or(1, |versioned| versioned.count));
            let older = namesakes.range(..current).rev().filter(|(_, live)| is_version(live)).take(count - 1);
            let numbers = older.map(|(number, _)| *number).chain([current]);
            versions.retained.extend(numbers.map(|number| named_version(item, number)));
        }
        Ok(versions)
    }

    pub(super) fn retained(&self) -> &[Item] {
        &self.retained
    }

    /// What is applied for an item: itself, or its version, which the original may follow.
    pub(super) fn rewrite(&self, mut item: Item) -> Vec<Item> {
        if !self.numbers.is_empty() {
            self.follow_references(&mut item);
        }
        match item.marks.versioned {
            // An object of a kind that the cluster did not have at the start has no versions.
            Some(_) => {
                let number = self.numbers.get(&item.id).copied().unwrap_or(1);
                [renamed(&item, number)].into_iter().chain(original(&item)).collect()
            }
            None => vec![item],
        }
    }

    fn current(&self, id: &ObjectId) -> Option<ObjectId> {
        self.numbers.get(id).map(|number| version_id(id, *number))
    }

    fn follow_references(&self, item: &mut Item) {
        let current = |reference: Reference| {
            let target = match reference.usage {
                Usage::ByKind => self.numbers.keys().filter(|id| reference.means(id)).min()?,
                _ => &reference.target,
            };
            self.current(target).zip(reference.pointer)
        };
        for (version, pointer) in references::of(&item.id, &item.body).into_iter().filter_map(current) {
            if let Some(name) = Rc::make_mut(&mut item.body).pointer_mut(&pointer) {
                *name = version.name.into();
            }
        }
        for (key, mut target) in explicit_references(&item.body).unwrap_or_default() {
            let Some(version) = self.named_by(&target, item) else { continue };
            target["name"] = version.name.into();
            annotate(Rc::make_mut(&mut item.body), &key, &serde_yaml::to_string(&target).unwrap_or_default());
        }
        if item.marks.depends_on.iter().any(|id| self.numbers.contains_key(id)) {
            for id in &mut Rc::make_mut(&mut item.marks).depends_on {
                *id = self.current(id).unwrap_or_else(|| id.clone());
            }
        }
    }

    /// Without a namespace, an explicit reference means the object's own, or else any.
    fn named_by(&self, target: &Value, referrer: &Item) -> Option<ObjectId> {
        let (kind, namespace) = (target.text("kind"), target.text("namespace"));
        let group_kind = (split_api_version(target.text("apiVersion")).0, kind);
        let is_meant = |id: &&ObjectId| {
            id.group_kind() == group_kind
                && id.name == target.text("name")
                && (namespace.is_empty() || id.namespace == namespace)
                && **id != referrer.id
        };
        self.current(
            self.numbers.keys().filter(is_meant).min_by_key(|id| (id.namespace != referrer.id.namespace, *id))?,
        )
    }
}
