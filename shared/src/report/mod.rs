//! Prints events: results on stdout, everything else on stderr, as a log or under a live view.
//! Errors are held until the last result is out, so that the end of a log is enough.

pub mod diff;
pub mod history;
mod live;
mod markdown;
mod prompt;
mod result;
mod stages;
mod streams;
mod summary;
mod text;
mod verdict;
mod waits;
mod workflow;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use console::Term;
use tokio::time::{Instant, sleep, timeout};

use self::live::LiveView;
pub use self::prompt::keyboard;
pub use self::result::Format;
use self::stages::{StageName, Stages};
use self::streams::Streams;
pub use self::summary::Summary;
use self::text::{Palette, Tone};
use self::verdict::Tally;
use self::waits::Waits;
pub use self::workflow::for_workflow;
use crate::model::error::Exit;
use crate::model::event::{Event, Events, current_stage};
use crate::session::Prompt;

const TICK: Duration = Duration::from_millis(100);
/// If the run is still waiting this long after an error, the error's first line is shown ahead of the end.
const NOTICE_DELAY: Duration = Duration::from_secs(3);
const MOST_NOTICES: usize = 10;
/// What a slow reader gets once time is up.
const LAST_CALL: Duration = Duration::from_secs(1);
/// Containers' lines are dropped while stderr is this many bytes behind.
const MOST_BACKLOG: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub format: Format,
    pub color: bool,
    pub live: bool,
    pub quiet: bool,
    pub verbose: bool,
    /// Whether the run ends with a line of counts. A command that prints its own output has none.
    pub verdict: bool,
    pub dry_run: bool,
    pub looks_once: bool,
}

#[derive(Clone)]
pub struct Reporter(Rc<RefCell<Printer>>);

struct Printer {
    options: Options,
    palette: Palette,
    streams: Streams,
    started: Instant,
    waits: Waits,
    stages: Stages,
    /// While a question is open, what other stages have to say waits here.
    held: Option<Vec<(StageName, Event)>>,
    view: Option<LiveView>,
    warned: HashSet<String>,
    errors: Vec<(Instant, String)>,
    /// How many of the errors have been given notice of.
    noticed: usize,
    expected: usize,
    tally: Tally,
    summary: Option<Summary>,
}

/// Lets the held events out when the question is answered, or given up.
struct OpenQuestion(Reporter);

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        let mut printer = self.0.0.borrow_mut();
        printer.held.take().into_iter().flatten().for_each(|(stage, event)| printer.take_in(stage, event));
    }
}

impl Reporter {
    pub fn start(options: Options) -> Self {
        let reporter = Self(Rc::new(RefCell::new(Printer {
            options,
            palette: Palette(options.color),
            streams: Streams::open(),
            started: Instant::now(),
            waits: Waits::new(),
            stages: Stages::default(),
            held: None,
            view: (options.live && !options.quiet).then(LiveView::new),
            warned: HashSet::new(),
            errors: Vec::new(),
            noticed: 0,
            expected: 0,
            tally: Tally::default(),
            summary: None,
        })));
        let ticking = reporter.clone();
        tokio::task::spawn_local(async move {
            loop {
                sleep(TICK).await;
                ticking.0.borrow_mut().tick();
            }
        });
        reporter
    }

    pub fn write_also(&self, summary: Summary) {
        self.0.borrow_mut().summary = Some(summary);
    }

    pub fn events(&self) -> Events {
        let reporter = self.clone();
        Events::new(move |event| reporter.0.borrow_mut().take_in(current_stage(), event))
    }

    pub fn prompt(&self) -> Prompt {
        let reporter = self.clone();
        Box::new(move |question| {
            let reporter = reporter.clone();
            Box::pin(async move {
                reporter.0.borrow().say(&text::indented(&question));
                let view = reporter.0.borrow_mut().view.take();
                reporter.0.borrow_mut().held = Some(Vec::new());
                let _question = OpenQuestion(reporter.clone());
                let streams = reporter.0.borrow().streams.clone();
                streams.err.drained().await;
                let answer = prompt::ask().await;
                reporter.0.borrow_mut().view = view;
                answer
            })
        })
    }

    /// Ends the output: the rest of stdout, the errors, the verdict. A run whose stdout was lost has not succeeded.
    /// `cut_off` comes with the deadline or a signal, and gives the exit code for that.
    pub async fn finish(&self, exit: Exit, cut_off: impl AsyncFn() -> Exit) -> Exit {
        let streams = self.0.borrow_mut().stop_waiting();
        let deliver = async |stream: &streams::Stream| {
            let late = tokio::select! {
                biased;
                () = stream.drained() => return None,
                late = cut_off() => late,
            };
            timeout(LAST_CALL, stream.drained()).await.err().map(|_| late)
        };
        let loss = match (deliver(&streams.out).await, streams.out.fault()) {
            (_, Some(error)) => Some((Exit::Failed, format!("cannot write to stdout: {error}"))),
            (Some(late), None) => Some((late, "stdout is incomplete, because nothing reads it".into())),
            (None, None) => None,
        };
        let exit = match (exit, &loss) {
            (Exit::Done | Exit::TimedOut, Some((late, _))) => *late,
            _ => exit,
        };
        self.0.borrow_mut().conclude(exit, loss.map(|(_, text)| text));
        deliver(&streams.err).await;
        exit
    }
}

impl Printer {
    fn clear_view(&self) {
        if let Some(erasure) = self.view.as_ref().and_then(LiveView::erase) {
            self.streams.stderr(erasure);
        }
    }

    fn stdout(&self, bytes: &[u8]) {
        self.clear_view();
        self.streams.stdout(bytes);
    }

