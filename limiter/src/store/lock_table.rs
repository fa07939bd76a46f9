use futures_util::future::BoxFuture;

use crate::StoreError;

/// A durable table of locks, blocks and unlocks. Rows are added and never changed.
///
/// Rows have numbers, and are committed in the order of those. So a reader that has seen row 8 has missed
/// nothing before it. Only the limiter's own thread may call these methods.
pub(crate) trait LockTable: Send + Sync {
    /// Up to `most` rows with their numbers, in order, starting from the number `first`.
    fn read(
        &self,
        first: i64,
        most: usize,
    ) -> BoxFuture<'_, Result<Vec<(i64, LockRow)>, StoreError>>;

    fn append<'a>(&'a self, rows: &'a [LockRow]) -> BoxFuture<'a, Result<(), StoreError>>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LockRow {
    pub policy: String,
    pub key: String,
    /// The key that the failure which started the lock was aimed at. It can be empty.
    pub target: String,
    /// A [`LockRecord`](crate::LockRecord) as JSON.
    pub record: String,
    pub expires_at: i64,
}
