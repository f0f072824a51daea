//! One stage after another, each a Helm release or manifests.

use super::Run;
use crate::change::resolve::{Resolved, rough_id};
use crate::change::{Prepared, hooks, namespaces};
use crate::cluster::store::Store;
use crate::commands::wait;
use crate::execute::{self, launch, report};
use crate::model::error::{Exit, Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::marks::Moment;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::source::helm::Release;
use crate::source::manifest::Document;
use crate::source::stages::{Content, Stage, in_stage};

impl Run<'_> {
    pub(super) async fn all_stages(&mut self) -> Result<(), Fatal> {
        let session = self.session;
        while session.is_going_well()
            && let Some(Stage { name, keep, timeout, content }) = self.stages.pop_front()
        {
            let (number, is_last) = (self.stage_count - self.stages.len(), self.stages.is_empty());
            if let Some(name) = &name {
                self.note(format!("stage {name} ({number} of {})", self.stage_count));
            }
            let wait = session.settings.wait || !is_last;
            self.planner.resolver.expects_new_kinds = number > 1 && self.writes();
            let _limit = timeout.filter(|_| self.rehearsed.is_none()).map(|it| session.deadline.limit_stage(it));
            let outcome = match content {
                Content::Helm(release) => self.release(&release, keep, wait).await,
                Content::Documents(documents) => self.documents(documents, keep, wait).await,
            };
            outcome.map_err(|fatal| in_stage(name.as_deref(), fatal))?;
            if let Some(name) = name.filter(|_| !session.is_going_well()) {
                let rest = if is_last { "" } else { "; the later stages were not started" };
                let is_late = timeout.is_some() && session.exit() == Exit::TimedOut;
                let ending = if is_late { session.timeout_text() } else { "did not succeed".into() };
                session.events.error(format!("stage {name} {ending}{rest}"));
            }
        }
        self.finish_config().await
    }

    async fn release(&mut self, release: &Release, keep: bool, wait: bool) -> Result<(), Fatal> {
        let (session, releases, set) = (self.session, self.planner.releases, self.planner.set);
        let (namespace, create_namespace) = (releases.namespace(release), self.planner.settings.create_namespace);
        let fault = session.attempt(namespaces::fault(&Store::new(session.api.clone()), namespace)).await?;
        if let Some(fault) = fault.filter(|_| !self.planner.to_come.contains(&ObjectId::of_namespace(namespace))) {
            if !create_namespace {
                return Err(namespaces::missing(namespace, fault, &format!("the release {}", release.release)));
            }
            // Made by us and not by helm, so that it waits for a terminating namesake and is recorded.
            let items = vec![namespaces::implicit(namespace, set.map(|set| set.id.as_str()))];
            self.objects(Resolved { items, ..Resolved::default() }, false, true).await?;
        }
        if !self.writes() {
            let change = session.attempt(self.planner.prepare_release(release)).await?;
            let count = change.items.iter().filter(|item| item.role == Role::Apply).count();
            self.note(format!(
                "would run helm upgrade --install {} in namespace {namespace} ({count} objects)",
                release.release
            ));
            return self.carry_out(change, &[]).await;
        }
        if !session.is_going_well() || !self.preflight_after_release(release).await? {
            return Ok(());
        }
        self.begin_release(release).await?;
        self.has_changed = true;
        execute::helm::install(releases, release, set, create_namespace, keep).await?;
        let items = session.attempt(releases.objects(release, &self.planner.resolver)).await?.unwrap_or_default().items;
        self.planner.list(&items);
        // Helm can adopt a member. If it stayed one, dropping the release from the file would prune it.
        if let Some(set) = set {
            items.iter().for_each(|item| set.forget(&item.id));
        }
        if wait || self.planner.pruner.is_some() {
            self.ledgers.push(wait::for_readiness(session, items).await?);
        }
        Ok(())
    }

    async fn documents(&mut self, documents: Vec<Document>, keep: bool, wait: bool) -> Result<(), Fatal> {
        let session = self.session;
        let mut resolved = match self.resolved.take() {
            Some(resolved) => resolved,
            None => session.attempt(self.planner.resolver.resolve(documents)).await?,
        };
        let postponed = std::mem::take(&mut resolved.postponed);
        if postponed.is_empty() {
            return self.objects(resolved, keep, wait).await;
        }
        session.attempt(self.planner.list_documents(&postponed)).await?;
        let has_more = std::mem::replace(&mut self.planner.has_more, true);
        self.objects(resolved, keep, true).await?;
        self.planner.has_more = has_more;
        if session.is_going_well() && self.writes() {
            session.api.forget_catalog();
            self.planner.resolver.expects_new_kinds = true;
            let resolved = session.attempt(self.planner.resolver.resolve(postponed)).await?;
            return self.objects(resolved, keep, wait).await;
        }
        if self.rehearsed.is_some() {
            self.unserved.extend(postponed);
            return Ok(());
        }
        for document in &postponed {
            let why = Why::new(Reason::DependencyFailed, "its kind is not served until its APIService is available");
            let (outcome, why) =
                if session.is_going_well() { (Outcome::Created, None) } else { (Outcome::Skipped, Some(why)) };
            let id = rough_id(document, &self.planner.resolver.namespace);
            report(session, &id, document.body.text("apiVersion"), None, outcome, why);
        }
        Ok(())
    }

    pub(super) async fn objects(&mut self, resolved: Resolved, keep: bool, wait: bool) -> Result<(), Fatal> {
        let session = self.session;
        let Prepared { change, all_hooks, later } = session.attempt(self.planner.prepare(resolved, keep, wait)).await?;
        self.carry_out(change, &later).await?;
        if session.failed.get() && self.writes() && self.has_changed && session.stop.cause().is_none() {
            launch(&hooks::at(session, &all_hooks, Moment::SyncFail, self.planner.set)?).await?;
        }
        Ok(())
    }
}
