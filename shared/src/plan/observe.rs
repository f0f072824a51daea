//! Reads the facts for a plan, for all its stages side by side.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures::future::{OptionFuture, join_all, try_join_all};
use serde_json::Value;
use tokio::time::timeout;

use super::build::ChartDraft;
use super::facts::{Facts, Observed, SetFacts};
use crate::cluster::store::{Blocked, Store, View, begin_reading};
use crate::cluster::{Request, patience};
use crate::helm::deployed_charts;
use crate::inventory::lookup::name_of_set;
use crate::inventory::set::Set;
use crate::model::catalog::{Resource, built_in};
use crate::model::error::{Fatal, Why};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::PART_OF;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::crds::{self, DeployedChart};
use crate::session::Session;
use crate::source::config::is_config;
use crate::source::resolve::Resolver;
use crate::write::replicas::{is_autoscaler, is_left_to_autoscaler};

pub struct Observer<'a> {
    pub session: &'a Session,
    pub store: &'a Rc<Store>,
    pub set: Option<&'a Set>,
    /// Whether a custom resource that cannot be read is waited for. This very run may be the one that repairs it.
    pub is_patient: bool,
}

fn namespace(name: &str) -> Item {
    Item::named(built_in("Namespace"), ObjectId::of_namespace(name))
}

