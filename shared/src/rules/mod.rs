//! Pure decisions: values in, values out, and no I/O.

pub mod crds;
pub mod cure;
pub mod deletion;
pub mod drift;
pub mod fields;
pub mod job;

pub mod membership;
pub mod order;
pub mod readiness;
pub mod restore;
pub mod schema;
