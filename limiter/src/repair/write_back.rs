//! Reads keys, merges each with this process's copy, and writes it if it has not changed meanwhile.
//! So the merge law is needed only in Rust, and the script here knows nothing of records.

use std::{sync::Arc, time::Duration};

use bytes::BufMut;
use compact_str::CompactString;
use tokio::time::sleep;

use crate::{
    StoreError,
    memory::{Memory, RepairPlan},
    redis::{Arguments, Keyspace, Reply, Script},
    rules::{LockChange, Stored},
};

/// A key can be so busy that it changes between every read and the write that follows. After this
/// many tries the write is forced, which loses what was spent on that key in one round trip.
const CAREFUL_TRIES: usize = 3;

/// What `swap.lua` is to do with one key.
#[derive(Debug, PartialEq)]
enum Swap {
    Read,
    IfUnchanged { expected: Stored, new: Stored },
    Force { new: Stored },
}

impl Arguments for Swap {
    fn pack(&self, packed: &mut Vec<u8>) {
        let nothing = Stored::default();
        let (mode, expected, new) = match self {
            Self::Read => ("read", &nothing, &nothing),
            Self::IfUnchanged { expected, new } => ("if_unchanged", expected, new),
            Self::Force { new } => ("force", &nothing, new),
        };
        packed.put_slice(mode.as_bytes());
        packed.put_u8(0);
        for stored in [expected, new] {
            packed.put_u32_le(stored.value.len() as u32);
            packed.put_slice(&stored.value);
            packed.put_f64_le(stored.expires as f64);
        }
    }
}

/// The repair of one key, between two round trips.
struct KeyRepair<'a> {
    id: &'a str,
    next: Swap,
    /// What `next` is meant to achieve. It is `None` until the key has been read.
    plan: Option<RepairPlan>,
}

/// Merges the copies of these keys into Redis, with any `change` on top. It returns a result for
/// each key, in no particular order. Only the limiter's own thread may call this.
pub(super) async fn write_back(
    keyspace: &Keyspace,
    memory: &dyn Memory,
    ids: &[CompactString],
    change: Option<LockChange>,
) -> Vec<Result<(), StoreError>> {
    let script = Script::new(include_str!("swap.lua"), &());
    let mut results = Vec::new();
    let mut unfinished: Vec<_> =
        ids.iter().map(|id| KeyRepair { id, next: Swap::Read, plan: None }).collect();
    for tries in 0.. {
        if unfinished.is_empty() {
            break;
        }
        let batch: Vec<_> = unfinished.iter().map(|key| (key.id, &key.next)).collect();
        let mut replies = keyspace.run(&script, &batch).await.into_iter();
        unfinished.retain_mut(|key| {
            let Some(reply) = replies.next() else { return false };
            let is_finished = reply.and_then(|reply| key.advance(memory, &reply, change, tries));
            if is_finished != Ok(false) {
                results.push(is_finished.clone().map(drop));
            }
            is_finished == Ok(false)
        });
    }
    results
}

impl KeyRepair<'_> {
    /// Takes the reply to the last swap. Returns whether the repair is finished, or else sets `next`.
    fn advance(
        &mut self,
        memory: &dyn Memory,
        reply: &Reply,
        change: Option<LockChange>,
        failed_writes: usize,
    ) -> Result<bool, StoreError> {
        let was_written = match &self.next {
            Swap::Read => false,
            Swap::IfUnchanged { expected, .. } => *expected == reply.stored,
            Swap::Force { .. } => {
                // The value that was replaced may have had a new lock, which the next repair restores.
                let _ = memory.plan_repair(self.id, reply, None);
                memory.backlog().add_key(self.id);
                true
            }
        };
        let mut plan = match self.plan.take().filter(|_| was_written) {
            Some(plan) => plan,
            None => memory.plan_repair(self.id, reply, change)?,
        };
        self.next = match plan.write.take() {
            Some(new) if failed_writes < CAREFUL_TRIES => {
                Swap::IfUnchanged { expected: reply.stored.clone(), new }
            }
            Some(new) if plan.adds_something => Swap::Force { new },
            _ => {
                memory.finish_repair(self.id, &plan, reply.now);
                return Ok(true);
            }
        };
        self.plan = Some(plan);
        Ok(false)
    }
}

/// Blocks or unlocks a key in Redis, and then in memory.
pub(crate) async fn change_locks(
    keyspace: &Arc<Keyspace>,
    memory: &Arc<dyn Memory>,
    id: &str,
    change: LockChange,
) -> Result<(), StoreError> {
    let redis = &keyspace.redis;
    redis.breaker.check()?;
    let keyspace = Arc::clone(keyspace);
    let memory = Arc::clone(memory);
    let ids = [id.into()];
    redis
        .on_own_thread(async move {
            let results = write_back(&keyspace, &*memory, &ids, Some(change)).await;
            if change == LockChange::Unlock {
                // What the caller spends next must be dated after the unlock, to the millisecond.
                sleep(Duration::from_millis(1)).await;
            }
            results.into_iter().collect()
        })
        .await
}
