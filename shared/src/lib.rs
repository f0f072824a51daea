//! The engine behind the kubectl-lifecycle plugins. `docs/architecture.md` is the map.

pub mod change;
pub mod cli;
pub mod cluster;
pub mod commands;
pub mod diagnose;
pub mod execute;
pub mod inventory;
pub mod model;
pub mod report;
pub mod rules;
pub mod session;
pub mod source;
