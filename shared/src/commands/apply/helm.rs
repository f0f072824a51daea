//! What an apply with a set does about Helm: it lists its stages' releases, and can take a release over.

use super::Run;
use crate::change::helm_takeover::{Rendering, Takeover};
use crate::execute;
use crate::model::error::Fatal;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::loss::Loss;
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::source::stages::{Content, Stage};

impl Run<'_> {
    pub(super) async fn begin_takeover(&mut self) -> Result<Option<Takeover>, Fatal> {
        let (session, releases) = (self.session, self.planner.releases);
        let (Some(name), Some(set)) = (&self.planner.settings.take_over_helm, self.planner.set) else {
            return Ok(None);
        };
        let namespace = &set.parent.namespace;
        let is_it = |content: &Content| matches!(content, Content::Helm(it) if it.release == *name && releases.namespace(it) == namespace);
        if self.stages.iter().any(|stage| is_it(&stage.content)) {
            return Err(Fatal::input(format!("a stage installs the Helm release {name}, so it cannot be taken over")));
        }
        if !session.is_going_well() {
            return Ok(None);
        }
        let mut takeover = session.attempt(Takeover::begin(session, set, name)).await?;
        self.is_upgrade |= takeover.is_some();
        self.note(match &takeover {
            Some(takeover) => format!("taking over the {} objects of the Helm release {name}", takeover.objects.len()),
            None => format!("namespace {namespace} has no Helm release {name} to take over"),
        });
        if let Some(takeover) = &mut takeover {
            self.weigh_losses(takeover).await?;
        }
        Ok(takeover)
    }

    /// Ends the run before its first write, unless the user has agreed to what the takeover loses.
    async fn weigh_losses(&mut self, takeover: &mut Takeover) -> Result<(), Fatal> {
        let session = self.session;
        let resolved = self.resolved.iter();
        let rendering = Rendering {
            planner: &self.planner,
            items: resolved.clone().flat_map(|all| all.items.iter().chain(&all.bystanders)).collect(),
            documents: self
                .stages
                .iter()
                .flat_map(Stage::documents)
                .chain(resolved.flat_map(|all| &all.postponed))
                .collect(),
        };
        let mut refusals = session.attempt(rendering.overwrites()).await?;
        let lacking = rendering.lacks(takeover);
        match &mut self.planner.pruner {
            _ if lacking.is_empty() || session.settings.yes => {}
            None => session.events.warn(format!(
                "the input lacks these objects of the release, so a later --prune will delete them:{}",
                bullets(lacking.iter().map(|item| &item.id))
            )),
            Some(_) if session.settings.dry_run => session.events.warn(format!(
                "the input lacks these objects of the release, so the takeover will ask first, or need --yes:{}",
                bullets(lacking.iter().map(|item| &item.id))
            )),
            Some(_) if session.prompt.is_none() => {
                let advice = "helm template may have left it out: see --api-versions. If it is meant to go, run again with --yes.";
                let failure =
                    Failure::new(Reason::DataLoss, "the release has it and the input does not").advise(advice);
                refusals.extend(lacking.iter().map(|item| (item.id.clone(), failure.clone())));
            }
            Some(pruner) if refusals.is_empty() && self.rehearsed.is_none() => {
                let loss = |item: &&Item| Loss::of("prune", item).because("the release has it and the input does not");
                session.confirm(&Vec::from_iter(lacking.iter().map(loss))).await?;
                pruner.note_agreed(&lacking);
            }
            Some(_) => {}
        }
        takeover.refusals = refusals;
        if self.writes() { check(takeover) } else { Ok(()) }
    }

    pub(super) async fn end_takeover(&self, takeover: Option<Takeover>) -> Result<(), Fatal> {
        let (session, Some(takeover), Some(set)) = (self.session, takeover, self.planner.set) else { return Ok(()) };
        if !session.is_going_well() {
            return Ok(());
        }
        if self.writes() {
            return session.attempt(execute::helm_takeover::retire(session, set, &takeover)).await;
        }
        check(&takeover)?;
        self.note(format!("would back up and remove the records of the Helm release {}", takeover.name));
        Ok(())
    }
}

fn check(takeover: &Takeover) -> Result<(), Fatal> {
    if takeover.refusals.is_empty() {
        return Ok(());
    }
    let reasons = bullets(takeover.refusals.iter().map(|(id, failure)| format!("{id}: {}", failure.why.message)));
    let mut advice = Vec::from_iter(takeover.refusals.iter().filter_map(|(_, failure)| failure.advice.as_deref()));
    advice.dedup();
    Err(Fatal::failed(format!("the Helm release {} is not taken over:{reasons}\n{}", takeover.name, advice.join("\n"))))
}
