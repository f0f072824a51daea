//! The end of a run: why objects were kept, and the last line.

use std::collections::BTreeMap;
use std::time::Duration;

use super::text::{Palette, Tone};
use super::waits::subjects;
use crate::model::duration::format_duration;
use crate::model::error::Exit;
use crate::model::event::{ObjectResult, Outcome, Undo};
use crate::model::object::ObjectId;

#[derive(Default)]
pub(super) struct Tally {
    counts: BTreeMap<Outcome, usize>,
    /// By reason.
    kept: BTreeMap<String, Vec<ObjectId>>,
    pub undo: Option<Undo>,
}

impl Tally {
    pub(super) fn add(&mut self, result: &ObjectResult) {
        *self.counts.entry(result.outcome).or_default() += 1;
        if let Some(why) = result.why.as_ref().filter(|_| result.outcome == Outcome::Kept) {
            self.kept.entry(why.message.clone()).or_default().push(result.id.clone());
        }
    }

    pub(super) fn total(&self) -> usize {
        self.counts.values().sum()
    }

    /// One line for each reason.
    pub(super) fn reasons_to_keep(&self) -> impl Iterator<Item = String> {
        self.kept.iter().map(|(why, ids)| format!("kept {}: {why}", subjects(&Vec::from_iter(ids))))
    }

    pub(super) fn verdict(&self, exit: Exit, took: Duration, options: &super::Options, palette: Palette) -> String {
        let (tone, word) = match exit {
            Exit::Done => (Tone::Good, "done in"),
            Exit::TimedOut if options.looks_once => (Tone::Bad, "not done after"),
            Exit::TimedOut => (Tone::Bad, "timed out after"),
            Exit::HungUp | Exit::Interrupted | Exit::Terminated => (Tone::Bad, "interrupted after"),
            _ => (Tone::Bad, "failed after"),
        };
        let is_precise = took.as_secs() == 0 || (took.as_secs() < 10 && exit != Exit::TimedOut);
        let time = match is_precise {
            true => format!("{:.1}s", took.as_secs_f64()),
            false => format_duration(Duration::from_secs(took.as_secs())),
        };
        let undo = match self.undo {
            Some(Undo::Done) => ", and rolled back",
            Some(Undo::Failed) => ", and the rollback failed too",
            None => "",
        };
        let dry_run = if options.dry_run { "dry run " } else { "" };
        let mut counts = Vec::from_iter(&self.counts);
        counts.sort_by_key(|(outcome, _)| (**outcome == Outcome::Skipped, **outcome == Outcome::Failed));
        let counts = Vec::from_iter(counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.word())));
        let colon = if counts.is_empty() { "" } else { ": " };
        palette.paint(tone, &format!("{dry_run}{word} {time}{undo}")) + colon + &counts.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Options;

    #[test]
    fn the_last_line_has_the_outcome_the_time_and_the_counts() {
        let counts = [(Outcome::Skipped, 16), (Outcome::Failed, 1), (Outcome::Configured, 3)].into();
        let mut tally = Tally { counts, ..Tally::default() };
        let line = |tally: &Tally, exit, millis| {
            tally.verdict(exit, Duration::from_millis(millis), &Options::default(), Palette(false))
        };
        assert_eq!(line(&Tally::default(), Exit::Done, 1_240), "done in 1.2s");
        assert_eq!(line(&tally, Exit::TimedOut, 120_300), "timed out after 2m: 3 configured, 1 failed, 16 skipped");
        tally.undo = Some(Undo::Done);
        assert!(line(&tally, Exit::Failed, 65_000).starts_with("failed after 1m5s, and rolled back: 3"));
        tally.undo = Some(Undo::Failed);
        assert!(line(&tally, Exit::Failed, 65_000).starts_with("failed after 1m5s, and the rollback failed too: 3"));
    }
}
