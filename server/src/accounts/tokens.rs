//! API tokens: making, listing and revoking them. `token_owners.rs` looks them up.

use super::{Actor, Secret, User, Visitor, activity};
use crate::{
    db::{Connection, Db, Id, Time, page},
    error::{Fault, Invalid, one_line},
};

pub struct TokenName(String);

impl TokenName {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        one_line("name", text, 100).map(Self)
    }

    pub fn unnamed() -> Self {
        Self("Made through the API".into())
    }
}

#[derive(sqlx::FromRow)]
pub struct Summary {
    pub id: Id,
    pub name: String,
    pub created_at: Time,
}

pub async fn insert(
    db: &mut Connection,
    user: &User,
    name: &TokenName,
    visitor: &Visitor,
) -> sqlx::Result<Secret> {
    let secret = Secret::generate();
    sqlx::query(
        "INSERT INTO api_tokens (id, user_id, secret_hash, name, created_at)
         VALUES ($1, $2, $3, $4, $5)",
    )
    .bind(Id::generate())
    .bind(&user.id)
    .bind(secret.hash())
    .bind(&name.0)
    .bind(Time::now())
    .execute(&mut *db)
    .await?;
    activity::record(db, user, visitor, "Made an API token").await?;
    Ok(secret)
}

/// A page of them, newest first, and the `before` of the next page.
pub async fn list(
    db: &Db,
    user: &User,
    before: Option<Id>,
    size: u8,
) -> sqlx::Result<(Vec<Summary>, Option<Id>)> {
    let rows = sqlx::query_as(
        "SELECT id, name, created_at FROM api_tokens WHERE user_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
    );
    let rows = rows.bind(&user.id).bind(before.unwrap_or_else(Id::last)).bind(i64::from(size) + 1);
    Ok(page(rows.fetch_all(db).await?, size, |row| &row.id))
}

/// One token, or with no `id` all of them.
pub async fn revoke(
    db: &Db,
    actor: &Actor,
    id: Option<&Id>,
    visitor: &Visitor,
) -> Result<(), Fault> {
    let (mut tx, user) = (actor.begin(db).await?, &actor.user);
    let (revoked, what) = match id {
        Some(id) => {
            let delete = sqlx::query("DELETE FROM api_tokens WHERE user_id = $1 AND id = $2");
            (
                delete.bind(&user.id).bind(id).execute(&mut *tx).await?.rows_affected(),
                "Revoked an API token",
            )
        }
        None => (revoke_all(&mut tx, user).await?, "Revoked all API tokens"),
    };
    if revoked > 0 {
        activity::record(&mut tx, user, visitor, what).await?;
    }
    Ok(tx.commit().await?)
}

/// Returns how many there were.
pub async fn revoke_all(db: &mut Connection, user: &User) -> sqlx::Result<u64> {
    let delete = sqlx::query("DELETE FROM api_tokens WHERE user_id = $1");
    Ok(delete.bind(&user.id).execute(db).await?.rows_affected())
}
