//! What a set does around the write of a member.

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{MANAGER, Set, set_id};
use crate::cluster::Request;
use crate::inventory::history::HISTORY_LABEL;
use crate::model::api_error::ApiError;
use crate::model::catalog::{Resource, built_in};
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::PART_OF;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::{fields, membership};

impl Set {
    /// The set's id before a backup tool restored it into this namespace, while members may still have that label.
    fn former_id(&self) -> Option<String> {
        let record = self.record.borrow();
        let former_home = record.moved_from.as_ref().filter(|_| record.is_moving)?;
        Some(set_id(&self.parent.name, former_home, &self.parent.kind))
    }

    /// Whether the set has been restored into this namespace, and no run has relabelled what came with it.
    pub fn is_moving(&self) -> bool {
        self.former_id().is_some()
    }

    /// A live object as it will be once the set has [moved in](Self::finish_move). A dry run does not move it.
    pub fn as_moved(&self, mut live: Rc<Value>) -> Rc<Value> {
        if live.namespace() == self.parent.namespace
            && self.former_id().is_some_and(|id| live.label(PART_OF) == Some(&id))
        {
            Rc::make_mut(&mut live)["metadata"]["labels"][PART_OF] = self.id.as_str().into();
        }
        live
    }

    /// A set's id follows from its namespace, so a set that was restored into another one relabels what came with it.
    pub(super) async fn finish_move(&self) -> Result<(), ApiError> {
        let Some(former_id) = self.former_id() else { return Ok(()) };
        let mut kinds = HashSet::from([(built_in("Secret"), HISTORY_LABEL)]);
        for (id, _) in self.members.all() {
            kinds.extend(self.api.resource(&id.group, &id.kind).await?.map(|resource| (resource, PART_OF)));
        }
        for (resource, label) in kinds {
            let request =
                Request::list(&resource, &self.parent.namespace).query("labelSelector", format!("{label}={former_id}"));
            let relabel = async |live: &Value| {
                let patch = json!({"metadata": {"labels": {label: self.id}}});
                self.api
                    .send(&Request::merge_patch(
                        &resource,
                        &resource.id(live.namespace(), live.name()),
                        &patch,
                        MANAGER,
                    ))
                    .await
            };
            try_join_all(self.api.list(&resource, &request.metadata_list()).await?.iter().map(relabel)).await?;
        }
        self.record.borrow_mut().is_moving = false;
        Ok(())
    }

    /// Records an adoption before the write, so that a killed run cannot leave it unrecorded.
    pub async fn before_update(&self, id: &ObjectId, live: &Value) -> Result<(), Why> {
        if !self.has_marked(live) && self.members.note_adoption(id) { self.save().await } else { Ok(()) }
    }

    /// A member that has vanished since it was recorded must be pending again before it gets another UID.
    pub async fn before_creation(&self, id: &ObjectId) -> Result<(), Why> {
        if self.members.make_pending(id) { self.save().await } else { Ok(()) }
    }

    /// Makes an object a member, with a label that our own manager keeps. Returns the object if that changed it.
    pub async fn enrol(&self, resource: &Resource, id: &ObjectId, object: &Value) -> Result<Option<Value>, Failure> {
        self.check_free(id, object)?;
        Ok(self.write_label(resource, id, object).await?)
    }

    pub fn has_marked(&self, object: &Value) -> bool {
        membership::is_member(object, &self.id)
    }

    /// The patch that removes this set's marks, and no other's.
    fn unmarking(&self, live: &Value) -> Value {
        let mut metadata = json!({"uid": live.uid(), "annotations": {membership::share_key(&self.id): null}});
        if live.label(PART_OF) == Some(&self.id) {
            metadata["labels"][PART_OF] = Value::Null;
        }
        json!({"metadata": metadata})
    }

    /// Lets go of an object that existed before an undone run made it a member.
    pub async fn dismiss(&self, resource: &Resource, id: &ObjectId, live: &Value) -> Result<(), Why> {
        match self.api.send(&Request::merge_patch(resource, id, &self.unmarking(live), MANAGER)).await {
            Err(error) if !error.is_absent() && !error.is_about_another_uid() => return Err(error.why()),
            _ => self.members.forget(id),
        }
        Ok(())
    }

