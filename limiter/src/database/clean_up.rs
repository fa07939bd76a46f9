//! Deletes expired rows, and counts the live ones. Both go in small steps, with pauses between, so that they
//! hold up neither decisions nor the application. If a step fails, the next pass starts over.
//!
//! Both walk the table in the order of its keys. An index on the expiry would spare them that, but in SQLite
//! it would double the cost of every decision.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use sqlx::AssertSqlSafe;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use super::{
    Database,
    connection::{Connection, Dialect, on_either},
    errors::to_store_error,
};
use crate::StoreError;

/// A short-lived process, such as a command-line tool, ends before this, and so deletes nothing.
const FIRST_DELETE_AFTER: Duration = Duration::from_secs(5);
const DELETE_EVERY: Duration = Duration::from_secs(60);
const LOOK_AT_THE_COUNTS_EVERY: Duration = Duration::from_secs(1);
const ROWS_IN_A_STEP: u64 = 5000;

/// Runs for ever, on the limiter's own thread.
pub(super) async fn run(database: Arc<Database>) {
    tokio::join!(keep_deleting(&database), keep_counting(&database));
}

async fn keep_deleting(database: &Database) {
    let mut passes = interval_at(Instant::now() + FIRST_DELETE_AFTER, DELETE_EVERY);
    passes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        passes.tick().await;
        let results =
            [delete_expired_records(database).await, delete_expired_locks(database).await];
        if let Some(error) = results.into_iter().find_map(Result::err) {
            tracing::warn!(%error, "the limiter's expired rows were not cleaned up");
        }
    }
}

async fn keep_counting(database: &Database) {
    loop {
        sleep(LOOK_AT_THE_COUNTS_EVERY).await;
        for rows in database.row_counts.all().into_iter().filter(|rows| rows.is_due_for_a_count()) {
            let was_full = rows.is_full();
            if let Ok(counted) = count_live_records(database, &rows.prefix).await {
                rows.set(counted as u64);
            }
            if was_full && !rows.is_full() {
                // The keys that found no room were not written back. This flag starts another try.
                database.status.has_skipped_keys.store(true, Relaxed);
            }
        }
    }
}

/// It skips the rows that a batch is writing, and so cannot deadlock with one.
async fn delete_expired_records(database: &Database) -> Result<(), StoreError> {
    let table = &database.tables.records;
    let delete = |dialect: &Dialect| {
        let now = now_in_millis(dialect);
        let expired =
            format!("SELECT key FROM {table} WHERE key >= $1 AND key < $2 AND expires_at <= {now}");
        format!("DELETE FROM {table} WHERE key {}", (dialect.is_among_the_unlocked)(&expired))
    };
    walk(database, "", delete).await.map(drop)
}

async fn count_live_records(database: &Database, prefix: &str) -> Result<i64, StoreError> {
    let table = &database.tables.records;
    let count = |dialect: &Dialect| {
        let now = now_in_millis(dialect);
        format!("SELECT COUNT(*) FROM {table} WHERE key >= $1 AND key < $2 AND expires_at > {now}")
    };
    walk(database, prefix, count).await
}

/// Divides the records whose keys start with `prefix` into steps, and runs the `statement` on each: `$1` is
/// the step's first key, and `$2` the key after its last. Returns the sum of any numbers that it selects.
async fn walk(
    database: &Database,
    prefix: &str,
    statement: impl Fn(&Dialect) -> String,
) -> Result<i64, StoreError> {
    // Right after a flood, PostgreSQL may expect no more rows than the offset, and so sort the whole range
    // at each step. Hiding the offset in a subquery makes it follow the index.
    let find_the_next_step = format!(
        "SELECT key FROM {} WHERE key >= $1 AND key < $2
         ORDER BY key LIMIT 1 OFFSET (SELECT {ROWS_IN_A_STEP})",
        database.tables.records
    );
    // A key is UTF-8, which never has the byte 255.
    let end = [prefix.as_bytes(), &[255]].concat();
    let (mut from, mut sum) = (prefix.as_bytes().to_vec(), 0);
    while from != end {
        let (next, numbers): (Vec<u8>, Vec<i64>) = step(database, async |connection| {
            let statement = AssertSqlSafe(statement(connection.dialect()));
            on_either!(connection, |inner| {
                let find = sqlx::query_scalar(AssertSqlSafe(&*find_the_next_step));
                let next = find.bind(&from).bind(&end).fetch_optional(&mut *inner).await?;
                let next: Vec<u8> = next.unwrap_or_else(|| end.clone());
                let numbers =
                    sqlx::query_scalar(statement).bind(&from).bind(&next).fetch_all(inner);
                Ok((next.clone(), numbers.await?))
            })
        })
        .await?;
        (from, sum) = (next, sum + numbers.iter().sum::<i64>());
    }
    Ok(sum)
}

async fn delete_expired_locks(database: &Database) -> Result<(), StoreError> {
    loop {
        let deleted = delete_some_expired_locks(database).await?;
        if deleted < ROWS_IN_A_STEP {
            return Ok(());
        }
    }
}

/// Returns how many it has deleted. The newest row stays, or its number would be used again.
async fn delete_some_expired_locks(database: &Database) -> Result<u64, StoreError> {
    let table = &database.tables.locks;
    step(database, async |connection| {
        let dialect = connection.dialect();
        let now = now_in_millis(dialect);
        let expired = format!(
            "SELECT number FROM {table}
             WHERE expires_at <= {now} AND number < (SELECT MAX(number) FROM {table})
             LIMIT {ROWS_IN_A_STEP}"
        );
        let sql = AssertSqlSafe(format!(
            "DELETE FROM {table} WHERE number {}",
            (dialect.is_among_the_unlocked)(&expired)
        ));
        on_either!(connection, |inner| Ok(sqlx::query(sql).execute(inner).await?.rows_affected()))
    })
    .await
}

/// SQL for the time, in the unit of `expires_at`. As a subquery it reads the clock once, and not for each row.
fn now_in_millis(dialect: &Dialect) -> String {
    format!("(SELECT {} / 1000)", dialect.now)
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
