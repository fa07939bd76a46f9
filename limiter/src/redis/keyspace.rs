use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use compact_str::CompactString;
use futures_util::future::join_all;

use super::{Arguments, Redis, Script, Shard, errors::CallError};
use crate::{StoreError, rules::Reply};

/// The keys of one policy and one algorithm in Redis, and a script to run on them.
#[derive(Debug)]
pub(crate) struct Keyspace {
    pub redis: Arc<Redis>,
    /// A format and a policy, as in `w1:api`.
    pub name: String,
    pub script: Script,
}

/// One call of the script, on one key.
pub(super) struct Request<A> {
    pub id: CompactString,
    pub slot: u16,
    pub mode: SendMode,
    pub arguments: A,
}

/// How a request is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SendMode {
    /// In one script call with other requests, as far as the connection allows.
    Batched,
    /// In a script call of its own, because Redis has refused it together with other keys.
    Alone,
    /// Alone and after `ASKING`, because its slot is still moving to this shard.
    Asking,
}

/// Requests with the same group are sent in one script call.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Bucket(usize),
    Key(&'a str),
    /// The request at this index of the batch, and no other.
    Alone(usize),
}

impl Keyspace {
    pub(super) fn slot(&self, id: &str) -> u16 {
        self.redis.shards.slot(|| self.redis.keys.slot(&self.name, id))
    }

    /// Runs a batch on one shard, within the timeout, and returns a result for each request in order.
    /// That takes one script call for each [`Group`].
    ///
    /// Only the limiter's own thread may call this.
    pub(super) async fn run(
        &self,
        shard: &Shard,
        batch: &[&Request<impl Arguments>],
    ) -> Vec<Result<Reply, CallError>> {
        let names = self.redis.keys.of(&self.name, batch.iter().map(|request| request.id.as_str()));

        // These are set as each group is answered, so they stand even if another one fails or hangs.
        let results: Vec<_> = batch.iter().map(|_| OnceLock::new()).collect();
        let calls = shard.link.call(async |connection| {
            let groups = self.group(batch, connection.can_batch.get() == Some(&true));
            let calls = groups.map(async |group| {
                let Request { slot, mode, .. } = *batch[group[0]];
                let keys: Vec<_> =
                    group.iter().map(|&i| (&names[i], &batch[i].arguments)).collect();
                let asking = mode == SendMode::Asking;
                let replies = self.script.run(&self.redis, connection, slot, asking, &keys).await?;
                for (index, reply) in group.into_iter().zip(replies) {
                    results[index].get_or_init(|| reply);
                }
                shard.signs_of_life.fetch_add(1, Relaxed);
                Ok(())
            });
            // The link must hear of a broken socket, whatever else went wrong.
            let errors = join_all(calls).await.into_iter().filter_map(Result::err);
            let worst = errors.max_by_key(|error| matches!(error, StoreError::Unreachable(_)));
            worst.map_or(Ok(()), Err)
        });
        let failure = calls.await.err().map(CallError::Failed);
        // A request lacks a result only if there is a failure, so none is left out here.
        let results = results.into_iter().map(OnceLock::into_inner);
        results.filter_map(|result| result.or_else(|| failure.clone().map(Err))).collect()
    }

    /// Divides a batch into script calls, and returns the indices of each call's requests.
    fn group<'a, A>(
        &self,
        batch: &[&'a Request<A>],
        can_batch: bool,
    ) -> impl Iterator<Item = Vec<usize>> + use<'a, A> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, request) in batch.iter().enumerate() {
            let group = match request.mode {
                SendMode::Batched if can_batch => {
                    Group::Bucket(self.redis.keys.bucket(&request.id))
                }
                SendMode::Batched => Group::Key(&request.id),
                SendMode::Alone | SendMode::Asking => Group::Alone(index),
            };
            groups.entry(group).or_default().push(index);
        }
        groups.into_values()
    }
}
