//! After any history of manifests and manual edits, an object is what a fresh creation would be.

use fastrand::Rng;

use super::*;

/// A field, and the values that it may take. Null leaves it out. Any two either set the same fields or clash.
type Slot = (String, Value);

fn pod_slots(pod: &str) -> Vec<Slot> {
    let variable = |source: Value| json!([source.set("name", "WHERE")]);
    let from = |source: &str, value: Value| variable(json!({"valueFrom": {source: value}}));
    let volume = |kind: &str, value: Value| json!([{"name": "data", kind: value}]);
    let port = |number: u16, protocol: &str| json!([{"name": "web", "containerPort": number, "protocol": protocol}]);
    let in_container = [
        (
            "env",
            json!([
                null,
                variable(json!({"value": "here"})),
                from("fieldRef", json!({"fieldPath": "spec.nodeName"})),
                from("secretKeyRef", json!({"name": "a", "key": "b"})),
            ]),
        ),
        (
            "readinessProbe",
            json!([null, {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}}]),
        ),
        ("lifecycle", json!([null, {"preStop": {"exec": {"command": ["a"]}}}, {"preStop": {"httpGet": {"port": 1}}}])),
        ("ports", json!([null, port(80, "TCP"), port(81, "TCP"), port(80, "UDP")])),
        ("args", json!([null, ["a"], ["b", "a"]])),
        ("resources", json!([null, {"limits": {"cpu": "1000m"}}, {"limits": {"cpu": 2}}])),
    ];
    let in_pod = [
        (
            "volumes",
            json!([
                null,
                volume("emptyDir", json!({})),
                volume("configMap", json!({"name": "a"})),
                volume("hostPath", json!({"path": "/a"})),
            ]),
        ),
        ("serviceAccountName", json!([null, "a", "b"])),
        ("nodeSelector", json!([null, {"a": "1"}, {"b": "2"}])),
        ("tolerations", json!([null, [{"operator": "Exists"}], [{"key": "a", "value": "b"}]])),
        ("terminationGracePeriodSeconds", json!([null, 0, 5])),
    ];
    let in_container = in_container.map(|(name, values)| (format!("{pod}.containers.0.{name}"), values));
    in_container.into_iter().chain(in_pod.map(|(name, values)| (format!("{pod}.{name}"), values))).collect()
}

fn slots(kind: &str) -> Vec<Slot> {
    let rolling = |settings: Value| json!({"type": "RollingUpdate", "rollingUpdate": settings});
    let with_pod = |name: &str, values: Value| [pod_slots("spec.template.spec"), vec![(name.into(), values)]].concat();
    let port = |number: u16, target: Value| json!([{"name": "web", "port": number, "targetPort": target}]);
    match kind {
        "Deployment" => with_pod(
            "spec.strategy",
            json!([null, {"type": "Recreate"}, rolling(json!({"maxSurge": 1, "maxUnavailable": 0}))]),
        ),
        "StatefulSet" => {
            with_pod("spec.updateStrategy", json!([null, {"type": "OnDelete"}, rolling(json!({"partition": 1}))]))
        }
        "CronJob" => pod_slots("spec.jobTemplate.spec.template.spec"),
        _ => vec![
            ("spec.ports".into(), json!([port(80, json!(80)), port(80, json!("web")), port(81, json!(80))])),
            ("spec.type".into(), json!([null, "ClusterIP", "NodePort", "LoadBalancer"])),
            ("spec.sessionAffinity".into(), json!([null, "None", "ClientIP"])),
            ("spec.selector".into(), json!([null, {"a": "1"}, {"b": "2"}])),
        ],
    }
}

fn with(manifest: Value, path: &str, value: &Value) -> Value {
    if value.is_null() { manifest.set(path, 0).unset(path) } else { manifest.set(path, value.clone()) }
}

struct Subject {
    manifest: Value,
    slots: Vec<Slot>,
    /// By path, what the last manual edit stored.
    edits: Vec<(String, Value)>,
}

impl Subject {
    fn new(base: Value) -> Self {
        let slots = slots(base.text("kind"));
        let manifest = slots.iter().fold(base, |manifest, (path, values)| with(manifest, path, &values[0]));
        Self { manifest, slots, edits: Vec::new() }
    }

