//! Judges an entry with get and list alone, for a user who may not write.

use std::rc::Rc;

use serde_json::Value;

use crate::cluster::store::Blocked;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::plan::{Action, Decision, Entry, Proof};
use crate::rules::fields::{self, Difference};
use crate::write::replacement::{grounds_for_change, grounds_to_replace, permit_to_replace};
use crate::write::{Target, check_keeps_fields, conflict};

/// The forecast, with the refusals that can be known and a custom resource's defaults.
pub async fn judge_by_reading(target: Target<'_>, entry: &Entry) -> Result<Decision, Why> {
    let action = entry.forecast.action.clone();
    if let Some(live) = entry.before.as_ref().filter(|_| target.item.is_lasting_hook())
        && let Ok(Some(grounds)) = grounds_to_replace(target, live).await
    {
        let after = entry.forecast.after.clone().or(Some(live.clone()));
        return Ok(Decision {
            action: Action::Replace(grounds),
            proof: Proof::Read,
            before: Some(live.clone()),
            after,
        });
    }
    let (Some(live), Some(after)) = (&entry.before, &entry.forecast.after) else {
        let after = entry.after.clone().filter(|_| entry.before.is_none());
        return Ok(Decision { action, proof: Proof::Read, before: entry.before.clone(), after });
    };
    let verdict = match (&action, entry.forecast.frozen.clone()) {
        _ if target.item.is_hook() => grounds_to_replace(target, live).await.map(drop),
        (Action::Replace(grounds), _) => permit_to_replace(target, live, grounds).await.map(drop),

        (_, Some(change)) => grounds_for_change(target, live, change, None).await.map(drop),
        (Action::Update, None) if let Err(failure) = check_keeps_fields(target.session, target.item, live).await => {
            Err(failure)
        }
        (Action::Update, None) => check_owners(target, live, after),
        _ => Ok(()),
    };
    let proof = verdict.map_or_else(Proof::Refused, |()| Proof::Read);
    with_schema_defaults(target, Decision { action, proof, before: Some(live.clone()), after: Some(after.clone()) })
        .await
}

/// Refuses a new value for a field that only `--force-conflicts` may take.
fn check_owners(target: Target<'_>, live: &Value, after: &Value) -> Result<(), Failure> {
    let Target { terms, item, .. } = target;
    let has_predecessor = terms.as_ours(item, live).is_some();
    let is_rival = |entry: &&Value| {
        let is_manual = fields::is_manual(entry.text("manager"), entry.text("operation") == "Update");
        let is_given_up = (terms.takes_replicas && entry.has("subresource"))
            || (has_predecessor && terms.is_predecessor(&item.id, entry.text("manager")));
        !is_manual && !is_given_up && !fields::is_ours(entry, &terms.manager) && !terms.force_conflicts
    };
    let before = fields::comparable(live);
    let is_overwrite =
        |field: &Difference<'_>| !field.before.is_null() && !field.after.is_null() && !field.after.is_array();
    let conflicts = fields::differences(&before, after).into_iter().filter(is_overwrite).filter_map(|field| {
        let rival = field.path.managers(live).into_iter().find(is_rival)?;
        Some(format!("{} is managed by {:?}", field.path, rival.text("manager")))
    });
    let conflicts = Vec::from_iter(conflicts);
    if conflicts.is_empty() { Ok(()) } else { Err(conflict(&conflicts)) }
}

/// Adds a custom resource's defaults, if its CRD may be read. They stay out of the digest, which must not depend on
/// that right.
async fn with_schema_defaults(target: Target<'_>, mut decision: Decision) -> Result<Decision, Why> {
    let resource = &target.item.resource;
    if !resource.is_custom() || !matches!(decision.action, Action::Update) {
        return Ok(decision);
    }
    let id = ObjectId::of_crd(&resource.qualified_plural());
    let crd = target
        .store
        .read(|view| Blocked::unless_forbidden(view.object(&built_in("CustomResourceDefinition"), &id)))
        .await?
        .flatten();
    let version =
        crd.iter().flat_map(|crd| crd.items("spec.versions")).find(|version| version.text("name") == resource.version);
    if let (Some(version), Some(live), Some(after)) = (version, &decision.before, &mut decision.after) {
        let had_status = after.has("status");
        let after = Rc::make_mut(after);
        fields::fill_defaults(after, version.at("schema.openAPIV3Schema"));
        if let Some(fields) = after.as_object_mut().filter(|_| !had_status) {
            fields.remove("status");
        }
        if fields::differences(&fields::comparable(live), after).is_empty() {
            decision.action = Action::Leave;
            decision.proof = Proof::Read;
        }
    }
    Ok(decision)
}