    fn stderr(&self, text: &str) {
        self.clear_view();
        self.streams.stderr(&format!("{text}\n"));
    }

    /// A message of our own, which a terminal gets wrapped at words.
    fn say(&self, message: &str) {
        self.stderr(&text::fitted(message, text::width_of(&Term::stderr())));
    }

    fn labelled(&self, tone: Tone, label: &str, text: &str) {
        self.say(&format!("{} {}", self.palette.paint(tone, label), text::indented(text)));
    }

    fn take_in(&mut self, stage: StageName, event: Event) {
        if let Some(held) = &mut self.held {
            return held.push((stage, event));
        }
        if let Some(name) = &stage {
            self.stages.note(name, &event);
        }
        if let Some(summary) = &mut self.summary {
            summary.note(&event);
        }
        self.print(stage, event);
    }

    fn print(&mut self, stage: StageName, event: Event) {
        match event {
            Event::Result(result) => {
                self.tally.add(&result);
                if let Some(line) = result::line(&result, self.options.format) {
                    self.stdout((line + "\n").as_bytes());
                }
            }
            Event::Output(text) => self.stdout(&text),
            Event::Error(text) => self.errors.push((Instant::now(), stages::prefix(&stage) + &text)),
            Event::Undone(undo) => self.tally.undo = Some(undo),
            _ if self.options.quiet => {}
            Event::Undoing => {
                let mut said = HashSet::new();
                let errors = self.errors.iter().map(|(_, error)| error).filter(|error| said.insert(*error));
                errors.for_each(|error| self.labelled(Tone::Bad, "failing:", error));
                self.noticed = self.errors.len();
                self.stderr("rolling back");
            }
            Event::Note(text) => self.say(&text::indented(&text)),
            Event::Place { context, namespace } => {
                self.say(&text::indented(&format!("context {context}, namespace {namespace}")))
            }
            Event::Warning(text) if self.warned.insert(text.clone()) => self.labelled(Tone::Caution, "warning:", &text),
            Event::Request(text) if self.options.verbose => {
                self.stderr(&self.palette.paint(Tone::Faint, &text::indented(&text)))
            }
            Event::Warning(_)
            | Event::Request(_)
            | Event::StageBegun
            | Event::StageEnded { .. }
            | Event::Revision { .. }
            | Event::LastLines(_) => {}
            Event::Log { .. } if self.streams.err.backlog() > MOST_BACKLOG => self.print(
                stage,
                Event::Warning("some lines of logs are left out, because stderr is read too slowly".into()),
            ),
            Event::Log { source, line } => self.stderr(&text::log_line(&source, &line, self.palette)),
            Event::Plan(rows) => self.stderr(&text::plan(&rows, self.palette, text::width_of(&Term::stderr()))),
            Event::Diff { id, before, after } => {
                diff::render(&id, before, after, self.palette).into_iter().for_each(|diff| self.stderr(&diff))
            }
            Event::Expecting(count) => self.expected += count,
            Event::Waiting(id, why) => self.waits.begin(stage, id, why),
            Event::DoneWaiting(id) => self.waits.end(&id),
            Event::Findings(findings) => self
                .waits
                .explain(&stage, findings)
                .iter()
                .for_each(|cause| self.labelled(Tone::Caution, "cause:", cause)),
        }
    }

    fn tick(&mut self) {
        if self.held.is_some() {
            return;
        }
        while let Some((at, error)) = self.errors.get(self.noticed).filter(|_| self.noticed < MOST_NOTICES)
            && at.elapsed() >= NOTICE_DELAY
            && !self.waits.is_empty()
        {
            self.labelled(Tone::Bad, "failing:", error.lines().next().unwrap_or_default());
            self.noticed += 1;
        }
        match &mut self.view {
            // A terminal that has been paused gets no pile of frames.
            Some(_) if self.streams.err.backlog() > 0 => {}
            Some(view) => {
                if let Some(frame) = view.frame(
                    self.tally.total(),
                    self.expected,
                    &self.stages.lines(&self.waits),
                    !self.waits.is_empty(),
                ) {
                    self.streams.stderr(&frame);
                }
            }
            None if self.options.live => {}
            None => self.waits.news().iter().for_each(|line| self.stderr(&text::indented(line))),
        }
    }

    fn stop_waiting(&mut self) -> Streams {
        self.clear_view();
        (self.view, self.waits) = (None, Waits::new());
        self.streams.clone()
    }

    fn verdict(&self, exit: Exit, palette: Palette) -> String {
        // After an undo, what the stages had changed is back.
        let stages = self.tally.undo.is_none().then(|| self.stages.verdict(self.options.dry_run));
        self.tally.verdict(exit, self.started.elapsed(), &self.options, palette) + &stages.unwrap_or_default()
    }

    fn conclude(&mut self, exit: Exit, loss: Option<String>) {
        if !self.options.quiet {
            self.tally.reasons_to_keep().for_each(|line| self.say(&text::indented(&line)));
        }
        let (summary, mut said) = (self.summary.take(), HashSet::new());
        let errors =
            Vec::from_iter(self.errors.iter().map(|(_, error)| error).chain(&loss).filter(|error| said.insert(*error)));
        // The work is done, and the exit code is about that.
        if let Some(Err(error)) =
            summary.map(|summary| summary.append(exit, &self.verdict(exit, Palette(false)), &errors))
        {
            self.labelled(Tone::Caution, "warning:", &format!("the report is not written: {error}"));
        }
        self.streams.annotate(&errors);
        errors.iter().for_each(|error| self.labelled(Tone::Bad, "error:", error));
        if self.options.verdict && !(self.options.quiet && exit == Exit::Done) {
            self.say(&self.verdict(exit, self.palette));
        }
    }
}
