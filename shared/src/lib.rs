//! The engine behind the kubectl-lifecycle plugins. `docs/architecture.md` is the map.

pub mod cli;
pub mod cluster;
pub mod diagnose;
pub mod execute;
pub mod helm;
pub mod inventory;
pub mod model;
pub mod plan;
pub mod removal;
pub mod report;
pub mod rules;
pub mod run;
pub mod session;
pub mod source;
pub mod write;
