//! A set's part of the journal of replacements, which a run on any machine can finish.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::cluster::Request;
use crate::inventory::journal::Unfinished;
use crate::inventory::set::{MANAGER, Replacing, Set, set_id};
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::marks::SET_ID;
use crate::model::object::ObjectId;

const COPY: &str = "object.json";

pub fn carried(set: &Set, id: &ObjectId) -> Option<Value> {
    set.record.borrow().replacing.get(id).map(|entry| entry.carried.clone())
}

/// A copy may hold anything, so it lives in a Secret.
fn copy_id(set: &Set, id: &ObjectId) -> ObjectId {
    let digest = set_id(&format!("{}/{id}", set.parent.name), "", "").to_lowercase();
    let digest: String = digest.chars().skip("applyset-".len()).filter(char::is_ascii_alphanumeric).take(20).collect();
    ObjectId::new("", "Secret", &set.parent.namespace, &format!("kubectl-lifecycle.replacing.{digest}"))
}

/// Returns whether the cluster now holds all of the entry.
pub async fn begin_replacement(set: &Set, Unfinished { id, carried, copy }: &Unfinished) -> Result<bool, Why> {
    let has_copy = match copy {
        Some(copy) => store_copy(set, id, copy).await,
        None => false,
    };
    set.record.borrow_mut().replacing.insert(id.clone(), Replacing { carried: carried.clone(), has_copy });
    set.save().await?;
    Ok(has_copy || copy.is_none())
}

async fn store_copy(set: &Set, id: &ObjectId, copy: &Value) -> bool {
    let holder = copy_id(set, id);
    let owner = set.held_uid().await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": set.parent.name, "uid": owner});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": holder.name, "ownerReferences": [owner], "annotations": {SET_ID: set.id}},
        "data": {COPY: STANDARD.encode(copy.to_string())},
    });
    let problem = if id.is_secret() && id.namespace != holder.namespace {
        "its values may not leave their namespace".into()
    } else {
        match set.api.send(&Request::apply(&built_in("Secret"), &holder, &secret, MANAGER, true)).await {
            Ok(_) => return true,
            Err(error) => error.to_string(),
        }
    };
    set.api.events.warn(format!("if it is interrupted, only this machine can finish replacing {id}: {problem}"));
    false
}

async fn copy_holder(set: &Set, id: &ObjectId) -> Result<Option<Value>, Why> {
    if !set.record.borrow().replacing.get(id).is_some_and(|entry| entry.has_copy) {
        return Ok(None);
    }
    let holder = copy_id(set, id);
    set.api.get(&built_in("Secret"), &holder.namespace, &holder.name).await.map_err(|error| error.why())
}

pub async fn stored_copy(set: &Set, id: &ObjectId) -> Result<Option<Value>, Why> {
    let unpack = |holder: Value| serde_json::from_slice(&STANDARD.decode(holder["data"][COPY].as_str()?).ok()?).ok();
    Ok(copy_holder(set, id).await?.and_then(unpack))
}

/// A copy that cannot be deleted now goes with the record, which owns it.
pub async fn end_replacement(set: &Set, id: &ObjectId) {
    if let Ok(Some(holder)) = copy_holder(set, id).await
        && holder.annotation(SET_ID) == Some(&set.id)
    {
        drop(set.delete_own(built_in("Secret"), Rc::new(holder)).await);
    }
    set.record.borrow_mut().replacing.remove(id);
}
