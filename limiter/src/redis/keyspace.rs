use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::{Arguments, Redis, Reply, Script, connection::Connection};
use crate::{StoreError, rules::Rules};

type Outcome = Result<Reply, StoreError>;

/// The keys of one policy and one algorithm in Redis, and the script that decides on them.
#[derive(Debug)]
pub(crate) struct Keyspace {
    pub redis: Arc<Redis>,
    pub decide: Script,
    /// A format and a policy, as in `w1:api`.
    name: String,
}

impl Keyspace {
    pub fn new(redis: Arc<Redis>, name: String, lua: &str, rules: &Rules) -> Self {
        Self { redis, decide: Script::new(lua, rules), name }
    }

    /// Runs a script on a batch of ids, within the timeout, and returns a result for each in order.
    /// That takes one script call, or on Cluster one for each slot.
    ///
    /// Only the limiter's own thread may call this.
    pub async fn run<A: Arguments>(&self, script: &Script, batch: &[(&str, &A)]) -> Vec<Outcome> {
        let names = self.redis.keys.of(&self.name, batch.iter().map(|(id, _)| *id));
        // These are filled as each slot answers, so a slot that fails or hangs fails only its keys.
        let mut outcomes: Vec<Option<Outcome>> = batch.iter().map(|_| None).collect();
        let calls = self.redis.link.call(async |connection| {
            let mut keys: Vec<_> = (names.into_iter().zip(batch).zip(&mut outcomes))
                .map(|((name, (_, arguments)), outcome)| Request {
                    slot: connection.slot(&name),
                    name,
                    arguments: *arguments,
                    outcome,
                })
                .collect();
            keys.sort_by_key(|key| key.slot);
            let slots = keys.chunk_by_mut(|a, b| a.slot == b.slot);
            let results = join_all(slots.map(|keys| self.run_on_slot(script, connection, keys)));
            // The link must hear of a broken socket, whatever else went wrong.
            let errors = results.await.into_iter().filter_map(Result::err);
            errors
                .max_by_key(|error| matches!(error, StoreError::Unreachable(_)))
                .map_or(Ok(()), Err)
        });
        let failure = calls.await.err();
        outcomes
            .into_iter()
            .filter_map(|outcome| outcome.or_else(|| failure.clone().map(Err)))
            .collect()
    }

    async fn run_on_slot<A: Arguments>(
        &self,
        script: &Script,
        connection: &Connection,
        keys: &mut [Request<'_, A>],
    ) -> Result<(), StoreError> {
        let call: Vec<_> = keys.iter().map(|key| (key.name.clone(), key.arguments)).collect();
        let replies = script.run(connection, &call, self.redis.epoch()).await?;
        if let Some(reply) = replies.iter().flatten().next() {
            self.redis.clock.set(reply.now);
        }
        // One shard says nothing of the others. The probe asks them all.
        if !connection.is_clustered() {
            self.redis.note_sign_of_life();
        }
        for (key, reply) in keys.iter_mut().zip(replies) {
            *key.outcome = Some(reply);
        }
        Ok(())
    }
}

struct Request<'a, A> {
    name: Bytes,
    slot: u16,
    arguments: &'a A,
    outcome: &'a mut Option<Outcome>,
}
