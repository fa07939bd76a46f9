//! One policy's records in Redis: one Redis key for each of its keys.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};

use super::{
    Keyspace, Redis, Router, Script, arguments::pack_rules, migration::Migration, script::Found,
};
use crate::{
    Policy, Source, StoreError,
    rules::{Answer, Call, Record, Rules, Swap, Window},
    store::{Failure, OnReply, Records, Reply, ShardStatus},
};

/// The part of a Redis key that names the format. Its digit is the version.
const FORMAT: &str = "r2";

pub(super) const DECIDE: &[&str] = &[
    include_str!("lua/record.lua"),
    include_str!("lua/call.lua"),
    include_str!("lua/carry_over.lua"),
    include_str!("lua/windows.lua"),
    include_str!("lua/buckets.lua"),
    include_str!("lua/holds.lua"),
    include_str!("lua/locks.lua"),
    include_str!("lua/decide.lua"),
];
pub(super) const SWAP: &[&str] = &[include_str!("lua/record.lua"), include_str!("lua/swap.lua")];

pub(super) struct RedisRecords {
    calls: Router<Call, Answer>,
    swaps: Router<Option<Swap>, Reply>,
    migration: Arc<Migration>,
}

impl RedisRecords {
    pub fn new(redis: Arc<Redis>, policy: &Policy, rules: &Rules, on_reply: OnReply) -> Self {
        let keyspace = |script| Keyspace {
            redis: Arc::clone(&redis),
            name: format!("{FORMAT}:{}", policy.name()),
            script: Script::new(script, pack_rules(rules)),
        };
        let window = rules.window;
        let answer =
            move |id: &str, call: &Call, found| Ok(on_reply(id, call, decode(found, window)?));
        let swaps =
            || Router::new(keyspace(SWAP), Arc::new(move |_, _, found| decode(found, window)));
        let unanswered_calls = Router::new(keyspace(DECIDE), Arc::new(|_, _, _| Ok(())));
        Self {
            calls: Router::new(keyspace(DECIDE), Arc::new(answer)),
            swaps: swaps(),
            migration: Migration::new(&redis, policy, rules, swaps(), unanswered_calls),
        }
    }

    async fn read_or_swap(&self, id: &str, swap: Option<Swap>) -> Result<Reply, Failure> {
        self.migration.wait_for(id).await?;
        self.swaps.call(id, &swap).await
    }
}

impl Records for RedisRecords {
    fn shard(&self, id: &str) -> Arc<ShardStatus> {
        Arc::clone(&self.calls.shard(id).status)
    }

    fn call<'a>(&'a self, id: &'a str, call: &'a Call) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            self.migration.wait_for(id).await?;
            self.calls.call(id, call).await
        })
    }

    fn read<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.read_or_swap(id, None).boxed()
    }

    fn swap<'a>(&'a self, id: &'a str, swap: Swap) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.read_or_swap(id, Some(swap)).boxed()
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.migration.wait_for_all().boxed()
    }
}

/// `window` is that of the policy's own rate. A value that is a bare count is the count of one such window,
/// which ends when the key expires.
pub(super) fn decode(
    Found { value, expires, now }: Found,
    window: u64,
) -> Result<Reply, StoreError> {
    let mut found = Record::default();
    if let Some(record) = value.as_bytes().and_then(Record::decode) {
        found = record;
    } else if !value.is_null() {
        let spent = value.as_u64().ok_or_else(StoreError::foreign_value)?;
        let began = expires.saturating_sub(window);
        found.counts.windows.0.push(Window { began, ends: expires, spent, refunded: 0 });
    }
    Ok(Reply { found, now, source: Source::Redis })
}
