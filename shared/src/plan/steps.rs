//! The work of most phases: objects, what is done to each, and in which order.

use super::{Decision, Entry, Upgrade};
use crate::cluster::store::begin_reading;
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::marks::Moment;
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
    /// The Helm release whose objects these are.
    pub chart: Option<Upgrade>,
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
        self.items.is_empty() && self.kept.is_empty() && self.unserved.is_empty() && self.notes.is_empty()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Item, &Entry)> {
        self.items.iter().zip(&self.entries)
    }

    /// Whether an object other than a hook would be written. Hooks start afresh on every run.
    pub fn changes_anything(&self) -> bool {
        self.entries().any(|(item, entry)| !item.is_hook() && entry.writes())
    }

    pub fn batch<'a>(&'a self, session: &'a Session, set: Option<&'a Set>, readings: &Readings) -> Batch<'a> {
        begin_reading(&readings.store, &self.items);
        Batch::new(session, set, readings, &self.items, &self.order, &self.terms)
    }
}
