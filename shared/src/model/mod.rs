//! Plain values: objects and their identity, marks, errors, reasons and events.

pub mod api_error;
pub mod catalog;
pub mod condition;
pub mod duration;
pub mod encoding;
pub mod error;
pub mod event;
pub mod failure;
pub mod item;
pub mod json;
pub mod limits;
pub mod loss;
pub mod marks;
pub mod mask;
pub mod object;
pub mod origin;
pub mod ownership;
pub mod pace;
pub mod quantity;
pub mod reason;
pub mod references;
pub mod selector;
pub mod stop;
pub mod text;
pub mod workload;
pub mod yaml;
