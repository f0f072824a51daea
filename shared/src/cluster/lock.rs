//! The lock that a run holds on a set's record or a release's: who holds it, and when it may be taken from them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use crate::model::json::Json;
use crate::model::marks::LOCK;

/// A lock that has not been renewed for this long belongs to a run that died.
pub const LEASE: Duration = Duration::from_secs(15);
pub const RENEWAL: Duration = Duration::from_secs(4);
/// Beyond this, a lock's age is believed although its holder's clock may differ from ours.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    /// Names the space in which `pid` means something; empty where we cannot tell.
    machine: String,
    pid: u32,
    since: String,
    renewed: String,
}

/// One boot of one PID namespace.
fn machine() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let processes = std::fs::read_link("/proc/self/ns/pid").ok();
    boot.zip(processes).map(|(boot, processes)| format!("{}/{}", boot.trim(), processes.display())).unwrap_or_default()
}

/// Watches another run's lock for signs of life.
#[derive(Default)]
pub struct Vigil(Option<(Lock, Instant)>);

impl Vigil {
    /// To be asked again and again, with the lock as it is then.
    pub fn is_held(&mut self, lock: &Lock) -> bool {
        self.0.take_if(|(seen, _)| seen != lock);
        !lock.is_abandoned() && self.0.get_or_insert((lock.clone(), Instant::now())).1.elapsed() < LEASE
    }
}

impl Lock {
    pub fn for_this_run() -> Self {
        let now = jiff::Timestamp::now().to_string();
        Self { machine: machine(), pid: std::process::id(), since: now.clone(), renewed: now }
    }

    pub fn on(record: &Value) -> Option<Self> {
        serde_json::from_str(record.annotation(LOCK)?).ok()
    }

    pub fn renewed(&self) -> Value {
        let renewed = Self { renewed: jiff::Timestamp::now().to_string(), ..self.clone() };
        serde_json::to_string(&renewed).unwrap_or_default().into()
    }

    pub fn explanation(&self, held: &str) -> String {
        let since =
            self.since.parse().map_or_else(|_| self.since.clone(), |since: jiff::Timestamp| format!("{since:.0}"));
        format!("another run (process {}) has held {held} since {since}", self.pid)
    }

    pub fn has_same_holder(&self, other: &Self) -> bool {
        (&self.machine, self.pid, &self.since) == (&other.machine, other.pid, &other.since)
    }

    /// Whether we can tell without waiting out the lease that its holder has died.
    pub fn is_abandoned(&self) -> bool {
        let process = |pid: u32| std::path::Path::new("/proc").join(pid.to_string()).exists();
        // With `hidepid`, other users' processes look dead; then so does the first.
        let has_died = !self.machine.is_empty() && self.machine == machine() && process(1) && !process(self.pid);
        let age = self.renewed.parse().map(|renewed: jiff::Timestamp| jiff::Timestamp::now().duration_since(renewed));
        has_died || age.is_ok_and(|age| age.as_secs_f64() > (LEASE + CLOCK_SKEW).as_secs_f64())
    }
}
