//! After "ready": do the containers stay up? Each counts from its own start, so all are waited for at once.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::execution::report;
use crate::cluster::log::LogSource;
use crate::cluster::store::{Blocked, Store, View};
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::event::Outcome;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::object::ObjectId;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::model::workload::{serves, template};
use crate::rules::readiness::stability::{Mishap, Period, Stability, Watcher};
use crate::rules::readiness::{self, Readiness, Rules};
use crate::session::Session;

/// How long a failed container's last lines may delay the exit.
const LAST_LOOK: Duration = Duration::from_secs(2);

/// A workload that the run has seen ready.
pub(super) struct Candidate {
    pub item: Item,
    pub live: Rc<Value>,
    /// As it was before the run wrote it.
    pub before: Option<Rc<Value>>,
    /// For a second look, what the first has seen.
    pub seen: Option<Watcher>,
}

struct Vigil<'a> {
    session: &'a Session,
    store: &'a Store,
    item: &'a Item,
    period: Period,
    /// When the default wait gives way to the rest of the run.
    enough: Option<Instant>,
    watcher: RefCell<Watcher>,
    /// The last thing that has gone wrong.
    mishap: RefCell<Option<Mishap>>,
}

/// Whether a workload is one whose Pods are ours to judge. A rule or a condition of the user's has the last word.
fn is_watched(session: &Session, Candidate { item, live, before, seen }: &Candidate) -> bool {
    let rules = super::steps::readiness_rules(session, item);
    let is_users_to_judge = !rules.conditions.is_empty()
        || Marks::read_live(live).ready_when.is_some()
        || readiness::has_rule(&item.id, live, rules);
    // One that is pending again has lost a Pod since it was ready.
    let is_running = readiness::wants_pods(live)
        && matches!(readiness::assess(&item.id, live, rules), Readiness::Ready | Readiness::Pending(_));
    let pod = template(&item.id, live)
        .filter(|_| serves(&item.id, live) && is_running && !item.is_hook() && !is_users_to_judge);
    let (period, now) = (session.settings.waiting.stable_for, session.api.clock.now());
    // A Pod tells by itself when its containers started.
    let is_settled = || item.id.is_pod() && Watcher::new(period).look(std::iter::once(&**live), now).is_none();
    // Our own write hides how long its Pods have been coming and going, unless it has replaced them.
    let with_same_pods = before.iter().filter(|before| before.uid() == live.uid() && template(&item.id, before) == pod);
    let is_suspect =
        |pod: &Value| with_same_pods.clone().chain([live]).any(|state| period.calls_for_a_look(pod, state, now));
    pod.is_some_and(|pod| !period.is_off() && (seen.is_some() || (is_suspect(pod) && !is_settled())))
}

/// Returns the workloads that were looked at, each with what was seen.
pub(super) async fn await_stable(session: &Session, mut candidates: Vec<Candidate>) -> Vec<(ObjectId, Watcher)> {
    candidates.retain(|candidate| is_watched(session, candidate));
    let store = Store::new(session.api.clone());
    candidates.iter().for_each(|Candidate { item, .. }| store.track(&item.resource, &item.id));
    let period = session.settings.waiting.stable_for;
    let share = if session.settings.timeout.is_zero() { Duration::ZERO } else { session.deadline.time_left() / 2 };
    let enough = Instant::now().checked_add(share).filter(|_| period == Period::default());
    let vigils = Vec::from_iter(candidates.iter_mut().map(|Candidate { item, seen, .. }| Vigil {
        session,
        store: &store,
        item,
        period,
        enough,
        watcher: RefCell::new(seen.take().unwrap_or_else(|| Watcher::new(period))),
        mishap: RefCell::default(),
    }));
    let endings = join_all(vigils.iter().map(|vigil| session.stop.guard(vigil.keep()))).await;
    join_all(vigils.iter().zip(endings).map(|(vigil, ending)| vigil.conclude(ending))).await;
    vigils.into_iter().map(|vigil| (vigil.item.id.clone(), vigil.watcher.into_inner())).collect()
}

