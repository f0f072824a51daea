//! The questions that a run asks of a set's record, and the notes that it makes there. [`Set::save`] stores them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::{Member, Record};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{Keep, VERSIONED, split_version};
use crate::model::object::ObjectId;

pub struct MemberList {
    record: Rc<RefCell<Record>>,
    /// The UIDs of the objects of a Helm release, which get their label only when its takeover ends.
    inherited: RefCell<HashSet<String>>,
    /// Those of them that the record did not have.
    added: RefCell<Vec<ObjectId>>,
}

/// An object that is about to be applied as a member.
pub struct Joining<'a> {
    pub item: &'a Item,
    pub live: Option<&'a Value>,

    pub has_label: bool,
    /// The name of its stage, if it is applied by one.
    pub stage: Option<&'a str>,
    /// The run goes back, which takes no protection away.
    pub is_restored: bool,
}

impl MemberList {
    pub(super) fn of(record: Rc<RefCell<Record>>) -> Self {
        Self { record, inherited: RefCell::default(), added: RefCell::default() }
    }

    /// Lists an object before it is written.
    pub fn expect(&self, &Joining { item, live, has_label, stage, is_restored }: &Joining<'_>) {
        let record = &mut *self.record.borrow_mut();
        let known = record.members.get(&item.id);
        let loses_mark = live.is_some_and(|live| Keep::read(live).or(item.marks.keep) != item.marks.keep);
        let was_kept = loses_mark || known.is_some_and(|member| member.keep);
        let member = Member {
            uid: live.map(|live| live.uid().to_owned()),
            stage: stage.map(str::to_owned).or_else(|| known?.stage.clone()),
            keep: item.is_in_kept_stage || (is_restored && was_kept),
            new: known.is_none_or(|member| member.new),
            adopted: live.is_some() && known.is_none_or(|member| member.adopted || !has_label),
        };
        if let Some((name, number)) = split_version(&item.id.name).filter(|_| item.body.annotation(VERSIONED).is_some())
        {
            let highest = record.versions.entry(ObjectId { name: name.into(), ..item.id.clone() }).or_default();
            highest.number = number.max(highest.number);
        }
        let list = if item.has_generated_name() { &mut record.generated } else { &mut record.members };
        list.insert(item.id.clone(), member);
    }

    /// Returns whether it is news that the member existed before it joined.
    pub fn note_adoption(&self, id: &ObjectId) -> bool {
        self.record.borrow_mut().members.get_mut(id).is_some_and(|member| !std::mem::replace(&mut member.adopted, true))
    }

    /// The highest number that each versioned object has ever had.
    pub fn versions(&self) -> HashMap<ObjectId, u64> {
        self.record.borrow().versions.iter().map(|(id, highest)| (id.clone(), highest.number)).collect()
    }

    /// Lists an object of a release that is being taken over, as a member of long standing.
    pub fn inherit(&self, id: &ObjectId, uid: &str) {
        let members = &mut self.record.borrow_mut().members;
        self.inherited.borrow_mut().insert(uid.into());
        self.added.borrow_mut().extend((!members.contains_key(id)).then(|| id.clone()));
        let member = members.entry(id.clone()).or_insert(Member { adopted: true, ..Member::default() });
        member.uid = Some(uid.into());
    }

    pub fn has_inherited(&self, uid: &str) -> bool {
        self.inherited.borrow().contains(uid)
    }

    /// For a takeover that ends before it has changed anything.
    pub fn disinherit(&self) {
        self.added.take().iter().for_each(|id| self.forget(id));
    }

    pub fn all(&self) -> Vec<(ObjectId, Member)> {
        self.record.borrow().members.clone().into_iter().collect()
    }

    pub fn get(&self, id: &ObjectId) -> Option<Member> {
        self.record.borrow().members.get(id).cloned()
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

    /// A run that has applied these members has ended well, so that they are not new any more.
    pub fn note_success(&self, applied: &HashSet<&ObjectId>) {
        for (id, member) in &mut self.record.borrow_mut().members {
            member.new &= !applied.contains(id);
        }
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
