//! Helm's and Argo CD's hooks.

use serde_json::Value;

use super::{BadMark, Doubts, comma_list, mark, meaning};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    PreInstall,
    PreUpgrade,
    /// With the other objects.
    Sync,
    PostInstall,
    PostUpgrade,
    SyncFail,
    PreDelete,
    PostDelete,
    PreRollback,
    PostRollback,
    /// Only with `--test`.
    Test,
}

impl Moment {
    pub fn is_rollback(&self) -> bool {
        matches!(self, Self::PreRollback | Self::PostRollback)
    }
}

fn hook_of(object: &Value) -> Option<Hook> {
    Hook::read(object, &mut Doubts::default()).ok().flatten()
}

pub fn is_hook(object: &Value) -> bool {
    hook_of(object).is_some()
}

pub fn is_rollback_hook(object: &Value) -> bool {
    hook_of(object).is_some_and(|hook| hook.moments.iter().any(Moment::is_rollback))
}

pub fn is_test_hook(object: &Value) -> bool {
    hook_of(object).is_some_and(|hook| hook.runs_at(Moment::Test))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// Empty for one that we never run.
    pub moments: Vec<Moment>,
    pub is_helm: bool,
    pub delete_before_creation: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

pub(super) const HELM: &str = "helm.sh/hook";
const ARGO: &str = "argocd.argoproj.io/hook";

const HELM_MOMENTS: &[(&str, &[Moment])] = &[
    ("pre-install", &[Moment::PreInstall]),
    ("pre-upgrade", &[Moment::PreUpgrade]),
    ("post-install", &[Moment::PostInstall]),
    ("post-upgrade", &[Moment::PostUpgrade]),
    ("pre-delete", &[Moment::PreDelete]),
    ("post-delete", &[Moment::PostDelete]),
    ("pre-rollback", &[Moment::PreRollback]),
    ("post-rollback", &[Moment::PostRollback]),
    ("test", &[Moment::Test]),
    ("test-success", &[Moment::Test]),
    ("test-failure", &[]),
];

const ARGO_MOMENTS: &[(&str, &[Moment])] = &[
    ("PreSync", &[Moment::PreInstall, Moment::PreUpgrade]),
    ("Sync", &[Moment::Sync]),
    ("PostSync", &[Moment::PostInstall, Moment::PostUpgrade]),
    ("SyncFail", &[Moment::SyncFail]),
    ("PreDelete", &[Moment::PreDelete]),
    ("PostDelete", &[Moment::PostDelete]),
    ("Skip", &[]),
];

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    BeforeCreation,
    Succeeded,
    Failed,
}

const POLICIES: [(&str, [(&str, Policy); 3]); 2] = [
    (
        "helm.sh/hook-delete-policy",
        [
            ("before-hook-creation", Policy::BeforeCreation),
            ("hook-succeeded", Policy::Succeeded),
            ("hook-failed", Policy::Failed),
        ],
    ),
    (
        "argocd.argoproj.io/hook-delete-policy",
        [
            ("BeforeHookCreation", Policy::BeforeCreation),
            ("HookSucceeded", Policy::Succeeded),
            ("HookFailed", Policy::Failed),
        ],
    ),
];

impl Hook {
    pub(super) fn read(object: &Value, doubts: &mut Doubts) -> Result<Option<Self>, BadMark> {
        let mut policies = Vec::new();
        for (key, words) in POLICIES {
            for word in comma_list(object, key) {
                policies.push(doubts.ignore(meaning(key, word, &words)));
            }
        }
        // Argo CD's own mark wins over Helm's. Helm 2's crd-install asks for the order that a CRD gets anyway.
        let (key, words) = match (mark(object, ARGO), mark(object, HELM)) {
            (Some(_), _) => (ARGO, ARGO_MOMENTS),
            (None, None | Some("crd-install")) => return Ok(None),
            (None, Some(_)) => (HELM, HELM_MOMENTS),
        };
        if comma_list(object, key).next().is_none() {
            doubts.add(BadMark::new(key, "is empty"), "it is ignored");
            return Ok(None);
        }
        let mut moments = Vec::new();
        for word in comma_list(object, key) {
            moments.extend(meaning(key, word, words)?);
        }
        if comma_list(object, ARGO).any(|word| word.eq_ignore_ascii_case("Skip")) {
            moments.clear();
        }
        Ok(Some(Self {
            moments,
            is_helm: key == HELM,
            delete_before_creation: policies.is_empty() || policies.contains(&Some(Policy::BeforeCreation)),
            delete_on_success: policies.contains(&Some(Policy::Succeeded)),
            delete_on_failure: policies.contains(&Some(Policy::Failed)),
        }))
    }

    pub fn runs_at(&self, moment: Moment) -> bool {
        self.moments.contains(&moment)
    }
}
