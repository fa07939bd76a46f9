//! One policy's records in Redis: one Redis key for each of its keys.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};

use super::{Keyspace, Redis, Router, Script, arguments::pack_rules, script::Found};
use crate::{
    Policy, Source, StoreError,
    rules::{Answer, Call, Record, Rules, Swap, Window},
    store::{Failure, OnReply, Records, Reply, ShardStatus},
};

/// The part of a Redis key that names the format. Its digit is the version.
pub(super) const FORMAT: &str = "r2";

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

/// A call needs the layout of the shards. `MigratingRecords` waits for that.
pub(super) struct RedisRecords {
    calls: Router<Call, Answer>,
    swaps: Router<Option<Swap>, Reply>,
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
        let reply = move |_: &str, _: &Option<Swap>, found| decode(found, window);
        Self {
            calls: Router::new(keyspace(DECIDE), Arc::new(answer)),
            swaps: Router::new(keyspace(SWAP), Arc::new(reply)),
        }
    }
}

impl Records for RedisRecords {
    fn shard(&self, id: &str) -> Arc<ShardStatus> {
        Arc::clone(&self.calls.shard(id).status)
    }

    fn call<'a>(&'a self, id: &'a str, call: &'a Call) -> BoxFuture<'a, Result<Answer, Failure>> {
        self.calls.call(id, call).boxed()
    }

    fn read<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.swaps.call(id, &None).boxed()
    }

    fn swap<'a>(&'a self, id: &'a str, swap: Swap) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move { self.swaps.call(id, &Some(swap)).await })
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
