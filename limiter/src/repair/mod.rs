//! Gives Redis back what it has missed or lost, by merging this process's copies into it. No decision
//! ever waits for this.
//!
//! A key needs repair if this process knows something of it that Redis may lack:
//!
//! | Cause | Which keys |
//! |---|---|
//! | A new [epoch](crate::rules::Epoch): a connection was lost, or the probe found Redis emptied | all that are in memory |
//! | A decision without Redis, a block that missed Redis, or an imported lock | that key |
//! | A reply that lacks a lock or a count which memory has | that key |
//!
//! The last two put the key into a [`Backlog`](crate::memory::Backlog). One task on the limiter's own
//! thread works all of it off with [`write_back`]. The same task announces outages, so `store_down`
//! and `store_up` come strictly in turn, and `store_up` only once the repair is complete.

mod write_back;

use std::{
    mem,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(crate) use self::write_back::write_back;
use crate::{StoreError, redis::Redis, store::Store};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// How many keys are repaired at a time, so that decisions do not wait behind a long script.
const CHUNK: usize = 64;

/// The stores of every policy of one limiter.
pub(crate) type Stores = Mutex<Vec<Weak<Store>>>;

pub(crate) async fn run(redis: Arc<Redis>, stores: Arc<Stores>) {
    let mut down_since = None;
    let mut outages_seen = 0;
    let mut epoch_seen = redis.link.epoch();
    loop {
        sleep(LOOK_EVERY).await;

        let outages = redis.breaker.outages();
        if mem::replace(&mut outages_seen, outages) != outages && down_since.is_none() {
            down_since = Some(Instant::now());
            redis.reporter.store_down(redis.breaker.last_cause());
        }
        if redis.breaker.is_open() || !redis.link.is_connected() {
            continue;
        }

        let epoch = redis.link.epoch();
        let is_new_epoch = mem::replace(&mut epoch_seen, epoch) != epoch;
        let stores: Vec<_> = stores.lock().iter().filter_map(Weak::upgrade).collect();
        let repaired = join_all(stores.iter().map(|store| repair(store, is_new_epoch))).await;
        if let Ok(keys) = repaired.into_iter().sum()
            && let Some(since) = down_since.take()
        {
            redis.reporter.store_up(since.elapsed(), keys);
        }
    }
}

/// Returns how many keys it went through. After a failure, the rest go back into the backlog.
async fn repair(store: &Store, every_key: bool) -> Result<usize, StoreError> {
    let Some(remote) = &store.remote else { return Ok(0) };
    let backlog = store.memory.backlog();

    let mut ids = backlog.take_keys();
    if every_key {
        ids = store.memory.ids();
    }
    let repair_key = async |id: &str| ignore_a_bad_key(write_back(store, id, None).await);
    for (done, chunk) in ids.chunks(CHUNK).enumerate() {
        if let Err(failure) = try_join_all(chunk.iter().map(|id| repair_key(id))).await {
            ids[done * CHUNK..].iter().for_each(|id| backlog.add_key(id));
            return Err(failure);
        }
    }

    let releases = backlog.take_releases().into_iter().map(async |(id, release)| {
        let result = ignore_a_bad_key(remote.decisions.call(&id, release).await.map(drop));
        result.inspect_err(|_| backlog.abandon_hold(&id, release))
    });
    join_all(releases).await.into_iter().collect::<Result<(), _>>()?;
    Ok(ids.len())
}

/// A key that holds something foreign cannot be repaired, and must not hold up the others.
fn ignore_a_bad_key(result: Result<(), StoreError>) -> Result<(), StoreError> {
    if let Err(StoreError::BadKey(_)) = result { Ok(()) } else { result }
}
