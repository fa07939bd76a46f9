//! Gives the store what it has missed or lost. `key.rs` does that for one key, and this file decides
//! which keys need it, and when:
//!
//! | Cause | Which keys |
//! |---|---|
//! | A call was answered without the store, a block missed it, or a lock was imported | that key |
//! | A reply lacks a lock or a count that the copy has | that key |
//! | The probe finds that a shard may have lost data | all of that shard's that have a copy |
//!
//! Each shard gets its keys in a task of its own, so one that is frozen holds up no other. That task also
//! announces the end of an outage, so `store_up` comes only once the write-back is complete.

mod key;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use compact_str::CompactString;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

pub(crate) use self::key::SharedRecords;
use crate::{
    StoreError,
    report::Reporter,
    store::{ShardStatus, SharedStore},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// How many keys are written back at a time, so that decisions do not wait behind a long batch.
const CHUNK: usize = 64;

/// The write-backs of one limiter to one store.
#[derive(Debug)]
pub(crate) struct WriteBacks {
    store: Arc<dyn SharedStore>,
    reporter: Arc<Reporter>,
    /// A policy that was dropped stays here until all of it is written back.
    policies: Mutex<Vec<Arc<SharedRecords>>>,
    /// Signals each time that a shard which may have lost data is in use again.
    pub possible_losses: watch::Sender<()>,
}

type Keys = Vec<(Arc<SharedRecords>, CompactString)>;

impl WriteBacks {
    pub fn new(store: Arc<dyn SharedStore>, reporter: Arc<Reporter>) -> Self {
        Self {
            store,
            reporter,
            policies: Mutex::default(),
            possible_losses: watch::Sender::new(()),
        }
    }

    pub fn add(&self, policy: Arc<SharedRecords>) {
        self.policies.lock().push(policy);
    }

    /// Waits until every shard has all that this process knows now. If a shard is down, it still waits for
    /// the others, and then fails with the cause.
    pub async fn wait(&self) -> Result<(), StoreError> {
        let now = Instant::now();
        let is_waited_for = |shard: &Arc<ShardStatus>| {
            !shard.breaker.is_open() && *shard.written_back_up_to.lock() < now
        };
        while self.store.shards().iter().any(is_waited_for) {
            sleep(LOOK_EVERY / 5).await;
        }
        self.store.shards().iter().try_for_each(|shard| shard.breaker.check())
    }

    /// Runs for ever, on the limiter's own thread.
    pub async fn run(self: Arc<Self>) {
        loop {
            sleep(LOOK_EVERY).await;
            let began = Instant::now();
            self.policies.lock().retain(|policy| !policy.is_finished());
            let policies = self.policies.lock().clone();
            let mut free_shards = self.store.shards();
            free_shards.retain(|s| !s.breaker.is_open() && !s.is_being_written_to.load(Relaxed));

            let keys = self.keys_of(&free_shards, &policies);
            for (shard, keys) in free_shards.into_iter().zip(keys) {
                shard.is_being_written_to.store(true, Relaxed);
                tokio::spawn(Arc::clone(&self).write_to(shard, keys, began));
            }
        }
    }

    /// The keys to write back to each of these shards.
    ///
    /// The keys of a shard that is down or busy are skipped, and found again in memory when it is free.
    /// So no list of them grows during an outage.
    fn keys_of(&self, shards: &[Arc<ShardStatus>], policies: &[Arc<SharedRecords>]) -> Vec<Keys> {
        let have_lost: Vec<_> =
            shards.iter().map(|shard| shard.may_have_lost_data.swap(false, Relaxed)).collect();
        let have_skipped: Vec<_> =
            shards.iter().map(|shard| shard.has_skipped_keys.swap(false, Relaxed)).collect();
        let (any_has_lost, any_has_skipped) =
            (have_lost.contains(&true), have_skipped.contains(&true));
        if any_has_lost {
            self.possible_losses.send_replace(());
        }

        let mut keys = vec![Keys::new(); shards.len()];
        for policy in policies {
            let index_of = |shard: &_| shards.iter().position(|free| Arc::ptr_eq(free, shard));
            let mut ids = policy.copies.take_the_backlog();
            if any_has_skipped {
                ids.extend(policy.copies.ids_to_write_back());
            }
            if any_has_lost {
                let has_lost = |id: &CompactString| {
                    index_of(&policy.in_store.shard(id)).is_some_and(|index| have_lost[index])
                };
                ids.extend(policy.copies.ids().into_iter().filter(has_lost));
            }
            for id in ids {
                let shard = policy.in_store.shard(&id);
                match index_of(&shard) {
                    Some(index) => keys[index].push((Arc::clone(policy), id)),
                    None => shard.has_skipped_keys.store(true, Relaxed),
                }
            }
        }
        keys
    }

    /// `keys` are all that the shard had to be told at the time `began`.
    async fn write_to(self: Arc<Self>, shard: Arc<ShardStatus>, keys: Keys, began: Instant) {
        let (mut written, mut is_complete) = (0, true);
        let mut chunks = keys.chunks(CHUNK);
        for chunk in &mut chunks {
            let results = join_all(chunk.iter().map(|(policy, id)| policy.write_back(id))).await;
            let failures = results.iter().filter(|result| result.is_err()).count();
            written += results.iter().filter(|result| **result == Ok(true)).count();
            is_complete &= failures == 0;
            // A few keys can fail by themselves, as on a moving slot. If all do, the rest would too.
            if failures == CHUNK {
                break;
            }
        }
        chunks.flatten().for_each(|(policy, id)| policy.copies.retry_later(id));

        if is_complete {
            *shard.written_back_up_to.lock() = began;
            let has_more =
                shard.has_skipped_keys.load(Relaxed) || shard.may_have_lost_data.load(Relaxed);
            shard.outage_report.count_written_back(written);
            if !shard.breaker.is_open() && !has_more {
                shard.outage_report.end(&self.reporter);
            }
        }
        shard.is_being_written_to.store(false, Relaxed);
    }
}
