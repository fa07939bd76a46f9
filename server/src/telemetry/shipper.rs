//! Ships the backlog of events to Axiom in batches, from a task of its own.

use std::time::Duration;

use serde_json::Value;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    axiom::{Answer, Axiom, Outcome},
    backlog::Backlog,
};

const MOST_IN_A_BATCH: usize = 1000;
const PERIOD: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(15 * 60);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Shipper {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Shipper {
    pub fn start(axiom: Axiom, backlog: Backlog) -> Self {
        let (worker, stop) =
            (Worker { axiom, backlog, batch: Vec::new() }, CancellationToken::new());
        Self { task: tokio::spawn(worker.run(stop.clone())), stop }
    }

    /// Sends what is left, for a few seconds at most, and ends the task.
    pub async fn finish(self) {
        self.stop.cancel();
        let _ = timeout(FLUSH_TIMEOUT, self.task).await;
    }
}

struct Worker {
    axiom: Axiom,
    backlog: Backlog,
    /// The events being sent. They are kept until Axiom has accepted or rejected them.
    batch: Vec<Value>,
}

/// The error for a batch that should be sent again. It holds the wait that Axiom asked for, if any.
struct TryAgain(Option<Duration>);

impl Worker {
    async fn run(mut self, stop: CancellationToken) {
        let (mut pause, mut backoff) = (PERIOD, PERIOD);
        while stop.run_until_cancelled(sleep(pause)).await.is_some() {
            (pause, backoff) = match self.ship_all().await {
                Ok(()) => (PERIOD, PERIOD),
                Err(TryAgain(asked)) => {
                    let pause = asked.unwrap_or(backoff).clamp(PERIOD, LONGEST_ASKED_WAIT);
                    (pause, LONGEST_BACKOFF.min(backoff * 2))
                }
            };
        }
        let _ = self.ship_all().await;
    }

    async fn ship_all(&mut self) -> Result<(), TryAgain> {
        loop {
            self.batch.extend(self.backlog.take(MOST_IN_A_BATCH - self.batch.len()));
            if self.batch.is_empty() {
                return Ok(());
            }
            self.ship().await?;
            self.batch.clear();
        }
    }

    async fn ship(&self) -> Result<(), TryAgain> {
        let Answer { outcome, status, text } =
            self.axiom.send(&self.batch).await.map_err(|error| {
                tracing::warn!(%error, "Axiom cannot be reached");
                TryAgain(None)
            })?;
        let status = status.as_u16();
        match outcome {
            Outcome::Stored => Ok(()),
            Outcome::Rejected(failed) => {
                tracing::warn!(status, failed, answer = text, "Axiom rejected events");
                self.backlog.lost.inc_by(failed);
                Ok(())
            }
            Outcome::TryAgain(wait) => {
                tracing::warn!(status, answer = text, "Axiom did not take a batch");
                Err(TryAgain(wait))
            }
        }
    }
}
