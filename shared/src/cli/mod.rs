//! Flags common to the family, validated once, and the start and end of the process.

mod apply;
mod arguments;
mod chart;
mod completion;

pub mod flags;
mod help;
mod input;
mod plugin;
mod rollback;
mod signals;
mod stages;
mod start;

pub use self::apply::ApplyFlags;
pub use self::arguments::BadValue;
pub use self::help::Usage;
pub use self::input::{Purpose, Reader, read_template};
pub use self::plugin::Plugin;
pub use self::rollback::{HistoryFlags, UndoFlags};
pub use self::start::{parse, start, try_parse};
