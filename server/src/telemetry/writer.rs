//! Writes the log from a separate thread, so that requests are not blocked if the program that
//! reads standard error stops reading.

use std::{
    io::{self, Write, stderr},
    thread,
    time::Duration,
};

use prometheus_client::metrics::counter::Counter;
use tokio::{sync::oneshot, time::timeout};
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

/// While this many lines are waiting, new ones are dropped and counted.
const MOST_LINES_WAITING: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct LogWriter {
    /// The queue of lines to write. Adding a line never blocks.
    pub queue: NonBlocking,
    pub dropped_lines: DroppedLines,
    guard: WorkerGuard,
    thread_ended: oneshot::Receiver<()>,
}

/// Counts the lines that never reached standard error.
#[derive(Clone)]
pub struct DroppedLines {
    queue_was_full: ErrorCounter,
    /// Lines whose write failed, for example because the reader has exited or the disk is full.
    write_failed: Counter,
}

impl DroppedLines {
    pub fn total(&self) -> u64 {
        self.queue_was_full.dropped_lines() as u64 + self.write_failed.get()
    }
}

impl LogWriter {
    pub fn start() -> Self {
        let (_alive, thread_ended) = oneshot::channel();
        let builder = NonBlockingBuilder::default().buffered_lines_limit(MOST_LINES_WAITING);
        let write_failed = Counter::default();
        let (queue, guard) = builder.finish(Stderr { failures: write_failed.clone(), _alive });
        let dropped_lines = DroppedLines { queue_was_full: queue.error_counter(), write_failed };
        Self { queue, dropped_lines, guard, thread_ended }
    }

    /// Waits until the lines in the queue are written, or for `FLUSH_TIMEOUT`.
    pub async fn finish(self) {
        // Dropping the guard asks the writer to finish. If the queue is full, the guard prints to
        // standard output, which may be the same blocked pipe. So another thread drops it.
        thread::spawn(|| drop(self.guard));
        let _ = timeout(FLUSH_TIMEOUT, self.thread_ended).await;
    }
}

/// The writer that the logging thread owns. It writes to standard error and counts failed writes.
struct Stderr {
    failures: Counter,
    /// The thread drops this as it ends, which wakes `thread_ended`.
    _alive: oneshot::Sender<()>,
}

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if stderr().write_all(line).is_err() {
            self.failures.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}
