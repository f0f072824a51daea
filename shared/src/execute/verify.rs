//! Before a prune and before exit 0: is everything still as we left it?

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use serde_json::Value;
use tokio::time::Instant;

use super::steps::readiness_rules;
use crate::cluster::Request;
use crate::cluster::store::{Blocked, FEW, Store, View};
use crate::model::error::{Fatal, Why};
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::model::workload::{has_finished, serves};
use crate::plan::Record;
use crate::rules::readiness::{self, Readiness};
use crate::rules::{drift, membership};
use crate::session::Session;

/// How old the last word on an object may be, if the run has done nothing since.
const RECENT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    /// Enough to return 0.
    Exit,
    /// Enough to delete what it succeeds. Everything is read again, and whatever has stopped working is waited for.
    Prune,
}

enum Standing {
    Holds,
    Idle(Why),
    Unready(Why),
    Broken(Why),
}

/// How one phase has seen the objects of its records.
#[derive(Clone)]
pub struct Evidence {
    /// Its places in the log.
    pub records: std::ops::Range<usize>,
    pub store: Rc<Store>,
    pub began: Instant,
    /// When its last write began or its last wait ended.
    pub last_active: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Claim<'a> {
    evidence: &'a Evidence,
    record: &'a Record,
}

/// Returns the objects that are idle.
pub async fn verify(
    session: &Session,
    records: &[Record],
    evidence: &[Evidence],
    standard: Standard,
) -> Result<Vec<(ObjectId, Why)>, Fatal> {
    // A later stage may have written an object again, or deleted it.
    let all = evidence
        .iter()
        .flat_map(|evidence| records[evidence.records.clone()].iter().map(move |record| Claim { evidence, record }));
    let latest: HashMap<_, _> = all
        .filter(|claim| claim.record.item.reported || claim.record.outcome.is_some())
        .map(|claim| (&claim.record.item.id, claim))
        .collect();
    let mut claims: Vec<_> = latest.into_values().filter(Claim::is_lasting).collect();
    claims.sort_by_key(|claim| &claim.record.item.id);
    // A run that waits for nothing promises only that its writes were accepted, and their answers show that.
    let only_writes = records.iter().all(|record| !record.was_awaited && record.item.role == Role::Apply);
    let last_active = evidence.iter().filter_map(|phase| phase.last_active).max().filter(|_| !only_writes);
    let mut doubts_all = standard == Standard::Prune;
    loop {
        catch_up(session, claims.iter().filter(|claim| doubts_all || claim.may_be_stale(last_active))).await;
        let look = async |claim: &Claim<'_>| claim.store().read(|view| claim.standing(session, view, standard)).await;
        let standings = try_join_all(claims.iter().map(look)).await?;
        let (mut idle, mut unready, mut broken) = (Vec::new(), Vec::new(), Vec::new());
        for (claim, standing) in claims.iter().zip(standings) {
            match standing {
                Standing::Holds => {}
                Standing::Idle(why) => idle.push((claim.record.item.id.clone(), why)),
                Standing::Unready(_) => unready.push(claim),
                Standing::Broken(why) => broken.push(format!("{}: {}", claim.record.item.id, why.message)),
            }
        }
        if !broken.is_empty() {
            let heading = if standard == Standard::Prune { "nothing was pruned, because " } else { "" };
            return Err(Fatal::failed(format!(
                "{heading}these objects changed while the run went on:{}",
                bullets(broken)
            )));
        }
        let Some(claim) = unready.first() else { return Ok(idle) };
        claim.await_recovery(session, standard).await?;
        doubts_all = true;
    }
}

/// Brings the store up to date. For many objects of a kind, their metadata tells whether the rest is worth reading.
async fn catch_up<'a>(session: &Session, claims: impl Iterator<Item = &'a Claim<'a>>) {
    let (now, mut groups) = (Instant::now(), HashMap::<_, Vec<_>>::new());
    for claim in claims {
        groups.entry((&claim.record.item.resource, &claim.record.item.id.namespace)).or_default().push(claim);
    }
    join_all(groups.into_iter().map(async |((resource, namespace), group)| {
        let request = Request::list(resource, namespace).metadata_list().patience(Some(Duration::ZERO));
        let list = if group.len() > FEW { session.api.list(resource, &request).await.ok() } else { None };
        let listed: HashMap<_, _> = list.iter().flatten().map(|object| (object.name(), object)).collect();
        for claim in group {
            let id = &claim.record.item.id;
            let held = claim.store().peek(resource, id);
            if !listed.get(id.name.as_str()).zip(held).is_some_and(|(now, held)| claim.is_same(now, &held)) {
                claim.store().refresh(resource, id, now);
            }
        }
    }))
    .await;
}

