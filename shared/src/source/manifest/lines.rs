//! The result lines that kubectl and our own commands print.

use serde_json::Value;

use crate::model::json::Json;
use crate::model::object::{ObjectId, split_api_version};
use crate::model::origin::Origin;

#[derive(Clone, Debug)]
pub struct PipedLine {
    /// `deployment.apps`, `pod`
    pub type_name: String,
    pub name: String,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub reported: Reported,
    pub origin: Origin,
}

/// What a line says about its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reported {
    /// Nothing: it is from `-o name`.
    Named,
    Present,
    Deleted,
    /// A dry run, or `kept`.
    Ignored,
    /// `failed` or `skipped`, in a dry run too.
    Failed,
}

/// A phrase stands before the shorter one that it ends with.
const RESULTS: [(&str, Reported); 19] = [
    ("created", Reported::Present),
    ("configured", Reported::Present),
    ("unchanged", Reported::Present),
    ("serverside-applied", Reported::Present),
    ("replaced", Reported::Present),
    ("restarted", Reported::Present),
    ("scaled", Reported::Present),
    ("patched", Reported::Present),
    ("patched (no change)", Reported::Present),
    ("image updated", Reported::Present),
    ("recreated", Reported::Present),
    ("ready", Reported::Present),
    ("force deleted", Reported::Deleted),
    ("deleted", Reported::Deleted),
    ("gone", Reported::Deleted),
    ("pruned", Reported::Deleted),
    ("kept", Reported::Ignored),
    ("failed", Reported::Failed),
    ("skipped", Reported::Failed),
];

impl Reported {
    fn of(result: &str) -> Option<Self> {
        RESULTS.iter().find(|(known, _)| *known == result).map(|(_, reported)| *reported)
    }

    fn in_dry_run(self, dry_run: bool) -> Self {
        if dry_run && self != Self::Failed { Self::Ignored } else { self }
    }
}

impl PipedLine {
    pub(super) fn from_text(line: &str, origin: &Origin) -> Option<Self> {
        let dry = line.strip_suffix(" (dry run)").or_else(|| line.strip_suffix(" (server dry run)"));
        let line = dry.unwrap_or(line);
        let (type_name, rest) = line.split_at(line.find(['/', ' '])?);
        // A name may hold spaces, so the line is read from its end.
        let placed =
            rest.rsplit_once(" in namespace ").or_else(|| rest.strip_suffix(" namespace")?.rsplit_once(" from "));
        let ending = placed.and_then(|(front, namespace)| Some((without_result(front)?, Some(namespace))));
        let ending = ending.or_else(|| Some((without_result(rest)?, None)));
        let ((written, reported), namespace) = ending.unwrap_or(((rest, Reported::Named), None));
        let name = match written.strip_prefix('/') {
            Some(name) if name.contains(' ') && !may_be_spaced_name(type_name, name, reported) => return None,
            Some(name) => name,
            None if reported == Reported::Named => return None,
            None => written.strip_prefix(" \"")?.strip_suffix('"')?,
        };
        // A final colon makes it a YAML key.
        let is_name = !name.is_empty() && !name.ends_with(':') && !name.contains(|c: char| c == '/' || c.is_control());
        (is_dns_name(type_name) && is_name && namespace.is_none_or(is_dns_name)).then(|| Self {
            type_name: type_name.into(),
            name: name.into(),
            namespace: namespace.map(str::to_owned),
            uid: None,
            reported: reported.in_dry_run(dry.is_some()),
            origin: origin.clone(),
        })
    }

    /// A line of our `-o json`. A custom resource with a `result` of its own is told by what no such line has.
    pub(super) fn from_json(value: &Value, origin: &Origin) -> Option<Self> {
        let result = value["result"].as_str()?;
        let of_objects = ["spec", "metadata.labels", "metadata.annotations", "metadata.resourceVersion"];
        if of_objects.iter().any(|field| value.has(field)) || value.text("kind").is_empty() {
            return None;
        }
        // A result that a later version adds leaves an object to wait for.
        let reported = Reported::of(result).unwrap_or(Reported::Present).in_dry_run(value.flag("dryRun"));
        // An object with `generateName` that was never created has no name.
        if value.name().is_empty() && !matches!(reported, Reported::Failed | Reported::Ignored) {
            return None;
        }
        let (group, _) = split_api_version(value.text("apiVersion"));
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Some(Self {
            type_name: ObjectId::new(group, value.text("kind"), "", "").short().trim_end_matches('/').to_owned(),
            name: value.name().into(),
            namespace: given(value.namespace()),
            uid: given(value.uid()),
            reported,
            origin: origin.clone(),
        })
    }
}

fn without_result(text: &str) -> Option<(&str, Reported)> {
    RESULTS.iter().find_map(|(result, reported)| Some((text.strip_suffix(result)?.strip_suffix(' ')?, *reported)))
}

/// A result that we do not know, such as `labeled`, must not pass for the end of a name: that object would be "gone".
fn may_be_spaced_name(type_name: &str, name: &str, reported: Reported) -> bool {
    let is_free_form = type_name.ends_with(".rbac.authorization.k8s.io")
        || type_name == "certificatesigningrequest.certificates.k8s.io";
    let is_verb = |word: &str| word.ends_with("ed") && word.starts_with(|first: char| first.is_ascii_lowercase());
    is_free_form && (reported != Reported::Named || !name.split(' ').skip(1).any(is_verb))
}

pub fn says_no_resources(line: &str) -> bool {
    line.strip_prefix("No resources found").is_some_and(|rest| {
        let rest = rest.trim_end_matches('.');
        rest.is_empty() || rest.starts_with(" in ") && rest.ends_with(" namespace")
    })
}

pub fn is_table_header(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("NAME" | "NAMESPACE")) && !line.contains(':')
}

fn is_dns_name(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_alphanumeric) && text.chars().all(|c| is_alphanumeric(c) || c == '-' || c == '.')
}
