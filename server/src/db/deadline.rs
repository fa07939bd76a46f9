//! The time limits on database work.

use std::{io, time::Duration};

use tokio::time::timeout;

/// The longest wait for a connection, for a locked row, or for a short piece of work.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// How long a statement, or a whole transaction, may keep its connection.
pub(super) const LONGEST_USE: Duration = Duration::from_secs(10);

/// How long the migrations may take. They may scan a whole table.
pub(super) const LONGEST_MIGRATION: Duration = Duration::from_secs(10 * 60);

/// Fails if `work` takes longer than `limit`. Each query on the pool already has a deadline, so
/// other modules need this only for a loop of queries, or for a wait behind other callers.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let no_answer = |_| io::Error::new(io::ErrorKind::TimedOut, "no answer in time");
    timeout(limit, work).await.map_err(no_answer)?
}
