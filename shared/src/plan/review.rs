//! What stands between a plan and its first write: the expected digest, preflight, the diff and the question.

use std::collections::HashMap;

use futures::FutureExt;
use futures::future::{join_all, try_join_all};

use super::diff::{digest, sides, summary};
use super::takeover::Takeover;
use super::validate::pods::{self, Reach};
use super::validate::{defer_refusals, is_passing, refuse_missing_rights, validate};
use super::{Action, Plan, Planned, Planner, Preflight, Proof, When, Why};
use crate::inventory::backup;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::loss::Loss;
use crate::model::pace::give_way;
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::session::Session;

pub struct Review<'a> {
    pub session: &'a Session,
    pub set: Option<&'a Set>,
    pub preflight: Preflight,
    pub checks_pods: bool,
    pub shows_diff: bool,
    pub expected_digest: Option<&'a str>,
    pub takeover: Option<&'a Takeover>,
    /// What to ask about, beside what the plan deletes.
    pub question: Vec<Loss>,
    /// For a deferred stage, what its preview has shown.
    pub foretold: Option<&'a Plan>,
}

impl<'a> Review<'a> {
    /// For a plan that is validated only if it is a dry run.
    pub fn plain(session: &'a Session, set: Option<&'a Set>) -> Self {
        Self {
            session,
            set,
            preflight: Preflight::Never,
            checks_pods: false,
            shows_diff: false,
            expected_digest: None,
            takeover: None,
            question: Vec::new(),
            foretold: None,
        }
    }

    /// As the settings of an apply ask.
    pub fn of(planner: &'a Planner<'a>) -> Self {
        let Planner { session, settings, set, .. } = *planner;
        Self {
            preflight: settings.preflight,
            checks_pods: settings.preflight != Preflight::Never,
            shows_diff: settings.diff,
            expected_digest: settings.expect_plan.as_deref(),
            takeover: planner.takeover.as_ref(),
            ..Self::plain(session, set)
        }
    }

    /// Leaves refusals in the plan, which then changes nothing.
    pub async fn admit(self, planned: &mut Planned) -> Result<(), Fatal> {
        let session = self.session;
        self.check_digest(&planned.plan)?;
        session.attempt(self.judge(planned).map(Ok)).await?;
        refuse_without_backups(&mut planned.plan);
        if self.preflight != Preflight::Never {
            session.attempt(try_out_records(session, &planned.plan)).await?;
        }
        let mut question = self.question.clone();
        if let Some(takeover) = self.takeover {
            question.extend(takeover.weigh(session, &mut planned.plan)?);
        }
        if self.shows_diff {
            session.attempt(self.show_diff(planned)).await?;
        }
        if session.prompt.is_some() && planned.plan.refused().is_none() {
            let agreed = self.foretold.map(losses).unwrap_or_default();
            question.extend(losses(&planned.plan).into_iter().filter(|loss| !agreed.contains(loss)));
            session.confirm(&question).await?;
            // Nothing is replaced that the question has not named.
            for entry in planned.plan.steps_mut().flat_map(|steps| &mut steps.entries) {
                entry.may_replace &= matches!(entry.action, Action::Replace(_));
            }
        }
        Ok(())
    }

    pub fn check_digest(&self, plan: &Plan) -> Result<(), Fatal> {
        if self.expected_digest.is_none_or(|expected| digest(plan, self.session).eq_ignore_ascii_case(expected.trim()))
        {
            return Ok(());
        }
        let changes = bullets(summary(plan).map(|(verb, item, _)| format!("{} {}", verb.word(), item.id)));
        let now = if changes.is_empty() { "change nothing.".into() } else { format!("do this:{changes}") };
        Err(Fatal::failed(format!(
            "the plan is not the expected one: the input, the flags or the cluster have changed since the diff\n\
             The run would now {now}\nReview it again with kubectl ordered-diff."
        )))
    }

    async fn judge(&self, planned: &mut Planned) {
        if !self.checks_pods {
            return self.validate(planned).await;
        }
        let is_spared = self.preflight == Preflight::Auto
            && !self.session.settings.is_dry_run()
            && !has_something_to_lose(&planned.plan);
        let reach = if is_spared { Reach::Input } else { Reach::Server };
        Box::pin(pods::check(self.session, planned, reach, async |planned| self.validate(planned).await)).await;
    }

    async fn validate(&self, planned: &mut Planned) {
        let Self { session, set, preflight, .. } = *self;
        let may_replace = planned
            .plan
            .entries()
            .any(|(item, entry)| item.role == Role::Apply && !item.is_hook() && entry.may_replace);
        if session.settings.is_dry_run() || self.shows_diff || (session.prompt.is_some() && may_replace) {
            validate(session, set, planned, |_| true).await;
        }
        if session.settings.is_dry_run() {
            return;
        }
        if preflight == Preflight::Never {
            return defer_refusals(&mut planned.plan, |_, _| true);
        }
        // What looked like a change may prove to be none, and then the hooks cost no request.
        let passes: [fn(&Item) -> bool; 2] = [|item| !item.is_hook(), |_| true];
        for is_wanted in passes {
            if preflight == Preflight::Always || has_something_to_lose(&planned.plan) {
                validate(session, set, planned, is_wanted).await;
            }
        }
        defer_refusals(&mut planned.plan, is_passing);
        refuse_missing_rights(&session.api, &mut planned.plan).await;
    }

