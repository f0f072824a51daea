//! The questions that a run asks of a set's record, and the notes that it makes there. [`Set::save`] stores them.

use std::collections::{BTreeSet, HashSet};

use super::{Member, Set};
use crate::model::object::ObjectId;

impl Set {
    pub fn members(&self) -> Vec<(ObjectId, Member)> {
        self.record.borrow().members.clone().into_iter().collect()
    }

    pub fn member(&self, id: &ObjectId) -> Option<Member> {
        self.record.borrow().members.get(id).cloned()
    }

    /// Lists an object before it is written. Without a UID it is pending; `is_prefix` is for `generateName`.
    pub fn expect(&self, id: &ObjectId, uid: Option<String>, keep: bool, is_prefix: bool) {
        let record = &mut *self.record.borrow_mut();
        let new = record.members.get(id).is_none_or(|member| member.new);
        let list = if is_prefix { &mut record.generated } else { &mut record.members };
        list.insert(id.clone(), Member { uid, keep, new });
    }

    pub fn note_uid(&self, id: &ObjectId, uid: &str) {
        let new = Member { new: true, ..Member::default() };
        self.record.borrow_mut().members.entry(id.clone()).or_insert(new).uid = Some(uid.to_owned());
    }

    /// For a member that is about to get another UID. Returns whether that is news.
    pub fn make_pending(&self, id: &ObjectId) -> bool {
        self.record.borrow_mut().members.get_mut(id).and_then(|member| member.uid.take()).is_some()
    }

    pub fn forget(&self, id: &ObjectId) {
        let record = &mut *self.record.borrow_mut();
        record.members.remove(id);
        record.replacing.remove(id);
    }

    pub fn start_afresh(&self) {
        self.record.take();
    }

    /// The run has ended well, so that none of its members is new any more.
    pub fn note_success(&self) {
        self.record.borrow_mut().members.values_mut().for_each(|member| member.new = false);
    }

    /// The members whose names the server may have generated without our hearing of it.
    pub fn prefixes(&self) -> Vec<(ObjectId, Member)> {
        self.record.borrow().generated.clone().into_iter().collect()
    }

    /// Lists what was `found` under those prefixes in their place.
    pub fn resolve_prefixes(&self, found: Vec<(ObjectId, Member)>) {
        let record = &mut *self.record.borrow_mut();
        for (id, member) in found {
            let keep = member.keep;
            record.members.entry(id).or_insert(member).keep |= keep;
        }
        record.generated.clear();
    }

    pub fn created_namespaces(&self) -> BTreeSet<String> {
        self.record.borrow().created_namespaces.clone()
    }

    pub fn note_created_namespace(&self, name: &str) {
        self.record.borrow_mut().created_namespaces.insert(name.into());
    }

    /// The UIDs of what members are known to have made, which outlive the members that show it.
    pub fn made(&self) -> HashSet<String> {
        self.record.borrow().made.iter().cloned().collect()
    }

    pub fn note_made(&self, uids: impl IntoIterator<Item = String>) {
        self.record.borrow_mut().made.extend(uids);
    }
}
