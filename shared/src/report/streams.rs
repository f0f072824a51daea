//! stdout and stderr, each written by a thread of its own, so that a reader who stalls holds up no deadline or signal.

use std::io::{self, Write};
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

    fn push(&self, text: &str) {
        let mut state = self.0.lock();
        state.queued.extend_from_slice(text.as_bytes());
        state.backlog += text.len();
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
}

impl Streams {
    pub(super) fn open() -> Self {
        Self { out: Stream::to(io::stdout()), err: Stream::to(io::stderr()) }
    }

    pub(super) fn stdout(&self, text: &str) {
        self.err.settle();
        self.out.push(text);
    }

    pub(super) fn stderr(&self, text: &str) {
        self.out.settle();
        self.err.push(text);
    }
}
