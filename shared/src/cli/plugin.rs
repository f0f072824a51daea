//! What a plugin has to say for itself.

use super::flags::{ChangeFlags, CommonFlags};
use crate::model::error::{Exit, Fatal};
use crate::model::event::Events;
use crate::session::{Mode, Session, WaitSettings, WriteSettings};
use crate::source::Input;

/// A plugin, with its flags parsed. Whatever it does not call is not linked into it.
#[expect(async_fn_in_trait, reason = "everything runs on one thread")]
pub trait Plugin {
    /// Whether stdout has a result line for each object, which a verdict then sums up.
    const HAS_RESULTS: bool = true;

    fn common(&self) -> &CommonFlags;

    /// `None` for the plugins that change nothing and plan no change.
    fn change(&self) -> Option<&ChangeFlags> {
        None
    }

    /// Whether it says first where it works, as a command should that may change the wrong cluster.
    fn names_its_place(&self) -> bool {
        Self::HAS_RESULTS && self.change().is_some()
    }

    fn mode(&self) -> Mode {
        self.change().map(ChangeFlags::mode).unwrap_or_default()
    }

    fn writing(&self) -> WriteSettings {
        WriteSettings::default()
    }

    async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        Ok(WaitSettings::default())
    }

    fn reads_stdin(&self) -> bool {
        false
    }

    /// Checks the flags and reads the input, without the cluster. `None` if the input is empty and may be.
    async fn read(&self, _: &Events) -> Result<Option<Input>, Fatal> {
        Ok(Some(Input::default()))
    }

    /// The session is opened only if it is waited for.
    async fn after_bad_input(&self, _: impl Future<Output = Option<Session>>) {}

    async fn run(&self, session: &Session, input: Input) -> Result<(), Fatal>;

    /// The exit code for a run that has ended in this way.
    fn exit(&self, exit: Exit) -> i32 {
        exit as i32
    }
}
