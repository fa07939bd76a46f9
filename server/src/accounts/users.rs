use sqlx::{Any, Executor};

use super::{EmailAddress, TypedEmail, hasher::PasswordHash};
use crate::db::{Connection, Db, Id, Time};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct User {
    pub id: Id,
    pub email: EmailAddress,
}

#[derive(sqlx::FromRow)]
pub struct Credentials {
    #[sqlx(flatten)]
    pub user: User,
    pub password_hash: PasswordHash,
}

/// Creates the user, or returns `None` if the address already has an account.
pub async fn create(
    db: &mut Connection,
    email: &EmailAddress,
    hash: &PasswordHash,
) -> sqlx::Result<Option<User>> {
    let insert = sqlx::query_as(
        "INSERT INTO users (id, email, password_hash, created_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (email) DO NOTHING RETURNING id, email",
    );
    insert.bind(Id::generate()).bind(email).bind(hash).bind(Time::now()).fetch_optional(db).await
}

/// Picks which spelling of a typed address to use. Invisible characters are normally removed, but
/// they are kept if an account exists whose address has exactly those characters.
pub async fn resolve(db: &Db, typed: &TypedEmail) -> sqlx::Result<EmailAddress> {
    match &typed.with_invisible {
        Some(email) if find(db, email).await?.is_some() => Ok(email.clone()),
        _ => Ok(typed.clean.clone()),
    }
}

pub async fn find(db: &Db, email: &EmailAddress) -> sqlx::Result<Option<User>> {
    Ok(credentials(db, email).await?.map(|credentials| credentials.user))
}

pub async fn credentials(db: &Db, email: &EmailAddress) -> sqlx::Result<Option<Credentials>> {
    sqlx::query_as("SELECT id, email, password_hash FROM users WHERE email = $1")
        .bind(email)
        .fetch_optional(db)
        .await
}

pub async fn set_password(
    db: &mut Connection,
    user: &User,
    hash: &PasswordHash,
) -> sqlx::Result<()> {
    let update = sqlx::query("UPDATE users SET password_hash = $2 WHERE id = $1");
    update.bind(&user.id).bind(hash).execute(db).await.map(drop)
}

/// From now on, what the user has typed on the pages that are open so far is shown to nobody else.
pub async fn make_text_private(
    db: impl Executor<'_, Database = Any>,
    user: &User,
) -> sqlx::Result<()> {
    let update = sqlx::query("UPDATE users SET text_private_before = $2 WHERE id = $1");
    update.bind(&user.id).bind(Time::now()).execute(db).await.map(drop)
}

/// Whether the text on a page of this user's is private, given when that page was opened.
pub async fn is_text_private(db: &Db, user: &Id, opened_at: Time) -> sqlx::Result<bool> {
    let select = sqlx::query("SELECT 1 FROM users WHERE id = $1 AND text_private_before > $2");
    Ok(select.bind(user).bind(opened_at).fetch_optional(db).await?.is_some())
}

/// Locks the user's row until the transaction ends. The update changes nothing. It is used because SQLite has
/// no `SELECT ... FOR UPDATE`.
pub async fn lock(tx: &mut Connection, user: &User) -> sqlx::Result<()> {
    let lock = sqlx::query("UPDATE users SET created_at = created_at WHERE id = $1");
    lock.bind(&user.id).execute(tx).await.map(drop)
}

/// Returns whether the stored hash is still the one in `credentials`. If it is, the update locks
/// the user's row, so the password cannot change until the transaction ends.
pub async fn pin_password(db: &mut Connection, credentials: &Credentials) -> sqlx::Result<bool> {
    let update =
        sqlx::query("UPDATE users SET password_hash = $2 WHERE id = $1 AND password_hash = $2");
    let done = update.bind(&credentials.user.id).bind(&credentials.password_hash).execute(db);
    Ok(done.await?.rows_affected() == 1)
}
