//! A write is skipped only where it would change nothing.

use fastrand::Rng;

use super::*;

/// Many kinds, with values that the server drops, defaults or respells.
fn assortment(ns: &Namespace) -> Vec<Value> {
    let resources = json!({"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {"cpu": "1000m"}});
    let from_field =
        json!([{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, {"name": "E", "value": ""}]);
    let open_port = json!([{"ports": [{"port": 80}]}]);
    let volumes = json!([{"name": "tmp", "emptyDir": {"sizeLimit": "1024Mi"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]);
    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "0.5"}}});
    let scaling = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "other"}, "maxReplicas": 2, "metrics": [metric]});
    vec![
        namespace(ns.name()),
        config_map("a"),
        secret("login"),
        service_account("robot"),
        role("reader", &[rule("get", "pods")]),
        role_binding("reader", "reader", "robot"),
        service("web").set("spec.type", "NodePort"),
        idle_deployment("web").container("resources", resources).container("env", from_field),
        idle_deployment("generated")
            .container("resources", json!({}))
            .set("spec.strategy", json!({}))
            .set("status", json!({})),
        idle_deployment("mounts")
            .mount("secret", "login")
            .set_in_pod("spec.volumes.1", json!({"name": "tmp", "emptyDir": {}})),
        stateful_set_with_claim("db").set("spec.replicas", 0),
        daemon_set("agent").set_in_pod("spec.hostNetwork", false),
        job("once"),
        cron_job("yearly"),
        pod("solo"),
        idle_deployment("blanks")
            .container("imagePullPolicy", "")
            .set_in_pod("spec.tolerations", json!([{"key": "", "operator": "Exists", "value": "", "effect": ""}]))
            .set_in_pod("spec.volumes", volumes),
        object("v1", "LimitRange", "limits").push("spec.limits", json!({"type": "Container", "max": {"cpu": "8000m"}})),
        object("autoscaling/v2", "HorizontalPodAutoscaler", "other").set("spec", scaling),
        plain_crd(ns, "Memo").set("spec.versions.0.deprecated", false).set(
            "spec.versions.0.schema.openAPIV3Schema.properties.spec",
            json!({"type": "object", "description": "", "nullable": false, "required": [], "properties": {"n": {"type": "number", "minimum": 1.0}}}),
        ),
        claim("data"),
        resource_quota("cap", json!({"pods": 100})),
        object("networking.k8s.io/v1", "NetworkPolicy", "web")
            .set("spec", json!({"podSelector": {}, "ingress": open_port})),
        ns.validating_webhook("gate", &ns.group(), "nothing"),
        plain_crd(ns, "Note"),
        ns.custom("Note", "a").set("spec.list", json!([1, {"a": []}])),
    ]
}

#[test]
fn taking_over_from_kubectl_changes_nothing_and_is_done_once() {
    let ns = cluster().namespace();
    let manifests = assortment(&ns);
    // kubectl needs a second try for the custom resource.
    eventually(|| ns.run("apply", "", &manifests).code == 0);
    let proxy = ns.recording_proxy();

    assert_eq!(ns.run(APPLY, "--dry-run", &manifests).assert_success().count("unchanged"), manifests.len());
    assert_eq!(apply(&ns, &manifests).count("unchanged"), manifests.len());

    ns.command(APPLY).manifests(&manifests).kubeconfig(proxy.kubeconfig()).run().assert_success();
    assert_no_writes(&proxy);
}

#[test]
fn a_second_apply_makes_no_write_requests() {
    let ns = cluster().absent_namespace();
    let manifests = assortment(&ns);
    apply(&ns, &manifests);
    let proxy = ns.recording_proxy();

    let run = ns.command(APPLY).manifests(&manifests).kubeconfig(proxy.kubeconfig()).run();

    assert_eq!(run.assert_success().count("unchanged"), manifests.len());
    assert_no_writes(&proxy);
}

