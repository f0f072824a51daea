//! Turns the objects of one stage after another into changes.

use std::collections::HashSet;
use std::rc::Rc;

use super::config::Config;
use super::helm::Releases;
use super::prune::Pruner;
use super::resolve::{Resolved, Resolver, rough_id};
use super::{ApplySettings, Change, Earlier, Preflight, Prune, hooks, membership, namespaces, observe, read_all};
use crate::cluster::store::Store;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::loss::Loss;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::rules::order;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;

#[derive(Clone)]
pub struct Planner<'a> {
    pub session: &'a Session,
    pub settings: &'a ApplySettings,
    pub releases: Releases<'a>,
    pub resolver: Resolver<'a>,
    pub config: Config,
    pub set: Option<&'a Set>,
    pub pruner: Option<Pruner<'a>>,
    /// Whether more input follows the objects at hand, so that a member which they lack may not be a former one.
    pub has_more: bool,
    /// What the stages that were only rehearsed would have made.
    pub to_come: HashSet<ObjectId>,
    pub earlier: Earlier,
    /// The set's namespace, if it had to be made before anything else and so has had its result.
    pub home: Option<ObjectId>,
    /// A store that has begun to read the next objects, while the lock was taken.
    pub read_ahead: Option<Rc<Store>>,
}

pub struct Prepared<'a> {
    pub change: Change<'a>,
    /// Those that do not run with the change too.
    pub all_hooks: Vec<Item>,
    /// The prunes at the end, to ask about now.
    pub later: Vec<Loss>,
}

impl<'a> Planner<'a> {
    pub fn new(session: &'a Session, settings: &'a ApplySettings, input: &'a Input, set: Option<&'a Set>) -> Self {
        let pruner = set.filter(|_| settings.prune != Prune::Never);
        Self {
            session,
            settings,
            releases: Releases { session, helm: input.helm.as_ref() },
            resolver: Resolver::new(session, input, Role::Apply),
            config: Config::default(),
            set,
            pruner: pruner.map(|set| Pruner::new(session, set, input.selector.as_ref())),
            has_more: false,
            to_come: HashSet::new(),
            earlier: Earlier::default(),
            home: None,
            read_ahead: None,
        }
    }

