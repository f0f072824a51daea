//! A revision that we are at work on. Its record is Helm's only lock, and carries ours too.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::args::SYSTEM_LABELS;
use super::records::{CUT_SHORT, LEFTOVERS, SOURCE, unwritable};
use super::{Options, Record, Records, Release, Revision, Status};
use crate::cluster::lock::{Lock, RENEWAL};
use crate::cluster::{Api, Request, patience};
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::LOCK;
use crate::model::object::ObjectId;
use crate::model::stop::Cause;
use crate::rules::fields::helm::MANAGER;
use crate::rules::membership;
use crate::session::Session;

/// Helm's default for `--history-max`.
const HISTORY_MAX: usize = 10;
/// What a Secret or a ConfigMap holds.
const LARGEST: usize = 1 << 20;

/// A revision that is yet to be recorded. It is plain data, and a part of the plan.
#[derive(Clone)]
pub struct NewRevision {
    pub release: Rc<Release>,
    pub content: Revision,
    pub options: Options,
    /// The number of the revision that it goes back to.
    pub rollback_to: Option<u64>,
    pub source_digest: Option<String>,
    pub leftovers: Vec<ObjectId>,
    pub set_id: Option<String>,
    /// An undo gives the fields back to those who had them, which may be a Helm that does not apply.
    pub is_undo: bool,
}

impl NewRevision {
    fn status(&self) -> Status {
        match self.rollback_to {
            Some(_) => Status::PendingRollback,
            None if self.release.records.last_good().is_some() => Status::PendingUpgrade,
            None => Status::PendingInstall,
        }
    }

    fn description(&self) -> String {
        match (self.rollback_to, &self.options.description) {
            (Some(number), _) => format!("Rollback to {number}"),
            (None, Some(description)) => description.clone(),
            (None, None) if self.status() == Status::PendingUpgrade => "Upgrade complete".into(),
            (None, None) => "Install complete".into(),
        }
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let records = &self.release.records;
        let carried = records.lifetime().last().into_iter().flat_map(|record| record.0.body.entries("metadata.labels"));
        let carried = carried.filter(|(key, _)| !SYSTEM_LABELS.contains(&key.as_str()));
        let mut labels =
            BTreeMap::from_iter(carried.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
        labels.extend(self.options.labels.clone());
        labels.retain(|_, value| value != "null");
        labels.extend(self.set_id.iter().map(|id| (membership::share_key(id), "true".into())));
        let own = [
            ("name", records.id.name.clone()),
            ("owner", "helm".into()),
            ("status", self.status().word().into()),
            ("version", records.next_number().to_string()),
            ("createdAt", jiff::Timestamp::now().as_second().to_string()),
        ];
        labels.extend(own.map(|(key, value)| (key.into(), value)));
        labels
    }

    /// The request that creates its record, the record's identity, and what it holds.
    async fn creation(&self, lock: &Lock) -> Result<(Request, ObjectId, Revision), Fatal> {
        let Records { id: release, kind, .. } = &self.release.records;
        let first_deployed = self.release.first_deployed().filter(|_| self.release.records.exists());
        let mut content = self.content.renewed(self.release.records.next_number(), first_deployed);
        content.set_status(self.status(), Some("Under way"));
        if !self.is_undo {
            content.note_server_side();
        }
        let id = kind.id(&release.namespace, &format!("sh.helm.release.v1.{}.v{}", release.name, content.number()));

        let mut annotations = json!({LOCK: lock.renewed()});
        if let Some(digest) = &self.source_digest {
            annotations[SOURCE] = digest.as_str().into();
        }
        if !self.leftovers.is_empty() {
            annotations[LEFTOVERS] = json!(self.leftovers).to_string().into();
        }
        let metadata = json!({"name": id.name, "labels": self.labels(), "annotations": annotations});
        let mut body =
            json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata, "data": content.pack(&id.kind).await?});
        let mut size = body.text("data.release").len();
        if id.is_secret() {
            body["type"] = "helm.sh/release.v1".into();
            size = size / 4 * 3;
        }
        if size > LARGEST {
            let cause = format!(
                "it would take {} KiB, and can hold {}\nLeave large files out with .helmignore.",
                size >> 10,
                LARGEST >> 10
            );
            return Err(unwritable(&id, cause));
        }
        Ok((Request::create(kind, &id, &body, MANAGER).metadata(), id, content))
    }

    /// Finds out whether the record is small enough, and whether we may create it.
    pub async fn try_out(&self, api: &Api) -> Result<(), Fatal> {
        let (request, id, _) = self.creation(&Lock::for_this_run()).await?;
        match api.send(&request.dry_run().patience(Some(patience::PREVIEW))).await {
            Err(error) if error.lacks_permission() => Err(unwritable(&id, error)),
            // The run may yet make the namespace, or room in its quota.
            _ => Ok(()),
        }
    }
}

