use std::{mem, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
};

use super::{
    Redis, Reply,
    batch::{self, Finished, Job},
    script::Script,
};
use crate::StoreError;

/// Beyond this many waiting decisions, callers wait for room.
const CAPACITY: usize = 4096;

/// Redis does nothing else while a script runs, so one call is kept short.
const MOST_KEYS_A_CALL: usize = 128;

/// More than one, so that Redis works on one call while we read the answer to another.
const MOST_CALLS_IN_FLIGHT: usize = 4;

/// One store's way to Redis. Decisions that are waiting share a script call, and a lone one goes
/// at once. There is no timer: batches form only while the callers outrun Redis.
///
/// A wait in the queue is our own slowness, so it has no deadline of its own. It ends when the
/// calls ahead of it do, and if one of those times out, all who are waiting share its fate.
#[derive(Debug)]
pub(crate) struct Queue {
    pub redis: Arc<Redis>,
    jobs: mpsc::Sender<Job>,
    name: String,
}

impl Queue {
    /// `name` goes into its [keys](super::KeyNames). See [`Script::new`] for the rest.
    pub fn start(redis: &Arc<Redis>, name: &str, step: &str, rules: String) -> Self {
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        let script = Arc::new(Script::new(step, rules));
        redis.application.spawn(drive(Arc::clone(redis), script, waiting));
        Self { redis: Arc::clone(redis), jobs, name: name.into() }
    }

    pub async fn call(&self, id: &str, command: Option<String>) -> Result<Reply, StoreError> {
        let key = self.redis.keys.of(&self.name, id);
        let (reply, answer) = oneshot::channel();
        // If the job is dropped unanswered, `answer` says so.
        let _ = self.jobs.send(Job { key, command, reply }).await;
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::Unreachable("the call was given up".into())))
    }
}

/// Runs among the callers, so that only whole batches cross to the limiter's thread and back.
async fn drive(redis: Arc<Redis>, script: Arc<Script>, mut waiting: mpsc::Receiver<Job>) {
    let mut in_flight = FuturesUnordered::new();
    let mut batch = Vec::new();
    loop {
        let has_room = in_flight.len() < MOST_CALLS_IN_FLIGHT;
        tokio::select! {
            biased;
            Some(finished) = in_flight.next() => {
                if let Ok(finished) = finished {
                    answer(&redis, finished, &mut waiting);
                }
            }
            received = waiting.recv_many(&mut batch, MOST_KEYS_A_CALL), if has_room => {
                if received == 0 {
                    return;
                }
                // The runtime wakes us ahead of callers that are ready too. Let them join.
                yield_now().await;
                while batch.len() < MOST_KEYS_A_CALL && let Ok(job) = waiting.try_recv() {
                    batch.push(job);
                }
                let call = batch::send(Arc::clone(&redis), Arc::clone(&script), mem::take(&mut batch));
                in_flight.push(redis.own_thread.spawn(call));
            }
        }
    }
}

fn answer(redis: &Redis, finished: Finished, waiting: &mut mpsc::Receiver<Job>) {
    redis.reporter.store_call(finished.took);
    for (job, reply) in finished.jobs.into_iter().zip(finished.replies) {
        let _ = job.reply.send(reply);
    }
    if finished.timed_out {
        for job in std::iter::from_fn(|| waiting.try_recv().ok()).take(CAPACITY) {
            let _ = job.reply.send(Err(StoreError::Timeout(redis.timeout)));
        }
    }
}
