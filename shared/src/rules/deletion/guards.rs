//! The reasons not to delete, one at a time.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Facts, Intent, Scope};
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{Keep, PART_OF, RELEASE_NAME, is_hook};
use crate::model::object::ObjectId;
use crate::model::ownership::owner_id;
use crate::model::reason::Reason;
use crate::model::workload::takes_claims_along;
use crate::rules::fields::{helm, is_ours, managers_of};
use crate::rules::membership;

/// The API server refuses to delete these.
const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-public", "kube-system"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guard {
    /// Its controller would make a replacement of its own.
    Controlled,
    Marked,
    Permanent,
    /// Another set has it too.
    ListedByOthers,
    /// A Helm release has taken it over since it joined the set.
    AdoptedByHelm,
    /// A controller that is not going has taken it over.
    Adopted,
    /// It is, or owns, a claim, volume, Namespace or CRD.
    Data,
    /// The same, for a hook: the user named the input, and not what its hooks left behind.
    HookData,
    /// Something that stays refers to it, or to what it would take along.
    InUse,
    /// It is the volume of a claim that stays.
    BoundToKept,
    /// It would take along something that the run keeps.
    TakesKept,
    TakesMarked,
    /// It holds another set or a Helm release.
    TakesTenant,
    /// It holds a claim or a custom resource that the set neither lists nor made.
    TakesOthersData,
}

pub(super) struct Case<'a> {
    pub intent: Intent,
    pub object: &'a Item,
    pub scope: &'a Scope,
    pub facts: &'a Facts,
}

impl Guard {
    pub(super) fn objection(self, case: &Case<'_>) -> Option<Why> {
        let (reason, message) = match self {
            Self::Controlled => (Reason::HasController, case.controlled()),
            Self::Marked => (Reason::KeepMark, case.marked()),
            Self::Permanent => (Reason::Permanent, case.permanent()),
            Self::ListedByOthers => (Reason::Shared, case.listed_by_others()),
            Self::AdoptedByHelm => (Reason::InUse, case.adopted_by_helm().filter(|_| case.object.release.is_none())),
            Self::Adopted => (Reason::HasController, case.adopted()),
            Self::Data => (Reason::DataLoss, case.data()),
            Self::HookData => (Reason::DataLoss, case.hook_data()),
            Self::InUse => (Reason::InUse, case.in_use()),
            Self::BoundToKept => (Reason::NeededByKept, case.bound_to_kept()),
            Self::TakesKept => (Reason::NeededByKept, case.takes_kept()),
            Self::TakesMarked if case.intent == Intent::Replace => (Reason::KeepMark, case.takes_marked()),
            Self::TakesMarked => (Reason::HoldsKept, case.takes_marked()),
            Self::TakesTenant => (Reason::Shared, case.takes_tenant()),
            Self::TakesOthersData => (Reason::Shared, case.takes_others_data()),
        };
        Some(Why::new(reason, message?))
    }
}

