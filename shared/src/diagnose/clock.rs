//! The cluster's time, as far as its own timestamps prove it. Our wall clock may be wrong, so it is never read.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::Subject;
use crate::model::json::Json;

/// The latest time that the cluster is known to have reached, and when we knew. It can be slow, but not fast.
#[derive(Default)]
pub(super) struct Clock(Option<(Timestamp, Instant)>);

impl Clock {
    pub(super) fn at(&self, moment: Instant) -> Timestamp {
        let Some((stamp, seen)) = self.0 else { return Timestamp::UNIX_EPOCH };
        let time = if moment >= seen { stamp.checked_add(moment - seen) } else { stamp.checked_sub(seen - moment) };
        time.unwrap_or(stamp)
    }

    /// Only stamps of the control plane count, as a node's clock is no better than ours.
    pub(super) fn note(&mut self, object: &Value) {
        let writes = object.items("metadata.managedFields").iter().filter_map(|entry| entry.time("time"));
        let renewal = object.time("spec.renewTime").filter(|_| object.text("kind") == "Lease");
        writes.chain(renewal).chain(object.time("metadata.creationTimestamp")).for_each(|stamp| self.reach(stamp));
    }

    pub(super) fn note_subject(&mut self, subject: &Subject) {
        let Some(live) = &subject.live else { return };
        self.note(live);
        let created = live.time("metadata.creationTimestamp");
        if let Some(stamp) = created.and_then(|time| time.checked_add(subject.stalled).ok()) {
            self.reach(stamp);
        }
    }

    fn reach(&mut self, stamp: Timestamp) {
        let now = Instant::now();
        if stamp > self.at(now) {
            self.0 = Some((stamp, now));
        }
    }
}

/// Zero if `since` is not before `now`.
pub(super) fn age(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}
