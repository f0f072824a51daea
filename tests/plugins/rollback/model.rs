//! Random sequences of good and bad deploys with and without a chart, undos, rollbacks, edits by hand, Helm's own
//! commands, kills and rival runs. After each step nothing precious has gone, exit 0 means what was asked, a run did no
//! more than its diff said, and the history is true.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::stages::chart;

const STEPS: usize = 10;
const THREADS: u64 = 4;
const PLAIN: [&str; 4] = ["a", "b", "c", "d"];
const PRECIOUS: [&str; 3] = ["ConfigMap/kept", "PersistentVolumeClaim/data", CHART_CLAIM];
const CHART_CLAIM: &str = "PersistentVolumeClaim/chart-data";
const HOOK: &str = "ConfigMap/hook";

/// By kind and name, the one value of each object that the deploys vary.
type State = BTreeMap<String, String>;

fn key(object: &Value) -> String {
    format!("{}/{}", object.text("kind"), object.name())
}

fn state_of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> State {
    let value =
        |object: &Value| [object.text("data.key"), object.text("spec.template.spec.containers.0.image")].concat();
    objects.into_iter().filter(|object| object["kind"] != "Job").map(|object| (key(object), value(object))).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    Unparsable,
    Refused,
    CrashingPod,
    FailingHook,
}

fn random_templates(rng: &mut Rng) -> Vec<Value> {
    let map = |name: &str, rng: &mut Rng| config_map(name).set("data.key", rng.u8(..3).to_string());
    let optional =
        [map("chart-a", rng), deployment("chart-web").image(&format!("web:{}", rng.u8(..2))), claim("chart-data")];
    [map("chart-base", rng)].into_iter().chain(optional.into_iter().filter(|_| rng.bool())).collect()
}

#[derive(Clone)]
struct Deploy {
    manifests: Vec<Value>,
    /// Those of the release `shop`, if the deploy has it.
    templates: Vec<Value>,
    flaw: Flaw,
    prunes: bool,
    selects: bool,
    has_stages: bool,
    undoes: bool,
}

impl Deploy {
    fn random(rng: &mut Rng, flaw: Flaw) -> Self {
        let mut manifests = vec![config_map("base").label("part", "x")];
        for (name, part) in PLAIN.into_iter().zip(["x", "y", "x", "y"]) {
            let map = config_map(name).set("data.key", rng.u8(..3).to_string()).label("part", part);
            manifests.extend((rng.u8(..4) > 0).then_some(map));
        }
        let optional = [
            config_map("kept").annotation("helm.sh/resource-policy", "keep"),
            claim("data"),
            config_map("hook")
                .set("data.key", rng.u8(..2).to_string())
                .annotation("helm.sh/hook", "pre-install,pre-upgrade"),
            job("down").annotation("helm.sh/hook", "pre-rollback"),
        ];
        manifests.extend(optional.into_iter().filter(|_| rng.u8(..3) == 0));
        let selects = rng.u8(..5) == 0;
        let mut templates = if !selects && rng.bool() { random_templates(rng) } else { Vec::new() };
        let is_chart_flawed = flaw != Flaw::None && !templates.is_empty() && rng.bool();
        let (flawed, web) = if is_chart_flawed { (&mut templates, "chart-web") } else { (&mut manifests, "web") };
        let web = deployment(web).image(&format!("web:{}", rng.u8(..2))).label("part", "x");
        let last = |object: Value| object.label("part", "x");
        flawed.retain(|object| object.name() != web.name());
        match flaw {
            Flaw::Refused => flawed.push(last(config_map("invalid").set("data.bad key", ""))),
            Flaw::CrashingPod => flawed.push(crashing(web)),
            Flaw::FailingHook => flawed
                .push(last(job("check").fate(Fate::Crash(1)).annotation("helm.sh/hook", "post-install,post-upgrade"))),
            _ => flawed.extend(rng.bool().then_some(web)),
        }
        Self {
            manifests,
            templates,
            flaw,
            prunes: rng.u8(..3) > 0,
            selects,
            has_stages: rng.u8(..4) == 0,
            undoes: rng.bool(),
        }
    }

