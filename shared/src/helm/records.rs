//! Helm's records of a release: one Secret or ConfigMap for each revision. Helm 3 and 4 store them alike.

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Revision;
use crate::cluster::lock::{Lock, Vigil};
use crate::cluster::{Api, Request};
use crate::model::catalog::{Resource, built_in};
use crate::model::error::{Fatal, Why};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::crds::DeployedChart;
use crate::rules::fields::helm::MANAGER;
use crate::rules::membership;
use crate::session::Session;

/// On a record that we wrote: the objects of earlier revisions that it lacks, and that were yet to be pruned.
pub(super) const LEFTOVERS: &str = "kubectl-lifecycle/leftovers";
/// On a record that we wrote: a digest of the chart's files.
pub(super) const SOURCE: &str = "kubectl-lifecycle/source";
pub(super) const CUT_SHORT: &str = "kubectl-lifecycle/cut-short";
const POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
}

const WORDS: [(Status, &str); 8] = [
    (Status::PendingInstall, "pending-install"),
    (Status::PendingUpgrade, "pending-upgrade"),
    (Status::PendingRollback, "pending-rollback"),
    (Status::Deployed, "deployed"),
    (Status::Superseded, "superseded"),
    (Status::Failed, "failed"),
    (Status::Uninstalling, "uninstalling"),
    (Status::Uninstalled, "uninstalled"),
];

impl Status {
    pub fn word(self) -> &'static str {
        WORDS[self as usize].1
    }

    /// Whether someone is at work on the revision, or was when they died.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback | Self::Uninstalling)
    }

    fn is_removal(self) -> bool {
        matches!(self, Self::Uninstalling | Self::Uninstalled)
    }
}

/// The metadata of a record.
#[derive(Clone)]
pub struct Record(pub Item);

impl Record {
    pub fn number(&self) -> u64 {
        self.0.body.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
    }

    pub fn status(&self) -> Status {
        let known = WORDS.iter().find(|(_, word)| self.0.body.label("status") == Some(word));
        known.map_or(Status::Failed, |(status, _)| *status)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.body.label(key)
    }

    /// Whether it is what is left of an uninstall of ours that did not end.
    pub fn was_cut_short(&self) -> bool {
        self.0.body.annotation(CUT_SHORT).is_some()
    }

    pub fn source_digest(&self) -> Option<&str> {
        self.0.body.annotation(SOURCE)
    }

    /// Whether a set has the release as a member. Helm carries the label over to the revisions that it makes.
    pub fn is_in_set(&self, set_id: &str) -> bool {
        self.label(&membership::share_key(set_id)).is_some()
    }

    pub fn is_in_another_set(&self, set_id: &str) -> bool {
        self.0.body.entries("metadata.labels").any(|(key, _)| membership::sharer(key).is_some_and(|id| id != set_id))
    }

    pub async fn mark_member(&self, api: &Api, set_id: &str, is_member: bool) -> Result<(), Fatal> {
        let Item { resource, id, uid, .. } = &self.0;
        let labels = json!({membership::share_key(set_id): is_member.then_some("true")});
        let patch = json!({"metadata": {"uid": uid, "labels": labels}});
        let answer = api.send(&Request::merge_patch(resource, id, &patch, MANAGER).metadata()).await;
        answer.map(drop).map_err(|error| unwritable(id, error))
    }

    pub async fn read(&self, api: &Api) -> Result<Revision, Fatal> {
        let Item { resource, id, .. } = &self.0;
        let record = api.json(&Request::get(resource, &id.namespace, &id.name)).await?;
        Revision::unpack(&record).ok_or_else(|| Fatal::failed(format!("Helm's record {id} is damaged")))
    }

    /// The error for a record that a helm is at work on.
    fn in_the_way(&self, release: &ObjectId) -> Fatal {
        let id = &self.0.id;
        let way_on = match self.status() {
            Status::Uninstalling => format!("helm uninstall {} -n {}", release.name, id.namespace),
            _ => format!("kubectl delete {} {} -n {}", id.kind.to_lowercase(), id.name, id.namespace),
        };
        Fatal::failed(format!(
            "revision {} of the Helm release {} is {}\nLet helm finish. If none is running, free the release with: {way_on}",
            self.number(),
            release.name,
            self.status().word()
        ))
    }
}

pub(super) fn unwritable(record: &ObjectId, error: impl std::fmt::Display) -> Fatal {
    Fatal::failed(format!("cannot write Helm's record {record}: {error}"))
}

/// The kind that `HELM_DRIVER` asks for.
fn kind() -> Result<Rc<Resource>, Fatal> {
    match std::env::var("HELM_DRIVER").unwrap_or_default().as_str() {
        "" | "secret" | "secrets" => Ok(built_in("Secret")),
        "configmap" | "configmaps" => Ok(built_in("ConfigMap")),
        other => Err(Fatal::input(format!(
            "HELM_DRIVER is {other}, so Helm's records are not in the cluster\nThe plugins can use only secret and configmap."
        ))),
    }
}

#[derive(Clone)]
pub struct Records {
    /// The release.
    pub id: ObjectId,
    pub(super) kind: Rc<Resource>,
    /// Oldest first.
    pub all: Vec<Record>,
}

