//! Reads the live objects of many items side by side.

use std::rc::Rc;

use serde_json::Value;

use super::{Blocked, Store};
use crate::cluster::Api;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::pace::give_way;

/// A store that has begun to read these items.
pub fn observe<'a>(api: &Rc<Api>, items: impl IntoIterator<Item = &'a Item> + Clone) -> Rc<Store> {
    let store = Store::new(api.clone());
    begin_reading(&store, items);
    Rc::new(store)
}

pub fn begin_reading<'a>(store: &Store, items: impl IntoIterator<Item = &'a Item> + Clone) {
    let named = || items.clone().into_iter().filter(|item| !item.has_generated_name());
    named().for_each(|item| store.track(&item.resource, &item.id));
    // A custom kind's CRD may be still to come.
    named().filter(|item| !item.resource.is_custom()).for_each(|item| store.prefetch(&item.resource, &item.id));
}

/// The live object of each item. With `may_hide`, one that RBAC hides counts as absent.
pub async fn read_all<'a>(
    store: &Store,
    items: impl IntoIterator<Item = &'a Item>,
    may_hide: bool,
) -> Result<Vec<Option<Rc<Value>>>, Why> {
    let mut readable = Vec::new();
    for item in items {
        readable.push((item, store.served_version(&item.resource).await?));
    }
    let named = || readable.iter().filter(|(item, _)| !item.has_generated_name());
    named().filter(|(item, served)| item.resource != *served).for_each(|(item, served)| store.track(served, &item.id));
    named().for_each(|(item, served)| store.prefetch(served, &item.id));
    let mut all = Vec::new();
    for (item, served) in &readable {
        give_way().await;
        let read = store.read(|view| match view.object(served, &item.id) {
            Err(Blocked::Forbidden(_)) if may_hide => Ok(None),
            live => live,
        });
        all.push(if item.has_generated_name() { None } else { read.await? });
    }
    Ok(all)
}
