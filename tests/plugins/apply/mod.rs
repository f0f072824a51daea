//! `kubectl ordered-apply`.

mod additions;
mod bad_input;
mod clashes;
mod crd_versions;
mod differential;
mod faults;
mod like_kubectl;
mod masking;
mod order;
mod output;
mod ownership;
mod preview;
mod readiness;
mod real;
mod skipped_writes;
mod sources;
mod terminating;
mod webhooks;

use crate::support::*;

const APPLY: &str = "ordered-apply";
const HOLD: &str = "example.test/hold";

/// Shorter than the harness's patience, so that a stuck run says what it waits for.
const TIMEOUT: &str = "--timeout=100s";

/// Applies and waits; it must succeed.
#[track_caller]
fn apply(ns: &Namespace, manifests: impl Manifests) -> Finished {
    ns.run(APPLY, TIMEOUT, manifests).assert_success().clone()
}

/// Applies without the last wait; it must succeed.
#[track_caller]
fn write(ns: &Namespace, manifests: impl Manifests) -> Finished {
    ns.run(APPLY, [TIMEOUT, "--wait=false"], manifests).assert_success().clone()
}

/// Runs a line of kubectl's own, such as `apply` or `create`, on manifests; it must succeed.
#[track_caller]
fn kubectl(ns: &Namespace, verb: &str, manifests: impl Manifests) {
    ns.run(verb, "", manifests).assert_success();
}

/// The arguments, and those that name a set in the namespace.
fn in_set(ns: &Namespace, args: &str) -> String {
    format!("{TIMEOUT} --applyset=s -n {} {args}", ns.name()).trim().to_owned()
}

/// The seeds of a repeated test: `usual` of them, unless `LIFECYCLE_TEST_ROUNDS` asks for more.
pub fn shuffled(mut manifests: Vec<Value>, seed: u64) -> Vec<Value> {
    fastrand::Rng::with_seed(seed).shuffle(&mut manifests);
    manifests
}

/// A Deployment that starts no Pods.
fn idle_deployment(name: &str) -> Value {
    deployment(name).set("spec.replicas", 0)
}

/// A CRD whose resources have no status, and so are ready as soon as they exist.
fn plain_crd(ns: &Namespace, kind: &str) -> Value {
    ns.crd(kind).unset("spec.versions.0.subresources").unset("spec.versions.0.schema.openAPIV3Schema.properties.status")
}

fn is_available(workload: &Value) -> bool {
    workload.at("status.availableReplicas").as_i64() > Some(0)
}

/// Replaces one field whole, or removes it for a null. Whether the server took that.
fn overwrite(ns: &Namespace, manager: &str, target: &Value, path: &str, value: &Value) -> bool {
    let operation = if value.is_null() { "remove" } else { "add" };
    let patch = json!([{"op": operation, "path": format!("/{}", path.replace('.', "/")), "value": value}]);
    let request = Request::new("PATCH", &format!("{}?fieldManager={manager}", ns.path(target)));
    ns.cluster().send(&request.with_body("application/json-patch+json", &patch)).is_success()
}

/// The spec, without the addresses and ports that the cluster hands out.
fn settled_spec(live: &Value) -> Value {
    let mut spec = live["spec"].clone();
    spec.as_object_mut().unwrap().retain(|name, _| !name.starts_with("clusterIP"));
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        port.as_object_mut().unwrap().remove("nodePort");
    }
    spec
}

/// The same of what the manifest would make in a namespace that lacks it.
#[track_caller]
fn fresh_spec(empty: &Namespace, manifest: &Value) -> Value {
    let path = empty.path(manifest);
    let request = Request::new("POST", &format!("{}?dryRun=All", path.rsplit_once('/').unwrap().0));
    let response = empty.cluster().send(&request.with_body("application/json", manifest));
    assert!(response.is_success(), "{}", response.json());
    settled_spec(&response.json())
}

#[track_caller]
fn assert_no_writes(proxy: &Proxy) {
    let writes: Vec<String> = proxy.requests().into_iter().filter(Request::is_write).map(|write| write.path).collect();
    assert!(writes.is_empty(), "it wrote {writes:#?}");
}
