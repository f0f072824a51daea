//! Which subcharts are enabled, as Helm decides it from their conditions and tags. No I/O.

use serde_json::{Value, json};

use super::Package;
use crate::model::json::Json;

/// The chart, and its enabled subcharts that bring CRDs. Each comes with its path, such as `stack/charts/crds`.
pub(super) fn with_crds<'a>(chart: &'a Package, values: Option<&Value>) -> Vec<(String, &'a Package)> {
    let mut found = vec![(chart.name_and_version().0, chart)];
    if chart.subcharts.iter().any(Package::has_crds) {
        let layers = Vec::from_iter(values.cloned().into_iter().chain([chart.document("values.yaml")]));
        let search =
            Search { tags: layers.iter().map(|layer| layer["tags"].clone()).collect(), knows_values: values.is_some() };
        search.add(&found[0].0.clone(), chart, &layers, &mut found);
    }
    found
}

struct Search {
    tags: Vec<Value>,
    knows_values: bool,
}

/// The switch at a dotted path. Of the layers of values, the first that has the path decides, even with a null.
fn switch(layers: &[Value], path: &[&str]) -> Option<bool> {
    layers.iter().find_map(|layer| path.iter().try_fold(layer, |value, key| value.get(key)))?.as_bool()
}

impl Search {
    fn add<'a>(&self, prefix: &str, chart: &'a Package, layers: &[Value], found: &mut Vec<(String, &'a Package)>) {
        let lists = [chart.document("Chart.yaml"), chart.document("requirements.yaml")];
        for subchart in chart.subcharts.iter().filter(|subchart| subchart.has_crds()) {
            let (name, _) = subchart.name_and_version();
            let mut entries = Vec::from_iter(
                lists.iter().flat_map(|list| list.items("dependencies")).filter(|entry| entry["name"] == *name),
            );
            // One that is not listed is always enabled.
            entries.extend(entries.is_empty().then_some(&Value::Null));
            let defaults = subchart.document("values.yaml");
            for entry in entries {
                let alias = entry["alias"].as_str().unwrap_or(&name);
                let layers = [layers, &[json!({alias: defaults})]].concat();
                if self.is_enabled(entry, &layers) {
                    let path = format!("{prefix}/charts/{alias}");
                    let globals = layers.iter().filter_map(|layer| Some(json!({"global": layer.get("global")?})));
                    let inner = Vec::from_iter(globals.chain(layers.iter().map(|layer| layer[alias].clone())));
                    found.push((path.clone(), subchart));
                    self.add(&path, subchart, &inner, found);
                }
            }
        }
    }

    fn is_enabled(&self, entry: &Value, layers: &[Value]) -> bool {
        if !self.knows_values {
            return !entry.has("condition") && !entry.has("tags");
        }
        let mut conditions = entry.text("condition").trim().split(',');
        let tags = Vec::from_iter(entry.texts("tags").filter_map(|tag| switch(&self.tags, &[tag])));
        let by_condition = conditions.find_map(|path| switch(layers, &Vec::from_iter(path.split('.'))));
        by_condition.unwrap_or(tags.is_empty() || tags.contains(&true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_outweigh_tags_and_the_users_values_the_charts() {
        let files = [
            ("Chart.yaml", "{name: top, dependencies: [{name: a, alias: b, condition: 'x.up,b.up', tags: [t]}]}"),
            ("values.yaml", "tags: {t: false}"),
            ("charts/a/Chart.yaml", "{name: a, dependencies: [{name: deep, condition: 'global.deep,deep.up'}]}"),
            ("charts/a/charts/deep/Chart.yaml", "name: deep"),
            ("charts/a/charts/deep/values.yaml", "up: false"),
            ("charts/a/charts/deep/crds/c.yaml", ""),
            ("charts/free/Chart.yaml", "name: free"),
            ("charts/free/crds/c.yaml", ""),
        ];
        let chart =
            Package::of(files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect()).unwrap();
        for (values, expected) in [
            (None, "top free"),
            (Some(json!({})), "top free"),
            (Some(json!({"tags": {"t": true}})), "top b free"),
            (Some(json!({"tags": {"t": true}, "b": {"up": false}})), "top free"),
            (Some(json!({"x": {"up": true}, "b": {"up": false, "deep": {"up": true}}})), "top b deep free"),
            (Some(json!({"b": {"up": true}, "global": {"deep": true}})), "top b deep free"),
        ] {
            let found = with_crds(&chart, values.as_ref());
            let names = Vec::from_iter(found.iter().map(|(path, _)| path.rsplit('/').next().unwrap()));
            assert_eq!(names.join(" "), expected, "{values:?}");
        }
    }
}