    async fn show_diff(&self, Planned { plan, readings }: &Planned) -> Result<(), Fatal> {
        // A real run shows a deferred stage at its turn.
        let phases = if self.session.settings.is_dry_run() {
            plan.foreseen()
        } else {
            plan.phases.iter().filter(|phase| phase.when == When::Succeeded).collect()
        };
        for steps in phases.into_iter().filter_map(|phase| phase.work.steps()) {
            let batch = steps.batch(self.session, self.set, readings);
            let is_shown = |&at: &usize| {
                let (item, entry) = (&steps.items[at], &steps.entries[at]);
                entry.writes() && entry.refusal().is_none() && (item.reported || item.role == Role::Apply)
            };
            let diffs = (0..steps.items.len()).filter(is_shown).map(async |at| {
                let entry = &steps.entries[at];
                let (before, after) = sides(batch.target(at), &entry.as_shown(), None).await;
                Event::Diff { id: steps.items[at].id.clone(), before, after }
            });
            for event in join_all(diffs).await {
                give_way().await;
                self.session.events.emit(event);
            }
        }
        Ok(())
    }
}

/// Whether a mistake that is found half-way would leave a release that exists partly changed.
fn has_something_to_lose(plan: &Plan) -> bool {
    let touches_live = plan.entries().any(|(item, entry)| !item.is_hook() && entry.writes() && entry.before.is_some());
    let working = plan.phases.iter().filter(|phase| phase.stage.is_some());

    touches_live || (plan.is_upgrade && working.count() > 1 && plan.steps().any(|steps| steps.changes_anything()))
}

/// Finds a record that Helm's storage would refuse, unless creating it is the run's first write in any case.
async fn try_out_records(session: &Session, plan: &Plan) -> Result<(), Fatal> {
    let changing =
        plan.steps().filter(|steps| steps.changes_anything()).skip(usize::from(!session.settings.is_dry_run()));
    let records = changing.filter_map(|steps| steps.revision.as_ref());
    try_join_all(records.map(|revision| revision.record.try_out(&session.api))).await.map(drop)
}

/// Keeps the plan of a deferred stage from deleting or replacing what the `reviewed` one did not.
pub fn hold_to(plan: &mut Plan, reviewed: Option<&Plan>) {
    let foretold: HashMap<_, _> =
        reviewed.into_iter().flat_map(Plan::entries).map(|(item, entry)| (&item.id, entry)).collect();
    let why = Why::new(Reason::NotConfirmed, "it was not part of the reviewed plan; the next run will look at it");
    for steps in plan.steps_mut() {
        for (item, entry) in
            steps.items.iter().zip(&mut steps.entries).filter(|(item, _)| !item.is_hook() && item.reported)
        {
            let foretold = foretold.get(&item.id);
            match item.role {
                Role::Apply if foretold.is_some_and(|entry| entry.may_replace) => {}
                Role::Apply if matches!(entry.forecast.action, Action::Replace(_)) && entry.before.is_some() => {
                    entry.proof = Proof::Refused(Failure::from(why.clone()))
                }
                Role::Apply => entry.may_replace = false,
                Role::Remove if !foretold.is_some_and(|entry| matches!(entry.action, Action::Delete)) => {
                    entry.action = Action::Keep(why.clone())
                }
                _ => {}
            }
        }
    }
}

/// Nothing is replaced without a backup, so a folder that cannot be written refuses the run at once.
fn refuse_without_backups(plan: &mut Plan) {
    let mut problem = None;
    for entry in plan.steps_mut().flat_map(|steps| &mut steps.entries) {
        if matches!(entry.action, Action::Replace(_)) && entry.refusal().is_none() && entry.before.is_some() {
            let Err(error) = problem.get_or_insert_with(backup::check) else { return };
            let failure = Failure::new(Reason::BackupFailed, format!("cannot save a backup: {error}"));
            entry.proof = Proof::Refused(
                failure.advise("Nothing was deleted. Set XDG_STATE_HOME to a folder that you can write."),
            );
        }
    }
}

/// What a person is asked to agree to.
fn losses(plan: &Plan) -> Vec<Loss> {
    let mut losses = Vec::new();
    for phase in plan.foreseen() {
        losses.extend(phase.work.uninstalled().map(|release| Loss::of_release(&release.name)));
        let Some(steps) = phase.work.steps() else { continue };
        losses.extend(steps.entries().filter_map(|(item, entry)| match &entry.action {
            Action::Replace(grounds) if !item.is_hook() && entry.before.is_some() => {
                Some(Loss::of("replace", item).because(grounds))
            }
            Action::Delete if item.reported => Some(steps.terms.deletion.loss(item)),
            _ => None,
        }));
    }
    losses
}
