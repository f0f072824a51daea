//! `--logs`: shows what a Job or a hook prints while it is waited for. A log that cannot be read fails nothing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;

use futures::future::{Either, select};
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::time::timeout;

use super::turn::Turn;
use crate::cluster::log::learn_secrets;
use crate::execute::logs::{Follower, Run};
use crate::model::event::{Event, Outcome};
use crate::model::json::Json;
use crate::model::mask::KeyTracker;
use crate::model::workload::template;
use crate::rules::job::has_ended;

/// A test's log is always shown, as its delete policy may leave nothing else to go by.
pub async fn with_logs<T>(turn: Turn<'_>, wait: impl Future<Output = T>) -> T {
    let (session, item, id) = (turn.session, turn.item, turn.id());
    let runs_once = id.is_job() || (id.is_pod() && item.is_hook());
    let is_asked = session.settings.waiting.logs || turn.batch().terms.is_test;
    if !is_asked || !runs_once || session.settings.timeout.is_zero() {
        return wait.await;
    }
    let is_new = matches!(turn.action(), Some(Outcome::Created | Outcome::Recreated));

    let (has_waited, mut wait) = (SetOnce::new(), pin!(wait));
    let following = Box::pin(async {
        let live = turn.store.until(|view| view.object(&item.resource, &id), |_| Ok(())).await;
        let Some(owner) = live.ok().flatten().filter(|live| is_new || !has_ended(live)) else { return };
        let spec = template(&id, &owner).map_or(&Value::Null, |template| &template["spec"]);
        learn_secrets(&session.api, &id.namespace, spec).await;
        let keys = RefCell::new(HashMap::<Run, KeyTracker>::new());
        let show = |run: &Run, line: &[u8]| {
            let name = if owner.number("spec.parallelism") > 1 { format!("pod/{}", run.pod) } else { id.short() };
            let source = if run.has_company { format!("{name} {}", run.container) } else { name };
            let line = keys
                .borrow_mut()
                .entry(run.clone())
                .or_default()
                .masked(String::from_utf8_lossy(line).trim_end().to_owned());
            session.events.emit(Event::Log { source, line });
        };
        if let Err(error) = Follower::new(session, &id, &owner, None, show).follow(&has_waited).await {
            session.events.warn(format!("the log of {id} is not shown in full: {error}"));
        }
    });
    match select(&mut wait, following).await {
        Either::Left((outcome, following)) => {
            has_waited.set(()).ok();
            let limit = session.deadline.time_left() / 2;
            if timeout(limit, following).await.is_err() {
                session.events.warn(format!("the log of {id} is not shown in full: there is no time to read the rest"));
            }
            outcome
        }
        Either::Right(((), wait)) => wait.await,
    }
}
