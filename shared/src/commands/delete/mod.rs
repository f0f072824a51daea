//! `ordered-delete`: the stages in reverse, each between its delete hooks.

mod batches;
mod remains;

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::join_all;

use self::batches::Batch;
use crate::change::helm::Releases;
use crate::change::removal::{Inspector, Removal, Survey};
use crate::change::{Change, hooks, observe, read_all};
use crate::cluster::{Backoff, patience};
use crate::execute::{self, launch, report};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::loss::Loss;
use crate::model::marks::{Keep, Marks, Moment};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::deletion::{Intent, Scope, release_id};
use crate::rules::membership;
use crate::session::Session;
use crate::source::Input;
use crate::source::helm::{Helm, Release};
use crate::source::stages::in_stage;

struct Run<'a> {
    session: &'a Session,
    releases: Releases<'a>,
    set: Option<&'a Set>,
    /// What the surveys of all stages have learnt so far.
    known: Scope,
}

pub(super) async fn run(session: &Session, mut input: Input) -> Result<(), Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let mut members = 0;
    let outcome = async {
        let mut helm = input.helm.take();
        if let Some(set) = &set {
            session.attempt(set.acquire(session, false)).await?;
            members = set.members().len();
            if helm.is_none() && input.selector.is_none() && !set.releases().is_empty() {
                helm = Some(session.attempt(Helm::find(session.api.connection.clone())).await?);
            }
        }
        let (releases, set) = (Releases { session, helm: helm.as_ref() }, set.as_deref());
        let batches = session.attempt(batches::gather(releases, &mut input, set)).await?;
        Run { session, releases, set, known: Scope::default() }.all_batches(batches).await
    }
    .await;
    if let Some(set) = &set {
        if set.members().len() < members {
            set.note_run("ordered-delete", outcome.is_ok() && session.is_going_well(), false).await;
        }
        set.release().await;
    }
    outcome
}

