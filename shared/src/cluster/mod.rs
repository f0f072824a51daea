//! Everything that speaks HTTP to the API server.

mod api;
mod clock;
pub mod connection;
mod definitions;
mod discovery;
mod list;
pub mod lock;
pub mod log;
mod mask;
mod request;
mod retry;
pub mod store;
mod subject;

pub use self::api::{Api, Reply};
pub use self::request::{DeleteOptions, Request};
pub use self::retry::{Backoff, patience};
