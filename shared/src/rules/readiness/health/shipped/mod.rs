//! The rules that are built in: one file in `shipped/` for each operator, with its cases in `fixtures/`.

use std::sync::LazyLock;

use super::{Definition, Rule};

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!($name, ".yaml")))),*] };
}

#[rustfmt::skip]
pub(super) const FILES: &[(&str, &str)] = files![
    "argo-cd", "argo-events", "argo-rollouts", "argo-workflows", "cert-manager", "cloudnative-pg", "cluster-api",
    "crossplane", "eck", "external-secrets", "flagger", "flux", "gateway-api", "keda", "knative", "kubevirt", "olm",
    "openshift", "prometheus-operator", "rabbitmq", "rook", "sealed-secrets", "spark", "strimzi", "tekton",
    "volume-snapshots", "zalando-postgres"
];

pub(super) static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let read = |(_, text): &(_, &str)| serde_yaml::from_str::<Vec<Definition>>(text).expect("a test reads every file");
    FILES.iter().flat_map(read).map(Rule::shipped).collect()
});
