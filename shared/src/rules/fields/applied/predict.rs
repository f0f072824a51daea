//! What the server would store after an apply, worked out without asking it.

use serde_json::{Map, Value, json};

use super::{Walk, is_applied, is_default, is_zero};
use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::marks::PART_OF;
use crate::model::object::split_api_version;
use crate::rules::fields::{comparable, empty_parents, merge, without};

/// The content of `live` after `manifest` is applied.
pub fn predict(manifest: &Value, live: &Value, manager: &str) -> Value {
    let held = comparable(live);
    if is_applied(manifest, live, manager) {
        return held;
    }
    let merged = without(&merge(manifest, live, manager).object, &empty_parents(manifest, live, manager));
    let built_in = !is_custom_group(split_api_version(manifest.text("apiVersion")).0);
    let mut walk = Walk { built_in, path: Vec::new() };
    let mut predicted = comparable(&walk.stored(&merged, Sources { manifest, live }));
    if let Some(set) = held.label(PART_OF) {
        predicted["metadata"]["labels"][PART_OF] = set.into();
    }
    if manifest.has("status") || held.has("status") {
        predicted["status"] =
            if manifest.has("status") && held.has("status") { manifest } else { &held }["status"].clone();
        if let Some(fields) = predicted.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
    }
    predicted
}

/// Fills in a custom resource's defaults, as the server does from this schema.
pub fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, property) in schema.entries("properties").filter(|(_, property)| property.has("default")) {
                fields.entry(name).or_insert_with(|| property["default"].clone());
            }
            for (name, value) in fields {
                fill_defaults(value, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_defaults(item, &schema["items"])),
        _ => {}
    }
}

/// One field in each of the objects that a prediction rests on.
#[derive(Clone, Copy)]
struct Sources<'a> {
    manifest: &'a Value,
    live: &'a Value,
}

impl Sources<'_> {
    fn field(self, name: &str) -> Self {
        Self { manifest: &self.manifest[name], live: &self.live[name] }
    }

    fn item(self, item: &Value, at: usize) -> Self {
        Self { manifest: &self.manifest[at], live: counterpart(self.live, item, at) }
    }
}

/// The item of another state of the list that is the same thing: the equal one, the namesake, or the one in its place.
fn counterpart<'a>(list: &'a Value, item: &Value, at: usize) -> &'a Value {
    let mut items = list.as_array().into_iter().flatten();
    let key = ["mountPath", "name", "containerPort", "port"].into_iter().find(|key| item.get(key).is_some());
    match key {
        Some(key) if list[at][key] != item[key] => {
            items.find(|element| element[key] == item[key]).unwrap_or(&Value::Null)
        }
        Some(_) => &list[at],
        None => items.find(|element| *element == item).unwrap_or(&list[at]),
    }
}

impl<'a> Walk<'a> {
    /// `merged` without what the server leaves out, with what it fills in, and in the live object's spelling.
    fn stored(&mut self, merged: &'a Value, sources: Sources<'_>) -> Value {
        match merged {
            _ if merged == sources.live => merged.clone(),
            Value::Object(fields) => {
                let mut stored = Map::new();
                for (name, value) in fields {
                    if sources.live[name].is_null() && self.is_omitted(name, value) {
                        continue;
                    }
                    let (parent, held) = (self.path.last().copied().unwrap_or_default(), &sources.live[name]);
                    // Where the server cannot tell an empty value from none, it fills in the default.
                    let is_unset = value == "" || (*value == 0 && parent.ends_with("Probe"));
                    if self.built_in
                        && is_unset
                        && !FREE_MAPS.contains(&parent)
                        && is_filled_in(parent, name, held, sources.live)
                    {
                        stored.insert(name.clone(), held.clone());
                        continue;
                    }
                    self.path.push(name);
                    stored.insert(name.clone(), self.stored(value, sources.field(name)));
                    self.path.pop();
                }
                let parent = self.path.last().copied().unwrap_or_default();
                for (name, held) in sources.live.as_object().into_iter().flatten() {
                    let comes_back = || self.built_in && is_filled_in(parent, name, held, sources.live);
                    if !fields.contains_key(name) && comes_back() {
                        stored.insert(name.clone(), held.clone());
                    }
                }
                stored.into()
            }
            Value::Array(items) => {
                let stored = items.iter().enumerate().map(|(at, item)| self.stored(item, sources.item(item, at)));
                in_live_order(stored.collect(), sources).into()
            }
            _ if self.whole(merged, sources.live) => sources.live.clone(),
            _ => merged.clone(),
        }
    }

    /// An empty value that the server does not store.
    fn is_omitted(&self, name: &str, value: &Value) -> bool {
        if !self.built_in || !is_zero(value) {
            return false;
        }
        let is_key_of_map = self.path.last().is_some_and(|parent| FREE_MAPS.contains(parent));
        match value {
            _ if self.is_dropped(name, value) => true,
            _ if is_key_of_map || self.path.contains(&"openAPIV3Schema") => false,
            Value::String(_) => name != "storageClassName",
            Value::Object(_) => FREE_MAPS.contains(&name) && name != "selector",
            _ => PLAIN_SWITCHES_AND_NUMBERS.contains(&name),
        }
    }
}

