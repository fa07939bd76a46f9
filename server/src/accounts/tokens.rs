//! API tokens: making, listing and revoking them. `token_owners.rs` looks them up.

use words::counted;

use super::{ActionSecrets, Actor, Secret, User, Visitor, activity};
use crate::{
    db::{Connection, Db, Id, Time, page},
    error::{Fault, Invalid, one_line},
};

/// When many tokens are revoked at once, the activity entry names this many and gives the total.
const MOST_NAMES_RECORDED: usize = 10;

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
    secrets: &ActionSecrets,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO api_tokens (id, user_id, secret_hash, name, created_at)
         VALUES ($1, $2, $3, $4, $5)",
    )
    .bind(Id::generate())
    .bind(&user.id)
    .bind(secrets.token.hash())
    .bind(&name.0)
    .bind(Time::now())
    .execute(&mut *db)
    .await?;
    activity::record(db, user, visitor, &format!("Made the API token “{}”", name.0)).await
}

pub async fn name_by_id(db: &Db, user: &User, id: &Id) -> sqlx::Result<Option<String>> {
    let select = sqlx::query_scalar("SELECT name FROM api_tokens WHERE user_id = $1 AND id = $2");
    select.bind(&user.id).bind(id).fetch_optional(db).await
}

/// The name of one of the user's tokens, unless it has been revoked.
pub async fn name_by_secret(db: &Db, user: &User, token: &Secret) -> sqlx::Result<Option<String>> {
    let select =
        sqlx::query_scalar("SELECT name FROM api_tokens WHERE user_id = $1 AND secret_hash = $2");
    select.bind(&user.id).bind(token.hash()).fetch_optional(db).await
}

/// Returns one page of the user's tokens, newest first, and the `before` value that fetches the
/// next page.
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

/// Revokes the token `id`, or all of the user's tokens if `id` is `None`.
pub async fn revoke(
    db: &Db,
    actor: &Actor,
    id: Option<&Id>,
    visitor: &Visitor,
) -> Result<(), Fault> {
    let mut tx = actor.begin(db).await?;
    delete(&mut tx, &actor.user, id, visitor).await?;
    Ok(tx.commit().await?)
}

/// Does the same as [`revoke`], but in the caller's transaction.
pub async fn delete(
    db: &mut Connection,
    user: &User,
    id: Option<&Id>,
    visitor: &Visitor,
) -> sqlx::Result<()> {
    let delete = sqlx::query_scalar(
        "DELETE FROM api_tokens WHERE user_id = $1 AND id = COALESCE($2, id) RETURNING name",
    );
    let names: Vec<String> = delete.bind(&user.id).bind(id).fetch_all(&mut *db).await?;
    let listed = names[..names.len().min(MOST_NAMES_RECORDED)].join("”, “");
    let what = match names.len() {
        0 => return Ok(()),
        1 => format!("Revoked the API token “{listed}”"),
        2..=MOST_NAMES_RECORDED => format!("Revoked the API tokens “{listed}”"),
        all => format!("Revoked {}, among them “{listed}”", counted(all as u64, "API token")),
    };
    activity::record(db, user, visitor, &what).await
}
