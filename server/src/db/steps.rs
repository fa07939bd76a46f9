//! Changes many rows in small steps, so that other writes do not wait for long.

use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep};

use super::{Db, Time};

pub const ROWS_IN_A_STEP: usize = 500;

/// The rows of a table that meet a condition.
pub struct Rows<'a> {
    pub table: &'static str,
    /// A column of text that the table's primary key starts with. Only a few rows may share a value.
    pub key: &'static str,
    pub condition: &'static str,
    /// The values of `$1`, `$2` and so on.
    pub times: &'a [Time],
}

impl Rows<'_> {
    pub async fn delete(&self, db: &Db) -> sqlx::Result<()> {
        self.in_steps(db, &format!("DELETE FROM {}", self.table)).await
    }

    pub async fn update(&self, db: &Db, assignments: &'static str) -> sqlx::Result<()> {
        self.in_steps(db, &format!("UPDATE {} SET {assignments}", self.table)).await
    }

    /// Walks the whole table, from its highest key down, and commits the `change` to each range of keys. So
    /// a step is short however few rows meet the condition, and the condition needs no index.
    async fn in_steps(&self, db: &Db, change: &str) -> sqlx::Result<()> {
        let Self { table, key, condition, times } = *self;
        // PostgreSQL's statistics may say that the table is smaller than a step, and it would then sort the
        // table at each step. Hiding the limit in a subquery makes it follow the index.
        let lowest_key_of_a_step = format!(
            "SELECT MIN({key}) FROM (SELECT {key} FROM {table} WHERE {key} <= $1
             ORDER BY {key} DESC LIMIT (SELECT {ROWS_IN_A_STEP})) AS step"
        );
        // The two ends of a step's range are bound after the `times`.
        let range = format!("{key} BETWEEN ${} AND ${}", times.len() + 1, times.len() + 2);
        // `IS TRUE` keeps the database from using an index for the condition in place of that of the key.
        let change = format!("{change} WHERE {range} AND ({condition}) IS TRUE");

        let highest = sqlx::query_scalar(AssertSqlSafe(format!("SELECT MAX({key}) FROM {table}")));
        let mut next: Option<String> = highest.fetch_one(db).await?;
        while let Some(high) = next {
            let started = Instant::now();
            let find = sqlx::query_scalar(AssertSqlSafe(&*lowest_key_of_a_step)).bind(&high);
            let low: Option<String> = find.fetch_one(db).await?;
            let step = sqlx::query(AssertSqlSafe(&*change));
            let step = times.iter().fold(step, |step, time| step.bind(time));
            step.bind(&low).bind(&high).execute(db).await?;
            next = low.filter(|low| *low != high);
            // Pause for as long as the step took. SQLite's waiting writers try for the lock only now and then.
            sleep(started.elapsed()).await;
        }
        Ok(())
    }
}
