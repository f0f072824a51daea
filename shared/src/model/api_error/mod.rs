//! The API server's refusals: what each means, and which are worth another try. Its wording is matched only here.

mod told;

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusDetails};

use crate::model::error::Why;
use crate::model::quantity;
use crate::model::reason::Reason;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

#[derive(Clone, Debug, Default)]
pub struct ApiError {
    /// Zero if no answer came.
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub causes: Vec<Cause>,
    /// The type of the object, if the server says that the error is about a named one.
    pub subject_type: Option<String>,
    pub retry_after: Option<Duration>,
    pub transport: Option<TransportErrorKind>,
    /// An earlier attempt may have been carried out.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportErrorKind {
    /// The request surely never reached the server.
    NotSent,
    /// The server may have processed the request.
    Interrupted,
    /// Trying again will not help: a bad certificate, a failed credential plugin.
    Permanent,
}

/// A field that an apply would change and another manager owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldConflict {
    pub manager: String,
    /// Such as `.spec.ports[port=80,protocol="TCP"].name`.
    pub field: String,
    /// The manager made an update or a patch, not an apply.
    pub by_update: bool,
    pub by_scaling: bool,
}

/// The amounts, by resource, of a refusal over quota.
pub struct QuotaExcess<'a> {
    pub requested: HashMap<&'a str, i128>,
    pub used: HashMap<&'a str, i128>,
    pub limited: HashMap<&'a str, i128>,
}

/// Server errors that come from the manifest, the stored object or a webhook's answer, and so come every time.
const PERMANENT_500: [&str; 20] = [
    "field not declared in schema",
    "failed to create typed patch object",
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "failed to convert new object",
    "failed to convert live object",
    "failed to convert old object",
    "failed to convert to unversioned",
    "failed to decode managed fields",
    "failed to merge config",
    "failed to compare objects",
    "failed to prune fields",
    "an invalid group/version",
    "unable to convert unstructured object",
    "is registered for version",
    "operation does not apply",
    "received invalid webhook response",
    "request is too large",
    "larger than max",
    "denied the request",
];

const IMMUTABLE: [&str; 9] = [
    "is immutable",
    "updates to statefulset spec for fields other than",
    "pod updates may not change",
    "may not change once set",
    "cannot change roleRef",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
    "may not be changed in an update",
];

const IMMUTABLE_TO_A_WEBHOOK: [&str; 6] = [
    "immutable",
    "cannot be changed",
    "can not be changed",
    "can't be changed",
    "may not be changed",
    "may not change",
];

const DENIAL: &str = "denied the request";
const POLICY_DENIAL: &str = "denied request";

const POD_SECURITY: &str = "violates PodSecurity";

/// The first line of a refusal, without the name of the refused object.
pub fn gist(message: &str) -> &str {
    let rest = ["is forbidden: ", "is invalid: "].iter().find_map(|start| message.split_once(start));
    rest.map_or(message, |(_, rest)| rest).lines().next().unwrap_or_default()
}

/// A refusal that lasts only until the controller manager has set up a namespace or a quota.
pub fn awaits_controllers(message: &str) -> bool {
    message.contains("serviceaccount \"default\" not found") || message.contains("status unknown for quota")
}

/// A webhook or an admission policy said no.
pub fn is_denial(message: &str) -> bool {
    message.contains(DENIAL) || message.contains("ValidatingAdmissionPolicy")
}

/// Pod Security, a LimitRange or a quota's demand for limits refuses a Pod, whoever asks and however full the namespace is.
pub fn refuses_every_such_pod(message: &str) -> bool {
    let wordings = [
        POD_SECURITY,
        "usage per Container is",
        "usage per Pod is",
        "max limit to request ratio per",
        ": must specify ",
        ".resources.requests: Invalid value",
    ];
    !is_denial(message) && wordings.iter().any(|words| message.contains(words))
}

