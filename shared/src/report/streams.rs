//! stdout and stderr, each written by a thread of its own, so that a reader who stalls holds up no deadline or signal.

use super::workflow;

use std::cell::OnceCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a line waits for the other stream, so that a log of both has them in order.
const TURN: Duration = Duration::from_millis(200);

#[derive(Default)]
struct State {
    queued: Vec<u8>,
    /// How many bytes are queued or being written.
    backlog: usize,
    /// It has missed a turn, and is not waited for until it has caught up.
    is_stalled: bool,
    fault: Option<io::Error>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy_to(&self, mut sink: impl Write) {
        loop {
            let waited = self.changed.wait_while(self.lock(), |state| state.queued.is_empty());
            let bytes = std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).queued);
            let outcome = sink.write_all(&bytes).and_then(|()| sink.flush());
            let mut state = self.lock();
            state.backlog -= bytes.len();
            state.is_stalled &= state.backlog > 0;
            // A reader who has closed the pipe, as `head` does, has all that they want.
            if let Some(error) = outcome.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                state.fault.get_or_insert(error);
            }
            self.changed.notify_all();
        }
    }
}

#[derive(Clone)]
pub(super) struct Stream(Arc<Shared>);

impl Stream {
    fn to(sink: impl Write + Send + 'static) -> Self {
        let shared = Arc::<Shared>::default();
        let writer = shared.clone();
        std::thread::spawn(move || writer.copy_to(sink));
        Self(shared)
    }

    fn push(&self, bytes: &[u8]) {
        let mut state = self.0.lock();
        state.queued.extend_from_slice(bytes);
        state.backlog += bytes.len();
        self.0.changed.notify_all();
    }

    /// Blocks for a moment at most. Returns whether everything has been written.
    pub(super) fn settle(&self) -> bool {
        let waited =
            self.0.changed.wait_timeout_while(self.0.lock(), TURN, |state| state.backlog > 0 && !state.is_stalled);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.is_stalled = state.backlog > 0;
        !state.is_stalled
    }

    pub(super) async fn drained(&self) {
        while !self.settle() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn backlog(&self) -> usize {
        self.0.lock().backlog
    }

    /// The first error in writing.
    pub(super) fn fault(&self) -> Option<io::Error> {
        self.0.lock().fault.take()
    }
}

#[derive(Clone)]
pub(super) struct Streams {
    pub out: Stream,
    pub err: Stream,
    /// Under GitHub Actions: the word that switches its commands on again, once we have switched them off.
    runner: Option<Rc<OnceCell<String>>>,
}

impl Streams {
    pub(super) fn open() -> Self {
        Self {
            out: Stream::to(io::stdout()),
            err: Stream::to(io::stderr()),
            runner: workflow::is_listening().then(Rc::default),
        }
    }

    pub(super) fn stdout(&self, bytes: &[u8]) {
        if let Some(word) = &self.runner
            && word.get().is_none()
            && workflow::has_command(&String::from_utf8_lossy(bytes))
        {
            self.command(&format!(
                "::stop-commands::{}\n",
                word.get_or_init(|| format!("{:032x}", fastrand::u128(..)))
            ));
            self.err.settle();
            std::thread::sleep(TURN);
        }
        self.err.settle();
        self.out.push(bytes);
    }

    pub(super) fn stderr(&self, text: &str) {
        self.command(&if self.runner.is_some() { workflow::defused(text) } else { text.into() });
    }

    fn command(&self, text: &str) {
        self.out.settle();
        self.err.push(text.as_bytes());
    }

    /// Gives a runner that listens an annotation for each error. Nothing may go to stdout after this.
    pub(super) fn annotate(&self, errors: &[&String]) {
        let Some(word) = &self.runner else { return };
        if let Some(word) = word.get() {
            // The runner reads the two streams apart, and must be through with stdout first.
            std::thread::sleep(5 * TURN);
            self.command(&format!("::{word}::\n"));
        }
        errors.iter().for_each(|error| self.command(&workflow::annotation(error)));
    }
}
