//! What is measured: some work on some objects.

use test_cluster::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Apply,
    ApplyAndWait,
    Reapply,
    Delete,
    AwaitGone,
    AwaitReady,
    /// A second release, in which the last object has another image.
    Deploy,
    /// Of ConfigMaps that all differ from the live ones.
    Diff,
    /// Of a set of ConfigMaps that its second revision has all changed.
    Rollback,
    /// A diff that finds no change.
    Review,
    TimeOut,
    Interrupt,
}

impl Work {
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Diff => 1,
            Self::TimeOut => 3,
            Self::Interrupt => 130,
            _ => 0,
        }
    }
}

/// Makes the object with this number. Names begin with the prefix.
pub type Maker = fn(prefix: &str, number: usize) -> Value;

#[derive(Clone)]
pub enum Input {
    Made(Maker, usize),
    /// One Deployment with this many Pods, which crash.
    Crashing(usize),
    /// The manifests in this directory.
    Real(String),
}

pub struct Workload {
    pub label: String,
    pub work: Work,
    pub input: Input,
    /// The label of the smaller case that it is compared with.
    pub grown_from: Option<String>,
}

impl Workload {
    pub fn new(label: impl Into<String>, work: Work, maker: Maker, count: usize) -> Self {
        Self { label: label.into(), work, input: Input::Made(maker, count), grown_from: None }
    }

    pub fn objects(&self, prefix: &str, ns: &Namespace) -> Vec<Value> {
        let (maker, count) = match self.input {
            Input::Made(maker, count) => (maker, count),
            Input::Crashing(pods) => {
                return vec![
                    deployment(prefix).set("spec.replicas", pods).fate(Fate::Crash(1)).in_namespace(ns.name()),
                ];
            }
            Input::Real(_) => return Vec::new(),
        };
        let has_place = |object: &Value| object["kind"] == "Namespace" || object["metadata"]["namespace"].is_string();
        (0..count)
            .map(|number| maker(prefix, number))
            .map(|it| if has_place(&it) { it } else { it.in_namespace(ns.name()) })
            .collect()
    }

    /// Whether a run leaves the cluster as it was, so that one preparation serves all.
    pub fn changes_nothing(&self) -> bool {
        matches!(self.work, Work::Diff | Work::TimeOut | Work::Interrupt) || matches!(self.input, Input::Real(_))
    }
}

pub const GROUP: &str = "bench.example.test";

/// Applications of five objects, each with one Pod.
pub fn mixed(prefix: &str, number: usize) -> Value {
    let name = &format!("{prefix}-{}", number / 5);
    match number % 5 {
        0 => config_map(name),
        1 => secret(name),
        2 => service_account(name),
        3 => service(name),
        _ => deployment(name)
            .set_in_pod("spec.serviceAccountName", name.as_str())
            .mount("configMap", name)
            .env_from("secret", name),
    }
}

pub fn without_pods(prefix: &str, number: usize) -> Value {
    let object = mixed(prefix, number);
    if object["kind"] == "Deployment" { object.set("spec.replicas", 0) } else { object }
}

pub fn unready(prefix: &str, number: usize) -> Value {
    deployment(&format!("{prefix}-{number}")).fate(Fate::ImageMissing)
}

/// Each Service selects each workload. They are headless, as a cluster has only so many addresses, and
/// the workloads are paused, so that the run does not wait for their controller.
pub fn sharing_a_selector(prefix: &str, number: usize) -> Value {
    let name = &format!("{prefix}-{}", number / 2);
    match number % 2 {
        0 => service(name).set("spec.selector", json!({"tier": "all"})).set("spec.clusterIP", "None"),
        _ => deployment(name).set("spec.paused", true).set_in_pod("metadata.labels.tier", "all"),
    }
}

pub fn in_a_change_group(prefix: &str, number: usize) -> Value {
    match number % 2 {
        0 => small(prefix, number).annotation("kapp.k14s.io/change-group", "first"),
        _ => small(prefix, number).annotation("kapp.k14s.io/change-rule", "upsert after upserting first"),
    }
}

pub fn in_waves_of_ten(prefix: &str, number: usize) -> Value {
    small(prefix, number).annotation("argocd.argoproj.io/sync-wave", &(number / 10).to_string())
}

pub fn in_namespaces_of_ten(prefix: &str, number: usize) -> Value {
    let home = &format!("{prefix}-{}", number / 10);
    if number.is_multiple_of(10) { namespace(home) } else { small("settings", number % 10).in_namespace(home) }
}

pub fn large(prefix: &str, number: usize) -> Value {
    small(prefix, number).set("data.key", "x".repeat(250_000))
}

/// Kinds that no controller acts on, so that thousands of them measure the tool and not the control plane.
pub fn inert(prefix: &str, number: usize) -> Value {
    let name = &format!("{prefix}-{}", number / 5);
    match number % 5 {
        0 => config_map(name),
        1 => secret(name),
        2 => service_account(name),
        3 => role(name, &[rule("get", "pods")]),
        _ => role_binding(name, name, name),
    }
}

pub fn small(prefix: &str, number: usize) -> Value {
    config_map(&format!("{prefix}-{number}"))
}

pub fn held(prefix: &str, number: usize) -> Value {
    small(prefix, number).finalizer("example.test/hold")
}

pub fn widget(prefix: &str, number: usize) -> Value {
    custom_resource(GROUP, "Widget", &format!("{prefix}-{number}"))
}

/// The path of the list that holds an object. The kinds above all form their plural with an `s`.
pub fn collection(object: &Value) -> String {
    let (version, namespace) = (object.text("apiVersion"), object.text("metadata.namespace"));
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{version}{scope}/{}s", object.text("kind").to_lowercase())
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object.name())
}
