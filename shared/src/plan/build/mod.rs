//! Builds a plan from what is desired and what is known. No I/O.

mod chart;
mod decide;
mod draft;
mod earlier;
mod hooks;
mod needs;
mod restarts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use self::chart::ChartBuilder;
use self::decide::Decider;
pub use self::draft::{ChartDraft, Draft, ReleaseDraft};
use self::earlier::Earlier;
pub use self::hooks::tell_installs_apart;
pub use self::needs::namespace as implicit_namespace;
use super::facts::Facts;
use super::listing::Listing;
use super::{ApplySettings, Deferred, InventoryWork, Late, Phase, Plan, Proof, Prune, Steps, When, Work};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::{Moment, Recreate};
use crate::model::object::ObjectId;
use crate::removal::Survey;
use crate::rules::order;
use crate::source::config::Config;
use crate::source::desired::{Desired, DesiredStage, Label, Objects};
use crate::source::resolve::Resolved;
use crate::source::stages::in_stage;
use crate::write::Terms;

pub struct Builder<'a> {
    pub facts: &'a Facts,
    pub settings: &'a ApplySettings,
    pub terms: Terms,
    pub config: Config,
    pub listing: &'a Listing,
    /// Whether a stage that no other needs is waited for.
    pub wait: bool,
    /// Whether a stage that cannot be planned now may be left until its turn.
    pub may_defer: bool,
    /// The Namespace that has to be made before the set's record can be.
    pub home: Option<Item>,
    /// The former members that go before or among the objects of the only stage.
    pub early: Option<Survey>,
    /// What the stages that have been added so far write, whether or not the next follows them.
    pub written: HashSet<ObjectId>,
}