impl Case<'_> {
    fn is_marked(&self, item: &Item) -> bool {
        item.is_in_kept_stage || self.intent.is_forbidden_by(item.marks.keep.or(Keep::read(&item.body)))
    }

    fn is_own_claim(&self, id: &ObjectId) -> bool {
        self.object.id.is_stateful_set() && id.is_claim()
    }

    pub(super) fn spares_claims(&self) -> bool {
        let is_marked = |dependent: &Item| self.intent.guards_marks(self.scope) && self.is_marked(dependent);
        let is_kept = |dependent: &Item| {
            dependent.id.is_claim() && (self.scope.staying.contains(&dependent.id) || is_marked(dependent))
        };
        let has_kept_claim = || {
            self.facts.dependents.iter().any(is_kept)
                || self.scope.owners_of_staying.get(self.object.body.uid()).is_some_and(ObjectId::is_claim)
        };
        self.object.id.is_stateful_set() && !self.scope.orphan && (self.intent.spares_claims() || has_kept_claim())
    }

    fn dependents(&self) -> impl Iterator<Item = &Item> {
        self.facts.dependents.iter().filter(|dependent| !self.scope.orphan && !dependent.body.is_terminating())
    }

    fn controlled(&self) -> Option<String> {
        let owner = self.object.body.controller().filter(|_| !self.facts.successor_has_controller)?;
        let (kind, name) = (owner.text("kind"), owner.text("name"));
        Some(format!("it is controlled by {kind} {name}, which would make its own replacement"))
    }

    fn marked(&self) -> Option<String> {
        let text =
            if self.object.is_in_kept_stage { "it was deployed with keep: true" } else { "it is marked to be kept" };
        let Item { id, body, .. } = self.object;
        // Charts mark a hook so that it outlives an uninstall. It can run again only as a new object.
        let is_spent_hook =
            matches!(self.intent, Intent::Hook | Intent::Replace) && (id.is_job() || id.is_pod()) && is_hook(body);
        (self.is_marked(self.object) && !is_spent_hook).then(|| text.into())
    }

    fn adopted_by_helm(&self) -> Option<String> {
        let live = &self.object.body;
        let release = live.annotation(RELEASE_NAME)?;
        if self.facts.has_adopter {
            return Some(format!("it is marked as part of the Helm release {release}, which may have adopted it"));
        }
        let mut helms =
            live.items("metadata.managedFields").iter().filter(|entry| entry.text("manager") == helm::MANAGER);
        let joined =
            managers_of(live, &["metadata", "labels", PART_OF]).filter_map(|entry| entry.time("time")).max()?;
        // Times have whole seconds, so a tie is a doubt. An apply that changed no value has no time at all.
        helms
            .any(|entry| entry.time("time").is_none_or(|time| time >= joined))
            .then(|| format!("the Helm release {release} has adopted it"))
    }

    fn adopted(&self) -> Option<String> {
        let Item { id, body, .. } = self.object;
        let owner = body.controller().filter(|owner| !self.is_going(owner, &id.namespace))?;
        let is_ours = |entry: &Value| match self.object.release {
            Some(_) => helm::is_helms(entry),
            None => is_ours(entry, &self.scope.manager),
        };
        let is_applied = body.items("metadata.managedFields").iter().any(is_ours);
        if id.is_pod() && !is_applied {
            return None;
        }
        let field = format!("k:{}", json!({"uid": owner.text("uid")}));
        let holders = managers_of(body, &["metadata", "ownerReferences"]);
        let mut holders =
            holders.filter(|entry| entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].get(&field).is_some());
        // It may have been born with its controller, from the manifest or by admission.
        holders
            .any(|entry| !is_ours(entry))
            .then(|| format!("{} {} has adopted it", owner.text("kind"), owner.text("name")))
    }

    /// Whether the run deletes an owner, which is in `namespace` or in none.
    fn is_going(&self, owner: &Value, namespace: &str) -> bool {
        let ids = [namespace, ""].map(|namespace| owner_id(owner, namespace));
        ids.iter().any(|id| self.scope.listed.contains(id) && !self.scope.staying.contains(id))
    }

    fn permanent(&self) -> Option<String> {
        let id = &self.object.id;
        (id.is_namespace() && PERMANENT_NAMESPACES.contains(&id.name.as_str()))
            .then(|| "Kubernetes never deletes this Namespace".into())
    }

    fn listed_by_others(&self) -> Option<String> {
        let others = membership::other_sets(&self.object.body, self.scope.set.as_deref().unwrap_or_default());
        (!others.is_empty()).then(|| format!("another set lists it ({})", others.join(", ")))
    }

    fn data(&self) -> Option<String> {
        let Item { id, resource, body, .. } = self.object;
        if id.holds_data() {
            return Some(format!("deleting a {} destroys data", id.kind));
        }
        if self.scope.orphan || (self.object.id.is_stateful_set() && self.intent.spares_claims()) {
            return None;
        }
        if self.object.id.is_stateful_set() && takes_claims_along(body) {
            return Some("its retention policy deletes its claims with it".into());
        }
        let owned = self.dependents().map(|dependent| &dependent.id).filter(|id| id.holds_data()).min();
        let hidden = self.facts.hidden.as_ref().filter(|_| resource.is_custom());
        owned.map(|id| format!("deleting it would delete {id}")).or(hidden.map(|why| format!("it may own data: {why}")))
    }

    fn hook_data(&self) -> Option<String> {
        self.object.is_hook().then(|| self.data())?.map(|loss| format!("it is a hook, and {loss}"))
    }

    fn in_use(&self) -> Option<String> {
        let Some(user) = self.scope.users.get(&self.object.id) else { return self.takes_used() };
        Some(match self.intent {
            Intent::Replace => format!("{user} uses it, so its deletion would never finish"),
            _ => format!("{user} still refers to it"),
        })
    }

    fn takes_used(&self) -> Option<String> {
        let family: HashSet<&str> = self.dependents().chain([self.object]).map(|item| item.body.uid()).collect();
        // The garbage collector leaves what has another owner.
        let goes_along = |item: &&Item| {
            let mut owners = item.body.owners().iter();
            owners.all(|owner| family.contains(owner.text("uid")) || self.is_going(owner, &item.id.namespace))
        };
        let contents = self.facts.lasting_contents().filter(|_| self.object.id.is_crd());
        let along = self.dependents().filter(goes_along).filter(|item| !self.is_own_claim(&item.id)).chain(contents);
        let (id, user) = along.filter_map(|item| self.scope.users.get_key_value(&item.id)).min()?;
        Some(format!("it would take {} with it, and {user} still refers to that", id.short()))
    }

    fn bound_to_kept(&self) -> Option<String> {
        let claim = self.object.body.at("spec.claimRef");
        let claim = ObjectId::new("", "PersistentVolumeClaim", claim.text("namespace"), claim.text("name"));
        (self.object.id.group_kind() == ("", "PersistentVolume") && self.scope.staying.contains(&claim))
            .then(|| "it is the volume of a claim that stays".into())
    }

    fn takes_kept(&self) -> Option<String> {
        let (Item { id, body, .. }, staying) = (self.object, &self.scope.staying);
        let is_inside = |inner: &&ObjectId| match id.is_crd() {
            true => inner.group_kind() == (body.text("spec.group"), body.text("spec.names.kind")),
            false => inner.namespace == id.name,
        };
        let inside = id.is_namespace_or_crd().then(|| staying.iter().filter(is_inside).min()).flatten();
        let owned = self.scope.owners_of_staying.get(body.uid()).filter(|_| !self.scope.orphan);
        let dependents =
            self.dependents().map(|dependent| &dependent.id).filter(|id| staying.contains(id)).chain(owned);
        let kept = inside.or(dependents.filter(|id| !self.is_own_claim(id)).min())?;
        Some(format!("it would take {kept} with it, which stays"))
    }

    fn takes_marked(&self) -> Option<String> {
        // Controllers copy annotations onto these, and nobody means them to be kept.
        let is_copy = |dependent: &Item| {
            matches!(&*dependent.id.kind, "Pod" | "ReplicaSet" | "ControllerRevision" | "EndpointSlice")
        };
        let dependents = self.dependents().filter(|found| !is_copy(found) && !self.is_own_claim(&found.id));
        // On a ReplicaSet they even outlive their removal from the Deployment.
        let is_stale_copy =
            |dependent: &Item| dependent.id.kind == "ReplicaSet" && dependent.body.controller().is_some();
        let contents = self.facts.lasting_contents().filter(|inner| !is_stale_copy(inner));
        let marked = contents
            .chain(dependents)
            .filter(|dependent| self.is_marked(dependent))
            .map(|dependent| &dependent.id)
            .min()?;
        Some(format!("it would take {marked} with it, which is marked to be kept"))
    }

    fn takes_tenant(&self) -> Option<String> {
        let tenants = self.facts.tenants(self.scope);
        (!tenants.is_empty()).then(|| format!("it holds {}", tenants.join(" and ")))
    }

    fn takes_others_data(&self) -> Option<String> {
        let is_own = |dependent: &Item| {
            self.scope.listed.contains(&dependent.id) || self.scope.own.contains(dependent.body.uid())
        };
        let data = self.facts.lasting_contents().filter(|inner| inner.may_hold_data() && !is_own(inner));
        Some(format!("it holds {}, which is not the set's own", data.map(|inner| &inner.id).min()?))
    }
}
