//! Marks that forbid deletion.

use serde_json::Value;

use super::{ARGO_OPTIONS, BadMark, Doubts, choice, comma_list, is_local_config, mark};

pub(super) const KEEP: &str = "kubectl-lifecycle/keep";
pub(super) const FLUX_APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";
pub(super) const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";

/// Each mark, and whether each of its values keeps.
const MARKS: [(&str, &[(&str, bool)]); 6] = [
    (KEEP, &[("true", true), ("false", false)]),
    ("helm.sh/resource-policy", &[("keep", true), ("delete", false), ("", false)]),
    ("kapp.k14s.io/delete-strategy", &[("orphan", true), ("", false)]),
    ("kustomize.toolkit.fluxcd.io/prune", &[("disabled", true), ("enabled", false)]),
    ("cli-utils.sigs.k8s.io/on-remove", &[("keep", true)]),
    ("client.lifecycle.config.k8s.io/deletion", &[("detach", true)]),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keep {
    pub from_prune: bool,
    pub from_delete: bool,
}

impl Keep {
    pub const ALWAYS: Self = Self { from_prune: true, from_delete: true };

    /// A value that we do not understand keeps: when in doubt, delete nothing.
    pub fn read(object: &Value) -> Self {
        if MARKS.iter().any(|(key, values)| choice(object, key, values).map_or(true, |keeps| keeps == Some(true))) {
            return Self::ALWAYS;
        }
        let says = |key: &str, word: &str| mark(object, key).is_some_and(|value| value.eq_ignore_ascii_case(word));
        if says(FLUX_RECONCILE, "disabled") {
            return Self::ALWAYS;
        }
        let is_suspended = says(FLUX_APPLY, "Ignore") || is_local_config(object);
        let argo_forbids =
            |action: &str| argo_option(object, action).is_some_and(|value| !value.eq_ignore_ascii_case("true"));
        Self { from_prune: is_suspended || argo_forbids("Prune"), from_delete: argo_forbids("Delete") }
    }

    pub fn or(self, other: Self) -> Self {
        Self { from_prune: self.from_prune || other.from_prune, from_delete: self.from_delete || other.from_delete }
    }

    /// A mark that guards against only one kind of deletion says nothing about replacing.
    pub fn from_replacement(self) -> bool {
        self == Self::ALWAYS
    }
}

fn argo_option<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    let mut options = comma_list(object, ARGO_OPTIONS).filter_map(|option| option.split_once('='));
    options.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

pub(super) fn validate(object: &Value, doubts: &mut Doubts) -> Result<(), BadMark> {
    for (key, values) in MARKS {
        match choice(object, key, values) {
            Err(mark) if key == KEEP => return Err(mark),
            Err(mark) => doubts.add(mark, "the object is kept"),
            Ok(_) => {}
        }
    }
    for action in ["Prune", "Delete"] {
        let is_known = |value: &str| value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false");
        if let Some(value) = argo_option(object, action).filter(|value| !is_known(value)) {
            let mark = BadMark::new(ARGO_OPTIONS, format!("has {action}={value}, which is not supported"));
            doubts.add(mark, &format!("it counts as {action}=false"));
        }
    }
    Ok(())
}
