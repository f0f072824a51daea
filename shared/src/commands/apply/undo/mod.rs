//! `--rollback-on-failure`: takes back what a failed run did, the last stage first.

mod release;

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use self::release::Abandoned;
pub(super) use self::release::Deployed;
use super::Run;
use super::trail::{Leg, Trail};
use crate::change::helm::Releases;
use crate::change::resolve::Resolver;
use crate::change::undo::{self, Deed, Undo};
use crate::change::{Change, hooks, membership};
use crate::commands::wait;
use crate::execute::{self, Ledger, Standard, launch, verify};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::{self, Event};
use crate::model::item::{Item, Role};
use crate::model::marks::{Moment, Recreate};
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::stop::Cause;
use crate::model::text::bullets;
use crate::rules::{fields, restore};
use crate::session::{Session, Settings};
use crate::source::Input;
use crate::source::manifest::Document;

const FIRST_INSTALL: &str = "a first install stays, to be inspected";

struct Retreat<'a> {
    session: &'a Session,
    set: Option<&'a Set>,
    releases: Releases<'a>,
    ledgers: Vec<Ledger>,
    left: Vec<(Item, Why)>,
    unawaited: Vec<Item>,
    /// What the run created, stage by stage from the last.
    made: Vec<Vec<Item>>,
    /// An upgraded release has had to stay as it is.
    has_left_release: bool,
}

impl Run<'_> {
    /// Undoes a run that has failed, if that was asked for. Returns whether it is undone.
    pub(super) async fn undo(&self, outcome: &Result<(), Fatal>) -> bool {
        let (session, trail) = (self.session, &self.trail);
        let Some(timeout) = self.planner.settings.undo else { return false };
        let has_release = trail.legs.iter().any(|leg| matches!(leg, Leg::Release(..)));
        let has_written = has_release || trail.written().next().is_some() || trail.has_changes();
        let is_signalled = matches!(session.stop.cause(), Some(Cause::Signal(_)));
        if (outcome.is_ok() && session.is_going_well()) || !has_written || is_signalled {
            return false;
        }
        if let Err(fatal) = outcome {
            session.events.error(&fatal.message);
        }
        let settings = Settings {
            timeout,
            restores: true,
            wait: true,
            // Whatever a person has changed since is left out beforehand.
            force_conflicts: true,
            allow_data_loss: false,
            delete: Default::default(),
            // The Pods that it is there to replace are still failing.
            fail_fast: false,
            ..session.settings.clone()
        };
        let follow_up = session.follow_up(settings);
        let releases = Releases { session: &follow_up, helm: self.planner.releases.helm };
        let set = self.planner.set;
        let mut retreat = Retreat {
            session: &follow_up,
            set,
            releases,
            ledgers: Vec::new(),
            left: Vec::new(),
            unawaited: Vec::new(),
            made: Vec::new(),
            has_left_release: false,
        };
        let is_installing =
            |set: &Set| set.history().has_only_failed_to_install() && set.members().iter().all(|(_, it)| it.new);
        let is_retry_of_install = set.is_some_and(is_installing);
        if (!self.is_upgrade && !trail.is_upgrade) || is_retry_of_install {
            session.events.error(format!("nothing is rolled back: {FIRST_INSTALL}"));
            return false;
        }
        let ending = Box::pin(retreat.all(trail)).await.unwrap_or_else(|fatal| {
            session.events.error(fatal.message);
            Some(event::Undo::Failed)
        });
        if let Some(ending) = ending {
            Box::pin(retreat.hand_back(trail)).await;
            session.events.emit(Event::Undone(ending));
        }
        ending == Some(event::Undo::Done)
    }
}

