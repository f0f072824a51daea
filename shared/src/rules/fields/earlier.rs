//! The manifest that takes a write back.

use serde_json::{Map, Value};

use super::helm;
use super::owners::former_fields;
use super::path::{has_itself, is_keyed_by, steps};
use super::snapshot::comparable;
use crate::model::json::Json;

/// What `before` had in the fields that were ours before the write or after it, and in those that the write removed.
/// A hotfix that the write took over is among them. Other managers' fields and the server's defaults are not.
pub fn earlier_manifest(before: &Value, after: &Value, manager: &str) -> Value {
    let taken_over = (helm::has_fields(before) && !helm::has_fields(after)).then(|| helm::as_former(before));
    let owned = [former_fields(taken_over.as_ref().unwrap_or(before), manager), former_fields(after, manager)];
    let sets: Vec<_> = owned.iter().filter(|set| steps(set).next().is_some()).collect();
    let mut manifest = project(&comparable(before), &comparable(after), &sets).unwrap_or_default();
    for key in ["apiVersion", "kind"] {
        manifest[key] = before[key].clone();
    }
    for key in ["name", "namespace"].into_iter().filter(|key| before["metadata"].has(key)) {
        manifest["metadata"][key] = before["metadata"][key].clone();
    }
    manifest
}

fn project(before: &Value, after: &Value, sets: &[&Value]) -> Option<Value> {
    let is_whole = |set: &&Value| set.as_object().is_some_and(Map::is_empty);
    if after.is_null() || (!sets.is_empty() && sets.iter().all(is_whole)) {
        return Some(before.clone());
    }
    let below = |step: &str| Vec::from_iter(sets.iter().filter_map(|set| set.get(step)));
    let is_owned = sets.iter().any(|set| has_itself(set));
    match before {
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                Some((name.clone(), project(value, &after[name], &below(&format!("f:{name}")))?))
            };
            let fields: Map<_, _> = fields.iter().filter_map(field).collect();
            (is_owned || !fields.is_empty()).then(|| fields.into())
        }
        _ if sets.is_empty() => None,
        Value::Array(items) => {
            let item = |item: &Value| {
                let step = sets.iter().flat_map(|set| steps(set)).find(|step| is_keyed_by(item, step))?;
                let later = after.as_array().and_then(|all| all.iter().find(|element| is_keyed_by(element, step)));
                project(item, later.unwrap_or(&Value::Null), &below(step))
            };
            let items: Vec<_> = items.iter().filter_map(item).collect();
            (!items.is_empty()).then(|| items.into())
        }
        _ => Some(before.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(spec: Value, ours: Value) -> Value {
        let entry = json!({"manager": "ci", "operation": "Apply", "fieldsV1": {"f:spec": ours}});
        json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "managedFields": [entry]}, "spec": spec})
    }

    #[test]
    fn a_hotfix_comes_back_and_what_is_not_ours_is_not_claimed() {
        let item = |fields: Value| json!({"f:list": {r#"k:{"name":"web"}"#: fields}});
        let before = object(
            json!({"list": [{"name": "web", "image": "hotfix", "default": 1}, {"name": "injected"}], "theirs": 1}),
            item(json!({".": {}, "f:name": {}})),
        );
        let after = object(
            json!({"list": [{"name": "web", "image": "new", "added": 1, "default": 1}, {"name": "injected"}], "theirs": 1}),
            item(json!({".": {}, "f:name": {}, "f:image": {}, "f:added": {}})),
        );
        assert_eq!(
            earlier_manifest(&before, &after, "ci")["spec"],
            json!({"list": [{"name": "web", "image": "hotfix"}]})
        );
    }
}
