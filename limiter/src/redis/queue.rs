use std::{mem, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
    time::Instant,
};

use super::{Redis, Reply, connection::Connection, script::Script, within};
use crate::StoreError;

/// Beyond this many waiting decisions, callers wait for room, within their timeout.
const CAPACITY: usize = 4096;

/// Redis does nothing else while a script runs, so one call is kept short.
const MOST_KEYS_A_CALL: usize = 128;

/// More than one, so that Redis works on one call while we read the answer to another.
const MOST_CALLS_IN_FLIGHT: usize = 4;

/// One policy's way to Redis. Decisions that are waiting share a script call, and a lone one goes
/// at once. There is no timer: batches form only while the callers outrun Redis.
#[derive(Debug)]
pub(crate) struct Queue {
    pub redis: Arc<Redis>,
    jobs: mpsc::Sender<Job>,
    key_prefix: String,
}

#[derive(Debug)]
struct Job {
    key: Bytes,
    command: Option<String>,
    reply: oneshot::Sender<Result<Reply, StoreError>>,
}

impl Queue {
    /// Its keys are `NAMESPACE:name:ID`. See [`Script::new`] for the rest.
    pub fn start(redis: &Arc<Redis>, name: &str, step: &str, rules: String) -> Self {
        let (jobs, waiting) = mpsc::channel(CAPACITY);
        let script = Script::new(step, rules);
        redis.runtime.spawn(drive(Arc::clone(redis), script, waiting));
        Self { redis: Arc::clone(redis), jobs, key_prefix: format!("{}:{name}:", redis.namespace) }
    }

    pub async fn call(&self, id: &str, command: Option<String>) -> Result<Reply, StoreError> {
        let key = [&self.key_prefix, id].concat().into();
        let (reply, answer) = oneshot::channel();
        within(self.redis.timeout, async {
            // If the job is dropped unanswered, `answer` says so.
            let _ = self.jobs.send(Job { key, command, reply }).await;
            let dropped = || Err(StoreError::Unreachable("the call was given up".into()));
            answer.await.unwrap_or_else(|_| dropped())
        })
        .await
    }
}

async fn drive(redis: Arc<Redis>, script: Script, mut waiting: mpsc::Receiver<Job>) {
    let mut in_flight = FuturesUnordered::new();
    let mut batch = Vec::new();
    loop {
        let has_room = in_flight.len() < MOST_CALLS_IN_FLIGHT;
        tokio::select! {
            biased;
            Some(()) = in_flight.next() => {}
            received = waiting.recv_many(&mut batch, MOST_KEYS_A_CALL), if has_room => {
                if received == 0 {
                    return;
                }
                // The runtime wakes us ahead of callers that are ready too. Let them join.
                yield_now().await;
                while batch.len() < MOST_KEYS_A_CALL && let Ok(job) = waiting.try_recv() {
                    batch.push(job);
                }
                in_flight.push(send(&redis, &script, mem::take(&mut batch)));
            }
        }
    }
}

async fn send(redis: &Redis, script: &Script, mut jobs: Vec<Job>) {
    let start = Instant::now();
    let result = redis.link.call(async |connection| {
        // Whoever stopped waiting has used its outage mode, and must not be counted late.
        jobs.retain(|job| !job.reply.is_closed());
        jobs.sort_by_cached_key(|job| (connection.slot(&job.key), job.command.is_none()));
        let slots = jobs.chunk_by_mut(|a, b| connection.slot(&a.key) == connection.slot(&b.key));
        let calls: Vec<_> = slots.map(|jobs| run(script, connection, jobs)).collect();
        let mut replies = Vec::new();
        for answer in join_all(calls).await {
            replies.extend(answer?);
        }
        Ok(replies)
    });
    let result = result.await;
    redis.reporter.store_call(start.elapsed());

    match result {
        Ok(replies) => {
            if let Some(reply) = replies.iter().flatten().next() {
                redis.clock.set(reply.now);
            }
            for (job, reply) in jobs.into_iter().zip(replies) {
                let _ = job.reply.send(reply);
            }
        }
        Err(error) => {
            for job in jobs {
                let _ = job.reply.send(Err(error.clone()));
            }
        }
    }
}

fn run<'a>(
    script: &'a Script,
    connection: &'a Connection,
    jobs: &mut [Job],
) -> impl Future<Output = Result<Vec<Result<Reply, StoreError>>, StoreError>> + use<'a> {
    let keys = jobs.iter_mut().map(|job| mem::take(&mut job.key)).collect();
    let commands = jobs.iter_mut().filter_map(|job| job.command.take()).collect();
    script.run(connection, keys, commands)
}
