use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Event, Fallbacks, Reporter};
use crate::{Policy, Store, StoreError};

/// Tells of one shard's outages, so that its `store_down` and `store_up` come strictly in turn.
#[derive(Debug, Default)]
pub(crate) struct OutageReport(Mutex<Option<Running>>);

#[derive(Debug)]
struct Running {
    store: Store,
    shard: String,
    since: Instant,
    fallbacks: Vec<Fallbacks>,
    written_back: usize,
}

impl OutageReport {
    /// Does nothing if the last outage has yet to [end](Self::end).
    pub fn begin(&self, reporter: &Reporter, store: Store, shard: String, cause: StoreError) {
        if self.0.lock().is_none() {
            *self.0.lock() = Some(Running {
                store,
                shard: shard.clone(),
                since: Instant::now(),
                fallbacks: Vec::new(),
                written_back: 0,
            });
            reporter.emit(&Event::StoreDown {
                cause,
                policies: reporter.policies_in(store),
                shard,
                store,
            });
        }
    }

    /// Counts a decision on a key of this shard that used its outage mode.
    pub fn count_a_fallback(&self, policy: &Policy) {
        let Some(Running { fallbacks, .. }) = &mut *self.0.lock() else { return };
        match fallbacks.iter_mut().find(|counted| counted.policy.name() == policy.name()) {
            Some(counted) => counted.requests += 1,
            None => fallbacks.push(Fallbacks { policy: policy.clone(), requests: 1 }),
        }
    }

    pub fn count_written_back(&self, keys: usize) {
        self.0.lock().iter_mut().for_each(|outage| outage.written_back += keys);
    }

    /// Does nothing if no outage has begun.
    pub fn end(&self, reporter: &Reporter) {
        let Some(Running { store, shard, since, fallbacks, written_back }) = self.0.lock().take()
        else {
            return;
        };
        reporter.emit(&Event::StoreUp {
            down_for: since.elapsed(),
            written_back,
            fallbacks,
            shard,
            store,
        });
    }
}