    /// The objects that it is to leave in the cluster.
    fn asked(&self) -> State {
        let selected =
            self.manifests.iter().filter(|object| !self.selects || object.text("metadata.labels.part") == "x");
        state_of(selected.chain(&self.templates))
    }

    fn flags(&self, ns: &Namespace, name: &str) -> String {
        let (first, second) = self.manifests.split_at(self.manifests.len().div_ceil(2));
        let input = if self.flaw == Flaw::Unparsable {
            format!("-f {}", ns.file(&format!("{name}.yaml"), "kind: [ConfigMap"))
        } else if !self.templates.is_empty() {
            let release = chart(ns, name, &self.templates[..]).set("helm.release", "shop").set("name", "chart");
            let files =
                json!({"name": "one", "files": [ns.manifest_file(&format!("{name}-1.yaml"), &self.manifests[..])]});
            let stages = if self.has_stages { [release, files] } else { [files, release] };
            format!("--stages {}", ns.file(&format!("{name}.yaml"), json!({"stages": stages}).to_string()))
        } else if self.has_stages && second.iter().any(|object| object.name() != "down") {
            let [first, second] = [("1", first), ("2", second)]
                .map(|(part, objects)| ns.manifest_file(&format!("{name}-{part}.yaml"), objects));
            let stages = format!("stages: [{{name: one, files: [{first}]}}, {{name: two, files: [{second}]}}]");
            format!("--stages {}", ns.file(&format!("{name}.yaml"), stages))
        } else {
            format!("-f {}", ns.manifest_file(&format!("{name}.yaml"), &self.manifests[..]))
        };
        let switches = [(self.prunes, "--prune"), (self.selects, "-l part=x"), (self.undoes, "--rollback-on-failure")];
        let switches = Vec::from_iter(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| *flag)).join(" ");
        set(ns, &format!("{input} {switches} --yes --fail-fast --message {name}"))
    }
}

struct World {
    ns: Namespace,
    rng: Rng,
    /// The UID that each precious object was first seen with.
    precious: BTreeMap<String, String>,
    /// Whether a member may be otherwise than a good run has left it: through a person, a failure or a kill.
    is_disturbed: bool,
}

impl World {
    fn live(&self) -> Vec<Value> {
        let kinds = [
            ("configmaps", "ConfigMap"),
            ("deployments", "Deployment"),
            ("persistentvolumeclaims", "PersistentVolumeClaim"),
        ];
        let all = kinds
            .into_iter()
            .flat_map(|(plural, kind)| self.ns.list(plural).into_iter().map(move |object| object.set("kind", kind)));
        all.filter(|object| !["app", "kube-root-ca.crt"].contains(&object.name()) && !object.is_terminating()).collect()
    }

    fn state(&self) -> State {
        state_of(&self.live())
    }

    fn history(&self) -> Vec<Value> {
        if self.ns.exists(RECORD) { revisions(&self.ns) } else { Vec::new() }
    }

    fn stored(&self, revision: &Value) -> State {
        let flags = set(&self.ns, &format!("-o json --revision {}", revision["revision"]));
        state_of(&self.ns.run("ordered-history", flags, ()).assert_success().json())
    }

    fn assert_nothing_is_lost(&mut self) {
        let uids: BTreeMap<_, _> = self.live().iter().map(|object| (key(object), object.uid().to_owned())).collect();
        for name in PRECIOUS {
            assert!(self.precious.get(name).is_none_or(|uid| uids.get(name) == Some(uid)), "{name} was lost");
            self.precious.extend(uids.get(name).map(|uid| (name.to_owned(), uid.clone())));
        }
    }

    /// The objects that a prune has to remove, of those that are live.
    fn formers(&self, wanted: &State) -> Vec<String> {
        self.state()
            .into_keys()
            .filter(|name| !wanted.contains_key(name) && name != HOOK && !PRECIOUS.contains(&name.as_str()))
            .collect()
    }

