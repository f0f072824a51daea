//! `ordered-apply` and `recreate`: stage after stage, then one prune, then a last look.

mod config;
mod helm;
mod opening;
mod outline;
mod preflight;
mod revision;
pub(super) mod rollback;
mod shelving;
mod stages;
mod trail;
mod undo;

use std::collections::VecDeque;
use std::rc::Rc;

use futures::FutureExt;

use self::opening::is_home;
use self::revision::Chronicle;
use self::trail::Trail;
use super::{no_objects, review};
use crate::change::config::Config;
use crate::change::outline::Outline;
use crate::change::resolve::Resolved;
use crate::change::{self, ApplySettings, Change, Planner, Prune, membership};
use crate::execute::{Ledger, Standard, launch, verify};
use crate::inventory::set::Set;
use crate::model::error::{Exit, Fatal};
use crate::model::loss::Loss;
use crate::session::Session;
use crate::source::manifest::Document;
use crate::source::stages::{Content, Stage};
use crate::source::{Input, images};

struct Run<'a> {
    session: &'a Session,
    planner: Planner<'a>,
    /// Those that have not started.
    stages: VecDeque<Stage>,
    stage_count: usize,
    /// The objects of input without stages, which are resolved before the set is opened.
    resolved: Option<Resolved>,
    /// In a rehearsal nothing is written or printed, and the changes are gathered here.
    rehearsed: Option<Vec<Change<'a>>>,
    /// Whether a rehearsal asks the server.
    validates: bool,
    /// The documents that a rehearsal passed over, because their kind is not served yet.
    unserved: Vec<Document>,
    ledgers: Vec<Ledger>,
    /// Something of the release has been seen to exist.
    is_upgrade: bool,
    has_looked_ahead: bool,
    has_changed: bool,
    trail: Trail,
    chronicle: Chronicle,
    /// What to ask about together with the first change.
    question: Vec<Loss>,
}

pub(super) async fn run(session: &Session, settings: &ApplySettings, input: Input) -> Result<(), Fatal> {
    perform(session, settings, input, None).await
}

/// With `outline`, it only fills that in.
pub(super) async fn perform(
    session: &Session,
    settings: &ApplySettings,
    mut input: Input,
    outline: Option<&mut Outline>,
) -> Result<(), Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let mut stages = std::mem::take(&mut input.stages);
    images::set(&settings.images, &mut stages)?;
    let mut planner = Planner::new(session, settings, &input, set.as_deref());
    planner.config = Config::of(&stages, settings.restart_on_change);
    planner.has_more = stages.iter().any(|stage| stage.name.is_some());
    planner.resolver.enforces_namespace &= !planner.has_more;
    let home = stages.iter().flat_map(Stage::documents).find(|it| is_home(it, set.as_deref())).cloned();

    let trail = Trail::of(&stages);
    let mut resolved = None;
    let has_objects = match stages.first_mut() {
        Some(Stage { name: None, content: Content::Documents(documents), .. }) => {
            let all = resolved.insert(session.attempt(planner.resolver.resolve(std::mem::take(documents))).await?);
            !all.items.is_empty() || !all.postponed.is_empty()
        }
        _ => session.attempt(change::stages::check(session, &input, &stages)).await?,
    };
    if !has_objects {
        nothing_to_apply(settings, &input)?;
        return if outline.is_some() { Ok(()) } else { outline::compare(settings, &Outline::default()) };
    }

    let mut run = Run { resolved, trail, ..Run::new(planner, stages.into()) };
    run.chronicle.set.clone_from(&set);
    if let Some(outline) = outline {
        *outline = Box::pin(run.outline(set.as_ref(), home, !session.settings.read_only)).await?;
        return Ok(());
    }
    let outcome = run.story(set.as_ref(), home).await;
    let is_undone = run.undo(&outcome).await;
    if let Some(set) = &set {
        if !run.has_changed {
            set.disinherit();
        }
        run.close_set(set, &outcome, is_undone).await;
    }
    run.with_true_exit(outcome)
}

fn nothing_to_apply(settings: &ApplySettings, input: &Input) -> Result<(), Fatal> {
    let detail = "to apply: the selector or their marks leave out all of the input";
    if settings.prune != Prune::Never {
        return Err(Fatal::input(format!(
            "no objects {detail}\nTo delete a set's members, use ordered-delete --applyset."
        )));
    }
    if input.allow_empty { Ok(()) } else { Err(no_objects(detail)) }
}

impl<'a> Run<'a> {
    fn new(planner: Planner<'a>, stages: VecDeque<Stage>) -> Self {
        Self {
            session: planner.session,
            planner,
            stage_count: stages.len(),
            stages,
            resolved: None,
            rehearsed: None,
            validates: true,
            unserved: Vec::new(),
            ledgers: Vec::new(),
            is_upgrade: false,
            has_looked_ahead: false,
            has_changed: false,
            trail: Trail::default(),
            chronicle: Chronicle::default(),
            question: Vec::new(),
        }
    }

