//! Fetches facts side by side. A request is neither queued nor repeated, and a slow one holds up no other.

use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::facts::{Answer, Query};
use crate::cluster::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::json::Json;

/// How long the answers that have come wait for the rest, before they lead to further questions.
const STRAGGLERS: Duration = Duration::from_millis(250);
const MOST_AT_ONCE: usize = 16;
const FEW_NODES: &str = "20";

pub(super) type Fetched = Answer<Vec<Value>>;

pub(super) struct Fetcher<'a> {
    api: &'a Api,
    deadline: Instant,
    queued: Vec<Query>,
    running: FuturesUnordered<LocalBoxFuture<'a, (Query, Fetched)>>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(api: &'a Api, deadline: Instant) -> Self {
        Self { api, deadline, queued: Vec::new(), running: FuturesUnordered::new() }
    }

    /// Some answers, to these questions or to earlier ones. `None` once there are no more, or time is up.
    pub(super) async fn fetch(&mut self, questions: Vec<Query>) -> Option<Vec<(Query, Fetched)>> {
        self.queued.extend(questions);
        let mut answers = vec![self.next(self.deadline).await?];
        let enough = self.deadline.min(Instant::now() + STRAGGLERS);
        while let Some(answer) = self.next(enough).await {
            answers.push(answer);
        }
        Some(answers)
    }

    async fn next(&mut self, until: Instant) -> Option<(Query, Fetched)> {
        if Instant::now() >= until {
            return None;
        }
        while self.running.len() < MOST_AT_ONCE
            && let Some(query) = self.queued.pop()
        {
            self.running.push(answer(self.api, query).boxed_local());
        }
        timeout_at(until, self.running.next()).await.ok().flatten()
    }
}

async fn answer(api: &Api, query: Query) -> (Query, Fetched) {
    let answer = match read(api, &query).await {
        Ok(answer) => answer,
        Err(error) if error.is_forbidden() => Answer::Hidden,
        Err(error) if error.is_absent() && matches!(query, Query::Get { .. }) => Answer::Objects(Vec::new()),
        Err(_) => Answer::Unknown,
    };
    (query, answer)
}

async fn read(api: &Api, query: &Query) -> Result<Fetched, ApiError> {
    let once = |request: Request| request.urgent().patience(Some(Duration::ZERO));
    let list = async |kind: &'static str, namespace: &str, by: &'static str, selector: &str| {
        let request = once(Request::list(&built_in(kind), namespace));
        let request = if selector.is_empty() { request } else { request.query(by, selector) };
        api.list(&built_in(kind), &request).await.map(Answer::Objects)
    };
    match query {
        Query::List { kind, namespace, labels } => list(kind, namespace, "labelSelector", labels).await,
        Query::Events { namespace, fields } => list("Event", namespace, "fieldSelector", fields).await,
        Query::Get { kind, namespace, name } => {
            let object = api.json(&once(Request::get(&built_in(kind), namespace, name))).await?;
            api.events.secrets().learn_live(&built_in(kind).id(namespace, name), Some(&object));
            Ok(Answer::Objects(vec![object]))
        }
        Query::FewNodes => {
            let page = api.json(&once(Request::list(&built_in("Node"), "").query("limit", FEW_NODES))).await?;
            let is_whole = page.text("metadata.continue").is_empty();
            Ok(if is_whole { Answer::Objects(page.items("items").to_vec()) } else { Answer::Unknown })
        }
        Query::Log(source) => source.last_lines(api).await.map(Answer::Text),
    }
}
