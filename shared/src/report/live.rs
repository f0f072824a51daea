//! The lines at the bottom of a terminal that show what is being waited for.

use std::cell::Cell;
use std::time::Duration;

use console::{Term, truncate_str};
use tokio::time::Instant;

use super::text::escaped;
use super::text::wrapped;
use crate::model::duration::format_duration;

const MOST_LINES: usize = 20;
const SPINNER: [char; 8] = ['⠋', '⠙', '⠸', '⢰', '⣠', '⣄', '⡆', '⠇'];
/// From the start of the cursor's line to the end of the screen.
const ERASE: &str = "\r\x1b[J";

/// It appears with the first wait, so that a quick run draws nothing. The cursor rests on its first line: neither
/// the echo of Ctrl-C nor a narrower window can then make us lose count of what to erase.
pub(super) struct LiveView {
    started: Instant,
    frames: usize,
    is_drawn: Cell<bool>,
}

impl LiveView {
    pub(super) fn new() -> Self {
        // On Windows, asking also turns escape sequences on.
        Term::stderr().features().colors_supported();
        Self { started: Instant::now(), frames: 0, is_drawn: Cell::new(false) }
    }

    /// What draws the view over its last frame.
    pub(super) fn frame(&mut self, done: usize, expected: usize, waits: &[String], is_waiting: bool) -> Option<String> {
        if !is_waiting && self.frames == 0 {
            return None;
        }
        self.frames += 1;
        self.is_drawn.set(true);
        let (rows, columns) = Term::stderr().size();
        let (room, width) = (MOST_LINES.min(usize::from(rows).saturating_sub(3)), usize::from(columns).max(2) - 1);
        let heading = format!(
            "{} {}  {done} of {expected} done{}",
            SPINNER[self.frames % SPINNER.len()],
            format_duration(Duration::from_secs(self.started.elapsed().as_secs())),
            if waits.is_empty() { "" } else { ", waiting for:" }
        );
        let lines = layout(waits, room, width);
        let body: String = lines.iter().map(|line| format!("{line}\x1b[K\n")).collect();
        Some(format!("\r{}\x1b[K\n{body}{ERASE}\x1b[{}A", truncate_str(&heading, width, "…"), lines.len() + 1))
    }

    /// What takes the view off the screen, if it is there.
    pub(super) fn erase(&self) -> Option<&'static str> {
        self.is_drawn.take().then_some(ERASE)
    }
}

/// Each wait gets a line. The first ones also get the lines that are left over, as a wait's reason comes last.
fn layout(waits: &[String], room: usize, width: usize) -> Vec<String> {
    let mut spare = room.saturating_sub(waits.len());
    let mut lines = Vec::new();
    for wait in waits.iter().take(room).map(|wait| escaped(&wait.replace('\n', " "))) {
        let whole = Vec::from_iter(wrapped(&format!("  {wait}"), width, 4).lines().map(str::to_owned));
        if whole.len() <= spare + 1 {
            spare -= whole.len() - 1;
            lines.extend(whole);
        } else {
            lines.push(format!("  {wait}"));
        }
    }
    lines.extend((waits.len() > room).then(|| "  …".into()));
    lines.iter().map(|line| truncate_str(line, width, "…").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::layout;

    #[test]
    fn a_long_wait_is_wrapped_where_there_is_room_and_cut_where_there_is_not() {
        let waits = ["pod/a: it is stopping".to_owned(), "pod/b: it is starting".to_owned()];
        assert_eq!(layout(&waits, 3, 16), ["  pod/a: it is", "    stopping", "  pod/b: it is …"]);
    }
}
