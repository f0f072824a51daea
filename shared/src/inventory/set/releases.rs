//! The Helm releases of a set's stages.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::model::object::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedRelease {
    pub namespace: String,
    pub name: String,
    /// Absent until a run has seen it installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_deployed: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// The members of the stages between it and the next release.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub followers: BTreeSet<ObjectId>,
    /// It was installed before it joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// Its chart's args say `--no-hooks`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_hooks: bool,
    /// Once a prune has uninstalled it, the objects that had to stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<ObjectId>,
}

impl ListedRelease {
    pub fn id(&self) -> ObjectId {
        ObjectId::of_release(&self.namespace, &self.name)
    }
}

pub struct ReleaseList {
    pub(super) record: Rc<RefCell<Record>>,
}

impl ReleaseList {
    /// Each comes after those that its stage follows.
    pub fn all(&self) -> Vec<ListedRelease> {
        self.record.borrow().releases.clone()
    }

    pub fn get(&self, id: &ObjectId) -> Option<ListedRelease> {
        self.record.borrow().releases.iter().find(|release| release.id() == *id).cloned()
    }

    /// Lists a release before it is installed. It moves only if one of those that it comes `after` is behind it.
    pub fn expect(&self, mut listed: ListedRelease, after: &[ObjectId]) {
        let releases = &mut self.record.borrow_mut().releases;
        let at = releases.iter().position(|release| release.id() == listed.id());
        if let Some(known) = at.map(|at| releases.remove(at)) {
            listed = ListedRelease {
                followers: known.followers,
                adopted: known.adopted,
                leftovers: known.leftovers,
                ..listed
            };
        }
        let earliest = releases.iter().rposition(|release| after.contains(&release.id())).map_or(0, |last| last + 1);
        releases.insert(earliest.max(at.unwrap_or_default()), listed);
    }

    pub fn edit(&self, id: &ObjectId, edit: impl FnOnce(&mut ListedRelease)) {
        if let Some(release) = self.record.borrow_mut().releases.iter_mut().find(|release| release.id() == *id) {
            edit(release);
        }
    }

    /// Notes a copy of one of Helm's records before it is made.
    pub fn note_archive(&self, id: ObjectId) {
        self.record.borrow_mut().archives.insert(id);
    }

    /// Its followers keep their place among the other releases.
    pub fn forget(&self, id: &ObjectId) {
        let releases = &mut self.record.borrow_mut().releases;
        let Some(at) = releases.iter().position(|release| release.id() == *id) else { return };
        let followers = releases.remove(at).followers;
        if let Some(before) = at.checked_sub(1) {
            releases[before].followers.extend(followers);
        }
    }

    /// Notes that these members come after those releases, and before any that is listed later.
    pub fn note_place(&self, ids: HashSet<&ObjectId>, after: &[ObjectId]) {
        let record = &mut *self.record.borrow_mut();
        let last = record.releases.iter().rposition(|release| after.contains(&release.id()));
        for (at, release) in record.releases.iter_mut().enumerate() {
            release.followers.retain(|id| !ids.contains(id) && record.members.contains_key(id));
            release.followers.extend(ids.iter().filter(|_| Some(at) == last).map(|id| (*id).clone()));
        }
    }
}