    fn assert_is_as_asked(&self, deploy: &Deploy) {
        let (asked, live) = (deploy.asked(), self.state());
        asked.iter().for_each(|(name, value)| assert_eq!(live.get(name), Some(value), "{name}"));
        if deploy.prunes && !deploy.selects {
            assert_eq!(self.formers(&asked), [""; 0]);
        }
        if !deploy.templates.is_empty() {
            assert!(self.ns.helm("status shop").contains("STATUS: deployed"));
            assert_eq!(state_of(&parse_yaml(&self.ns.helm("get manifest shop"))), state_of(&deploy.templates));
            assert!(
                self.formers(&asked).iter().all(|name| !name.contains("/chart-")),
                "the release has kept what it dropped"
            );
        }
        let history = self.history();
        assert_eq!(history.last().unwrap()["outcome"], "ready");
        let stored = self.stored(history.last().unwrap());
        for (name, value) in live.iter().filter(|(name, _)| *name != HOOK && !PRECIOUS.contains(&name.as_str())) {
            let may_differ = self.is_disturbed && !asked.contains_key(name);
            assert!(may_differ || stored.get(name) == Some(value), "the revision is wrong about {name}");
        }
        assert!(
            self.is_disturbed || stored.keys().all(|name| live.contains_key(name)),
            "the revision has what is gone: {stored:?}"
        );
    }

