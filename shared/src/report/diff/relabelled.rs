//! A new version of a chart changes a label on each of its objects. Those of which nothing else changes share a line.

use std::collections::BTreeMap;

use crate::model::object::ObjectId;
use crate::model::text::{IN_PASSING, first_few};
use crate::plan::diff::{ObjectDiff, Verb};
use crate::rules::fields::Difference;

const VERSION_LABELS: [&str; 3] = ["helm.sh/chart", "chart", "app.kubernetes.io/version"];

/// The objects of one release that change in the same way.
pub(super) struct Relabelled<'a> {
    ids: Vec<&'a ObjectId>,
    pub remark: String,
}

/// What there is to say of an object, if only version labels of its own change. Those of a Pod template restart Pods.
fn remark(entry: &ObjectDiff) -> Option<String> {
    let is_plain =
        entry.verb == Verb::Update && entry.refusal.is_none() && entry.reason.is_none() && !entry.restarts_pods;
    let release = entry.release.as_ref().filter(|_| is_plain)?;
    let change = |field: &Difference<'_>| match field.path.keys()[..] {
        ["metadata", "labels", label] if VERSION_LABELS.contains(&label) => {
            Some(format!("{label} from {} to {}", field.before.as_str()?, field.after.as_str()?))
        }
        _ => None,
    };
    let changes =
        entry.fields().iter().map(change).collect::<Option<Vec<_>>>().filter(|changes| !changes.is_empty())?;
    let until = entry.until.as_ref().map(|until| format!("; not validated until {until}")).unwrap_or_default();
    Some(format!("Helm release {release}; only version labels change: {}{until}", changes.join(", ")))
}

/// Returns the entries that keep a line of their own, and the groups.
pub(super) fn sort_out<'a>(
    entries: impl Iterator<Item = &'a ObjectDiff>,
) -> (Vec<&'a ObjectDiff>, Vec<Relabelled<'a>>) {
    let (mut single, mut groups) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
    for entry in entries {
        match remark(entry) {
            Some(remark) => groups.entry(remark).or_default().push(&entry.id),
            None => single.push(entry),
        }
    }
    (single, groups.into_iter().map(|(remark, ids)| Relabelled { ids, remark }).collect())
}

impl Relabelled<'_> {
    pub fn subject(&self) -> String {
        first_few(self.ids.iter().map(|id| id.short()), IN_PASSING)
    }
}
