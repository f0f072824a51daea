//! Claims that are not bound.

use serde_json::Value;

use super::{SETTLING, SLOW_WORK, created, describe};
use crate::diagnose::explanation::{Cause, Explanation};
use crate::diagnose::facts::Facts;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::workload::storage_class;

/// The explanation of the claims that keep a Pod from being scheduled, if any do.
pub(super) fn of_pod(pod: &Value, facts: &Facts) -> Option<Explanation> {
    let namespace = pod.namespace();
    let claim_name = |volume: &Value| match volume.at("persistentVolumeClaim.claimName").as_str() {
        Some(name) => Some(name.to_owned()),
        None => volume.has("ephemeral").then(|| format!("{}-{}", pod.name(), volume.text("name"))),
    };
    let mut explanations = Vec::new();
    for (volume, name) in pod.items("spec.volumes").iter().filter_map(|volume| Some((volume, claim_name(volume)?))) {
        let claims = facts.list("PersistentVolumeClaim", namespace, "");
        match claims.known().map(|_| claims.indexed().named(&name))? {
            // An ephemeral volume's claim is a controller's to create.
            None if volume.has("ephemeral") => explanations.push(Explanation::UpToControllers),
            None => {
                let message = format!("Pods need the claim {name}, which does not exist in namespace {namespace}");
                explanations
                    .push(Cause::new(Reason::ClaimNotFound, message, format!("kubectl get pvc -n {namespace}")).into());
            }
            Some(claim) if claim.text("status.phase") == "Pending" && !waits_for_scheduler(claim, facts) => {
                explanations.push(explain(claim, facts))
            }
            Some(_) => {}
        }
    }
    (!explanations.is_empty()).then(|| Explanation::best(explanations))
}

fn provisioner(claim: &Value) -> Option<&str> {
    ["volume", "volume.beta"]
        .iter()
        .find_map(|prefix| claim.annotation(&format!("{prefix}.kubernetes.io/storage-provisioner")))
}

/// `None` if classes cannot be read; `Some(None)` if the claim's does not exist.
fn class<'a>(claim: &Value, facts: &'a Facts) -> Option<Option<&'a Value>> {
    let classes = facts.list("StorageClass", "", "");
    classes.known().map(|_| classes.indexed().named(storage_class(claim)))
}

fn waits_for_scheduler(claim: &Value, facts: &Facts) -> bool {
    let is_lazy =
        class(claim, facts).flatten().is_some_and(|class| class.text("volumeBindingMode") == "WaitForFirstConsumer");
    is_lazy && claim.annotation("volume.kubernetes.io/selected-node").is_none()
}

pub(super) fn explain(claim: &Value, facts: &Facts) -> Explanation {
    let (name, next) = (storage_class(claim), "kubectl get storageclasses");
    if claim.has("spec.volumeName") {
        return Explanation::UpToControllers;
    }
    let failure =
        facts.warning(claim, |event| event.text("reason") == "ProvisioningFailed").map(|event| event.text("message"));
    let says_missing = |text: &str| text.starts_with("storageclass") && text.ends_with("not found");
    let is_missing = class(claim, facts).map_or(failure.is_some_and(says_missing), |class| class.is_none());
    let cause = match (failure.filter(|text| !says_missing(text)), provisioner(claim)) {
        _ if name.is_empty() => facts.has_lasted(created(claim), SETTLING).then(|| {
            let message = "a claim has no StorageClass, and no existing volume has been bound to it";
            Cause::new(Reason::NoStorageClass, message, next)
        }),
        _ if is_missing => Some(Cause::new(
            Reason::StorageClassNotFound,
            format!("a claim needs the StorageClass {name}, which does not exist"),
            next,
        )),
        (Some(failure), _) => Some(Cause::new(
            Reason::ProvisioningFailed,
            format!("no volume can be made: {failure}"),
            describe("pvc", claim),
        )),
        (None, Some(provisioner)) => (facts.age(created(claim)) >= SLOW_WORK).then(|| {
            let message = format!(
                "the provisioner {provisioner} has made no volume; it is probably not installed or not running"
            );
            Cause::new(Reason::ProvisionerNotActing, message, describe("pvc", claim))
        }),
        (None, None) => None,
    };
    cause.map_or(Explanation::UpToControllers, Explanation::Found)
}
