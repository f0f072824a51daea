//! Whether an object may be deleted. Every deletion is decided here: a delete request needs a [`Permit`].

mod facts;
mod guards;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use self::facts::{Facts, Scope, possible_adopter};
use self::guards::Guard;
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Keep;
use crate::model::object::ObjectId;

/// Why we want to delete an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// The user named it.
    Named,
    /// The user named its set.
    Member,
    /// It is not listed, and goes ahead of its Namespace or CRD while its operator still runs.
    Contents,
    Prune,
    Replace,
    /// A hook's delete policy asks for it.
    Hook,
    /// The run that is being undone made it.
    Undo,
    /// It is a record of our own.
    Bookkeeping,
}

/// How much a guard counts for an intent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Force {
    No,
    /// Unless `--allow-data-loss`.
    Flag,
    Yes,
}

/// Which intent heeds which guard. The first guard that objects gives the reason.
#[rustfmt::skip]
const TABLE: [(Guard, [Force; 8]); 14] = {
    use Force::{Flag, No, Yes};
    [
        //                       Named Member Contents Prune Replace Hook  Undo Bookkeeping
        (Guard::Controlled,      [No,   No,    No,      No,   Yes,    No,   No,  No]),
        (Guard::Marked,          [Yes,  Yes,   Flag,    Yes,  Yes,    Yes,  Yes, No]),
        (Guard::Permanent,       [Yes,  Yes,   No,      Yes,  Yes,    Yes,  Yes, No]),
        (Guard::ListedByOthers,  [No,   Yes,   No,      Yes,  No,     No,   Yes, No]),
        (Guard::AdoptedByHelm,   [No,   Yes,   No,      Yes,  No,     No,   Yes, No]),
        (Guard::Adopted,         [No,   Yes,   No,      Yes,  No,     No,   Yes, No]),
        (Guard::Data,            [No,   No,    No,      Flag, Flag,   Flag, Yes, No]),
        (Guard::HookData,        [Flag, No,    No,      No,   No,     No,   No,  No]),
        (Guard::InUse,           [No,   No,    No,      Yes,  Yes,    No,   Yes, No]),
        (Guard::BoundToKept,     [Yes,  Yes,   No,      Yes,  No,     No,   Yes, No]),
        (Guard::TakesKept,       [Yes,  Yes,   Yes,     Yes,  No,     No,   Yes, No]),
        (Guard::TakesMarked,     [Flag, Flag,  Flag,    Yes,  Yes,    Yes,  Yes, No]),
        (Guard::TakesTenant,     [No,   Flag,  No,      Yes,  No,     Yes,  Yes, No]),
        (Guard::TakesOthersData, [No,   Flag,  No,      No,   No,     No,   No,  No]),
    ]
};

impl Intent {
    fn guards(self, allow_data_loss: bool) -> impl Iterator<Item = (Guard, Force)> {
        let all = TABLE.into_iter().map(move |(guard, forces)| (guard, forces[self as usize]));
        all.filter(move |(_, force)| *force == Force::Yes || (*force == Force::Flag && !allow_data_loss))
    }

    /// Whether this mark forbids this kind of deletion.
    fn is_forbidden_by(self, keep: Keep) -> bool {
        match self {
            Self::Named | Self::Member | Self::Contents | Self::Bookkeeping => keep.from_delete,
            Self::Prune => keep.from_prune,
            Self::Replace | Self::Hook => keep.from_replacement(),
            Self::Undo => keep.from_delete || keep.from_prune,
        }
    }

    /// Whether a StatefulSet lets go of its claims first, whatever their marks.
    fn spares_claims(self) -> bool {
        matches!(self, Self::Replace | Self::Hook | Self::Undo)
    }

    /// The intent for unlisted objects that go ahead of their Namespace or CRD.
    pub fn for_contents(self) -> Self {
        if matches!(self, Self::Named | Self::Member) { Self::Contents } else { self }
    }

    /// Whether the answer depends on every claim that the object owns, and not only on the marked ones.
    pub fn guards_data(self, object: &Item, scope: &Scope) -> bool {
        let mut guards = self.guards(scope.allow_data_loss);
        guards.any(|(guard, _)| guard == Guard::Data || (guard == Guard::HookData && object.is_hook()))
    }

    /// Whether the answer depends on the marks of what would be taken along.
    pub fn guards_marks(self, scope: &Scope) -> bool {
        self.guards(scope.allow_data_loss).any(|(guard, _)| guard == Guard::TakesMarked)
    }
}

/// Leave to delete one object, and no namesake of it.
#[derive(Clone, Debug)]
pub struct Permit {
    resource: Rc<Resource>,
    id: ObjectId,
    uid: String,
    version: Option<String>,
    spares_claims: bool,
}

impl Permit {
    pub fn resource(&self) -> &Rc<Resource> {
        &self.resource
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Holds only while the object is at this resource version, so that a mark added since cannot be missed.
    pub fn only_at(self, version: &str) -> Self {
        Self { version: Some(version.into()).filter(|_| !version.is_empty()), ..self }
    }

    /// It is a StatefulSet that must let go of its claims first.
    pub fn spares_claims(&self) -> bool {
        self.spares_claims
    }
}

#[derive(Clone, Debug)]
pub struct Objection {
    pub why: Why,
    /// `--allow-data-loss` would lift it.
    pub yields_to_flag: bool,
}

impl Objection {
    /// The reason, with the way round it if there is one.
    pub fn with_advice(self) -> Why {
        let advice = if self.yields_to_flag { "; to delete it, add --allow-data-loss" } else { "" };
        Why { message: self.why.message + advice, ..self.why }
    }
}

/// `object` holds the live object. More facts can only turn a yes into a no, so a no without them is final.
pub fn may_delete(intent: Intent, object: &Item, scope: &Scope, facts: &Facts) -> Result<Permit, Objection> {
    let case = guards::Case { intent, object, scope, facts };
    for (guard, force) in intent.guards(scope.allow_data_loss) {
        if let Some(why) = guard.objection(&case) {
            return Err(Objection { why, yields_to_flag: force == Force::Flag });
        }
    }
    let (resource, id, uid) = (object.resource.clone(), object.id.clone(), object.body.uid().to_owned());
    Ok(Permit { resource, id, uid, version: None, spares_claims: case.spares_claims() })
}
