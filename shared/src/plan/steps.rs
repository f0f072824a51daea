//! The work of most phases: objects, what is done to each, and in which order.

use std::rc::Rc;

use super::release::{Revising, calls_for_revision, is_passing};
use super::{Action, Decision, Entry, Forecast, Proof};
use crate::cluster::store::begin_reading;
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::marks::{Marks, Moment};
use crate::model::object::ObjectId;
use crate::removal::{Readings, Survey};
use crate::rules::order::{self, Order};
use crate::session::Session;
use crate::write::{Batch, Terms};

#[derive(Clone, Default)]
pub struct Steps {
    pub items: Vec<Item>,
    /// One for each item.
    pub entries: Vec<Entry>,
    pub order: Order,
    pub terms: Terms,
    /// What was meant to go and stays, with the reason.
    pub kept: Vec<(Item, Why)>,
    /// What is to be gone and is, since the cluster does not have its kind. Each comes with its API version.
    pub unserved: Vec<(ObjectId, String)>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The objects of an unchanged release that have come and gone by design.
    pub spent: Vec<Item>,
    pub revision: Option<Revising>,
    /// Continues "not validated until", if what the server refuses now may be fine when the turn of these steps comes.
    pub doubt: Option<String>,
}

impl Steps {
    /// Puts items in order, and leaves each to be looked at when its turn comes.
    pub fn unread(mut items: Vec<Item>, wait: bool, terms: Terms) -> Result<Self, Fatal> {
        order::sort(&mut items);
        let order = order::plan(&items, &order::Options { wait, ..order::Options::default() })?;
        Ok(Self::in_order(items, order, terms))
    }

    pub fn in_order(items: Vec<Item>, order: Order, terms: Terms) -> Self {
        let entries = items.iter().map(|item| Decision::of(item).into()).collect();
        Self { items, entries, order, terms, ..Self::default() }
    }

    /// Those of `hooks` that run at one moment.
    pub fn of_hooks(hooks: &[Item], moment: Moment, terms: Terms) -> Result<Self, Fatal> {
        let due = hooks.iter().filter(|hook| hook.runs_at(moment));
        Self::unread(due.map(|hook| Item { role: Role::Apply, uid: None, ..hook.clone() }).collect(), true, terms)
    }

    /// Deletes what a survey has doomed.
    pub fn of_survey(survey: Survey, wait: bool, terms: Terms) -> Result<Self, Fatal> {
        let Survey { deletion, doomed, kept, mut passing_users, notices } = survey;
        let mut steps = Self { kept, warnings: notices, ..Self::unread(doomed, wait, Terms { deletion, ..terms })? };
        for (item, entry) in steps.items.iter().zip(&mut steps.entries) {
            entry.passing_user = passing_users.remove(&item.id);
        }
        Ok(steps)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
            && self.kept.is_empty()
            && self.unserved.is_empty()
            && self.notes.is_empty()
            && self.spent.is_empty()
            && self.revision.is_none()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Item, &Entry)> {
        self.items.iter().zip(&self.entries)
    }

    /// Whether an object other than a hook would be written. Hooks start afresh on every run.
    pub fn changes_anything(&self) -> bool {
        self.revision.is_some() || self.entries().any(|(item, entry)| !item.is_hook() && entry.writes())
    }

    /// Makes the steps of a release that proves to be unchanged do nothing but wait: no revision, no hook and no write.
    pub fn settle(&mut self) {
        let is_unchanged = |revision: &mut Revising| {
            !revision.is_news
                && !self.items.iter().zip(&self.entries).any(|(item, entry)| calls_for_revision(item, entry))
        };
        let Some(Revising { wait, .. }) = self.revision.take_if(is_unchanged) else { return };
        for (mut item, mut entry) in std::mem::take(&mut self.items).into_iter().zip(std::mem::take(&mut self.entries))
        {
            if item.is_hook() {
                continue;
            }
            if is_passing(&item) && entry.before.is_none() {
                self.spent.push(item);
                continue;
            }
            if item.role == Role::Apply {
                item.marks = Rc::new(Marks { create_only: true, ..(*item.marks).clone() });
                entry.forecast = Forecast { action: Action::Leave, after: None, frozen: None };
                entry.adopt(Decision {
                    action: Action::Leave,
                    proof: Proof::Read,
                    before: entry.before.clone(),
                    after: entry.before.clone(),
                });
            }
            self.items.push(item);
            self.entries.push(entry);
        }
        self.order = order::plan(&self.items, &order::Options { wait, ..order::Options::default() })
            .expect("fewer objects make no new cycle");
    }

    pub fn batch<'a>(&'a self, session: &'a Session, set: Option<&'a Set>, readings: &Readings) -> Batch<'a> {
        begin_reading(&readings.store, &self.items);
        Batch::new(session, set, readings, &self.items, &self.order, &self.terms)
    }
}
