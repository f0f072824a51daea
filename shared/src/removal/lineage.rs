//! Who owns the objects that hold data, or that people mark to be kept. Few of them have an owner, so climbing from each is cheaper than searching
//! down from everything that is to go.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Inspector;

use crate::cluster::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::{Resource, built_in};
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Keep;
use crate::model::ownership::owner_id;
use crate::model::workload::is_claim_of;
use crate::rules::deletion::Intent;

const DATA_KINDS: [&str; 4] = ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"];
/// Of these, only marked ones are traced beyond their direct owners. Searching every kind would cost each deletion some thirty requests.
const CONFIG_KINDS: [&str; 2] = ["Secret", "ConfigMap"];
/// Deletions that start together share one reading.
const TOGETHER: Duration = Duration::from_millis(100);
/// For the kinds whose controllers never give them data to own.
const RECENTLY: Duration = Duration::from_secs(1);

/// For each UID, the objects holding data that descend from it.
#[derive(Default)]
struct Lineage {
    descendants: HashMap<String, Vec<Item>>,
    hidden: Option<String>,
}

struct Reading {
    begun: Instant,
    lineage: OnceCell<Lineage>,
}

/// By namespace, which is empty for cluster-scoped owners, and by whether unmarked objects were traced too.
#[derive(Default)]
pub(super) struct Lineages(RefCell<HashMap<(String, bool), Rc<Reading>>>);

/// Follows owner references upwards, reading each owner once.
struct Climber<'a> {
    api: &'a Api,
    owners_of: HashMap<String, Vec<Value>>,
    hidden: Option<String>,
}

impl Climber<'_> {
    fn unless_forbidden<T: Default>(&mut self, read: Result<T, ApiError>) -> Result<T, ApiError> {
        match read {
            Err(error) if error.is_forbidden() => {
                self.hidden = Some(error.message);
                Ok(T::default())
            }
            read => read,
        }
    }

    /// The UIDs of an object's owners, and of theirs.
    async fn ancestors(&mut self, object: &Value) -> Result<HashSet<String>, ApiError> {
        let (mut climb, mut found) = (object.owners().to_vec(), HashSet::new());
        while let Some(owner) = climb.pop() {
            let uid = owner.text("uid").to_owned();
            if !found.insert(uid.clone()) {
                continue;
            }
            if !self.owners_of.contains_key(&uid) {
                let id = owner_id(&owner, object.namespace());
                let read = match self.api.resource(&id.group, &id.kind).await? {
                    Some(resource) => self.api.get(&resource, &id.namespace, &id.name).await,
                    None => Ok(None),
                };
                let owner = self.unless_forbidden(read)?.unwrap_or_default();
                self.owners_of.insert(uid.clone(), owner.owners().to_vec());
            }
            climb.extend(self.owners_of[&uid].iter().cloned());
        }
        Ok(found)
    }
}

