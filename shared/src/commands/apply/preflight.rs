//! An upgrade with a mistake in it changes nothing: when the server is asked first, and about what.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::timeout;

use super::Run;
use crate::change::{Change, Planner, Preflight};
use crate::commands::review;
use crate::execute::{report_refusals, stopped_by};
use crate::model::error::Fatal;
use crate::model::object::ObjectId;
use crate::source::helm::Release;

/// A later stage may be unreadable until an earlier one has repaired something, so its rehearsal is given up in time.
const LONGEST_LOOK_AHEAD: Duration = Duration::from_secs(30);

impl<'a> Run<'a> {
    /// Leaves refusals in `change`, and returns an object of a later change that is refused.
    pub(super) async fn preflight(&mut self, change: &Change<'a>) -> Result<Option<ObjectId>, Fatal> {
        let (session, mode) = (self.session, self.planner.settings.preflight);
        if mode == Preflight::Never {
            // A diff or a question may have had it validated all the same.
            change.forget_refusals();
            return Ok(None);
        }
        session.attempt(change.read().map(Ok)).await?;
        self.is_upgrade |= change.finds_a_release();
        let may_change_later = self.is_upgrade && self.has_work_ahead();
        let is_due = || {
            mode == Preflight::Always
                || change.touches_live_objects()
                || (may_change_later && change.changes_anything())
        };
        // What looked like a change may prove to be none, and then the hooks cost no request.
        for with_hooks in [false, true] {
            if !is_due() {
                change.defer_passing_refusals();
                return Ok(None);
            }
            let validation = change.validate_some(|item| with_hooks || !item.is_hook(), &self.planner.earlier);
            session.attempt(validation.map(Ok)).await?;
        }
        change.defer_passing_refusals();
        let mut planner = self.planner.clone();
        planner.assume(change);
        self.look_ahead(planner).await
    }

    /// Returns whether a Helm stage may start.
    pub(super) async fn preflight_after_release(&mut self, release: &Release) -> Result<bool, Fatal> {
        let (session, settings, releases) = (self.session, self.planner.settings, self.planner.releases);
        let mut is_due = settings.preflight != Preflight::Never && !self.has_looked_ahead;
        if is_due && settings.preflight == Preflight::Auto && !self.is_upgrade {
            let installed = releases.helm()?.manifest(release, releases.namespace(release));
            self.is_upgrade = matches!(session.attempt(installed.map(Ok)).await?, Ok(Some(_)));
            is_due = self.is_upgrade;
        }
        if !is_due && !settings.diff {
            return Ok(true);
        }
        let mut planner = self.planner.clone();
        // Helm will say itself what is wrong with the chart.
        let Ok(change) = session.attempt(planner.prepare_release(release)).await else { return Ok(true) };
        review::prepare(&change, true, &planner.earlier).await?;
        if settings.diff {
            review::show_diff(&change).await?;
        }
        let culprit = match change.refused() {
            _ if !is_due => None,
            Some(item) => {
                report_refusals(&change);
                Some(item.id.clone())
            }
            None => {
                planner.assume(&change);
                self.look_ahead(planner).await?
            }
        };
        if let Some(culprit) = &culprit {
            self.session.events.error(stopped_by(culprit).message);
        }
        Ok(culprit.is_none())
    }

    fn has_work_ahead(&self) -> bool {
        !self.stages.is_empty() || self.planner.pruner.as_ref().is_some_and(|pruner| pruner.may_have_work())
    }

    /// Rehearses the rest of the run, once, and reports what the server refuses of it.
    async fn look_ahead(&mut self, planner: Planner<'a>) -> Result<Option<ObjectId>, Fatal> {
        if !self.has_work_ahead() || std::mem::replace(&mut self.has_looked_ahead, true) {
            return Ok(None);
        }
        let mut rest = self.rehearsal(planner);
        let rehearsal = async {
            rest.all_stages().await?;
            // What keeps a prune from starting now may be gone when its turn comes.
            drop(rest.prune().await);
            Ok(())
        };
        match timeout(LONGEST_LOOK_AHEAD.min(self.session.deadline.time_left() / 4), Box::pin(rehearsal)).await {
            Ok(Err(fatal)) if !rest.planner.earlier.may_do_anything() => return Err(fatal),
            Ok(_) => {}
            Err(_) => self
                .session
                .events
                .warn("the rest of the run takes too long to validate now; each part will be when its turn comes"),
        }
        let changes = rest.rehearsed.unwrap_or_default();
        changes.iter().for_each(Change::defer_passing_refusals);
        changes.iter().for_each(report_refusals);
        Ok(changes.iter().find_map(Change::refused).map(|item| item.id.clone()))
    }
}