impl Builder<'_> {
    pub fn build(mut self, drafts: Vec<Draft>) -> Result<Plan, Fatal> {
        let mut plan = Plan { is_upgrade: self.is_upgrade(&drafts), ..Plan::default() };
        let mut earlier = Earlier::default();
        if let Some(home) = &self.home {
            let has_made_namespace = home.origin.is_none();
            plan.push_steps(None, self.steps(vec![home.clone()], false, self.terms_of(home), &earlier)?);
            plan.push(None, Work::Inventory(InventoryWork::Lock { has_made_namespace }));
            earlier.written.insert(home.id.clone());
        }
        let needed = BTreeSet::from_iter(drafts.iter().flat_map(|draft| draft.stage().label.after.iter().copied()));
        let mut added: Vec<(Label, Earlier)> = Vec::new();
        for mut draft in drafts {
            let label = draft.label_mut();
            label.is_needed |= needed.contains(&label.index);
            let label = label.clone();
            let (mut stage, mut before) = (Plan::default(), earlier.followed_by(&label, &added));
            let wait = self.wait || label.is_needed;
            self.add_or_defer(&mut stage, draft, wait, &mut before)
                .map_err(|fatal| in_stage(label.name.as_deref(), fatal))?;
            plan.add_stage(&label, stage);
            self.written.extend(before.written.iter().cloned());
            added.push((label, before));
        }
        added.iter().for_each(|(_, stage)| earlier.absorb(stage));
        let mut postponed = self.config.take_postponed();
        while let Some(first) = postponed.first().cloned() {
            let alike = postponed.extract_if(.., |item| item.release == first.release).collect();
            let mut steps = self.steps(alike, self.wait, self.terms_of(&first), &earlier)?;
            steps.notes.push("applying the workloads that came before their configuration once more".into());
            plan.closing.push((Late::Writes, Work::Steps(Box::new(steps))));
        }
        if self.terms.lifecycle == Lifecycle::Rollback {
            restarts::add(&mut plan, self.facts, self.wait)?;
        }
        Ok(plan)
    }

    fn is_upgrade(&self, drafts: &[Draft]) -> bool {
        // Namespaces and CRDs are often made beforehand.
        let counts = |item: &&Item| !item.is_hook() && !item.id.is_namespace_or_crd() && item.release.is_none();
        let has_succeeded = self.facts.set.iter().flat_map(|set| set.members.values()).any(|member| !member.new);
        has_succeeded
            || drafts.iter().filter_map(Draft::chart).any(|chart| chart.records.last_good().is_some())
            || drafts.iter().flat_map(Draft::items).filter(counts).any(|item| self.facts.shows_upgrade(&item.id))
    }

    fn add_or_defer(&mut self, plan: &mut Plan, draft: Draft, wait: bool, earlier: &mut Earlier) -> Result<(), Fatal> {
        let may_defer = self.may_defer && earlier.may_do_anything;
        let as_it_was = may_defer.then(|| (draft.clone(), self.config.clone(), earlier.clone()));
        match (self.add(plan, draft, wait, earlier), as_it_was) {
            // What it lacks may be there once the earlier stages have run.
            (Err(_), Some((draft, config, before))) => {
                *plan = Plan::default();
                (self.config, *earlier) = (config, before);
                self.defer(plan, self.rest(draft.into_stage(), wait), None, earlier);
            }
            (outcome, _) => outcome?,
        }
        earlier.note(&plan.phases);
        Ok(())
    }

    fn add(&mut self, plan: &mut Plan, draft: Draft, wait: bool, earlier: &mut Earlier) -> Result<(), Fatal> {
        match draft {
            Draft::Objects(stage, resolved) if self.awaits_config(earlier) => {
                let rest = self.rest(Draft::Objects(stage.clone(), resolved.clone()).into_stage(), wait);
                let mut preview = Plan::default();
                self.add_objects(&mut preview, &stage, resolved, wait, earlier)?;
                self.defer(plan, rest, Some(preview), earlier);
            }
            Draft::Objects(stage, resolved) => self.add_objects(plan, &stage, resolved, wait, earlier)?,
            Draft::Chart(stage, chart) => {
                ChartBuilder { builder: self, stage: &stage, wait }.add(plan, *chart, earlier)?
            }
            Draft::Hooks(stage, moment, hooks) => {
                let steps = Steps::of_hooks(&hooks, moment, self.terms.for_release())?;
                plan.push_steps(Some(&stage.label), decided(steps, self.facts, &earlier.written));
            }
            Draft::Unread(stage) => self.defer(plan, self.rest(stage, wait), None, earlier),
        }
        Ok(())
    }

    /// Whether a stage's digests may rest on configuration that a deferred stage is yet to render.
    fn awaits_config(&self, earlier: &Earlier) -> bool {
        earlier.has_deferred && self.config.is_active()
    }

    /// What it takes to plan a stage at its turn.
    fn rest(&self, stage: DesiredStage, wait: bool) -> Desired {
        Desired {
            stages: vec![stage],
            config: self.config.clone(),
            wait,
            lifecycle: self.terms.lifecycle,
            ..Desired::default()
        }
    }

    fn defer(&mut self, plan: &mut Plan, rest: Desired, preview: Option<Plan>, earlier: &mut Earlier) {
        let kinds = earlier.kinds.clone();
        let label = rest.stages[0].label.clone();
        match &preview {
            Some(preview) => {
                earlier.note(&preview.phases);
                // Its plan at its turn has these once more.
                self.config.forget_postponed_since(&rest.config);
            }
            None => (earlier.may_do_anything, earlier.unknown) = (true, label.name.clone()),
        }
        earlier.has_deferred = true;
        plan.push(Some(&label), Work::Deferred(Box::new(Deferred { rest, preview, kinds })));
    }

    /// Stages that run side by side may each have to make the same Namespace.
    fn reported_once(&self, namespace: Item) -> Item {
        Item { reported: !self.written.contains(&namespace.id), ..namespace }
    }

    fn terms_of(&self, item: &Item) -> Terms {
        if item.release.is_some() { self.terms.for_release() } else { self.terms.clone() }
    }

    fn prepare(&self, items: &mut [Item], stage: &DesiredStage) {
        for item in items {
            item.reported &= self.home.as_ref().is_none_or(|home| home.id != item.id);
            item.is_in_kept_stage |= stage.keep && !item.is_hook();
        }
    }

    fn add_objects(
        &mut self,
        plan: &mut Plan,
        stage: &DesiredStage,
        resolved: Resolved,
        wait: bool,
        earlier: &mut Earlier,
    ) -> Result<(), Fatal> {
        let Resolved { mut items, bystanders, postponed, tests, .. } = resolved;
        add_tests(plan, &tests, self.terms.clone())?;
        self.prepare(&mut items, stage);
        let [before, after] = hooks::moments(&items, &bystanders, self.terms.lifecycle, self.facts)?;
        let hooks = hooks::select(&mut items, before, Some(after));
        if self.terms.lifecycle.restores() {
            hooks::restore(&mut items, &hooks);
        }
        let terms = self.terms.clone();
        let steps = self.objects(items, wait || !postponed.is_empty(), terms.clone(), earlier)?;
        let main = plan.push(Some(&stage.label), Work::Steps(Box::new(steps)));
        let on_failure = Steps::of_hooks(&hooks, Moment::SyncFail, Terms { recreate: Recreate::Never, ..terms })?;
        if !on_failure.is_empty() {
            let work = Work::Steps(Box::new(on_failure));
            plan.phases.push(Phase { after: vec![main], when: When::Failed, stage: Some(stage.label.clone()), work });
        }
        if !postponed.is_empty() {
            let rest = self.rest(DesiredStage { objects: Objects::Documents(postponed), ..stage.clone() }, wait);
            self.defer(plan, rest, None, earlier);
        }
        Ok(())
    }

    fn objects(
        &mut self,
        mut items: Vec<Item>,
        wait: bool,
        mut terms: Terms,
        earlier: &Earlier,
    ) -> Result<Steps, Fatal> {
        let is_racing = |id: &ObjectId| self.written.contains(id) && !earlier.written.contains(id);
        self.config.stamp(&mut items, &|id| self.facts.live(id).cloned(), &is_racing);
        let namespaces = needs::namespaces(&items, self.facts, &earlier.written, self.settings.create_namespace)?;
        items.extend(namespaces.into_iter().map(|namespace| self.reported_once(namespace)));
        items.extend(needs::dependencies(&items, self.facts, &earlier.written)?);
        needs::check_membership(&items, self.facts)?;
        terms.moved = needs::moved(&items, self.facts, self.listing);
        let early = self.early.take().map(|survey| {
            items.extend(survey.doomed);
            terms.deletion = survey.deletion;
            survey.notices
        });
        Ok(Steps { warnings: early.unwrap_or_default(), ..self.steps(items, wait, terms, earlier)? })
    }

    fn steps(&self, mut items: Vec<Item>, wait: bool, terms: Terms, earlier: &Earlier) -> Result<Steps, Fatal> {
        order::sort(&mut items);
        let moving_services = (0..items.len()).filter(|&at| is_moving(&items[at], self.facts)).collect();
        let options = order::Options { wait, remove_first: self.settings.prune == Prune::First, moving_services };
        let order = order::plan(&items, &options)?;
        let doubt = earlier.unknown.as_ref().map(|name| format!("stage {name} has run"));
        Ok(decided(Steps { doubt, ..Steps::in_order(items, order, terms) }, self.facts, &earlier.written))
    }
}