impl Records {
    pub async fn read(api: &Api, id: &ObjectId) -> Result<Self, Fatal> {
        let kind = kind()?;
        let request =
            Request::list(&kind, &id.namespace).query("labelSelector", format!("owner=helm,name={}", id.name));
        let listed = api.list(&kind, &request.metadata_list().urgent()).await;
        let listed =
            listed.map_err(|error| Fatal::failed(format!("cannot read the Helm release {}: {error}", id.name)))?;
        let mut all =
            Vec::from_iter(listed.into_iter().map(|record| Record(Item::of_live(kind.clone(), Rc::new(record)))));
        all.sort_by_key(Record::number);
        Ok(Self { id: id.clone(), kind, all })
    }

    /// The same, once no other run of ours is at work on the release. A record that is then still under way is a dead
    /// run's. A helm gives no sign of life, so its record is an error.
    pub async fn read_when_free(session: &Session, id: &ObjectId) -> Result<Self, Fatal> {
        let mut vigil = Vigil::default();
        loop {
            let records = Self::read(&session.api, id).await?;
            let busy = records.newest().filter(|newest| newest.status().is_under_way());
            let lock = busy.map(|record| Lock::on(&record.0.body).ok_or_else(|| record.in_the_way(id))).transpose()?;
            let Some(lock) = lock.filter(|lock| !session.settings.is_dry_run() && vigil.is_held(lock)) else {
                session.events.done_waiting(id);
                return Ok(records);
            };
            session.events.waiting(id, Why::new(Reason::Locked, lock.explanation("the release")));
            sleep(POLL).await;
        }
    }

    pub fn newest(&self) -> Option<&Record> {
        self.all.last()
    }

    pub fn next_number(&self) -> u64 {
        self.newest().map_or(1, |newest| newest.number() + 1)
    }

    /// The records since the release was last uninstalled.
    pub(super) fn lifetime(&self) -> &[Record] {
        self.all.rsplit(|record| record.status().is_removal()).next().unwrap_or_default()
    }

    /// Whether an install has been begun, so that Helm would upgrade.
    pub fn exists(&self) -> bool {
        !self.lifetime().is_empty()
    }

    /// The last revision that has succeeded. Until there is one, a run is an install.
    pub fn last_good(&self) -> Option<&Record> {
        let last = |status: Status| self.lifetime().iter().rfind(|record| record.status() == status);
        last(Status::Deployed).or_else(|| last(Status::Superseded))
    }

    /// The records whose objects may exist: after a failure, those of several revisions do.
    pub fn present(&self) -> impl Iterator<Item = &Record> {
        let since = self.last_good().or_else(|| self.all.iter().rfind(|record| record.status().is_removal()));
        self.all.iter().filter(move |record| since.is_none_or(|since| record.number() >= since.number()))
    }

    /// What earlier revisions have left to be pruned. Their namespaces are those of the live objects.
    pub fn leftovers(&self) -> Vec<ObjectId> {
        let lists = self.present().filter_map(|record| record.0.body.annotation(LEFTOVERS));
        lists.flat_map(serde_json::from_str::<Vec<ObjectId>>).flatten().collect()
    }
}

/// A release's records, and what the [present](Records::present) ones hold.
#[derive(Clone)]
pub struct Release {
    pub records: Records,
    pub present: Vec<Revision>,
}

impl Release {
    pub async fn read(api: &Api, records: &Records) -> Result<Self, Fatal> {
        let present = try_join_all(records.present().map(|record| record.read(api))).await?;
        Ok(Self { records: records.clone(), present })
    }

    pub fn id(&self) -> &ObjectId {
        &self.records.id
    }

    pub(super) fn revision(&self, record: &Record) -> Option<&Revision> {
        self.present.iter().find(|revision| revision.number() == record.number())
    }

    pub fn last_good(&self) -> Option<&Revision> {
        self.revision(self.records.last_good()?)
    }

    /// The newest revision, if it has succeeded.
    pub fn deployed(&self) -> Option<&Revision> {
        self.revision(self.records.newest().filter(|newest| newest.status() == Status::Deployed)?)
    }

    pub fn first_deployed(&self) -> Option<String> {
        self.present.last()?.first_deployed()
    }
}

/// The charts of all deployed releases. Whoever may not list every namespace's gets those of `home`.
pub async fn deployed_charts(api: &Api, home: &str) -> Result<Vec<DeployedChart>, Fatal> {
    let kind = kind()?;
    let list = async |namespace: &str| {
        api.list(&kind, &Request::list(&kind, namespace).query("labelSelector", "owner=helm,status=deployed")).await
    };
    let records = match list("").await {
        Err(error) if error.is_forbidden() => list(home).await,
        records => records,
    };
    let chart = |record: &Value| {
        let revision = Revision::unpack(record)?;
        Some(DeployedChart {
            release: ObjectId::of_release(record.namespace(), record.label("name")?),
            name: revision.chart_name().into(),
            version: revision.chart_version().into(),
            crd_files: revision.crd_files().map(|file| String::from_utf8_lossy(&file).into_owned()).collect(),
        })
    };
    let mut charts = Vec::new();
    for record in records? {
        crate::model::pace::give_way().await;
        charts.extend(chart(&record));
    }
    Ok(charts)
}