impl Run<'_> {
    fn release_id(&self, release: &Release) -> ObjectId {
        release_id(self.releases.namespace(release), &release.release)
    }

    /// Pairs each item with its live object, and sorts out those that stay. `earlier` stages go first.
    async fn survey(&self, batch: &Batch, earlier: &[Survey]) -> Result<Survey, Fatal> {
        let session = self.session;
        let mut seen = HashSet::new();
        let items: Vec<_> =
            batch.resolved.items.iter().filter(|item| !hooks::is_delete_hook(item) && seen.insert(&item.id)).collect();
        let removal = Removal::new(session, if self.set.is_some() { Intent::Member } else { Intent::Named }, self.set);
        {
            let mut scope = removal.scope.borrow_mut();
            scope.learn_from(&self.known);
            scope.listed.extend(earlier.iter().flat_map(Survey::existing).map(|item| item.id.clone()));
            let going =
                earlier.iter().flat_map(Survey::existing).filter(|item| item.reported).chain(items.iter().copied());
            scope.own.extend(going.filter(|_| self.set.is_some()).filter_map(|item| item.uid.clone()));
        }
        let store = observe(session, items.iter().copied());
        // Who owns data is asked beside the objects themselves, which saves a round trip.
        let (inspector, mut namespaces) = (Inspector::new(session, store.clone(), removal.clone()), HashSet::new());
        let one_each = items.iter().filter(|item| !batch.keep && namespaces.insert(&item.id.namespace));
        let owners = join_all(one_each.map(|item| inspector.owned_data(removal.intent, item)));
        let (lives, _) = tokio::join!(read_all(&store, items.iter().copied(), false), owners);

        let doomed = items.into_iter().zip(lives?).map(|(item, live)| {
            let item =
                Item { role: Role::Remove, is_in_kept_stage: item.is_in_kept_stage || batch.keep, ..item.clone() };
            let Some(live) = live.filter(|live| item.uid.as_deref().is_none_or(|uid| uid == live.uid())) else {
                return Item { was: item.uid.clone(), uid: None, ..item };
            };
            let own = if item.origin.is_some() { (*item.marks).clone() } else { Marks::read_live(&live) };
            let marks = Rc::new(Marks { keep: item.marks.keep.or(Keep::read(&live)), ..own });
            Item { uid: Some(live.uid().into()), body: live, marks, ..item }
        });
        let mut survey = Survey::inspect(session, store, removal, doomed.collect()).await?.finish().await;
        if let Some(id) = batch.helm_would_lose(&survey) {
            survey.keep_all(&Why::new(
                Reason::NeededByKept,
                format!("its release stays, because helm would delete {id}"),
            ));
        }
        Ok(survey)
    }

    /// An earlier stage can hold the Namespace of a later stage's kept object, and the other way round.
    async fn survey_all(&mut self, batches: &[Batch]) -> Result<Vec<Survey>, Fatal> {
        let releases: Vec<_> = batches.iter().flat_map(|batch| &batch.release).map(|it| self.release_id(it)).collect();
        self.known.listed.extend(releases);
        loop {
            let (staying, mut surveys) = (self.known.staying.len(), Vec::new());
            for batch in batches {
                let survey = self.survey(batch, &surveys).await?;
                survey.kept.iter().for_each(|(item, _)| self.known.keep(item));
                if let Some(release) = batch.release.as_ref().filter(|_| batch.to_uninstall(&survey).is_none()) {
                    self.known.staying.insert(self.release_id(release));
                }
                surveys.push(survey);
            }
            if batches.len() <= 1 || self.known.staying.len() == staying {
                return Ok(surveys);
            }
        }
    }

    async fn ask(&self, batches: &[Batch], surveys: &[Survey]) -> Result<(), Fatal> {
        let objects = surveys.iter().flat_map(|survey| {
            survey.existing().filter(|item| item.reported).map(|item| survey.removal.loss("delete", item))
        });
        let releases = batches.iter().zip(surveys).filter_map(|(batch, survey)| batch.to_uninstall(survey));
        let lines = objects.chain(releases.map(|it| Loss::of_release(&it.release)));
        self.session.confirm(&Vec::from_iter(lines)).await
    }

    async fn all_batches(&mut self, batches: Vec<Batch>) -> Result<(), Fatal> {
        let (session, count) = (self.session, batches.len());
        let mut surveys = session.attempt(self.survey_all(&batches)).await?;
        surveys.iter().flat_map(|survey| &survey.notices).for_each(|notice| session.events.warn(notice));
        self.ask(&batches, &surveys).await?;
        if batches.iter().all(|batch| batch.resolved.items.is_empty() && batch.resolved.unserved.is_empty()) {
            session.events.note("nothing to delete");
        }
        if let Some(set) = self.set {
            session.attempt(note_made(set, &surveys)).await?;
        }
        let mut unmanaged = Vec::new();
        for release in batches.iter().zip(&surveys).filter_map(|(batch, survey)| batch.to_uninstall(survey)) {
            unmanaged.extend(session.attempt(remains::of_release(self.releases, release)).await?);
        }
        let stage_count = batches.iter().filter(|batch| batch.name.is_some()).count();
        let mut stage_number = stage_count;
        for (number, batch) in (1..).zip(batches) {
            let mut survey = surveys.remove(0);
            if !session.is_going_well() {
                return session.give_up();
            }
            let name = batch.name.clone();
            let _limit = batch.timeout.map(|limit| session.deadline.limit_stage(limit));
            if let Some(name) = &name {
                session.events.note(format!("stage {name} ({stage_number} of {stage_count})"));
                stage_number -= 1;
            }
            if number > 1 && !session.settings.dry_run {
                session.api.forget_catalog();
                survey = session.attempt(self.survey(&batch, &[])).await?;
            }
            surveys.iter_mut().for_each(|later| survey.take_unlisted_from(later));
            let scope = survey.removal.scope.clone();
            self.batch(batch, survey, number == count).await.map_err(|fatal| in_stage(name.as_deref(), fatal))?;
            self.known.learn_from(&scope.borrow());
            if let Some(name) = name.filter(|_| !session.is_going_well()) {
                session.events.error(format!("stage {name} did not succeed"));
            }
        }
        if session.is_going_well() && !unmanaged.is_empty() {
            session.attempt(remains::report(session, unmanaged, &self.known)).await?;
        }
        Ok(())
    }

    async fn batch(&self, batch: Batch, mut survey: Survey, is_last: bool) -> Result<(), Fatal> {
        let (session, wait) = (self.session, self.session.settings.wait || !is_last);
        for (id, api_version) in &batch.resolved.unserved {
            report(session, id, api_version, None, Outcome::Gone, None);
        }
        if let Some(release) = batch.to_uninstall(&survey) {
            return self.uninstall(release, survey, wait).await;
        }
        if let Some(release) = &batch.release {
            let namespace = self.releases.namespace(release);
            session
                .events
                .note(format!("the Helm release {} in namespace {namespace} stays installed", release.release));
            if survey.kept.iter().all(|(_, why)| why.reason != Reason::Shared) {
                self.forget(release);
            }
        }
        if let Some(set) = self.set {
            // A member that stays for another's sake is looked at again by the next run.
            survey
                .kept
                .iter()
                .filter(|(_, why)| why.reason != Reason::Shared)
                .for_each(|(item, _)| set.forget(&item.id));
            session.attempt(note_made(set, std::slice::from_ref(&survey))).await?;
        }

        // With nothing left to delete, the hooks have had their turn.
        let has_work = survey.existing().any(|item| !item.is_hook());
        let delete_hooks: Vec<_> =
            batch.resolved.items.into_iter().filter(|item| has_work && hooks::is_delete_hook(item)).collect();
        let post_hooks = || delete_hooks.iter().filter(|hook| hooks::runs_at(hook, Moment::PostDelete));
        let home = self.set.map(|set| ObjectId::of_namespace(&set.parent.namespace));
        let needed: HashSet<_> = post_hooks().flat_map(Item::namespace_and_crd).chain(home.clone()).collect();
        let mut last = survey.split_off(|item| needed.contains(&item.id));
        let is_shared = |(item, _): &mut (Item, Why)| {
            let has_others = |set: &Set| !membership::other_sets(&item.body, &set.id).is_empty();
            item.id.is_namespace_or_crd() && self.set.is_some_and(has_others) && !session.settings.dry_run
        };
        let shared = Vec::from_iter(survey.kept.extract_if(.., is_shared));

        launch(&hooks::at(session, &delete_hooks, Moment::PreDelete, self.set)?).await?;
        self.remove(survey, wait || !last.doomed.is_empty() || post_hooks().next().is_some()).await?;
        if session.is_going_well() {
            launch(&hooks::at(session, &delete_hooks, Moment::PostDelete, self.set)?).await?;
        }
        if let Some(set) = self.set.filter(|_| !shared.is_empty()) {
            let left_to_us = session.attempt(self.give_up(set, shared)).await?;
            last.doomed.extend(left_to_us.doomed);
            last.kept.extend(left_to_us.kept);
        }
        let Some(set) = self.set.filter(|_| is_last && session.is_going_well() && !session.settings.dry_run) else {
            return self.remove(last, wait).await;
        };
        // The record goes with its Namespace, and is needed again if that deletion is refused.
        if last.existing().any(|item| Some(&item.id) == home.as_ref()) {
            set.release().await;
        } else if set.releases().is_empty()
            && set.members().iter().all(|(id, _)| last.doomed.iter().any(|item| item.id == *id))
        {
            session.attempt(async { Ok(set.remove().await?) }).await?;
        }
        self.remove(last, wait).await
    }

    /// Leaves shared objects to the other sets, once our own members have gone. Sets that are deleted at the same time
    /// all do so, and the last of them finds that the objects are left to it.
    async fn give_up(&self, set: &Set, shared: Vec<(Item, Why)>) -> Result<Survey, Fatal> {
        let mut ours = Vec::new();
        for (item, why) in shared {
            if !self.session.is_going_well() || set.leave_to_others(&item).await? {
                report(self.session, &item.id, &item.resource.api_version(), item.uid, Outcome::Kept, Some(why));
            } else {
                ours.push(item);
            }
        }
        let batch = Batch::of(ours);
        let mut backoff = Backoff::default();
        loop {
            let survey = self.survey(&batch, &[]).await?;
            // Their records go just after they have let go.
            if survey.kept.iter().all(|(_, why)| why.reason != Reason::Shared) || !backoff.again(patience::CACHES).await
            {
                return Ok(survey);
            }
        }
    }

    async fn remove(&self, mut survey: Survey, wait: bool) -> Result<(), Fatal> {
        let session = self.session;
        let is_going_well = session.is_going_well();
        let why = Why::new(Reason::DependencyFailed, "what had to go before it has not");
        for item in survey.split_off(|_| !is_going_well).doomed.into_iter().filter(|item| item.reported) {
            report(session, &item.id, &item.resource.api_version(), item.uid, Outcome::Skipped, Some(why.clone()));
        }
        let ledger = launch(&Change::of_survey(session, survey, wait, self.set)?).await?;
        // Without the last wait, a deletion that has begun is as far as we follow it.
        if let Some(set) = self.set.filter(|_| !wait) {
            let begun =
                ledger.entries.iter().filter(|entry| matches!(entry.action, Some(Outcome::Deleted | Outcome::Gone)));
            begun.for_each(|entry| set.forget(&entry.item.id));
        }
        if is_going_well { Ok(()) } else { session.give_up() }
    }

    /// Helm deletes a release's objects all at once, so its unlisted custom resources go first, while their operator runs.
    async fn uninstall(&self, release: &Release, mut survey: Survey, wait: bool) -> Result<(), Fatal> {
        let (session, releases) = (self.session, self.releases);
        if session.settings.dry_run {
            session.events.note(format!(
                "would run helm uninstall {} in namespace {}",
                release.release,
                releases.namespace(release)
            ));
            return self.remove(survey, wait).await;
        }
        let items = survey.split_off(|item| item.reported).doomed;
        self.remove(survey, true).await?;
        if !session.is_going_well() {
            return Ok(());
        }
        // Helm's record lists the objects for as long as a later run may have to go on waiting for them.
        execute::helm::uninstall(releases, release, self.set, wait).await?;
        launch(&Change::after_uninstall(session, items, wait)).await?;
        if wait && session.is_going_well() {
            execute::helm::uninstall(releases, release, self.set, false).await?;
            self.forget(release);
        }
        Ok(())
    }

    fn forget(&self, release: &Release) {
        self.set.into_iter().for_each(|set| set.forget_release(self.releases.namespace(release), &release.release));
    }
}

/// Writes down what members and releases have made, while they are there to show it.
async fn note_made(set: &Set, surveys: &[Survey]) -> Result<(), Fatal> {
    let mut known = set.made();
    known.extend(set.members().into_iter().filter_map(|(_, member)| member.uid));
    let own: HashSet<_> = surveys.iter().flat_map(|survey| survey.removal.scope.borrow().own.clone()).collect();
    if !own.is_subset(&known) {
        set.note_made(own.difference(&known).cloned());
        set.save().await?;
    }
    Ok(())
}
