use std::fs;

use serde_json::{Value, json};

use super::{directory_with, in_repository};
use crate::model::json::Json;
use crate::source::manifest::stages::{HELM_KEYS, STAGE_KEYS};
use crate::source::manifest::{Source, StageContent, StagesRequest, read_stages};

#[test]
fn stages_are_read_in_order_with_paths_relative_to_their_file() {
    let directory = directory_with(&["ns.json", "db.yaml", "charts/db/Chart.yaml", "prod/kustomization.yaml"]);
    let inside = |path| directory.path().join(path);
    let text = "stages:
  - {files: [ns.json, 'https://example.org/crds.yaml'], keep: true}
  - helm: {release: db, chart: charts/db, namespace: shop, values: [db.yaml], set: {replicas: 2}}
  - {name: app, kustomize: prod}
  - helm: {release: cache, chart: stable/cache, version: '1.10'}";
    fs::write(inside("stages.yaml"), text).unwrap();

    let stages = read_stages(&StagesRequest { path: inside("stages.yaml"), ..Default::default() }).unwrap().stages;

    let names: Vec<_> = stages.iter().map(|stage| (stage.name.as_str(), stage.keep)).collect();
    assert_eq!(
        names,
        [("1 (ns.json and 1 more)", true), ("2 (helm db)", false), ("app", false), ("4 (helm cache)", false)]
    );
    use StageContent::{Chart, Sources};
    let contents: Vec<_> = stages.into_iter().map(|stage| stage.content).collect();
    let [Sources(files), Chart(db), Sources(app), Chart(cache)] = &contents[..] else { panic!("{contents:?}") };
    let url = Source::Url("https://example.org/crds.yaml".into());
    assert_eq!(files, &[Source::Path { path: inside("ns.json"), recursive: false }, url]);
    assert_eq!(app, &[Source::Kustomize(inside("prod"))]);
    assert_eq!(db.reference, inside("charts/db").to_str().unwrap());
    assert_eq!(db.values, [inside("db.yaml").to_str().unwrap()]);
    assert_eq!(Value::Object(db.set.clone()), json!({"replicas": 2}));
    assert_eq!((&*cache.reference, cache.version.as_deref()), ("stable/cache", Some("1.10")));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_no_value() {
    let directory = directory_with(&["a.yaml"]);
    let path = directory.path().join("stages.yaml");
    for (text, line, cause) in [
        ("", 1, "there are no stages"),
        ("# none\nstages: []", 2, "there are no stages"),
        ("stages:\n- files: [a.yaml]\n  needs: [db]", 3, "there is no stage db"),
        ("stages:\n- files: [a.yaml]\n  needs: db", 3, "must be a list"),
        ("stages:\n- {name: a, files: [a.yaml],\n   needs: [a]}", 3, "a needs a"),
        (
            "stages:\n- {name: a, files: [a.yaml], needs: [b]}\n- {name: b, files: [a.yaml]}",
            2,
            "b has no needs, and so follows a",
        ),
        ("vars: {ON: 'yes'}\nstages:\n- {files: [a.yaml], enabled: '${ON}'}", 3, "true or false"),
        ("server: example.org\nstages: [{files: [a.yaml]}]", 1, "must be a URL"),
        ("server: []\nstages: [{files: [a.yaml]}]", 1, "server is empty"),
        ("stage: []", 1, "unknown key \"stage\""),
        ("stages:\n- files: [a.yaml]\n  kep: true", 3, "unknown key \"kep\""),
        ("stages:\n- files: [a.yaml]\n- name: idle", 3, "exactly one of"),
        ("stages:\n- files: [a.yaml]\n  kustomize: .", 2, "exactly one of"),
        ("stages:\n- files: []", 2, "files is empty"),
        ("stages:\n- files:\n  - a.yaml\n  - b.yaml", 4, "b.yaml does not exist"),
        ("stages:\n- kustomize: absent", 2, "absent does not exist"),
        ("stages:\n- helm:\n    release: a\n    chart: ./db", 4, "db does not exist"),
        ("stages:\n- helm:\n    chart: a/b", 2, "release is missing"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    values: [v.yaml]}", 3, "v.yaml does not exist"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    version: 1.10}", 3, "put it in quotes"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    set: password=hunter2}", 3, "must be a map"),
        ("vars:\n  TAG: 1.10", 2, "put it in quotes"),
        ("vars:\n  A: 1\n  TAG:", 3, "--var TAG="),
        ("vars:\n  a-b: 1", 2, "a variable's name"),
        ("stages:\n- files: [a.yaml]\n  timeout: 0s", 3, "a duration above 0"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    args: [--kube-token=hunter2]}", 3, "--kube-token is not"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    args: [--namespace, b]}", 3, "use helm.namespace"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    args: [-nb]}", 3, "only long flags"),
        ("stages:\n- helm: {release: a, chart: a/b,\n    args: [--set=a=b, hunter2]}", 3, "only flags"),
        ("stages:\n- files: [a.yaml]\n  files: [a.yaml]", 2, "duplicate entry"),
        ("stages:\n- files: [a.yaml]\n---\nstages: []", 3, "one YAML document"),
        ("stages:\n- files: [a.yaml\n- name: b", 3, "invalid YAML"),
    ] {
        fs::write(&path, text).unwrap();
        let message =
            read_stages(&StagesRequest { path: path.clone(), ..Default::default() }).err().expect(text).message;
        assert!(message.starts_with(&format!("{}:{line}: ", path.display())), "{text}: {message}");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{text}: {message}");
    }
}

#[test]
fn the_schema_lists_the_keys_that_are_read() {
    let schema: Value =
        serde_json::from_slice(&fs::read(in_repository("schemas/stages.schema.json")).unwrap()).unwrap();
    for (definition, mut keys) in [("stage", STAGE_KEYS.to_vec()), ("helm", HELM_KEYS.to_vec())] {
        keys.sort_unstable();
        let listed: Vec<_> = schema["definitions"][definition].entries("properties").map(|(key, _)| key).collect();
        assert_eq!(listed, keys);
    }
}
