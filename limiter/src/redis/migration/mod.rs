//! Moves a policy's Redis keys to where its records belong today. Those are the keys in the formats of
//! earlier releases. If the policy counts in the database, they are also its keys in today's format.
//!
//! When a policy is first used, each shard is scanned for such *old keys*. Each is added to the policy's
//! record, and then deleted. A record that has a window of the old key already is not added to again. So the
//! work can be cut off at any point, and several processes can do it at once.
//!
//! For a policy in Redis, a key on each shard then says that the shard is done. For one in the database,
//! every process scans, since a process that has not been restarted yet may still count in Redis.

mod old_formats;
mod records;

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

pub(super) use self::records::MigratingRecords;
use super::{
    Arguments, Keyspace, PerShard, Redis, Router, Script, Shard,
    records::{FORMAT, decode},
    script::Found,
};
use crate::{
    Event, Policy, Rate, Store, StoreError, StoreErrorKind,
    background::run_on,
    rules::{Call, Op, Record, Rules, Swap},
    store::{Records, Reply, within},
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
    /// The formats to look for, each with the way to its keys.
    old_keys: Vec<OldKeys>,
    destination: Box<dyn Records>,
    /// A shard's scan starts when it gets its value here.
    scans: PerShard<Arc<Scan>>,
    all_are_scanned: AtomicBool,
}

