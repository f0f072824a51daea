//! What will be done to one object, and how sure that is.

use std::rc::Rc;

use serde_json::Value;

use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::rules::fields;
use crate::write::replacement::{Grounds, ImmutableChange};

#[derive(Clone, Debug)]
pub enum Action {
    Create,
    Update,
    /// It is as the manifest says.
    Leave,
    Replace(Grounds),
    Delete,
    Keep(Why),
    /// It is to be gone, and is.
    Absent,
    Await,
}

#[derive(Clone, Debug)]
pub enum Proof {
    /// The live object is looked at only at its turn.
    Unread,
    /// The live object was compared with the manifest. The server has not been asked.
    Read,
    Validated,
    /// The server can judge it only at its turn.
    Provisional {
        /// Continues "not validated until".
        until: String,
        /// The items of its phase that must be written first, if that is all that it takes.
        needs: Vec<usize>,
    },
    Refused(Failure),
}

/// What reading alone says. It is the same for every user, so the digest rests on it.
#[derive(Clone, Debug)]
pub struct Forecast {
    pub action: Action,
    /// The content that a live object would have, if a write might change it.
    pub after: Option<Rc<Value>>,
    /// A change that no update is known to make.
    pub frozen: Option<ImmutableChange>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub action: Action,
    pub proof: Proof,
    pub before: Option<Rc<Value>>,
    /// Whether `before` is what the cluster had. If not, its absence says nothing.
    pub is_read: bool,
    /// The server's answer to a dry run, or else the manifest.
    pub after: Option<Rc<Value>>,
    pub forecast: Forecast,
    /// Whether its step may replace the object, should an update prove impossible.
    pub may_replace: bool,
    /// Its Pods are restarted, because they have read configuration that the run takes back.
    pub restarts: bool,
    /// For a deletion: who has to stop using the object first.
    pub passing_user: Option<String>,
}

/// The server's word on an entry.
#[derive(Clone, Debug)]
pub struct Decision {
    pub action: Action,
    pub proof: Proof,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
}

impl Decision {
    /// What follows from an item's role alone.
    pub fn of(item: &Item) -> Self {
        let (action, before, after) = match item.role {
            Role::Apply => (Action::Create, None, Some(item.body.clone())),
            Role::Observe => (Action::Await, None, None),
            Role::Remove if item.uid.is_none() => (Action::Absent, None, None),
            Role::Remove => (Action::Delete, Some(item.body.clone()), None),
        };
        Self { action, proof: Proof::Unread, before, after }
    }

    /// For a manifest that the server has not accepted, or not been asked about.
    pub fn unproved(item: &Item, before: Option<Rc<Value>>, proof: Proof) -> Self {
        let action = if before.is_some() { Action::Update } else { Action::Create };
        Self { action, proof, before, after: Some(item.body.clone()) }
    }
}

impl From<Decision> for Entry {
    fn from(Decision { action, proof, before, after }: Decision) -> Self {
        let forecast = Forecast { action: action.clone(), after: None, frozen: None };
        Self {
            action,
            proof,
            before,
            is_read: false,
            after,
            forecast,
            may_replace: true,
            restarts: false,
            passing_user: None,
        }
    }
}

impl Entry {
    /// Takes the server's word. What it has accepted as an update or a creation stays one.
    pub fn adopt(&mut self, Decision { action, proof, before, after }: Decision) {
        self.may_replace &= !matches!(proof, Proof::Validated) || matches!(action, Action::Replace(_));
        self.action = if self.restarts && matches!(action, Action::Leave) { Action::Update } else { action };
        self.is_read |= matches!(proof, Proof::Validated);
        self.proof = proof;
        self.before = before;
        self.after = after;
    }

    /// The decision as a diff shows it: by the server's answer if there is one, and else by the forecast.
    pub fn as_shown(&self) -> Decision {
        let foreseen = self.forecast.after.clone().filter(|_| !self.is_validated());
        Decision {
            action: self.action.clone(),
            proof: self.proof.clone(),
            before: self.before.clone(),
            after: foreseen.or(self.after.clone()),
        }
    }

    pub fn refusal(&self) -> Option<&Failure> {
        if let Proof::Refused(failure) = &self.proof { Some(failure) } else { None }
    }

    pub fn writes(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update | Action::Replace(_) | Action::Delete)
    }

    pub fn is_validated(&self) -> bool {
        matches!(self.proof, Proof::Validated)
    }

    /// Whether it was made about this very state.
    pub fn holds_for(&self, live: &Value) -> bool {
        let is_same = |before: &Value| before.at("metadata.resourceVersion") == live.at("metadata.resourceVersion");
        self.before.as_deref().is_some_and(is_same)
    }

    /// Whether a write is known to change nothing of this state, not even an owner.
    pub fn needs_no_write(&self, live: &Value) -> bool {
        let has_same_owners = |after: &Value| {
            after.at("metadata.managedFields") == live.at("metadata.managedFields")
                && after.at("metadata.annotations") == live.at("metadata.annotations")
                && !fields::has_former_managers(live)
        };
        let is_shown = matches!(self.proof, Proof::Read) || self.after.as_deref().is_some_and(has_same_owners);
        matches!(self.action, Action::Leave) && self.holds_for(live) && is_shown
    }
}