impl Retreat<'_> {
    /// Returns nothing if it does not start.
    async fn all(&mut self, trail: &Trail) -> Result<Option<event::Undo>, Fatal> {
        let session = self.session;
        let past = |id: &ObjectId| {
            session.events.error(format!("nothing is rolled back: {id} is a point of no return, and has been written"));
            None
        };
        if let Some(item) = trail.written().find(|item| item.marks.point_of_no_return) {
            return Ok(past(&item.id));
        }
        let mut abandoned = BTreeMap::new();
        for (at, leg) in trail.legs.iter().enumerate() {
            if let Leg::Release(release, deployed) = leg {
                let newest = session.attempt(Abandoned::read(self.releases, release, deployed.as_ref())).await?;
                if let Some(id) = newest.point_of_no_return(deployed.as_ref()) {
                    return Ok(past(id));
                }
                abandoned.insert(at, newest);
            }
        }
        session.events.emit(Event::Undoing);
        let jobs = trail.written().filter(|it| restore::runs_once(&it.id, &it.body)).map(|it| &it.id);
        let jobs = bullets(jobs.chain(abandoned.values().flat_map(Abandoned::jobs)));
        if !jobs.is_empty() {
            session.events.warn(format!("these have run, and their effects stay:{jobs}"));
        }
        let rollback_hooks = session.attempt(self.hooks(trail)).await?;
        launch(&hooks::at(session, &rollback_hooks, Moment::PreRollback, self.set)?).await?;
        // What a later stage has put back may become ready only once an earlier one is back too.
        let restores = |leg: &Leg| !matches!(leg, Leg::Objects(deeds) if deeds.iter().all(Deed::is_creation));
        let earliest = trail.legs.iter().position(restores);
        for (at, leg) in trail.legs.iter().enumerate().rev().take_while(|_| session.is_going_well()) {
            match leg {
                Leg::Objects(deeds) => self.objects(deeds, Some(at) == earliest).await?,
                Leg::Release(release, deployed) => self.release(release, deployed.as_ref(), &abandoned[&at]).await?,
            }
        }
        self.finish().await?;
        if session.is_going_well() {
            launch(&hooks::at(session, &rollback_hooks, Moment::PostRollback, self.set)?).await?;
        }
        if !session.is_going_well() {
            return session.give_up().map(|()| Some(event::Undo::Failed));
        }
        session.attempt(verify(session, &self.ledgers, Standard::Exit)).await?;
        Ok(Some(if self.has_left_release { event::Undo::Failed } else { event::Undo::Done }))
    }

    async fn hooks(&self, trail: &Trail) -> Result<Vec<Item>, Fatal> {
        let document = |hook: &Rc<Value>| Document { body: (**hook).clone(), origin: Origin::described("the input") };
        let hooks = trail.snapshot.stages.iter().flat_map(|stage| &stage.rollback_hooks).map(document).collect();
        Ok(Resolver::new(self.session, &Input::default(), Role::Apply).resolve(hooks).await?.items)
    }

    async fn objects(&mut self, deeds: &[Deed], wait: bool) -> Result<(), Fatal> {
        let session = self.session;
        let Undo { first, restore, last, left, adopted } =
            session.attempt(Undo::decide(session, deeds, self.set)).await?;
        self.left.extend(left.iter().cloned());
        self.remove(first).await?;
        let mut change = Change::of(session, restore, wait, self.set)?.allowing(Recreate::IfImmutable);
        change.kept = left;
        session.attempt(membership::record(&change)).await?;
        let ledger = launch(&change).await?;
        for entry in ledger.entries.iter().filter(|entry| adopted.iter().any(|it| it.id == entry.item.id)) {
            if let (Some(set), Some(write), Item { resource, id, .. }) = (self.set, &entry.write, &entry.item) {
                session.attempt(async { Ok(set.dismiss(resource, id, &write.after).await?) }).await?;
            }
        }
        let restored = change.items.iter().map(|item| Item { reported: false, ..item.clone() });
        self.unawaited.extend(restored.filter(|_| !wait));
        self.ledgers.push(ledger);
        self.made.push(last);
        Ok(())
    }

    /// Waits until everything is ready, and then deletes what the run made.
    async fn finish(&mut self) -> Result<(), Fatal> {
        let session = self.session;
        if session.is_going_well() {
            self.ledgers.push(wait::for_readiness(session, std::mem::take(&mut self.unawaited)).await?);
        }
        for made in std::mem::take(&mut self.made).into_iter().filter(|made| !made.is_empty()) {
            if session.is_going_well() {
                self.remove(made).await?;
            } else {
                let names = bullets(made.iter().map(|item| &item.id));
                session.events.note(format!("what the run created stays, as it may still be in use:{names}"));
            }
        }
        Ok(())
    }

    async fn remove(&mut self, made: Vec<Item>) -> Result<(), Fatal> {
        let change = self.session.attempt(undo::removal(self.session, made, &self.left, self.set)).await?;
        self.left.extend(change.kept.iter().cloned());
        launch(&change).await.map(drop)
    }

    /// Gives Helm back the fields that the run took from it, or its next upgrade would be in conflict with us.
    async fn hand_back(&self, trail: &Trail) {
        let session = self.session;
        let entries = self.ledgers.iter().flat_map(|ledger| &ledger.entries);
        let restored: HashSet<_> = entries.filter(|it| it.write.is_some()).map(|it| &it.item.id).collect();
        let mut still_ours = Vec::new();
        for Deed { item, before, after, .. } in trail.deeds() {
            let Some(before) = before.as_deref().filter(|it| fields::helm::has_fields(it)) else { continue };
            let is_settled = match restored.contains(&item.id) {
                true => session.attempt(execute::helm_takeover::hand_back(session, item, before)).await.is_ok(),
                false => after.is_none(),
            };
            still_ours.extend((!is_settled).then_some(&item.id));
        }
        if !still_ours.is_empty() {
            let names = bullets(still_ours);
            session
                .events
                .warn(format!("Helm has not got back its fields of these, so it may need --force-conflicts:{names}"));
        }
    }
}