/// A kind of object, and for each of its fields the values that it may take. Null leaves the field out.
struct Subject {
    base: Value,
    fields: Vec<(&'static str, Value)>,
}

fn subjects(ns: &Namespace) -> Vec<Subject> {
    let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "$(A)"}));
    let (http, dns) = (json!({"name": "http", "port": 80}), json!({"name": "dns", "port": 80, "protocol": "UDP"}));
    let labels = || ("metadata.labels", json!([null, {"a": "1"}, {"a": "2"}, {"a": "1", "b": ""}]));
    let workload = vec![
        labels(),
        ("spec.minReadySeconds", json!([null, 0, 5])),
        ("spec.revisionHistoryLimit", json!([null, 0, 10])),
        (
            "spec.template.spec.containers.0.env",
            json!([null, [], [a], [a, b], [b, a], [{"name": "A"}], [{"name": "A", "value": ""}]]),
        ),
        ("spec.template.spec.containers.0.args", json!([null, [], ["x"], ["x", "y"], ["y", "x"]])),
        (
            "spec.template.spec.containers.0.resources",
            json!([null, {}, {"limits": {"cpu": 1}}, {"limits": {"cpu": "1000m"}}, {"limits": {"cpu": "1m"}}]),
        ),
        ("spec.template.spec.containers.0.securityContext", json!([null, {}, {"privileged": false}, {"runAsUser": 0}])),
        ("spec.template.spec.automountServiceAccountToken", json!([null, false, true])),
        ("spec.template.spec.nodeSelector", json!([null, {}, {"a": "1"}, {"a": "1", "b": "2"}])),
        (
            "spec.template.spec.tolerations",
            json!([null, [{"operator": "Exists"}], [{"operator": "Exists", "key": "a"}]]),
        ),
    ];
    let network = vec![(
        "spec.ports",
        json!([[http], [http, dns], [dns, http], [{"name": "http", "port": 80, "targetPort": 81}]]),
    )];
    let open = json!([null, [], [{}], [{"ports": [{"port": 80}]}], [{"ports": [{"port": 80, "protocol": "UDP"}]}]]);
    let custom = json!([null, 0, false, "", [], {}, [1, 2], [2, 1], {"a": 1}, {"a": 1, "b": {}}, "1000m", "1"]);
    let subject = |base: Value, fields: Vec<(&'static str, Value)>| Subject { base, fields };
    vec![
        subject(idle_deployment("a"), workload.clone()),
        subject(idle_deployment("b"), workload),
        subject(service("a").set("spec.clusterIP", "None"), network),
        subject(config_map("a"), vec![labels(), ("data.extra", json!([null, "", "1", "2"]))]),
        subject(secret("a"), vec![("stringData.key", json!(["one", "two", "three"]))]),
        subject(
            object("networking.k8s.io/v1", "NetworkPolicy", "a").set("spec.podSelector", json!({})),
            vec![("spec.ingress", open)],
        ),
        subject(ns.custom("Note", "a"), vec![labels(), ("spec.anything", custom)]),
    ]
}

impl Subject {
    fn pick(&self, random: &mut Rng) -> (&'static str, Value) {
        let (path, values) = random.choice(&self.fields).unwrap();
        (path, random.choice(values.as_array().unwrap()).unwrap().clone())
    }

    fn mutated(&self, manifest: Value, random: &mut Rng) -> Value {
        match self.pick(random) {
            (path, Value::Null) => manifest.set(path, 0).unset(path),
            (path, value) => manifest.set(path, value),
        }
    }
}

fn content(live: &Value) -> Value {
    json!([live["spec"], live["data"], live["metadata"]["labels"]])
}

/// Twin objects get the same history of manifests and manual edits: one from us, one from a forced server-side apply.
#[test]
fn skipping_writes_gives_what_a_real_apply_gives() {
    for seed in seeds(2) {
        let (ours, theirs) = (cluster().namespace(), cluster().namespace());
        apply(&ours, plain_crd(&ours, "Note"));
        let (subjects, proxy, mut random) = (subjects(&ours), ours.recording_proxy(), Rng::with_seed(seed));
        let mut manifests: Vec<Value> = subjects.iter().map(|subject| subject.base.clone()).collect();
        let steps = 25;
        for step in 0..steps {
            for (subject, manifest) in subjects.iter().zip(&mut manifests).filter(|_| step > 0) {
                match random.u8(..4) {
                    0 => {}
                    1 => {
                        // A dropped port that a manual edit shares goes with us, and stays with a plain apply.
                        let edit = subject.mutated(manifest.clone(), &mut random);
                        let edit = if edit["kind"] == "Service" { edit.unset("spec.ports") } else { edit };
                        ours.patch(&edit, edit.clone());
                        theirs.patch(&edit, edit.clone());
                    }
                    _ => *manifest = subject.mutated(manifest.clone(), &mut random),
                }
            }
            let before: Vec<Option<Value>> =
                manifests.iter().map(|it| ours.find(it).map(|live| content(&live))).collect();

            let run =
                ours.command(APPLY).args("--wait=false").manifests(&manifests).kubeconfig(proxy.kubeconfig()).run();

            for (manifest, before) in manifests.iter().zip(before) {
                let (actual, expected) =
                    (content(&ours.get(manifest)), content(&theirs.apply_as("kubectl", manifest.clone())));
                assert_eq!(actual, expected, "seed {seed}, step {step}: {manifest}");
                let result =
                    before.map_or("created", |before| if before == actual { "unchanged" } else { "configured" });
                run.assert_success().assert_result(manifest, result);
            }
        }
        assert!(proxy.count(Request::is_write) < steps * subjects.len(), "no write was skipped");
    }
}
