//! Makes the plan of an apply: looks the stages' objects up, reads the facts, and has the plan built.

use std::collections::VecDeque;
use std::rc::Rc;

use super::build::{self, Builder, Draft};
use super::facts::Facts;
use super::observe::Observer;
use super::prune::Pruner;
use super::takeover::Takeover;
use super::{ApplySettings, InventoryWork, Planned, Preflight, Prune, Work, chart};
use crate::inventory::set::Set;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::lifecycle::Lifecycle;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::removal::Readings;
use crate::session::Session;
use crate::source::Input;
use crate::source::desired::{Desired, DesiredStage, Objects};
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;
use crate::source::resolve::{Resolver, rough_id};
use crate::source::stages::in_stage;
use crate::write::Terms;

pub struct Planner<'a> {
    pub session: &'a Session,
    pub settings: &'a ApplySettings,
    pub set: Option<&'a Set>,
    pub releases: Releases<'a>,
    pub resolver: Resolver<'a>,
    pub takeover: Option<Takeover>,
}

impl<'a> Planner<'a> {
    pub fn new(session: &'a Session, settings: &'a ApplySettings, input: &'a Input, set: Option<&'a Set>) -> Self {
        let releases = Releases { session, helm: input.helm.as_ref() };
        Self { session, settings, set, releases, resolver: Resolver::new(session, input, Role::Apply), takeover: None }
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
        let pruner = self
            .set
            .filter(|_| self.settings.prune != Prune::Never)
            .map(|set| Pruner::new(self, set, desired.lifecycle));
        let mut planned = self.plan_stages(desired, self.resolver.clone(), readings, pruner, true).await?;
        planned.plan.push(None, Work::Verify);
        if let Some(takeover) = &self.takeover {
            planned.plan.push(None, Work::Inventory(InventoryWork::Retire(Box::new(takeover.clone()))));
        }
        Ok(planned)
    }

    /// Stages whose turn has come. What has run meanwhile may have added kinds.
    pub async fn plan_deferred(&self, desired: Desired) -> Result<Planned, Fatal> {
        self.session.api.forget_catalog();
        let mut resolver = self.resolver.clone();
        resolver.expects_new_kinds = true;
        self.plan_stages(desired, resolver, Readings::new(&self.session.api), None, false).await
    }

    async fn plan_stages(
        &self,
        desired: Desired,
        mut resolver: Resolver<'_>,
        readings: Readings,
        mut pruner: Option<Pruner<'_>>,
        is_start: bool,
    ) -> Result<Planned, Fatal> {
        let Desired { stages, lifecycle, wait, mut config, spared } = desired;
        let is_patient = self.is_reviewed();
        let observer = Observer { session: self.session, store: &readings.store, set: self.set, is_patient };
        config.settle(self.session, &resolver, &self.set.map(|set| set.members.versions()).unwrap_or_default()).await?;
        let mut drafts = self.draft(stages, &mut resolver, &observer).await?;
        for draft in &mut drafts {
            if let Draft::Objects(_, resolved) = draft {
                *resolved = config.rename(std::mem::take(resolved));
            }
        }
        let facts = self.observe(&drafts, &resolver, &observer, lifecycle).await?;
        let home = self.set.filter(|_| is_start).map(|set| self.home(set, &drafts, &facts)).transpose()?.flatten();
        let mut early = None;
        if let Some(pruner) = &mut pruner {
            pruner.list(spared.iter().chain(config.versions()));
            pruner.list_drafts(&drafts, &resolver).await?;
            early = pruner.find_formers(&drafts, home.is_some()).await?;
        }
        // The prune at the end must know that everything is ready, and so must the end of a takeover.
        let wait = wait || self.takeover.is_some() || pruner.as_ref().is_some_and(Pruner::may_have_work);
        give_way().await;
        let builder = Builder {
            facts: &facts,
            settings: self.settings,
            terms: self.terms(lifecycle),
            namespace: &self.session.api.connection.namespace,
            may_defer: !self.is_reviewed(),
            config,
            wait,
            home,
            early,
        };
        let mut plan = builder.build(drafts)?;
        give_way().await;
        if let Some(pruner) = pruner {
            pruner.add_to(&mut plan, &facts).await?;
        }
        Ok(Planned { plan, readings })
    }