impl Cause {
    /// The message without the refused value, which is the user's text and may contain any wording.
    pub fn verdict(&self) -> &str {
        let message = self.message.lines().next().unwrap_or_default();
        if message.starts_with("Invalid value") {
            message.rsplit_once(": ").map_or(message, |(_, verdict)| verdict)
        } else {
            message
        }
    }

    /// A built-in kind lets no update make this change.
    pub fn is_immutable(&self) -> bool {
        self.is_shrinking() || (!self.field.is_empty() && IMMUTABLE.iter().any(|words| self.verdict().contains(words)))
    }

    /// A claim asks for less storage than it has.
    pub fn is_shrinking(&self) -> bool {
        self.field == "spec.resources.requests.storage" && self.verdict().contains("can not be less than")
    }

    /// Whether it is the refusal of a CRD's validation rule that has this message.
    pub fn quotes(&self, rule_message: &str) -> bool {
        self.message.contains(rule_message.trim())
    }
}

impl ApiError {
    pub fn from_answer(code: u16, body: &[u8]) -> Self {
        let Some(status) = serde_json::from_slice::<Status>(body).ok().filter(|status| status.status.is_some()) else {
            let text = String::from_utf8_lossy(body);
            let message = format!("the server answered {code}: {}", text.trim().lines().next().unwrap_or_default());
            return Self { code, reason: "UnexpectedAnswer".into(), message, ..Self::default() };
        };
        let StatusDetails { causes, kind, name, retry_after_seconds, .. } = status.details.unwrap_or_default();
        let causes = causes.into_iter().flatten().map(|cause| Cause {
            reason: cause.reason.unwrap_or_default(),
            field: cause.field.unwrap_or_default(),
            message: cause.message.unwrap_or_default(),
        });
        Self {
            code: status.code.and_then(|code| u16::try_from(code).ok()).unwrap_or(code),
            reason: status.reason.unwrap_or_default(),
            message: status.message.unwrap_or_default(),
            causes: causes.collect(),
            subject_type: name.map(|_| kind.unwrap_or_default()),
            retry_after: retry_after_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())),
            transport: None,
            repeated: false,
        }
    }

    pub fn unexpected(message: impl Into<String>) -> Self {
        Self { reason: "UnexpectedAnswer".into(), message: message.into(), ..Self::default() }
    }

    /// The body was not the API server's account of an error.
    pub fn is_from_a_gateway(&self) -> bool {
        self.code != 0 && self.reason == "UnexpectedAnswer"
    }

    fn says(&self, words: &str) -> bool {
        self.message.contains(words)
    }

    /// The API server itself says that the named object is not there. A proxy's 404, or an unknown path's, does not.
    pub fn is_absent(&self) -> bool {
        self.code == 404 && self.reason == "NotFound" && self.subject_type.is_some() && self.says("not found")
    }

    /// The message without the name of the refused object.
    pub fn gist(&self) -> &str {
        gist(&self.message)
    }

    pub fn violates_pod_security(&self) -> bool {
        self.says(POD_SECURITY)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_already_there(&self) -> bool {
        self.code == 409 && self.reason == "AlreadyExists"
    }

    pub fn is_webhook_down(&self) -> bool {
        self.code >= 500 && (self.says("failed calling webhook") || self.says("conversion webhook"))
    }

    /// See [`is_denial`].
    pub fn is_denial(&self) -> bool {
        is_denial(&self.message)
    }

    /// The server's own validation, or a CRD's, refused the object.
    pub fn is_invalid(&self) -> bool {
        self.code == 422 && !self.is_denial()
    }

    /// The object changed, or came into being, after we read it.
    pub fn is_outdated(&self) -> bool {
        self.code == 409 && !self.is_denial()
    }

    /// RBAC refused, as against admission.
    pub fn lacks_permission(&self) -> bool {
        self.is_forbidden() && self.says(" cannot ")
    }

    /// The first read of a custom kind starts the server's cache of it, and is told to come back.
    pub fn is_filling_cache(&self) -> bool {
        self.code == 429 && self.says("initializing")
    }

    /// A role may grant only what its author holds.
    pub fn escalates_rights(&self) -> bool {
        self.is_forbidden() && self.says("attempting to grant RBAC permissions")
    }

    /// The manifest does not fit its kind's schema: a misspelt field, a value of the wrong type.
    pub fn is_malformed(&self) -> bool {
        let wordings = ["failed to create typed patch object", "failed to convert new object", "strict decoding error"];
        !self.is_about_list_keys() && wordings.iter().any(|words| self.says(words))
    }

    /// The server has not judged the write: it could not, or will not as a dry run.
    pub fn is_no_verdict(&self) -> bool {
        self.is_transient() || (self.code == 404 && !self.is_absent()) || self.says("does not support dry run")
    }

    /// Whether the request may have been carried out all the same.
    pub fn leaves_doubt(&self) -> bool {
        self.repeated || self.transport == Some(TransportErrorKind::Interrupted)
    }

    /// Whether a webhook's own words have this name in them.
    pub fn denial_names(&self, name: &str) -> bool {
        let is_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '.');
        let verdict = self.webhook_verdict().unwrap_or_default();
        verdict.split(|c| !is_name(c)).any(|word| word.trim_end_matches('.') == name)
    }

    pub fn lacks_permission_to(&self, verb: &str) -> bool {
        self.is_forbidden() && self.says(&format!(" cannot {verb} resource"))
    }

    /// The UID in a delete's precondition, or in a write's body, is not the live object's.
    pub fn is_about_another_uid(&self) -> bool {
        (self.code == 409 && (self.says("UID") || self.says("uid mismatch")))
            || (self.code == 422 && self.causes.iter().any(|cause| cause.field == "metadata.uid"))
    }

    pub fn is_namespace_absent(&self) -> bool {
        self.is_absent() && self.subject_type.as_deref() == Some("namespaces")
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.says("because it is being terminated")
    }

    pub fn is_crd_terminating(&self) -> bool {
        self.says("custom resource definition is terminating")
    }

    /// Admission misses something that the object refers to, such as its ServiceAccount or PriorityClass.
    pub fn misses_reference(&self) -> bool {
        matches!(self.code, 403 | 404) && (self.says("not found") || self.says("was found"))
    }

    /// The same, for a reference of this name.
    pub fn misses(&self, name: &str) -> bool {
        self.misses_reference() && self.says(name)
    }

    /// See [`awaits_controllers`].
    pub fn awaits_controllers(&self) -> bool {
        awaits_controllers(&self.message)
    }

    /// Some other object has the address, port, quota or default role that this one needs.
    pub fn is_held_by_another(&self) -> bool {
        ["already allocated", "exceeded quota", "already marked as default"].iter().any(|words| self.says(words))
    }

    /// Reads `exceeded quota: q, requested: pods=1,cpu=1, used: pods=2,cpu=2, limited: pods=2,cpu=2`.
    pub fn quota_excess(&self) -> Option<QuotaExcess<'_>> {
        let amounts = |label: &str| {
            let list = self.message.split_once(label)?.1.split(' ').next()?;
            let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
            let amounts: HashMap<_, _> = pairs.filter_map(|(name, it)| Some((name, quantity::parse(it)?))).collect();
            (!amounts.is_empty()).then_some(amounts)
        };
        Some(QuotaExcess {
            requested: amounts("requested: ")?,
            used: amounts("used: ")?,
            limited: amounts("limited: ")?,
        })
    }

    /// A list, in the manifest or the live object, has one key twice or an item without a key.
    pub fn is_about_list_keys(&self) -> bool {
        self.code == 500 && is_about_list_keys(&self.message)
    }

    /// Which list of the manifest's that is, and what is wrong with it.
    pub fn bad_list_in_manifest(&self) -> Option<&str> {
        let line = self.message.lines().find(|line| is_about_list_keys(line)).filter(|_| self.says("patch object"))?;
        Some(line.split_once("): ").map_or(line, |(_, rest)| rest).trim())
    }

    /// The `group/version` that an entry in `managedFields` names and the CRD no longer has.
    pub fn dropped_version(&self) -> Option<&str> {
        self.message.split_once("convert CR to an invalid group/version: ")?.1.split_whitespace().next()
    }

    /// The object has a field that is unknown to an older version, which an entry in `managedFields` names.
    pub fn outgrows_old_version(&self) -> bool {
        self.code == 500
            && self.message.contains("field not declared in schema")
            && !self.message.contains("typed patch")
    }

    pub fn is_blocked_by_old_version(&self) -> bool {
        self.dropped_version().is_some() || self.outgrows_old_version()
    }

    /// A CRD would lose a version in which resources may still be stored.
    pub fn drops_stored_version(&self) -> bool {
        self.is_invalid() && self.causes.iter().any(|cause| cause.field.starts_with("status.storedVersions["))
    }

    pub fn field_conflicts(&self) -> Vec<FieldConflict> {
        let causes = self.causes.iter().filter(|cause| cause.reason == "FieldManagerConflict");
        let conflicts = causes.map(|cause| {
            // `conflict with "kubectl" with subresource "scale" using apps/v1`; an applier's has no `using`.
            let mut parts = cause.message.splitn(3, '"').skip(1);
            let (manager, rest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            FieldConflict {
                manager: manager.into(),
                field: cause.field.clone(),
                by_update: rest.contains(" using "),
                by_scaling: rest.contains("subresource \"scale\""),
            }
        });
        conflicts.collect()
    }

    fn webhook_verdict(&self) -> Option<String> {
        Some(self.message.split_once(DENIAL).filter(|_| self.says("admission webhook"))?.1.to_lowercase())
    }

    pub fn webhook_says_immutable(&self) -> bool {
        self.webhook_verdict().is_some_and(|verdict| IMMUTABLE_TO_A_WEBHOOK.iter().any(|words| verdict.contains(words)))
    }

    /// For the refusal of a harmless update. A freeze says "cannot be changed" too, so only the very word will do.
    pub fn webhook_forbids_any_update(&self) -> bool {
        let is_for_now =
            |verdict: &str| ["freez", "frozen", "during", "until"].iter().any(|phrase| verdict.contains(phrase));
        self.webhook_verdict().is_some_and(|verdict| verdict.contains("immutable") && !is_for_now(&verdict))
    }

    /// Keeps of a denial only who made it, and gives `note` in place of their own words.
    pub fn withhold_denial(&mut self, note: &str) {
        let end =
            [DENIAL, POLICY_DENIAL].iter().filter_map(|words| Some(self.message.find(words)? + words.len())).min();
        if let Some(end) = end {
            self.message = format!("{}: {note}", &self.message[..end]);
            self.causes.clear();
        }
    }

    pub fn is_transient(&self) -> bool {
        match self.code {
            0 => self.transport.is_some_and(|kind| kind != TransportErrorKind::Permanent),
            408 | 429 => true,
            501 | 505 => false,
            // The step that needed a conversion is named first, as if it were at fault.
            500.. if self.says("conversion webhook") => true,
            500.. => !PERMANENT_500.iter().any(|words| self.says(words)),
            _ => false,
        }
    }

    pub fn why(&self) -> Why {
        let reason = match self.reason.as_str() {
            _ if self.is_webhook_down() => Reason::WebhookUnavailable,
            "" if self.code == 500 && !self.is_transient() => Reason::Invalid,
            "" => Reason::Refused,
            reason => Reason::quoted(reason),
        };
        Why::new(reason, self.to_string())
    }
}

fn is_about_list_keys(message: &str) -> bool {
    message.contains("duplicate entries for key") || message.contains("associative list with keys")
}

#[cfg(test)]
mod tests;
