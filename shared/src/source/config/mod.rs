//! Makes a change of configuration reach the Pods: by versioned names, or by a digest on the Pod template.
//!
//! Both rewrite items before they are planned, from nothing but the input and what can be read in the cluster.

mod content;
mod restarts;
mod stale;
pub(super) mod versions;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use self::restarts::Restarts;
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

pub use self::content::is_config;
pub use self::stale::{Transition, is_read_by, note as stale_note};

#[derive(Clone, Default)]
pub struct Config {
    /// The manifests of the stages that are no charts, until the first plan needs what follows from them.
    /// Each comes with whether its stage is run.
    unread: Option<Rc<Vec<(Document, bool)>>>,
    /// What matters here of all stages, with its versioned names. It is empty unless a flag or a mark asks for anything.
    input: Vec<Item>,
    /// What the stages so far have applied.
    passed: HashSet<ObjectId>,
    versions: Versions,
    restarts: Restarts,
}

fn asks(body: &Value) -> bool {
    [VERSIONED, RESTART_ON_CHANGE].iter().any(|key| body.annotation(key).is_some())
}

fn matters(id: &ObjectId, body: &Value, marks: &Marks) -> bool {
    let is_of_interest = marks.versioned.is_some() || content::is_config(id) || restarts::can_roll(id, body);
    is_of_interest && !marks.ignored && !body.name().is_empty()
}

impl Config {
    pub fn of(stages: &[Stage], restarts_all: bool) -> Self {
        let documents = || stages.iter().flat_map(Stage::documents);
        let may_matter =
            restarts_all || stages.iter().any(Stage::is_chart) || documents().any(|document| asks(&document.body));
        let all = stages
            .iter()
            .flat_map(|stage| stage.documents().iter().map(|document| (document.clone(), stage.is_selected)));
        let unread = may_matter.then(|| Rc::new(all.collect()));
        Self { unread, restarts: Restarts::new(restarts_all), ..Self::default() }
    }

    /// Whether a flag or a mark asks for anything, given the objects that have just been rendered.
    pub fn is_asked(&self, charts: &[&Item]) -> bool {
        let bodies = self.unread.iter().flat_map(|all| all.iter()).map(|(document, _)| &document.body);
        self.restarts.is_default || self.is_active() || bodies.chain(charts.iter().map(|item| &*item.body)).any(asks)
    }

    /// Reads what the names and the digests depend on. `charts` are the objects that have just been rendered, and `used`
    /// has the highest version numbers that the set remembers. It is done again for each stage that was deferred.
    pub async fn settle(
        &mut self,
        session: &Session,
        resolver: &Resolver<'_>,
        charts: &[&Item],
        used: &HashMap<ObjectId, u64>,
    ) -> Result<(), Fatal> {
        self.restarts = Restarts::new(self.restarts.is_default);
        if !self.is_asked(charts) {
            return Ok(());
        }
        if let Some(documents) = self.unread.take() {
            let input = sketch(resolver.clone(), &documents).await?;
            self.versions = Versions::settle(session, &input, used).await?;
            self.input = input.into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
        }
        let rendered = Vec::from_iter(
            charts.iter().filter(|item| matters(&item.id, &item.body, &item.marks)).map(|&item| item.clone()),
        );
        let renewed: HashSet<_> = rendered.iter().map(|item| &item.id).collect();
        self.input.retain(|item| !renewed.contains(&item.id));
        self.input.extend(rendered);
        for item in self.input.iter_mut().filter(|item| self.passed.contains(&item.id)) {
            item.role = Role::Observe;
        }
        self.restarts.settle(session, &self.input).await
    }

    /// Whether one stage's objects may depend on the content of another's.
    pub fn is_active(&self) -> bool {
        !self.input.is_empty()
    }

    /// Gives versioned objects, and the references to them, their names.
    pub fn rename(&self, mut resolved: Resolved) -> Resolved {
        for items in [&mut resolved.items, &mut resolved.tests] {
            *items = std::mem::take(items).into_iter().flat_map(|item| self.versions.rewrite(item)).collect();
        }
        resolved
    }

    /// The versions that no prune may take: the current ones, and the older ones that are retained.
    pub fn versions(&self) -> &[Item] {
        self.versions.retained()
    }

    /// Puts the digests on items whose timing is known. `live` gives a workload as it is in the cluster, and
    /// `is_racing` tells whether a stage that may run at the same time writes an object.
    pub fn stamp(
        &mut self,
        items: &mut [Item],
        live: &dyn Fn(&ObjectId) -> Option<Rc<Value>>,
        is_racing: &dyn Fn(&ObjectId) -> bool,
    ) {
        self.restarts.stamp(items, live, is_racing);
        if self.is_active() {
            self.passed.extend(items.iter().map(|item| item.id.clone()));
        }
    }

    pub fn forget_postponed_since(&mut self, earlier: &Self) {
        self.restarts.postponed.truncate(earlier.restarts.postponed.len());
    }

    pub fn postponed(&self) -> &[Item] {
        &self.restarts.postponed
    }

    /// The workloads that came before their configuration, and are to be applied again now that it is written.
    pub fn take_postponed(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.restarts.postponed)
    }
}

/// The documents that matter here, as items. One that `-l` or `--stage` leaves out is only observed. A faulty one is
/// passed over, since its own stage reports it.
async fn sketch(mut resolver: Resolver<'_>, documents: &[(Document, bool)]) -> Result<Vec<Item>, Fatal> {
    resolver.learn_kinds(documents.iter().map(|(document, _)| document));
    let mut items = Vec::new();
    for (document, is_run) in documents {
        let (id, Ok(marks)) = (rough_id(document, &resolver.namespace), Marks::read(&document.body)) else { continue };
        if !matters(&id, &document.body, &marks) {
            continue;
        }
        let Some(resource) = resolver.any_version(&id).await? else { continue };
        let (id, mut body) = (resource.id(&id.namespace, &id.name), document.body.clone());
        let is_selected =
            resolver.selector.as_ref().is_none_or(|selector| selector.matches(body.at("metadata.labels")));
        let role = if is_selected && *is_run { Role::Apply } else { Role::Observe };
        if fields::prepare(&id, &mut body).is_ok() {
            items.push(Item { body: Rc::new(body), marks: Rc::new(marks), role, ..Item::named(resource, id) });
        }
    }
    Ok(items)
}

/// Sets an annotation of an object or a Pod template. What is no map is left for the server to refuse.
pub(super) fn annotate(object: &mut Value, key: &str, value: &str) {
    let levels = [&*object, object.at("metadata"), object.at("metadata.annotations")];
    if levels.iter().all(|level| level.is_object() || level.is_null()) {
        object["metadata"]["annotations"][key] = value.into();
    }
}
