//! Foreign text in Markdown stands only in code, where it can neither format anything nor mention anyone.

use super::text::escaped;

/// The characters of a name or a remark.
const LONGEST_TEXT: usize = 400;

pub(super) fn code(text: &str) -> String {
    let (text, mut safe) = (escaped(text), String::new());
    for character in text.chars().take(LONGEST_TEXT) {
        if "&<>|`*_~[]\\@#$!".contains(character) {
            safe += &format!("&#{};", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    format!("<code>{safe}{}</code>", if text.chars().count() > LONGEST_TEXT { "…" } else { "" })
}

/// A block that no line of `text` can end. Its lines must have been escaped.
pub(super) fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

/// How many of these fit, from the first on.
pub(super) fn fitting(parts: &[String], room: usize) -> usize {
    let mut used = 0;
    let fits = |part: &&String| {
        used += part.len() + 1;
        used <= room
    };
    parts.iter().take_while(fits).count()
}
