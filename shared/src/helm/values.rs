//! A stage's `set`, as the values file that it stands for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::model::limits::MAX_DEPTH;
use crate::model::mask::redact_answer;

/// Helm's own limit for `--set`.
const LARGEST_INDEX: usize = 65536;
/// How deep `--set` can reach.
const DEEPEST_FLAG: usize = 30;
/// A smaller number is no secret, and masking it would hide line numbers.
const SMALLEST_MASKED: f64 = 1000.0;

/// Expands keys as `--set` does: `a.b` nests, `a[0]` indexes, and a backslash escapes the next character.
pub fn nest(set: &Map<String, Value>) -> Result<Value, String> {
    let mut root = Value::Object(Map::new());
    let mut gaps_left = LARGEST_INDEX;
    for (key, value) in set {
        let bad = |cause: String| format!("the key {:?} in set {cause}", String::from_iter(key.chars().take(100)));
        *place(&mut root, key, &mut gaps_left).map_err(bad)? = value.clone();
    }
    Ok(root)
}

/// JSON, without the characters that YAML refuses or takes for line breaks.
pub fn as_yaml(values: &Value) -> String {
    let mut yaml = String::new();
    for character in values.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(character));
            }
            _ => yaml.push(character),
        }
    }
    yaml
}

/// Helm reads every number of a file as a float, and prints a million as `1e+06`. Only `--set` gives an integer.
pub fn integer_flags(values: &Value) -> Vec<String> {
    let flag = |(path, value): (Vec<Step>, &Value)| {
        let number = value.as_i64().filter(|_| path.len() <= DEEPEST_FLAG)?;
        let key: Option<String> = path.iter().map(Step::spelt).collect();
        Some(format!("--set={}={number}", key?.strip_prefix('.')?))
    };
    leaves(values).into_iter().filter_map(flag).collect()
}

/// `text` without the values, any of which may be a password.
pub fn masked(text: &str, values: &Value) -> String {
    let spelling = |(_, value): (Vec<Step>, &Value)| match value {
        Value::String(text) => vec![text.clone()],
        _ => value
            .as_f64()
            .filter(|number| number.abs() >= SMALLEST_MASKED)
            .map(|number| vec![value.to_string(), as_go_float(number)])
            .unwrap_or_default(),
    };
    let spellings = leaves(values).into_iter().flat_map(spelling).enumerate();
    let data: Map<_, _> = spellings.map(|(at, text)| (at.to_string(), STANDARD.encode(text).into())).collect();
    redact_answer(text, [&json!({"data": data})])
}

/// A template prints a large number from a values file as `8.7654321e+07`.
fn as_go_float(number: f64) -> String {
    let text = format!("{number:e}");
    text.split_once('e').map_or(text.clone(), |(digits, exponent)| format!("{digits}e+{exponent:0>2}"))
}

fn leaves(values: &Value) -> Vec<(Vec<Step>, &Value)> {
    let (mut leaves, mut open) = (Vec::new(), vec![(Vec::new(), values)]);
    while let Some((path, value)) = open.pop() {
        let children: Vec<_> = match value {
            Value::Object(map) => map.iter().map(|(name, child)| (Step::Field(name.clone()), child)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(at, child)| (Step::Index(at), child)).collect(),
            _ => {
                leaves.push((path, value));
                continue;
            }
        };
        let children = children.into_iter().filter(|(_, child)| !child.is_null());
        open.extend(children.map(|(step, child)| ([&path[..], &[step]].concat(), child)));
    }
    leaves
}

#[derive(Clone)]
enum Step {
    Field(String),
    Index(usize),
}

impl Step {
    /// As part of a key of `--set`, which has no way to write an empty name.
    fn spelt(&self) -> Option<String> {
        let escaped = |letter: char| r"\.,=[".contains(letter).then_some('\\').into_iter().chain([letter]);
        match self {
            Self::Field(name) if name.is_empty() || name.contains('\0') => None,
            Self::Field(name) => Some(format!(".{}", String::from_iter(name.chars().flat_map(escaped)))),
            Self::Index(index) => Some(format!("[{index}]")),
        }
    }
}

fn place<'a>(root: &'a mut Value, key: &str, gaps_left: &mut usize) -> Result<&'a mut Value, String> {
    let steps = steps(key).ok_or("is not a path such as image.tag or hosts[0].name")?;
    if steps.len() > MAX_DEPTH {
        return Err(format!("has more than the limit of {MAX_DEPTH} levels"));
    }
    steps.into_iter().try_fold(root, |parent, step| match step {
        Step::Field(name) if parent.is_null() || parent.is_object() => Ok(&mut parent[name]),
        Step::Index(index) if parent.is_null() || parent.is_array() => {
            let mut items = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
            let too_many = || format!("brings the list items that no key sets above the limit of {LARGEST_INDEX}");
            *gaps_left = gaps_left.checked_sub(index.saturating_sub(items.len())).ok_or_else(too_many)?;
            items.resize(items.len().max(index + 1), Value::Null);
            *parent = items.into();
            Ok(&mut parent[index])
        }
        _ => Err("conflicts with another key".into()),
    })
}

fn steps(key: &str) -> Option<Vec<Step>> {
    let mut steps = vec![Step::Field(String::new())];
    let mut characters = key.chars();
    while let Some(character) = characters.next() {
        match (character, steps.last_mut()?) {
            ('.', _) => steps.push(Step::Field(String::new())),
            ('[', _) => {
                let (index, rest) = characters.as_str().split_once(']')?;
                steps.push(Step::Index(index.parse().ok().filter(|index| *index <= LARGEST_INDEX)?));
                characters = rest.chars();
            }
            ('\\', Step::Field(name)) => name.push(characters.next()?),
            (_, Step::Field(name)) => name.push(character),
            (_, Step::Index(_)) => return None,
        }
    }
    (!steps.iter().any(|step| matches!(step, Step::Field(name) if name.is_empty()))).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(set: Value) -> Result<Value, String> {
        nest(set.as_object().unwrap())
    }

    #[test]
    fn keys_nest_and_values_keep_their_types() {
        let set = json!({"image": {"a.b": 1}, "image.tag": "1.10", "hosts[1].tls": true, r"labels.x\.io/y": null});
        let values = json!({
            "image": {"a.b": 1, "tag": "1.10"},
            "hosts": [null, {"tls": true}],
            "labels": {"x.io/y": null},
        });
        assert_eq!(nested(set), Ok(values));
    }

    #[test]
    fn keys_that_would_exhaust_memory_are_refused_briefly() {
        let sparse: Map<_, _> = (0..1500).map(|number| (format!("a{number}[65536]"), json!(1))).collect();
        let long = [["a"; 100_000].join("."), format!("a{}", "[65536]".repeat(1500))];
        for set in long.map(|key| json!({key: 1})).into_iter().chain([sparse.into()]) {
            let error = nested(set).unwrap_err();
            assert!(error.contains("the limit of") && error.len() < 300, "{error}");
        }
        assert!(nested(json!({"a[65536]": 1})).is_ok());
    }

    #[test]
    fn malformed_and_conflicting_keys_are_refused() {
        for key in ["", "a..b", "a[x]", "a[0", "a[0]b", "[0]", "a[99999999]"] {
            assert!(nested(json!({key: 1})).unwrap_err().contains("is not a path"), "{key}");
        }
        assert!(nested(json!({"a": 1, "a.b": 2})).unwrap_err().contains("conflicts"));
    }
}
