//! Stopping: a deadline, a signal or a failure ends waits at once, but never a change that is half made.
//!
//! Work runs under [`Stop::guard`] and is cancelled by being dropped. While it holds a [`Shield`] it is given more time.

use std::cell::{Cell, RefCell};
use std::future::{Future, pending, poll_fn};
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::model::error::Exit;

/// Long enough for the answer to a write that is already on its way.
pub const FINISH_WRITE: Duration = Duration::from_secs(2);
/// What a delete-and-create pair gets.
pub const FINISH_REPLACEMENT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Something failed for good, so that waiting for the rest is pointless.
    Failure,
    Deadline,
    Signal(Exit),
}

#[derive(Default)]
pub struct Stop {
    cause: Cell<Option<Cause>>,
    /// When the deadline or the first signal came.
    time_up_at: Cell<Option<Instant>>,
    forced: Cell<bool>,
    changed: Notify,
    follow_up: RefCell<Option<Rc<Stop>>>,
    branches: RefCell<Vec<Weak<Stop>>>,
}

struct Scope {
    stop: Rc<Stop>,
    shields: RefCell<Vec<Duration>>,
}

tokio::task_local! {
    static SCOPE: Rc<Scope>;
}

impl Stop {
    pub fn cause(&self) -> Option<Cause> {
        self.cause.get()
    }

    /// A signal overrides any other cause, and a second one ends shielded work too.
    pub fn trigger(&self, cause: Cause) {
        match (self.cause.get(), cause) {
            (Some(Cause::Signal(_)), Cause::Signal(_)) => self.forced.set(true),
            (Some(Cause::Signal(_)), _) | (Some(Cause::Deadline), Cause::Failure) => {}
            _ => self.cause.set(Some(cause)),
        }
        if cause != Cause::Failure && self.time_up_at.get().is_none() {
            self.time_up_at.set(Some(Instant::now()));
        }
        self.changed.notify_waiters();
        self.branches.borrow().iter().filter_map(Weak::upgrade).for_each(|branch| branch.trigger(cause));
        if let Some(follow_up) = self.follow_up.borrow().as_ref().filter(|_| cause != Cause::Deadline) {
            follow_up.trigger(cause);
        }
    }

    /// A fresh start, for work that has a deadline of its own. Whatever else stops this one later stops that too.
    pub fn follow_up(&self) -> Rc<Self> {
        self.follow_up.borrow_mut().insert(Rc::default()).clone()
    }

    /// For work that may stop by itself. Whatever stops this one later stops that too.
    pub fn branch(&self) -> Rc<Self> {
        let branch = Rc::<Self>::default();
        self.branches.borrow_mut().push(Rc::downgrade(&branch));
        branch
    }

    /// Lets the clean-up after a failure run.
    pub fn resume_after_failure(&self) {
        if self.cause.get() == Some(Cause::Failure) {
            self.cause.set(None);
        }
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    /// Returns once the deadline or a signal has come.
    pub async fn time_up(&self) {
        self.until(|| self.time_up_at.get().is_some()).await;
    }

    /// Runs `work` until it ends, or is stopped (`None`). Guards do not nest.
    pub async fn guard<T>(self: &Rc<Self>, work: impl Future<Output = T>) -> Option<T> {
        let scope = Rc::new(Scope { stop: self.clone(), shields: RefCell::default() });
        let mut work = pin!(SCOPE.scope(scope.clone(), work));
        tokio::select! {
            biased;
            () = self.until(|| self.cause.get().is_some()) => {}
            output = &mut work => return Some(output),
        }
        let stopped_at = Instant::now();
        let grace = || scope.shields.borrow().iter().max().copied();
        let mut timer = pin!(sleep_until(stopped_at + grace()?));
        let mut forced = pin!(self.until(|| self.forced.get()));
        let mut time_up = pin!(self.time_up());
        poll_fn(|context| {
            if let Poll::Ready(output) = work.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            }
            let Some(grace) = grace() else { return Poll::Ready(None) };
            // Another object's failure is no reason to leave this one deleted, so it does not start the clock.
            let counted_from = match self.time_up_at.get() {
                _ if grace <= FINISH_WRITE => stopped_at,
                Some(moment) => moment,
                None => return time_up.as_mut().poll(context).map(|()| None),
            };
            timer.as_mut().reset(counted_from + grace);
            let over = timer.as_mut().poll(context).is_ready() || forced.as_mut().poll(context).is_ready();
            if over { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }
}

pub struct Shield {
    scope: Option<Rc<Scope>>,
    grace: Duration,
}

/// Announces a change. After a stop it never returns, unless the change is part of a replacement that has begun.
pub async fn shield(grace: Duration) -> Shield {
    let scope = SCOPE.try_with(Rc::clone).ok();
    if let Some(scope) = &scope {
        let mid_replacement = scope.shields.borrow().iter().any(|held| *held > FINISH_WRITE);
        if scope.stop.cause().is_some() && !mid_replacement {
            pending::<()>().await;
        }
        scope.shields.borrow_mut().push(grace);
    }
    Shield { scope, grace }
}

impl Drop for Shield {
    fn drop(&mut self) {
        if let Some(scope) = &self.scope {
            let mut shields = scope.shields.borrow_mut();
            if let Some(position) = shields.iter().position(|held| *held == self.grace) {
                shields.swap_remove(position);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    async fn stopped_after_a_second<T>(work: impl Future<Output = T>) -> Option<T> {
        let stop = Rc::new(Stop::default());
        let trigger = async {
            sleep(Duration::from_secs(1)).await;
            stop.trigger(Cause::Deadline);
        };
        tokio::join!(stop.guard(work), trigger).0
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_in_flight_finishes_and_the_next_never_starts() {
        let writes = Cell::new(0);
        let outcome = stopped_after_a_second(async {
            for _ in 0..2 {
                let _shield = shield(FINISH_WRITE).await;
                sleep(Duration::from_millis(1200)).await;
                writes.set(writes.get() + 1);
            }
        });
        assert_eq!(outcome.await, None);
        assert_eq!(writes.get(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_failure_elsewhere_a_replacement_goes_on_until_the_deadline() {
        for (seconds, expected) in [(329, Some(())), (332, None)] {
            let stop = Rc::new(Stop::default());
            let replacement = async {
                let _pair = shield(FINISH_REPLACEMENT).await;
                sleep(Duration::from_secs(seconds)).await;
            };
            let triggers = async {
                for (seconds, cause) in [(1, Cause::Failure), (299, Cause::Deadline)] {
                    sleep(Duration::from_secs(seconds)).await;
                    stop.trigger(cause);
                }
            };
            assert_eq!(tokio::join!(stop.guard(replacement), triggers).0, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_replacement_gets_thirty_seconds_more_and_may_write() {
        let replacement = |seconds| async move {
            let _pair = shield(FINISH_REPLACEMENT).await;
            sleep(Duration::from_secs(seconds)).await;
            drop(shield(FINISH_WRITE).await);
        };
        assert_eq!(stopped_after_a_second(replacement(30)).await, Some(()));
        assert_eq!(stopped_after_a_second(replacement(32)).await, None);
    }
}
