//! The flags for undoing a run, and for a set's history.

use std::time::Duration;

use clap::Args;

use crate::model::duration::parse_duration;
use crate::plan::RevisionSettings;

/// The list of revisions shares a ConfigMap with the set's members.
const LONGEST_MESSAGE: usize = 1000;

fn above_zero(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it must be above 0".into())
}

fn shortened(text: &str) -> Result<String, String> {
    Ok(text.trim().chars().take(LONGEST_MESSAGE).collect())
}

#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct UndoFlags {
    /// If the run fails or times out, put back what was live before it
    #[arg(long, visible_alias = "atomic")]
    rollback_on_failure: bool,

    /// The deadline of that rollback [default: as long as --timeout]
    #[arg(long, value_name = "DURATION", value_parser = above_zero, requires = "rollback_on_failure")]
    rollback_timeout: Option<Duration>,
}

impl UndoFlags {
    pub fn undo(&self, timeout: Duration) -> Option<Duration> {
        self.rollback_on_failure.then(|| self.rollback_timeout.unwrap_or(timeout))
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct HistoryFlags {
    /// How many of the set's revisions keep their manifests; the set remembers it [default: 10]
    #[arg(long, value_name = "N", requires = "applyset", value_parser = clap::value_parser!(u16).range(..=500))]
    history: Option<u16>,

    /// A note for the set's history
    #[arg(long, value_name = "TEXT", requires = "applyset", value_parser = shortened, allow_hyphen_values = true)]
    message: Option<String>,
}

impl HistoryFlags {
    pub fn settings(&self) -> RevisionSettings {
        RevisionSettings {
            limit: self.history.map(usize::from),
            message: self.message.clone().filter(|text| !text.is_empty()),
        }
    }
}
