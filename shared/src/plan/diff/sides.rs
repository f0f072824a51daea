//! The two sides of an object's diff, without what is no part of the change.

use serde_json::{Map, Value};

use crate::model::json::{self, Json};
use crate::model::marks::PART_OF;
use crate::plan::{Action, Decision, Proof};
use crate::rules::{fields, membership};
use crate::write::Target;
use crate::write::replacement::with_defaults;

/// Not masked. `predicted` stands in for a replacement that the server has not filled with its defaults.
pub async fn sides(target: Target<'_>, decision: &Decision, predicted: Option<&Value>) -> (Value, Value) {
    let item = target.item;
    let Some(live) = &decision.before else { return (Value::Null, (*item.body).clone()) };
    let Some(after) = &decision.after else { return (without_set(fields::comparable(live)), Value::Null) };
    let is_validated = matches!(decision.proof, Proof::Validated);
    if !matches!(decision.action, Action::Replace(_)) {
        let after = fields::comparable(after);
        let is_service = item.id.group_kind() == ("", "Service");
        return (fields::comparable(live), if is_service { without_made_up(after, &item.body, live) } else { after });
    }
    // A Job that has the set's label gets none of its Pods' labels by default.
    let marked = target.set().map(|set| membership::marked(&set.id, &set.parent, &item.id, after));
    let defaulted =
        if is_validated { with_defaults(target, marked.as_ref().unwrap_or(after), live).await } else { None };
    let mut after = fields::for_rerun(&item.id, defaulted.as_ref().or(predicted).unwrap_or(after));
    if item.id.group_kind() == ("", "Service") {
        after = without_made_up(after, &item.body, live);
    }
    (without_set(fields::for_rerun(&item.id, live)), without_set(after))
}

fn without_set(mut object: Value) -> Value {
    json::remove(&mut object, "metadata.labels", PART_OF);
    if object.at("metadata.labels").as_object().is_some_and(Map::is_empty) {
        json::remove(&mut object, "metadata", "labels");
    }
    object
}

/// A dry run answers with addresses and ports that the real write will not get.
fn without_made_up(mut service: Value, manifest: &Value, live: &Value) -> Value {
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        let is_headless = service.text("spec.clusterIP") == "None" && field != "healthCheckNodePort";
        if !is_headless && [manifest, live].iter().all(|side| side["spec"][field].is_null()) {
            json::remove(&mut service, "spec", field);
        }
    }
    let known = Vec::from_iter([manifest, live].into_iter().flat_map(|side| side.items("spec.ports")));
    for port in json::items_mut(&mut service, "spec.ports").iter_mut().filter_map(Value::as_object_mut) {
        port.retain(|name, number| name != "nodePort" || known.iter().any(|known| known["nodePort"] == *number));
    }
    service
}
