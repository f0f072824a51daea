//! Makes the plan of an apply: looks the stages' objects up, reads the facts, and has the plan built.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use futures::future::try_join_all;

use super::build::{self, Builder, Draft};
use super::drafter::Drafter;
use super::facts::Facts;
use super::listing::Listing;
use super::observe::Observer;
use super::prune::{self, Pruner};
use super::takeover::Takeover;
use super::{ApplySettings, InventoryWork, Late, Plan, Planned, Prune, Work, graph};
use crate::cluster::{Backoff, patience};
use crate::helm::Renderer;
use crate::inventory::set::Set;
use crate::model::catalog::{Resource, built_in};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::lifecycle::Lifecycle;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::removal::Readings;
use crate::rules::fields::helm::release_of;
use crate::session::Session;
use crate::source::desired::{Desired, DesiredStage, Objects};
use crate::source::resolve::{Resolver, rough_id};
use crate::source::{Input, images};
use crate::write::Terms;

pub struct Planner<'a> {
    pub session: &'a Session,
    pub settings: &'a ApplySettings,
    pub set: Option<&'a Set>,

    pub resolver: Resolver<'a>,
    pub takeover: Option<Takeover>,
    renderer: Renderer,
    /// It grows as deferred stages are planned.
    pub listing: RefCell<Listing>,
    /// The stages that `--stage` leaves out, until their objects are listed.
    others: RefCell<Vec<DesiredStage>>,
}

/// Each draft after those that it follows. `releases` has the Helm releases of all stages, by their places.
fn in_order(drafts: Vec<Draft>, facts: &Facts, releases: &BTreeMap<usize, ObjectId>) -> Vec<Draft> {
    let crds = drafts.iter().flat_map(Draft::items).map(|item| &item.id).filter(|id| id.is_crd());
    let new_crds = Vec::from_iter(crds.filter(|id| facts.lacks(id)).cloned());
    let mut drafts = graph::link(drafts, Draft::label_mut, |draft| draft.contents(&new_crds));
    for label in drafts.iter_mut().map(Draft::label_mut) {
        label.after_releases = label.after.iter().filter_map(|at| releases.get(at).cloned()).collect();
    }
    drafts
}

impl<'a> Planner<'a> {
    pub fn new(session: &'a Session, settings: &'a ApplySettings, input: &'a Input, set: Option<&'a Set>) -> Self {
        let mut resolver = Resolver::new(session, input, Role::Apply);
        resolver.keeps_tests = settings.test;
        Self {
            session,
            settings,
            set,
            resolver,
            takeover: None,
            renderer: Renderer::new(session.api.connection.clone()),
            listing: RefCell::default(),
            others: RefCell::default(),
        }
    }

    /// A plan that is shown or compared must be whole, so nothing in it is left until its turn.
    pub(super) fn is_reviewed(&self) -> bool {
        self.session.settings.is_dry_run() || self.settings.expect_plan.is_some()
    }

    pub fn terms(&self, lifecycle: Lifecycle) -> Terms {
        Terms {
            recreate: self.settings.recreate,
            inherited: self.takeover.as_ref().map(Takeover::inherited),
            prunes_later: self.settings.prune == Prune::Last,
            ..Terms::of(self.session, lifecycle, self.set)
        }
    }

    /// The whole run: its stages, then the prune, then a last look.
    pub async fn plan(&self, desired: Desired, readings: Readings) -> Result<Planned, Fatal> {
        let pruner =
            self.set.filter(|_| self.settings.prune != Prune::Never).map(|set| Pruner::new(self, set, &desired));
        self.others.replace(desired.others.clone());
        let mut planned = self.plan_stages(desired, self.resolver.clone(), readings, pruner, true).await?;
        planned.plan.ends_at_failure = self.settings.undo.is_some() || self.session.settings.waiting.fail_fast;
        planned.plan.push(None, Work::Verify);
        if let Some(takeover) = &self.takeover {
            planned.plan.push(None, Work::Inventory(InventoryWork::Retire(Box::new(takeover.clone()))));
        }
        Ok(planned)
    }

    /// Stages whose turn has come. What has run meanwhile may have added kinds.
    pub async fn plan_deferred(&self, desired: Desired, kinds: &[Rc<Resource>]) -> Result<Planned, Fatal> {
        let (api, mut backoff) = (&self.session.api, Backoff::default());
        loop {
            api.forget_catalog();
            let is_served = async |kind: &Rc<Resource>| {
                Ok::<_, Fatal>(api.catalog().await?.exact(&kind.api_version(), &kind.kind).is_some())
            };
            if !try_join_all(kinds.iter().map(is_served)).await?.contains(&false)
                || !backoff.again(patience::SERVING).await
            {
                break;
            }
        }
        let mut resolver = self.resolver.clone();
        resolver.expects_new_kinds = true;
        self.plan_stages(desired, resolver, Readings::new(&self.session.api), None, false).await
    }

