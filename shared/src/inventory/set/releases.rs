//! A set and Helm: the releases of its stages, and the objects that it inherits from a release that it takes over.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{Member, Set};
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

/// What only this run needs to know.
#[derive(Default)]
pub(super) struct Passage {
    /// How many releases it has come by. They are the first in the record.
    releases: usize,
    /// The UIDs of the members that get their label only when the takeover ends.
    inherited: HashSet<String>,
    /// Those of them that the record did not have.
    added: Vec<ObjectId>,
}

impl Set {
    /// In the order of their stages, and then those that the stages have dropped.
    pub fn releases(&self) -> Vec<ListedRelease> {
        self.record.borrow().releases.clone()
    }

    /// Lists the release of the stage at hand, before it is installed.
    pub fn expect_release(&self, namespace: &str, name: &str, keep: bool) {
        let (releases, passed) = (&mut self.record.borrow_mut().releases, &mut self.passage.borrow_mut().releases);
        let mut followers = BTreeSet::new();
        if let Some(at) = releases.iter().position(|it| it.is(namespace, name)) {
            followers = releases.remove(at).followers;
            *passed -= usize::from(at < *passed);
        }
        let release =
            ListedRelease { namespace: namespace.into(), name: name.into(), first_deployed: None, keep, followers };
        releases.insert((*passed).min(releases.len()), release);
        *passed += 1;
    }

    pub fn note_installed(&self, namespace: &str, name: &str, first_deployed: Option<String>) {
        if let Some(release) = self.record.borrow_mut().releases.iter_mut().find(|it| it.is(namespace, name)) {
            release.first_deployed = first_deployed;
        }
    }

    /// Its followers keep their place among the other releases.
    pub fn forget_release(&self, namespace: &str, name: &str) {
        let releases = &mut self.record.borrow_mut().releases;
        let Some(at) = releases.iter().position(|it| it.is(namespace, name)) else { return };
        let followers = releases.remove(at).followers;
        if let Some(before) = at.checked_sub(1) {
            releases[before].followers.extend(followers);
        }
    }

    /// Notes that these members come after the last release that the run has come by, and before any other.
    pub fn note_place(&self, ids: HashSet<&ObjectId>) {
        let (record, passed) = (&mut *self.record.borrow_mut(), self.passage.borrow().releases);
        for (number, release) in (1..).zip(&mut record.releases) {
            release.followers.retain(|id| !ids.contains(id) && record.members.contains_key(id));
            release.followers.extend(ids.iter().filter(|_| number == passed).map(|id| (*id).clone()));
        }
    }

    /// Lists an object of a release that is being taken over, as a member of long standing.
    pub fn inherit(&self, id: &ObjectId, uid: &str) {
        let (members, passage) = (&mut self.record.borrow_mut().members, &mut *self.passage.borrow_mut());
        passage.inherited.insert(uid.into());
        passage.added.extend((!members.contains_key(id)).then(|| id.clone()));
        let member: &mut Member = members.entry(id.clone()).or_default();
        member.uid = Some(uid.into());
    }

    pub fn has_inherited(&self, uid: &str) -> bool {
        self.passage.borrow().inherited.contains(uid)
    }

    pub fn is_inheriting(&self) -> bool {
        !self.passage.borrow().inherited.is_empty()
    }

    /// For a takeover that ends before it has changed anything.
    pub fn disinherit(&self) {
        std::mem::take(&mut self.passage.borrow_mut().added).iter().for_each(|id| self.forget(id));
    }
}