    /// Notes that the input has these, so that they are not pruned.
    pub fn list<'i>(&mut self, items: impl IntoIterator<Item = &'i Item>) {
        if let Some(pruner) = &mut self.pruner {
            pruner.listed.extend(items.into_iter().map(|item| (item.id.clone(), item.clone())));
        }
    }

    /// The server has given an item its name.
    pub fn rename(&mut self, prefix: &ObjectId, named: &Item) {
        if let Some(pruner) = &mut self.pruner {
            pruner.listed.remove(prefix);
        }
        self.list([named]);
    }

    /// Goes on as if a change had been made.
    pub fn assume(&mut self, change: &Change<'_>) {
        self.to_come.extend(change.items.iter().map(|item| item.id.clone()));
        self.earlier.add(change);
        self.config.assume(change);
        self.list(&change.items);
    }

    /// Lists documents whose version is not served yet, as far as another version of their kind is.
    pub async fn list_documents(&mut self, documents: &[Document]) -> Result<(), Fatal> {
        for document in documents {
            let id = rough_id(document, &self.resolver.namespace);
            if let Some(resource) = self.resolver.any_version(&id).await? {
                self.list(&[Item::named(resource.clone(), resource.id(&id.namespace, &id.name))]);
            }
        }
        Ok(())
    }

    pub async fn prepare(&mut self, resolved: Resolved, keep: bool, wait: bool) -> Result<Prepared<'a>, Fatal> {
        let resolved = Box::pin(self.config.rename(self.session, &self.resolver, resolved)).await?;
        let (Resolved { mut items, bystanders, .. }, session, settings) = (resolved, self.session, self.settings);
        for item in &mut items {
            item.reported &= Some(&item.id) != self.home.as_ref();
            item.is_in_kept_stage |= keep && !item.is_hook();
        }
        self.list(bystanders.iter().chain(&items));
        let store = self.read_ahead.take().unwrap_or_else(|| observe(session, &items));
        let custom = items.iter().filter(|item| item.resource.is_custom() && !item.has_generated_name());
        let custom = Vec::from_iter(custom.map(|item| (item.resource.clone(), item.id.clone())));
        // Without preflight they are read only at their turn, when the run may have repaired their CRD.
        if !custom.is_empty() && settings.preflight != Preflight::Never {
            store.prefetch_if_served(custom);
        }
        give_way().await;
        let all_hooks = hooks::select(session, &store, &mut items, &bystanders).await?;
        self.config.stamp(&store, &mut items).await?;
        let set_id = self.set.map(|set| set.id.as_str());
        items.extend(
            namespaces::check(session, &store, &items, &self.to_come, set_id, settings.create_namespace).await?,
        );
        items.extend(self.outside_dependencies(&store, &items).await?);

        let remove_first = settings.prune == Prune::First;
        let mut early = match self.pruner.as_mut().filter(|_| !self.has_more) {
            Some(pruner) => pruner.early(&items, remove_first).await?,
            None => Default::default(),
        };
        for doomed in early.survey.iter_mut().flat_map(|survey| survey.doomed.drain(..)) {
            store.track(&doomed.resource, &doomed.id);
            items.push(doomed);
        }
        order::sort(&mut items);
        // The prune at the end must know that everything is ready, and so must the end of a takeover.
        let wait = wait || self.set.is_some_and(Set::is_inheriting) || (self.pruner.is_some() && !early.is_all);
        let moving_services = moving_services(&store, &items).await?;
        give_way().await;
        let plan = order::plan(&items, &order::Options { wait, remove_first, moving_services })?;
        give_way().await;
        if let Some(set) = self.set {
            membership::check(session, set, &store, &items).await?;
        }
        let mut change = Change::new(session, store, items, plan, self.set).allowing(settings.recreate);
        change.helm_release = settings.take_over_helm.as_deref();
        change.prunes_later = settings.prune == Prune::Last;
        if let Some(survey) = early.survey {
            change = Change { notices: survey.notices, ..change.removing(survey.removal) };
        }
        Ok(Prepared { change, all_hooks, later: early.later })
    }

    /// What `depends-on` names outside the input is waited for, but must at least exist.
    async fn outside_dependencies(&self, store: &Store, items: &[Item]) -> Result<Vec<Item>, Fatal> {
        let mut known: HashSet<&ObjectId> = items.iter().map(|item| &item.id).chain(&self.to_come).collect();
        let mut outside = Vec::new();
        for (item, id) in items
            .iter()
            .flat_map(|item| item.marks.depends_on.iter().map(move |id| (item, id)))
            .filter(|(_, id)| known.insert(id))
        {
            let resource =
                self.resolver.any_version(id).await?.filter(|resource| resource.namespaced != id.namespace.is_empty());
            let needed = resource.map(|resource| Item { reported: false, ..Item::named(resource, id.clone()) });
            if read_all(store, &needed, false).await?.pop().flatten().is_none() {
                let place = item
                    .origin
                    .as_ref()
                    .map(|it| it.at(&["metadata", "annotations", "config.kubernetes.io/depends-on"]).to_string());
                return Err(Fatal::input(format!(
                    "{}: {} depends on {id}, which is neither in the input nor in the cluster",
                    place.unwrap_or_default(),
                    item.id.short()
                )));
            }
            outside.extend(needed);
        }
        Ok(outside)
    }
}

/// A headless Service moves at once, as its Pods may need their DNS names to become ready.
async fn moving_services(store: &Store, items: &[Item]) -> Result<Vec<usize>, Fatal> {
    let is_service = |item: &Item| {
        item.role == Role::Apply
            && item.id.group_kind() == ("", "Service")
            && item.body.text("spec.clusterIP") != "None"
    };
    let services: Vec<usize> = (0..items.len()).filter(|&at| is_service(&items[at])).collect();
    let lives = read_all(store, services.iter().map(|&at| &items[at]), true).await?;
    let moves = |at: usize, live: &serde_json::Value| {
        !live.is_terminating() && live.at("spec.selector") != items[at].body.at("spec.selector")
    };
    Ok(services
        .iter()
        .zip(lives)
        .filter(|(at, live)| live.as_deref().is_some_and(|live| moves(**at, live)))
        .map(|(at, _)| *at)
        .collect())
}
