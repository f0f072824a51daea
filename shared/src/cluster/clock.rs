//! The cluster's time, from the `Date` of its answers. Our wall clock may be wrong.

use std::cell::Cell;

use http::HeaderMap;
use http::header::DATE;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use tokio::time::Instant;

/// The latest time that the cluster is known to have reached, and when we knew. It can be a second slow, but not fast.
#[derive(Default)]
pub struct Clock(Cell<Option<(Timestamp, Instant)>>);

impl Clock {
    /// Our own time has to do until an answer has had a date.
    pub fn now(&self) -> Timestamp {
        self.0.get().and_then(|(stamp, seen)| stamp.checked_add(seen.elapsed()).ok()).unwrap_or_else(Timestamp::now)
    }

    pub(super) fn note(&self, headers: &HeaderMap) {
        let date = headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
        if let Some(date) = date.filter(|date| self.0.get().is_none() || *date > self.now()) {
            self.0.set(Some((date, Instant::now())));
        }
    }
}