fn add_tests(plan: &mut Plan, tests: &[Item], terms: Terms) -> Result<(), Fatal> {
    let mut steps = Steps::of_hooks(tests, Moment::Test, Terms { is_test: true, ..terms })?;
    for entry in &mut steps.entries {
        entry.proof = Proof::Provisional { until: "everything is ready".into(), needs: Vec::new() };
    }
    plan.closing.extend((!steps.is_empty()).then(|| (Late::Tests, Work::Steps(Box::new(steps)))));
    Ok(())
}

/// Gives each item its entry. `written` is what earlier phases write.
pub fn decided(mut steps: Steps, facts: &Facts, written: &HashSet<ObjectId>) -> Steps {
    let decider = Decider { steps: &steps, facts, written };
    let entries = (0..steps.items.len()).map(|at| decider.decide(at)).collect();
    steps.entries = entries;
    steps
}

/// Whether a Service gets another selector. A headless one moves at once, as its Pods may need their DNS names.
fn is_moving(Item { id, body, role, .. }: &Item, facts: &Facts) -> bool {
    *role == Role::Apply
        && id.group_kind() == ("", "Service")
        && body.text("spec.clusterIP") != "None"
        && facts.live(id).is_some_and(|live| live.at("spec.selector") != body.at("spec.selector"))
}