impl Inspector<'_> {
    fn climber(&self) -> Climber<'_> {
        Climber { api: &self.session.api, owners_of: HashMap::new(), hidden: None }
    }

    /// The claims, volumes, Namespaces and CRDs that descend from an object, and why some may be hidden.
    pub async fn owned_data(&self, intent: Intent, owner: &Item) -> Result<(Vec<Item>, Option<String>), Why> {
        let traces_all = intent.guards_data(owner, &self.scope.borrow());
        let is_likely_owner = owner.resource.is_custom() || owner.id.is_stateful_set();
        let longest = if is_likely_owner && !self.is_surveying { TOGETHER } else { RECENTLY };
        let reading = {
            let mut readings = self.lineages.0.borrow_mut();
            let key = (owner.id.namespace.clone(), traces_all);
            if readings
                .get(&key)
                .is_none_or(|reading| reading.lineage.initialized() && reading.begun.elapsed() > longest)
            {
                readings.insert(key.clone(), Rc::new(Reading { begun: Instant::now(), lineage: OnceCell::new() }));
            }
            readings[&key].clone()
        };
        let trace = || Box::pin(self.trace(&owner.id.namespace, traces_all));
        let lineage = reading.lineage.get_or_try_init(trace).await.map_err(|error| error.why())?;
        Ok((lineage.descendants.get(owner.body.uid()).cloned().unwrap_or_default(), lineage.hidden.clone()))
    }

    async fn trace(&self, namespace: &str, traces_all: bool) -> Result<Lineage, ApiError> {
        let api = &self.session.api;
        // A cluster-scoped owner can own objects anywhere, but every Secret of a cluster is too much to list.
        let is_within_reach = |kind: &Rc<Resource>| match namespace {
            "" => DATA_KINDS.contains(&kind.kind.as_str()),
            _ => kind.namespaced,
        };
        let kinds: Vec<_> = DATA_KINDS.into_iter().chain(CONFIG_KINDS).map(built_in).filter(is_within_reach).collect();
        let lists =
            kinds.iter().map(async |kind| api.list(kind, &Request::list(kind, namespace).metadata_list()).await);
        let (mut climber, mut descendants) = (self.climber(), HashMap::<_, Vec<_>>::new());
        for (kind, list) in kinds.iter().zip(join_all(lists).await) {
            let is_data = DATA_KINDS.contains(&kind.kind.as_str());
            if !is_data && list.as_ref().is_err_and(ApiError::is_forbidden) {
                continue;
            }
            for object in climber.unless_forbidden(list)?.into_iter().filter(|object| !object.owners().is_empty()) {
                let item = Item::of_live(kind.clone(), Rc::new(object));
                let stays = self.scope.borrow().staying.contains(&item.id);
                if (traces_all && is_data) || stays || item.marks.keep != Keep::default() {
                    for uid in climber.ancestors(&item.body).await? {
                        descendants.entry(uid).or_default().push(item.clone());
                    }
                } else if !is_data {
                    for owner in item.body.owners() {
                        descendants.entry(owner.text("uid").into()).or_default().push(item.clone());
                    }
                }
            }
        }
        Ok(Lineage { descendants, hidden: climber.hidden })
    }

    /// Adds to the set's own whatever descends from a member, and the claims of such StatefulSets.
    pub(super) async fn learn_what_members_made(&self, contents: &[Item]) -> Result<(), Why> {
        let (scope, mut climber) = (&self.scope, self.climber());
        climber
            .owners_of
            .extend(contents.iter().map(|inner| (inner.body.uid().to_owned(), inner.body.owners().to_vec())));
        let claims: Vec<_> = contents.iter().filter(|item| item.id.is_claim()).collect();
        for item in contents.iter().filter(|item| item.may_hold_data() || item.id.is_stateful_set()) {
            let mut line = climber.ancestors(&item.body).await.map_err(|error| error.why())?;
            line.insert(item.body.uid().to_owned());
            if scope.borrow().own.is_disjoint(&line) {
                continue;
            }
            scope.borrow_mut().own.insert(item.body.uid().to_owned());
            // Its claims have no owner, only a name.
            if item.id.is_stateful_set() && !claims.is_empty() {
                let whole = self.session.api.get(&item.resource, &item.id.namespace, &item.id.name).await;
                let whole = climber.unless_forbidden(whole).map_err(|error| error.why())?.unwrap_or_default();
                // The controller gives its claims the selector's labels, which tells them from one with a like name.
                let is_labelled = |claim: &Item| {
                    whole
                        .entries("spec.selector.matchLabels")
                        .all(|(key, value)| claim.body.label(key) == value.as_str())
                };
                let is_anothers = |claim: &Item| scope.borrow().tenant(claim).is_some();
                let made = claims
                    .iter()
                    .filter(|claim| is_claim_of(&whole, &claim.id.name) && is_labelled(claim) && !is_anothers(claim));
                let made: Vec<_> = made.map(|claim| claim.body.uid().to_owned()).collect();
                scope.borrow_mut().own.extend(made);
            }
        }
        Ok(())
    }
}
