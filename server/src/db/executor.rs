//! Implements sqlx's `Executor` for [`Db`] and [`Connection`], so that a query fails when the
//! connection's deadline passes. The trait's other methods are built on the four implemented here.

use futures_util::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Any, Describe, Either, Execute, Executor, Result, SqlStr,
    any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo},
};

use super::{Connection, Db, deadline::within};

/// A row, or how many rows a statement changed.
type Output = Either<AnyQueryResult, AnyRow>;

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Output>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        as_stream(within(self.time_left(), self.pooled.fetch_many(query).try_collect()))
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        // All rows are read, although only the first is returned. A write with `RETURNING` commits
        // only after its last row, so stopping at the first, as sqlx does, could hide a failed
        // commit.
        self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'c: 'e,
    {
        within(self.time_left(), self.pooled.prepare_with(sql, types)).boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<Any>>>
    where
        'c: 'e,
    {
        within(self.time_left(), self.pooled.describe(sql)).boxed()
    }
}

impl<'c> Executor<'c> for &'c Db {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Output>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        as_stream(async { self.acquire().await?.fetch_many(query).try_collect().await })
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        async { self.acquire().await?.fetch_optional(query).await }.boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'c: 'e,
    {
        async { self.acquire().await?.prepare_with(sql, types).await }.boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<Any>>>
    where
        'c: 'e,
    {
        async { self.acquire().await?.describe(sql).await }.boxed()
    }
}

/// Turns a complete result into the stream that sqlx expects. The whole result is read first, so
/// that one deadline covers all of it.
fn as_stream<'e>(
    answer: impl Future<Output = Result<Vec<Output>>> + Send + 'e,
) -> BoxStream<'e, Result<Output>> {
    answer.map_ok(|outputs| stream::iter(outputs).map(Ok)).try_flatten_stream().boxed()
}