    async fn plan_stages(
        &self,
        desired: Desired,
        resolver: Resolver<'a>,
        readings: Readings,
        mut pruner: Option<Pruner<'_>>,
        is_start: bool,
    ) -> Result<Planned, Fatal> {
        let Desired { stages, others, lifecycle, wait, mut config, spared, mut unmatched_images, .. } = desired;
        let Self { session, settings, set, .. } = *self;
        let is_patient = self.is_reviewed();
        let observer = Observer { session, store: &readings.store, set, is_patient };
        let mut drafter = Drafter {
            session,
            settings,
            set,
            renderer: &self.renderer,
            store: &readings.store,
            resolver,
            may_defer: !self.is_reviewed(),
        };
        let home = &session.api.connection.namespace;
        let places =
            stages.iter().chain(&others).filter_map(|stage| Some((stage.label.index, stage.release_id(home)?)));
        let release_places = BTreeMap::from_iter(places);
        let mut drafts = drafter.draft(stages).await?;

        let charts = Vec::from_iter(drafts.iter().filter_map(Draft::chart));
        let releases = Vec::from_iter(charts.iter().flat_map(|chart| &chart.release));
        unmatched_images.retain(|name| !releases.iter().any(|release| release.rendered.images.contains(name)));
        let mut rendered = Vec::from_iter(releases.iter().flat_map(|release| &release.resolved.items));
        // A chart that is not run is rendered only if something may have moved into it, or depend on it.
        let needs_other_charts = !unmatched_images.is_empty()
            || config.is_asked(&rendered)
            || releases.iter().any(|release| !release.formers.is_empty())
            || pruner.as_ref().is_some_and(|pruner| pruner.has_dropped_members(&drafts));
        let is_needed = |stage: &DesiredStage| needs_other_charts || !matches!(stage.objects, Objects::Chart(_));
        let others = Vec::from_iter(self.others.borrow().iter().filter(|stage| is_needed(stage)).cloned());
        let mut news = Listing::default();
        let (of_others, other_images) = Box::pin(drafter.list_others(&others, &mut news)).await?;
        unmatched_images.retain(|name| !other_images.contains(name));
        if releases.len() == charts.len() {
            images::refuse_unmatched(&unmatched_images)?;
        }
        rendered.extend(&of_others);
        config
            .settle(session, &drafter.resolver, &rendered, &set.map(|set| set.members.versions()).unwrap_or_default())
            .await?;
        let needs_listing = pruner.is_some() || !charts.is_empty() || !is_start;
        for draft in &mut drafts {
            match draft {
                Draft::Objects(_, resolved) => *resolved = config.rename(std::mem::take(resolved)),
                Draft::Chart(_, chart) => chart.spare(&spared),
                _ => {}
            }
        }
        if needs_listing {
            drafter.list(&drafts, &mut news).await?;
            news.add(usize::MAX, spared.iter().chain(config.versions()));
        }
        self.take_in(news, is_needed);
        let facts = self.observe(&drafts, &drafter.resolver, &observer, lifecycle).await?;

        // An object may have moved here from a chart that is not run.
        let lives = drafts.iter().flat_map(Draft::items).filter_map(|item| facts.live(&item.id));
        let owners = HashSet::<ObjectId>::from_iter(
            lives.filter_map(|live| release_of(live)).map(|(namespace, name)| ObjectId::of_release(namespace, name)),
        );
        let is_owner = |stage: &DesiredStage| stage.release_id(home).is_some_and(|release| owners.contains(&release));
        let (owners, mut news) =
            (Vec::from_iter(self.others.borrow().iter().filter(|stage| is_owner(stage)).cloned()), Listing::default());
        Box::pin(drafter.list_others(&owners, &mut news)).await?;
        self.take_in(news, is_owner);
        let mut listing = self.listing.borrow().clone();
        if is_start {
            drafts = in_order(drafts, &facts, &release_places);
        }
        let home = set.filter(|_| is_start).map(|set| self.home(set, &drafts, &facts)).transpose()?.flatten();
        let mut early = None;
        if let Some(pruner) = &mut pruner {
            early = pruner.find_formers(&drafts, &mut listing, home.is_some()).await?;
            self.listing.borrow_mut().dropped.clone_from(&listing.dropped);
        }
        // The prune at the end must know that everything is ready, and so must the end of a takeover.
        let wait = wait
            || settings.has_checks()
            || self.takeover.is_some()
            || pruner.as_ref().is_some_and(Pruner::may_have_work);
        give_way().await;
        let builder = Builder {
            facts: &facts,
            settings,
            terms: self.terms(lifecycle),
            listing: &listing,
            may_defer: !self.is_reviewed(),
            config,
            wait,
            home,
            early,
            written: HashSet::new(),
        };
        let mut plan = Plan { is_partial: !is_start, ..builder.build(drafts)? };

        give_way().await;
        let unscaled = prune::survey_releases(self, &mut plan, &facts).await?;
        plan.closing.extend(unscaled.into_iter().map(|work| (Late::Removals, work)));
        if is_start {
            let may_have_tests = plan.closing.iter().any(|(late, _)| *late == Late::Tests)
                || plan.phases.iter().any(|phase| matches!(phase.work, Work::Deferred(_)));
            if settings.test && !may_have_tests {
                session.events.warn("--test has nothing to run: the input has no test hook");
            }
            plan.close(settings);
        }
        if let Some(pruner) = pruner {
            pruner.add_to(&mut plan, &facts).await?;
        }
        Ok(Planned { plan, readings })
    }

