//! Text that is safe to show, and its colours.

use console::strip_ansi_codes;
use console::{Term, measure_text_width};
use owo_colors::OwoColorize;

use crate::model::event::PlanRow;

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Caution,
    Bad,
    Heading,
    Faint,
}

/// Whether to use colour.
#[derive(Clone, Copy)]
pub(super) struct Palette(pub bool);

impl Palette {
    pub(super) fn paint(self, tone: Tone, text: &str) -> String {
        match tone {
            _ if !self.0 => text.to_owned(),
            Tone::Good => text.green().to_string(),
            Tone::Caution => text.yellow().to_string(),
            Tone::Bad => text.red().to_string(),
            Tone::Heading => text.bold().to_string(),
            Tone::Faint => text.dimmed().to_string(),
        }
    }
}

fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON, with escapes for what JSON allows raw and a terminal obeys.
pub(super) fn escaped_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'.. if is_unsafe(character) => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    safe
}

/// A container's line. Of one that redraws itself, as a progress bar does, only the last state is shown.
pub(super) fn log_line(source: &str, line: &str, palette: Palette) -> String {
    let line = strip_ansi_codes(line.rsplit('\r').next().unwrap_or_default()).replace('\t', "    ");
    format!("{} {}", palette.paint(Tone::Faint, &format!("[{}]", escaped(source))), escaped(&line))
}

/// One line that cannot move the cursor, change colours or reverse the text.
pub(super) fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe
}

/// Further lines are indented, so that text from the cluster cannot pass for a message of ours.
pub(super) fn indented(text: &str) -> String {
    text.trim_end().split('\n').map(escaped).collect::<Vec<String>>().join("\n  ")
}

/// How long a line may be. A file or a pipe gets whole lines, so that they can be searched.
pub(super) fn width_of(stream: &Term) -> usize {
    stream.size_checked().filter(|_| stream.is_term()).map_or(usize::MAX, |(_, columns)| columns.into())
}

/// Breaks a line between words. What follows a break is indented by `indent`.
pub(super) fn wrapped(line: &str, width: usize, indent: usize) -> String {
    let (mut text, mut used, mut has_word) = (String::new(), 0, false);
    for (at, word) in line.split(' ').enumerate() {
        let length = measure_text_width(word);
        if has_word && length > 0 && used + 1 + length > width {
            text.truncate(text.trim_end().len());
            text += &format!("\n{:indent$}", "");
            used = indent;
        } else if at > 0 {
            text.push(' ');
            used += 1;
        }
        text += word;
        (used, has_word) = (used + length, has_word || length > 0);
    }
    text
}

/// Wraps each line of a message, except for a command that is to be copied and a container's own lines.
pub(super) fn fitted(message: &str, width: usize) -> String {
    let fit = |line: &str| match line.trim_start() {
        rest if rest.starts_with("next: ") || rest.starts_with("| ") => line.to_owned(),
        rest => wrapped(line, width, if rest.starts_with("- ") { 4 } else { 2 }),
    };
    Vec::from_iter(message.split('\n').map(fit)).join("\n")
}

pub(super) fn plan(rows: &[PlanRow], palette: Palette, width: usize) -> String {
    let mut lines = vec![palette.paint(Tone::Heading, "STEP  ACTION     OBJECT")];
    for row in rows {
        let tone = match row.action.trim_end_matches('*') {
            "create" => Tone::Good,
            "update" => Tone::Caution,
            "replace" | "delete" | "prune" | "refused" => Tone::Bad,
            _ => Tone::Faint,
        };
        lines.push(format!(
            "{:<4}  {}  {}",
            row.depth,
            palette.paint(tone, &format!("{:<9}", row.action)),
            escaped(&row.subject)
        ));
        for (number, wait) in (1..).zip(&row.waits) {
            let branch = if number == row.waits.len() { "└" } else { "├" };
            lines.push(palette.paint(Tone::Faint, &format!("{:17}{branch} {}", "", escaped(wait))));
        }
    }
    Vec::from_iter(lines.iter().map(|line| wrapped(line, width, 19))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::indented;

    #[test]
    fn text_from_the_cluster_cannot_drive_the_terminal_or_forge_a_line() {
        assert_eq!(indented("a\u{1b}[2J\rb\nerror: c"), "a\\u{1b}[2J\\rb\n  error: c");
    }
}
