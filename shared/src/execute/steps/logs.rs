//! `--logs`: shows what a Job or a hook prints while it is waited for. A log that cannot be read fails nothing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use super::Turn;
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::event::{Event, Outcome};
use crate::model::json::Json;
use crate::model::mask::KeyTracker;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::session::Session;

/// How often we look for containers that have started.
const LOOK: Duration = Duration::from_secs(1);
/// How long the last lines may delay the next step.
const LAST_LINES: Duration = Duration::from_secs(2);
const LONGEST_LINE: usize = 16 << 10;
const MOST_AT_ONCE: usize = 16;

/// One run of one container.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    pod: String,
    container: String,
    restarts: i64,
    label: String,
}

#[derive(Default)]
struct Reading {
    /// A log that broke off is read again from its start, and these lines are passed over.
    shown: usize,
    is_taken: bool,
}

struct Follower<'a> {
    session: &'a Session,
    id: ObjectId,
    owner: &'a Value,
    readings: RefCell<HashMap<Source, Reading>>,
}

pub async fn with_logs<T>(turn: Turn<'_>, wait: impl Future<Output = T>) -> T {
    let (session, item, id) = (turn.session, turn.item, turn.id());
    let runs_once = id.is_job() || (id.is_pod() && item.is_hook());
    if !session.settings.waiting.logs || !runs_once || session.settings.timeout.is_zero() {
        return wait.await;
    }
    let is_new = matches!(turn.action(), Some(Outcome::Created | Outcome::Recreated));
    let has_ended = |job: &Value| ["Complete", "Failed"].iter().any(|end| job.condition_with(end, "True").is_some());
    let (has_waited, mut wait) = (SetOnce::new(), pin!(wait));
    let following = Box::pin(async {
        let live = turn.store.until(|view| view.object(&item.resource, &id), |_| Ok(())).await;
        if let Some(owner) = live.ok().flatten().filter(|live| is_new || !has_ended(live)) {
            Follower { session, id: id.clone(), owner: &owner, readings: RefCell::default() }.follow(&has_waited).await;
        }
    });
    match select(&mut wait, following).await {
        Either::Left((outcome, following)) => {
            has_waited.set(()).ok();
            timeout(LAST_LINES, following).await.ok();
            outcome
        }
        Either::Right(((), wait)) => wait.await,
    }
}

impl Follower<'_> {
    async fn follow(&self, has_waited: &SetOnce<()>) {
        let mut open = FuturesUnordered::new();
        loop {
            let is_last = has_waited.initialized();
            let sources = match self.sources().await {
                Err(error) if error.is_forbidden() => return self.warn(&error),
                sources => sources.unwrap_or_default(),
            };
            for source in sources {
                let mut readings = self.readings.borrow_mut();
                let reading = readings.entry(source.clone()).or_default();
                if (is_last || open.len() < MOST_AT_ONCE) && !std::mem::replace(&mut reading.is_taken, true) {
                    open.push(self.show(source, is_last));
                }
            }
            let all_ended = async { while open.next().await.is_some() {} };
            if is_last {
                return all_ended.await;
            }
            tokio::select! {
                () = async { all_ended.await; std::future::pending().await } => {}
                () = sleep(LOOK) => {}
                _ = has_waited.wait() => {}
            }
        }
    }

    fn warn(&self, error: &ApiError) {
        self.session.events.warn(format!("the log of {} is not shown: {error}", self.id));
    }

    /// The containers that have started, oldest Pod first.
    async fn sources(&self) -> Result<Vec<Source>, ApiError> {
        let request = Request::list(&built_in("Pod"), &self.id.namespace).patience(Some(Duration::ZERO));
        let request = if self.id.is_pod() {
            request.query("fieldSelector", format!("metadata.name={}", self.id.name))
        } else {
            let labels = self.owner.entries("spec.selector.matchLabels");
            let labels = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
            request.query("labelSelector", Vec::from_iter(labels).join(","))
        };
        let mut pods = self.session.api.list(&built_in("Pod"), &request).await?;
        let uid = self.owner.uid();
        pods.retain(|pod| pod.uid() == uid || pod.controller().is_some_and(|owner| owner.text("uid") == uid));
        pods.sort_by_key(|pod| pod.time("metadata.creationTimestamp"));
        Ok(pods.iter().flat_map(|pod| self.sources_in(pod)).collect())
    }

    fn sources_in(&self, pod: &Value) -> Vec<Source> {
        let statuses = || pod.items("status.initContainerStatuses").iter().chain(pod.items("status.containerStatuses"));
        let has_started = |status: &&Value| {
            ["state.running", "state.terminated", "lastState.terminated"].iter().any(|path| status.has(path))
        };
        let name =
            if self.owner.number("spec.parallelism") > 1 { format!("pod/{}", pod.name()) } else { self.id.short() };
        let source = |status: &Value| Source {
            pod: pod.name().into(),
            container: status.text("name").into(),
            restarts: status.number("restartCount"),
            label: if statuses().count() > 1 { format!("{name} {}", status.text("name")) } else { name.clone() },
        };
        statuses().filter(has_started).map(source).collect()
    }

    async fn show(&self, source: Source, is_last: bool) {
        match self.read(&source).await {
            Ok(()) => {}
            Err(error) if is_last || error.is_forbidden() => self.warn(&error),
            Err(_) => self.readings.borrow_mut().entry(source).or_default().is_taken = false,
        }
    }

    async fn read(&self, source: &Source) -> Result<(), ApiError> {
        let request = Request::raw(format!("/api/v1/namespaces/{}/pods/{}/log", self.id.namespace, source.pod));
        let request = request.accept("*/*").query("container", &source.container).query("follow", "true");
        let mut response = self.session.api.open(&request).await?;
        let mut number = 0;
        let mut keys = KeyTracker::default();
        let mut emit = |line: &[u8]| {
            number += 1;
            let line = keys.masked(String::from_utf8_lossy(line).trim_end().to_owned());
            let mut readings = self.readings.borrow_mut();
            if let Some(reading) = readings.get_mut(source).filter(|reading| number > reading.shown) {
                reading.shown = number;
                self.session.events.emit(Event::Log { source: source.label.clone(), line });
            }
        };
        let mut line = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            for byte in chunk {
                line.push(byte);
                if byte == b'\n' {
                    emit(&std::mem::take(&mut line));
                } else if line.len() >= 2 * LONGEST_LINE {
                    // It is masked before it is cut, as half a value would not be recognised.
                    line = self.session.events.secrets().redact(&String::from_utf8_lossy(&line)).into_bytes();
                    let rest = line.split_off(line.len() / 2);
                    emit(&std::mem::replace(&mut line, rest));
                }
            }
            give_way().await;
        }
        if !line.is_empty() {
            emit(&line);
        }
        Ok(())
    }
}
