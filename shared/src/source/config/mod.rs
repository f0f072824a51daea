//! Makes a change of configuration reach the Pods: by versioned names, or by a digest on the Pod template.
//!
//! Both rewrite items before they are planned, from nothing but the input and what can be read in the cluster.

mod content;
mod restarts;
mod stale;
pub(super) mod versions;

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

pub use self::content::is_config;
use self::restarts::Restarts;
pub use self::stale::{Transition, is_read_by, note as stale_note};
use self::versions::Versions;
use super::resolve::{Resolved, Resolver, rough_id};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{Marks, RESTART_ON_CHANGE, VERSIONED};
use crate::model::object::ObjectId;
use crate::rules::fields;
use crate::session::Session;
use crate::source::manifest::Document;
use crate::source::stages::Stage;

#[derive(Clone, Default)]
pub struct Config {
    /// The manifests of all stages, until the first stage needs what follows from them.
    unread: Option<Rc<Vec<Document>>>,
    versions: Versions,
    restarts: Restarts,
}

impl Config {
    pub fn of(stages: &[Stage], restarts_all: bool) -> Self {
        let documents = || stages.iter().flat_map(Stage::documents);
        let asks = |document: &Document| {
            [VERSIONED, RESTART_ON_CHANGE].iter().any(|key| document.body.annotation(key).is_some())
        };
        let unread = (restarts_all || documents().any(asks)).then(|| Rc::new(documents().cloned().collect()));
        Self { unread, restarts: Restarts::new(restarts_all), ..Self::default() }
    }

    /// Reads what the names and the digests depend on. `used` has the highest version numbers that the set remembers.
    pub async fn settle(
        &mut self,
        session: &Session,
        resolver: &Resolver<'_>,
        used: &HashMap<ObjectId, u64>,
    ) -> Result<(), Fatal> {
        if let Some(documents) = self.unread.take() {
            let mut input = sketch(resolver.clone(), &documents).await?;
            self.versions = Versions::settle(session, &input, used).await?;
            input = input.into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
            self.restarts.settle(session, &input).await?;
        }
        Ok(())
    }

    /// Gives versioned objects, and the references to them, their names.
    pub fn rename(&self, mut resolved: Resolved) -> Resolved {
        resolved.items = resolved.items.into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
        resolved
    }

    /// The versions that no prune may take: the current ones, and the older ones that are retained.
    pub fn versions(&self) -> &[Item] {
        self.versions.retained()
    }

    /// Puts the digests on items whose timing is known. `live` gives a workload as it is in the cluster.
    pub fn stamp(&mut self, items: &mut [Item], live: &dyn Fn(&ObjectId) -> Option<Rc<Value>>) {
        self.restarts.stamp(items, live);
    }

    /// The workloads that came before their configuration, and are to be applied again now that it is written.
    pub fn take_postponed(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.restarts.postponed)
    }
}

/// The documents that matter here, as items. One that the selector leaves out is only observed. A faulty one is passed
/// over, since its own stage reports it.
async fn sketch(mut resolver: Resolver<'_>, documents: &[Document]) -> Result<Vec<Item>, Fatal> {
    resolver.learn_kinds(documents);
    let mut items = Vec::new();
    for document in documents {
        let (id, Ok(marks)) = (rough_id(document, &resolver.namespace), Marks::read(&document.body)) else { continue };
        let matters = marks.versioned.is_some() || content::is_config(&id) || restarts::can_roll(&id, &document.body);
        if !matters || marks.ignored || document.body.name().is_empty() {
            continue;
        }
        let Some(resource) = resolver.any_version(&id).await? else { continue };
        let (id, mut body) = (resource.id(&id.namespace, &id.name), document.body.clone());
        let is_selected =
            resolver.selector.as_ref().is_none_or(|selector| selector.matches(body.at("metadata.labels")));
        let role = if is_selected { Role::Apply } else { Role::Observe };
        if fields::prepare(&id, &mut body).is_ok() {
            items.push(Item { body: Rc::new(body), marks: Rc::new(marks), role, ..Item::named(resource, id) });
        }
    }
    Ok(items)
}

/// Sets an annotation of an object or a Pod template. What is no map is left for the server to refuse.
fn annotate(object: &mut Value, key: &str, value: &str) {
    let levels = [&*object, object.at("metadata"), object.at("metadata.annotations")];
    if levels.iter().all(|level| level.is_object() || level.is_null()) {
        object["metadata"]["annotations"][key] = value.into();
    }
}
