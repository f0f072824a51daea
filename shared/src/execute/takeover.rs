//! The end of a takeover. Until its last step Helm's records list the objects, so a killed run can start again.

use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::Request;
use crate::cluster::store::{observe, read_all};
use crate::helm::Records;
use crate::inventory::backup;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::plan::takeover::Takeover;
use crate::rules::fields;
use crate::session::Session;

pub async fn retire(
    session: &Session,
    set: &Set,
    Takeover { name, records, objects, .. }: &Takeover,
) -> Result<(), Fatal> {
    let (api, namespace) = (&session.api, &set.parent.namespace);
    let release = ObjectId::of_release(namespace, name);
    if Records::read(api, &release).await?.newest().map(|record| &record.0.id)
        != records.last().map(|record| &record.id)
    {
        return Err(Fatal::failed(format!("helm has changed the release {name} during its takeover; run again")));
    }
    set.confirm_lock().await?;
    set.releases.forget(&release);
    set.save().await?;
    let lives = read_all(&observe(&session.api, objects), objects, false).await?;
    try_join_all(objects.iter().zip(lives).map(|(object, live)| free_from_helm(session, set, object, live))).await?;

    let mut directory = None;
    for Item { resource, id, .. } in records {
        let Some(record) = api.get(resource, &id.namespace, &id.name).await? else { continue };
        let path = backup::save(id, &fields::recreatable(id, &record))
            .map_err(|error| Fatal::failed(format!("the Helm release {name} stays: cannot back up {id}: {error}")))?;
        directory = path.parent().map(|directory| directory.display().to_string());
    }
    // Oldest first, so that what a kill leaves is still a release.
    for record in records {
        api.delete_own(record)
            .await
            .map_err(|error| Fatal::failed(format!("cannot remove Helm's record {}: {error}", record.id)))?;
    }
    let backups = directory.map(|directory| format!("; its records are saved in {directory}")).unwrap_or_default();
    session.events.note(format!("the Helm release {name} is now the set {}{backups}", set.parent.name));
    Ok(())
}

/// For what the apply has not written: objects that the input lacks and that were not pruned, or that are never updated.
async fn free_from_helm(session: &Session, set: &Set, object: &Item, mut live: Option<Rc<Value>>) -> Result<(), Fatal> {
    let (Item { resource, id, uid, .. }, manager) = (object, &session.settings.writing.manager);
    let failed = |cause: String| Fatal::failed(format!("cannot take {id} over from Helm: {cause}"));
    while let Some(mut current) = live.filter(|held| Some(held.uid()) == uid.as_deref() && !held.is_terminating()) {
        if set.members.get(id).is_some() {
            let labelled = set.enrol(resource, id, &current).await.map_err(|failure| failed(failure.why.message))?;
            current = labelled.map_or(current, Rc::new);
        }
        let Some(patch) = fields::helm::release_patch(&current, manager) else { break };
        match session.api.send(&Request::json_patch(resource, id, &patch, manager)).await {
            Err(error) if error.is_outdated() || error.is_absent() => {}
            Err(error) => return Err(failed(error.to_string())),
            Ok(_) => break,
        }
        live = session.api.get(resource, &id.namespace, &id.name).await?.map(Rc::new);
    }
    Ok(())
}
