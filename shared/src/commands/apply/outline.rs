//! The whole run rehearsed: for `ordered-diff` to show, and for `--expect-plan` to compare.

use std::rc::Rc;

use super::Run;
use crate::change::ApplySettings;
use crate::change::outline::Outline;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::text::bullets;
use crate::source::manifest::Document;

impl Run<'_> {
    /// Without `validates`, it only reads.
    pub(super) async fn outline(
        &self,
        set: Option<&Rc<Set>>,
        home: Option<Document>,
        validates: bool,
    ) -> Result<Outline, Fatal> {
        let mut run = Run { validates, ..self.rehearsal(self.planner.clone()) };
        if let Some(set) = set {
            run.open_set(set, home).await?;
        }
        let takeover = run.begin_takeover().await?;
        run.all_stages().await?;
        run.prune().await?;
        let mut outline = Outline::default();
        for change in run.rehearsed.iter().flatten() {
            self.session.attempt(outline.add(change)).await?;
        }
        takeover.iter().for_each(|takeover| outline.retire(takeover));
        run.unserved.iter().for_each(|document| outline.add_unserved(document, &run.planner.resolver.namespace));
        Ok(outline)
    }

    /// Ends the run unless it would do what `--expect-plan` says.
    pub(super) async fn check_plan(&self, set: Option<&Rc<Set>>, home: Option<Document>) -> Result<(), Fatal> {
        if self.planner.settings.expect_plan.is_none() {
            return Ok(());
        }
        compare(self.planner.settings, &Box::pin(self.outline(set, home, false)).await?)
    }
}

pub(super) fn compare(settings: &ApplySettings, outline: &Outline) -> Result<(), Fatal> {
    if settings.expect_plan.as_ref().is_none_or(|expected| outline.digest().eq_ignore_ascii_case(expected.trim())) {
        return Ok(());
    }
    let changes = bullets(outline.entries.iter().map(|entry| format!("{} {}", entry.verb.word(), entry.id)));
    let now = if changes.is_empty() { "change nothing.".into() } else { format!("do this:{changes}") };
    Err(Fatal::failed(format!(
        "the plan is not the expected one: the input, the flags or the cluster have changed since the diff\n\
         The run would now {now}\nReview it again with kubectl ordered-diff."
    )))
}
