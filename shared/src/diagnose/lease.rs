//! What a leader's lease, seen round after round, says about its holder.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::clock;
use crate::model::json::Json;

/// One change of hands is a failover. Two within this time are a pattern; a kubelet's back-off is at most five minutes.
const UNSETTLED: Duration = Duration::from_secs(6 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeaseState {
    Held,
    Expired,
    ChangingHands,
}

#[derive(Clone, Default)]
pub(super) struct LeaseHistory {
    /// The lease's spec, and when we first saw it so.
    last: Option<(Value, Instant)>,
    handovers: Vec<Instant>,
}

impl LeaseHistory {
    /// `now` is the cluster's time at `moment`.
    pub(super) fn observe(&mut self, lease: &Value, now: Timestamp, moment: Instant) -> LeaseState {
        let spec = &lease["spec"];
        let mut has_moved = false;
        if let Some((last, _)) = self.last.take_if(|(last, _)| last != spec) {
            let handovers = spec.number("leaseTransitions") - last.number("leaseTransitions");
            self.handovers.extend((0..handovers.min(2)).map(|_| moment));
            has_moved = true;
        }
        let unmoved = moment - self.last.get_or_insert_with(|| (spec.clone(), moment)).1;
        self.handovers.retain(|at| moment - *at < UNSETTLED);

        let term = Duration::from_secs(spec.number("leaseDurationSeconds").unsigned_abs());
        let age = spec.time("renewTime").map(|renewed| clock::age(renewed, now)).unwrap_or_default();
        if self.handovers.len() >= 2 {
            LeaseState::ChangingHands
        } else if !has_moved && age.max(unmoved) > term {
            LeaseState::Expired
        } else {
            LeaseState::Held
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each look is: our seconds, the cluster's seconds, the lease's renewal, its transitions.
    fn states(looks: &[(u64, i64, i64, i64)]) -> Vec<LeaseState> {
        let (mut history, start) = (LeaseHistory::default(), Instant::now());
        let time = |seconds: i64| Timestamp::from_second(seconds).unwrap();
        let look = |&(ours, now, renewed, transitions): &(u64, i64, i64, i64)| {
            let renewed = time(renewed).to_string();
            let spec = json!({"leaseDurationSeconds": 15, "renewTime": renewed, "leaseTransitions": transitions});
            history.observe(&json!({"spec": spec}), time(now), start + Duration::from_secs(ours))
        };
        looks.iter().map(look).collect()
    }

    #[test]
    fn a_lease_expires_by_the_clusters_time_or_by_standing_still() {
        assert_eq!(states(&[(0, 1000, 900, 0)]), [LeaseState::Expired]);
        assert_eq!(
            states(&[(0, 0, 900, 0), (8, 0, 900, 0), (16, 0, 900, 0)])[1..],
            [LeaseState::Held, LeaseState::Expired]
        );
    }

    #[test]
    fn a_lease_that_moves_is_held_however_slow_its_holders_clock() {
        assert_eq!(states(&[(0, 1000, 900, 0), (4, 1004, 904, 0)])[1], LeaseState::Held);
    }

    #[test]
    fn one_failover_is_not_a_restart_loop() {
        let looks = [(0, 0, 0, 7), (4, 4, 4, 8), (8, 8, 8, 9), (400, 400, 400, 9)];
        assert_eq!(states(&looks), [LeaseState::Held, LeaseState::Held, LeaseState::ChangingHands, LeaseState::Held]);
    }
}
