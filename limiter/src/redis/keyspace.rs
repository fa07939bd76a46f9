use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use futures_util::future::join_all;

use super::{Arguments, Redis, Script};
use crate::{StoreError, rules::Reply};

/// The keys of one policy and one algorithm in Redis, and a script to run on them.
#[derive(Debug)]
pub(crate) struct Keyspace {
    pub redis: Arc<Redis>,
    /// A format and a policy, as in `w1:api`.
    pub name: String,
    pub script: Script,
}

impl Keyspace {
    /// Runs the script on a batch of ids, within the timeout, and returns a result for each in order.
    /// That takes one script call, or on Cluster one for each slot.
    ///
    /// Only the limiter's own thread may call this.
    pub async fn run(&self, batch: &[(&str, &impl Arguments)]) -> Vec<Result<Reply, StoreError>> {
        let names = self.redis.keys.of(&self.name, batch.iter().map(|(id, _)| *id));
        // These are set as each slot answers, so they stand even if another slot fails or hangs.
        let results: Vec<_> = batch.iter().map(|_| OnceLock::new()).collect();
        let calls = self.redis.link.call(async |connection| {
            let mut slots = BTreeMap::<u16, Vec<usize>>::new();
            for (index, name) in names.iter().enumerate() {
                slots.entry(connection.slot(name)).or_default().push(index);
            }
            let calls = slots.into_values().map(async |indices| {
                let keys: Vec<_> = indices.iter().map(|&i| (&names[i], batch[i].1)).collect();
                let replies = self.script.run(&self.redis, connection, &keys).await?;
                for (index, reply) in indices.into_iter().zip(replies) {
                    results[index].get_or_init(|| reply);
                }
                // One shard says nothing of the others. The probe asks them all.
                if !connection.is_clustered() {
                    self.redis.signs_of_life.fetch_add(1, Relaxed);
                }
                Ok(())
            });
            // The link must hear of a broken socket, whatever else went wrong.
            let errors = join_all(calls).await.into_iter().filter_map(Result::err);
            let worst = errors.max_by_key(|error| matches!(error, StoreError::Unreachable(_)));
            worst.map_or(Ok(()), Err)
        });
        let failure = calls.await.err();
        let results = results.into_iter().map(OnceLock::into_inner);
        results.filter_map(|result| result.or_else(|| failure.clone().map(Err))).collect()
    }
}
