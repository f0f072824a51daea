//! Ordering and lifecycle annotations, ours and other tools', read into one set of ideas.

mod hook;
mod keep;
mod order;
mod versioned;

use serde_json::{Map, Value, json};

use super::object::CRD_KIND;
use crate::model::condition::Condition;
use crate::model::json::Json;
use crate::model::object::ObjectId;

pub use self::hook::{Hook, Moment, is_hook, is_rollback_hook, is_test_hook};
pub use self::keep::Keep;
pub use self::order::{ChangeRule, Operation};
pub use self::versioned::{VERSIONED, Versioned, explicit_references, split_version, version_name};

const WAVE: &str = "kubectl-lifecycle/wave";
const RECREATE: &str = "kubectl-lifecycle/recreate";
const READY_WHEN: &str = "kubectl-lifecycle/ready-when";
const POINT_OF_NO_RETURN: &str = "kubectl-lifecycle/point-of-no-return";
const FAILED_WHEN: &str = "kubectl-lifecycle/failed-when";
pub const RESTART_ON_CHANGE: &str = "kubectl-lifecycle/restart-on-change";
/// On a Pod template: stands for the content of the ConfigMaps and Secrets that it uses.
pub const CONFIG_DIGEST: &str = "kubectl-lifecycle/config";
/// On a Secret: changes when its content does, and tells nothing about it.
pub const EDITION: &str = "kubectl-lifecycle/edition";
/// On a version of a versioned object: stands for the manifest that it was made from.
pub const MANIFEST_DIGEST: &str = "kubectl-lifecycle/manifest";
/// On an object with lists that a controller may add to: a digest of each as we last sent it.
pub const LISTS: &str = "kubectl-lifecycle/lists";
/// On a member that was replaced without its set: the UIDs that it had before.
pub const REPLACES: &str = "kubectl-lifecycle/replaces";
/// On an object that admission has rewritten: a digest of what we sent, together with what became of it.
pub const REWRITTEN: &str = "kubectl-lifecycle/rewritten";
/// On a Namespace that `--create-namespace` made for a set: the set's id.
pub const CREATED_FOR: &str = "kubectl-lifecycle/created-for";
/// On a CRD from a chart's `crds/`: the chart, its version and the release that last wrote it.
pub const CHART: &str = "kubectl-lifecycle/chart";
/// On a set's record or a release's, while a run holds it.
pub const LOCK: &str = "kubectl-lifecycle/lock";
/// The label that makes an object a member of a set.
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";
/// The label that makes an object the record of a set.
pub const SET_ID: &str = "applyset.kubernetes.io/id";
/// On an object of a Helm release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// Marks that we do not follow, and without which a stub or a placeholder would overwrite the live object.
const REFUSED: [&str; 2] = ["config.kubernetes.io/apply-time-mutation", "kapp.k14s.io/exists"];
/// Marks that only ask for more writes than the manifest needs.
const PASSED_OVER: [&str; 2] = ["kapp.k14s.io/nonce", "kapp.k14s.io/renew-duration"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recreate {
    #[default]
    Never,
    IfImmutable,
    Always,
}

#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub wave: i64,
    pub depends_on: Vec<ObjectId>,
    pub change_groups: Vec<String>,
    pub change_rules: Vec<ChangeRule>,
    pub hook: Option<Hook>,
    /// Never applied, and never deleted.
    pub ignored: bool,
    pub create_only: bool,
    pub recreate: Recreate,
    pub keep: Keep,
    /// Once it is written, going back takes a person's word.
    pub point_of_no_return: bool,
    pub ready_when: Option<Condition>,
    pub failed_when: Option<Condition>,
    pub restart_on_change: Option<bool>,
    pub versioned: Option<Versioned>,
    /// Other tools' marks that are not followed as written. Nothing can be lost by that.
    pub doubts: Vec<BadMark>,
}

/// An annotation that we cannot follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadMark {
    pub key: String,
    pub problem: String,
}

impl BadMark {
    fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    fn expected(key: &str, value: &str, expected: &str) -> Self {
        Self::new(key, format!("is {value:?}, but must be {expected}"))
    }
}

