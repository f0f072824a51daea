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
    /// How many releases this run has come by. They are the first in the record.
    pub(super) passed: RefCell<usize>,
}

impl ReleaseList {
    /// In the order of their stages, and then those that the stages have dropped.
    pub fn all(&self) -> Vec<ListedRelease> {
        self.record.borrow().releases.clone()
    }

    pub fn get(&self, id: &ObjectId) -> Option<ListedRelease> {
        self.record.borrow().releases.iter().find(|release| release.id() == *id).cloned()
    }

    /// Lists the release of the stage at hand, before it is installed.
    pub fn expect(&self, mut listed: ListedRelease) {
        let (releases, passed) = (&mut self.record.borrow_mut().releases, &mut *self.passed.borrow_mut());
        if let Some(at) = releases.iter().position(|release| release.id() == listed.id()) {
            let known = releases.remove(at);
            listed = ListedRelease {
                followers: known.followers,
                adopted: known.adopted,
                leftovers: known.leftovers,
                ..listed
            };
            *passed -= usize::from(at < *passed);
        }
        releases.insert((*passed).min(releases.len()), listed);
        *passed += 1;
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

    /// Notes that these members come after the last release that the run has come by, and before any other.
    pub fn note_place(&self, ids: HashSet<&ObjectId>) {
        let (record, passed) = (&mut *self.record.borrow_mut(), *self.passed.borrow());
        for (number, release) in (1..).zip(&mut record.releases) {
            release.followers.retain(|id| !ids.contains(id) && record.members.contains_key(id));
            release.followers.extend(ids.iter().filter(|_| number == passed).map(|id| (*id).clone()));
        }
    }
}
