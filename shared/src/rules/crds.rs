//! Whether a release may write a CRD of its chart's `crds/`. Several releases can bring one CRD, and none owns it.

use semver::Version;
use serde_json::Value;

use super::fields::{self, helm};
use crate::model::json::Json;
use crate::model::marks::{CHART, PART_OF};
use crate::model::object::ObjectId;

/// The chart of a release.
#[derive(Clone, Debug)]
pub struct DeployedChart {
    pub release: ObjectId,
    pub name: String,
    pub version: String,
    /// The files of its `crds/`, as far as they are known.
    pub crd_files: Vec<String>,
}

impl DeployedChart {
    /// The value of the annotation by which a CRD says who last wrote it.
    pub fn signature(&self) -> String {
        format!("{} {} {}/{}", self.name, self.version, self.release.namespace, self.release.name)
    }

    fn signed(crd: &Value) -> Option<Self> {
        let [name, version, release] = Vec::from_iter(crd.annotation(CHART)?.split(' '))[..] else { return None };
        let (namespace, release) = release.split_once('/')?;
        Some(Self {
            release: ObjectId::of_release(namespace, release),
            name: name.into(),
            version: version.into(),
            crd_files: Vec::new(),
        })
    }

    /// Helm also takes `v1.2` for a version.
    fn order(&self) -> Option<Version> {
        let text = self.version.trim_start_matches('v').split('+').next()?;
        let (numbers, rest) = text.split_at(text.find('-').unwrap_or(text.len()));
        format!("{numbers}{}{rest}", ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()))).parse().ok()
    }

    fn is_newer_than(&self, other: &Self) -> bool {
        self.name == other.name && self.order() > other.order()
    }

    fn describe(&self) -> String {
        format!("the Helm release {} has it from {} {}", self.release.name, self.name, self.version)
    }
}

/// Whether applying a chart's manifest would change a live CRD, its signature aside.
pub fn differs(manifest: &Value, live: &Value) -> bool {
    let mut manifest = manifest.clone();
    if let Some(signature) = live.annotation(CHART) {
        manifest["metadata"]["annotations"][CHART] = signature.into();
    }
    if fields::is_applied(&manifest, live, helm::MANAGER) {
        return false;
    }
    let converted = helm::as_applied(live, &[], None);
    let after = fields::predict(&manifest, converted.as_ref().unwrap_or(live), helm::MANAGER);
    !fields::differences(&fields::comparable(live), &after).is_empty()
}

/// Who manages a CRD, if that is not Helm by way of `crds/`. One that the release had as a template is its own.
pub fn other_manager(live: &Value, release: &ObjectId) -> Option<String> {
    let mut managers = fields::managers_of(live, &["spec", "versions"]).map(|entry| entry.text("manager"));
    match helm::release_of(live).filter(|_| !helm::is_of(live, release)) {
        Some((_, name)) => Some(format!("it is a template of the Helm release {name}")),
        None if live.label(PART_OF).is_some() => Some("it is a member of a set".into()),
        None => {
            managers.find(|manager| *manager != helm::MANAGER).map(|manager| format!("it is managed by {manager:?}"))
        }
    }
}

/// Why `own` must leave a CRD that [differs] as it is. Helm signs nothing, so the `deployed` charts speak for it.
pub fn objection(own: &DeployedChart, live: &Value, deployed: &[DeployedChart]) -> Option<String> {
    let signer = DeployedChart::signed(live);
    let is_rival = |other: &&DeployedChart| {
        other.name != own.name || (other.order() == own.order() && other.release != own.release)
    };
    let brings_it = |other: &&DeployedChart| other.crd_files.iter().any(|file| file.contains(live.name()));
    // A release that has brought it itself is as likely as any to have been the first.
    let is_ours_too = deployed.iter().filter(brings_it).any(|other| other.name == own.name);
    let stranger =
        deployed.iter().filter(brings_it).find(|other| other.name != own.name && signer.is_none() && !is_ours_too);
    let newer = signer.iter().chain(deployed).find(|other| other.is_newer_than(own));
    other_manager(live, &own.release)
        .or_else(|| signer.iter().find(is_rival).or(newer).or(stranger).map(DeployedChart::describe))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(manager: &str, signature: &str) -> Value {
        let entry = json!({"manager": manager, "fieldsV1": {"f:spec": {"f:versions": {}}}});
        json!({"metadata": {"name": "things.a.b", "annotations": {CHART: signature}, "managedFields": [entry]}})
    }

    fn chart(signature: &str) -> DeployedChart {
        DeployedChart {
            crd_files: vec!["name: things.a.b".into()],
            ..DeployedChart::signed(&crd("", signature)).unwrap()
        }
    }

    #[test]
    fn only_the_newest_release_of_the_chart_that_brought_it_writes_a_crd() {
        for (manager, signature, deployed, is_written) in [
            ("helm", "", &[][..], true),
            ("helm", "op 1.9.0 a/other", &[], true),
            ("helm", "op 1.10.0-rc.1 a/other", &[], true),
            ("helm", "op 1.10.0 a/own", &[], true),
            ("helm", "op v1.10 a/other", &[], false),
            ("helm", "op 1.11.0 a/own", &[], false),
            ("helm", "stack 0.1.0 a/other", &[], false),
            ("kubectl", "", &[], false),
            ("helm", "", &["op 2.0.0 b/other"], false),
            ("helm", "op 1.0.0 a/other", &["op 2.0.0 a/other"], false),
            ("helm", "", &["stack 0.1.0 b/other"], false),
            ("helm", "", &["stack 9.0.0 b/other", "op 1.0.0 a/own"], true),
        ] {
            let deployed = Vec::from_iter(deployed.iter().map(|signature| chart(signature)));
            let objection = objection(&chart("op 1.10.0 a/own"), &crd(manager, signature), &deployed);
            assert_eq!(objection.is_none(), is_written, "{manager} {signature} {deployed:?}");
        }
    }
}