impl Vigil<'_> {
    async fn keep(&self) -> Result<(), Why> {
        let (settings, id) = (&self.session.settings, &self.item.id);
        let on_wait = |why: Why| {
            if settings.timeout.is_zero() {
                return Err(why);
            }
            self.session.events.waiting(id, why);
            Ok(())
        };
        let outcome = self.store.until(|view| self.look(view), on_wait).await;
        if outcome.is_err() && !settings.timeout.is_zero() {
            self.session.stop.trigger(Cause::Failure);
        }
        outcome
    }

    fn look(&self, view: &View<'_>) -> Result<(), Blocked> {
        let now = self.session.api.clock.now();
        let (left, why) = match self.stability(view, now)? {
            None => return Ok(()),
            Some(Stability::Young(_))
                if self.mishap.borrow().is_none() && self.enough.is_some_and(|enough| Instant::now() >= enough) =>
            {
                return Ok(());
            }
            Some(Stability::Young(left)) => {
                (left, Why::new(Reason::Progressing, "it is ready, and its containers have yet to stay up for a while"))
            }
            Some(Stability::Looping(left, mishap)) => (Some(left), self.note(mishap)),
            Some(Stability::Broken(mishap)) if self.session.settings.waiting.fail_fast => {
                return Err(Blocked::Failed(self.note(mishap)));
            }
            // A restart shows only once, and the look after it finds how long to wait.
            Some(Stability::Broken(mishap)) => (Some(Duration::from_secs(1)), self.note(mishap)),
        };
        let moments = left
            .map(|left| Instant::now() + left)
            .into_iter()
            .chain(self.enough.filter(|enough| *enough > Instant::now()));
        moments.for_each(|moment| view.recheck_at(moment));
        Err(Blocked::Waiting(why))
    }

    fn note(&self, mishap: Mishap) -> Why {
        let why = Why::new(Reason::Unstable, &mishap.message);
        // The end of a container says more than the lost readiness that follows from it.
        if mishap.log.is_some() || self.mishap.borrow().is_none() {
            self.mishap.replace(Some(mishap));
        }
        why
    }

    fn stability(&self, view: &View<'_>, now: jiff::Timestamp) -> Result<Option<Stability>, Blocked> {
        let Item { resource, id, .. } = self.item;
        let pods = match id.is_pod() {
            true => view.object(resource, id).map(Vec::from_iter),
            false => {
                view.all(&built_in("Pod"), &id.namespace).map(|pods| pods.related(&ownership::link(&id.kind, &id.name)))
            }
        };
        if let Some(pods) = Blocked::unless_forbidden(pods)? {
            return Ok(self.watcher.borrow_mut().look(pods.iter().map(Rc::as_ref), now));
        }
        // Where RBAC hides the Pods, the workload's status has to stand still instead.
        let Some(live) = Blocked::unless_forbidden(view.object(resource, id))?.flatten() else { return Ok(None) };
        if readiness::lacks_ready_pods(&live) {
            return Ok(Some(Stability::Broken(Mishap {
                message: "it has lost its ready Pods".into(),
                pod: String::new(),
                log: None,
            })));
        }
        let left =
            template(id, &live).map(|pod| self.period.left_by_status(pod, &live, now)).filter(|left| !left.is_zero());
        let is_settled = readiness::assess(id, &live, Rules::default()).is_settled();
        Ok((left.is_some() || !is_settled).then_some(Stability::Young(left)))
    }

    /// `ending` is `None` if the run was stopped.
    async fn conclude(&self, ending: Option<Result<(), Why>>) {
        let Self { session, item, .. } = *self;
        let wait = session.events.current_wait(&item.id);
        session.events.done_waiting(&item.id);
        let is_out_of_time = session.stop.cause() == Some(Cause::Deadline) || session.settings.timeout.is_zero();
        let (why, details) = match (ending, self.mishap.take()) {
            (Some(Ok(())), _) => return,
            (None, _) if !is_out_of_time => return,
            (_, Some(mishap)) => (
                Why::new(Reason::Unstable, format!("it does not stay up: {}", mishap.message)),
                self.details(&mishap).await,
            ),
            (Some(Err(why)), None) => (why, String::new()),
            (None, None) => (wait.unwrap_or_else(|| Why::new(Reason::Timeout, session.timeout_text())), String::new()),
        };
        let has_failed = !is_out_of_time || (why.reason == Reason::Unstable && !session.settings.timeout.is_zero());
        (if has_failed { &*session.failed } else { &session.timed_out }).set(true);
        session.events.error(format!("{}: {}{details}", item.id, why.message));
        report(session, item, Outcome::Failed, Some(why));
    }

    async fn details(&self, Mishap { pod, log, .. }: &Mishap) -> String {
        let Item { id, origin, .. } = self.item;
        let mut text = origin.as_ref().map(|origin| format!("\nfrom {origin}")).unwrap_or_default();
        let Some((container, previous)) = log.clone() else {
            let subject = if pod.is_empty() { id.as_arguments() } else { format!("pod {pod} -n {}", id.namespace) };
            return format!("{text}\nnext: kubectl describe {subject}");
        };
        let next = format!(
            "\nnext: kubectl logs {pod} -c {container} -n {}{}",
            id.namespace,
            if previous { " --previous" } else { "" }
        );
        if self.session.settings.waiting.last_lines {
            let source = LogSource { namespace: id.namespace.clone(), pod: pod.clone(), container, previous };
            let log = timeout(LAST_LOOK, source.last_lines(&self.session.api)).await.ok().and_then(Result::ok);
            let log = self.session.events.secrets().redact(&log.unwrap_or_default());
            text.extend(log.lines().map(|line| format!("\n| {line}")));
        }
        text + &next
    }
}
