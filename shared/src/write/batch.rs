//! The objects of one phase, together with the means to write them.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::replicas::is_autoscaler;
use super::{ApiError, Failure, Tenure};
use crate::cluster::store::Store;
use crate::inventory::journal::Journal;
use crate::inventory::set::Set;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::Recreate;
use crate::model::object::ObjectId;
use crate::removal::{Deletion, Inspector, Readings};
use crate::rules::deletion::Intent;
use crate::rules::fields;
use crate::rules::order::{Order, Relations};
use crate::session::Session;

/// The terms on which a phase's objects are written and deleted. It is plain data, and a part of the plan.
#[derive(Clone, Default)]
pub struct Terms {
    pub lifecycle: Lifecycle,
    pub manager: String,
    /// What the flags allow, over and above each object's marks.
    pub recreate: Recreate,
    pub deletion: Deletion,
    pub inherited: Option<Inherited>,
    /// Present if the objects are a chart's.
    pub tenure: Option<Rc<Tenure>>,
    /// The objects that come from another release of the run, or into a release from the set.
    pub moved: HashSet<ObjectId>,
    pub force_conflicts: bool,
    /// Former members will go afterwards, and may hold something that an object needs now.
    pub prunes_later: bool,
    /// The run has pruned the objects' autoscalers, so that their replicas are ours again.
    pub takes_replicas: bool,
    /// The objects are test hooks.
    pub is_test: bool,
}

/// The Helm release whose fields become ours.
#[derive(Clone)]
pub struct Inherited {
    pub namespace: String,
    pub name: String,
    /// The UIDs of the objects that its record lists.
    pub uids: HashSet<String>,
}

impl Terms {
    pub fn of(session: &Session, lifecycle: Lifecycle, set: Option<&Set>) -> Self {
        let manager = session.settings.writing.manager.clone();
        let force_conflicts = session.settings.writing.force_conflicts;
        Self {
            lifecycle,
            manager,
            force_conflicts,
            deletion: Deletion::new(session, Intent::Named, set),
            ..Self::default()
        }
    }

    /// The same terms under Helm's field manager.
    pub fn for_release(&self) -> Self {
        Self { manager: fields::helm::MANAGER.into(), inherited: None, ..self.clone() }
    }

    /// A live object in which the fields of whoever had it before are a former manager's, and so become ours. `None` if
    /// there are no such fields.
    pub fn as_ours(&self, item: &Item, live: &Value) -> Option<Value> {
        match &self.tenure {
            Some(tenure) => {
                tenure.as_ours(item, live, self.moved.contains(&item.id)).filter(|_| item.release.is_some())
            }
            None => self.takes_from_helm(item, live).then(|| fields::helm::as_former(live)),
        }
    }

    /// Whether a manager is one whose fields [become ours](Self::as_ours).
    pub fn is_predecessor(&self, id: &ObjectId, manager: &str) -> bool {
        let is_applier =
            self.tenure.as_ref().is_some_and(|tenure| tenure.applier == manager && self.moved.contains(id));
        manager == fields::helm::MANAGER || is_applier
    }

    pub fn check_owner(&self, item: &Item, live: &Value) -> Result<(), Failure> {
        let tenure = self.tenure.as_ref().filter(|_| item.release.is_some() && !self.moved.contains(&item.id));
        tenure.map_or(Ok(()), |tenure| tenure.check_owner(item, live))
    }

    fn takes_from_helm(&self, item: &Item, live: &Value) -> bool {
        if self.moved.contains(&item.id) {
            return fields::helm::has_fields(live);
        }
        let Some(Inherited { namespace, name, uids }) = &self.inherited else { return false };
        // Hooks and the CRDs of a chart's `crds/` do not say whose they are.
        let is_unmarked_part = || item.id.is_crd() || item.is_hook() || uids.contains(live.uid());
        let release = fields::helm::release_of(live);
        fields::helm::has_fields(live) && release.map_or_else(is_unmarked_part, |release| release == (namespace, name))
    }
}

pub struct Batch<'a> {
    pub session: &'a Session,
    pub store: Rc<Store>,
    /// The set whose lock the run holds.
    pub set: Option<&'a Set>,
    pub items: &'a [Item],
    pub order: &'a Order,
    pub terms: &'a Terms,
    pub autoscalers: Vec<&'a Item>,
    pub inspector: Inspector<'a>,
    pub journal: Journal<'a>,
    /// The items that have been written, and that no decision needs to wait for any more.
    written: Vec<Cell<bool>>,
}

/// One object of a batch.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub batch: &'a Batch<'a>,
    pub at: usize,
    pub item: &'a Item,
    pub terms: &'a Terms,
    pub session: &'a Session,
    pub store: &'a Store,
}

impl<'a> Batch<'a> {
    pub fn new(
        session: &'a Session,
        set: Option<&'a Set>,
        readings: &Readings,
        items: &'a [Item],
        order: &'a Order,
        terms: &'a Terms,
    ) -> Self {
        Self {
            store: readings.store.clone(),
            autoscalers: items.iter().filter(|item| item.role != Role::Remove && is_autoscaler(&item.id)).collect(),
            inspector: Inspector::new(session, readings, &terms.deletion),
            journal: Journal::open(&session.api, set),
            written: vec![Cell::default(); items.len()],
            session,
            set,
            items,
            order,
            terms,
        }
    }

    pub fn target(&self, at: usize) -> Target<'_> {
        Target { batch: self, at, item: &self.items[at], terms: self.terms, session: self.session, store: &self.store }
    }
}

impl<'a> Target<'a> {
    /// The set that the object belongs to.
    pub fn set(&self) -> Option<&'a Set> {
        self.batch.set.filter(|_| self.item.can_join())
    }

    pub fn relations(&self) -> &'a Relations {
        &self.batch.order.relations[self.at]
    }

    pub fn sibling(&self, at: usize) -> Self {
        self.batch.target(at)
    }

    pub fn is_written(&self) -> bool {
        self.batch.written[self.at].get()
    }

    pub fn note_written(&self) {
        self.batch.written[self.at].set(true);
    }

    /// The server's refusal, with the way round it if there is one.
    pub fn explain_refusal(&self, error: ApiError) -> Failure {
        let has_history_here =
            |set: &Set| set.parent.namespace == self.item.id.namespace && set.history().last_good().is_some();
        let advice = if self.item.id.is_secret()
            && error.quota_excess().is_some()
            && self.batch.set.is_some_and(has_history_here)
        {
            Some(
                "The Secrets of the set's history count too. To keep fewer, run again with a lower --history, twice if need be.",
            )
        } else if self.terms.prunes_later && error.is_held_by_another() {
            Some("If a former member of the set holds what it needs, run again with --prune-first.")
        } else if error.is_namespace_absent() {
            Some("Add the Namespace to the input, or run again with --create-namespace.")
        } else {
            None
        };
        Failure { advice: advice.map(str::to_owned), ..error.into() }
    }
}
