use std::{iter::zip, mem, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::Failure;
use crate::{StoreError, report::Reporter};

/// Beyond this many waiting calls, callers wait for room.
const CAPACITY: usize = 4096;

/// What runs the batches of a [`Queue`].
pub(crate) trait Batches: Send + Sync + 'static {
    type Request: Send + Sync + 'static;
    type Reply: Send + 'static;

    const MOST_IN_A_BATCH: usize;
    const MOST_BATCHES_IN_FLIGHT: usize;

    /// Runs one batch within the store's timeout, and returns a result for each request in order.
    fn run(
        &self,
        batch: &[&Self::Request],
    ) -> impl Future<Output = Vec<Result<Self::Reply, Failure>>> + Send;
}

/// Carries requests from any thread to the limiter's own, which sends them to one shard in batches.
///
/// A lone call goes at once. There is no timer: a batch is whatever has arrived while the thread
/// was busy. A wait in the queue has no deadline of its own. It ends when the batches ahead of it do,
/// and if one of those times out, so do all who are waiting.
pub(crate) struct Queue<B: Batches>(mpsc::Sender<Job<B>>);

type Job<B> = (<B as Batches>::Request, oneshot::Sender<Result<<B as Batches>::Reply, Failure>>);

impl<B: Batches> Queue<B> {
    /// The queue's task ends when the queue is dropped.
    pub fn start(batches: B, thread: &Handle, reporter: Arc<Reporter>) -> Self {
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        thread.spawn(Worker { batches, reporter }.run(waiting));
        Self(jobs)
    }

    /// The future does not borrow the queue, so the caller can let go of it before waiting.
    pub fn call(
        &self,
        request: B::Request,
    ) -> impl Future<Output = Result<B::Reply, Failure>> + use<B> {
        let (caller, result) = oneshot::channel();
        // Waiting for room is rare. Its future is boxed, which keeps that of every other call small.
        let wait_for_room = self.0.try_send((request, caller)).err().map(|full| {
            let queue = self.0.clone();
            Box::pin(async move { queue.send(full.into_inner()).await })
        });
        async move {
            if let Some(sending) = wait_for_room {
                let _ = sending.await;
            }
            // If the job is dropped unanswered, `result` says so.
            let dropped = |_| Err(StoreError::ended().into());
            result.await.unwrap_or_else(dropped)
        }
    }
}

/// The end of a queue that is on the limiter's own thread.
struct Worker<B> {
    batches: B,
    reporter: Arc<Reporter>,
}

impl<B: Batches> Worker<B> {
    async fn run(self, mut waiting: mpsc::Receiver<Job<B>>) {
        let mut in_flight = FuturesUnordered::new();
        let mut batch = Vec::new();
        loop {
            let has_room = in_flight.len() < B::MOST_BATCHES_IN_FLIGHT;
            tokio::select! {
                biased;
                Some(result) = in_flight.next() => {
                    let Err(timeout) = result else { continue };
                    for (_, caller) in std::iter::from_fn(|| waiting.try_recv().ok()).take(CAPACITY) {
                        let _ = caller.send(Err(StoreError::clone(&timeout).into()));
                    }
                }
                received = waiting.recv_many(&mut batch, B::MOST_IN_A_BATCH), if has_room => {
                    if received == 0 {
                        return;
                    }
                    in_flight.push(self.send(mem::take(&mut batch)));
                }
            }
        }
    }

    /// Answers every job of a batch. Fails only if the batch timed out.
    async fn send(&self, mut jobs: Vec<Job<B>>) -> Result<(), StoreError> {
        // A caller that has stopped waiting spends nothing.
        jobs.retain(|(_, caller)| !caller.is_closed());
        if jobs.is_empty() {
            return Ok(());
        }
        let requests: Vec<_> = jobs.iter().map(|(request, _)| request).collect();
        let start = Instant::now();
        let results = self.batches.run(&requests).await;
        self.reporter.store_call(start.elapsed());

        let mut errors = results.iter().filter_map(|result| Some(&result.as_ref().err()?.error));
        let timeout = errors.find(|error| matches!(error, StoreError::Timeout(_))).cloned();
        for ((_, caller), result) in zip(jobs, results) {
            let _ = caller.send(result);
        }
        timeout.map_or(Ok(()), Err)
    }
}
