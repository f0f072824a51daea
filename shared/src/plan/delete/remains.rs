//! What `helm uninstall` leaves behind.

use crate::cluster::store::{observe, read_all};
use crate::inventory::helm::Revision;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::text::bullets;
use crate::rules::deletion::Scope;
use crate::session::Session;
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;
use crate::source::lookup;
use crate::source::resolve::rough_id;

/// A release's hooks and the CRDs of its chart's `crds/`, while its record still says which they are.
pub(super) async fn of_release(releases: Releases<'_>, release: &Release) -> Result<Vec<Item>, Fatal> {
    let (api, namespace) = (&releases.session.api, releases.namespace(release));
    let revision = Revision::newest(api, namespace, &release.release).await;
    let mut items = Vec::new();
    for document in revision.iter().flat_map(Revision::unmanaged_objects) {
        let id = rough_id(&document, namespace);
        let resource = api.resource(&id.group, &id.kind).await?;
        items.extend(resource.map(|resource| Item::named(resource.clone(), resource.id(&id.namespace, &id.name))));
    }
    Ok(items)
}

/// Names those that exist and that the run does not delete some other way.
pub async fn report(session: &Session, items: Vec<Item>, known: &Scope) -> Result<(), Fatal> {
    let goes = |id: &ObjectId| known.listed.contains(id) && !known.staying.contains(id);
    let mut items = lookup::distinct(items);
    items.retain(|item| !goes(&item.id) && !item.namespace_and_crd().any(|holder| goes(&holder)));
    let lives = read_all(&observe(&session.api, &items), &items, true).await?;
    let left = items.iter().zip(lives).filter(|(_, live)| live.as_ref().is_some_and(|live| !live.is_terminating()));
    let names = bullets(left.map(|(item, _)| &item.id));
    if !names.is_empty() {
        session.events.note(format!("helm uninstall leaves hooks and a chart's crds/, so these stay:{names}"));
    }
    Ok(())
}
