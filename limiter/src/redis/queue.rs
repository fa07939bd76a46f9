use std::{iter::zip, mem, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{Arguments, Keyspace, Shard, errors::CallError, keyspace::Request};
use crate::{StoreError, rules::Reply};

/// Beyond this many waiting calls, callers wait for room.
const CAPACITY: usize = 4096;

/// Redis does nothing else while a script runs, so one batch is kept short.
const MOST_IN_A_BATCH: usize = 128;

/// More than one, so that Redis works on one batch while we read the reply to another.
const MOST_BATCHES_IN_FLIGHT: usize = 4;

/// Carries calls of one script from any thread to the limiter's own, which sends them to one shard in
/// batches. A call has arguments `A`, and its caller gets a `T`.
///
/// A lone call goes at once. There is no timer: a batch is whatever has arrived while the thread
/// was busy. A wait in the queue has no deadline of its own. It ends when the batches ahead of it do,
/// and if one of those times out, so do all who are waiting.
pub(super) struct Queue<A, T>(mpsc::Sender<Job<A, T>>);

type Job<A, T> = (Request<A>, oneshot::Sender<Result<T, CallError>>);

/// Turns Redis's reply to a call into the caller's result, even if the caller has gone meanwhile. For
/// a decision this is `Memory::learn`.
pub(super) type Read<A, T> = Arc<dyn Fn(&str, &A, Reply) -> Result<T, StoreError> + Send + Sync>;

impl<A: Arguments, T: Send + 'static> Queue<A, T> {
    /// The queue's task ends when the queue is dropped.
    pub fn start(keyspace: Arc<Keyspace>, shard: Arc<Shard>, read: Read<A, T>) -> Self {
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        keyspace.redis.thread.clone().spawn(Worker { keyspace, shard, read }.run(waiting));
        Self(jobs)
    }

    /// The future does not borrow the queue, so the caller can let go of it before waiting.
    pub fn call(
        &self,
        request: Request<A>,
    ) -> impl Future<Output = Result<T, CallError>> + use<A, T> {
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
            let dropped = |_| Err(StoreError::unreachable("the limiter has ended").into());
            result.await.unwrap_or_else(dropped)
        }
    }
}

/// The end of a queue that is on the limiter's own thread.
struct Worker<A, T> {
    keyspace: Arc<Keyspace>,
    shard: Arc<Shard>,
    read: Read<A, T>,
}

impl<A: Arguments, T> Worker<A, T> {
    async fn run(self, mut waiting: mpsc::Receiver<Job<A, T>>) {
        let mut in_flight = FuturesUnordered::new();
        let mut batch = Vec::new();
        loop {
            let has_room = in_flight.len() < MOST_BATCHES_IN_FLIGHT;
            tokio::select! {
                biased;
                Some(result) = in_flight.next() => {
                    let Err(timeout) = result else { continue };
                    for (_, caller) in std::iter::from_fn(|| waiting.try_recv().ok()).take(CAPACITY) {
                        let _ = caller.send(Err(CallError::clone(&timeout)));
                    }
                }
                received = waiting.recv_many(&mut batch, MOST_IN_A_BATCH), if has_room => {
                    if received == 0 {
                        return;
                    }
                    in_flight.push(self.send(mem::take(&mut batch)));
                }
            }
        }
    }

    /// Answers every job of a batch. Fails only if the batch timed out.
    async fn send(&self, mut jobs: Vec<Job<A, T>>) -> Result<(), CallError> {
        // A caller that has stopped waiting spends nothing.
        jobs.retain(|(_, caller)| !caller.is_closed());
        if jobs.is_empty() {
            return Ok(());
        }
        let requests: Vec<_> = jobs.iter().map(|(request, _)| request).collect();
        let start = Instant::now();
        let replies = self.keyspace.run(&self.shard, &requests).await;
        self.keyspace.redis.reporter.store_call(start.elapsed());

        let mut errors = replies.iter().filter_map(|reply| reply.as_ref().err());
        let timeout = errors
            .find(|error| matches!(error, CallError::Failed(StoreError::Timeout(_))))
            .cloned();
        // All replies are read before any caller is woken, so that their next calls share a batch.
        let read =
            |request: &Request<A>, reply| (self.read)(&request.id, &request.arguments, reply);
        let results: Vec<_> =
            zip(requests, replies).map(|(request, reply)| Ok(read(request, reply?)?)).collect();
        for ((_, caller), result) in zip(jobs, results) {
            let _ = caller.send(result);
        }
        timeout.map_or(Ok(()), Err)
    }
}
