//! Images that cannot be pulled.

use serde_json::Value;

use super::{SLOW_WORK, between, created, describe, kubelet};
use crate::diagnose::explanation::Cause;
use crate::diagnose::facts::{Facts, last_seen};
use crate::diagnose::objects::failed_pull;
use crate::model::json::Json;
use crate::model::reason::Reason;
use crate::model::workload::container_statuses;

/// `complaint` is the message of the container's waiting state.
pub(super) fn failed(image: &str, complaint: &str, pod: &Value, facts: &Facts) -> Cause {
    let (namespace, warnings) = (pod.namespace(), facts.warnings(pod.namespace()));
    // Before Kubernetes 1.32, a back-off does not say what went wrong.
    let stated = match complaint.strip_prefix("Back-off pulling image \"") {
        Some(rest) => rest.split_once("\": ").map(|(_, error)| error.trim_start_matches("ErrImagePull: ")),
        None => Some(complaint).filter(|error| !error.is_empty()),
    };
    let is_meant = |event: &Value| failed_pull(event).is_some_and(|(pulled, _)| pulled == image);
    let own = stated.or_else(|| Some(failed_pull(facts.warning(pod, is_meant)?)?.1)).map(str::to_owned);
    let error = own.or_else(|| {
        facts.words.once(format!("latest pull {namespace} {image}"), || {
            let latest = warnings.indexed().failed_pulls(image).max_by_key(|event| last_seen(event))?;
            Some(failed_pull(latest)?.1.into())
        })
    });
    let passes = error.as_deref().is_some_and(kubelet::passes);
    // From the first such warning about the image, whichever Pod's it is, so that the words stay the same.
    let first = facts.words.once(format!("first pull {namespace} {image} {passes}"), || {
        let errors = warnings.indexed().failed_pulls(image).filter_map(|event| Some((event, failed_pull(event)?.1)));
        let alike = errors.filter(|(_, error)| kubelet::passes(error) == passes);
        alike.min_by_key(|(event, _)| (created(event), event.name())).map(|(_, error)| error.into())
    });
    let is_known = error.is_some() || warnings.known().is_some() || warnings.is_hidden();
    // The runtime's layers each repeat the image's name before the gist.
    let gist = first.or(error).and_then(|error| Some(format!(": {}", error.rsplit("\": ").next()?)));
    let outlook = if passes { "; the kubelet will try again" } else { "" };
    let message = format!("the image {image} cannot be pulled{}{outlook}", gist.unwrap_or_default());
    Cause::new(Reason::ImagePullBackOff, message, describe("pod", pod))
        .hopeless_if(is_known && !passes)
        .tried_at(facts.warning(pod, is_meant).and_then(last_seen).max(created(pod)))
}

/// A pull that the kubelet has begun and not finished.
pub(super) fn slow(pod: &Value, facts: &Facts) -> Option<Cause> {
    let is_creating =
        |status: &Value| matches!(status.text("state.waiting.reason"), "ContainerCreating" | "PodInitializing");
    if !container_statuses(pod).any(is_creating) || !facts.has_lasted(created(pod), SLOW_WORK) {
        return None;
    }
    let about = |fields: &'static str| {
        let events = facts.events(pod.namespace(), fields).indexed().about("Pod", pod.name());
        events.filter(|event| event.text("involvedObject.uid") == pod.uid())
    };
    let image = |event: &'_ Value| between(event.text("message"), "\"", "\"").map(str::to_owned);
    let pulled = Vec::from_iter(about("reason=Pulled").filter_map(image));
    let pulling = about("reason=Pulling").filter_map(image).find(|image| !pulled.contains(image))?;
    Some(Cause::new(
        Reason::ContainerCreating,
        format!("the image {pulling} is still being pulled"),
        describe("pod", pod),
    ))
}
