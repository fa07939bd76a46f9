//! Bounds the rows of each policy, so that strangers with ever new keys cannot fill the database.
//!
//! Counting rows is slow. So each process adds the rows that it makes to its last count, and counts again
//! when those have taken its share of the room that was left. With up to 32 processes, a flood can pass
//! the bound only by the rows that it makes in a few seconds.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

const MOST_LIVE_ROWS: u64 = 1_000_000;

/// The room that a count finds is divided among this many processes. A process counts again when it has
/// used up its share.
const MOST_PROCESSES: u64 = 32;
const COUNT_AT_MOST_EVERY: Duration = Duration::from_secs(5);
/// This applies only while the process is adding rows.
const COUNT_AT_LEAST_EVERY: Duration = Duration::from_secs(60);

/// The counts of the policies that are in use.
#[derive(Default)]
pub(super) struct RowCounts(Mutex<Vec<Weak<RowCount>>>);

/// How many live rows one policy has, as far as this process knows.
pub(super) struct RowCount {
    /// What the keys of its rows start with: the policy's name and a colon.
    pub prefix: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    counted: u64,
    /// `None` until the first count.
    counted_at: Option<Instant>,
    /// The rows that this process has made since then.
    added: u64,
}

impl RowCounts {
    pub fn of(&self, policy: &str) -> Arc<RowCount> {
        let prefix = format!("{policy}:");
        self.all().into_iter().find(|count| count.prefix == prefix).unwrap_or_else(|| {
            let count = Arc::new(RowCount { prefix, state: Mutex::default() });
            self.0.lock().push(Arc::downgrade(&count));
            count
        })
    }

    pub fn all(&self) -> Vec<Arc<RowCount>> {
        let mut all = self.0.lock();
        all.retain(|count| count.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).collect()
    }
}

impl RowCount {
    pub fn is_full(&self) -> bool {
        let state = self.state.lock();
        state.counted + state.added >= MOST_LIVE_ROWS
    }

    pub fn add_one(&self) {
        self.state.lock().added += 1;
    }

    pub fn is_due_for_a_count(&self) -> bool {
        let State { counted, counted_at, added } = *self.state.lock();
        let Some(age) = counted_at.map(|time| time.elapsed()) else { return true };
        // A full policy has no room, so it is counted as often as may be, until its rows have expired.
        let room = MOST_LIVE_ROWS.saturating_sub(counted);
        (age >= COUNT_AT_MOST_EVERY && added >= room / MOST_PROCESSES)
            || (age >= COUNT_AT_LEAST_EVERY && added > 0)
    }

    /// The count may have missed some rows that were added while it ran. The next one finds those.
    pub fn set(&self, counted: u64) {
        *self.state.lock() = State { counted, counted_at: Some(Instant::now()), added: 0 };
    }
}
