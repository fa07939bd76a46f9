//! Deletes expired rows, and counts the live ones. Both go in small steps, with pauses between, so that they
//! hold up neither decisions nor the application. A step that fails is left for the next round.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep};

use super::{
    Database,
    connection::{Connection, Dialect, on_either},
    errors::to_store_error,
};
use crate::StoreError;

const DELETE_EVERY: Duration = Duration::from_secs(5);
const DELETE_IN_A_STEP: u64 = 1000;

const LOOK_AT_THE_COUNTS_EVERY: Duration = Duration::from_secs(1);
const COUNT_IN_A_STEP: u64 = 20_000;

/// Runs for ever, on the limiter's own thread.
pub(super) async fn run(database: Arc<Database>) {
    tokio::join!(keep_deleting(&database), keep_counting(&database));
}

async fn keep_deleting(database: &Database) {
    let (records, locks) = (&database.tables.records, &database.tables.locks);
    // The newest lock stays, since the next one is numbered after it.
    let unless_newest = format!("AND number < (SELECT MAX(number) FROM {locks})");
    loop {
        sleep(DELETE_EVERY).await;
        while delete_some(database, records, "key", "").await == Ok(DELETE_IN_A_STEP) {}
        while delete_some(database, locks, "number", &unless_newest).await == Ok(DELETE_IN_A_STEP) {
        }
    }
}

/// Deletes expired rows that meet the `condition`, and returns how many. It passes over locked rows, and so
/// cannot deadlock with a batch.
async fn delete_some(
    database: &Database,
    table: &str,
    primary_key: &str,
    condition: &str,
) -> Result<u64, StoreError> {
    step(database, async |connection| {
        let Dialect { now, skip_locked, .. } = connection.dialect();
        let sql = AssertSqlSafe(format!(
            "DELETE FROM {table} WHERE {primary_key} IN (
                 SELECT {primary_key} FROM {table} WHERE expires_at <= (SELECT {now} / 1000) {condition}
                 ORDER BY expires_at LIMIT {DELETE_IN_A_STEP} {skip_locked}
             )"
        ));
        on_either!(connection, |inner| Ok(sqlx::query(sql).execute(inner).await?.rows_affected()))
    })
    .await
}

async fn keep_counting(database: &Database) {
    loop {
        sleep(LOOK_AT_THE_COUNTS_EVERY).await;
        for rows in database.row_counts.all().into_iter().filter(|rows| rows.is_due_for_a_count()) {
            let was_full = rows.is_full();
            if let Ok(counted) = count_live_rows(database, &rows.prefix).await {
                rows.set(counted);
            }
            if was_full && !rows.is_full() {
                // The keys that found no room can now be written back.
                database.status.has_skipped_keys.store(true, Relaxed);
            }
        }
    }
}

/// Counts the live rows whose keys start with `prefix`.
async fn count_live_rows(database: &Database, prefix: &str) -> Result<u64, StoreError> {
    // An id is UTF-8, which never has the byte 255.
    let end = [prefix.as_bytes(), &[255]].concat();
    let (mut from, mut total) = (prefix.as_bytes().to_vec(), 0);
    while from != end {
        let count =
            async |connection: &mut Connection| count_some(connection, database, &from, &end).await;
        let (live, next) = step(database, count).await?;
        (from, total) = (next, total + live as u64);
    }
    Ok(total)
}

/// Counts one step of the keys from `from` up to `end`. Also returns where the next step begins.
async fn count_some(
    connection: &mut Connection,
    database: &Database,
    from: &[u8],
    end: &[u8],
) -> sqlx::Result<(i64, Vec<u8>)> {
    let (table, now) = (&database.tables.records, connection.dialect().now);
    let find = AssertSqlSafe(format!(
        "SELECT key FROM {table} WHERE key >= $1 AND key < $2
         ORDER BY key LIMIT 1 OFFSET {COUNT_IN_A_STEP}"
    ));
    let count = AssertSqlSafe(format!(
        "SELECT COUNT(*) FROM {table}
         WHERE key >= $1 AND key < $2 AND expires_at > (SELECT {now} / 1000)"
    ));
    on_either!(connection, |inner| {
        let next =
            sqlx::query_scalar(find).bind(from).bind(end).fetch_optional(&mut *inner).await?;
        let next: Vec<u8> = next.unwrap_or_else(|| end.into());
        let live = sqlx::query_scalar(count).bind(from).bind(&next).fetch_one(inner).await?;
        Ok((live, next))
    })
}

/// Runs `work`, and then pauses for as long as it took.
async fn step<T>(
    database: &Database,
    work: impl AsyncFnOnce(&mut Connection) -> sqlx::Result<T>,
) -> Result<T, StoreError> {
    let start = Instant::now();
    let work = async |connection: &mut Connection| work(connection).await.map_err(to_store_error);
    let result = database.upkeep_link.call(work).await;
    sleep(start.elapsed()).await;
    result
}