impl Claim<'_> {
    fn store(&self) -> &Store {
        &self.evidence.store
    }

    /// Hooks, finished work and a controller's children come and go by design.
    fn is_lasting(&self) -> bool {
        let Record { item, write, was_awaited, .. } = self.record;
        if item.role == Role::Remove || item.is_hook() || (write.is_none() && !was_awaited) {
            return false;
        }
        let held = self.store().peek(&item.resource, &item.id).unwrap_or_default();
        let is_done = match item.id.group_kind() {
            ("batch", "Job") => *was_awaited || item.body.has("spec.ttlSecondsAfterFinished"),
            ("", "Pod") => has_finished(&held),
            _ => false,
        };
        !is_done && (write.is_some() || !(item.id.is_pod() || held.controller().is_some()))
    }

    fn may_be_stale(&self, last_active: Option<Instant>) -> bool {
        let Record { item, write, .. } = self.record;
        let known = write.as_ref().and_then(|write| write.answered).unwrap_or(self.evidence.began);
        let is_old = last_active.is_some_and(|active| known < active) || known.elapsed() > RECENT;
        is_old && self.store().heard_at(&item.resource, &item.id).is_none_or(|heard| heard.elapsed() > RECENT)
    }

    /// Of an object that was not waited for, the status says nothing that we promised.
    fn is_same(&self, now: &Value, held: &Value) -> bool {
        let agree = |key: &str| now["metadata"][key] == held["metadata"][key];
        let has_same_spec = || {
            now.has("metadata.generation")
                && ["uid", "generation", "labels", "deletionTimestamp"].into_iter().all(agree)
        };
        agree("resourceVersion") || (!self.record.was_awaited && has_same_spec())
    }

    fn standing(&self, session: &Session, view: &View<'_>, standard: Standard) -> Result<Standing, Blocked> {
        let Record { item, write, was_awaited, .. } = self.record;
        // The answer to our write is all that a user without the right to read can know.
        let Some(live) = Blocked::unless_forbidden(view.object(&item.resource, &item.id))? else {
            return Ok(Standing::Holds);
        };
        let is_ours = |live: &Value| write.as_ref().is_none_or(|write| write.after.uid() == live.uid());
        let Some(live) = live.filter(|live| is_ours(live) && !live.is_terminating()) else {
            let why = Why::new(Reason::Deleted, "something has deleted it");
            return Ok(if write.is_some() { Standing::Broken(why) } else { Standing::Unready(why) });
        };
        if let Some(why) = overwritten(session, self.record, &live) {
            return Ok(Standing::Broken(why));
        }
        // What `--for` asks may be true only in passing.
        if !was_awaited || !session.settings.waiting.conditions.is_empty() {
            return Ok(Standing::Holds);
        }
        let is_down = || serves(&item.id, &live) && readiness::lacks_ready_pods(&live);
        let is_for_prune = standard == Standard::Prune;
        Ok(match readiness::assess(&item.id, &live, readiness_rules(session, item)) {
            Readiness::Failed(why) => Standing::Broken(why),
            Readiness::Pending(why) if is_down() || item.resource.is_custom() => Standing::Unready(why),
            Readiness::Idle(why) if is_for_prune && is_down() => Standing::Unready(why),
            Readiness::Idle(why) => Standing::Idle(why),
            _ if serves(&item.id, &live)
                && write.as_ref().is_some_and(|write| readiness::wants_pods(&write.after))
                && live.at("spec.replicas") == 0 =>
            {
                Standing::Idle(Why::new(Reason::Idle, "it has been scaled to zero"))
            }
            _ => Standing::Holds,
        })
    }

    async fn await_recovery(&self, session: &Session, standard: Standard) -> Result<(), Why> {
        let id = &self.record.item.id;
        let check = |view: &View<'_>| match self.standing(session, view, standard)? {
            Standing::Unready(why) => Err(Blocked::Waiting(why)),
            _ => Ok(()),
        };
        let on_wait = |why: Why| {
            session.events.waiting(id, why);
            Ok(())
        };
        self.store().until(check, on_wait).await?;
        session.events.done_waiting(id);
        Ok(())
    }
}

pub(super) fn overwritten(
    session: &Session,
    Record { item, write, is_autoscaled, .. }: &Record,
    live: &Value,
) -> Option<Why> {
    let write = write.as_ref().filter(|_| !item.marks.create_only && !item.is_hook())?;
    let (before, after, manager) = (write.before.as_deref(), &*write.after, session.manager_of(item));
    let mut live = Cow::Borrowed(live);
    // Of the sets that share an object, the one that applies last decides its labels.
    if item.id.is_namespace_or_crd() && membership::is_shared(&live) {
        ["labels", "annotations"]
            .into_iter()
            .for_each(|map| live.to_mut()["metadata"][map] = after["metadata"][map].clone());
    }
    drift::drift(&drift::Write { manifest: &item.body, before, after, manager, is_autoscaled: *is_autoscaled }, &live)
}
