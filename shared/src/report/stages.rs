//! How far each stage of a run with several has come.

use std::rc::Rc;

use super::text::escaped;
use super::waits::Waits;
use crate::model::event::Event;

/// The name of a stage, if the run has several.
pub(super) type StageName = Option<Rc<str>>;

struct Running {
    name: Rc<str>,
    done: usize,
    expected: usize,
}

#[derive(Default)]
pub(super) struct Stages {
    running: Vec<Running>,
    /// `None` until a stage has ended.
    changed: Option<Vec<Rc<str>>>,
}

/// What comes before a wait or an error.
pub(super) fn prefix(stage: &StageName) -> String {
    stage.as_ref().map(|name| format!("stage {name}: ")).unwrap_or_default()
}

impl Stages {
    pub(super) fn note(&mut self, name: &Rc<str>, event: &Event) {
        match (event, self.running.iter().position(|stage| stage.name == *name)) {
            (Event::StageBegun, _) => self.running.push(Running { name: name.clone(), done: 0, expected: 0 }),
            (Event::Expecting(count), Some(at)) => self.running[at].expected += count,
            (Event::Result(_), Some(at)) => self.running[at].done += 1,
            (Event::StageEnded { has_changed }, Some(at)) => {
                let ended = self.running.remove(at).name;
                self.changed.get_or_insert_default().extend(has_changed.then_some(ended));
            }
            _ => {}
        }
    }

    /// For the live view: a line for each running stage, with its first wait. A stage that runs alone gets all of them.
    pub(super) fn lines(&self, waits: &Waits) -> Vec<String> {
        let mut lines = Vec::new();
        for Running { name, done, expected } in &self.running {
            let mut own = waits.summary(&Some(name.clone())).into_iter();
            let first = own.next().map(|wait| format!("; {wait}")).unwrap_or_default();
            lines.push(format!("stage {name}: {done} of {expected} done{first}"));
            lines.extend(own.filter(|_| self.running.len() == 1));
        }
        lines.extend(waits.summary(&None));
        lines
    }

    /// What the verdict ends with.
    pub(super) fn verdict(&self, is_dry_run: bool) -> String {
        let verb = if is_dry_run { "would change" } else { "changed" };
        match self.changed.as_deref() {
            None => String::new(),
            Some([]) => format!("; no stage {verb}"),
            Some([only]) => format!("; stage {} {verb}", escaped(only)),
            Some(several) => format!("; stages {} {verb}", escaped(&several.join(", "))),
        }
    }
}
