//! Announces outages, and writes this instance's records back when Redis may have missed them.
//!
//! One task does both, so `store_down` and `store_up` come strictly in turn, and `store_up` only
//! once the write-back is complete.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{StoreError, redis::Redis, report::Reporter, rules::Op, store::Store};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// How many records are written back at a time, so that live decisions get their turn.
const CHUNK: usize = 64;

pub(crate) type Stores = Mutex<Vec<Weak<Store>>>;

pub(crate) async fn run(redis: Arc<Redis>, stores: Arc<Stores>, reporter: Arc<Reporter>) {
    let mut down_since = None;
    let (mut openings_seen, mut connection_seen) = (0, 0);
    loop {
        sleep(LOOK_EVERY).await;

        let openings = redis.breaker.openings();
        if std::mem::replace(&mut openings_seen, openings) != openings && down_since.is_none() {
            down_since = Some(Instant::now());
            reporter.store_down(redis.breaker.last_cause());
        }
        if redis.breaker.is_open() || !redis.is_connected() {
            continue;
        }

        // Behind a new connection, which closing the breaker always makes, Redis may be empty.
        let connection = redis.connection_number();
        let all = std::mem::replace(&mut connection_seen, connection) != connection;
        let stores: Vec<_> = stores.lock().iter().filter_map(Weak::upgrade).collect();
        let written = join_all(stores.iter().map(|store| write_back(store, all))).await;
        if let Ok(written) = written.into_iter().sum()
            && let Some(since) = down_since.take()
        {
            reporter.store_up(since.elapsed(), written);
        }
    }
}

/// Returns how many records it wrote. After a failure, the rest are left for the next time.
async fn write_back(store: &Store, all: bool) -> Result<usize, StoreError> {
    let Some(queue) = &store.queue else { return Ok(0) };
    let ids = store.memory.take_unsynced(all);
    // Every call carries this instance's copy, so a look is enough.
    let look = store.rules.call(Op::Show);
    for (done, chunk) in ids.chunks(CHUNK).enumerate() {
        let answers = join_all(chunk.iter().map(|id| store.ask(queue, id, look))).await;
        let mut errors = answers.into_iter().filter_map(Result::err);
        if let Some(error) = errors.find(|error| !matches!(error, StoreError::BadKey(_))) {
            store.memory.mark_unsynced(&ids[done * CHUNK..]);
            return Err(error);
        }
    }
    Ok(ids.len())
}
