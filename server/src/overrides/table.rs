//! Reads and writes the `overrides` table.
//!
//! Each change gives its row the highest `number`. Unsetting is such a change too: it gives the row an end in
//! the past. So an instance learns of every change by reading the numbers above the last one that it has read.

use std::time::Duration;

use sqlx::{Any, AssertSqlSafe, Executor};

use super::{Effect, Kind, Override, Subject};
use crate::db::{Connection, Db, Rows, Time};

/// How many overrides may be running. Each instance holds them all in memory.
pub const MOST_OVERRIDES: i64 = 200_000;

/// A row that has ended is kept for this long after its last change, so that every instance reads it.
pub(super) const KEEP_ENDED_ROWS_FOR: Duration = Duration::from_secs(2 * 3600);

pub(super) const ROWS_IN_A_PAGE: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum SetError {
    #[error(
        "there are {MOST_OVERRIDES} overrides already: unset some, or replace them with wider ranges"
    )]
    Full,
    #[error("DATABASE_URL")]
    Database(#[from] sqlx::Error),
}

#[derive(Clone, PartialEq, sqlx::FromRow)]
pub(super) struct Row {
    subject: String,
    kind: String,
    rate: String,
    is_temporary: i64,
    set_at: Time,
    ends_at: Option<Time>,
    number: i64,
}

impl Row {
    /// `None`, with a warning, if the row was written by hand and is not valid.
    pub(super) fn to_an_override(&self) -> Option<Override> {
        let parsed = self.parse();
        parsed
            .inspect_err(|error| tracing::warn!(%error, self.number, "an override cannot be read"))
            .ok()
    }

    fn parse(&self) -> anyhow::Result<Override> {
        let effect = match self.kind.parse()? {
            Kind::Api => Effect::Api(self.rate.parse()?),
            Kind::Email => Effect::Email(self.rate.parse()?),
            Kind::Exempt => Effect::Exempt,
            Kind::Block => Effect::Block,
        };
        Ok(Override {
            subject: self.subject.parse()?,
            effect,
            is_temporary: self.is_temporary != 0,
            set_at: self.set_at,
            ends_at: self.ends_at,
        })
    }
}

/// A page of the rows whose numbers are above that of `last`, in the order of their numbers.
pub(super) async fn page_after(db: &Db, last: Option<&Row>) -> sqlx::Result<Vec<Row>> {
    let select =
        sqlx::query_as("SELECT * FROM overrides WHERE number > $1 ORDER BY number LIMIT $2");
    select.bind(last.map_or(0, |row| row.number)).bind(ROWS_IN_A_PAGE as i64).fetch_all(db).await
}

/// Whether the table has this row, or a later change of it.
pub(super) async fn still_has(db: &Db, row: &Row) -> sqlx::Result<bool> {
    let select = sqlx::query_as::<_, Row>(
        "SELECT * FROM overrides WHERE subject = $1 AND kind = $2 AND is_temporary = $3",
    );
    let found =
        select.bind(&row.subject).bind(&row.kind).bind(row.is_temporary).fetch_optional(db).await?;
    Ok(found.is_some_and(|found| found == *row || found.number > row.number))
}

/// All running overrides, oldest first.
pub async fn all(db: &Db) -> sqlx::Result<Vec<Override>> {
    Ok(running(sqlx::query_as("SELECT * FROM overrides ORDER BY number").fetch_all(db).await?))
}

/// The running overrides of these subjects, oldest first. There must be at least one subject.
pub async fn of(
    db: impl Executor<'_, Database = Any>,
    subjects: &[Subject],
) -> sqlx::Result<Vec<Override>> {
    let parameters: Vec<_> = (1..=subjects.len()).map(|n| format!("${n}")).collect();
    let sql = format!(
        "SELECT * FROM overrides WHERE subject IN ({}) ORDER BY number",
        parameters.join(",")
    );
    let mut select = sqlx::query_as(AssertSqlSafe(sql));
    for subject in subjects {
        select = select.bind(subject.to_string());
    }
    Ok(running(select.fetch_all(db).await?))
}

fn running(rows: Vec<Row>) -> Vec<Override> {
    rows.iter().filter_map(Row::to_an_override).filter(Override::is_running).collect()
}

/// Stores `new`, and returns the subject's earlier overrides of that kind, whether or not it
/// [replaces](Override::replaces) them. A block never shortens an earlier one, so `new` may get a later end.
pub async fn set(db: &Db, new: &mut Override) -> Result<Vec<Override>, SetError> {
    let mut tx = db.begin_as_the_only_writer_of("overrides").await?;
    let earlier = find(&mut tx, &new.subject, new.kind()).await?;
    for old in &earlier {
        if new.replaces(old) {
            end(&mut tx, old).await?;
        }
        if new.kind() == Kind::Block {
            new.ends_at = new.ends_at.max(old.ends_at);
        }
    }
    if count_running(&mut tx).await? >= MOST_OVERRIDES {
        return Err(SetError::Full);
    }
    write(&mut tx, new).await?;
    tx.commit().await?;
    Ok(earlier)
}

/// Ends the subject's overrides of this kind, and returns them.
pub async fn unset(db: &Db, subject: &Subject, kind: Kind) -> sqlx::Result<Vec<Override>> {
    let mut tx = db.begin_as_the_only_writer_of("overrides").await?;
    let running = find(&mut tx, subject, kind).await?;
    for old in &running {
        end(&mut tx, old).await?;
    }
    tx.commit().await?;
    Ok(running)
}

async fn find(db: &mut Connection, subject: &Subject, kind: Kind) -> sqlx::Result<Vec<Override>> {
    let mut found = of(db, std::slice::from_ref(subject)).await?;
    found.retain(|one| one.kind() == kind);
    Ok(found)
}

async fn end(tx: &mut Connection, old: &Override) -> sqlx::Result<()> {
    // The end is set to 1970, so that an instance whose clock is behind ours also sees it as past.
    write(tx, &Override { set_at: Time::now(), ends_at: Some(Time::EPOCH), ..old.clone() }).await
}

async fn count_running(db: &mut Connection) -> sqlx::Result<i64> {
    let count =
        sqlx::query_scalar("SELECT COUNT(*) FROM overrides WHERE ends_at IS NULL OR ends_at > $1");
    count.bind(Time::now()).fetch_one(db).await
}

/// The transaction must be the table's only writer, so that the rows commit in the order of their numbers.
async fn write(tx: &mut Connection, new: &Override) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO overrides (subject, kind, rate, is_temporary, set_at, ends_at, number)
         VALUES ($1, $2, $3, $4, $5, $6, (SELECT COALESCE(MAX(number), 0) + 1 FROM overrides))
         ON CONFLICT (subject, kind, is_temporary) DO UPDATE SET
             rate = excluded.rate, set_at = excluded.set_at, ends_at = excluded.ends_at, number = excluded.number",
    )
    .bind(new.subject.to_string())
    .bind(new.kind().to_string())
    .bind(new.rate().map_or(String::new(), |rate| rate.to_string()))
    .bind(i64::from(new.is_temporary))
    .bind(new.set_at)
    .bind(new.ends_at)
    .execute(tx)
    .await
    .map(drop)
}

pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    let condition = "ends_at <= $1 AND set_at <= $2";
    let times = &[Time::now(), Time::now() - KEEP_ENDED_ROWS_FOR];
    Rows { table: "overrides", key: "subject", condition, times }.delete(db).await
}
