//! Keeps our run of a CronJob apart from its other runs, if its policy asks for that.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::MANAGER;
use crate::cluster::{Backoff, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::job::{RUN_OF, has_ended};
use crate::session::Session;

/// The controller strikes off a Job that is gone by itself, only later.
const LEAVING: Duration = Duration::from_secs(5);

pub(super) struct Schedule {
    id: ObjectId,
    uid: String,
    /// With `Forbid`, the controller skips a run while one is listed as active. With `Replace` it would delete ours.
    pub heeds_its_list: bool,
    /// The same for runs that start at once. Their Jobs are named by it, so the server creates only one.
    pub turn: u64,
}

impl Schedule {
    /// Refuses if the CronJob allows one run at a time, and has one.
    pub async fn check(session: &Session, id: &ObjectId, source: &Value) -> Result<Option<Self>, Fatal> {
        let policy = source.text("spec.concurrencyPolicy");
        if id.kind != "CronJob" || !matches!(policy, "Forbid" | "Replace") {
            return Ok(None);
        }
        // A manifest stands for the live CronJob of its name.
        let live = match source.uid() {
            "" => session.api.get(&built_in("CronJob"), &id.namespace, &id.name).await?,
            _ => Some(source.clone()),
        };
        let Some(live) = live else { return Ok(None) };
        let schedule = Self { id: id.clone(), uid: live.uid().into(), heeds_its_list: policy == "Forbid", turn: 0 };
        let mut state = Sha256::new_with_prefix(live.text("metadata.resourceVersion"));
        schedule.ended_runs(session, "").await?.iter().for_each(|job| state.update(job.uid()));
        let turn = state.finalize().iter().fold(0, |turn, byte| turn << 8 | u64::from(*byte));
        Ok(Some(Self { turn, ..schedule }))
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its Jobs other than our `own`. It is an error if one has not ended.
    async fn ended_runs(&self, session: &Session, own: &str) -> Result<Vec<Value>, Fatal> {
        let jobs = built_in("Job");
        let mut all = session.api.list(&jobs, &Request::list(&jobs, &self.id.namespace)).await?;
        let is_its_run = |job: &Value| {
            job.label(RUN_OF) == Some(&self.uid) || job.owners().iter().any(|owner| owner.text("uid") == self.uid)
        };
        all.retain(|job| is_its_run(job) && job.uid() != own);
        match all.iter().find(|job| !has_ended(job)) {
            Some(rival) => Err(self.refusal(&jobs.id(&self.id.namespace, rival.name()))),
            None => Ok(all),
        }
    }

    pub fn refusal(&self, rival: &ObjectId) -> Fatal {
        Fatal::failed(format!(
            "{} allows one run at a time, and {} has not ended\nnext: kubectl wait-ready {}",
            self.id,
            rival.short(),
            rival.as_arguments()
        ))
    }

    /// Lists our Job as active, and then looks whether the schedule has started one meanwhile.
    pub async fn enter(&self, session: &Session, job: &Value) -> Result<(), Fatal> {
        if let Err(error) = self.list_as_active(session, job, true).await {
            session
                .events
                .warn(format!("{} may start a run beside this one, as it cannot be told of it: {error}", self.id));
        }
        self.ended_runs(session, job.uid()).await.map(drop)
    }

    /// Returns whether the CronJob is known to list the Job no longer.
    pub async fn leave(&self, session: &Session, job: &Value) -> bool {
        matches!(timeout(LEAVING, self.list_as_active(session, job, false)).await, Ok(Ok(())))
    }

    async fn list_as_active(&self, session: &Session, job: &Value, is_active: bool) -> Result<(), ApiError> {
        let (cron_jobs, mut backoff) = (built_in("CronJob"), Backoff::default());
        while self.heeds_its_list
            && let Some(live) = session.api.get(&cron_jobs, &self.id.namespace, &self.id.name).await?
        {
            let own = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": job.namespace(), "name": job.name(), "uid": job.uid()});
            let others = live.items("status.active").iter().filter(|listed| listed.text("uid") != job.uid());
            let active = Vec::from_iter(others.chain(is_active.then_some(&own)));
            if active.len() == live.items("status.active").len() {
                break;
            }
            let patch = json!({"metadata": {"resourceVersion": live.at("metadata.resourceVersion")}, "status": {"active": active}});
            let request =
                Request::merge_patch(&cron_jobs, &self.id, &patch, MANAGER).subresource("status").unannounced();
            match session.api.send(&request).await {
                Err(error) if error.is_outdated() && backoff.again(patience::CACHES).await => {}
                answer => return answer.map(drop),
            }
        }
        Ok(())
    }
}
