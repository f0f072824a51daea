//! One story for each command: read the input, have a change made of it, and launch that.

mod apply;
mod delete;
mod diff;
mod history;
mod rerun;
mod review;
mod wait;

pub use self::diff::Diff;
pub use self::history::HistorySettings;
use crate::change::ApplySettings;
use crate::model::error::Fatal;
use crate::session::Session;
use crate::source::Input;

/// A command, with the settings that only it has.
#[derive(Clone, Debug)]
pub enum Command {
    Apply(ApplySettings),
    Recreate(ApplySettings),
    /// With the revision, if one is given.
    Rollback(ApplySettings, Option<u64>),
    History(HistorySettings),
    Diff(Diff),
    Delete,
    WaitGone,
    WaitReady,
}

pub async fn run(session: &Session, command: &Command, input: Input) -> Result<(), Fatal> {
    match command {
        Command::Recreate(settings) if input.stages.is_empty() => Box::pin(rerun::run(session, settings, input)).await,
        Command::Apply(settings) | Command::Recreate(settings) => Box::pin(apply::run(session, settings, input)).await,
        Command::Rollback(settings, to) => Box::pin(apply::rollback::run(session, settings, *to, input)).await,
        Command::History(settings) => Box::pin(history::run(session, settings, input)).await,
        Command::Diff(diff) => Box::pin(diff::run(session, diff, input)).await,
        Command::Delete => Box::pin(delete::run(session, input)).await,
        Command::WaitGone => Box::pin(wait::until_gone(session, input)).await,
        Command::WaitReady => Box::pin(wait::until_ready(session, input)).await,
    }
}

fn no_objects(detail: &str) -> Fatal {
    Fatal::input(format!("no objects {detail}\nIf that is expected, add --allow-empty."))
}
