use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use compact_str::CompactString;
use futures_util::future::join_all;

use super::{
    Arguments, Redis, Script, Shard,
    errors::{self, Redirect},
    script::Found,
};
use crate::{StoreError, store::Failure};

/// The keys of one policy in Redis, and a script to run on them.
#[derive(Debug)]
pub(super) struct Keyspace {
    pub redis: Arc<Redis>,
    /// A format and a policy, as in `r2:api`.
    pub name: String,
    pub script: Script,
}

/// One call of the script, on one key.
pub(super) struct Request<A> {
    pub id: CompactString,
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
    /// Runs a batch on one shard, within the timeout, and returns a result for each request in order.
    /// That takes one script call for each [`Group`].
    ///
    /// Only the limiter's own thread may call this.
    pub(super) async fn run(
        &self,
        shard: &Shard,
        batch: &[&Request<impl Arguments>],
    ) -> Vec<Result<Result<Found, Redirect>, Failure>> {
        let names = self.redis.keys.of(&self.name, batch.iter().map(|request| request.id.as_str()));

        // These are set as each group is answered, so they stand even if another one fails or hangs.
        let results: Vec<_> = batch.iter().map(|_| OnceLock::new()).collect();
        let mut was_sent = false;
        let calls = shard.link.call(async |connection| {
            was_sent = true;
            let groups = self.group(batch, connection.can_batch.get() == Some(&true));
            let calls = groups.map(async |group| {
                let keys: Vec<_> =
                    group.iter().map(|&i| (&names[i], &batch[i].arguments)).collect();
                let asking = batch[group[0]].mode == SendMode::Asking;
                let replies = self.script.run(&self.redis, connection, asking, &keys).await;
                let replies = replies.unwrap_or_else(|error| vec![Err(error); keys.len()]);
                let mut errors = replies.iter().filter_map(|reply| reply.as_ref().err());
                let error = errors.find(|error| !matches!(error, StoreError::BadKey(_))).cloned();
                for (index, reply) in group.into_iter().zip(replies) {
                    results[index].get_or_init(|| reply);
                }
                if error.is_none() {
                    shard.status.signs_of_life.fetch_add(1, Relaxed);
                }
                error
            });
            // The link must hear of a broken socket, whatever else went wrong.
            let errors = join_all(calls).await.into_iter().flatten();
            let worst = errors.max_by_key(|error| matches!(error, StoreError::Unreachable(_)));
            worst.map_or(Ok(()), Err)
        });
        // A request lacks a result only if the whole batch has failed, so none is left out here.
        let failure = calls.await.err();
        let results = results
            .into_iter()
            .filter_map(|one| one.into_inner().or_else(|| failure.clone().map(Err)));
        let classify =
            |error| Failure { may_have_run: was_sent && errors::may_have_run(&error), error };
        results.map(|result| result.map_err(classify)).collect()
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
