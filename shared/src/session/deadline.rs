//! When a run, or one stage of it, is stopped.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::model::stop::{Cause, Stop};

pub struct Deadline {
    /// The run's moment, and then the stage's if it has one.
    moments: Vec<watch::Sender<Option<Instant>>>,
    stage_limit: Option<Duration>,
}

fn stop_after(timeout: Duration, stop: Rc<Stop>) -> watch::Sender<Option<Instant>> {
    let (sender, mut receiver) = watch::channel(Instant::now().checked_add(timeout));
    tokio::task::spawn_local(async move {
        loop {
            let moment = *receiver.borrow_and_update();
            tokio::select! {
                () = sleep_until(moment.unwrap_or_else(Instant::now)), if moment.is_some() => return stop.trigger(Cause::Deadline),
                changed = receiver.changed() => if changed.is_err() { return },
            }
        }
    });
    sender
}

fn time_until(moment: &watch::Sender<Option<Instant>>) -> Duration {
    moment.borrow().map_or(Duration::MAX, |moment| moment.saturating_duration_since(Instant::now()))
}

impl Deadline {
    /// How long a single look may take.
    const ONE_LOOK: Duration = Duration::from_secs(30);

    pub fn start(timeout: Duration, stop: Rc<Stop>) -> Self {
        let timeout = if timeout.is_zero() { Self::ONE_LOOK } else { timeout };
        Self { moments: vec![stop_after(timeout, stop)], stage_limit: None }
    }

    pub(super) fn for_stage(&self, limit: Option<Duration>, stop: Rc<Stop>) -> Self {
        let own = limit.map(|limit| stop_after(limit, stop));
        Self { moments: self.moments.iter().cloned().chain(own).collect(), stage_limit: limit }
    }

    pub fn time_left(&self) -> Duration {
        self.moments.iter().map(time_until).min().unwrap_or_default()
    }

    /// The stage's own timeout, if that is over.
    pub fn passed_limit(&self) -> Option<Duration> {
        self.stage_limit.filter(|_| self.moments.last().is_some_and(|moment| time_until(moment).is_zero()))
    }

    pub(super) async fn paused<T>(&self, work: impl Future<Output = T>) -> T {
        let left = Vec::from_iter(self.moments.iter().map(time_until));
        for moment in &self.moments {
            moment.send_replace(None);
        }
        let output = work.await;
        for (moment, left) in self.moments.iter().zip(left) {
            moment.send_replace(Instant::now().checked_add(left));
        }
        output
    }
}
