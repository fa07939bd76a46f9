//! Writes the log from a thread of its own, so that a reader who stops reading holds nobody up.

use std::{
    io::{self, Write, stderr},
    thread,
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

/// While this many lines are waiting, new ones are dropped and counted.
const MOST_LINES_WAITING: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct LogWriter {
    /// Takes lines without ever waiting.
    pub queue: NonBlocking,
    guard: WorkerGuard,
    thread_ended: oneshot::Receiver<()>,
}

impl LogWriter {
    pub fn start() -> Self {
        let (_alive, thread_ended) = oneshot::channel();
        let builder = NonBlockingBuilder::default().buffered_lines_limit(MOST_LINES_WAITING);
        let (queue, guard) = builder.finish(Stderr { _alive });
        Self { queue, guard, thread_ended }
    }

    /// Waits until the lines in the queue are written, or for `FLUSH_TIMEOUT`.
    pub async fn finish(self) {
        // Dropping the guard asks the writer to finish. If the queue is full, the guard prints to
        // standard output, which may be the same blocked pipe. So another thread drops it.
        thread::spawn(|| drop(self.guard));
        let _ = timeout(FLUSH_TIMEOUT, self.thread_ended).await;
    }
}

/// Standard error. The writer's thread drops this as it ends, which wakes `thread_ended`.
struct Stderr {
    _alive: oneshot::Sender<()>,
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}