    /// Looks up the stages' objects, up to the first stage that has to wait for an earlier one.
    async fn draft(
        &self,
        stages: Vec<DesiredStage>,
        resolver: &mut Resolver<'_>,
        observer: &Observer<'_>,
    ) -> Result<Vec<Draft>, Fatal> {
        let mut stages = VecDeque::from(stages);
        let mut drafts = Vec::new();
        while let Some(mut stage) = stages.pop_front() {
            // A chart or an APIService may bring kinds that cannot be known before it has run.
            let may_defer = !self.is_reviewed() && drafts.iter().any(|draft| !matches!(draft, Draft::Objects(..)));
            let as_it_was = may_defer.then(|| stage.clone());
            let in_its_stage = |fatal: Fatal| in_stage(stage.label.name.as_deref(), fatal);
            let resolved = match std::mem::replace(&mut stage.objects, Objects::Documents(Vec::new())) {
                Objects::Resolved(resolved) => Ok(resolved),
                Objects::Documents(documents) => resolver.resolve(documents).await,
                Objects::Chart(release) => {
                    let preview = match self.previews(&release, &drafts, resolver, observer).await? {
                        true => Some(chart::preview(self.releases, &release, resolver).await),
                        false => None,
                    };
                    // Helm will say itself what is wrong with a chart.
                    let preview = preview
                        .filter(|preview| preview.is_ok() || self.is_reviewed())
                        .transpose()
                        .map_err(in_its_stage)?;
                    let is_opaque = preview.is_none();
                    drafts.push(Draft::Chart(stage, release, preview.map(Box::new)));
                    if is_opaque { break } else { continue }
                }
            };
            let mut resolved = match (resolved, as_it_was) {
                (Err(_), Some(stage)) => {
                    stages.push_front(stage);
                    break;
                }
                (resolved, _) => resolved.map_err(in_its_stage)?,
            };
            let postponed = std::mem::take(&mut resolved.postponed);
            drafts.push(Draft::Objects(stage.clone(), resolved));
            if !postponed.is_empty() {
                drafts.push(Draft::Deferred(vec![DesiredStage { objects: Objects::Documents(postponed), ..stage }]));
            }
        }
        drafts.extend((!stages.is_empty()).then(|| Draft::Deferred(stages.into())));
        Ok(drafts)
    }

    /// Whether a chart is rendered to see what it would do. That takes long, and a first install has nothing to lose.
    async fn previews(
        &self,
        release: &Release,
        earlier: &[Draft],
        resolver: &Resolver<'_>,
        observer: &Observer<'_>,
    ) -> Result<bool, Fatal> {
        if self.is_reviewed() || self.settings.diff || self.settings.preflight != Preflight::Auto {
            return Ok(self.is_reviewed() || self.settings.diff || self.settings.preflight == Preflight::Always);
        }
        let items = Vec::from_iter(earlier.iter().flat_map(Draft::items).filter(|item| !item.id.is_namespace_or_crd()));
        let facts = observer.facts(&items, &[], &[], resolver).await?;
        let has_succeeded = facts.set.iter().flat_map(|set| set.members.values()).any(|member| !member.new);
        let installed = self.releases.helm()?.manifest(release, self.releases.namespace(release));
        Ok(has_succeeded
            || items.iter().any(|item| facts.shows_upgrade(&item.id))
            || matches!(installed.await, Ok(Some(_))))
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
                Draft::Chart(_, release, _) => namespaces.push(self.releases.namespace(release)),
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
        let listed = drafts
            .iter()
            .filter(|draft| matches!(draft, Draft::Objects(..)))
            .flat_map(Draft::items)
            .find(|item| item.id == id);
        let deferred =
            drafts.iter().flat_map(|draft| if let Draft::Deferred(stages) = draft { &stages[..] } else { &[] });
        let is_deferred = deferred.flat_map(DesiredStage::documents).any(|document| rough_id(document, "") == id);
        match listed {
            Some(item) => Ok(Some(Item { marks: Rc::default(), ..item.clone() })),
            None => {
                build::implicit_namespace(&id, facts, self.settings.create_namespace || is_deferred, "the set's record")
                    .map(Some)
            }
        }
    }
}
