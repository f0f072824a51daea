//! A stages file's variables. They go into text that is already parsed, so no value can change the file's structure.

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) struct Vars(pub BTreeMap<String, String>);

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Vars {
    /// Fills in every string under `value`, but no key.
    pub fn fill(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.expand(text),
            Value::Array(list) => list.iter_mut().for_each(|element| self.fill(element)),
            Value::Object(map) => map.values_mut().for_each(|child| self.fill(child)),
            _ => {}
        }
    }

    fn expand(&self, mut text: &str) -> String {
        let mut done = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let declared = rest.split_once('}').and_then(|(name, after)| Some((self.0.get(name)?, after)));
            let (parts, after) = match (declared, before.strip_suffix('$')) {
                (Some(_), Some(unescaped)) => ([unescaped, "${"], rest),
                (Some((value, after)), None) => ([before, value.as_str()], after),
                (None, _) => ([before, "${"], rest),
            };
            done.extend(parts);
            text = after;
        }
        done + text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_declared_names_are_replaced_and_only_once() {
        let vars = Vars([("A".into(), "${B}".into()), ("B".into(), "b".into())].into());
        assert_eq!(vars.expand("${A}-${B} $B ${C} $${C} $${B} ${B"), "${B}-b $B ${C} $${C} ${B} ${B");
    }
}
