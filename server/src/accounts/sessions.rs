//! Sign-in sessions. Each belongs to one known browser, and is identified by that browser's id.

use std::time::Duration;

use super::{ActionSecrets, Actor, EmailAddress, Secret, User, Visitor, activity, browsers, users};
use crate::{
    db::{Connection, Db, Id, Time, page},
    error::Fault,
};

pub const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Clone)]
pub struct Session {
    pub browser_id: Id,
    pub actor: Actor,
}

#[derive(sqlx::FromRow)]
pub struct Summary {
    pub browser_id: Id,
    pub agent: String,
    pub address: String,
    pub created_at: Time,
}

/// Starts a session. The browser's previous session ends, even if it was for another account.
pub async fn start(
    db: &mut Connection,
    user: &User,
    browser: &Id,
    visitor: &Visitor,
    secrets: &ActionSecrets,
) -> sqlx::Result<()> {
    let now = Time::now();
    sqlx::query("DELETE FROM sessions WHERE browser_id = $1 OR secret_hash = $2")
        .bind(browser)
        .bind(visitor.session.as_ref().map(Secret::hash))
        .execute(&mut *db)
        .await?;
    sqlx::query(
        "INSERT INTO sessions (browser_id, user_id, secret_hash, agent, address, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
    )
    .bind(browser)
    .bind(&user.id)
    .bind(secrets.session.hash())
    .bind(&visitor.agent)
    .bind(visitor.ip.0.to_string())
    .bind(now)
    .bind(now + LIFETIME)
    .execute(db)
    .await
    .map(drop)
}

/// Looks up a session, and notes that its browser is in use.
pub async fn find(db: &Db, secret: &Secret) -> sqlx::Result<Option<Session>> {
    let select = sqlx::query_as(
        "SELECT u.id, u.email, b.id, b.expires_at, (SELECT MAX(id) FROM known_browsers WHERE user_id = u.id)
         FROM sessions s JOIN users u ON u.id = s.user_id JOIN known_browsers b ON b.id = s.browser_id
         WHERE s.secret_hash = $1 AND s.expires_at > $2",
    );
    let row: Option<(Id, EmailAddress, Id, Time, Id)> =
        select.bind(secret.hash()).bind(Time::now()).fetch_optional(db).await?;
    let Some((id, email, browser_id, known_until, newest_browser)) = row else { return Ok(None) };
    // A browser is forgotten early only when another is added. So it is renewed only if one was added since
    // its last renewal, and most requests write nothing. If the renewal fails, the next request tries again.
    if known_until < newest_browser.created_at() + browsers::LIFETIME {
        let _ = browsers::renew(db, &browser_id).await;
    }
    Ok(Some(Session { browser_id, actor: Actor::new(User { id, email }, secret) }))
}

pub async fn summary(db: &Db, user: &User, browser: &Id) -> sqlx::Result<Option<Summary>> {
    let select = sqlx::query_as(
        "SELECT browser_id, agent, address, created_at FROM sessions WHERE user_id = $1 AND browser_id = $2",
    );
    select.bind(&user.id).bind(browser).fetch_optional(db).await
}

/// Returns one page of the user's sessions, newest browser first, and the `before` value that
/// fetches the next page.
pub async fn list(
    db: &Db,
    user: &User,
    before: Option<Id>,
    size: u8,
) -> sqlx::Result<(Vec<Summary>, Option<Id>)> {
    let rows = sqlx::query_as(
        "SELECT browser_id, agent, address, created_at FROM sessions
         WHERE user_id = $1 AND expires_at > $2 AND browser_id < $3 ORDER BY browser_id DESC LIMIT $4",
    );
    let rows = rows.bind(&user.id).bind(Time::now()).bind(before.unwrap_or_else(Id::last));
    Ok(page(rows.bind(i64::from(size) + 1).fetch_all(db).await?, size, |row| &row.browser_id))
}

/// Ends the actor's own session, if it has not ended already. The browser stays known.
pub async fn sign_out(db: &Db, actor: &Actor, visitor: &Visitor) -> sqlx::Result<()> {
    let mut tx = db.begin().await?;
    users::lock(&mut tx, &actor.user).await?;
    let delete = sqlx::query("DELETE FROM sessions WHERE secret_hash = $1");
    if delete.bind(&actor.secret_hash).execute(&mut *tx).await?.rows_affected() == 1 {
        activity::record(&mut tx, &actor.user, visitor, "Signed out").await?;
    }
    tx.commit().await
}

/// Ends the session of another browser. The user no longer trusts that browser, so it also stops
/// being a known browser.
pub async fn end(db: &Db, actor: &Actor, browser: &Id, visitor: &Visitor) -> Result<(), Fault> {
    let mut tx = actor.begin(db).await?;
    if browsers::forget(&mut tx, &actor.user, browser).await? {
        activity::record(&mut tx, &actor.user, visitor, "Signed another browser out").await?;
    }
    Ok(tx.commit().await?)
}
