//! The phases of a chart: its namespace, its `crds/`, its objects and hooks as one revision, and the prune.

use std::collections::HashMap;
use std::rc::Rc;

use super::earlier::Earlier;
use super::{Builder, ChartDraft, ReleaseDraft, hooks, needs};
use crate::inventory::set::ListedRelease;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{CHART, Keep, Marks};
use crate::model::object::ObjectId;
use crate::plan::prune::{Pruning, Whose};
use crate::plan::release::{ReleaseWork, Revising, is_still_its};
use crate::plan::{Action, InventoryWork, Late, Plan, Steps, Work};
use crate::rules::crds;
use crate::source::desired::{DesiredStage, Objects};
use crate::write::{Tenure, Terms};

pub(super) struct ChartBuilder<'b, 'a> {
    pub builder: &'b mut Builder<'a>,
    pub stage: &'b DesiredStage,
    pub wait: bool,
}

impl ChartBuilder<'_, '_> {
    pub fn add(mut self, plan: &mut Plan, chart: ChartDraft, earlier: &mut Earlier) -> Result<(), Fatal> {
        let mut release = chart.release.clone();
        self.add_groundwork(plan, &chart, release.as_mut().ok(), earlier)?;
        let must_render_again = earlier.changes(&chart.sight);
        if !must_render_again && !self.builder.awaits_config(earlier) {
            return self.add_release(plan, &chart, release?, earlier);
        }
        let objects = match &release {
            Ok(release) if !must_render_again => Objects::Rendered(release.rendered.clone()),
            Err(fatal) if !must_render_again => return Err(fatal.clone()),
            _ => self.stage.objects.clone(),
        };
        let mut rest = self.builder.rest(DesiredStage { objects, ..self.stage.clone() }, self.wait);
        rest.spared = chart.crds.clone();
        let mut preview = None;
        if let Ok(release) = release {
            let doubt = must_render_again.then(|| "the chart is rendered again at its turn".to_owned());
            self.add_release(preview.insert(Plan::default()), &chart, release, earlier)?;
            preview.iter_mut().flat_map(Plan::steps_mut).for_each(|steps| steps.doubt.clone_from(&doubt));
        }
        self.builder.defer(plan, rest, preview, earlier);
        Ok(())
    }

    fn terms(&self, chart: &ChartDraft, release: Option<&ReleaseDraft>) -> Terms {
        let tenure = Tenure {
            release: chart.chart.release.clone(),
            previous: release.map_or_else(HashMap::new, |release| release.previous.clone()),
            deployed: release
                .iter()
                .flat_map(|release| release.rendered.last_good_objects())
                .map(|object| (object.body.text("kind").into(), object.body.name().into()))
                .collect(),
            // Who may write the CRDs of `crds/` is decided here.
            takes_ownership: chart.options.take_ownership || release.is_none(),
            applier: self.builder.terms.manager.clone(),
        };
        let force_conflicts = self.builder.terms.force_conflicts || chart.options.force_conflicts;
        Terms { tenure: Some(Rc::new(tenure)), force_conflicts, ..self.builder.terms.for_release() }
    }

    /// What must be there before the release's record is, and may change what the chart renders.
    fn add_groundwork(
        &self,
        plan: &mut Plan,
        chart: &ChartDraft,
        release: Option<&mut ReleaseDraft>,
        earlier: &mut Earlier,
    ) -> Result<(), Fatal> {
        let (builder, label, id) = (&*self.builder, Some(&self.stage.label), &chart.chart.release);
        let first = plan.phases.len();
        if builder.facts.set.is_some() {
            let listed = ListedRelease {
                namespace: id.namespace.clone(),
                name: id.name.clone(),
                first_deployed: release
                    .as_ref()
                    .filter(|_| chart.records.exists())
                    .and_then(|release| release.rendered.release.first_deployed()),
                keep: self.stage.keep,
                adopted: chart.records.last_good().is_some(),
                no_hooks: chart.options.no_hooks,
                ..ListedRelease::default()
            };
            plan.push_release(label, ReleaseWork::Join(listed));
        }

        let namespace = ObjectId::of_namespace(&id.namespace);
        if builder.facts.lacks(&namespace) && !earlier.written.contains(&namespace) {
            let may_create = builder.settings.create_namespace || chart.options.create_namespace;
            let own = release.and_then(|release| {
                release.resolved.items.iter_mut().find(|item| item.id == namespace && !item.is_hook())
            });
            let item = match own {
                Some(own) => Item { reported: std::mem::take(&mut own.reported), marks: Rc::default(), ..own.clone() },
                None => builder.reported_once(needs::namespace(
                    &namespace,
                    builder.facts,
                    may_create,
                    &format!("the release {}", id.name),
                )?),
            };
            let terms = builder.terms_of(&item);
            plan.push_steps(label, builder.steps(vec![item], true, terms, earlier)?);
        }

        let mut warnings = Vec::new();
        let items = chart.crds.iter().map(|item| self.crd(chart, item, earlier, &mut warnings)).collect();
        plan.push_steps(label, Steps { warnings, ..builder.steps(items, true, self.terms(chart, None), earlier)? });
        earlier.note(&plan.phases[first..]);
        Ok(())
    }