/// The merge puts the items of others last. The server leaves each behind the one that it followed.
fn in_live_order(mut items: Vec<Value>, sources: Sources<'_>) -> Vec<Value> {
    let (Some(own), Some(live)) = (sources.manifest.as_array(), sources.live.as_array()) else { return items };
    for other in items.split_off(own.len().min(items.len())) {
        let before = live.iter().take_while(|held| **held != other).collect::<Vec<_>>();
        let is_same = |held: &Value, it: &Value| held == it || (held.has("name") && held["name"] == it["name"]);
        let last = before.iter().rev().find_map(|held| items.iter().position(|element| is_same(held, element)));
        items.insert(last.map_or(0, |at| at + 1), other);
    }
    items
}

/// Maps whose keys are the author's own.
const FREE_MAPS: [&str; 10] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "requests",
    "selector",
];

/// For these, false and 0 are the same as absent.
const PLAIN_SWITCHES_AND_NUMBERS: [&str; 15] = [
    "globalDefault",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "insecureSkipTLSVerify",
    "minReadySeconds",
    "nodePort",
    "paused",
    "preserveUnknownFields",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "tty",
];

/// Whether a field that a manifest drops comes back as it is. `kubectl create` and `apply` own even the defaults.
fn is_filled_in(parent: &str, name: &str, value: &Value, siblings: &Value) -> bool {
    let is_whole = |fields: &Map<String, Value>| fields.iter().all(|(key, it)| is_filled_in(name, key, it, value));
    let is_probe = parent.ends_with("Probe");
    let default = match (parent, name) {
        _ if is_default(parent, name, value, siblings) => return true,
        (
            _,
            "strategy" | "updateStrategy" | "rollingUpdate" | "persistentVolumeClaimRetentionPolicy" | "conversion",
        ) if let Some(fields) = value.as_object() => {
            return is_whole(fields) && (name != "rollingUpdate" || siblings["type"] == "RollingUpdate");
        }
        ("", "metadata") | ("metadata", "labels") if let Some(fields) = value.as_object() => return is_whole(fields),
        ("labels", "kubernetes.io/metadata.name") | ("names", "listKind" | "singular") => return true,
        ("rollingUpdate", _) => {
            return [json!("25%"), json!(0)].contains(value) || (name == "maxUnavailable" && value == 1);
        }
        ("spec" | "", "type") => return value == "ClusterIP" || value == "Opaque",
        ("containers" | "initContainers", "imagePullPolicy") => {
            let image = siblings.text("image").rsplit('/').next().unwrap_or_default();
            json!(if image.ends_with(":latest") || !image.contains(':') { "Always" } else { "IfNotPresent" })
        }
        ("spec", "serviceAccount") => siblings["serviceAccountName"].clone(),
        ("ports", "targetPort") => siblings["port"].clone(),
        ("containers" | "initContainers", "resources") | ("spec", "securityContext") => json!({}),
        ("webhooks", "namespaceSelector" | "objectSelector") => json!({}),
        (_, "terminationMessagePath") => json!("/dev/termination-log"),
        (_, "terminationMessagePolicy") => json!("File"),
        (_, "defaultMode") => json!(420),
        (_, "timeoutSeconds" | "successThreshold") if is_probe => json!(1),
        (_, "periodSeconds") if is_probe => json!(10),
        (_, "failureThreshold") if is_probe => json!(3),
        ("httpGet", "scheme") => json!("HTTP"),
        ("httpGet", "path") => json!("/"),
        ("hostPath", "type") | ("grpc", "service") => json!(""),
        ("strategy" | "updateStrategy", "type") => json!("RollingUpdate"),
        ("persistentVolumeClaimRetentionPolicy", _) => json!("Retain"),
        ("conversion", "strategy") | ("spec", "sessionAffinity") => json!("None"),
        ("service", "port") => json!(443),
        ("webhooks", "failurePolicy") => json!("Fail"),
        ("webhooks", "matchPolicy") => json!("Equivalent"),
        ("webhooks", "reinvocationPolicy") => json!("Never"),
        ("webhooks", "timeoutSeconds") | ("spec", "revisionHistoryLimit") => json!(10),
        ("spec", "replicas" | "parallelism" | "completions" | "failedJobsHistoryLimit" | "minReplicas") => json!(1),
        ("spec", "successfulJobsHistoryLimit") => json!(3),
        ("spec", "backoffLimit") => json!(6),
        ("spec", "terminationGracePeriodSeconds") => json!(30),
        ("spec", "progressDeadlineSeconds") => json!(600),
        ("spec", "suspend" | "manualSelector") => json!(false),
        ("spec", "enableServiceLinks" | "allocateLoadBalancerNodePorts") => json!(true),
        ("spec", "completionMode") => json!("NonIndexed"),
        ("spec", "podReplacementPolicy") => json!("TerminatingOrFailed"),
        ("spec", "concurrencyPolicy") => json!("Allow"),
        ("spec", "dnsPolicy") => json!("ClusterFirst"),
        ("spec", "restartPolicy") => json!("Always"),
        ("spec", "schedulerName") => json!("default-scheduler"),
        ("spec", "podManagementPolicy") => json!("OrderedReady"),
        ("spec", "internalTrafficPolicy" | "externalTrafficPolicy") => json!("Cluster"),
        ("", "reclaimPolicy") => json!("Delete"),
        ("", "volumeBindingMode") => json!("Immediate"),
        ("", "preemptionPolicy") => json!("PreemptLowerPriority"),
        _ => return false,
    };
    default == *value
}