    /// Deferred stages may be planned side by side, so each adds what it has listed in one step.
    fn take_in(&self, news: Listing, is_listed: impl Fn(&DesiredStage) -> bool) {
        self.listing.borrow_mut().update(news);
        self.others.borrow_mut().retain(|stage| !is_listed(stage));
    }

    async fn observe(
        &self,
        drafts: &[Draft],
        resolver: &Resolver<'_>,
        observer: &Observer<'_>,
        lifecycle: Lifecycle,
    ) -> Result<Facts, Fatal> {
        let items = Vec::from_iter(drafts.iter().flat_map(Draft::items).filter(|item| item.role == Role::Apply));
        let mut bystanders = Vec::new();
        let mut namespaces = Vec::from_iter(self.set.map(|set| set.parent.namespace.as_str()));
        for draft in drafts {
            match draft {
                Draft::Objects(_, all) if build::tell_installs_apart(&all.items) => bystanders.extend(&all.bystanders),
                Draft::Chart(_, chart) => {
                    namespaces.push(&chart.chart.release.namespace);
                    bystanders.extend(chart.release.iter().flat_map(|release| &release.formers));
                }
                _ => {}
            }
        }
        // What is shown is masked by the values of the Secrets that have been read, so these are read too.
        let is_shown = self.settings.needs_every_object || self.settings.diff;
        let members = self.set.iter().flat_map(|set| set.members.all()).filter(|(id, _)| is_shown && id.is_secret());
        let members = Vec::from_iter(members.map(|(id, _)| Item::named(built_in("Secret"), id)));
        bystanders.extend(&members);
        for draft in drafts.iter().filter(|_| is_shown) {
            if let Draft::Objects(_, all) = draft {
                bystanders.extend(all.bystanders.iter().filter(|item| item.id.is_secret()));
            }
        }
        let mut facts = observer.facts(&items, &bystanders, &namespaces, resolver).await?;
        if let Some((item, why)) = items
            .iter()
            .find_map(|item| Some((item, facts.doubt(&item.id)?)))
            .filter(|_| self.settings.needs_every_object)
        {
            return Err(Fatal::failed(format!("{}: {}", item.id, why.message)));
        }
        facts.charts = observer.charts(&Vec::from_iter(drafts.iter().filter_map(Draft::chart)), &facts).await?;
        if lifecycle == Lifecycle::Rollback {
            facts.pods = observer.readers_of_config(&items, &facts).await;
        }
        Ok(facts)
    }

    /// The Namespace for the set's record, if it is missing.
    fn home(&self, set: &Set, drafts: &[Draft], facts: &Facts) -> Result<Option<Item>, Fatal> {
        let id = ObjectId::of_namespace(&set.parent.namespace);
        if !facts.lacks(&id) {
            return Ok(None);
        }
        let listed = drafts.iter().flat_map(Draft::items).find(|item| item.id == id);
        let is_to_come = |draft: &Draft| match draft {
            Draft::Unread(stage) => stage.documents().iter().any(|document| rough_id(document, "") == id),
            Draft::Chart(_, chart) => chart.options.create_namespace && chart.chart.release.namespace == id.name,
            _ => false,
        };
        let is_deferred = drafts.iter().any(is_to_come);
        match listed {
            Some(item) => Ok(Some(Item { marks: Rc::default(), ..item.clone() })),
            None => {
                build::implicit_namespace(&id, facts, self.settings.create_namespace || is_deferred, "the set's record")
                    .map(Some)
            }
        }
    }
}