/// The marks that get a warning, and not a refusal.
#[derive(Default)]
struct Doubts(Vec<BadMark>);

impl Doubts {
    fn add(&mut self, mark: BadMark, consequence: &str) {
        self.0.push(BadMark { problem: format!("{}; {consequence}", mark.problem), ..mark });
    }

    fn ignore<T>(&mut self, reading: Result<T, BadMark>) -> Option<T> {
        reading.map_err(|mark| self.add(mark, "it is ignored")).ok()
    }
}

/// Flux reads its marks from labels too.
fn mark<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let label = || object.label(key).filter(|_| key.starts_with("kustomize.toolkit.fluxcd.io/"));
    object.annotation(key).or_else(label).map(str::trim)
}

fn comma_list<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    mark(object, key).into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|word| !word.is_empty())
}

/// The meaning of a mark that takes one of a few words.
fn choice<T: Copy>(object: &Value, key: &str, meanings: &[(&str, T)]) -> Result<Option<T>, BadMark> {
    mark(object, key).map(|value| meaning(key, value, meanings)).transpose()
}

fn meaning<T: Copy>(key: &str, value: &str, meanings: &[(&str, T)]) -> Result<T, BadMark> {
    let found = meanings.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
    found.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let words: Vec<&str> = meanings.iter().map(|(word, _)| *word).filter(|word| !word.is_empty()).collect();
        BadMark::expected(key, value, &format!("one of: {}", words.join(", ")))
    })
}

/// Whether a document is only for local tools. Its kind need not exist in any cluster.
pub fn is_local_config(object: &Value) -> bool {
    mark(object, "config.kubernetes.io/local-config").is_some_and(|value| value != "false")
}

impl Marks {
    pub fn read(object: &Value) -> Result<Self, BadMark> {
        refuse_unknown(object)?;
        let mut doubts = Doubts::default();
        for key in PASSED_OVER.into_iter().filter(|key| mark(object, key).is_some()) {
            doubts.add(BadMark::new(key, "is not supported"), "the object is written only when its manifest changes");
        }
        keep::validate(object, &mut doubts)?;
        let (recreate, create_only) = update_policy(object, &mut doubts)?;
        let is_frozen = choice(object, "client.lifecycle.config.k8s.io/mutation", &[("ignore", ())])?.is_some();
        let flux_apply = [("Override", 0), ("Merge", 0), ("IfNotPresent", 1), ("Ignore", 2)];
        let flux_apply = choice(object, keep::FLUX_APPLY, &flux_apply)?;
        let suspended = choice(object, keep::FLUX_RECONCILE, &[("disabled", true), ("enabled", false)])?;
        doubts.ignore(explicit_references(object));
        let hook = Hook::read(object, &mut doubts)?;
        Ok(Self {
            wave: order::wave(object, &mut doubts)?,
            depends_on: order::depends_on(object, &mut doubts),
            change_groups: order::change_groups(object),
            change_rules: order::change_rules(object, &mut doubts),
            ignored: is_local_config(object)
                || mark(object, "kapp.k14s.io/noop").is_some()
                || suspended == Some(true)
                || flux_apply == Some(2)
                || hook.as_ref().is_some_and(|hook| {
                    hook.moments.iter().all(|moment| moment.is_rollback() || *moment == Moment::Test)
                }),
            hook,
            create_only: create_only || is_frozen || flux_apply == Some(1),
            recreate,
            keep: Keep::read(object),
            point_of_no_return: choice(object, POINT_OF_NO_RETURN, &[("true", true), ("false", false)])? == Some(true),
            ready_when: ready_when(object)?,
            failed_when: failed_when(object)?,
            restart_on_change: choice(object, RESTART_ON_CHANGE, &[("true", true), ("false", false)])?,
            versioned: Versioned::read(object)?,
            doubts: doubts.0,
        })
    }

