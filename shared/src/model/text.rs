//! Wording that several messages share.

use std::fmt::Display;

/// How many objects a message names. Each has its own line on stdout.
const NAMED: usize = 10;
/// How many fit on a line that has more to say.
pub const IN_PASSING: usize = 3;

/// A line for each of the first few, and a count of the rest. Each line begins with its line break.
pub fn bullets(all: impl IntoIterator<Item = impl Display>) -> String {
    let mut all = all.into_iter();
    let named: String = all.by_ref().take(NAMED).map(|entry| format!("\n- {entry}")).collect();
    match all.count() {
        0 => named,
        more => format!("{named}\n- and {more} more"),
    }
}

/// The first `count` on one line, and a count of the rest.
pub fn first_few(all: impl IntoIterator<Item = impl Display>, count: usize) -> String {
    let mut all = all.into_iter();
    let named = Vec::from_iter(all.by_ref().take(count).map(|entry| entry.to_string())).join(", ");
    match all.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