pub struct Pending {
    api: Rc<Api>,
    /// As it was before.
    pub release: Rc<Release>,
    pub content: Revision,
    record: Record,
    lock: Lock,
    /// What the record says if all goes well.
    description: String,
    renewal: JoinHandle<()>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

fn overtaken(release: &ObjectId) -> Fatal {
    Fatal::failed(format!("helm or another run has changed the Helm release {} meanwhile\nRun again.", release.name))
}

/// Stores a record's new status. With `lock`, it must be as it was read, and becomes ours.
async fn store(
    api: &Api,
    record: &Record,
    content: &Revision,
    status: Status,
    lock: Option<&Lock>,
) -> Result<(), Fatal> {
    let Item { resource, id, uid, body, .. } = &record.0;
    let labels = json!({"status": status.word(), "modifiedAt": jiff::Timestamp::now().as_second().to_string()});
    let mut metadata = json!({"uid": uid, "labels": labels, "annotations": {LOCK: lock.map(Lock::renewed)}});
    if status == Status::Uninstalled {
        metadata["annotations"][CUT_SHORT] = "true".into();
    }
    if lock.is_some() {
        metadata["resourceVersion"] = body.at("metadata.resourceVersion").clone();
    }
    let patch = json!({"metadata": metadata, "data": content.pack(&id.kind).await?});
    let answer = api.send(&Request::merge_patch(resource, id, &patch, MANAGER).metadata().urgent()).await;
    answer.map(drop).map_err(|error| unwritable(id, error))
}

async fn restate(
    api: &Api,
    release: &Release,
    record: &Record,
    status: Status,
    description: Option<&str>,
) -> Result<(), Fatal> {
    let mut content = match release.revision(record) {
        Some(content) => content.clone(),
        None => record.read(api).await?,
    };
    content.set_status(status, description);
    store(api, record, &content, status, None).await
}

/// The release's records, if `record` is still the newest and has our lock.
async fn confirm(api: &Api, release: &ObjectId, record: &Record, lock: &Lock) -> Result<Option<Records>, Fatal> {
    let records = Records::read(api, release).await?;
    let is_ours = |newest: &Record| {
        newest.0.uid == record.0.uid && Lock::on(&newest.0.body).is_some_and(|held| held.has_same_holder(lock))
    };
    Ok(records.newest().is_some_and(is_ours).then_some(records))
}

/// Keeps the lock alive. `helm rollback` and `helm uninstall` heed no lock, so it also ends the run if one overtakes it.
fn keep_renewing(session: &Session, release: ObjectId, record: Record, lock: Lock) -> JoinHandle<()> {
    let (api, stop, failed) = (session.api.clone(), session.stop.clone(), session.failed.clone());
    spawn_local(async move {
        loop {
            sleep(RENEWAL).await;
            if matches!(confirm(&api, &release, &record, &lock).await, Ok(None)) {
                api.events.error(overtaken(&release).message);
                failed.set(true);
                return stop.trigger(Cause::Failure);
            }
            let patch = json!({"metadata": {"uid": record.0.uid, "annotations": {LOCK: lock.renewed()}}});
            drop(
                api.send(&Request::merge_patch(&record.0.resource, &record.0.id, &patch, MANAGER).metadata().urgent())
                    .await,
            );
        }
    })
}

/// The oldest records beyond the limit, for which a new one needs room.
fn surplus<'a>(records: &'a Records, limit: Option<usize>, needed: &[u64]) -> Vec<&'a Record> {
    let from_environment = || std::env::var("HELM_MAX_HISTORY").ok()?.parse().ok();
    let limit = limit.or_else(from_environment).unwrap_or(HISTORY_MAX);
    let is_needed = |record: &Record| {
        needed.contains(&record.number()) || records.last_good().is_some_and(|good| good.number() == record.number())
    };
    let beyond = if limit == 0 { 0 } else { (records.all.len() + 1).saturating_sub(limit) };
    let mut surplus = Vec::from_iter(records.all.iter().filter(|record| !is_needed(record)).take(beyond));
    // The newest gives the next its number, and is what another run would collide with.
    surplus.retain(|record| record.number() + 1 < records.next_number());
    surplus
}

