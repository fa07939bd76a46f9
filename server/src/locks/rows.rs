//! The `locks` table.

use limiter::{Key, Limiter, LockRecord};
use sqlx::{Any, Executor};

use crate::db::{Db, LONGEST_WAIT, Time, within};

pub const PAGE: usize = 5000;

/// A row to be written.
pub struct Entry {
    pub record: LockRecord,
    account: String,
}

impl Entry {
    pub fn new(record: LockRecord, account: Option<&Key>) -> Self {
        Self { record, account: account.map_or("", Key::id).into() }
    }
}

#[derive(PartialEq, sqlx::FromRow)]
pub struct Row {
    pub number: i64,
    record: String,
}

impl Row {
    /// Parses the row's JSON. Returns `None` if this version cannot read it.
    pub fn record(&self) -> Option<LockRecord> {
        let unreadable = |error: &_| tracing::warn!(%error, self.number, "a lock cannot be read");
        serde_json::from_str(&self.record).inspect_err(unreadable).ok()
    }
}

/// Appends a row whose number is one more than the highest committed number.
///
/// With a database sequence, row 8 could commit before row 7, and an instance that had already read
/// 8 would never read 7. Here 8 can be picked only after 7 is committed. This needs no clock, and
/// keeps no transaction open between two statements.
pub async fn insert(db: &Db, entry: &Entry) -> sqlx::Result<()> {
    let until_inserted = async {
        while !try_insert(db, entry).await? {}
        Ok(())
    };
    within(LONGEST_WAIT, until_inserted).await
}

/// Returns `false` if another instance took the next number first.
async fn try_insert(db: &Db, Entry { record, account }: &Entry) -> sqlx::Result<bool> {
    let json = serde_json::to_string(record).map_err(|error| sqlx::Error::Encode(error.into()))?;
    let done = sqlx::query(
        "INSERT INTO locks (number, policy, key, account, record, expires_at)
         VALUES ((SELECT COALESCE(MAX(number), 0) + 1 FROM locks), $1, $2, $3, $4, $5)
         ON CONFLICT (number) DO NOTHING",
    )
    .bind(record.policy())
    .bind(record.key().id())
    .bind(account)
    .bind(json)
    .bind(Time::from(record.expires_at()))
    .execute(db)
    .await?;
    Ok(done.rows_affected() == 1)
}

pub async fn from_number(
    db: impl Executor<'_, Database = Any>,
    first: i64,
) -> sqlx::Result<Vec<Row>> {
    sqlx::query_as("SELECT number, record FROM locks WHERE number >= $1 ORDER BY number LIMIT $2")
        .bind(first)
        .bind(PAGE as i64)
        .fetch_all(db)
        .await
}

/// Returns the rows for `key`, under any policy.
pub async fn of_key(db: &Db, key: &Key) -> sqlx::Result<Vec<Row>> {
    let rows = sqlx::query_as("SELECT number, record FROM locks WHERE key = $1");
    rows.bind(key.id()).fetch_all(db).await
}

/// The locks under `policy` that a wrong password for this account started.
pub async fn started_by(db: &Db, account: &Key, policy: &str) -> sqlx::Result<Vec<Row>> {
    let rows = sqlx::query_as(
        "SELECT number, record FROM locks WHERE account = $1 AND policy = $2 ORDER BY number",
    );
    rows.bind(account.id()).bind(policy).fetch_all(db).await
}

pub fn import<'a>(limiter: &Limiter, rows: impl IntoIterator<Item = &'a Row>) {
    let records = rows.into_iter().filter_map(Row::record);
    let left_out = records.filter(|record| limiter.import(record).is_err()).count();
    if left_out > 0 {
        tracing::error!(left_out, "there are more locks than fit in memory");
    }
}

/// Deletes expired rows. The newest row is kept, because the next row's number is computed from it.
pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    let delete = sqlx::query(
        "DELETE FROM locks WHERE expires_at <= $1 AND number < (SELECT MAX(number) FROM locks)",
    );
    delete.bind(Time::now()).execute(db).await.map(drop)
}
