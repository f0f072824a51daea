//! Whether an object still holds what we wrote, apart from what controllers may change.

use serde_json::Value;

use super::fields::{self, Difference};
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::marks::PART_OF;
use crate::model::reason::Reason;

/// Parts of the names under which controllers write.
const CONTROLLERS: [&str; 9] =
    ["controller", "operator", "manager", "inject", "webhook", "scaler", "scheduler", "kubelet", "pilot"];

/// One write of ours.
pub struct Write<'a> {
    pub manifest: &'a Value,
    pub before: Option<&'a Value>,
    /// The server's answer, which already has whatever a webhook made of the manifest.
    pub after: &'a Value,
    pub manager: &'a str,
    /// An autoscaler of the input targets the object.
    pub is_autoscaled: bool,
}

/// Who has undone which part of the write, if anyone has. It names fields and never their values.
pub fn drift(write: &Write<'_>, live: &Value) -> Option<Why> {
    first_change(write, live, |difference| write.is_undone_by(difference))
}

/// The same for any change, except the labels and annotations that programs add to whatever they see.
pub fn change_since(write: &Write<'_>, live: &Value) -> Option<Why> {
    first_change(write, live, |difference| {
        let is_by_hand = |entry: &&Value| fields::is_manual(entry.text("manager"), entry.text("operation") == "Update");
        match difference.path.keys()[..] {
            [.., PART_OF] => false,
            ["metadata", ..] => {
                write.is_undone_by(difference) || write.writers(difference, live).iter().any(is_by_hand)
            }
            _ => true,
        }
    })
}

fn first_change(write: &Write<'_>, live: &Value, counts: impl Fn(&Difference<'_>) -> bool) -> Option<Why> {
    if write.after.at("metadata.resourceVersion") == live.at("metadata.resourceVersion") {
        return None;
    }
    let (written, current) = (fields::comparable(write.after), fields::comparable(live));
    let differences = fields::differences(&written, &current);
    let mut undone = differences.iter().filter(|difference| counts(difference)).filter_map(|difference| {
        let writers = write.writers(difference, live);
        (!write.may_change(difference, &writers)).then(|| (&difference.path, writers.first().copied()))
    });
    let (field, writer) = undone.next()?;
    let more = match undone.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let who = writer.map_or("someone".into(), |entry| format!("{:?}", entry.text("manager")));
    Some(Why::new(Reason::Overwritten, format!("{who} changed {field}{more} after we applied it")))
}

