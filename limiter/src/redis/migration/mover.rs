//! Moves one old key: reads it, adds it to the policy's record, and deletes it.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{is_in_the_database, old_formats};
use crate::{
    Policy, Rate, StoreError, StoreErrorKind,
    redis::{
        Arguments, Keyspace, Redis, Router, Script,
        records::{FORMAT, decode},
        script::Found,
    },
    rules::{Call, Moment, Op, Record, Rules, Swap},
    store::{Records, Reply},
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

pub(super) struct Mover {
    redis: Arc<Redis>,
    policy: Policy,
    rules: Rules,
    /// The formats to look for.
    old_keys: Vec<OldKeys>,
    destination: Box<dyn Records>,
}

/// The policy's keys in one format.
pub(super) struct OldKeys {
    format: &'static str,
    router: Router<OldKey, Found>,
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

impl Mover {
    pub fn new(
        redis: &Arc<Redis>,
        policy: &Policy,
        rules: &Rules,
        destination: Box<dyn Records>,
    ) -> Self {
        let todays_format = is_in_the_database(policy).then_some(FORMAT);
        let old_keys = old_formats::NAMES.into_iter().chain(todays_format).map(|format| {
            let name = format!("{format}:{}", policy.name());
            let script = Script::new(&[READ_OR_DELETE], Vec::new());
            let keyspace = Keyspace { redis: Arc::clone(redis), name, script };
            OldKeys { format, router: Router::new(keyspace, Arc::new(|_, _, found| Ok(found))) }
        });
        Self {
            redis: Arc::clone(redis),
            policy: policy.clone(),
            rules: rules.clone(),
            old_keys: old_keys.collect(),
            destination,
        }
    }

    /// The format of an old key, and its id. It is `None` for a key of other buckets.
    pub fn format_and_id<'a>(&self, name: &'a str) -> Option<(&OldKeys, &'a str)> {
        self.redis.keys.prefixes().iter().enumerate().find_map(|(bucket, prefix)| {
            let (format, rest) = name.strip_prefix(prefix)?.split_once(':')?;
            let id = rest.strip_prefix(self.policy.name())?.strip_prefix(':')?;
            let keys = self.old_keys.iter().find(|keys| keys.format == format)?;
            (self.redis.keys.bucket(id) == bucket).then_some((keys, id))
        })
    }

    pub async fn move_key(&self, keys: &OldKeys, id: &str) -> Result<(), StoreError> {
        let Some((mut old, read_at)) = self.read(keys, id).await? else {
            // Another process has moved it.
            return Ok(());
        };
        // An id can have keys in several formats, which may be moved at the same moment. The record then gets
        // the highest of the counts that those moves write. So each move writes the sum of all the keys.
        for other in self.read_the_other_formats(keys, id).await {
            self.add(&mut old, &other, read_at);
        }

        let Reply { found, now, .. } = self.destination.read(id).await?;
        let mut merged = found.clone();
        merged.advance_to(&self.rules, now);
        self.add(&mut merged, &old, now);
        if let Some(swap) = Swap::between(&found, &merged, &self.rules, now) {
            let before_the_swap = self.destination.swap(id, swap).await?.found;
            // A swap changes nothing if the locks that it finds are no longer those that were read.
            if before_the_swap.locks != found.locks {
                let why = "the locks of a key changed while it was moved";
                return Err(StoreErrorKind::NotReady.error(why));
            }
        }
        // A renewal adds a missing hold, whatever the limit is. Making a rate of 1 never fails.
        let any_limit = Rate::in_flight(1).unwrap_or(self.policy.rate());
        for hold in old.holds.0 {
            self.destination.call(id, &Call::new(Op::Renew(hold.id), any_limit)).await?;
        }
        keys.router.call(id, &OldKey::Delete).await?;
        Ok(())
    }

    fn add(&self, record: &mut Record, other: &Record, now: Moment) {
        record.merge_locks(&other.locks, &self.rules, now);
        record.add_counts(other.counts.clone(), now);
    }

    /// A key that cannot be read now is left to its own move, so that one shard does not hold up another.
    async fn read_the_other_formats(&self, own: &OldKeys, id: &str) -> Vec<Record> {
        let others = self.old_keys.iter().filter(|keys| keys.format != own.format);
        let reads = join_all(others.map(|keys| self.read(keys, id))).await;
        reads.into_iter().filter_map(Result::ok).flatten().map(|(record, _)| record).collect()
    }

    /// The record of an old key, without what has expired, and Redis's time. It is `None` if there is no
    /// such key.
    async fn read(&self, keys: &OldKeys, id: &str) -> Result<Option<(Record, Moment)>, StoreError> {
        let stored = keys.router.call(id, &OldKey::Read).await?;
        if stored.value.is_null() {
            return Ok(None);
        }
        let (rate, expires, now) = (self.policy.rate(), stored.expires, stored.now);
        let mut record = match stored.value.as_bytes() {
            Some(value) if keys.format != FORMAT => {
                old_formats::decode(keys.format, value, expires, rate)
                    .ok_or_else(StoreError::foreign_value)?
            }
            // Today's decoder also refuses a value that is not bytes.
            _ => decode(stored, self.rules.window)?.found,
        };
        record.advance_to(&self.rules, now);
        Ok(Some((record, now)))
    }
}
