//! Sharing the one thread. Timers, signals and the lock's renewal run only when long work lets them.

use super::error::Fatal;
use std::cell::Cell;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

const TURN: Duration = Duration::from_millis(10);

thread_local! {
    static TURN_BEGAN: Cell<Instant> = Cell::new(Instant::now());
}

/// Lets everything else run, if that has not happened for a while. Cheap enough for each round of a loop.
pub async fn give_way() {
    let began = TURN_BEGAN.get();
    if began.elapsed() >= TURN {
        tokio::task::yield_now().await;
        // Loops that resume together share one turn.
        if TURN_BEGAN.get() == began {
            TURN_BEGAN.set(Instant::now());
        }
    }
}

/// Starts `work` at once. The runtime would wait for one of its own blocking tasks on exit, but not for this thread.
pub fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fatal> + Send + 'static,
) -> impl Future<Output = Result<T, Fatal>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    async { receiver.await.unwrap_or_else(|_| Err(Fatal::failed("reading the input stopped unexpectedly"))) }
}
