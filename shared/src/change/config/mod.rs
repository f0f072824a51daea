//! Makes a change of configuration reach the Pods: by versioned names, or by a digest on the Pod template.
//!
//! Both rewrite items before a change is built, from nothing but the input and what can be read in the cluster.

mod content;
mod restarts;
mod stale;
pub(super) mod versions;

use std::rc::Rc;

use serde_json::Value;

use self::restarts::Restarts;
pub use self::stale::Transition;
use self::versions::Versions;
use super::Change;
use super::resolve::{Resolved, Resolver, rough_id};
use crate::cluster::store::Store;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{Marks, RESTART_ON_CHANGE, VERSIONED};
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
    /// What a dry run would have written.
    assumed: Vec<Transition>,
}

impl Config {
    pub fn of(stages: &[Stage], restarts_all: bool) -> Self {
        let documents = || stages.iter().flat_map(Stage::documents);
        let asks = |it: &Document| [VERSIONED, RESTART_ON_CHANGE].iter().any(|key| it.body.annotation(key).is_some());
        let unread = (restarts_all || documents().any(asks)).then(|| Rc::new(documents().cloned().collect()));
        Self { unread, restarts: Restarts::new(restarts_all), ..Self::default() }
    }

    /// Gives versioned objects, and the references to them, their names. The first call reads the cluster, which by
    /// then no other run of the set is changing.
    pub(super) async fn rename(
        &mut self,
        session: &Session,
        resolver: &Resolver<'_>,
        mut resolved: Resolved,
    ) -> Result<Resolved, Fatal> {
        if let Some(documents) = self.unread.take() {
            let mut input = sketch(resolver.clone(), &documents).await?;
            self.versions = Versions::settle(session, &input).await?;
            input = input.into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
            self.restarts.settle(session, &input).await?;
        }
        resolved.bystanders.extend(self.versions.retained());
        resolved.items = resolved.items.into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
        Ok(resolved)
    }

    /// Puts the digests on items whose phases are known.
    pub(super) async fn stamp(&mut self, store: &Store, items: &mut [Item]) -> Result<(), Fatal> {
        self.restarts.stamp(store, items).await
    }

    /// The workloads that came before their configuration, and are to be applied again now that it is written.
    pub fn take_postponed(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.restarts.postponed)
    }

    pub(super) fn assume(&mut self, change: &Change<'_>) {
        let transitions = change.decisions().filter(|(_, decision)| decision.refusal().is_none());
        self.assumed.extend(transitions.filter_map(|(item, it)| Transition::of(item, it.before, it.after?)));
    }

    /// Names the workloads that go on with old values after these writes, if any do.
    pub fn stale_note(&self, written: impl Iterator<Item = Transition>) -> Option<String> {
        stale::note(&Vec::from_iter(self.assumed.iter().cloned().chain(written)), self.restarts.is_default)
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
        let is_selected = resolver.selector.as_ref().is_none_or(|it| it.matches(body.at("metadata.labels")));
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
    if levels.iter().all(|it| it.is_object() || it.is_null()) {
        object["metadata"]["annotations"][key] = value.into();
    }
}
