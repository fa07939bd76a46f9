//! The way to PostgreSQL or SQLite. No type of sqlx leaves this module.
//!
//! The database holds no rule. It keeps each key's [record](crate::rules::Record) as bytes in one row, and
//! `batch.rs` changes those rows with the same Rust code that decides in memory.
//!
//! All of this runs on a thread of the limiter's own, with three connections, each opened when it is first
//! needed: one for decisions, one for the probe, and one for the table of locks and the clean-up.

mod batch;
mod clean_up;
mod connection;
mod errors;
mod link;
mod lock_table;
#[cfg(feature = "postgres")]
mod postgres;
mod probe;
mod records;
mod row_count;
mod schema;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use self::{
    batch::Batcher,
    connection::Options,
    link::Link,
    probe::DatabaseProbe,
    records::{DatabaseRecords, StoredPolicy},
    row_count::RowCounts,
    schema::Tables,
};
use crate::{
    ConfigError, Policy, Store,
    clock::Clock,
    report::Reporter,
    rules::{Call, Rules, Swap},
    store::{self, OnReply, Queue, Records, ShardStatus, SharedStore},
};

/// One namespace of one database, as one limiter sees it.
pub(crate) struct Database {
    tables: Arc<Tables>,
    status: Arc<ShardStatus>,
    /// All policies share these queues, so that one commit serves them all. There are two because their
    /// results differ: a call gives an answer, and a read or a swap gives the record.
    calls: Queue<Batcher<Call>>,
    swaps: Queue<Batcher<Option<Swap>>>,
    decision_link: Arc<Link>,
    probe_link: Link,
    upkeep_link: Link,
    row_counts: RowCounts,
    start_the_probe: Once,
    reporter: Arc<Reporter>,
    thread: Handle,
}

impl Database {
    /// Returns at once, without connecting. All its work runs on `thread`.
    pub fn start(
        url: &str,
        namespace: &str,
        timeout: Duration,
        clock: Arc<Clock>,
        reporter: Arc<Reporter>,
        thread: Handle,
    ) -> Result<Arc<Self>, ConfigError> {
        let (options, tables) = (Options::parse(url)?, Arc::new(Tables::of(namespace)));
        let link = || Link::new(options.clone(), Arc::clone(&tables), timeout);
        let decision_link = Arc::new(link());
        let calls = Batcher::new(&decision_link, &tables, &clock);
        let swaps = Batcher::new(&decision_link, &tables, &clock);
        let database = Arc::new(Self {
            status: Arc::new(ShardStatus::new(Store::Database, Store::Database.to_string())),
            calls: Queue::start(calls, &thread, Arc::clone(&reporter)),
            swaps: Queue::start(swaps, &thread, Arc::clone(&reporter)),
            decision_link,
            probe_link: link(),
            upkeep_link: link(),
            row_counts: RowCounts::default(),
            start_the_probe: Once::new(),
            tables,
            reporter,
            thread,
        });
        database.thread.spawn(clean_up::run(Arc::clone(&database)));
        Ok(database)
    }

    async fn watch(self: Arc<Self>) {
        store::watch(DatabaseProbe::new(&self), &self.status, &self.reporter).await;
    }
}

impl SharedStore for Database {
    /// The probe starts with the first policy, since it has nothing to protect until then.
    fn open(
        self: Arc<Self>,
        policy: &Policy,
        rules: &Rules,
        on_reply: OnReply,
    ) -> Box<dyn Records> {
        self.start_the_probe.call_once(|| drop(self.thread.spawn(Arc::clone(&self).watch())));
        let rows = self.row_counts.of(policy.name());
        let policy = Arc::new(StoredPolicy { rules: rules.clone(), rows, on_reply });
        Box::new(DatabaseRecords { database: self, policy })
    }

    fn shards(&self) -> Vec<Arc<ShardStatus>> {
        vec![Arc::clone(&self.status)]
    }

    /// They close one by one, since SQLite folds its log into the file only if a connection is the last.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            for link in [&*self.decision_link, &self.probe_link, &self.upkeep_link] {
                link.close().await;
            }
        })
    }
}

/// A derived `Debug` would print the password.
impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").field("status", &self.status).finish_non_exhaustive()
    }
}