    /// Leaves a CRD or Namespace to the other sets that list it, so that the last of them can delete it.
    /// Returns whether it did: they may have left it to this one meanwhile.
    pub async fn leave_to_others(&self, Item { resource, id, body, .. }: &Item) -> Result<bool, ApiError> {
        let is_shared = |live: &Value| id.is_namespace_or_crd() && !membership::other_sets(live, &self.id).is_empty();
        // Read again, since two sets that leave it to each other at once would leave it to nobody.
        while is_shared(body)
            && let Some(live) = self.api.get(resource, "", &id.name).await?.filter(is_shared)
        {
            let mut patch = self.unmarking(&live);
            patch["metadata"]["resourceVersion"] = live.at("metadata.resourceVersion").clone();
            match self.api.send(&Request::merge_patch(resource, id, &patch, MANAGER)).await {
                Err(error) if error.is_outdated() || error.is_absent() => {}
                outcome => return outcome.map(|_| self.members.forget(id)).map(|()| true),
            }
        }
        Ok(false)
    }

    /// Fails for a member of another set that cannot be shared.
    pub fn check_free(&self, id: &ObjectId, object: &Value) -> Result<(), Failure> {
        let is_exclusive = !id.is_namespace_or_crd() && !object.is_terminating();
        match object.label(PART_OF).filter(|other| *other != self.id && is_exclusive) {
            Some(other) => {
                Err(Failure::new(Reason::Conflict, format!("it has just become a member of another set ({other})")))
            }
            None => Ok(()),
        }
    }

    pub async fn write_label(
        &self,
        resource: &Resource,
        id: &ObjectId,
        object: &Value,
    ) -> Result<Option<Value>, ApiError> {
        let mut newer = None;
        loop {
            match self.try_to_mark(resource, id, newer.as_ref().unwrap_or(object)).await {
                Err(error) if error.is_outdated() && id.is_namespace_or_crd() => {
                    newer = self.api.get(resource, "", &id.name).await?.filter(|live| live.uid() == object.uid());
                    if newer.is_none() {
                        return Ok(None);
                    }
                }
                Err(error) if error.is_absent() || error.code == 409 || error.is_about_another_uid() => {
                    return Ok(None);
                }
                marked => return marked.map(|marked| marked.or(newer)),
            }
        }
    }

    async fn try_to_mark(&self, resource: &Resource, id: &ObjectId, object: &Value) -> Result<Option<Value>, ApiError> {
        if object.label(PART_OF) != Some(&self.id) && self.has_marked(object) {
            return Ok(None);
        }
        if let Some((key, name)) = membership::share(&self.id, &self.parent, id, object) {
            let patch = json!({"metadata": {"uid": object.uid(), "annotations": {key: name}}});
            return self.api.json(&Request::merge_patch(resource, id, &patch, MANAGER)).await.map(Some);
        }
        // Our entry follows a custom resource to its new version: once the old one is dropped, it would block every apply.
        let is_ours = |entry: &Value| {
            entry.text("manager") == MANAGER && (!resource.is_custom() || entry["apiVersion"] == object["apiVersion"])
        };
        let mut managers = fields::managers_of(object, &["metadata", "labels", PART_OF]);
        if object.label(PART_OF) == Some(&self.id) && managers.any(is_ours) {
            return Ok(None);
        }
        // With the UID, this cannot bring a deleted object back as an empty one.
        let mut metadata = json!({"name": id.name, "uid": object.uid(), "labels": {PART_OF: self.id}});
        if id.is_namespace_or_crd() {
            // Another set may be taking the label at this moment.
            metadata["resourceVersion"] = object.at("metadata.resourceVersion").clone();
        }
        let label = json!({"apiVersion": resource.api_version(), "kind": id.kind, "metadata": metadata});
        let labelled = match self.api.json(&Request::apply(resource, id, &label, MANAGER, true)).await {
            Err(error) if error.is_about_list_keys() => {
                self.api.json(&Request::merge_patch(resource, id, &label, MANAGER)).await
            }
            labelled => labelled,
        };
        labelled.map(Some)
    }
}
