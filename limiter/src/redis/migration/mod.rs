//! Moves what earlier releases stored in Redis to the format `r2`.
//!
//! When a policy is first used, each shard is scanned for its old keys. Each is merged into the new key,
//! and then deleted. A merge can be repeated, so the work can be cut off at any point, and several
//! processes can do it at once. A key on each shard then says that the shard is done.

mod old_formats;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fred::prelude::Value;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{Arguments, Keyspace, PerShard, Redis, Router, Script, Shard, script::Found};
use crate::{
    Event, Policy, Rate, StoreError, StoreErrorKind,
    background::run_on,
    rules::{Call, Op, Rules, Swap},
    store::{Reply, within},
};

/// Reads an old key, or deletes it if its one argument is 1.
const READ_OR_DELETE: &str = "
local delete
local function read_arguments(packed)
  local keys
  keys, delete = unpack('<I4B', packed)
  return keys
end
return each_key(read_arguments, function(key)
  if delete == 1 then return call('DEL', key) end
  return call('GET', key), expiry(key)
end)";

const KEYS_IN_A_SCAN: &str = "1000";
const LOOK_EVERY: Duration = Duration::from_millis(5);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// After this many failures in a row, calls stop waiting for a scan, and use their outage mode. The scan
/// is still tried.
const MOST_FAILURES_TO_WAIT_FOR: u32 = 60;
/// The pause before another pass, if some keys could not be moved. It doubles each time, up to an hour.
const RETRY_THE_REST_AFTER: Duration = Duration::from_secs(5);
/// A year, in seconds. After that the shard is scanned once more, and nothing is found.
const REMEMBER_FOR: &str = "31536000";

/// The migration of one policy.
pub(super) struct Migration {
    redis: Arc<Redis>,
    policy: Policy,
    rules: Rules,
    old_keys: [Router<OldKey, Found>; 5],
    swaps: Router<Option<Swap>, Reply>,
    calls: Router<Call, ()>,
    /// A shard's scan starts when it gets its value here.
    scans: PerShard<Arc<Scan>>,
    all_are_scanned: AtomicBool,
}

#[derive(Default)]
struct Scan {
    is_finished: AtomicBool,
    /// How often in a row it has failed, while the shard was not down.
    failures: AtomicU32,
}

#[derive(Clone, PartialEq)]
enum OldKey {
    Read,
    Delete,
}

impl Arguments for OldKey {
    fn pack(&self, packed: &mut Vec<u8>) {
        packed.push((*self == Self::Delete).into());
    }
}

impl Migration {
    /// `swaps` and `calls` lead to the policy's new keys.
    pub fn new(
        redis: &Arc<Redis>,
        policy: &Policy,
        rules: &Rules,
        swaps: Router<Option<Swap>, Reply>,
        calls: Router<Call, ()>,
    ) -> Arc<Self> {
        let old_keys = old_formats::NAMES.map(|format| {
            let name = format!("{format}:{}", policy.name());
            let script = Script::new(&[READ_OR_DELETE], Vec::new());
            let keyspace = Keyspace { redis: Arc::clone(redis), name, script };
            Router::new(keyspace, Arc::new(|_, _, found| Ok(found)))
        });
        Arc::new(Self {
            redis: Arc::clone(redis),
            policy: policy.clone(),
            rules: rules.clone(),
            old_keys,
            swaps,
            calls,
            scans: PerShard::new(),
            all_are_scanned: AtomicBool::new(false),
        })
    }

    /// Waits until the key's shard has been scanned, for no longer than a call may take. Until then a
    /// call would start a new count beside the old one.
    pub async fn wait_for(self: &Arc<Self>, id: &str) -> Result<(), StoreError> {
        let shards = &self.redis.shards;
        if self.all_are_scanned.load(Relaxed)
            || (shards.has_a_layout.initialized() && self.is_scanned(&self.swaps.shard(id)))
        {
            return Ok(());
        }
        let (this, id) = (Arc::clone(self), id.to_owned());
        let wait = async move {
            let shards = &this.redis.shards;
            shards.wait_for_a_layout().await?;
            this.start_on_every_shard();
            within(shards.timeout, this.wait_for_the_scan_of(&this.swaps.shard(&id))).await
        };
        run_on(&self.redis.thread, wait).await
    }