impl Pending {
    /// Creates the next record. The revisions with the `needed` numbers stay, whatever the limit of the history.
    pub async fn begin(session: &Session, new: &NewRevision, needed: &[u64]) -> Result<Self, Fatal> {
        let (api, release, lock) = (&session.api, &new.release, Lock::for_this_run());
        let (request, id, content) = new.creation(&lock).await?;
        // Planning may have taken long, and another run may have ended the record that we read as pending.
        let now = Records::read(api, release.id()).await?;
        let state = |records: &Records| records.newest().map(|newest| (newest.0.uid.clone(), newest.status()));
        if state(&now) != state(&release.records) {
            return Err(overtaken(release.id()));
        }
        if let Some(dead) = now.newest().filter(|newest| newest.status().is_under_way()) {
            session.events.note(format!(
                "revision {} of the Helm release {} was left by a run that has died",
                dead.number(),
                now.id.name
            ));
            let status = if dead.status() == Status::Uninstalling { Status::Uninstalled } else { Status::Failed };
            restate(api, release, dead, status, Some("Interrupted")).await?;
        }
        let has_made_room = surplus(&now, new.options.history_max, needed);
        join_all(has_made_room.iter().map(|record| api.delete_own(&record.0))).await;

        let mut backoff = crate::cluster::Backoff::default();
        let created = loop {
            match api.json(&request).await {
                Ok(created) => break created,
                Err(error) if error.is_already_there() => {
                    let found = api.get(&now.kind, &id.namespace, &id.name).await?;
                    let is_ours = |found: &Value| Lock::on(found).is_some_and(|held| held.has_same_holder(&lock));
                    break found.filter(is_ours).ok_or_else(|| overtaken(release.id()))?;
                }
                // A quota's controller takes a moment to count a deletion, or to set a new quota up.
                Err(error)
                    if (error.awaits_controllers()
                        || (error.quota_excess().is_some() && !has_made_room.is_empty()))
                        && backoff.again(patience::RELEASE).await => {}
                Err(error) => return Err(unwritable(&id, error)),
            }
        };
        let record = Record(Item::of_live(now.kind.clone(), Rc::new(created)));
        Ok(Self::held(session, release.clone(), record, content, lock, new.description()))
    }

    /// Marks the newest record, as `helm uninstall` does before it deletes anything.
    pub async fn begin_uninstall(session: &Session, release: &Rc<Release>) -> Result<Option<Self>, Fatal> {
        let (Some(planned), Some(content)) = (release.records.newest(), release.present.last()) else {
            return Ok(None);
        };
        let now = Records::read(&session.api, release.id()).await?;
        let record =
            now.newest().filter(|newest| newest.0.uid == planned.0.uid).ok_or_else(|| overtaken(release.id()))?;
        let (mut content, lock) = (content.clone(), Lock::for_this_run());
        content.set_status(Status::Uninstalling, Some("Deletion in progress"));
        store(&session.api, record, &content, Status::Uninstalling, Some(&lock)).await?;
        Ok(Some(Self::held(session, release.clone(), record.clone(), content, lock, String::new())))
    }

    fn held(
        session: &Session,
        release: Rc<Release>,
        record: Record,
        content: Revision,
        lock: Lock,
        description: String,
    ) -> Self {
        let renewal = keep_renewing(session, release.id().clone(), record.clone(), lock.clone());
        Self { api: session.api.clone(), release, content, record, lock, description, renewal }
    }

    fn is_uninstall(&self) -> bool {
        self.record.number() < self.release.records.next_number()
    }

    /// Notes how each hook has ended, given its kind and name, or `None` if it has not run.
    pub fn note_hooks(&mut self, has_succeeded: impl Fn(&str, &str) -> Option<bool>) {
        let moment = self.record.status().word().trim_start_matches("pending");
        self.content.note_hooks(|kind, name, event| has_succeeded(kind, name).filter(|_| event.ends_with(moment)));
    }

    /// Makes it the deployed revision.
    pub async fn succeed(&mut self) -> Result<(), Fatal> {
        self.renewal.abort();
        let records = confirm(&self.api, self.release.id(), &self.record, &self.lock).await?;
        let records = records.ok_or_else(|| overtaken(self.release.id()))?;
        self.content.set_status(Status::Deployed, Some(&self.description));
        store(&self.api, &self.record, &self.content, Status::Deployed, None).await?;
        for earlier in records.all.iter().filter(|record| record.status() == Status::Deployed) {
            restate(&self.api, &self.release, earlier, Status::Superseded, None).await?;
        }
        Ok(())
    }

    /// Ends it as failed. An uninstall that is cut short keeps its records, so that the next can finish it.
    pub async fn fail(mut self, description: &str) -> Result<(), Fatal> {
        self.renewal.abort();
        let records = Records::read(&self.api, self.release.id()).await?;
        let is_ours = |record: &Record| {
            record.0.uid == self.record.0.uid
                && Lock::on(&record.0.body).is_some_and(|held| held.has_same_holder(&self.lock))
        };
        if !records.all.iter().any(is_ours) {
            return Ok(());
        }
        let status = if self.is_uninstall() { Status::Uninstalled } else { Status::Failed };
        self.content.set_status(status, Some(description));
        store(&self.api, &self.record, &self.content, status, None).await
    }

    /// Ends an uninstall by deleting the records. The newest goes last, so that what a kill leaves is still marked.
    pub async fn purge(&mut self) -> Result<(), Fatal> {
        self.renewal.abort();
        let records = Records::read(&self.api, self.release.id()).await?;
        let (newest, older): (Vec<_>, Vec<_>) =
            (records.all.iter().filter(|record| record.number() <= self.record.number()))
                .partition(|record| record.number() == self.record.number());
        for group in [older, newest] {
            for (record, outcome) in
                group.iter().zip(join_all(group.iter().map(|record| self.api.delete_own(&record.0))).await)
            {
                outcome
                    .map_err(|error| Fatal::failed(format!("cannot remove Helm's record {}: {error}", record.0.id)))?;
            }
        }
        Ok(())
    }
}
