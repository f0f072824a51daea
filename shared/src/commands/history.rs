//! `ordered-history`: the sets of a namespace, a set's revisions, or a revision's manifests.

use crate::cluster::Request;
use crate::inventory::set::{Record, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::event::Event;
use crate::model::json::Json;
use crate::model::marks::SET_ID;
use crate::report::Format;
use crate::report::history::{self, SetRow};
use crate::session::Session;
use crate::source::Input;

#[derive(Clone, Debug)]
pub struct HistorySettings {
    pub all_namespaces: bool,
    pub revision: Option<u64>,
    pub format: Format,
}

pub(super) async fn run(session: &Session, settings: &HistorySettings, input: Input) -> Result<(), Fatal> {
    match &input.applyset {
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
            Ok(record) => rows.push(SetRow { id, members: record.members.len(), newest: history.newest().cloned() }),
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
    session.events.emit(Event::Output(history::sets(&rows, settings.all_namespaces, settings.format)));
    Ok(())
}

async fn one_set(session: &Session, settings: &HistorySettings, name: &str) -> Result<(), Fatal> {
    let set = Set::new(session.api.clone(), name);
    let absent = || Fatal::failed(format!("there is no set {name} in namespace {}", set.parent.namespace));
    let history = Set::history_of(&set.read().await?.ok_or_else(absent)?);
    let fault = |cause: &str| Fatal::failed(format!("the history of the set {name} {cause}"));
    history.check().map_err(fault)?;
    if settings.revision.is_some() {
        let snapshot = set.storage().load(history.target(settings.revision).map_err(|cause| fault(&cause))?).await?;
        for id in &snapshot.withheld {
            session.events.note(format!("{id} is not shown: a Secret of another namespace is not stored"));
        }
        session.events.emit(Event::Output(history::manifests(&snapshot, settings.format)));
    } else if history.newest().is_none() {
        session.events.note(format!("the set {name} has no history yet; it begins with the next ordered-apply"));
    } else {
        session.events.emit(Event::Output(history::revisions(&history.revisions, settings.format)));
    }
    Ok(())
}