    fn deploy(&mut self, name: &str, flaw: Flaw) {
        let deploy = Deploy::random(&mut self.rng, flaw);
        let flags = deploy.flags(&self.ns, name);
        let (before, earlier) = (self.state(), self.history());
        let diff = self.ns.run("ordered-diff", format!("{flags} -o json"), ()).json().pop().unwrap_or_default();
        let expectation =
            diff["digest"].as_str().filter(|_| self.rng.bool()).map(|digest| format!("--expect-plan {digest}"));

        let run = self.ns.run("ordered-apply", format!("{flags} {}", expectation.unwrap_or_default()), ());

        assert!(!run.stderr.contains("not the expected one"));
        let after = self.state();
        let foretold = BTreeSet::from_iter(
            diff.items("changes").iter().map(|change| format!("{}/{}", change.text("kind"), change.text("name"))),
        );
        for name in before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)) {
            assert!(foretold.contains(name), "{name} changed, and the diff did not say so");
        }
        if flaw == Flaw::None {
            run.assert_success();
            return self.assert_is_as_asked(&deploy);
        }
        self.is_disturbed = true;
        run.assert_exit(if flaw == Flaw::Unparsable { 2 } else { 1 });
        // A chart whose own stage has succeeded has pruned what it dropped.
        let must_stay = |name: &&String| !name.contains("/chart-") || !run.stderr.contains("is at revision");
        assert!(
            before.keys().filter(must_stay).all(|name| after.contains_key(name)),
            "something was pruned after a failure"
        );
        if run.stderr.contains("and rolled back") {
            before.iter().for_each(|(name, value)| assert_eq!(&after[name], value, "{name} is not undone"));
            assert_eq!(self.formers(&before), [""; 0]);
        }
        // `deploy || ordered-rollback`
        if let Some(healthy) =
            earlier.last().filter(|revision| revision["outcome"] == "ready" && revision["restorable"] == true)
        {
            assert_ne!(self.history().last().unwrap()["outcome"], "ready");
            if self.rng.bool() {
                self.roll_back("", &healthy.clone());
            }
        }
    }

    fn roll_back(&mut self, flags: &str, target: &Value) {
        let stored = self.stored(target);
        let run = roll_back(&self.ns, &format!("--yes --fail-fast {flags}"));

        run.assert_success();
        let live = self.state();
        stored.iter().for_each(|(name, value)| assert_eq!(live.get(name), Some(value), "{name}"));
        for name in self.formers(&stored) {
            let line = format!("{} ", name.to_lowercase().replace("deployment/", "deployment.apps/"));
            assert!(
                run.stdout.contains(&format!("{line}kept")) && run.stderr.contains("left over from an earlier run"),
                "{name} has stayed"
            );
        }
    }

    fn roll_back_at_random(&mut self) {
        let restorable = Vec::from_iter(self.history().into_iter().filter(|revision| revision["restorable"] == true));
        if let Some(target) = self.rng.choice(&restorable) {
            self.roll_back(&format!("--to {}", target["revision"]), target);
        }
    }

    fn edit_by_hand(&mut self) {
        let name = PLAIN[self.rng.usize(..PLAIN.len())];
        if self.ns.exists(format!("configmap/{name}").as_str()) {
            let edit = format!("patch configmap {name} -p {{\"data\":{{\"key\":\"by-hand\"}}}}");
            self.ns.kubectl(if self.rng.bool() { edit } else { format!("delete configmap {name}") });
            self.is_disturbed = true;
        }
    }

    /// Helm must be able to go on from whatever we have left, other than a record that a kill has left pending.
    fn use_helm(&mut self, name: &str) {
        let listed = self.ns.helm("list --deployed --failed --short");
        let history = self.ns.program(tool("helm")).args("history shop -o json").run().stdout;
        if listed.trim() != "shop" || history.contains("pending") || history.contains("uninstall") {
            return;
        }
        let revisions: Vec<Value> = serde_json::from_str(&history).unwrap();
        let good = revisions.iter().filter(|revision| revision["status"] != "failed");
        let target = self.rng.choice(Vec::from_iter(good.map(|revision| revision["revision"].to_string())));
        match (self.rng.u8(..5), target) {
            (0, _) => drop(self.ns.helm("uninstall shop --no-hooks")),
            (1 | 2, Some(target)) => drop(self.ns.helm(format!("rollback shop {target}"))),
            _ => {
                let templates = random_templates(&mut self.rng);
                chart(&self.ns, name, &templates[..]);
                self.ns.helm(format!("upgrade shop ./{name}"));
                let live = self.state();
                state_of(&templates).iter().for_each(|(name, value)| assert_eq!(live.get(name), Some(value), "{name}"));
            }
        }
        // Helm deletes a claim like any other object.
        self.precious.remove(CHART_CLAIM);
        self.is_disturbed = true;
    }

    /// Kills a run soon after one of its writes.
    fn kill(&mut self, name: &str) {
        let flags = Deploy::random(&mut self.rng, Flaw::None).flags(&self.ns, name);
        self.is_disturbed = true;
        let fatal = self.rng.usize(2..10);
        let proxy = self.ns.recording_proxy();
        let run = self.ns.command("ordered-apply").args(flags).kubeconfig(proxy.kubeconfig()).spawn();
        eventually(|| proxy.count(Request::is_write) >= fatal || !run.is_running());
        if run.is_running() {
            run.signal(Signal::Kill);
        }
        run.finish();
        assert!(self.history().iter().all(|revision| revision["outcome"] != "running"));
    }

    fn race(&mut self, name: &str) {
        let rivals =
            [1, 2].map(|_| Deploy { prunes: true, selects: false, ..Deploy::random(&mut self.rng, Flaw::None) });
        let runs =
            [0, 1].map(|at| self.ns.spawn("ordered-apply", rivals[at].flags(&self.ns, &format!("{name}-{at}")), ()));
        for run in runs {
            run.finish().assert_success();
        }
        let live = self.state();
        let has_won = |deploy: &&Deploy| {
            deploy.asked().iter().all(|(name, value)| live.get(name) == Some(value))
                && self.formers(&deploy.asked()).is_empty()
        };
        self.assert_is_as_asked(rivals.iter().find(has_won).expect("the runs got mixed"));
    }
}

fn play(seed: u64) {
    println!("seed {seed}");
    let mut world =
        World { ns: cluster().namespace(), rng: Rng::with_seed(seed), precious: BTreeMap::new(), is_disturbed: false };
    for step in 0..STEPS {
        let name = format!("step-{step}");
        match world.rng.u8(..19) {
            0 => world.deploy(&name, Flaw::Unparsable),
            1 => world.deploy(&name, Flaw::Refused),
            2 => world.deploy(&name, Flaw::CrashingPod),
            3 => world.deploy(&name, Flaw::FailingHook),
            4..=6 => world.roll_back_at_random(),
            7 => world.edit_by_hand(),
            8 | 9 => world.kill(&name),
            10 => world.race(&name),
            11..=13 => world.use_helm(&name),
            _ => world.deploy(&name, Flaw::None),
        }
        world.assert_nothing_is_lost();
    }
}

#[test]
fn any_sequence_of_runs_keeps_the_promises() {
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || seeds(THREADS).filter(|seed| seed % THREADS == thread).for_each(play));
        }
    });
}
