//! What an object takes up (ports, addresses, quota), to tell whether a refusal is only about a doomed one.

use serde_json::Value;

use crate::model::api_error::{ApiError, QuotaExcess};
use crate::model::json::{self, Json};
use crate::model::object::ObjectId;
use crate::model::quantity;

const ONE: i128 = 1_000_000_000;

pub(super) fn node_ports(service: &Value) -> Vec<i64> {
    let ports = service.items("spec.ports").iter().map(|port| port.number("nodePort"));
    ports.chain([service.number("spec.healthCheckNodePort")]).filter(|port| *port != 0).collect()
}

pub(super) fn cluster_ips(service: &Value) -> Vec<&str> {
    service
        .texts("spec.clusterIPs")
        .chain([service.text("spec.clusterIP")])
        .filter(|ip| !matches!(*ip, "" | "None"))
        .collect()
}

/// A port that is taken hides every other fault of a Service, so those of the doomed are left out of the trial.
pub(super) fn strip_held_addresses(service: &mut Value, doomed: &[&Value]) {
    let ports: Vec<i64> = doomed.iter().flat_map(|old| node_ports(old)).collect();
    // Taking a node port off a type that cannot have one would hide that fault.
    if matches!(service.text("spec.type"), "NodePort" | "LoadBalancer") {
        for port in
            json::items_mut(service, "spec.ports").iter_mut().filter(|port| ports.contains(&port.number("nodePort")))
        {
            port.as_object_mut().map(|port| port.remove("nodePort"));
        }
    }
    if ports.contains(&service.number("spec.healthCheckNodePort")) {
        json::remove(service, "spec", "healthCheckNodePort");
    }
    let held: Vec<&str> = doomed.iter().flat_map(|old| cluster_ips(old)).collect();
    let wanted = cluster_ips(service);
    if !wanted.is_empty() && wanted.iter().all(|ip| held.contains(ip)) {
        json::remove(service, "spec", "clusterIP");
        json::remove(service, "spec", "clusterIPs");
    }
}

pub fn fits_quota_without(error: &ApiError, id: &ObjectId, doomed: &[&Value]) -> bool {
    let Some(QuotaExcess { requested, used, limited }) = error.quota_excess() else { return false };
    let neighbours = || doomed.iter().filter(|old| old.namespace() == id.namespace);
    requested.iter().all(|(name, amount)| {
        let freed: i128 = neighbours().map(|old| usage(old, name, &id.kind)).sum();
        used.get(name).zip(limited.get(name)).is_some_and(|(used, limit)| (used - freed).max(0) + amount <= *limit)
    })
}

/// How much of a quota's resource an object uses. `counted_kind` is what the quota counts, if it counts objects.
fn usage(object: &Value, resource: &str, counted_kind: &str) -> i128 {
    let kind = object.text("kind");
    let (pod, pods) = match kind {
        "Pod" if !crate::model::workload::has_finished(object) => (object, 1),
        "Deployment" | "StatefulSet" | "ReplicaSet" => {
            (object.at("spec.template"), object.number("status.replicas").into())
        }
        _ => (&Value::Null, 0),
    };
    let of_containers = |bound: &str, name: &str| {
        pods * pod
            .items("spec.containers")
            .iter()
            .filter_map(|container| quantity::of(&container["resources"][bound][name]))
            .sum::<i128>()
    };
    match resource.split_once('.') {
        _ if resource.ends_with("requests.storage") => {
            quantity::of(object.at("spec.resources.requests.storage")).unwrap_or_default()
        }
        Some((bound @ ("requests" | "limits"), name)) => of_containers(bound, name),
        None if matches!(resource, "cpu" | "memory" | "ephemeral-storage") => of_containers("requests", resource),
        None if matches!(resource, "pods" | "count/pods") && kind != "Pod" => pods * ONE,
        Some(("services", "nodeports")) => {
            object.items("spec.ports").iter().filter(|port| port.has("nodePort")).map(|_| ONE).sum()
        }
        Some(("services", "loadbalancers")) => i128::from(object.text("spec.type") == "LoadBalancer") * ONE,
        _ => i128::from(kind == counted_kind) * ONE,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_full_quota_is_excused_only_by_what_the_old_object_frees() {
        let old = json!({"kind": "Pod", "metadata": {"namespace": "n"}, "spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}});
        let fits = |cpu: &str| {
            let message = format!(
                "exceeded quota: q, requested: pods=1,requests.cpu={cpu}, used: pods=1,requests.cpu=1, limited: pods=1,requests.cpu=1"
            );
            fits_quota_without(
                &ApiError { message, ..ApiError::default() },
                &ObjectId::new("", "Pod", "n", "a"),
                &[&old],
            )
        };
        assert!(fits("500m"));
        assert!(!fits("501m"));
    }
}
