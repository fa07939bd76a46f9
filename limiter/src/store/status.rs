use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::breaker::Breaker;
use crate::{Store, report::OutageReport};

/// How one shard is doing. A shard is a part of a store that fails as one.
#[derive(Debug)]
pub(crate) struct ShardStatus {
    pub store: Store,
    /// What events call it.
    pub name: Mutex<String>,
    pub breaker: Breaker,
    /// Goes up with each call that is answered, and each probe that passes.
    pub signs_of_life: AtomicU64,
    pub outage_report: OutageReport,
    /// Whether it must be compared with every copy that this process has of its keys.
    pub may_have_lost_data: AtomicBool,
    /// Whether a write-back to it is running.
    pub is_being_written_to: AtomicBool,
    /// Whether keys of it need a write-back, and are no longer in a backlog.
    pub has_skipped_keys: AtomicBool,
    /// It has been told all that this process had to write back at this time.
    pub written_back_up_to: Mutex<Instant>,
}

impl ShardStatus {
    pub fn new(store: Store, name: String) -> Self {
        Self {
            store,
            name: Mutex::new(name),
            breaker: Breaker::default(),
            signs_of_life: AtomicU64::new(0),
            outage_report: OutageReport::default(),
            may_have_lost_data: AtomicBool::new(false),
            is_being_written_to: AtomicBool::new(false),
            has_skipped_keys: AtomicBool::new(false),
            written_back_up_to: Mutex::new(Instant::now()),
        }
    }
}
