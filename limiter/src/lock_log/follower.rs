//! The task that follows the table of locks. In each round it imports the new rows, and then writes the
//! rows that belong in the table and were not among them.
//!
//! Those are this process's new locks. After a failover or a restore of the database, they are also the
//! rows that this process had read and the database has lost.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::mpsc, time::timeout};

use super::{Import, LockLog, MOST_WAITERS, PAGE, Waiter, rows};
use crate::{Event, StoreError, report::Reporter, store::LockRow};

const ROUND_AT_LEAST_EVERY: Duration = Duration::from_secs(1);

/// Each round reads this many of the last rows again, to detect that the database has lost rows. One is not
/// enough. Suppose that rows 2 and 3 are lost, a new lock takes number 2, and the old row 3 is written again.
/// The last row then matches, and the new lock would be missed. Ten are very unlikely to all match.
const ROWS_READ_AGAIN: usize = 10;

/// Half of `MOST_UNCONFIRMED`, so that new locks have room while these wait to be found again.
const MOST_REMEMBERED: usize = 100_000;

const ROWS_IN_A_WRITE: usize = 500;

pub(super) struct Follower {
    log: Arc<LockLog>,
    import: Import,
    /// The last few rows that were read, with their numbers, oldest first.
    last_read: Vec<(i64, LockRow)>,
    /// The newest live rows that were read, oldest first. These are what it can write again.
    remembered: VecDeque<LockRow>,
}

impl Follower {
    pub fn new(log: Arc<LockLog>, import: Import) -> Self {
        Self { log, import, last_read: Vec::new(), remembered: VecDeque::new() }
    }

    /// Starts a round whenever somebody waits for one, and otherwise each second.
    pub async fn run(mut self, mut waiting: mpsc::Receiver<Waiter>, reporter: Arc<Reporter>) {
        let mut was_failing = false;
        loop {
            let mut waiters = Vec::new();
            let _ =
                timeout(ROUND_AT_LEAST_EVERY, waiting.recv_many(&mut waiters, MOST_WAITERS)).await;

            let policies = self.log.policies_added.load(Relaxed);
            if !self.log.has_tried_to_load(policies) {
                self.start_again();
            }
            let result = self.round().await;
            self.log.policies_tried.store(policies, Relaxed);

            if let (Err(cause), false) = (&result, was_failing) {
                reporter.emit(&Event::LockLogFailed { cause: cause.clone() });
            }
            was_failing = result.is_err();
            for waiter in waiters {
                let _ = waiter.send(result.clone());
            }
        }
    }

    async fn round(&mut self) -> Result<(), StoreError> {
        while self.read_a_page().await? {}

        self.log.unconfirmed.lock().retain(rows::is_live);
        let missing: Vec<_> = self.log.unconfirmed.lock().iter().cloned().collect();
        for rows in missing.chunks(ROWS_IN_A_WRITE) {
            // They stay unconfirmed until the next round reads them, since a failover may come first.
            self.log.table.append(rows).await?;
        }
        Ok(())
    }

    /// Imports the next page of rows, and returns whether there may be more to read.
    async fn read_a_page(&mut self) -> Result<bool, StoreError> {
        let first = self.last_read.first().map_or(0, |(number, _)| *number);
        let mut page = self.log.table.read(first, PAGE).await?;
        let Some(new_rows) = page.strip_prefix(self.last_read.as_slice()) else {
            // Rows that were read before are gone or different, and new rows may have taken their numbers.
            // The clean-up of expired rows can also cause this, which is harmless.
            self.start_again();
            return Ok(true);
        };

        let mut left_out = 0;
        for (_, row) in new_rows {
            let imported = rows::to_a_record(row).map(|record| (self.import)(&record));
            left_out += usize::from(matches!(imported, Some(Err(_))));
            self.log.unconfirmed.lock().remove(row);
            self.remembered.push_back(row.clone());
        }
        if left_out > 0 {
            tracing::error!(left_out, "there are more locks than fit in memory");
        }
        if !new_rows.is_empty() {
            self.forget_the_oldest();
        }

        let has_more = page.len() == PAGE;
        self.last_read = page.split_off(page.len().saturating_sub(ROWS_READ_AGAIN));
        Ok(has_more)
    }

    /// Reads the table from its start, and expects to find there all that was read before.
    fn start_again(&mut self) {
        self.last_read.clear();
        self.log.add_unconfirmed(self.remembered.drain(..).rev());
    }

    fn forget_the_oldest(&mut self) {
        self.remembered.retain(rows::is_live);
        self.remembered.drain(..self.remembered.len().saturating_sub(MOST_REMEMBERED));
    }
}
