//! `ordered-history`: the sets of a namespace, a set's revisions, or a revision's manifests.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::Request;
use crate::cluster::store::{observe, read_all};
use crate::helm::{Bookmark, Records};
use crate::inventory::history::{History, StoredStage};
use crate::inventory::set::{Record, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::SET_ID;
use crate::plan::rollback::whole_snapshot;
use crate::report::Format;
use crate::report::history::{self, SetRow};
use crate::session::Session;
use crate::source::chart::Manifests;

#[derive(Clone, Debug)]
pub struct HistorySettings {
    pub applyset: Option<String>,
    pub all_namespaces: bool,
    pub revision: Option<u64>,
    pub format: Format,
}

pub async fn run(session: &Session, settings: &HistorySettings) -> Result<(), Fatal> {
    match &settings.applyset {
        Some(name) => session.attempt(one_set(session, settings, name)).await,
        None => session.attempt(all_sets(session, settings)).await,
    }
}

async fn all_sets(session: &Session, settings: &HistorySettings) -> Result<(), Fatal> {
    let (api, kind) = (&session.api, built_in("ConfigMap"));
    let namespace = if settings.all_namespaces { "" } else { &api.connection.namespace };
    let mut rows = Vec::new();
    for parent in api.list(&kind, &Request::list(&kind, namespace).query("labelSelector", SET_ID)).await? {
        let id = kind.id(parent.namespace(), parent.name());
        let (record, history) =
            (Record::read(&parent, parent.label(SET_ID).unwrap_or_default()), Set::history_of(&parent));
        if let Err(problem) = history.check() {
            session.events.warn(format!("the history of the set {} {problem}", id.name));
        }
        match record {
            Ok(record) => rows.push(SetRow {
                id,
                members: record.members.len() + record.releases.len(),
                newest: history.newest().cloned(),
            }),
            Err(problem) => session.events.warn(format!("{id} {problem}")),
        }
    }
    rows.sort_by(|a, b| a.id.cmp(&b.id));
    if rows.is_empty() {
        session.events.note(if namespace.is_empty() {
            "no sets found".into()
        } else {
            format!("no sets in namespace {namespace}")
        });
    }
    session.events.emit(Event::Output(history::sets(&rows, settings.all_namespaces, settings.format).into()));
    Ok(())
}

/// Helm's own limit on its history, or a `helm uninstall`, may have taken a record that a revision needs.
async fn forget_removed_releases(session: &Session, set: &Set, history: &mut History) {
    let releases = BTreeSet::from_iter(history.bookmarks().map(Bookmark::release_id));
    let looks = releases.iter().map(async |id| {
        let bookmarks = history.bookmarks().filter(|bookmark| bookmark.release_id() == *id);
        Bookmark::missing(&session.api, id, bookmarks.collect(), &set.id).await.unwrap_or_default()
    });
    let missing = join_all(looks).await.concat();
    for revision in &mut history.revisions {
        if revision.releases.iter().any(|bookmark| missing.contains(bookmark)) {
            revision.place = None;
        }
    }
}

async fn manifests_of(session: &Session, set: &Set, bookmark: &Bookmark) -> Result<Vec<Rc<Value>>, Fatal> {
    let id = bookmark.release_id();
    let revision =
        bookmark.load(&session.api, &Records::read(&session.api, &id).await?, &set.id).await?.unwrap_or_default();
    Ok(Manifests::of_record(session, &id, &revision)
        .await?
        .objects
        .into_iter()
        .map(|document| Rc::new(document.body))
        .collect())
}

async fn one_set(session: &Session, settings: &HistorySettings, name: &str) -> Result<(), Fatal> {
    let set = Set::new(session.api.clone(), name);
    let absent = || Fatal::failed(format!("there is no set {name} in namespace {}", set.parent.namespace));
    let mut history = Set::history_of(&set.read().await?.ok_or_else(absent)?);
    let fault = |cause: &str| Fatal::failed(format!("the history of the set {name} {cause}"));
    history.check().map_err(fault)?;
    // Whoever may not list Secrets is told what the record says.
    if let Some(secrets) = set.storage().list().await.filter(|_| !set.is_moving()) {
        history.forget_missing(&secrets);
    }
    forget_removed_releases(session, &set, &mut history).await;
    if settings.revision.is_some() {
        let target = history.target(settings.revision).map_err(|cause| fault(&cause))?;
        let mut snapshot = whole_snapshot(&set, target).await?;
        for bookmark in &target.releases {
            let manifests = manifests_of(session, &set, bookmark).await?;
            match snapshot.stages.iter_mut().find(|stage| stage.release == Some(bookmark.release_id())) {
                Some(stage) => stage.manifests = manifests,
                None => snapshot.stages.push(StoredStage { manifests, ..StoredStage::default() }),
            }
        }
        // Another object may repeat one of their values, so they are read to be masked.
        let withheld = Vec::from_iter(snapshot.withheld.iter().map(|id| Item::named(built_in("Secret"), id.clone())));
        read_all(&observe(&session.api, &withheld), &withheld, true).await?;
        for id in &snapshot.withheld {
            session.events.note(format!("{id} is not shown: a Secret of another namespace is not stored"));
        }
        session
            .events
            .emit(Event::Output(history::manifests(&snapshot, session.events.secrets(), settings.format).into()));
    } else if history.newest().is_none() {
        session.events.note(format!("the set {name} has no history yet; it begins with the next ordered-apply"));
    } else {
        session.events.emit(Event::Output(history::revisions(&history.revisions, settings.format).into()));
    }
    Ok(())
}
