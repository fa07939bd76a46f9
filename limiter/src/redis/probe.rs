//! The test write to one shard of Redis. `PING` would not do: a full or read-only Redis answers it, and
//! so does one whose ACL lacks a command.

use bytes::Bytes;
use futures_util::future::try_join;

use super::{Redis, Script, Shard, errors, link::Link};
use crate::{
    Event, StoreError,
    store::{Marker, Probe},
};

pub(super) struct RedisProbe<'a> {
    redis: &'a Redis,
    shard: &'a Shard,
    script: Script,
    /// The marker's key is this, and then a number that makes it fall on the shard.
    key_prefix: String,
    key_number: u32,
}

impl<'a> RedisProbe<'a> {
    pub fn new(redis: &'a Redis, shard: &'a Shard) -> Self {
        let script = Script::new(&[include_str!("lua/probe.lua")], Vec::new());
        let key_prefix = format!("{}:probe-marker:{:x}:", redis.keys.namespace, fastrand::u64(..));
        Self { redis, shard, script, key_prefix, key_number: 0 }
    }

    /// As [`Probe::run`], on any link. With `load`, it also tries the command that loads a script.
    pub async fn run_on(&mut self, link: &Link, load: bool) -> Result<Option<Marker>, StoreError> {
        let Self { redis, shard, script, key_prefix, key_number } = self;
        let name = |number| format!("{key_prefix}{number}");
        // With no slots, the shard has no keys to put into their outage mode.
        let Some(number) = redis.shards.find_a_key_on(shard, *key_number, name) else {
            return Ok(None);
        };
        let key = Bytes::from(name(number));
        let probe = link.call(async |connection| {
            let keys = [(&key, &())];
            let load = async { if load { script.load(connection, &keys).await } else { Ok(()) } };
            let ((), mut results) =
                try_join(load, script.run(redis, connection, false, &keys)).await?;
            let found = results.remove(0).map_err(|error| match error {
                // The key is the probe's own, so a fault of the key is one of the server.
                StoreError::BadKey(why) => errors::from_reply(&why),
                error => error,
            })?;
            Ok(found.map(|found| Marker {
                count: found.value.as_u64().unwrap_or(0),
                server: connection.run_id.clone(),
            }))
        });
        let marker = probe.await?;

        // A redirect is no fault, since decisions follow it. The next probe tries another slot.
        *key_number = number + u32::from(marker.is_err());
        Ok(marker.inspect_err(|redirect| redis.shards.note(redirect)).ok())
    }
}

impl Probe for RedisProbe<'_> {
    async fn run(&mut self, is_first: bool) -> Result<Option<Marker>, StoreError> {
        let Self { redis, shard, .. } = *self;
        let marker = self.run_on(&shard.probe_link, is_first).await?;
        if marker.is_some()
            && let Ok(connection) = shard.probe_link.connection().await
            && let Some(policy) = connection.server.evicts.clone()
        {
            redis
                .warn_of_eviction
                .call_once(|| redis.reporter.emit(&Event::StoreEvicts { policy }));
        }
        Ok(marker)
    }

    /// Nothing has used the connection for decisions during the outage, so it may be dead.
    fn before_reuse(&self) {
        self.shard.link.renew();
    }
}
