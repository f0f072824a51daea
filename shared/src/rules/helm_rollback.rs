//! The claims that `helm rollback` would delete by way of a StatefulSet, which Helm does not make let go of them first.

use serde_json::Value;

use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::workload::{loses_a_pod, takes_claims_along};

/// `earlier` and `later` are the manifests of the two revisions. Without an earlier one, Helm deletes the object.
pub fn loss_of_claims(id: &ObjectId, earlier: Option<&Value>, later: &Value, live: &Value) -> Option<Why> {
    if !id.is_stateful_set() || live.items("spec.volumeClaimTemplates").is_empty() {
        return None;
    }
    let Some(earlier) = earlier else {
        return takes_claims_along(live)
            .then(|| Why::new(Reason::DataLoss, "its retention policy deletes its claims with it"));
    };
    // A field that neither revision has stays as it is.
    let coming = |path: &str| if earlier.has(path) || later.has(path) { earlier.at(path) } else { live.at(path) };
    let start = coming("spec.ordinals.start").as_i64().unwrap_or(0);
    let loses_pods = loses_a_pod(live, start, coming("spec.replicas").as_i64().unwrap_or(1));
    (loses_pods && *coming("spec.persistentVolumeClaimRetentionPolicy.whenScaled") == "Delete")
        .then(|| Why::new(Reason::DataLoss, "its retention policy deletes the claims of the Pods that it would lose"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_go_with_the_pods_that_are_lost_under_the_policy_to_come() {
        let set = |start: u32, replicas: Option<u32>, policy: &str| {
            json!({"spec": {"ordinals": {"start": start}, "replicas": replicas, "volumeClaimTemplates": [{}],
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}})
        };
        let (id, live) = (ObjectId::new("apps", "StatefulSet", "shop", "db"), set(0, Some(2), "Delete"));
        let loses = |earlier: Value, later: &Value| loss_of_claims(&id, Some(&earlier), later, &live).is_some();
        assert!(loses(set(0, Some(1), "Delete"), &live) && loses(set(1, Some(2), "Delete"), &live));
        assert!(loses(set(0, None, "Delete"), &live) && !loses(set(0, None, "Delete"), &set(0, None, "Delete")));
        assert!(!loses(set(0, Some(1), "Retain"), &live) && !loses(set(0, Some(3), "Delete"), &live));
    }
}
