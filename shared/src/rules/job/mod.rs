//! What `run-job` decides: the Job that it makes of a template, and how that Job has ended.

mod ending;
mod labels;
mod template;
#[cfg(test)]
mod tests;

pub use self::ending::{Ending, Referee, has_ended};
pub use self::labels::{Selecting, lost_policies};
pub use self::template::{Changes, RUN_OF, Task, make};