    /// Waits until every shard has been scanned, or is down.
    pub async fn wait_for_all(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let wait = async move {
            this.redis.shards.has_a_layout.wait().await;
            let shards = this.redis.shards.with_slots();
            join_all(shards.iter().map(|shard| this.wait_for_the_scan_of(shard))).await;
            Ok(())
        };
        let _ = run_on(&self.redis.thread, wait).await;
    }

    async fn wait_for_the_scan_of(self: &Arc<Self>, shard: &Arc<Shard>) -> Result<(), StoreError> {
        while !self.is_scanned(shard) {
            shard.status.breaker.check()?;
            shard.link.connection().await?;
            if self.scan_of(shard).failures.load(Relaxed) > MOST_FAILURES_TO_WAIT_FOR {
                return Err(StoreErrorKind::NotReady
                    .error("the keys of an earlier release keep failing to move"));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Also notes whether all are scanned. A shard that is added after that has only keys of the others.
    fn start_on_every_shard(self: &Arc<Self>) {
        let shards = self.redis.shards.with_slots();
        let unscanned = shards.iter().filter(|shard| !self.is_scanned(shard)).count();
        self.all_are_scanned.fetch_or(unscanned == 0, Relaxed);
    }

    fn is_scanned(self: &Arc<Self>, shard: &Arc<Shard>) -> bool {
        self.scan_of(shard).is_finished.load(Relaxed)
    }

    /// Starts the shard's scan, if this is the first time that anybody asks.
    fn scan_of(self: &Arc<Self>, shard: &Arc<Shard>) -> Arc<Scan> {
        let start = || {
            let scan = Arc::default();
            let work = Box::pin(Arc::clone(self).run(Arc::clone(shard), Arc::clone(&scan)));
            self.redis.thread.spawn(shard.retired.clone().run_until_cancelled_owned(work));
            scan
        };
        Arc::clone(&self.scans.get_or_insert(shard, start))
    }

    async fn run(self: Arc<Self>, shard: Arc<Shard>, scan: Arc<Scan>) {
        let mut pause = RETRY_THE_REST_AFTER;
        loop {
            let is_done = match self.pass(&shard).await {
                Ok(is_done) => is_done,
                // Redis has no `SCAN`, or the ACL forbids it. Limits go on, without the old counts.
                Err(cause @ StoreError::Refused(_)) if is_permanent(&cause) => {
                    let event = Event::MigrationFailed { cause };
                    self.redis.warn_of_no_scan.call_once(|| self.redis.reporter.emit(&event));
                    true
                }
                Err(_) => {
                    let failures = scan.failures.load(Relaxed).saturating_add(1);
                    let is_down = shard.status.breaker.is_open();
                    scan.failures.store(if is_down { 0 } else { failures }, Relaxed);
                    sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            scan.is_finished.store(true, Relaxed);
            self.start_on_every_shard();
            if is_done {
                return;
            }
            sleep(pause).await;
            pause = Duration::from_hours(1).min(2 * pause);
        }
    }

    /// Scans the shard once, unless it is done. Returns whether no old key is left on it.
    async fn pass(&self, shard: &Arc<Shard>) -> Result<bool, StoreError> {
        shard.status.breaker.check()?;
        let (namespace, policy) = (&self.redis.keys.namespace, self.policy.name());
        // A process with other buckets looks for other keys, so its work is no use to this one.
        let buckets =
            self.redis.keys.prefixes().iter().filter(|prefix| prefix.contains('{')).count();
        let name = |number| format!("{namespace}:migrated:{policy}:{buckets}:{number}");
        let Some(done_key) = self.redis.shards.find_a_key_on(shard, 0, name).map(name) else {
            return Ok(true);
        };
        let send = async |command, arguments: &[&str]| {
            shard
                .link
                .call(async |connection| connection.send::<Value>(command, arguments).await)
                .await
        };
        if send("GET", &[&done_key]).await.is_ok_and(|value| !value.is_null()) {
            return Ok(true);
        }

        let pattern = format!("{namespace}:*[rwgpf]1:{policy}:*");
        let (mut cursor, mut is_done) = (String::from("0"), true);
        let mut moved = 0;
        loop {
            let page = send("SCAN", &[&cursor, "MATCH", &pattern, "COUNT", KEYS_IN_A_SCAN]).await?;
            let names: Vec<String>;
            (cursor, names) = page.convert().map_err(|_| StoreErrorKind::Protocol.error(""))?;
            let keys = names.iter().filter_map(|name| self.format_and_id(name));
            for result in
                join_all(keys.map(|(format, id)| self.try_to_move(format, id, shard))).await
            {
                let is_moved = result?;
                is_done &= is_moved;
                moved += usize::from(is_moved);
            }
            if cursor == "0" {
                break;
            }
        }
        if moved > 0 {
            tracing::info!(policy, moved, "the Redis keys of an earlier release were moved");
        }
        if is_done {
            // If this fails, the next process to start only scans again.
            let _ = send("SET", &[&done_key, "1", "EX", REMEMBER_FOR]).await;
        }
        Ok(is_done)
    }

    /// The index of an old key's format, and its id. It is `None` for a key of other buckets.
    fn format_and_id<'a>(&self, name: &'a str) -> Option<(usize, &'a str)> {
        self.redis.keys.prefixes().iter().enumerate().find_map(|(bucket, prefix)| {
            let (format, rest) = name.strip_prefix(prefix)?.split_once(':')?;
            let id = rest.strip_prefix(self.policy.name())?.strip_prefix(':')?;
            let format = old_formats::NAMES.iter().position(|old| *old == format)?;
            (self.redis.keys.bucket(id) == bucket).then_some((format, id))
        })
    }

    /// Returns whether the key is dealt with. Fails only if the `scanned` shard itself has a fault, so
    /// that neither one key nor another shard holds up its other keys.
    async fn try_to_move(
        &self,
        format: usize,
        id: &str,
        scanned: &Arc<Shard>,
    ) -> Result<bool, StoreError> {
        match self.move_key(format, id).await {
            // A value that no release wrote is left where it is.
            Ok(()) | Err(StoreError::BadKey(_)) => Ok(true),
            Err(error) if is_permanent(&error) || !Arc::ptr_eq(&self.swaps.shard(id), scanned) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    async fn move_key(&self, format: usize, id: &str) -> Result<(), StoreError> {
        let Found { value, expires, now } = self.old_keys[format].call(id, &OldKey::Read).await?;
        // Another process has moved it.
        let Some(value) = value.as_bytes() else { return Ok(()) };
        let mut old =
            old_formats::decode(old_formats::NAMES[format], value, expires, self.policy.rate())
                .ok_or_else(|| StoreError::BadKey("it is in no known format".into()))?;
        old.advance_to(&self.rules, now);

        let Reply { found, now, .. } = self.swaps.call(id, &None).await?;
        let mut merged = found.clone();
        merged.advance_to(&self.rules, now);
        merged.merge_locks(&old.locks, &self.rules, now);
        merged.restore_from(old.counts, now);
        let swap = Swap::between(&found, &merged, &self.rules, now);
        if swap.is_some() && self.swaps.call(id, &swap).await?.found.locks != found.locks {
            return Err(
                StoreErrorKind::NotReady.error("the locks of a key changed while it was moved")
            );
        }
        // A renewal adds a missing hold, whatever the limit is.
        let any_limit = Rate::in_flight(1).unwrap_or(self.policy.rate());
        for hold in old.holds.0 {
            self.calls.call(id, &Call::new(Op::Renew(hold.id), any_limit)).await?;
        }
        self.old_keys[format].call(id, &OldKey::Delete).await?;
        Ok(())
    }
}

fn is_permanent(error: &StoreError) -> bool {
    matches!(error.kind(), StoreErrorKind::Permission | StoreErrorKind::Other)
}
