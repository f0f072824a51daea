//! Finds out before the first write whether the Pods of a plan could run. Only what is certain is refused: we are not
//! the controller that will create them, and others may yet make what they need.

mod immutable;
mod needs;
mod outlook;
mod sample;
mod services;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::time::timeout;

use self::outlook::Outlook;
use crate::cluster::store::Store;
use crate::model::catalog::{self, built_in};
use crate::model::failure::Failure;
use crate::model::object::ObjectId;
use crate::model::text::first_few;
use crate::plan::{Plan, Planned, Proof};
use crate::session::Session;

/// A check that takes longer is left out, so that a slow webhook cannot use up the run's time.
const LONGEST_CHECK: Duration = Duration::from_secs(12);

/// How far a check goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The input is held against itself, which takes no request.
    Input,
    Reading,
    /// The server judges one Pod of each template, as a dry run.
    Server,
}

#[derive(Clone, Debug)]
enum Verdict {
    Refuse(Failure),
    Warn(String),
    /// Continues "not validated, as".
    Unjudged(String),
}

impl Verdict {
    /// A refusal if nothing speaks against it, and otherwise a warning that ends with the `doubt`.
    fn unless(doubt: Option<String>, failure: Failure) -> Self {
        match doubt {
            Some(doubt) => Self::Warn(format!("{}; {doubt}", failure.why.message)),
            None => Self::Refuse(failure),
        }
    }
}

/// Reads what the plan does not hold. `None` means that it is not known.
struct Surroundings<'a> {
    session: &'a Session,
    store: Store,
    reach: Reach,
    limit: Duration,
}

impl Surroundings<'_> {
    async fn object(&self, id: &ObjectId) -> Option<Option<Rc<Value>>> {
        let resource = catalog::stable(&id.group, &id.kind)?;
        self.in_time(self.store.read(|view| view.object(&resource, id))).await?.ok()
    }

    async fn all(&self, kind: &'static str, namespace: &str) -> Option<Vec<Rc<Value>>> {
        let resource = built_in(kind);
        self.in_time(self.store.read(|view| Ok(view.all(&resource, namespace)?.objects()))).await?.ok()
    }

    async fn in_time<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        if self.reach == Reach::Input { None } else { timeout(self.limit, request).await.ok() }
    }
}

/// Checks the plan's Pods. Their requests go out beside those of `validation`, whose results the verdicts rest on.
pub async fn check(session: &Session, planned: &mut Planned, reach: Reach, validation: impl AsyncFnOnce(&mut Planned)) {
    let limit = LONGEST_CHECK.min(session.deadline.time_left() / 4).max(Duration::from_secs(2));
    let around = Surroundings { session, store: Store::new(session.api.clone()), reach, limit };
    let forecast = Outlook::of(&planned.plan);
    let ((), answers, _) =
        tokio::join!(validation(planned), trial::ask(&around, &forecast), needs::read(&around, &forecast));

    let outlook = Outlook::of(&planned.plan);
    let trials =
        answers.iter().map(async |(id, error)| Some((id.clone(), trial::judge(&around, &outlook, id, error).await?)));
    let (trials, outside, services, stale) = tokio::join!(
        join_all(trials),
        needs::read(&around, &outlook),
        services::judge(&around, &outlook),
        immutable::judge(&around, &outlook),
    );
    let verdicts =
        needs::judge(&outlook, &outside).into_iter().chain(trials.into_iter().flatten()).chain(services).chain(stale);
    record(session, &mut planned.plan, verdicts);
}

fn record(session: &Session, plan: &mut Plan, verdicts: impl Iterator<Item = (ObjectId, Verdict)>) {
    let mut unjudged = BTreeMap::<String, Vec<String>>::new();
    for (id, verdict) in verdicts {
        match verdict {
            Verdict::Warn(text) => session.events.warn(format!("{id}: {text}")),
            Verdict::Unjudged(cause) => unjudged.entry(cause).or_default().push(id.short()),
            Verdict::Refuse(failure) => refuse(session, plan, &id, &failure),
        }
    }
    // A deployer that may not create Pods is common, and need not hear of it on every run.
    for (cause, workloads) in unjudged.into_iter().filter(|_| session.settings.is_dry_run()) {
        session.events.note(format!("the Pods of {} are not validated, as {cause}", first_few(workloads, 3)));
    }
}

fn refuse(session: &Session, plan: &mut Plan, id: &ObjectId, failure: &Failure) {
    // A diff passes over a missing right to write, and must not pass over this with it.
    let is_about_rights = |refusal: &Failure| {
        session.settings.is_dry_run() && refusal.answer.as_ref().is_some_and(|answer| answer.lacks_permission())
    };
    for steps in plan.steps_mut() {
        for (_, entry) in steps.items.iter().zip(&mut steps.entries).filter(|(item, _)| item.id == *id) {
            if entry.refusal().is_none_or(is_about_rights) {
                entry.proof = Proof::Refused(failure.clone());
            }
        }
    }
}
