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
}

impl ListedRelease {
    fn is(&self, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && self.name == name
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

    /// Lists the release of the stage at hand, before it is installed.
    pub fn expect(&self, namespace: &str, name: &str, keep: bool) {
        let (releases, passed) = (&mut self.record.borrow_mut().releases, &mut *self.passed.borrow_mut());
        let mut followers = BTreeSet::new();
        if let Some(at) = releases.iter().position(|release| release.is(namespace, name)) {
            followers = releases.remove(at).followers;
            *passed -= usize::from(at < *passed);
        }
        let release =
            ListedRelease { namespace: namespace.into(), name: name.into(), first_deployed: None, keep, followers };
        releases.insert((*passed).min(releases.len()), release);
        *passed += 1;
    }

    pub fn note_installed(&self, namespace: &str, name: &str, first_deployed: Option<String>) {
        if let Some(release) = self.record.borrow_mut().releases.iter_mut().find(|release| release.is(namespace, name))
        {
            release.first_deployed = first_deployed;
        }
    }

    /// Its followers keep their place among the other releases.
    pub fn forget(&self, namespace: &str, name: &str) {
        let releases = &mut self.record.borrow_mut().releases;
        let Some(at) = releases.iter().position(|release| release.is(namespace, name)) else { return };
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
