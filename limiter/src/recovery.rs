//! Announces outages, and writes local records back when Redis may have missed them.
//!
//! One task does both, so `store_down` and `store_up` come strictly in turn, and `store_up` only
//! once the write-back is complete.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{
    Event, StoreError,
    limiter::Counters,
    redis::Redis,
    report::{Reporter, Totals},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

struct Outage {
    began: Instant,
    fallbacks_before: Totals,
}

pub(crate) async fn run(redis: Arc<Redis>, counters: Arc<Counters>, reporter: Arc<Reporter>) {
    let mut outage = None;
    let mut openings_seen = 0;
    let mut synced_connection = None;
    loop {
        sleep(LOOK_EVERY).await;

        let openings = redis.breaker.openings();
        if std::mem::replace(&mut openings_seen, openings) != openings && outage.is_none() {
            outage = Some(Outage { began: Instant::now(), fallbacks_before: reporter.totals() });
            reporter.emit(&Event::StoreDown {
                cause: redis.breaker.last_cause(),
                policies: reporter.policies(),
            });
        }

        // A write-back that fails is tried again, unless the breaker opens first.
        if !redis.breaker.is_open()
            && let Ok(written_back) = write_back(&redis, &counters, &mut synced_connection).await
            && let Some(outage) = outage.take()
        {
            reporter.emit(&Event::StoreUp {
                down_for: outage.began.elapsed(),
                written_back,
                fallbacks: reporter.fallbacks_since(&outage.fallbacks_before),
            });
        }
    }
}

/// Everything on a new connection, which closing the breaker always makes. Else what changed.
async fn write_back(
    redis: &Redis,
    counters: &Counters,
    synced_connection: &mut Option<u64>,
) -> Result<usize, StoreError> {
    let connection = Some(redis.connection_number().await?);
    let counters: Vec<_> = counters.lock().iter().filter_map(Weak::upgrade).collect();
    if std::mem::replace(synced_connection, connection) != connection {
        counters.iter().for_each(|counter| counter.mark_all_unsynced());
    }
    let mut written = 0;
    for counter in counters {
        written += counter.write_back().await?;
    }
    Ok(written)
}
