//! A kubelet's complaints: which of them pass, and their words without what differs from Pod to Pod.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::ownership;

/// Signs of a busy node, network or registry. The kubelet tries again, and that usually works.
const PASSING: [&str; 25] = [
    "pull qps exceeded",
    "toomanyrequests",
    "too many requests",
    "rate limit",
    "registry is unavailable",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
    "i/o timeout",
    "handshake timeout",
    "timed out waiting",
    "deadline exceeded",
    "context canceled",
    "connection reset",
    "connection refused",
    "no route to host",
    "network is unreachable",
    "server misbehaving",
    "temporary failure in name resolution",
    "unexpected eof",
    "failed to reserve container name",
    "name is reserved",
    "already in use by container",
    "services have not yet been read",
];

/// The length of a container's or sandbox's ID.
const ID_LENGTH: usize = 64;

pub(super) fn passes(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    PASSING.iter().any(|sign| complaint.contains(sign))
}

pub(super) fn is_from_kubelet(event: &Value) -> bool {
    ["source.component", "reportingComponent"].iter().any(|field| event.text(field) == "kubelet")
}

/// A warning that Pods which start well get too.
pub(super) fn is_harmless(event: &Value) -> bool {
    matches!(event.text("reason"), "DNSConfigForming" | "MissingClusterDNS" | "FailedToRetrieveImagePullSecret")
}

/// All the Pods of a workload share a cause, so it names the workload.
pub(super) fn workload_name(pod: &Value) -> &str {
    let controller = pod.controller().filter(|owner| owner.text("kind") != "Node").map(|owner| owner.text("name"));
    ownership::grandparent(pod).map(|(_, name)| name).or(controller).unwrap_or(pod.name())
}

pub(super) fn for_any_pod(complaint: &str, pod: &Value) -> String {
    let gist = complaint.split(" (pod: ").next().unwrap_or_default().lines().next().unwrap_or_default();
    let own_name = format!("{}_{}({})", pod.name(), pod.namespace(), pod.uid());
    let gist = gist.replace(&own_name, workload_name(pod));
    let gist = if pod.uid().is_empty() { gist } else { gist.replace(pod.uid(), "…") };
    let is_id = |part: &str| part.len() == ID_LENGTH && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    Vec::from_iter(gist.split('"').map(|part| if is_id(part) { "…" } else { part })).join("\"")
}

/// Why a kubelet refused or evicted a Pod, without the amounts that it measured at that moment.
pub(super) fn verdict(message: &str) -> &str {
    let message = message.strip_prefix("Pod was rejected: ").unwrap_or(message);
    let end = [". ", ", requested: "].iter().filter_map(|start| message.find(start)).min();
    message[..end.unwrap_or(message.len())].trim_end_matches([' ', '.'])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_busy_registry_passes_and_a_wrong_name_does_not() {
        assert!(passes("Back-off pulling image \"a\": ErrImagePull: pull QPS exceeded"));
        assert!(passes("unexpected status from HEAD request: 503 Service Unavailable"));
        assert!(!passes("failed to resolve reference \"example.org/a:503\": not found"));
        assert!(!passes("dial tcp: lookup exmaple.org: no such host"));
    }

    #[test]
    fn the_words_are_the_same_for_each_pod() {
        let owner = json!({"kind": "StatefulSet", "name": "db", "controller": true});
        let pod = json!({"metadata": {"name": "db-1", "namespace": "n", "uid": "u-1", "ownerReferences": [owner]}});
        let complaint = format!("hook in Pod \"db-1_n(u-1)\" failed in \"{}\" at /pods/u-1", "ab".repeat(32));
        assert_eq!(for_any_pod(&complaint, &pod), "hook in Pod \"db\" failed in \"…\" at /pods/…");
        assert_eq!(
            verdict("The node was low on resource: memory. Threshold quantity: 100Mi, available: 7Ki. "),
            "The node was low on resource: memory"
        );
        assert_eq!(
            verdict("Pod was rejected: Node didn't have enough resource: cpu, requested: 100, used: 7"),
            "Node didn't have enough resource: cpu"
        );
    }
}
