//! Builds a plan from what is desired and what is known. No I/O.

mod decide;
mod hooks;
mod needs;
mod restarts;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};

use self::decide::Decider;
pub use self::hooks::tell_installs_apart;
pub use self::needs::namespace as implicit_namespace;
use super::facts::Facts;
use super::{ApplySettings, HelmWork, InventoryWork, Phase, Plan, Prune, Steps, Upgrade, When, Work};
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::{Moment, Recreate};
use crate::model::object::ObjectId;
use crate::removal::Survey;
use crate::rules::{cure, order};
use crate::source::config::Config;
use crate::source::desired::{Desired, DesiredStage, Label, Objects};
use crate::source::helm::Release;
use crate::source::resolve::Resolved;
use crate::source::stages::in_stage;
use crate::write::Terms;

/// A stage whose objects have been looked up, as far as they can be yet.
#[derive(Clone)]
pub enum Draft {
    Objects(DesiredStage, Resolved),
    Chart(DesiredStage, Release, Option<Box<ChartPreview>>),
    Deferred(Vec<DesiredStage>),
}

/// What Helm would apply and remove.
#[derive(Clone)]
pub struct ChartPreview {
    pub items: Vec<Item>,
    pub kept: Vec<(Item, Why)>,
    pub upgrade: Upgrade,
}

/// What the phases so far will have done.
#[derive(Clone, Default)]
struct Earlier {
    written: HashSet<ObjectId>,
    /// Something will have run that may make or change any object.
    may_do_anything: bool,
}

pub struct Builder<'a> {
    pub facts: &'a Facts,
    pub settings: &'a ApplySettings,
    pub terms: Terms,
    pub config: Config,
    /// Where a chart goes that names no namespace.
    pub namespace: &'a str,
    /// Whether the last stage is waited for.
    pub wait: bool,
    /// Whether a stage that cannot be planned now may be left until its turn.
    pub may_defer: bool,
    /// The Namespace that has to be made before the set's record can be.
    pub home: Option<Item>,
    /// The former members that go before or among the objects of the only stage.
    pub early: Option<Survey>,
}

