//! What an uninstall leaves behind, as Helm's does.

use crate::cluster::store::{observe, read_all};
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::text::bullets;
use crate::rules::deletion::Scope;
use crate::session::Session;
use crate::source::lookup;

/// Names those that exist and that the run does not delete some other way.
pub async fn report(session: &Session, items: Vec<Item>, known: &Scope) -> Result<(), Fatal> {
    let goes = |id: &ObjectId| known.listed.contains(id) && !known.staying.contains(id);
    let mut items = lookup::distinct(items);
    items.retain(|item| !goes(&item.id) && !item.namespace_and_crd().any(|holder| goes(&holder)));
    let lives = read_all(&observe(&session.api, &items), &items, true).await?;
    let left = items.iter().zip(lives).filter(|(_, live)| live.as_ref().is_some_and(|live| !live.is_terminating()));
    let names = bullets(left.map(|(item, _)| &item.id));
    if !names.is_empty() {
        session.events.note(format!("an uninstall leaves hooks and a chart's crds/, so these stay:{names}"));
    }
    Ok(())
}
