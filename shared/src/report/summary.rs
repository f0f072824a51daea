//! `--report`: the run as Markdown, for the summary of a CI step.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use super::markdown::{code, fenced, fitting};
use super::text::{escaped, indented};
use crate::model::error::Exit;
use crate::model::event::{Event, Outcome};

/// GitHub drops a step's summary that is larger, and all the step's runs share it.
const LIMIT: usize = 1 << 20;
/// What one run may take of that, and one error of the run.
const SHARE: usize = 128 << 10;
const LONGEST_BLOCK: usize = 8 << 10;
/// For the note on what was cut.
const RESERVE: usize = 200;

pub struct Summary {
    file: File,
    command: String,
    facts: Vec<String>,
    last_lines: Vec<String>,
    warnings: Vec<String>,
    /// Each with its result.
    rows: Vec<(Outcome, String)>,
}

fn block(text: &str) -> String {
    let head = &text[..text.floor_char_boundary(LONGEST_BLOCK)];
    fenced("text", &format!("{head}{}", if head.len() < text.len() { " …" } else { "" }))
}

impl Summary {
    /// It is opened before anything is changed, so that a bad path is found then.
    pub fn open(path: &Path, command: &str) -> io::Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(path)?;
        Ok(Self {
            file,
            command: command.into(),
            facts: Vec::new(),
            last_lines: Vec::new(),
            warnings: Vec::new(),
            rows: Vec::new(),
        })
    }

    pub(super) fn note(&mut self, event: &Event) {
        match event {
            Event::Place { context, namespace } => {
                self.facts.push(format!("Context {}, namespace {}.", code(context), code(namespace)))
            }
            Event::Revision { number, of } => self.facts.push(format!("Revision {number} of {}.", code(of))),
            Event::LastLines(text) if !text.is_empty() => {
                self.last_lines
                    .push(block(&Vec::from_iter(text.lines().map(|line| format!("| {}", escaped(line)))).join("\n")));
            }
            Event::Warning(text) => {
                let warning = format!("- {}", code(text));
                self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
            }
            Event::Result(result) if !matches!(result.outcome, Outcome::Unchanged | Outcome::Ready | Outcome::Gone) => {
                let why = result
                    .why
                    .as_ref()
                    .map(|why| code(&format!("{}: {}", why.reason.word(), why.message)))
                    .unwrap_or_default();
                self.rows.push((
                    result.outcome,
                    format!("| {} | {} | {why} |", result.outcome.word(), code(&result.id.to_string())),
                ));
            }
            _ => {}
        }
    }

    fn page(&mut self, exit: Exit, verdict: &str, errors: &[&String], mut room: usize) -> String {
        let sign = if exit == Exit::Done { "✅" } else { "❌" };
        let mut page = format!("\n### {sign} {}\n\n{}\n", self.command, code(verdict));
        room = room.saturating_sub(page.len() + RESERVE);
        let mut left_out = 0;
        let mut add = |heading: &str, parts: &[String], ending: &str| {
            let shown = fitting(parts, room.saturating_sub(heading.len() + ending.len() + 2));
            left_out += parts.len() - shown;
            if shown > 0 {
                let section = format!("\n{heading}{}\n{ending}", parts[..shown].join("\n"));
                room = room.saturating_sub(section.len());
                page += &section;
            }
        };
        add("", &self.facts, "");
        add("", &Vec::from_iter(errors.iter().map(|error| block(&format!("error: {}", indented(error))))), "");
        add("The container's last lines:\n\n", &self.last_lines, "");
        add("Warnings:\n\n", &self.warnings, "");
        self.rows.sort_by_key(|(outcome, _)| (*outcome != Outcome::Failed, *outcome == Outcome::Skipped));
        let table = "<details><summary>Objects</summary>\n\n| Result | Object | Why |\n|---|---|---|\n";
        add(table, &Vec::from_iter(self.rows.drain(..).map(|(_, row)| row)), "\n</details>\n");
        if left_out > 0 {
            page +=
                &format!("\n**Cut to fit a step summary** ({left_out} entries left out). The log has everything.\n");
        }
        page
    }

    pub(super) fn append(mut self, exit: Exit, verdict: &str, errors: &[&String]) -> io::Result<()> {
        let used = usize::try_from(self.file.metadata()?.len()).unwrap_or(usize::MAX);
        // A file that is over the limit already is no step summary.
        let room = if used > LIMIT { SHARE } else { SHARE.min(LIMIT - used) };
        let page = self.page(exit, verdict, errors, room);
        if page.len() > room {
            return Err(io::Error::other("it has no room left within GitHub's limit of 1 MiB"));
        }
        self.file.write_all(page.as_bytes())
    }
}
