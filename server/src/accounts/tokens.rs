//! API tokens. Each is looked up on every call, so revoking one takes effect at once.

use super::{Actor, Secret, User, Visitor, activity};
use crate::{
    db::{Connection, Db, Id, Time},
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

pub async fn owner(db: &Db, secret: &Secret) -> sqlx::Result<Option<Actor>> {
    let user = sqlx::query_as(
        "SELECT u.id, u.email FROM api_tokens t JOIN users u ON u.id = t.user_id
         WHERE t.secret_hash = $1",
    )
    .bind(secret.hash())
    .fetch_optional(db)
    .await?;
    Ok(user.map(|user| Actor::new(user, secret)))
}

/// The newest hundred.
pub async fn list(db: &Db, user: &User) -> sqlx::Result<Vec<Summary>> {
    sqlx::query_as(
        "SELECT id, name, created_at FROM api_tokens WHERE user_id = $1 ORDER BY id DESC LIMIT 100",
    )
    .bind(&user.id)
    .fetch_all(db)
    .await
}

pub async fn revoke(db: &Db, actor: &Actor, id: &Id, visitor: &Visitor) -> Result<(), Fault> {
    let (mut tx, user) = (actor.begin(db).await?, &actor.user);
    let delete = sqlx::query("DELETE FROM api_tokens WHERE user_id = $1 AND id = $2");
    if delete.bind(&user.id).bind(id).execute(&mut *tx).await?.rows_affected() == 1 {
        activity::record(&mut tx, user, visitor, "Revoked an API token").await?;
    }
    Ok(tx.commit().await?)
}

pub async fn revoke_all(db: &mut Connection, user: &User) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM api_tokens WHERE user_id = $1")
        .bind(&user.id)
        .execute(db)
        .await
        .map(drop)
}
