//! What a Namespace or CRD holds.

use std::rc::Rc;

use futures::future::try_join_all;

use super::Inspector;
use crate::cluster::Backoff;
use crate::cluster::store::{Blocked, Store, View};
use crate::model::catalog::{Catalog, Resource};
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::{ObjectId, split_api_version};
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::rules::deletion::{Facts, Intent};

impl Inspector<'_> {
    /// Always a new list: nothing that we hold may be old enough to miss a mark.
    pub(super) async fn contents(&self, intent: Intent, Item { id, body, .. }: &Item) -> Result<Vec<Item>, Why> {
        let (kinds, namespace) = if id.is_namespace() {
            let catalog = match self.read_or_excuse(intent, id, "contents", self.whole_catalog(id)).await? {
                Some(catalog) => catalog,
                None => self.session.api.catalog().await.map_err(|error| error.why())?,
            };
            (catalog.stored_kinds().into_iter().filter(|kind| kind.namespaced).collect(), id.name.as_str())
        } else if body.condition_with("Established", "True").is_some() {
            let served = Resource::defined_by(body).next().map(Rc::new);
            let unseen = || Why::new(Reason::Unseen, "it serves no version, so its resources cannot be seen");
            (
                Vec::from_iter(
                    self.read_or_excuse(intent, id, "resources", async { served.ok_or_else(unseen) }).await?,
                ),
                "",
            )
        } else {
            return Ok(Vec::new());
        };
        let store = Store::new(self.session.api.clone());
        let lists = try_join_all(kinds.iter().map(async |kind| {
            let look = |view: &View<'_>| {
                Ok(Blocked::unless_forbidden(view.metadata(kind, namespace))?.map(|collection| collection.objects()))
            };
            self.read_or_excuse(intent, id, &kind.qualified_plural(), self.read(&store, id, look)).await
        }));
        let (mut contents, mut hidden) = (Vec::new(), Vec::new());
        for (kind, list) in kinds.iter().zip(lists.await?) {
            match list {
                Some(Some(objects)) => {
                    contents.extend(objects.into_iter().map(|object| Item::of_live(kind.clone(), object)))
                }
                Some(None) => hidden.push(kind.qualified_plural()),
                None => {}
            }
        }
        if !hidden.is_empty() {
            let kinds = hidden.join(", ");
            self.session.events.warn(format!("cannot list the {kinds} that {id} may hold, so their marks are unknown"));
        }
        Ok(contents)
    }

    /// The kinds of an APIService that is down are unknown, and so is what a Namespace holds of them.
    async fn whole_catalog(&self, namespace: &ObjectId) -> Result<Rc<Catalog>, Why> {
        let (api, mut backoff) = (&self.session.api, Backoff::default());
        if !self.is_surveying {
            api.forget_catalog();
        }
        loop {
            let catalog = api.catalog().await.map_err(|error| error.why())?;
            let Some(outage) = catalog.broken.keys().find_map(|broken| self.outage(&catalog, broken)) else {
                self.session.events.done_waiting(namespace);
                return Ok(catalog);
            };
            let message = format!("cannot see all that it holds: {outage}");
            self.session.events.waiting(namespace, Why::new(Reason::APIServiceUnavailable, message));
            backoff.pause().await;
            api.forget_catalog();
        }
    }

    /// Metrics APIs store nothing, and what an APIService served does not go with a Namespace once it is deleted.
    fn outage(&self, catalog: &Catalog, api_version: &str) -> Option<String> {
        let (group, version) = split_api_version(api_version);
        let service = ObjectId::new("apiregistration.k8s.io", "APIService", "", &format!("{version}.{group}"));
        let is_excused = group.ends_with("metrics.k8s.io") || self.scope.borrow().listed.contains(&service);
        catalog.outage(group).filter(|_| !is_excused)
    }

    /// Says what a deletion takes along that the input does not list.
    pub fn notices(&self, object: &ObjectId, facts: &Facts) -> Vec<String> {
        let scope = self.scope.borrow();
        let tenants = facts.tenants(&scope);
        let tenants =
            (!tenants.is_empty()).then(|| format!("deleting {object} also deletes {}", tenants.join(" and ")));
        let data = facts.lasting_contents().filter(|inner| inner.may_hold_data() && !scope.listed.contains(&inner.id));
        let data = Some(bullets(data.map(|inner| &inner.id))).filter(|names| !names.is_empty());
        let data = data
            .map(|names| format!("deleting {object} also deletes these objects, which are not in the input:{names}"));
        tenants.into_iter().chain(data).collect()
    }
}