    /// A file of `crds/`, signed if it is to be written, and otherwise only created if it is missing.
    fn crd(&self, chart: &ChartDraft, item: &Item, earlier: &Earlier, warnings: &mut Vec<String>) -> Item {
        let facts = self.builder.facts;
        let left = || Item { marks: Rc::new(Marks { create_only: true, ..(*item.marks).clone() }), ..item.clone() };
        if !item.id.is_crd() || facts.doubt(&item.id).is_some() {
            return left();
        }
        let coming = earlier.crds.get(&item.id);
        if let Some(held) = coming.map(|other| &other.body).or(facts.live(&item.id)) {
            let objection = match coming {
                Some(other) if other.body["spec"] == item.body["spec"] => return Item { reported: false, ..left() },
                Some(other) if other.release.is_none() => Some("an earlier stage applies it".into()),
                None if !crds::differs(&item.body, held) => return left(),
                _ => crds::objection(&chart.chart, held, &facts.charts),
            };
            if let Some(why) = objection {
                warnings.push(format!(
                    "{} differs from that of the release {}, and is left as it is: {why}",
                    item.id, chart.chart.release.name
                ));
                return Item { reported: coming.is_none(), ..left() };
            }
        }
        let mut signed = item.clone();
        Rc::make_mut(&mut signed.body)["metadata"]["annotations"][CHART] = chart.chart.signature().into();
        signed
    }

    fn add_release(
        &mut self,
        plan: &mut Plan,
        chart: &ChartDraft,
        release: ReleaseDraft,
        earlier: &Earlier,
    ) -> Result<(), Fatal> {
        let (facts, label) = (self.builder.facts, Some(&self.stage.label));
        let terms = self.terms(chart, Some(&release));
        let ReleaseDraft { rendered, resolved, restored, late_hooks, mut formers, previous } = release;
        // What could not be read is not known to be gone.
        formers.retain(|item| {
            facts.doubt(&item.id).is_some() || facts.live(&item.id).is_some_and(|live| is_still_its(item, live))
        });
        let wait = self.wait || chart.options.wait || !formers.is_empty() || !late_hooks.is_empty();

        let [before, after] = rendered.moments();
        super::add_tests(plan, &resolved.tests, self.builder.terms.for_release())?;
        let mut items = resolved.items;
        self.builder.prepare(&mut items, self.stage);
        hooks::select(&mut items, before, late_hooks.is_empty().then_some(after));
        hooks::restore(&mut items, &restored);
        let mut steps = self.builder.objects(items, wait, terms, earlier)?;

        let rendered =
            Rc::new(rendered.stamped(&Vec::from_iter(steps.items.iter().chain(self.builder.config.postponed()))));
        let has_drifted_hook = steps
            .entries()
            .any(|(item, entry)| item.is_lasting_hook() && matches!(entry.forecast.action, Action::Update));
        let is_news = rendered.release.deployed().is_none()
            || rendered.repeats().is_none()
            || (has_drifted_hook && rendered.has_deployed_hooks());
        // An object that is marked to be kept is let go for good, as Helm does.
        let is_let_go = |item: &&Item| facts.live(&item.id).is_some_and(|live| Keep::read(live).from_prune);
        let leftovers = formers.iter().filter(|item| !is_let_go(item)).map(|item| item.id.clone()).collect();
        let record = rendered.to_record(leftovers, facts.set.as_ref().map(|set| set.id.clone()));
        // A rollback takes back what later revisions have added. What was only left over may be another stage's by now.
        formers.retain(|item| rendered.rollback_to.is_none() || previous.contains_key(&item.id));
        steps.revision = Some(Revising { record, is_news, wait });
        steps.settle();

        let is_member = |item: &&Item| facts.set.as_ref().is_some_and(|set| set.members.contains_key(&item.id));
        let is_leaving = |item: &&Item| item.role == Role::Apply && self.builder.listing.has_given_up(None, &item.id);
        let leaving = steps
            .items
            .iter()
            .filter(is_member)
            .filter(is_leaving)
            .filter_map(|item| Some(item.as_live(facts.live(&item.id)?.clone())));
        let leaving = Vec::from_iter(leaving);
        plan.closing.extend(
            (!leaving.is_empty()).then_some((Late::Removals, Work::Inventory(InventoryWork::Dismiss(leaving)))),
        );

        let has_late_hooks = steps.revision.is_some() && !late_hooks.is_empty();
        plan.push(label, Work::Steps(Box::new(steps)));
        if has_late_hooks {
            let objects = Objects::LateHooks(rendered.id().clone(), after, late_hooks);
            let rest = self.builder.rest(DesiredStage { objects, ..self.stage.clone() }, true);
            self.builder.defer(plan, rest, None, &mut Earlier::default());
        }
        // The stages that need it are held up only if something depends on the verdict now.
        if !self.stage.label.is_needed || chart.options.rollback_on_failure || !formers.is_empty() {
            plan.push(label, Work::Stability);
        }
        plan.push_release(label, ReleaseWork::Conclude(rendered));
        if !formers.is_empty() {
            formers.iter_mut().for_each(|item| item.is_in_kept_stage = self.stage.keep);
            let whose = Whose::Release(chart.chart.release.clone(), formers);
            plan.push(label, Work::Prune(Box::new(Pruning::unsurveyed(whose, self.builder.terms.lifecycle))));
        }
        Ok(())
    }
}
