//! Public charts, installed by Helm and by us.

use std::collections::BTreeMap;

use super::*;

const VARIABLE: &str = "LIFECYCLE_TEST_CHARTS";

/// By target, the live objects of a release, of its `crds/` and of its hooks.
type Objects = BTreeMap<String, Value>;

/// Takes out what the cluster chooses anew for each object, and our own annotations.
fn steady(value: &mut Value) {
    const CHOSEN: [&str; 11] = [
        "clusterIP",
        "clusterIPs",
        "creationTimestamp",
        "generation",
        "healthCheckNodePort",
        "managedFields",
        "nodePort",
        "resourceVersion",
        "status",
        "uid",
        "volumeName",
    ];
    match value {
        Value::Object(fields) => {
            let is_noise = |key: &str| {
                ["kubectl-lifecycle/", "controller-uid", "deployment.kubernetes.io/", "pv.kubernetes.io/", "volume."]
                    .iter()
                    .any(|part| key.contains(part))
            };
            fields.retain(|key, _| !CHOSEN.contains(&key.as_str()) && !is_noise(key));
            fields.values_mut().for_each(steady);
            fields.retain(|key, value| key != "annotations" || *value != json!({}));
        }
        Value::Array(items) => items.iter_mut().for_each(steady),
        _ => {}
    }
}

fn objects(ns: &Namespace) -> Objects {
    let manifests = parse_yaml(&(ns.helm("get manifest r") + &ns.helm("get hooks r")));
    let listed = ns.command("get").args("-f - -o json --ignore-not-found").stdin(&manifests).run();
    let found = listed
        .json()
        .into_iter()
        .flat_map(|found| if found["kind"] == "List" { found.items("items").to_vec() } else { vec![found] });
    let crds = ns
        .list("customresourcedefinitions")
        .into_iter()
        .map(|crd| crd.set("apiVersion", "apiextensions.k8s.io/v1").set("kind", "CustomResourceDefinition"));
    let entry = |mut object: Value| {
        steady(&mut object);
        (format!("{} {}", object.target(), object.text("metadata.namespace")), object)
    };
    found.chain(crds).map(entry).collect()
}

/// The paths at which two values differ.
fn differences(path: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours, theirs) {
        _ if ours == theirs => Vec::new(),
        (Value::Object(own), Value::Object(other)) => {
            let keys = own.keys().chain(other.keys().filter(|key| !own.contains_key(*key)));
            keys.flat_map(|key| differences(&format!("{path}/{key}"), &ours[key], &theirs[key])).collect()
        }
        (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
            own.iter().zip(other).flat_map(|(own, other)| differences(path, own, other)).collect()
        }
        _ => vec![path.into()],
    }
}

fn clear(ns: &Namespace) {
    let hooks = ns.program(tool("helm")).args("get hooks r").run().stdout;
    ns.run("ordered-delete", "--release r", ()).assert_success();
    if !parse_yaml(&hooks).is_empty() {
        ns.command("delete").args("-f - --ignore-not-found").stdin(hooks.as_str()).run();
    }
    ns.kubectl("delete crd,pvc --all");
}

fn pod_templates(objects: &Objects) -> Value {
    objects
        .iter()
        .filter(|(_, object)| object.text("apiVersion") == "apps/v1")
        .map(|(name, object)| (name, object.at("spec.template").clone()))
        .collect()
}

/// What is wrong with our handling of a chart, and whether it renders differently each time. `None` if Helm fails.
fn compare(ns: &Namespace, chart: &str) -> Option<(Vec<String>, bool)> {
    // Where a chart's Job would make its webhook's certificate, the simulated node runs nothing.
    ns.create(secret(&format!("r-{}-admission", chart.rsplit('/').next().unwrap())));
    let helm = |command: &str| ns.program(tool("helm")).args(format!("{command} r {chart}")).run();
    if helm("install --timeout 30s").code != 0 {
        clear(ns);
        return None;
    }
    let rendered =
        || serde_json::from_str::<Value>(&helm("upgrade --dry-run=server -o json").stdout).unwrap()["manifest"].take();
    let is_unsteady = rendered().as_str().map(parse_yaml) != Some(parse_yaml(&ns.helm("get manifest r")));
    let random =
        || Value::from_iter(parse_yaml(&helm("template").stdout).into_iter().map(|object| (object.target(), object)));
    let random = differences("", &random(), &random());
    let (theirs, flags) = (objects(ns), format!("--chart {chart} --release r --wait=false"));
    let mut faults = Vec::new();
    if !is_unsteady {
        faults.extend(writes_of(ns, &flags).1.into_iter().map(|path| format!("the pick-up writes {path}")));
    }
    clear(ns);

    let install = ns.run("ordered-apply", format!("{flags} --preflight always"), ());
    install.assert_success();
    install.stderr.lines().filter(|line| line.starts_with("warning:") && line.contains("Pod")).for_each(announce);
    let ours = objects(ns);
    let is_random = |path: &str| random.iter().any(|random| random.rsplit('/').next() == path.rsplit('/').next());
    faults.extend(differences("", &json!(ours), &json!(theirs)).into_iter().filter(|path| !is_random(path)));
    if !is_unsteady {
        faults.extend(writes_of(ns, &flags).1.into_iter().map(|path| format!("the second run writes {path}")));
    }
    helm("upgrade").assert_success();
    if !is_unsteady {
        faults.extend(differences("helm upgrade restarts ", &pod_templates(&objects(ns)), &pod_templates(&ours)));
    }
    clear(ns);
    Some((faults, is_unsteady))
}

#[test]
fn every_public_chart_that_helm_installs_gives_the_same_objects() {
    let Ok(directory) = std::env::var(VARIABLE) else {
        return announce(&format!("skipped the public charts: {VARIABLE} is not set"));
    };
    let cluster = Cluster::start(plugin_directory());
    let mut charts = Vec::from_iter(std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()));
    charts.retain(|chart| chart.join("Chart.yaml").exists());
    charts.sort();
    let (mut compared, mut unsteady, mut faults) = (0, 0, Vec::new());
    for chart in charts.iter().map(|chart| chart.to_str().unwrap()) {
        let Some((found, is_unsteady)) = compare(&cluster.namespace(), chart) else {
            announce(&format!("{chart}: Helm does not install it"));
            continue;
        };
        announce(&format!(
            "{chart}: {} faults{}",
            found.len(),
            if is_unsteady { "; it renders differently each time" } else { "" }
        ));
        (compared, unsteady) = (compared + 1, unsteady + usize::from(is_unsteady));
        faults.extend(found.into_iter().map(|fault| format!("{chart}: {fault}")));
    }
    announce(&format!("{compared} of {} charts compared; {unsteady} render differently each time", charts.len()));
    assert!(compared > 0 && faults.is_empty(), "{faults:#?}");
}