struct OldKeys {
    format: &'static str,
    router: Router<OldKey, Found>,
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
    pub fn new(
        redis: &Arc<Redis>,
        policy: &Policy,
        rules: &Rules,
        destination: Box<dyn Records>,
    ) -> Arc<Self> {
        let todays_format = is_in_the_database(policy).then_some(FORMAT);
        let old_keys = old_formats::NAMES.into_iter().chain(todays_format).map(|format| {
            let name = format!("{format}:{}", policy.name());
            let script = Script::new(&[READ_OR_DELETE], Vec::new());
            let keyspace = Keyspace { redis: Arc::clone(redis), name, script };
            OldKeys { format, router: Router::new(keyspace, Arc::new(|_, _, found| Ok(found))) }
        });
        Arc::new(Self {
            redis: Arc::clone(redis),
            policy: policy.clone(),
            rules: rules.clone(),
            old_keys: old_keys.collect(),
            destination,
            scans: PerShard::new(),
            all_are_scanned: AtomicBool::new(false),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.all_are_scanned.load(Relaxed)
    }

    /// Waits until the key's shard has been scanned, for no longer than a call may take. Until then a
    /// call would start a new count beside the old one.
    pub async fn wait_for(self: &Arc<Self>, id: &str) -> Result<(), StoreError> {
        let shards = &self.redis.shards;
        if self.is_finished()
            || (shards.has_a_layout.initialized() && self.is_scanned(&self.shard_of(id)))
        {
            return Ok(());
        }
        let (this, id) = (Arc::clone(self), id.to_owned());
        let wait = async move {
            let shards = &this.redis.shards;
            shards.wait_for_a_layout().await?;
            this.start_on_every_shard();
            within(shards.timeout, this.wait_for_the_scan_of(&this.shard_of(&id))).await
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

    /// The shard that has, or would have, this id's key in today's format.
    fn shard_of(&self, id: &str) -> Arc<Shard> {
        self.redis.shard_of(&format!("{FORMAT}:{}", self.policy.name()), id)
    }

    async fn wait_for_the_scan_of(self: &Arc<Self>, shard: &Arc<Shard>) -> Result<(), StoreError> {
        while !self.is_scanned(shard) {
            shard.status.breaker.check()?;
            shard.link.connection().await?;
            if self.scan_of(shard).failures.load(Relaxed) > MOST_FAILURES_TO_WAIT_FOR {
                return Err(StoreErrorKind::NotReady.error("old Redis keys keep failing to move"));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Starts the scan of each shard that has none yet, and notes whether all are finished. A shard that is
    /// added after that needs no scan, since its keys come from the others.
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
        let needs_one_scan = !is_in_the_database(&self.policy);
        if needs_one_scan && send("GET", &[&done_key]).await.is_ok_and(|value| !value.is_null()) {
            return Ok(true);
        }

        // This matches the name of every old format, such as `w1`, and if need be `r2`.
        let formats = if needs_one_scan { "[rwgpf]1" } else { "[rwgpf][12]" };
        let pattern = format!("{namespace}:*{formats}:{policy}:*");
        let (mut cursor, mut is_done) = (String::from("0"), true);
        let mut moved = 0;
        loop {
            let page = send("SCAN", &[&cursor, "MATCH", &pattern, "COUNT", KEYS_IN_A_SCAN]).await?;
            let names: Vec<String>;
            (cursor, names) = page.convert().map_err(|_| StoreErrorKind::Protocol.error(""))?;
            let keys = names.iter().filter_map(|name| self.format_and_id(name));
            for result in join_all(keys.map(|(keys, id)| self.try_to_move(keys, id, shard))).await {
                let is_moved = result?;
                is_done &= is_moved;
                moved += usize::from(is_moved);
            }
            if cursor == "0" {
                break;
            }
        }
        if moved > 0 {
            tracing::info!(policy, moved, "old Redis keys were moved");
        }
        if is_done && needs_one_scan {
            // If this fails, the next process to start only scans again.
            let _ = send("SET", &[&done_key, "1", "EX", REMEMBER_FOR]).await;
        }
        Ok(is_done)
    }

    /// The format of an old key, and its id. It is `None` for a key of other buckets.
    fn format_and_id<'a>(&self, name: &'a str) -> Option<(&OldKeys, &'a str)> {
        self.redis.keys.prefixes().iter().enumerate().find_map(|(bucket, prefix)| {
            let (format, rest) = name.strip_prefix(prefix)?.split_once(':')?;
            let id = rest.strip_prefix(self.policy.name())?.strip_prefix(':')?;
            let keys = self.old_keys.iter().find(|keys| keys.format == format)?;
            (self.redis.keys.bucket(id) == bucket).then_some((keys, id))
        })
    }

    /// Returns whether the key is dealt with. Fails only on a passing fault of the `scanned` shard or of
    /// the database, so that neither one bad key nor another shard holds up the shard's other keys.
    async fn try_to_move(
        &self,
        keys: &OldKeys,
        id: &str,
        scanned: &Arc<Shard>,
    ) -> Result<bool, StoreError> {
        match self.move_key(keys, id).await {
            // A value that no release wrote is left where it is.
            Ok(()) | Err(StoreError::BadKey(_)) => Ok(true),
            Err(error) if is_permanent(&error) || !Arc::ptr_eq(&self.shard_of(id), scanned) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    async fn move_key(&self, keys: &OldKeys, id: &str) -> Result<(), StoreError> {
        let old_value = keys.router.call(id, &OldKey::Read).await?;
        if old_value.value.is_null() {
            // Another process has moved it.
            return Ok(());
        }
        let old = self.decode(keys.format, old_value)?;

        let Reply { found, now, .. } = self.destination.read(id).await?;
        let mut merged = found.clone();
        merged.advance_to(&self.rules, now);
        merged.merge_locks(&old.locks, &self.rules, now);
        merged.add_counts(old.counts, now);
        // A swap changes nothing if the locks that it finds are no longer those that were read.
        if let Some(swap) = Swap::between(&found, &merged, &self.rules, now)
            && self.destination.swap(id, swap).await?.found.locks != found.locks
        {
            return Err(
                StoreErrorKind::NotReady.error("the locks of a key changed while it was moved")
            );
        }
        // A renewal adds a missing hold, whatever the limit is.
        let any_limit = Rate::in_flight(1).unwrap_or(self.policy.rate());
        for hold in old.holds.0 {
            self.destination.call(id, &Call::new(Op::Renew(hold.id), any_limit)).await?;
        }
        keys.router.call(id, &OldKey::Delete).await?;
        Ok(())
    }

    /// The record of an old key, without what has expired.
    fn decode(&self, format: &str, found: Found) -> Result<Record, StoreError> {
        let (rate, expires, now) = (self.policy.rate(), found.expires, found.now);
        let mut record = match found.value.as_bytes() {
            Some(value) if format != FORMAT => old_formats::decode(format, value, expires, rate)
                .ok_or_else(StoreError::foreign_value)?,
            _ => decode(found, self.rules.window)?.found,
        };
        record.advance_to(&self.rules, now);
        Ok(record)
    }
}

fn is_in_the_database(policy: &Policy) -> bool {
    policy.store() == Some(Store::Database)
}

fn is_permanent(error: &StoreError) -> bool {
    matches!(error.kind(), StoreErrorKind::Permission | StoreErrorKind::Other)
}
