//! Which way a run goes.

/// It decides which hooks run, how strictly deletions are guarded, and what the results are called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifecycle {
    /// An install or an upgrade.
    #[default]
    Deploy,
    /// Back to a revision of the set.
    Rollback,
    /// Back to what was live before a failed run.
    Undo,
    Remove,
}

impl Lifecycle {
    pub fn restores(self) -> bool {
        matches!(self, Self::Rollback | Self::Undo)
    }
}