    /// For an object of a chart, where only Helm's marks, our own and those that keep mean anything.
    pub fn read_in_chart(object: &Value) -> Result<Self, BadMark> {
        let is_hook = mark(object, hook::HELM).is_some();
        let counts = |key: &str| key.starts_with("kubectl-lifecycle/") || (is_hook && key.starts_with(hook::HELM));
        let annotations = Map::from_iter(
            object
                .entries("metadata.annotations")
                .filter(|(key, _)| counts(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        let mut marks = Self::read(&json!({"metadata": {"annotations": annotations}}))?;
        marks.keep = Keep::read(object);
        match (&mut marks.hook, object.text("kind")) {
            (None, _) | (_, "Job" | "Pod") => {}
            (Some(hook), CRD_KIND) => {
                (hook.delete_before_creation, hook.delete_on_success, hook.delete_on_failure) = (false, false, false)
            }
            // Helm waits for no other hook, and it may need what comes after it.
            (Some(_), _) => marks.ready_when = marks.ready_when.or_else(|| "exists".parse().ok()),
        }
        Ok(marks)
    }

    /// For an object from the cluster, which nobody can be asked to correct.
    pub fn read_live(object: &Value) -> Self {
        let read = if object.annotation(RELEASE_NAME).is_some() { Self::read_in_chart } else { Self::read };
        let marks = read(object).unwrap_or_else(|_| Self { keep: Keep::read(object), ..Self::default() });
        Self { hook: None, ignored: false, versioned: None, ..marks }
    }
}

fn refuse_unknown(object: &Value) -> Result<(), BadMark> {
    for (key, _) in object.entries("metadata.annotations") {
        if REFUSED.contains(&key.as_str()) {
            return Err(BadMark::new(key, "is not supported, and without it the manifest could overwrite live values"));
        }
        let ours = [WAVE, RECREATE, READY_WHEN, FAILED_WHEN, POINT_OF_NO_RETURN, keep::KEEP, RESTART_ON_CHANGE];
        let written_by_us =
            [CHART, CREATED_FOR, LOCK, CONFIG_DIGEST, EDITION, MANIFEST_DIGEST, LISTS, REPLACES, REWRITTEN];
        if key.starts_with("kubectl-lifecycle/") && !ours.iter().chain(&written_by_us).any(|known| known == key) {
            return Err(BadMark::new(
                key,
                "is unknown: ours are wave, recreate, keep, point-of-no-return, restart-on-change, ready-when and failed-when",
            ));
        }
    }
    Ok(())
}

/// When to replace, and whether never to update.
fn update_policy(object: &Value, doubts: &mut Doubts) -> Result<(Recreate, bool), BadMark> {
    use Recreate::{Always, IfImmutable, Never};
    let kapp = [
        ("", None),
        ("skip", Some(Never)),
        ("fallback-on-replace", Some(IfImmutable)),
        ("always-replace", Some(Always)),
    ];
    let kapp = choice(object, "kapp.k14s.io/update-strategy", &kapp)?.flatten();
    let flux = choice(object, "kustomize.toolkit.fluxcd.io/force", &[("enabled", IfImmutable), ("disabled", Never)]);
    let flux = doubts.ignore(flux).flatten();
    let ours = choice(object, RECREATE, &[("if-immutable", IfImmutable), ("always", Always)])?;
    let has_option = |wanted: &str| comma_list(object, ARGO_OPTIONS).any(|option| option.eq_ignore_ascii_case(wanted));
    // By itself, `Replace=true` only gets a large object past the size limit of a client-side apply.
    let argo = (has_option("Force=true") && has_option("Replace=true")).then_some(Always);
    if has_option("Force=true") && argo.is_none() {
        doubts.add(BadMark::new(ARGO_OPTIONS, "has Force=true without Replace=true"), "the object is updated as usual");
    }
    Ok((ours.or(kapp).or(argo).or(flux).unwrap_or_default(), kapp == Some(Never)))
}

fn ready_when(object: &Value) -> Result<Option<Condition>, BadMark> {
    let kapp = mark(object, "kapp.k14s.io/disable-wait").map(|_| "exists");
    mark(object, READY_WHEN).or(kapp).map(|text| condition(READY_WHEN, text)).transpose()
}

fn failed_when(object: &Value) -> Result<Option<Condition>, BadMark> {
    match mark(object, FAILED_WHEN).map(|text| condition(FAILED_WHEN, text)).transpose()? {
        Some(condition) if condition.always_holds() => {
            Err(BadMark::new(FAILED_WHEN, "would always hold: give condition=… or jsonpath=…"))
        }
        condition => Ok(condition),
    }
}

fn condition(key: &str, text: &str) -> Result<Condition, BadMark> {
    text.parse().map_err(|problem: String| BadMark::new(key, format!("is malformed: {problem}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(key: &str, value: &str) -> Result<Marks, BadMark> {
        Marks::read(&json!({"kind": "Job", "metadata": {"name": "a", "annotations": {key: value}}}))
    }

    #[test]
    fn a_malformed_or_unsupported_mark_is_refused_by_name() {
        for (key, value) in [
            (WAVE, "first"),
            (RECREATE, "yes"),
            (READY_WHEN, "Synced"),
            (FAILED_WHEN, "Broken"),
            (FAILED_WHEN, "exists"),
            ("kubectl-lifecycle/keeep", "true"),
            ("kubectl-lifecycle/keep", "always"),
            ("helm.sh/hook", "pre-instal"),
            ("argocd.argoproj.io/hook", "Presink"),
            ("kapp.k14s.io/exists", ""),
            ("kapp.k14s.io/num-versions", "0"),
            ("kapp.k14s.io/update-strategy", "skp"),
            ("client.lifecycle.config.k8s.io/mutation", "ignor"),
            (RESTART_ON_CHANGE, "yes"),
        ] {
            assert_eq!(read(key, value).unwrap_err().key, key, "{value}");
        }
    }

    #[test]
    fn another_tools_mark_is_only_doubted_if_nothing_can_be_lost_by_that() {
        for (key, value, keeps) in [
            ("helm.sh/resource-policy", "kep", true),
            (ARGO_OPTIONS, "Prune=confirm", true),
            (ARGO_OPTIONS, "Force=true", false),
            ("argocd.argoproj.io/sync-wave", "1.5", false),
            ("helm.sh/hook-delete-policy", "hook-suceeded", false),
            ("kapp.k14s.io/change-rule.x", "upsert around upserting db", false),
            ("kapp.k14s.io/nonce", "", false),
            ("kapp.k14s.io/versioned-explicit-ref.a", "name: a", false),
            ("config.kubernetes.io/depends-on", "Deployment/web", false),
        ] {
            let Marks { doubts, keep, recreate, .. } = read(key, value).unwrap();
            assert_eq!((doubts[0].key.as_str(), keep.from_prune, recreate), (key, keeps, Recreate::Never));
        }
    }

    #[test]
    fn vendors_marks_mean_what_they_do_in_their_own_tools() {
        let replace = read(ARGO_OPTIONS, "Replace=true").unwrap();
        assert_eq!((replace.recreate, replace.doubts), (Recreate::Never, Vec::new()));
        assert!(read("client.lifecycle.config.k8s.io/mutation", "ignore").unwrap().create_only);
        assert!(read("kapp.k14s.io/noop", "").unwrap().ignored);
        assert_eq!(read(keep::FLUX_RECONCILE, "disabled").unwrap().keep, Keep::ALWAYS);
        let app = Marks::read(&json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App"})).unwrap();
        assert_eq!(app.change_groups, ["change-groups.kapp.k14s.io/kapp-controller-app"]);
    }

    #[test]
    fn argo_keeps_from_pruning_and_from_deleting_separately() {
        assert_eq!(
            read(ARGO_OPTIONS, "Validate=false, Prune=false").unwrap().keep,
            Keep { from_prune: true, from_delete: false }
        );
        assert_eq!(read(ARGO_OPTIONS, "Delete=false").unwrap().keep, Keep { from_prune: false, from_delete: true });
    }

    #[test]
    fn a_live_object_with_a_garbled_keep_mark_is_kept() {
        let live = json!({"metadata": {"annotations": {"kubectl-lifecycle/keep": "yes please"}}});
        assert_eq!(Marks::read_live(&live).keep, Keep::ALWAYS);
    }
}
