use std::{mem, sync::Arc};

use compact_str::CompactString;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{Keyspace, Reply};
use crate::{
    StoreError,
    rules::{Answer, Call},
};

/// Beyond this many waiting decisions, callers wait for room.
const CAPACITY: usize = 4096;

/// Redis does nothing else while a script runs, so one batch is kept short.
const MOST_IN_A_BATCH: usize = 128;

/// More than one, so that Redis works on one batch while we read the reply to another.
const MOST_BATCHES_IN_FLIGHT: usize = 4;

/// Carries decisions from any thread to the limiter's own, which sends them to Redis in batches.
///
/// A lone decision goes at once. There is no timer: a batch is whatever has arrived while the thread
/// was busy. A wait in the queue has no deadline of its own. It ends when the batches ahead of it do,
/// and if one of those times out, so do all who are waiting.
#[derive(Debug)]
pub(crate) struct Queue {
    pub keyspace: Arc<Keyspace>,
    jobs: mpsc::Sender<Job>,
}

#[derive(Debug)]
struct Job {
    id: CompactString,
    call: Call,
    caller: oneshot::Sender<Result<Answer, StoreError>>,
}

/// Turns Redis's reply to a call into the caller's answer. It gets the replies in the order in which
/// Redis ran the calls, and gets them even if their callers have gone.
pub(crate) trait Learn:
    Fn(&str, Call, &Reply) -> Result<Answer, StoreError> + Send + Sync + 'static
{
}

impl<F> Learn for F where
    F: Fn(&str, Call, &Reply) -> Result<Answer, StoreError> + Send + Sync + 'static
{
}

impl Queue {
    /// The queue's task ends when the queue is dropped.
    pub fn start(keyspace: Keyspace, learn: impl Learn) -> Self {
        let keyspace = Arc::new(keyspace);
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        keyspace.redis.thread.spawn(send_batches(Arc::clone(&keyspace), waiting, learn));
        Self { keyspace, jobs }
    }

    pub async fn call(&self, id: &str, call: Call) -> Result<Answer, StoreError> {
        let (caller, answer) = oneshot::channel();
        // If the job is dropped unanswered, `answer` says so.
        let _ = self.jobs.send(Job { id: id.into(), call, caller }).await;
        let given_up = || Err(StoreError::Unreachable("the call was given up".into()));
        answer.await.unwrap_or_else(|_| given_up())
    }
}

async fn send_batches(
    keyspace: Arc<Keyspace>,
    mut waiting: mpsc::Receiver<Job>,
    learn: impl Learn,
) {
    let mut in_flight = FuturesUnordered::new();
    let mut batch = Vec::new();
    loop {
        let has_room = in_flight.len() < MOST_BATCHES_IN_FLIGHT;
        tokio::select! {
            biased;
            Some(timeout) = in_flight.next() => {
                if let Some(timeout) = timeout {
                    fail_all(&mut waiting, &timeout);
                }
            }
            received = waiting.recv_many(&mut batch, MOST_IN_A_BATCH), if has_room => {
                if received == 0 {
                    return;
                }
                in_flight.push(send_batch(&keyspace, mem::take(&mut batch), &learn));
            }
        }
    }
}

/// Returns the error if the batch timed out.
async fn send_batch(
    keyspace: &Keyspace,
    mut jobs: Vec<Job>,
    learn: &impl Learn,
) -> Option<StoreError> {
    // A caller that has stopped waiting is not counted.
    jobs.retain(|job| !job.caller.is_closed());
    let batch: Vec<_> = jobs.iter().map(|job| (job.id.as_str(), &job.call)).collect();
    let start = Instant::now();
    let replies = keyspace.run(&keyspace.decide, &batch).await;
    keyspace.redis.reporter.store_call(start.elapsed());

    let mut errors = replies.iter().filter_map(|reply| reply.as_ref().err());
    let timeout = errors.find(|error| matches!(error, StoreError::Timeout(_))).cloned();
    for (job, reply) in jobs.into_iter().zip(replies) {
        let _ = job.caller.send(reply.and_then(|reply| learn(&job.id, job.call, &reply)));
    }
    timeout
}

fn fail_all(waiting: &mut mpsc::Receiver<Job>, error: &StoreError) {
    for job in std::iter::from_fn(|| waiting.try_recv().ok()).take(CAPACITY) {
        let _ = job.caller.send(Err(error.clone()));
    }
}
