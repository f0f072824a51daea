//! Renders the charts of a run side by side, and looks up the objects of all its stages.

use std::rc::Rc;

use futures::FutureExt;
use futures::future::OptionFuture;
use futures::future::try_join_all;

use super::ApplySettings;
use super::build::{ChartDraft, Draft, ReleaseDraft};
use super::listing::Listing;
use super::release::with_kinds;
use crate::cluster::store::{Store, begin_reading};
use crate::helm::{Renderer, Sight};
use crate::inventory::set::Set;
use crate::model::catalog::Resource;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::marks::{self, Marks, Moment};
use crate::model::object::ObjectId;
use crate::session::Session;
use crate::source::chart::{self, Attempt, Rendered};
use crate::source::desired::{DesiredStage, Objects};
use crate::source::manifest::Document;
use crate::source::resolve::{Resolver, defined_kinds, rough_id};
use crate::source::stages::in_stage;

pub struct Drafter<'a> {
    pub session: &'a Session,
    pub settings: &'a ApplySettings,
    pub set: Option<&'a Set>,
    pub renderer: &'a Renderer,
    pub store: &'a Store,
    /// It learns of all stages' kinds.
    pub resolver: Resolver<'a>,
    /// Whether a stage whose kinds are unknown may be left until its turn.
    pub may_defer: bool,
}

/// The kinds that a stage's CRDs define.
fn kinds_of(stage: &DesiredStage, attempt: Option<&Attempt>) -> Vec<Rc<Resource>> {
    let rendered = match (&stage.objects, attempt) {
        (Objects::Rendered(rendered), _) => Some(&**rendered),
        (_, attempt) => attempt.and_then(|attempt| attempt.rendered.as_ref().ok()),
    };
    let of_chart = rendered.into_iter().flat_map(|rendered| rendered.manifests.documents());
    defined_kinds(stage.documents().iter().chain(of_chart).chain(attempt.iter().flat_map(|attempt| &attempt.crds)))
}

