//! What we store in a cluster about a release.

pub mod backup;

pub mod history;
pub mod journal;
pub mod lookup;
pub mod set;
