//! What has become of each item of a phase so far.

use std::cell::{Cell, RefCell};

use tokio::sync::{OnceCell, SetOnce};

use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::object::ObjectId;
use crate::plan::Write;
use crate::removal::Family;

#[derive(Clone, Default)]
pub(super) enum Progress {
    #[default]
    Untouched,
    /// Its apply has begun, and has changed nothing so far.
    Applying,
    Applied(Write),
    /// We have asked for its deletion, and it or its dependents may linger.
    Deleting,
    Deleted,
    /// It was gone when its turn came, but its dependents may linger.
    Absent,
    /// It is gone, by someone else's doing.
    Vanished,
    /// A guard objected when its turn came.
    Kept,
}

#[derive(Default)]
pub(super) struct State {
    pub progress: RefCell<Progress>,
    /// The very object that we wrote, or first saw. No namesake answers for it.
    pub fence: RefCell<Option<Fence>>,
    /// The end of its one apply, however many steps ask for that.
    pub applied: OnceCell<Result<(), Failure>>,
    /// Whether the server accepts it, by a real write or by a dry run.
    pub is_valid: SetOnce<bool>,
    pub family: OnceCell<Family>,
    /// Something worth saying about a success.
    pub remark: RefCell<Option<Why>>,
    pub has_result: Cell<bool>,
    /// It is replaced around its running Pods.
    pub spares_dependents: Cell<bool>,
}

#[derive(Clone)]
pub(super) struct Fence {
    /// With the name that the server generated, if it did.
    pub id: ObjectId,
    pub uid: String,
    pub generation: i64,
}