    fn with_true_exit(&self, outcome: Result<(), Fatal>) -> Result<(), Fatal> {
        outcome.map_err(|fatal| match fatal.exit {
            // Exit 2 promises that nothing was changed.
            Exit::BadInput if self.has_changed => Fatal { exit: Exit::Failed, ..fatal },
            Exit::Failed if !self.has_changed => Fatal { message: fatal.message + "\nNothing was changed.", ..fatal },
            _ => fatal,
        })
    }

    /// The rest of this run, to be rehearsed.
    fn rehearsal(&self, planner: Planner<'a>) -> Self {
        Self { rehearsed: Some(Vec::new()), resolved: self.resolved.clone(), ..Self::new(planner, self.stages.clone()) }
    }

    fn writes(&self) -> bool {
        !self.session.settings.dry_run && self.rehearsed.is_none()
    }

    fn note(&self, text: String) {
        if self.rehearsed.is_none() {
            self.session.events.note(text);
        }
    }

    async fn story(&mut self, set: Option<&Rc<Set>>, home: Option<Document>) -> Result<(), Fatal> {
        let session = self.session;
        self.check_plan(set, home.clone()).await?;
        if let Some(set) = set {
            self.open_set(set, home).await?;
            // Another run may have had the lock meanwhile.
            if self.writes() && self.planner.home.is_none() {
                self.check_plan(Some(set), None).await?;
            }
        }
        let takeover = self.begin_takeover().await?;
        self.all_stages().await?;
        if session.is_going_well() {
            self.prune().await?;
        } else if self.planner.pruner.as_ref().is_some_and(|it| it.may_have_work()) && session.exit() != Exit::Done {
            session.events.note("no former member is pruned after a failure; the next good run will do it");
        }
        if !session.is_going_well() {
            return session.give_up();
        }
        if self.writes() {
            // The end of a takeover may still change the set.
            if takeover.is_none() {
                self.shelve_ahead();
            }
            session.attempt(verify(session, &self.ledgers, Standard::Exit)).await?;
        }
        self.end_takeover(takeover).await
    }

    /// Launches a change, or rehearses it.
    async fn carry_out(&mut self, change: Change<'a>, later: &[Loss]) -> Result<(), Fatal> {
        let (session, shows_diff) = (self.session, self.planner.settings.diff);
        if let Some(rehearsed) = &mut self.rehearsed {
            if self.validates {
                session.attempt(change.validate(&self.planner.earlier).map(Ok)).await?;
            }
            self.planner.assume(&change);
            rehearsed.push(change);
            return Ok(());
        }
        review::prepare(&change, shows_diff, &self.planner.earlier).await?;
        if shows_diff {
            review::show_diff(&change).await?;
        }
        if session.settings.dry_run {
            self.planner.assume(&change);
            return launch(&change).await.map(drop);
        }
        let refused_later = self.preflight(&change).await?;
        if change.refused().is_none() && refused_later.is_none() {
            review::ask(&change, &[&std::mem::take(&mut self.question), later].concat()).await?;
            session.attempt(membership::record(&change)).await?;
            self.begin_leg(&change).await?;
            self.has_changed = true;
        }
        change.refused_elsewhere.set(refused_later);
        let ledger = launch(&change).await?;
        self.end_leg(&change, &ledger);
        for (item, entry) in change.items.iter().zip(&ledger.entries).filter(|(item, _)| item.has_generated_name()) {
            self.planner.rename(&item.id, &entry.item);
        }
        self.ledgers.push(ledger);
        Ok(())
    }

    async fn prune(&mut self) -> Result<(), Fatal> {
        let (session, Some(pruner)) = (self.session, &self.planner.pruner) else { return Ok(()) };
        let survey = session.attempt(pruner.survey_all(self.writes())).await?;
        if !survey.doomed.is_empty() && self.writes() {
            session.confirm(&pruner.unasked(&survey)).await?;
            let idle = session.attempt(verify(session, &self.ledgers, Standard::Prune)).await?;
            pruner.refuse_idle_successors(&idle, &survey.doomed)?;
        }
        if let Some(set) = self.planner.set.filter(|_| !survey.doomed.is_empty()) {
            self.note(format!("pruning the former members of the set {}", set.parent.name));
        }
        let change = Change::of_survey(session, survey, session.settings.wait, self.planner.set)?;
        if self.rehearsed.is_some() {
            return self.carry_out(change, &[]).await;
        }
        if self.planner.settings.diff {
            review::show_diff(&change).await?;
        }
        self.begin_leg(&change).await?;
        let ledger = launch(&change).await?;
        self.end_leg(&change, &ledger);
        self.ledgers.push(ledger);
        Ok(())
    }
}