impl Observer<'_> {
    /// `items` are to be applied, `others` only have to be seen, and `namespaces` are needed beside theirs.
    pub async fn facts(
        &self,
        items: &[&Item],
        others: &[&Item],
        namespaces: &[&str],
        resolver: &Resolver<'_>,
    ) -> Result<Facts, Fatal> {
        let mut facts = Facts::default();
        let listed: HashSet<&ObjectId> = items.iter().map(|item| &item.id).collect();
        let needed =
            BTreeSet::from_iter(items.iter().map(|item| item.id.namespace.as_str()).chain(namespaces.iter().copied()));
        let mut outside = Vec::from_iter(needed.into_iter().filter(|name| !name.is_empty()).map(namespace));
        for id in items.iter().flat_map(|item| &item.marks.depends_on) {
            let resource =
                resolver.any_version(id).await?.filter(|resource| resource.namespaced != id.namespace.is_empty());
            facts.dependencies.extend(resource.map(|resource| (id.clone(), resource)));
        }
        outside.extend(facts.dependencies.iter().map(|(id, resource)| Item::named(resource.clone(), id.clone())));
        outside.retain(|item| !listed.contains(&item.id));
        let mut all = Vec::from_iter(items.iter().chain(others).copied().chain(&outside));
        all.retain(|item| !item.has_generated_name());
        begin_reading(self.store, all.iter().copied());
        let custom = all.iter().filter(|item| item.resource.is_custom());
        let custom = Vec::from_iter(custom.map(|item| (item.resource.clone(), item.id.clone())));
        if !custom.is_empty() {
            self.store.prefetch_if_served(custom);
        }
        let reads = join_all(all.iter().map(|item| Box::pin(self.read(item, &listed))));
        let (reads, crds) = tokio::join!(reads, self.terminating_crds(items, &listed));
        for (item, (observed, is_served)) in all.iter().zip(reads) {
            facts.objects.insert(item.id.clone(), observed);
            facts.unserved.extend((!is_served).then(|| item.resource.clone()));
        }
        facts.objects.extend(crds);
        facts.autoscaled = self.autoscaled(items, &facts).await?;
        facts.set = OptionFuture::from(self.set.map(|set| self.set_facts(set, items, &facts))).await;
        Ok(facts)
    }

    /// Also returns whether the cluster serves the item's version.
    async fn read(&self, item: &Item, listed: &HashSet<&ObjectId>) -> (Observed, bool) {
        let look = async |resource: &Rc<Resource>, id: &ObjectId| {
            let look = |view: &View<'_>| match view.object(resource, id) {
                Err(Blocked::Forbidden(why)) => Ok(Observed::Hidden(why)),
                live => Ok(live?.map_or(Observed::Absent, Observed::Live)),
            };
            match (self.store.read(look).await.unwrap_or_else(Observed::Unknown), self.set) {
                (Observed::Live(live), Some(set)) => Observed::Live(set.as_moved(live)),
                (observed, _) => observed,
            }
        };
        if !item.resource.is_custom() {
            return (look(&item.resource, &item.id).await, true);
        }
        let read = async {
            let crd = ObjectId::of_crd(&item.resource.qualified_plural());
            if listed.contains(&crd)
                && matches!(look(&built_in("CustomResourceDefinition"), &crd).await, Observed::Absent)
            {
                return (Observed::Absent, true);
            }
            match self.store.served_version(&item.resource).await {
                Ok(served) => (look(&served, &item.id).await, served == item.resource),
                Err(why) => (Observed::Unknown(why), true),
            }
        };
        let patience = if self.is_patient { patience::UNTIL_DEADLINE } else { patience::PREVIEW };
        let too_late = || (Observed::Unknown(Why::new(Reason::Unseen, "it cannot be read")), true);
        timeout(patience, read).await.unwrap_or_else(|_| too_late())
    }

    /// Metadata is enough for the CRDs outside the input, and a CRD can be a megabyte.
    async fn terminating_crds(&self, items: &[&Item], listed: &HashSet<&ObjectId>) -> Vec<(ObjectId, Observed)> {
        let needed =
            items.iter().flat_map(|item| item.namespace_and_crd()).filter(|id| id.is_crd() && !listed.contains(id));
        let reads = BTreeSet::from_iter(needed).into_iter().map(async |id| {
            let request = Request::get(&built_in("CustomResourceDefinition"), "", &id.name).metadata();
            let crd = self.session.api.json(&request).await.ok().filter(Json::is_terminating)?;
            Some((id, Observed::Live(Rc::new(crd))))
        });
        join_all(reads).await.into_iter().flatten().collect()
    }

    async fn autoscaled(&self, items: &[&Item], facts: &Facts) -> Result<HashSet<ObjectId>, Why> {
        let planned = Vec::from_iter(items.iter().copied().filter(|item| is_autoscaler(&item.id)));

        let scalable = items
            .iter()
            .filter_map(|item| Some((item, facts.live(&item.id).filter(|live| live.has("spec.replicas"))?)));
        let looks = scalable.map(async |(item, live)| {
            let is_scaled =
                is_left_to_autoscaler(self.store, item, live, &planned, self.session.manager_of(item)).await?;
            Ok::<_, Why>(is_scaled.then(|| item.id.clone()))
        });
        Ok(try_join_all(looks).await?.into_iter().flatten().collect())
    }

    async fn set_facts(&self, set: &Set, items: &[&Item], facts: &Facts) -> SetFacts {
        let mut rivals = HashMap::new();
        let labelled = items.iter().filter(|item| item.can_join()).filter_map(|item| {
            let live = facts.live(&item.id).filter(|_| !item.id.is_namespace_or_crd());
            Some((item, live.and_then(|live| live.label(PART_OF)).or(item.body.label(PART_OF))?))
        });
        // The first one ends the run.
        for (item, other) in labelled.filter(|(_, other)| *other != set.id).take(1) {
            rivals.insert(
                other.into(),
                name_of_set(self.session, other, [&item.id.namespace, &set.parent.namespace]).await,
            );
        }
        SetFacts {
            id: set.id.clone(),
            parent: set.parent.clone(),
            members: set.members.all().into_iter().collect(),
            rivals,
        }
    }

    /// The charts of all deployed releases. They are much to read, and matter only if a chart would change a CRD.
    pub async fn charts(&self, charts: &[&ChartDraft], facts: &Facts) -> Result<Vec<DeployedChart>, Fatal> {
        let would_change = |chart: &&&ChartDraft| {
            chart.crds.iter().filter(|item| item.id.is_crd()).any(|item| {
                facts.live(&item.id).is_some_and(|live| {
                    crds::other_manager(live, &chart.chart.release).is_none() && crds::differs(&item.body, live)
                })
            })
        };
        match charts.iter().find(would_change) {
            Some(chart) => deployed_charts(&self.session.api, &chart.chart.release.namespace).await,
            None => Ok(Vec::new()),
        }
    }

    /// The Pods that may have read configuration which `items` take back. Those that cannot be listed are left running.
    pub async fn readers_of_config(&self, items: &[&Item], facts: &Facts) -> Vec<Value> {
        let differs = |item: &&&Item| {
            let differs = |live: &Rc<Value>| ["data", "binaryData"].iter().any(|field| live[field] != item.body[field]);
            is_config(&item.id) && facts.live(&item.id).is_some_and(differs)
        };
        let pods = built_in("Pod");
        let namespaces = BTreeSet::from_iter(items.iter().filter(differs).map(|item| &item.id.namespace));
        let lists = namespaces
            .into_iter()
            .map(async |name| self.session.api.list(&pods, &Request::list(&pods, name).metadata_list()).await);
        join_all(lists).await.into_iter().flatten().flatten().collect()
    }
}