impl Builder<'_> {
    pub fn build(mut self, drafts: Vec<Draft>) -> Result<Plan, Fatal> {
        let mut plan = Plan { is_upgrade: self.is_upgrade(&drafts), ..Plan::default() };
        let mut earlier = Earlier::default();
        if let Some(home) = &self.home {
            let has_made_namespace = home.origin.is_none();
            plan.push_steps(None, self.steps(vec![home.clone()], false, self.terms.clone(), &earlier)?);
            plan.push(None, Work::Inventory(InventoryWork::Lock { has_made_namespace }));
            earlier.written.insert(home.id.clone());
        }
        let mut drafts = VecDeque::from(drafts);
        while let Some(draft) = drafts.pop_front() {
            let may_defer = self.may_defer && earlier.may_do_anything;
            let as_it_was = may_defer.then(|| (draft.clone(), self.config.clone(), plan.phases.len()));
            let is_last = drafts.is_empty();
            match (self.add(&mut plan, draft, &mut earlier, is_last), as_it_was) {
                (Ok(()), _) => {}
                (Err(fatal), None) => return Err(fatal),
                // What it lacks may be there once the earlier stages have run.
                (Err(_), Some((draft, config, length))) => {
                    plan.phases.truncate(length);
                    self.config = config;
                    let stages = [draft].into_iter().chain(drafts.drain(..)).flat_map(Draft::into_stages).collect();
                    self.add(&mut plan, Draft::Deferred(stages), &mut earlier, true)?;
                }
            }
        }
        let postponed = self.config.take_postponed();
        if !postponed.is_empty() {
            let mut steps = self.objects(postponed, self.wait, self.terms.clone(), &earlier)?;
            steps.notes.push("applying the workloads that came before their configuration once more".into());
            plan.push_steps(None, steps);
        }
        if self.terms.lifecycle == Lifecycle::Rollback {
            restarts::add(&mut plan, self.facts, self.wait)?;
        }
        Ok(plan)
    }

    fn is_upgrade(&self, drafts: &[Draft]) -> bool {
        // Namespaces and CRDs are often made beforehand.
        let counts = |item: &&Item| !item.is_hook() && !item.id.is_namespace_or_crd();
        let has_succeeded = self.facts.set.iter().flat_map(|set| set.members.values()).any(|member| !member.new);
        has_succeeded
            || drafts.iter().flat_map(Draft::items).filter(counts).any(|item| self.facts.shows_upgrade(&item.id))
    }

    fn add(&mut self, plan: &mut Plan, draft: Draft, earlier: &mut Earlier, is_last: bool) -> Result<(), Fatal> {
        let first = plan.phases.len();
        let wait = self.wait || !is_last;
        match draft {
            Draft::Objects(stage, resolved) => {
                let added = self.add_objects(plan, &stage, resolved, wait, earlier);
                added.map_err(|fatal| in_stage(stage.label.name.as_deref(), fatal))?;
            }
            Draft::Chart(stage, release, preview) => {
                let added = self.add_chart(plan, &stage, release, preview, wait, earlier);
                added.map_err(|fatal| in_stage(stage.label.name.as_deref(), fatal))?;
                earlier.may_do_anything = true;
            }
            Draft::Deferred(stages) => {
                let mut config = self.config.clone();
                // Only what comes last applies the postponed workloads.
                if is_last { &mut self.config } else { &mut config }.take_postponed();
                let rest = Desired { stages, config, wait, lifecycle: self.terms.lifecycle, spared: Vec::new() };
                plan.push(None, Work::Deferred(Box::new(rest)));
                earlier.may_do_anything = true;
            }
        }
        let phases = plan.phases[first..].iter().filter(|phase| phase.when == When::Succeeded);
        for (item, entry) in phases.filter_map(|phase| phase.work.steps()).flat_map(Steps::entries) {
            if item.role == Role::Apply && (entry.writes() || item.is_hook()) {
                earlier.written.insert(item.id.clone());
                let is_new_operator = entry.before.is_none() && (item.resource.is_custom() || cure::has_account(item));
                earlier.may_do_anything |= cure::acts_on_the_cluster(item) || is_new_operator;
            }
        }
        Ok(())
    }

    fn add_objects(
        &mut self,
        plan: &mut Plan,
        stage: &DesiredStage,
        resolved: Resolved,
        wait: bool,
        earlier: &Earlier,
    ) -> Result<(), Fatal> {
        let Resolved { mut items, bystanders, .. } = resolved;
        for item in &mut items {
            item.reported &= self.home.as_ref().is_none_or(|home| home.id != item.id);
            item.is_in_kept_stage |= stage.keep && !item.is_hook();
        }
        let hooks = hooks::select(&mut items, &bystanders, self.terms.lifecycle, self.facts)?;
        let terms = Terms { manager: stage.manager.clone(), ..self.terms.clone() };
        let steps = self.objects(items, wait, terms.clone(), earlier)?;
        let main = plan.push(Some(&stage.label), Work::Steps(Box::new(steps)));
        let on_failure = Steps::of_hooks(&hooks, Moment::SyncFail, Terms { recreate: Recreate::Never, ..terms })?;
        if !on_failure.is_empty() {
            let work = Work::Steps(Box::new(on_failure));
            plan.phases.push(Phase { after: vec![main], when: When::Failed, stage: Some(stage.label.clone()), work });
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
        self.config.stamp(&mut items, &|id| self.facts.live(id).cloned());
        items.extend(needs::namespaces(&items, self.facts, &earlier.written, self.settings.create_namespace)?);
        items.extend(needs::dependencies(&items, self.facts, &earlier.written)?);
        needs::check_membership(&items, self.facts)?;
        let early = self.early.take().map(|survey| {
            items.extend(survey.doomed);
            terms.deletion = survey.deletion;
            survey.notices
        });
        Ok(Steps { warnings: early.unwrap_or_default(), ..self.steps(items, wait, terms, earlier)? })
    }

    fn add_chart(
        &mut self,
        plan: &mut Plan,
        stage: &DesiredStage,
        release: Release,
        preview: Option<Box<ChartPreview>>,
        wait: bool,
        earlier: &mut Earlier,
    ) -> Result<(), Fatal> {
        let label: Option<&Label> = Some(&stage.label);
        let namespace = ObjectId::of_namespace(release.namespace.as_deref().unwrap_or(self.namespace));
        if self.facts.lacks(&namespace) && earlier.written.insert(namespace.clone()) {
            let needed_by = format!("the release {}", release.release);
            // We make it and not Helm, so that it waits for a terminating namesake and is recorded.
            let item = needs::namespace(&namespace, self.facts, self.settings.create_namespace, &needed_by)?;
            plan.push_steps(label, self.steps(vec![item], true, self.terms.clone(), earlier)?);
        }
        let preview = preview.map(|preview| self.chart_steps(*preview, earlier)).transpose()?;
        plan.push(label, Work::Helm(Box::new(HelmWork::Install { release, keep: stage.keep, wait, preview })));
        Ok(())
    }

    fn chart_steps(
        &self,
        ChartPreview { items, kept, upgrade }: ChartPreview,
        earlier: &mut Earlier,
    ) -> Result<Steps, Fatal> {
        earlier.written.extend(upgrade.hooks.iter().map(|hook| hook.id.clone()));
        needs::namespaces(&items, self.facts, &earlier.written, false)?;
        let mut terms =
            Terms { lifecycle: self.terms.lifecycle, manager: self.terms.manager.clone(), ..Terms::default() };
        terms.deletion.outcome = Outcome::Pruned;
        let steps = Steps { kept, chart: Some(upgrade), ..Steps::unread(items, false, terms)? };
        Ok(decided(steps, self.facts, &earlier.written))
    }

    fn steps(&self, mut items: Vec<Item>, wait: bool, terms: Terms, earlier: &Earlier) -> Result<Steps, Fatal> {
        order::sort(&mut items);
        let moving_services = (0..items.len()).filter(|&at| is_moving(&items[at], self.facts)).collect();
        let options = order::Options { wait, remove_first: self.settings.prune == Prune::First, moving_services };
        let order = order::plan(&items, &options)?;
        Ok(decided(Steps::in_order(items, order, terms), self.facts, &earlier.written))
    }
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

impl Draft {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::Objects(_, resolved) => &resolved.items,
            Self::Chart(_, _, Some(preview)) => &preview.items,
            _ => &[],
        }
    }

    fn into_stages(self) -> Vec<DesiredStage> {
        match self {
            Self::Objects(stage, resolved) => vec![DesiredStage { objects: Objects::Resolved(resolved), ..stage }],
            Self::Chart(stage, release, _) => vec![DesiredStage { objects: Objects::Chart(release), ..stage }],
            Self::Deferred(stages) => stages,
        }
    }
}
