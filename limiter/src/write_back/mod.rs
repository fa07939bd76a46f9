//! Gives Redis back what it has missed or lost, by merging this process's copies into it. No decision
//! ever waits for this.
//!
//! A key needs repair if this process knows something of it that Redis may lack:
//!
//! | Cause | Which keys |
//! |---|---|
//! | A new [epoch](crate::rules::Epoch): a connection to a shard was lost, or its probe found it emptied | all of that shard that are in memory |
//! | A decision without Redis, a block that missed Redis, or an imported lock | that key |
//! | A reply that lacks a lock or a count which memory has | that key |
//!
//! The last two put the key into a [`Backlog`]. Each shard has a task on the limiter's own thread, which
//! works off that shard's keys with [`write_back`]. The task also announces the end of an outage, so
//! `store_up` comes only once the repair is complete. If a shard's slots were given to other shards,
//! their tasks repair those keys, and its `store_up` does not wait for them.

mod key;

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(crate) use self::key::write_back;
use crate::{
    StoreError,
    memory::Backlog,
    redis::{Redis, Shard},
    store::{Remote, Store},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// How many keys are repaired at a time, so that decisions do not wait behind a long script.
const CHUNK: usize = 64;

/// The stores of every policy of one limiter. One whose policy was dropped stays until its backlog is empty.
pub(crate) type Stores = Mutex<Vec<Arc<Store>>>;

pub(crate) async fn run(redis: Arc<Redis>, stores: Arc<Stores>) {
    let keep_repaired = |shard| keep_repaired(Arc::clone(&redis), shard, Arc::clone(&stores));
    redis.shards.spawn_for_each(keep_repaired).await;
}

/// Waits until every shard has all that this process knows now. If a shard is down, it still waits for
/// the others, and then fails with the cause.
pub(crate) async fn wait_for_write_backs(redis: &Redis) -> Result<(), StoreError> {
    let now = Instant::now();
    let is_waited_for =
        |shard: &Arc<Shard>| !shard.breaker.is_open() && *shard.repaired_up_to.lock() < now;
    while redis.shards.with_slots().iter().any(is_waited_for) {
        sleep(LOOK_EVERY / 5).await;
    }
    redis.shards.with_slots().iter().try_for_each(|shard| shard.breaker.check())
}

async fn keep_repaired(redis: Arc<Redis>, shard: Arc<Shard>, stores: Arc<Stores>) {
    let mut epoch_seen = 0;
    loop {
        sleep(LOOK_EVERY).await;
        stores.lock().retain(|store| Arc::strong_count(store) > 1 || store.has_a_backlog());
        // A shard with no slots needs no connection, since the keys in its backlog go to their new shards.
        if shard.breaker.is_open() || (shard.has_slots() && !shard.link.is_connected()) {
            continue;
        }

        let began = Instant::now();
        let epoch = shard.link.epoch();
        let every_key = epoch != epoch_seen && shard.has_slots();
        epoch_seen = epoch;
        if every_key {
            redis.new_epochs.send_replace(());
        }
        let stores = stores.lock().clone();
        let repaired = join_all(stores.iter().map(|store| repair(store, &shard, every_key))).await;
        if let Ok(keys) = repaired.into_iter().sum()
            && !shard.breaker.is_open()
        {
            shard.outage_report.end(&redis.reporter, keys);
            *shard.repaired_up_to.lock() = began;
        }
    }
}

/// Returns how many keys it went through. Those that it could not repair go back into the memory's backlog.
async fn repair(store: &Store, shard: &Arc<Shard>, every_key: bool) -> Result<usize, StoreError> {
    let Some(remote) = &store.remote else { return Ok(0) };
    let unsorted = store.memory.backlog();
    sort_by_shard(unsorted, remote);
    let backlog = backlog_of(shard, unsorted, remote);

    let mut ids = backlog.take_keys();
    if every_key {
        let is_on_the_shard = |id: &str| Arc::ptr_eq(&remote.swaps.route(id).shard, shard);
        ids.extend(store.memory.ids().into_iter().filter(|id| is_on_the_shard(id)));
    }
    let ids = Vec::from_iter(ids);
    let repair_key = async |id: &str| {
        ignore_a_bad_key(write_back(store, id, None).await).inspect_err(|_| unsorted.add_key(id))
    };
    let mut outcome = Ok(ids.len());
    let mut chunks = ids.chunks(CHUNK);
    for chunk in &mut chunks {
        let results = join_all(chunk.iter().map(|id| repair_key(id))).await;
        let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        if let Some(failure) = failures.first() {
            outcome = Err(failure.clone());
        }
        // A few keys can fail by themselves, as on a moving slot. If all do, the rest would too.
        if failures.len() == CHUNK {
            break;
        }
    }
    for untried in chunks.flatten() {
        unsorted.add_key(untried);
    }

    let releases = backlog.take_releases().into_iter().map(async |(id, release)| {
        let result = ignore_a_bad_key(remote.decisions.call(&id, release).await.map(drop));
        result.inspect_err(|_| unsorted.abandon_hold(&id, release))
    });
    join_all(releases).await.into_iter().collect::<Result<(), _>>()?;
    outcome
}

/// Moves everything in the memory's backlog to the backlog of its key's shard. The keys of a shard that
/// is down then wait there, and no other shard's task has to look at them again.
fn sort_by_shard(unsorted: &Backlog, remote: &Remote) {
    let backlog_for = |id: &str| backlog_of(&remote.swaps.route(id).shard, unsorted, remote);
    for id in unsorted.take_keys() {
        backlog_for(&id).add_key(&id);
    }
    for (id, release) in unsorted.take_releases() {
        backlog_for(&id).abandon_hold(&id, release);
    }
}

fn backlog_of(shard: &Arc<Shard>, unsorted: &Backlog, remote: &Remote) -> Arc<Backlog> {
    let new = || Arc::new(unsorted.empty_with_same_bounds());
    Arc::clone(&remote.backlogs.get_or_insert(shard, new))
}

/// A key that holds something foreign cannot be repaired, and must not hold up the others.
fn ignore_a_bad_key(result: Result<(), StoreError>) -> Result<(), StoreError> {
    if let Err(StoreError::BadKey(_)) = result { Ok(()) } else { result }
}
