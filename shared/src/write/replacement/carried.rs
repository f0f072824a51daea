//! What the cluster gave an object, and its replacement should keep.

use serde_json::{Value, json};

use super::capacity;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::{self, Json};
use crate::model::marks::REPLACES;
use crate::rules::{fields, membership};
use crate::write::replicas::is_autoscaled;
use crate::write::{PART_OF, Target};

/// Autoscaled replicas, node ports by the name of their port, and its place in a set that the run does not have. The journal stores this.
pub async fn carried(target: Target<'_>, live: &Value) -> Result<Value, Failure> {
    let mut carried = json!({});
    if live.at("spec.replicas").is_number()
        && is_autoscaled(target.store, target.item, &target.batch.autoscalers).await?
    {
        carried["replicas"] = live.at("spec.replicas").clone();
    }
    if target.item.id.group_kind() == ("", "Service") {
        for port in live.items("spec.ports").iter().filter(|port| port.has("nodePort")) {
            carried["nodePorts"][port.text("name")] = port["nodePort"].clone();
        }
    }
    if let Some(set_id) = live.label(PART_OF).filter(|_| target.batch.set.is_none() && live.controller().is_none()) {
        carried["membership"] =
            json!({"labels": {PART_OF: set_id}, "annotations": {REPLACES: membership::predecessors(live)}});
    }
    Ok(carried)
}

/// The manifest of a replacement.
pub fn carry_over(item: &Item, carried: &Value) -> Value {
    let mut body = (*item.body).clone();
    if item.id.is_job() {
        fields::strip_generated_selector(&mut body);
    }
    for (map, entries) in carried.entries("membership") {
        for (key, value) in entries.as_object().into_iter().flatten() {
            body["metadata"][map][key] = value.clone();
        }
    }
    // A spec that is no map is left for the server to refuse.
    if carried.has("replicas") && (body["spec"].is_object() || body["spec"].is_null()) {
        body["spec"]["replicas"] = carried["replicas"].clone();
    }
    if matches!(body.text("spec.type"), "NodePort" | "LoadBalancer") {
        let chosen = capacity::node_ports(&body);
        for port in json::items_mut(&mut body, "spec.ports")
            .iter_mut()
            .filter(|port| port.is_object() && port.number("nodePort") == 0)
        {
            if let Some(number) =
                carried["nodePorts"][port.text("name")].as_i64().filter(|number| !chosen.contains(number))
            {
                port["nodePort"] = number.into();
            }
        }
    }
    body
}
