//! The history of each account, which the activity report lists.
//!
//! Wrong passwords are not recorded. That write would happen only for accounts that exist, so the
//! response time would reveal which addresses have an account.

use std::time::Duration;

use super::{User, Visitor, trim::trim};
use crate::db::{Connection, Db, Id, Rows, Time};

const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(sqlx::FromRow)]
pub struct Entry {
    pub what: String,
    pub address: String,
    pub created_at: Time,
}

/// Adds an entry. If the account then has too many, the oldest is deleted.
pub async fn record(
    db: &mut Connection,
    user: &User,
    visitor: &Visitor,
    what: &str,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO activity (id, user_id, what, address, created_at) VALUES ($1, $2, $3, $4, $5)",
    )
    .bind(Id::generate())
    .bind(&user.id)
    .bind(what)
    .bind(visitor.ip.0.to_string())
    .bind(Time::now())
    .execute(&mut *db)
    .await?;
    trim(db, "activity", "id", user).await
}

/// Returns the user's newest 50 entries from the last 90 days.
pub async fn recent(db: &Db, user: &User) -> sqlx::Result<Vec<Entry>> {
    sqlx::query_as(
        "SELECT what, address, created_at FROM activity
         WHERE user_id = $1 AND created_at >= $2 ORDER BY id DESC LIMIT 50",
    )
    .bind(&user.id)
    .bind(Time::now() - KEPT_FOR)
    .fetch_all(db)
    .await
}

pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    let times = &[Time::now() - KEPT_FOR];
    Rows { table: "activity", key: "id", condition: "created_at < $1", times }.delete(db).await
}
