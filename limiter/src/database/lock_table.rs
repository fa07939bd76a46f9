use futures_util::{FutureExt, future::BoxFuture};
use sqlx::{AssertSqlSafe, QueryBuilder};

use super::{
    Database,
    connection::{Connection, on_either},
    errors::{self, to_store_error},
};
use crate::{
    StoreError,
    store::{LockRow, LockTable},
};

impl LockTable for Database {
    fn read(
        &self,
        first: i64,
        most: usize,
    ) -> BoxFuture<'_, Result<Vec<(i64, LockRow)>, StoreError>> {
        let read = async move |connection: &mut Connection| {
            read(connection, &self.tables.locks, first, most).await.map_err(to_store_error)
        };
        self.upkeep_link.call(read).boxed()
    }

    fn append<'a>(&'a self, rows: &'a [LockRow]) -> BoxFuture<'a, Result<(), StoreError>> {
        let append = async move |connection: &mut Connection| loop {
            match try_to_append(connection, &self.tables.locks, rows).await {
                // Another process has taken the next number first.
                Err(error) if errors::is_a_conflict(&error) => {}
                result => return result.map_err(to_store_error),
            }
        };
        self.upkeep_link.call(append).boxed()
    }
}

async fn read(
    connection: &mut Connection,
    table: &str,
    first: i64,
    most: usize,
) -> sqlx::Result<Vec<(i64, LockRow)>> {
    let sql = AssertSqlSafe(format!(
        "SELECT number, policy, key, target, record, expires_at FROM {table}
         WHERE number >= $1 ORDER BY number LIMIT {most}"
    ));
    let rows: Vec<_> =
        on_either!(connection, |inner| sqlx::query_as(sql).bind(first).fetch_all(inner).await?);
    let rows = rows.into_iter().map(|(number, policy, key, target, record, expires_at)| {
        (number, LockRow { policy, key, target, record, expires_at })
    });
    Ok(rows.collect())
}

/// Numbers the rows on from the highest number that is committed.
///
/// With a sequence, row 8 could commit before row 7, and a process that had read 8 would never read 7. Here
/// 8 can be picked only after 7 is committed. This needs no clock, and keeps no transaction open between
/// two statements.
async fn try_to_append(
    connection: &mut Connection,
    table: &str,
    rows: &[LockRow],
) -> sqlx::Result<()> {
    let insert = format!(
        "INSERT INTO {table} (number, policy, key, target, record, expires_at)
         SELECT (SELECT COALESCE(MAX(number), 0) FROM {table}) + column1,
                column2, column3, column4, column5, column6
         FROM ("
    );
    on_either!(connection, |inner| {
        let mut query = QueryBuilder::new(insert);
        query.push_values((1_i64..).zip(rows), |mut values, (place, row)| {
            let LockRow { policy, key, target, record, expires_at } = row;
            values.push_bind(place).push_bind(policy).push_bind(key).push_bind(target);
            values.push_bind(record).push_bind(expires_at);
        });
        query.push(") AS new").build().execute(inner).await.map(drop)
    })
}
