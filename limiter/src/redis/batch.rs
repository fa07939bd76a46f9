//! Sends decisions to Redis together: in one script call, or on Cluster in one for each slot.

use std::{mem, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::{sync::oneshot, time::Instant};

use super::{Redis, Reply, connection::Connection, script::Script};
use crate::StoreError;

type Outcome = Result<Reply, StoreError>;

#[derive(Debug)]
pub(super) struct Job {
    pub key: Bytes,
    pub command: Option<String>,
    pub reply: oneshot::Sender<Outcome>,
}

pub(super) struct Finished {
    pub jobs: Vec<Job>,
    /// One for each job.
    pub replies: Vec<Outcome>,
    pub took: Duration,
    pub timed_out: bool,
}

pub(super) async fn send(redis: Arc<Redis>, script: Arc<Script>, mut jobs: Vec<Job>) -> Finished {
    let start = Instant::now();
    // Filled as each slot answers, so that one which fails or hangs fails only its own keys.
    let mut replies = Vec::new();
    let calls = redis.link.call(async |connection| {
        // Whoever has stopped waiting must not be counted late.
        jobs.retain(|job| !job.reply.is_closed());
        jobs.sort_by_cached_key(|job| (connection.slot(&job.key), job.command.is_none()));
        replies.resize_with(jobs.len(), || None);
        let mut unassigned = &mut replies[..];
        let mut slots = Vec::new();
        for jobs in jobs.chunk_by_mut(|a, b| connection.slot(&a.key) == connection.slot(&b.key)) {
            let replies = unassigned.split_off_mut(..jobs.len()).unwrap_or_default();
            slots.push(send_to_slot(&redis, &script, connection, jobs, replies));
        }
        // The link must hear of a broken socket, whatever else went wrong.
        let errors = join_all(slots).await.into_iter().filter_map(Result::err);
        errors.max_by_key(|error| matches!(error, StoreError::Unreachable(_))).map_or(Ok(()), Err)
    });
    let failure = calls.await.err();
    let timed_out = matches!(failure, Some(StoreError::Timeout(_)));
    replies.resize_with(jobs.len(), || None);
    let replies =
        replies.into_iter().filter_map(|reply| reply.or_else(|| failure.clone().map(Err)));
    Finished { jobs, replies: replies.collect(), took: start.elapsed(), timed_out }
}

async fn send_to_slot(
    redis: &Redis,
    script: &Script,
    connection: &Connection,
    jobs: &mut [Job],
    replies: &mut [Option<Outcome>],
) -> Result<(), StoreError> {
    let keys = jobs.iter_mut().map(|job| mem::take(&mut job.key)).collect();
    let commands = jobs.iter_mut().filter_map(|job| job.command.take()).collect();
    let answers = script.run(connection, keys, commands).await?;
    if let Some(reply) = answers.iter().flatten().next() {
        redis.clock.set(reply.now);
    }
    // One shard says nothing of the others. The probe asks them all.
    if !connection.is_clustered() {
        redis.note_sign_of_life();
    }
    replies.iter_mut().zip(answers).for_each(|(reply, answer)| *reply = Some(answer));
    Ok(())
}
