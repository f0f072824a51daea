//! GitHub Actions reads commands from a step's output. We give it one for each error, and nobody else may give any.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::text::indented;

/// The runner looks for the newer form at the start of a line, after any white space, and for the older anywhere.
const NEWER: &str = "::";
const OLDER: &str = "##[";
const LONGEST_ANNOTATION: usize = 4000;

pub(super) fn is_listening() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

pub(super) fn has_command(text: &str) -> bool {
    text.contains(OLDER) || text.split(['\n', '\r']).any(|line| line.trim_start().starts_with(NEWER))
}

/// For text that people read. Data must stay as it is, and goes out while commands are switched off.
pub(super) fn defused(text: &str) -> Cow<'_, str> {
    if !has_command(text) {
        return text.into();
    }
    let defuse = |line: &str| {
        line.replacen(NEWER, r"\::", usize::from(line.trim_start().starts_with(NEWER))).replace(OLDER, r"##\[")
    };
    text.split_inclusive(['\n', '\r']).map(defuse).collect()
}

/// The file and line that an error names as its own. Only a file that exists counts, since any text may look like one.
fn place(error: &str) -> Option<(PathBuf, u64)> {
    let mut lines = error.lines();
    let heads = lines.next().into_iter().flat_map(|first| first.split(": ").take(3));
    let origins = lines.filter_map(|line| line.strip_prefix("from ")?.split("; ").next());
    origins.chain(heads).find_map(|origin| {
        let (file, line) = origin.rsplit_once(':')?;
        let line = line.parse().ok()?;
        Some((Path::new(file).canonicalize().ok().filter(|file| file.is_file())?, line))
    })
}

pub(super) fn annotation(error: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let root =
        Path::new(&std::env::var_os("GITHUB_WORKSPACE").unwrap_or(".".into())).canonicalize().unwrap_or_default();
    let properties = place(error).and_then(|(file, line)| {
        let file = file.strip_prefix(&root).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
        Some(format!(" file={},line={line}", data(&file).replace(':', "%3A").replace(',', "%2C")))
    });
    let text = indented(error);
    format!(
        "::error{}::{}\n",
        properties.unwrap_or_default(),
        data(&defused(&text[..text.floor_char_boundary(LONGEST_ANNOTATION)]))
    )
}

/// An error that comes before there is a reporter, with its annotation. `None` if no runner listens.
pub fn for_workflow(error: &str) -> Option<String> {
    let first = error.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    is_listening().then(|| format!("{}{}", defused(error), annotation(first)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_stays_a_command() {
        for text in ["::add-mask::x", "a\n \t::error::b", "a\r::debug::b", "[job] ##[error]b", "\u{a0}:::::x", "###[[x"]
        {
            assert!(has_command(text) && !has_command(&defused(text)), "{text:?}");
            assert_eq!(annotation(text).lines().count(), 1);
        }
        assert_eq!(defused("std::io is fine\n"), "std::io is fine\n");
    }
}
