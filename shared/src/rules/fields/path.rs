//! The place of one field, in an object and in the field sets of `managedFields`.

use std::fmt;

use serde_json::{Value, json};

use crate::model::json::Json;

/// Its steps are the keys of a field set: `f:NAME`, `k:{KEYS}` or `v:VALUE`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(Vec<String>);

impl FieldPath {
    pub(super) fn of_names(names: &[&str]) -> Self {
        Self(names.iter().map(|name| format!("f:{name}")).collect())
    }

    /// The owned field that the server spells so in a conflict.
    pub fn spelt(text: &str, live: &Value) -> Option<Self> {
        fn find(rest: &str, set: &Value, path: FieldPath) -> Option<FieldPath> {
            if rest.is_empty() {
                return Some(path);
            }
            steps(set).find_map(|step| find(rest.strip_prefix(&spell(step))?, &set[step], path.child(step)))
        }
        live.items("metadata.managedFields").iter().find_map(|entry| find(text, &entry["fieldsV1"], Self::default()))
    }

    pub(super) fn child(&self, step: &str) -> Self {
        Self(self.0.iter().map(String::as_str).chain([step]).map(str::to_owned).collect())
    }

    /// Its map keys, without the list items between them.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| step.strip_prefix("f:"))
    }

    pub(super) fn is_list_item(&self) -> bool {
        self.0.last().is_some_and(|step| !step.starts_with("f:"))
    }

    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
            Some(name) => value.get(name),
            None => value.as_array()?.iter().find(|item| is_keyed_by(item, step)),
        })
    }

    /// Gives the field the value that it has in `source`, or removes it if it has none there.
    pub fn copy(&self, source: &Value, object: &mut Value) {
        match (self.get(source), descend(object, &self.0)) {
            (Some(value), Some(place)) => *place = value.clone(),
            (None, _) => self.remove(object),
            _ => {}
        }
    }

    pub fn remove(&self, object: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        match (descend(object, parents), last.strip_prefix("f:")) {
            (Some(Value::Object(map)), Some(name)) => drop(map.remove(name)),
            (Some(Value::Array(list)), None) => list.retain(|item| !is_keyed_by(item, last)),
            _ => {}
        }
    }

    /// Removes the maps too that this leaves empty. Applied, they would be fields of ours.
    pub(super) fn remove_with_empty_parents(&self, object: &mut Value) {
        self.remove(object);
        let parent = Self(self.0[..self.0.len().saturating_sub(1)].to_vec());
        if parent.get(object).and_then(Value::as_object).is_some_and(|map| map.is_empty()) {
            parent.remove_with_empty_parents(object);
        }
    }

    /// What a field set has of this field and those below it.
    pub(super) fn in_set<'a>(&self, set: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(set, |set, step| set.get(step))
    }

    /// The field set that has only this field.
    pub(super) fn to_set(&self) -> Value {
        self.0.iter().rev().fold(json!({}), |inner, step| json!({step: inner}))
    }

    pub(super) fn remove_from_set(&self, set: &mut Value) {
        fn remove(steps: &[String], set: &mut Value) -> bool {
            let (Some((step, rest)), Some(set)) = (steps.split_first(), set.as_object_mut()) else { return false };
            let Some(inner) = set.get_mut(step) else { return false };
            // An empty set would stand for the parent itself.
            let goes = rest.is_empty() || remove(rest, inner);
            goes && set.remove(step).is_some() && set.is_empty()
        }
        remove(&self.0, set);
    }
}

fn descend<'a>(object: &'a mut Value, steps: &[String]) -> Option<&'a mut Value> {
    steps.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
        Some(name) => value.get_mut(name),
        None => value.as_array_mut()?.iter_mut().find(|item| is_keyed_by(item, step)),
    })
}

/// The children that a field set has.
pub(super) fn steps(set: &Value) -> impl Iterator<Item = &str> {
    set.as_object().into_iter().flatten().map(|(step, _)| step.as_str()).filter(|step| *step != ".")
}

/// Whether a field set has the field itself, and not only some of its children.
pub(super) fn has_itself(set: &Value) -> bool {
    set.as_object().is_some_and(|set| set.is_empty() || set.contains_key("."))
}

fn identity(step: &str) -> Option<Value> {
    serde_json::from_str(step.get(2..)?).ok()
}

/// Whether a list item is the one that a `k:{…}` or `v:…` step stands for.
pub(super) fn is_keyed_by(item: &Value, step: &str) -> bool {
    match identity(step) {
        Some(Value::Object(keys)) if step.starts_with("k:") => keys
            .iter()
            .all(|(name, value)| item.get(name).map_or(name == "protocol" && value == "TCP", |own| own == value)),
        identity => identity.as_ref() == Some(item),
    }
}

/// Whether a list item's field set has more than the item's keys.
pub(super) fn has_more_than_keys(step: &str, set: &Value) -> bool {
    let keys = identity(step).unwrap_or_default();
    steps(set).any(|field| field.strip_prefix("f:").is_none_or(|name| keys.get(name).is_none()))
}

fn spell(step: &str) -> String {
    match (step.strip_prefix("f:"), identity(step)) {
        (Some(name), _) => format!(".{name}"),
        (_, Some(Value::Object(keys))) if step.starts_with("k:") => {
            let pairs: Vec<_> = keys.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", pairs.join(","))
        }
        (_, value) => format!("[={}]", value.unwrap_or_default()),
    }
}

/// As the server spells it: `.spec.ports[port=80,protocol="TCP"].name`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| f.write_str(&spell(step)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflicts_field_is_found_though_keys_hold_dots() {
        let set = json!({"f:a": {}, "f:a.b": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:name": {}}}});
        let live = json!({"metadata": {"managedFields": [{"fieldsV1": set}]}, "a.b": [{"port": 80, "name": "x"}]});
        let text = r#".a.b[port=80,protocol="TCP"].name"#;
        let path = FieldPath::spelt(text, &live).unwrap();
        assert_eq!((path.to_string().as_str(), path.get(&live)), (text, Some(&json!("x"))));
    }

    #[test]
    fn a_set_that_loses_a_field_does_not_gain_its_parent() {
        let mut set = json!({"f:a": {"f:b": {"f:c": {}}}, "f:d": {".": {}, "f:e": {}}});
        FieldPath::of_names(&["a", "b", "c"]).remove_from_set(&mut set);
        FieldPath::of_names(&["d", "e"]).remove_from_set(&mut set);
        assert_eq!(set, json!({"f:d": {".": {}}}));
    }
}
