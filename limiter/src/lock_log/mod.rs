//! Keeps every lock, block and unlock in the database, so that all processes know of them even if Redis
//! fails or they restart.
//!
//! [Records](LockRecord) can be imported in any order, and any number of times. So each process simply
//! appends its own, and imports everyone's. One task does both, in *rounds*: see `follower.rs`.

mod follower;
mod rows;

use std::{
    collections::HashSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use self::follower::Follower;
use crate::{
    Key, LockRecord, StoreError,
    background::run_on,
    report::Reporter,
    store::{LockRow, LockTable, within},
};

/// How many rows are read at a time.
const PAGE: usize = 5000;

/// Beyond this many, a row that cannot be written is dropped. Its lock still holds in this process, and in
/// the policy's store if it has reached that.
const MOST_UNCONFIRMED: usize = 200_000;

/// Beyond this many, callers wait to join a later round.
const MOST_WAITERS: usize = 1024;

/// Hands a record to its policy.
pub(crate) type Import = Box<dyn Fn(&LockRecord) -> Result<(), StoreError> + Send + Sync>;

type Waiter = oneshot::Sender<Result<(), StoreError>>;

pub(crate) struct LockLog {
    table: Arc<dyn LockTable>,
    /// The rows that belong in the table, and have not been read from it yet.
    unconfirmed: Mutex<HashSet<LockRow>>,
    /// Policies are numbered from 1 as they are added. This is the last number.
    policies_added: AtomicU64,
    /// The policies up to this number have had their first round, even if it failed.
    policies_tried: AtomicU64,
    waiters: mpsc::Sender<Waiter>,
    timeout: Duration,
    /// The limiter's own thread for the database.
    thread: Handle,
}

impl LockLog {
    pub fn start(
        table: Arc<dyn LockTable>,
        import: Import,
        reporter: Arc<Reporter>,
        timeout: Duration,
        thread: Handle,
    ) -> Arc<Self> {
        let (waiters, waiting) = mpsc::channel(MOST_WAITERS);
        let (unconfirmed, policies_added, policies_tried) = Default::default();
        let log =
            Self { table, unconfirmed, policies_added, policies_tried, waiters, timeout, thread };
        let log = Arc::new(log);
        log.thread.spawn(Follower::new(Arc::clone(&log), import).run(waiting, reporter));
        log
    }

    /// Has the whole table read again, since rows were ignored while their policy was unknown. Call it when
    /// the policy can take imports. Returns the number to pass to [`has_tried_to_load`](Self::has_tried_to_load).
    pub fn add_a_policy(&self) -> u64 {
        self.policies_added.fetch_add(1, Relaxed) + 1
    }

    pub fn has_tried_to_load(&self, number: u64) -> bool {
        self.policies_tried.load(Relaxed) >= number
    }

    /// Waits until the record is in the table. If that fails, it is tried again each second.
    pub async fn append(
        &self,
        record: &LockRecord,
        target: Option<&Key>,
    ) -> Result<(), StoreError> {
        if !self.add_unconfirmed([rows::from_a_record(record, target)?]) {
            return Err(StoreError::MemoryFull);
        }
        self.sync().await
    }

    /// Waits, for no longer than the timeout, until all rows so far are imported, and this process's own
    /// are written.
    pub async fn sync(&self) -> Result<(), StoreError> {
        run_on(&self.thread, within(self.timeout, self.sync_without_a_deadline())).await
    }

    /// As [`sync`](Self::sync), however large the table is. Each query still has the timeout.
    pub fn sync_without_a_deadline(&self) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let waiters = self.waiters.clone();
        async move {
            let (waiter, result) = oneshot::channel();
            // If the follower has ended, the waiter is dropped, and `result` says so.
            let _ = waiters.send(waiter).await;
            result.await.unwrap_or_else(|_| Err(StoreError::ended()))
        }
    }

    /// Writes the rows that are unconfirmed, if there are any.
    pub async fn flush(&self) -> Result<(), StoreError> {
        if self.unconfirmed.lock().is_empty() { Ok(()) } else { self.sync().await }
    }

    /// The records of all rows, or of the rows with this `target`.
    pub async fn records(&self, target: Option<&Key>) -> Result<Vec<LockRecord>, StoreError> {
        let (table, target) = (Arc::clone(&self.table), target.map(rows::column));
        let read_all = async move {
            let (mut records, mut first) = (Vec::new(), 0);
            loop {
                let page = table.read(first, PAGE).await?;
                let Some((last, _)) = page.last() else { return Ok(records) };
                first = last + 1;
                let is_wanted = |row: &&LockRow| target.as_ref().is_none_or(|it| row.target == *it);
                let wanted = page.iter().map(|(_, row)| row).filter(is_wanted);
                records.extend(wanted.filter_map(rows::to_a_record));
            }
        };
        run_on(&self.thread, read_all).await
    }

    /// Notes that the rows belong in the table. The follower writes those that it does not find there.
    /// Returns false if there was no room for some of them.
    fn add_unconfirmed(&self, rows: impl IntoIterator<Item = LockRow>) -> bool {
        let (mut unconfirmed, mut rows) = (self.unconfirmed.lock(), rows.into_iter());
        let room = MOST_UNCONFIRMED.saturating_sub(unconfirmed.len());
        unconfirmed.extend(rows.by_ref().take(room));
        rows.next().is_none()
    }
}

/// A derived `Debug` would print every key.
impl fmt::Debug for LockLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockLog").finish_non_exhaustive()
    }
}
