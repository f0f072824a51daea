use serde_json::json;

use super::*;

fn status(code: u16, reason: &str, message: &str, details: serde_json::Value) -> ApiError {
    let body = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason,
            "message": message, "details": details});
    ApiError::from_answer(code, body.to_string().as_bytes())
}

#[test]
fn only_the_servers_word_on_a_named_object_means_absent() {
    assert!(status(404, "NotFound", "pods \"x\" not found", json!({"name": "x", "kind": "pods"})).is_absent());
    assert!(!status(404, "NotFound", "the server could not find the requested resource", json!({})).is_absent());
    assert!(!ApiError::from_answer(404, b"404 page not found").is_absent());
    assert!(!ApiError::from_answer(404, br#"{"message": "not found"}"#).is_absent());
}

#[test]
fn a_fault_in_a_manifest_is_told_without_the_servers_own_steps() {
    let told = |message: &str| status(500, "", message, json!({})).to_string();
    assert_eq!(told("failed to create typed patch object (n/a; /v1, Kind=Pod): .x: not declared"), ".x: not declared");
    assert_eq!(told("failed to convert new object (n/a; /v1, Kind=Pod) to /v1, Kind=Pod: bad amount"), "bad amount");
}

#[test]
fn a_500_that_is_the_manifests_fault_is_not_retried() {
    assert!(!status(500, "", "failed to create typed patch object (x): .spec.replica", json!({})).is_transient());
    assert!(status(500, "InternalError", "failed calling webhook \"x\"", json!({})).is_transient());
}

#[test]
fn a_failed_conversion_is_retried_only_if_a_webhook_may_come_back() {
    let failed = |cause: &str| status(500, "", &format!("failed to prune fields: {cause}"), json!({}));
    assert!(failed("conversion webhook for a.b/v1, Kind=C failed: connection refused").is_transient());
    let dropped = failed("request to convert CR to an invalid group/version: a.b/v1");
    assert_eq!((dropped.is_transient(), dropped.dropped_version()), (false, Some("a.b/v1")));
    let stored = "request to convert CR from an invalid group/version: a.b/v1";
    assert!(!status(500, "", stored, json!({})).is_transient());
}
