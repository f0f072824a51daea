//! The fields in which two states of an object differ, and who manages each.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde_json::Value;

use crate::model::json::Json;

/// The keys by which Kubernetes' lists tell their items apart, the most telling first.
const ITEM_KEYS: [&str; 5] = ["mountPath", "name", "containerPort", "port", "type"];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Key(String),
    /// The item of a list that has this value under this key.
    Item(&'static str, Value),
}

/// Prints as `spec.containers[name=web].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldName(Vec<Segment>);

/// Null stands for an absent field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    pub path: FieldName,
    pub before: &'a Value,
    pub after: &'a Value,
}

impl FieldName {
    /// The map keys on the way, without the items of lists.
    pub fn keys(&self) -> Vec<&str> {
        let keys =
            self.0.iter().filter_map(|segment| if let Segment::Key(key) = segment { Some(key.as_str()) } else { None });
        keys.collect()
    }

    pub fn find<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, segment| match segment {
            Segment::Key(key) => &value[key],
            Segment::Item(key, wanted) => item(value, key, wanted),
        })
    }

    /// The entries of `managedFields` that hold this field, a part of it, or the whole that it is a part of.
    pub fn managers<'a>(&self, live: &'a Value) -> Vec<&'a Value> {
        live.items("metadata.managedFields").iter().filter(|entry| holds(&entry["fieldsV1"], &self.0)).collect()
    }
}

impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Key(key) if key.contains('.') => write!(f, "[{key:?}]"),
            Segment::Key(key) => write!(f, "{}{key}", if at == 0 { "" } else { "." }),
            Segment::Item(key, Value::String(text)) => write!(f, "[{key}={text}]"),
            Segment::Item(key, value) => write!(f, "[{key}={value}]"),
        })
    }
}

fn item<'a>(list: &'a Value, key: &str, wanted: &Value) -> &'a Value {
    list.as_array().and_then(|items| items.iter().find(|item| item[key] == *wanted)).unwrap_or(&Value::Null)
}

fn holds(set: &Value, path: &[Segment]) -> bool {
    let Some(children) = set.as_object() else { return false };
    match path {
        [] => true,
        _ if children.is_empty() => true,
        [Segment::Key(key), rest @ ..] => holds(&set[format!("f:{key}")], rest),
        [Segment::Item(key, wanted), rest @ ..] => children.iter().any(|(name, child)| {
            let keys = name.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Value>(keys).ok());
            // The server may key the list by other fields than we do: a port by its number, and not by its name.
            keys.is_some_and(|keys| keys.get(key).is_none_or(|value| value == wanted)) && holds(child, rest)
        }),
    }
}

/// The key that tells apart the items of both lists, if those that they share are in one order.
fn item_key(before: &[Value], after: &[Value]) -> Option<&'static str> {
    let names = |list: &[Value], key: &str| {
        let names: Vec<_> = list.iter().filter_map(|item| item.get(key)).map(Value::to_string).collect();
        (names.iter().collect::<HashSet<_>>().len() == list.len()).then_some(names)
    };
    let (key, old, new) = ITEM_KEYS.into_iter().find_map(|key| Some((key, names(before, key)?, names(after, key)?)))?;
    old.iter().filter(|name| new.contains(name)).eq(new.iter().filter(|name| old.contains(name))).then_some(key)
}

/// The smallest fields that differ. A list without keys, or in another order, differs as a whole.
pub fn differences<'a>(before: &'a Value, after: &'a Value) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    compare(before, after, &mut Vec::new(), &mut found);
    found
}

fn compare<'a>(before: &'a Value, after: &'a Value, path: &mut Vec<Segment>, found: &mut Vec<Difference<'a>>) {
    if before == after {
        return;
    }
    let is_map = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty());
    let is_item = matches!(path.last(), Some(Segment::Item(..)));
    let children: Vec<_> = match (before, after) {
        (Value::Array(old), Value::Array(new)) if let Some(key) = item_key(old, new) => {
            let added = new.iter().filter(|element| item(before, key, &element[key]).is_null());
            let names = old.iter().chain(added).map(|element| &element[key]);
            names.map(|it| (Segment::Item(key, it.clone()), item(before, key, it), item(after, key, it))).collect()
        }
        (Value::Object(_), Value::Object(_)) => map_children(before, after),
        (Value::Null, map) | (map, Value::Null) if is_map(map) && !is_item => map_children(before, after),
        _ => return found.push(Difference { path: FieldName(path.clone()), before, after }),
    };
    for (segment, before, after) in children {
        path.push(segment);
        compare(before, after, path, found);
        path.pop();
    }
}

fn map_children<'a>(before: &'a Value, after: &'a Value) -> Vec<(Segment, &'a Value, &'a Value)> {
    let keys: BTreeSet<_> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|side| side.keys()).collect();
    keys.into_iter().map(|key| (Segment::Key(key.clone()), &before[key], &after[key])).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(before: Value, after: Value) -> Vec<String> {
        differences(&before, &after).iter().map(|it| it.path.to_string()).collect()
    }

    #[test]
    fn keyed_items_are_compared_one_by_one_and_other_lists_whole() {
        let pod =
            |image, args, more: Value| json!({"containers": [{"name": "web", "image": image, "args": args}, more]});
        let before = pod("web:1", json!(["a"]), json!({"name": "proxy"}));
        let after = pod("web:2", json!(["a", "b"]), json!({"name": "agent"}));
        let expected = ["[name=web].args", "[name=web].image", "[name=proxy]", "[name=agent]"];
        assert_eq!(paths(before, after), expected.map(|it| format!("containers{it}")));
        let env = |names: [&str; 2]| json!({"env": names.map(|name| json!({"name": name}))});
        assert_eq!(paths(env(["A", "B"]), env(["B", "A"])), ["env"]);
        assert_eq!(paths(json!({}), json!({"data": {"a.conf": ""}})), [r#"data["a.conf"]"#]);
    }
}
