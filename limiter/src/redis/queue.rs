use std::{iter::zip, mem};

use compact_str::CompactString;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{Arguments, Keyspace};
use crate::{StoreError, rules::Reply};

/// Beyond this many waiting calls, callers wait for room.
const CAPACITY: usize = 4096;

/// Redis does nothing else while a script runs, so one batch is kept short.
const MOST_IN_A_BATCH: usize = 128;

/// More than one, so that Redis works on one batch while we read the reply to another.
const MOST_BATCHES_IN_FLIGHT: usize = 4;

/// Carries calls of one script from any thread to the limiter's own, which sends them to Redis in
/// batches. A call has arguments `A`, and its caller gets a `T`.
///
/// A lone call goes at once. There is no timer: a batch is whatever has arrived while the thread
/// was busy. A wait in the queue has no deadline of its own. It ends when the batches ahead of it do,
/// and if one of those times out, so do all who are waiting.
#[derive(Debug)]
pub(crate) struct Queue<A, T>(mpsc::Sender<Job<A, T>>);

struct Job<A, T> {
    id: CompactString,
    arguments: A,
    caller: oneshot::Sender<Result<T, StoreError>>,
}

/// Turns Redis's reply to a call into the caller's result, even if the caller has gone meanwhile. For
/// a decision this is `Memory::learn`.
type Read<A, T> = Box<dyn Fn(&str, &A, Reply) -> Result<T, StoreError> + Send + Sync>;

impl<A: Arguments, T: Send + 'static> Queue<A, T> {
    /// The queue's task ends when the queue is dropped.
    pub fn start(keyspace: Keyspace, read: Read<A, T>) -> Self {
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        keyspace.redis.thread.clone().spawn(Self::run(keyspace, waiting, read));
        Self(jobs)
    }

    pub async fn call(&self, id: &str, arguments: A) -> Result<T, StoreError> {
        let (caller, result) = oneshot::channel();
        // If the job is dropped unanswered, `result` says so.
        let _ = self.0.send(Job { id: id.into(), arguments, caller }).await;
        let dropped = |_| Err(StoreError::Unreachable("the limiter has ended".into()));
        result.await.unwrap_or_else(dropped)
    }

    async fn run(keyspace: Keyspace, mut waiting: mpsc::Receiver<Job<A, T>>, read: Read<A, T>) {
        let mut in_flight = FuturesUnordered::new();
        let mut batch = Vec::new();
        loop {
            let has_room = in_flight.len() < MOST_BATCHES_IN_FLIGHT;
            tokio::select! {
                biased;
                Some(timeout_error) = in_flight.next() => {
                    let Some(error): Option<StoreError> = timeout_error else { continue };
                    for job in std::iter::from_fn(|| waiting.try_recv().ok()).take(CAPACITY) {
                        let _ = job.caller.send(Err(error.clone()));
                    }
                }
                received = waiting.recv_many(&mut batch, MOST_IN_A_BATCH), if has_room => {
                    if received == 0 {
                        return;
                    }
                    in_flight.push(Self::send(&keyspace, mem::take(&mut batch), &read));
                }
            }
        }
    }

    /// Answers every job of a batch. Returns the error if the batch timed out.
    async fn send(
        keyspace: &Keyspace,
        mut jobs: Vec<Job<A, T>>,
        read: &Read<A, T>,
    ) -> Option<StoreError> {
        // A caller that has stopped waiting spends nothing.
        jobs.retain(|job| !job.caller.is_closed());
        if jobs.is_empty() {
            return None;
        }
        let batch: Vec<_> = jobs.iter().map(|job| (job.id.as_str(), &job.arguments)).collect();
        let start = Instant::now();
        let replies = keyspace.run(&batch).await;
        keyspace.redis.reporter.store_call(start.elapsed());

        let mut errors = replies.iter().filter_map(|reply| reply.as_ref().err());
        let timeout = errors.find(|error| matches!(error, StoreError::Timeout(_))).cloned();
        // All replies are read before any caller is woken, so that their next calls share a batch.
        let results: Vec<_> =
            zip(&jobs, replies).map(|(job, reply)| read(&job.id, &job.arguments, reply?)).collect();
        for (job, result) in zip(jobs, results) {
            let _ = job.caller.send(result);
        }
        timeout
    }
}
