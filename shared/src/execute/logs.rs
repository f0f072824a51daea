//! Follows what the containers of a Job or a Pod print, from their first line to their last.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::{Mutex, SetOnce};
use tokio::time::sleep;

use crate::cluster::log::{LogCursor, LogSource};
use crate::cluster::{Backoff, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::workload::container_statuses;
use crate::session::Session;

/// How often we look for containers that have started.
const LOOK: Duration = Duration::from_secs(1);
const MOST_AT_ONCE: usize = 16;

/// One run of one container.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Run {
    pub pod: String,
    pub container: String,
    restarts: i64,
    /// Whether its Pod has other containers.
    pub has_company: bool,
}

/// How a run can be read right now.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Running,
    Ended,
    /// The container has been restarted since.
    Previous,
}

#[derive(Default)]
struct Reading {
    cursor: LogCursor,
    is_whole: bool,
}

pub struct Follower<'a, E> {
    session: &'a Session,
    id: &'a ObjectId,
    /// The live Job or Pod.
    owner: &'a Value,
    /// The one container to follow, if not all.
    container: Option<&'a str>,
    /// It gets each line with its line break.
    emit: E,
    readings: RefCell<HashMap<Run, Arc<Mutex<Reading>>>>,
}

impl<'a, E: Fn(&Run, &[u8])> Follower<'a, E> {
    pub fn new(session: &'a Session, id: &'a ObjectId, owner: &'a Value, container: Option<&'a str>, emit: E) -> Self {
        Self { session, id, owner, container, emit, readings: RefCell::default() }
    }

    /// Streams until `has_ended` is set, and then reads what is left. An error says why lines may be missing.
    pub async fn follow(&self, has_ended: &SetOnce<()>) -> Result<(), ApiError> {
        tokio::select! {
            biased;
            _ = has_ended.wait() => {}
            refusal = self.stream() => return Err(refusal),
        }
        // A stream can end before the log does, or outlast the Job, so every log is read once more to its end.
        let mut backoff = Backoff::default();
        loop {
            match self.read_rest().await {
                Err(error) if error.is_transient() && backoff.again(patience::CACHES).await => {}
                outcome => return outcome,
            }
        }
    }

    /// Ends only if we may not read Pods or their logs.
    async fn stream(&self) -> ApiError {
        let mut open = FuturesUnordered::new();
        loop {
            let runs = match self.runs().await {
                Err(error) if error.is_forbidden() => return error,
                runs => runs.unwrap_or_default(),
            };
            for (run, access) in runs {
                if let Some(mut reading) = self
                    .reading(&run)
                    .try_lock_owned()
                    .ok()
                    .filter(|reading| !reading.is_whole && open.len() < MOST_AT_ONCE)
                {
                    open.push(async move { self.read(&run, access, access == Access::Running, &mut reading).await });
                }
            }
            let mut pause = std::pin::pin!(sleep(LOOK));
            loop {
                tokio::select! {
                    Some(outcome) = open.next() => match outcome {
                        Err(error) if error.is_forbidden() => return error,
                        _ => {}
                    },
                    () = &mut pause => break,
                }
            }
        }
    }

    async fn read_rest(&self) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for (run, access) in self.runs().await? {
            let mut reading = self.reading(&run).lock_owned().await;
            if !reading.is_whole {
                outcome = outcome.and(self.read(&run, access, false, &mut reading).await);
            }
        }
        outcome
    }

    fn reading(&self, run: &Run) -> Arc<Mutex<Reading>> {
        self.readings.borrow_mut().entry(run.clone()).or_default().clone()
    }

    async fn read(&self, run: &Run, access: Access, follows: bool, reading: &mut Reading) -> Result<(), ApiError> {
        let source = LogSource {
            namespace: self.id.namespace.clone(),
            pod: run.pod.clone(),
            container: run.container.clone(),
            previous: access == Access::Previous,
        };
        reading.cursor.read(&self.session.api, &source, follows, |line| (self.emit)(run, line)).await?;
        reading.is_whole = access != Access::Running;
        Ok(())
    }

    /// The runs that have begun, oldest first.
    async fn runs(&self) -> Result<Vec<(Run, Access)>, ApiError> {
        let request = Request::list(&built_in("Pod"), &self.id.namespace).patience(Some(Duration::ZERO));
        let request = if self.id.is_pod() {
            request.query("fieldSelector", format!("metadata.name={}", self.id.name))
        } else {
            request.query("labelSelector", Selector::from_label_selector(self.owner.at("spec.selector")).to_string())
        };
        let mut pods = self.session.api.list(&built_in("Pod"), &request).await?;
        let uid = self.owner.uid();
        pods.retain(|pod| pod.uid() == uid || pod.controller().is_some_and(|owner| owner.text("uid") == uid));
        pods.sort_by_key(|pod| pod.time("metadata.creationTimestamp"));
        let all = pods.iter().flat_map(runs_in);
        Ok(all.filter(|(run, _)| self.container.is_none_or(|name| name == run.container)).collect())
    }
}

fn runs_in(pod: &Value) -> Vec<(Run, Access)> {
    let mut runs = Vec::new();
    for status in container_statuses(pod) {
        let run = |restarts: i64| Run {
            pod: pod.name().into(),
            container: status.text("name").into(),
            restarts,
            has_company: container_statuses(pod).count() > 1,
        };
        let restarts = status.number("restartCount");
        match (status.has("state.running"), status.has("state.terminated"), status.has("lastState.terminated")) {
            (false, false, false) => {}
            // While it waits to be restarted, its last run is the present one.
            (false, false, true) => runs.push((run(restarts), Access::Previous)),
            (is_running, _, has_last) => {
                runs.extend((has_last && restarts > 0).then(|| (run(restarts - 1), Access::Previous)));
                runs.push((run(restarts), if is_running { Access::Running } else { Access::Ended }));
            }
        }
    }
    runs
}
