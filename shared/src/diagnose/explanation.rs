//! Where the chain from an object ends.

use super::facts::Query;
use crate::model::error::Why;
use crate::model::reason::Reason;

/// A cause. Its `why` names nothing that differs between the objects that it holds up, or between rounds.
#[derive(Clone, Debug)]
pub(super) struct Cause {
    pub why: Why,
    pub next: String,
    /// The log that `--logs` shows with it.
    pub log: Option<Query>,
    /// Whether it takes a change to end it, so that `--fail-fast` gives up.
    pub is_hopeless: bool,
    /// When the attempt began that has failed in this way, if that is known.
    pub tried_at: Option<jiff::Timestamp>,
}

impl Cause {
    pub(super) fn new(reason: Reason, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { why: Why::new(reason, message), next: next.into(), log: None, is_hopeless: false, tried_at: None }
    }

    pub(super) fn hopeless_if(self, is_hopeless: bool) -> Self {
        Self { is_hopeless, ..self }
    }

    pub(super) fn tried_at(self, tried_at: Option<jiff::Timestamp>) -> Self {
        Self { tried_at, ..self }
    }
}

/// Something that works on objects, and may have stopped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Component {
    Controllers,
    GarbageCollector,
    Scheduler,
    NamedScheduler(String),
    /// For the resource with this name, such as `widgets.example.org`.
    Operator(String),
}

#[derive(Clone, Debug)]
pub(super) enum Explanation {
    Found(Cause),
    /// A component has yet to do something. `task` tells this piece of work from others.
    WaitsFor {
        by: Component,
        task: String,
    },
    /// The next move may be the controllers', which matters only if they are known to be down.
    UpToControllers,
    /// Nothing is wrong, or nothing that can be seen.
    Clear,
}

impl Explanation {
    pub(super) fn waits_for(by: Component, task: &str) -> Self {
        Self::WaitsFor { by, task: task.into() }
    }

    /// The first hopeless cause, or the first cause, or else the one that comes closest.
    pub(super) fn best(explanations: impl IntoIterator<Item = Self>) -> Self {
        let mut best = Self::Clear;
        for explanation in explanations {
            match (&explanation, &best) {
                (Self::Found(cause), _) if cause.is_hopeless => return explanation,
                (_, Self::Found(_)) => {}
                (Self::Found(_), _) | (Self::WaitsFor { .. }, Self::UpToControllers) | (_, Self::Clear) => {
                    best = explanation
                }
                _ => {}
            }
        }
        best
    }
}

impl From<Cause> for Explanation {
    fn from(cause: Cause) -> Self {
        Self::Found(cause)
    }
}

impl From<Option<Cause>> for Explanation {
    fn from(cause: Option<Cause>) -> Self {
        cause.map_or(Self::Clear, Self::Found)
    }
}
