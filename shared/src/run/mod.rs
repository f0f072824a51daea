//! The story of each command: say what is desired, have a plan made and reviewed, and carry it out.

pub mod apply;
pub mod delete;
pub mod diff;
pub mod history;
pub mod job;
pub mod recreate;
pub mod rollback;
mod undo;
pub mod wait;

use crate::model::error::{Exit, Fatal};
use crate::plan::Log;

fn no_objects(detail: &str) -> Fatal {
    Fatal::input(format!("no objects {detail}\nIf that is expected, add --allow-empty."))
}

/// Makes an error say what is true of the whole run.
fn with_true_exit(log: &Log, outcome: Result<(), Fatal>) -> Result<(), Fatal> {
    outcome.map_err(|fatal| match fatal.exit {
        // Exit 2 promises that nothing was changed.
        Exit::BadInput if log.has_begun => Fatal { exit: Exit::Failed, ..fatal },
        Exit::Failed if !log.has_begun => Fatal { message: fatal.message + "\nNothing was changed.", ..fatal },
        _ => fatal,
    })
}