impl Write<'_> {
    /// A value that we set has changed, or one that we removed is back. An empty value is there to be filled in.
    fn is_undone_by(&self, Difference { path, before, after }: &Difference<'_>) -> bool {
        match before {
            Value::Null => self.before.is_some_and(|old| {
                path.find(old) == *after && path.managers(old).iter().any(|entry| fields::is_ours(entry, self.manager))
            }),
            _ => !fields::is_placeholder(path.find(self.manifest)),
        }
    }

    /// A field that is gone has no manager, so those who have since written to its part of the object are suspected.
    fn writers<'a>(&self, difference: &Difference<'_>, live: &'a Value) -> Vec<&'a Value> {
        if !difference.after.is_null() {
            return difference.path.managers(live);
        }
        let is_new = |entry: &&Value| !self.after.items("metadata.managedFields").contains(entry);
        let part = format!("f:{}", difference.path.keys().first().copied().unwrap_or_default());
        let is_ours = |entry: &Value| {
            fields::is_ours(entry, self.manager) || entry.text("manager").starts_with("kubectl-lifecycle")
        };
        let is_suspect =
            |entry: &&Value| !entry.has("subresource") && !is_ours(entry) && !entry["fieldsV1"][&part].is_null();
        live.items("metadata.managedFields").iter().filter(is_new).filter(is_suspect).collect()
    }

    fn may_change(&self, difference: &Difference<'_>, writers: &[&Value]) -> bool {
        let names = || writers.iter().map(|entry| entry.text("manager"));
        let Difference { path, before, after } = difference;
        let is_back = self.before.is_some_and(|old| path.find(old) == *after);
        match path.keys()[..] {
            ["spec", "replicas"] if self.is_autoscaled => true,
            _ if names().any(|name| fields::is_deployer(name, self.manager)) => false,
            _ if before.is_array() && fields::is_contained(before, after) && !is_back => true,
            ["spec", "selector", key] if fields::is_steered(self.manifest, &self.selector_with(key, after)) => true,
            ["spec", "replicas" | "suspend"] | [.., "caBundle"] | ["metadata", "finalizers" | "ownerReferences"] => {
                true
            }
            // An operator takes off an annotation, or a field beside the spec, that has asked it to do something once.
            ["metadata", "annotations", ..] if after.is_null() => true,
            [first, ..] if after.is_null() && self.manifest.has("spec") && !["spec", "metadata"].contains(&first) => {
                true
            }
            _ => names().any(|name| CONTROLLERS.iter().any(|part| name.to_lowercase().contains(part))),
        }
    }

    fn selector_with(&self, key: &str, value: &Value) -> Value {
        let mut selector = self.manifest.at("spec.selector").as_object().cloned().unwrap_or_default();
        selector.insert(key.into(), value.clone());
        selector.into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(manager: &str, field: &str, value: Value) -> Option<String> {
        let manifest = json!({"spec": {"image": "web:2", "replicas": 2, "token": ""}});
        let ours =
            json!({"manager": "ci", "operation": "Apply", "fieldsV1": {"f:spec": {"f:image": {}, "f:sidecar": {}}}});
        let before =
            json!({"metadata": {"managedFields": [ours]}, "spec": {"image": "web:1", "sidecar": true, "node": "a"}});
        let mut live = manifest.clone();
        live["spec"][field] = value;
        let entry = json!({"manager": manager, "fieldsV1": {"f:spec": {format!("f:{field}"): {}}}});
        live["metadata"] = json!({"resourceVersion": "2", "managedFields": [entry]});
        let write =
            Write { manifest: &manifest, before: Some(&before), after: &manifest, manager: "ci", is_autoscaled: false };
        drift(&write, &live).map(|why| why.message)
    }

    #[test]
    fn a_person_or_another_deployer_who_undoes_our_write_is_named() {
        for manager in ["kubectl-rollout", "ci", "kustomize-controller", "unknown"] {
            let expected = format!("\"{manager}\" changed spec.image after we applied it");
            assert_eq!(verdict(manager, "image", json!("web:1")), Some(expected));
            assert!(verdict(manager, "image", Value::Null).is_some());
            assert!(verdict(manager, "sidecar", json!(true)).is_some());
        }
        assert!(verdict("kubectl", "replicas", json!(0)).is_some());
    }

    #[test]
    fn a_removal_is_not_excused_by_a_controller_that_wrote_elsewhere() {
        let manifest = json!({"metadata": {"annotations": {"once": "now"}}, "data": {"url": "a"}});
        let write = Write { manifest: &manifest, before: None, after: &manifest, manager: "ci", is_autoscaled: false };
        let entry = |manager: &str| json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {}}}});
        let entries = [entry("some-controller"), entry("kubectl-lifecycle-applyset")];
        let live = |data: Value| json!({"metadata": {"resourceVersion": "2", "managedFields": entries}, "data": data});
        assert_eq!(drift(&write, &live(json!({}))).unwrap().message, "someone changed data.url after we applied it");
        assert_eq!(drift(&write, &live(json!({"url": "a"}))), None);
    }

    #[test]
    fn controllers_autoscalers_additions_and_placeholders_are_no_drift() {
        assert_eq!(verdict("image-operator", "image", json!("web@sha256:1")), None);
        assert_eq!(verdict("unknown", "node", json!("a")), None);
        assert_eq!(verdict("keda", "replicas", json!(9)), None);
        assert_eq!(verdict("kubectl-patch", "extra", json!(1)), None);
        assert_eq!(verdict("kubectl-patch", "token", json!("filled")), None);
    }
}