impl Drafter<'_> {
    pub async fn draft(&mut self, stages: Vec<DesiredStage>) -> Result<Vec<Draft>, Fatal> {
        let renderings = stages.iter().map(async |stage| {
            let attempt = self.render(stage).await?;
            attempt.iter().for_each(|attempt| self.begin_reading_crds(attempt));
            Ok::<_, Fatal>(attempt)
        });
        // Discovery costs no time while Helm is at work. If it fails, whoever needs it asks again.
        let has_charts = stages.iter().filter(|stage| matches!(stage.objects, Objects::Chart(_))).count() > 1;
        let discovery = OptionFuture::from(has_charts.then(|| self.session.api.catalog())).map(Ok);
        let (attempts, _) = tokio::try_join!(try_join_all(renderings), discovery)?;
        let kinds = stages
            .iter()
            .zip(&attempts)
            .map(|(stage, attempt)| (stage.label.clone(), kinds_of(stage, attempt.as_ref())));
        let kinds = Vec::from_iter(kinds);
        let mut drafts = Vec::new();
        for (stage, attempt) in stages.into_iter().zip(attempts) {
            let (name, mut resolver) = (stage.label.name.clone(), self.resolver.clone());
            kinds
                .iter()
                .filter(|(other, _)| stage.label.can_follow(other))
                .for_each(|(_, kinds)| resolver.add_kinds(kinds));
            let draft = Box::pin(Drafter { resolver, ..*self }.stage(stage, attempt, &drafts)).await;
            drafts.push(draft.map_err(|fatal| in_stage(name.as_deref(), fatal))?);
        }
        kinds.iter().for_each(|(_, kinds)| self.resolver.add_kinds(kinds));
        Ok(drafts)
    }

    /// CRDs take the longest to read, so that is begun while other charts are still being rendered.
    fn begin_reading_crds(&self, attempt: &Attempt) {
        let templates = attempt.rendered.iter().flat_map(|rendered| &rendered.manifests.objects);
        let ids = attempt.crds.iter().chain(templates).map(|document| rough_id(document, "")).filter(ObjectId::is_crd);
        let crds = ids.map(|id| Item::named(built_in("CustomResourceDefinition"), ObjectId::of_crd(&id.name)));
        begin_reading(self.store, &Vec::from_iter(crds));
    }

    /// Lists the objects of stages that are not run. Returns those of their charts, and the names of `--image` that
    /// these have.
    pub async fn list_others(
        &self,
        others: &[DesiredStage],
        listing: &mut Listing,
    ) -> Result<(Vec<Item>, Vec<String>), Fatal> {
        let (mut rendered, mut images) = (Vec::new(), Vec::new());
        let attempts = try_join_all(others.iter().map(|stage| self.render(stage))).await?;
        for (stage, attempt) in others.iter().zip(attempts) {
            let items = match attempt {
                None => self.resolver.recognise(stage.documents().to_vec()).await?,
                Some(Attempt { rendered: Ok(release), crds, .. }) => {
                    let documents = release.manifests.documents().cloned().chain(crds).collect();
                    let items = self.resolver.for_release(release.id()).recognise(documents).await?;
                    listing.begin_chart(stage.label.index, release.id());
                    rendered.extend(items.iter().cloned());
                    images.extend(release.images);
                    items
                }
                // It may need the very stage that is being run first.
                Some(Attempt { records, .. }) if !records.exists() => continue,
                Some(Attempt { rendered: Err(fatal), .. }) => {
                    let message =
                        format!("{}\nThis stage is not run, but the run has to know its objects.", fatal.message);
                    return Err(in_stage(stage.label.name.as_deref(), Fatal { message, ..fatal }));
                }
            };
            listing.add(stage.label.index, &items);
        }
        Ok((rendered, images))
    }

    /// `None` for a stage that is no chart, or has been rendered.
    async fn render(&self, stage: &DesiredStage) -> Result<Option<Attempt>, Fatal> {
        let Objects::Chart(chart) = &stage.objects else { return Ok(None) };
        Renderer::check_installed()?;
        let attempt = Box::pin(chart::render(self.session, self.renderer, chart, &self.settings.images)).await;
        attempt.map(Some).map_err(|fatal| in_stage(stage.label.name.as_deref(), fatal))
    }

    async fn stage(
        &mut self,
        mut stage: DesiredStage,
        attempt: Option<Attempt>,
        earlier: &[Draft],
    ) -> Result<Draft, Fatal> {
        match (&mut stage.objects, attempt) {
            (_, Some(attempt)) => self.chart(stage, attempt).await,
            (Objects::Rendered(rendered), _) => {
                let attempt = Attempt::of_record((**rendered).clone());
                self.chart(stage, attempt).await
            }
            (Objects::LateHooks(release, moment, documents), _) => {
                let (moment, resolved) =
                    (*moment, self.resolver.for_release(release).resolve(documents.clone()).await?);
                Ok(Draft::Hooks(stage, moment, resolved.items))
            }
            (Objects::Resolved(resolved), _) => {
                let resolved = std::mem::take(resolved);
                Ok(Draft::Objects(stage, resolved))
            }
            (Objects::Documents(documents), _) => {
                // An operator or an APIService may bring kinds that cannot be known before it has run.
                let may_bring_kinds = |draft: &Draft| match draft {
                    Draft::Objects(_, resolved) => self.may_defer && !resolved.postponed.is_empty(),
                    Draft::Chart(_, chart) => self.may_defer || chart.release.is_err(),
                    _ => true,
                };
                let may_defer = earlier
                    .iter()
                    .filter(|draft| stage.label.after.contains(&draft.stage().label.index))
                    .any(may_bring_kinds);
                let documents = if may_defer { documents.clone() } else { std::mem::take(documents) };
                match self.resolver.resolve(documents).await {
                    Err(_) if may_defer => Ok(Draft::Unread(stage)),
                    resolved => Ok(Draft::Objects(stage, resolved?)),
                }
            }
            (Objects::Chart(_), None) => unreachable!("every chart has been rendered"),
        }
    }

    async fn chart(&mut self, stage: DesiredStage, attempt: Attempt) -> Result<Draft, Fatal> {
        let Attempt { rendered, crds, chart, mut sight, options, records } = attempt;
        self.resolver.learn_kinds(&crds);
        let crds = self.resolver.for_release(&chart.release).resolve(crds).await?.items;
        let release = match rendered {
            Ok(rendered) => {
                let documents = Vec::from_iter(rendered.manifests.documents());
                self.resolver.for_release(rendered.id()).check_marks(&documents)?;
                self.resolver.learn_kinds(documents);
                let release = self.release(rendered).await;
                // It may use a kind that an earlier stage's operator is yet to define.
                sight = Sight { kinds: sight.kinds || release.is_err(), ..sight };
                release
            }
            Err(fatal) => Err(fatal),
        };
        Ok(Draft::Chart(stage, Box::new(ChartDraft { chart, records, options, sight, crds, release })))
    }

    async fn release(&self, rendered: Rendered) -> Result<ReleaseDraft, Fatal> {
        let mut resolver = self.resolver.for_release(rendered.id());
        let [before, after] = rendered.moments();
        let runs_at = |document: &Document, moment: Moment| {
            let hook = Marks::read_in_chart(&document.body).ok().and_then(|marks| marks.hook);
            !rendered.options.no_hooks && hook.is_some_and(|hook| hook.runs_at(moment))
        };
        let hooks = || rendered.manifests.hooks.iter().map(|(hook, _)| hook);
        let mut late_hooks = Vec::from_iter(hooks().filter(|hook| runs_at(hook, after)).cloned());
        let mut are_kinds_known = true;
        for hook in &late_hooks {
            are_kinds_known &= resolver.any_version(&rough_id(hook, "")).await?.is_some();
        }
        let mut documents = rendered.objects();
        documents
            .extend(hooks().filter(|hook| runs_at(hook, before) || (are_kinds_known && runs_at(hook, after))).cloned());
        let is_test = |hook: &&Document| {
            resolver.keeps_tests
                && marks::is_test_hook(&hook.body)
                && !runs_at(hook, before)
                && !(are_kinds_known && runs_at(hook, after))
        };
        documents.extend(hooks().filter(is_test).cloned());
        late_hooks.retain(|_| !are_kinds_known);

        let mut resolved = resolver.resolve(documents).await?;
        resolved.bystanders.extend(resolver.recognise(hooks().cloned().collect()).await?);
        // Only a hook that has run says what was in the cluster. Another may hold a password that was never used.
        let restored = rendered
            .manifests
            .hooks
            .iter()
            .filter(|(_, has_run)| *has_run && before.is_rollback() && !rendered.options.no_hooks);
        let restored = resolver.recognise(restored.map(|(hook, _)| hook.clone()).collect()).await?;
        let restored =
            restored.into_iter().filter(Item::is_lasting_hook).map(|hook| Item { role: Role::Apply, ..hook }).collect();

        let earlier = rendered.earlier.iter().flat_map(|manifests| manifests.documents()).cloned();
        let earlier = resolver.recognise(earlier.collect()).await?;
        let listed = self.set.and_then(|set| set.releases.get(rendered.id()));
        let leftovers = rendered
            .release
            .records
            .leftovers()
            .into_iter()
            .chain(listed.into_iter().flat_map(|listed| listed.leftovers));
        let leftovers = with_kinds(&resolver, rendered.id(), leftovers.collect()).await?;
        Ok(ReleaseDraft::new(Rc::new(rendered), resolved, restored, late_hooks, earlier, leftovers))
    }

    pub async fn list(&self, drafts: &[Draft], listing: &mut Listing) -> Result<(), Fatal> {
        for draft in drafts {
            let stage = draft.stage();
            let (resolved, documents): (_, &[Document]) = match draft {
                Draft::Objects(_, resolved) => (Some(resolved), &resolved.postponed),
                Draft::Chart(_, chart) => {
                    listing.begin_chart(stage.label.index, &chart.chart.release);
                    let Ok(release) = &chart.release else { continue };
                    listing.add(stage.label.index, &chart.crds);
                    (Some(&release.resolved), &[])
                }
                Draft::Hooks(..) => continue,
                Draft::Unread(_) => (None, stage.documents()),
            };
            // A version that is not served yet is listed under one that is.
            let named = self.resolver.recognise(documents.to_vec()).await?;
            let items: &[Item] = resolved.map_or(&[], |resolved| &resolved.items);
            listing.add(
                stage.label.index,
                named.iter().chain(resolved.iter().flat_map(|resolved| &resolved.bystanders)).chain(items),
            );
        }
        Ok(())
    }
}
