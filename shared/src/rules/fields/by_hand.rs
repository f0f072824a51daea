//! Fields that a person has added to an object, and that its manifest knows nothing of.

use serde_json::Value;

use super::owners::{entries, is_kubectl, is_ours};
use super::path::{FieldPath, steps};
use crate::model::json::Json;

/// The names under which consoles write, beside kubectl's. A browser's is the first word of its user agent.
const CONSOLES: [&str; 5] = ["k9s", "dashboard", "headlamp", "Mozilla", "node-fetch"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HandEdit {
    pub fields: Vec<String>,
    pub manager: String,
    /// Of that manager's last write.
    pub time: String,
}

/// Those that are still there in `after`, the object's content once the manifest is applied.
pub fn hand_edits(manifest: &Value, live: &Value, after: &Value, manager: &str) -> Vec<HandEdit> {
    let is_by_hand = |entry: &&Value| {
        let name = entry.text("manager");
        let is_person = (is_kubectl(name) && name != "before-first-apply") || CONSOLES.contains(&name);
        is_person && entry.text("operation") == "Update" && !is_ours(entry, manager)
    };
    let edit = |entry: &Value| {
        let mut fields = Vec::new();
        collect(&FieldPath::default(), &entry["fieldsV1"], manifest, after, &mut fields);
        // A restart is something that has happened, and no setting.
        fields.retain(|field| !field.ends_with("/restartedAt"));
        HandEdit { fields, manager: entry.text("manager").into(), time: entry.text("time").into() }
    };
    entries(live).iter().filter(is_by_hand).map(edit).filter(|edit| !edit.fields.is_empty()).collect()
}

fn collect(parent: &FieldPath, set: &Value, manifest: &Value, after: &Value, found: &mut Vec<String>) {
    for step in steps(set) {
        let (path, inner) = (parent.child(step), &set[step]);
        let is_whole = steps(inner).next().is_none() || (path.is_list_item() && inner.get(".").is_some());
        if is_whole && path.get(manifest).is_none() {
            found.extend(path.get(after).map(|_| path.to_string().trim_start_matches('.').replace('"', "")));
        } else {
            collect(&path, inner, manifest, after, found);
        }
    }
}
