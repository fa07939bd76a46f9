//! How long anything waits for the database, and the error that ends the wait.

use std::{io, time::Duration};

use tokio::time::{Instant, timeout_at};

/// The longest wait for a free connection or for a locked row, and the time that [`in_time`] gives.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// How long a statement, or a whole transaction, may keep its connection.
pub(super) const LONGEST_USE: Duration = Duration::from_secs(10);

/// The same for a migration or a clean-up, which may go through a whole table.
pub(super) const LONGEST_MAINTENANCE: Duration = Duration::from_secs(10 * 60);

/// Gives `work` five seconds in all. Each query on the pool has a deadline already. This is for
/// what that does not cover: a wait behind other callers, a loop of queries, or a separate connection.
pub async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    before(Instant::now() + LONGEST_WAIT, work).await
}

pub(super) async fn before<T>(
    deadline: Instant,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let no_answer = |_| io::Error::new(io::ErrorKind::TimedOut, "no answer in time");
    timeout_at(deadline, work).await.map_err(no_answer)?
}