    fn change(&mut self, ns: &Namespace, random: &mut Rng) -> String {
        let (path, values) = random.choice(&self.slots).unwrap();
        let value = random.choice(values.as_array().unwrap()).unwrap();
        if random.u8(..3) > 0 {
            self.manifest = with(self.manifest.take(), path, value);
            return format!("the manifest has {path} = {value}");
        }
        if overwrite(ns, "kubectl-edit", &self.manifest, path, value) {
            self.edits.retain(|(edited, _)| edited != path);
            self.edits.push((path.clone(), json!({"spec": settled_spec(&ns.get(&self.manifest))}).at(path).clone()));
        }
        format!("edited {path} = {value}")
    }

    /// A manual edit of a field that the manifest leaves out may stay.
    fn with_edits_that_stayed(&self, live: &Value) -> Value {
        let stayed =
            self.edits.iter().filter(|(path, value)| self.manifest.at(path).is_null() && live.at(path) == value);
        stayed.fold(self.manifest.clone(), |manifest, (path, value)| with(manifest, path, value))
    }
}

fn check_histories(bases: &[Value], seed: u64, steps: usize) {
    let (ns, twin, mut random) = (cluster().namespace(), cluster().namespace(), Rng::with_seed(seed));
    let mut subjects: Vec<Subject> = bases.iter().cloned().map(Subject::new).collect();
    let mut histories = vec![Vec::new(); subjects.len()];
    let manifests = |subjects: &[Subject]| subjects.iter().map(|it| it.manifest.clone()).collect::<Vec<_>>();
    ns.run(
        [APPLY, "apply", "create"][seed as usize % 3],
        if seed.is_multiple_of(3) { "--wait=false" } else { "" },
        manifests(&subjects),
    )
    .assert_success();
    for step in 0..steps {
        for (subject, history) in subjects.iter_mut().zip(&mut histories) {
            history.extend((0..random.u8(..4)).map(|_| subject.change(&ns, &mut random)));
            history.push("applied".into());
        }
        let set = if step >= steps / 2 { in_set(&ns, "") } else { TIMEOUT.into() };
        let preview = ns.run(APPLY, format!("--dry-run {set}").as_str(), manifests(&subjects));
        let run = ns.run(APPLY, format!("--wait=false {set}").as_str(), manifests(&subjects));

        for (subject, history) in subjects.iter().zip(&histories) {
            let (manifest, live) = (&subject.manifest, json!({"spec": settled_spec(&ns.get(&subject.manifest))}));
            let context = format!("seed {seed}, step {step}, {}:\n{}", manifest.target(), history.join("\n"));
            let (actual, fresh) = (&live["spec"], fresh_spec(&twin, &subject.with_edits_that_stayed(&live)));
            assert!(*actual == fresh, "{context}\nit is {actual}\nand not {fresh}");
            assert_eq!(preview.result(manifest), run.result(manifest), "{context}");
        }
        preview.assert_success();
        run.assert_success();
    }
}

#[test]
fn any_history_ends_as_a_fresh_creation_would() {
    let mut bases = vec![
        idle_deployment("a"),
        idle_deployment("b"),
        stateful_set_with_claim("c").set("spec.replicas", 0),
        cron_job("d"),
        service("e"),
        service("f"),
    ];
    // A clash shows only in the server's refusal, and older servers do not validate a StatefulSet's Pod template.
    bases.retain(|base| base["kind"] != "StatefulSet" || cluster().minor_version() >= 34);
    seeds(3).for_each(|seed| check_histories(&bases, seed, 12));
}

#[test]
#[ignore = "needs LIFECYCLE_TEST_DATA"]
fn any_history_of_real_manifests_ends_as_a_fresh_creation_would() {
    let bases = real::read_all(real_manifests("online-boutique").as_ref()).into_iter();
    let bases: Vec<Value> = bases
        .filter_map(|base| match base.text("kind") {
            // Its volumes are about to come and go.
            "Deployment" => {
                Some(with(base, "spec.template.spec.containers.0.volumeMounts", &Value::Null).set("spec.replicas", 0))
            }
            "Service" => Some(base),
            _ => None,
        })
        .collect();
    seeds(1).for_each(|seed| check_histories(&bases, seed, 8));
}
