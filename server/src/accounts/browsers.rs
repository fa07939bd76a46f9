//! Known browsers. A browser becomes known to an account by signing in or by using an emailed link
//! or code. Its password attempts on that account are then limited by a counter of its own, so a
//! lock that other people cause on the IP address or the account does not stop it.

use std::time::Duration;

use sqlx::{Any, Executor};

use super::{ActionSecrets, EmailAddress, Secret, User, Visitor, trim::trim};
use crate::db::{Connection, Db, Id, Time};

/// How long a browser stays known after it was last renewed, as by a sign-in.
pub const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// How many accounts one browser can be known to.
const MOST_ACCOUNTS: usize = 5;

/// The cookie of a known browser: one secret for each account that it is known to, newest first.
#[derive(Clone, Default, PartialEq)]
pub struct BrowserCookie(Vec<Secret>);

impl BrowserCookie {
    pub fn parse(value: &str) -> Self {
        Self(value.split('.').filter_map(Secret::parse).take(MOST_ACCOUNTS).collect())
    }

    pub fn expose(&self) -> String {
        self.0.iter().map(Secret::expose).collect::<Vec<_>>().join(".")
    }

    /// Returns a copy of this cookie with `secret` at the front.
    pub fn with(&self, secret: Secret) -> Self {
        let others = self.0.iter().filter(|other| **other != secret).cloned();
        Self([secret.clone()].into_iter().chain(others).collect())
    }

    /// Builds a cookie with the secret of `first` at the front, followed by the secrets in `known`
    /// that belong to other accounts.
    pub fn of(first: &KnownBrowser, known: &[KnownBrowser]) -> Self {
        let others = known.iter().filter(|browser| browser.email != first.email);
        let browsers = [first].into_iter().chain(others).take(MOST_ACCOUNTS);
        Self(browsers.map(|browser| browser.secret.clone()).collect())
    }
}

#[derive(Clone)]
pub struct KnownBrowser {
    pub id: Id,
    pub email: EmailAddress,
    pub secret: Secret,
}

/// Looks up each secret in the cookie, and returns those that are still valid, in the same order.
pub async fn recognise(db: &Db, cookie: &BrowserCookie) -> sqlx::Result<Vec<KnownBrowser>> {
    let mut known = Vec::new();
    for secret in &cookie.0 {
        let row = sqlx::query_as(
            "SELECT b.id, u.email FROM known_browsers b JOIN users u ON u.id = b.user_id
             WHERE b.secret_hash = $1 AND b.expires_at > $2",
        );
        let row = row.bind(secret.hash()).bind(Time::now()).fetch_optional(db).await?;
        known.extend(row.map(|(id, email)| KnownBrowser { id, email, secret: secret.clone() }));
    }
    Ok(known)
}

/// Keeps a browser known for another year. Returns `false` if its row has been deleted meanwhile.
pub async fn renew(db: impl Executor<'_, Database = Any>, id: &Id) -> sqlx::Result<bool> {
    let update = sqlx::query("UPDATE known_browsers SET expires_at = $2 WHERE id = $1");
    Ok(update.bind(id).bind(Time::now() + LIFETIME).execute(db).await?.rows_affected() == 1)
}

/// Makes the visitor's browser known to `user` under a new id and secret, which gives it a new
/// `browser` counter. If the browser was signed in to this account, it stays signed in. Its old
/// secret for this account stops working, so a stolen copy of that secret does too.
///
/// If the account then has too many browsers, the one that was renewed longest ago is forgotten, and so its
/// session ends.
///
/// `mail_id` is the mail whose link or code unlocks the browser, if that is how it becomes known.
pub async fn introduce(
    db: &mut Connection,
    user: &User,
    visitor: &Visitor,
    secrets: &ActionSecrets,
    mail_id: Option<&Id>,
) -> sqlx::Result<Id> {
    let id = insert(db, user, &secrets.known_browser.hash(), mail_id).await?;
    if let Some(session) = &visitor.session {
        let update = sqlx::query(
            "UPDATE sessions SET browser_id = $1 WHERE user_id = $2 AND secret_hash = $3",
        );
        update.bind(&id).bind(&user.id).bind(session.hash()).execute(&mut *db).await?;
    }
    for old in &visitor.browser_cookie.0 {
        let delete =
            sqlx::query("DELETE FROM known_browsers WHERE user_id = $1 AND secret_hash = $2");
        delete.bind(&user.id).bind(old.hash()).execute(&mut *db).await?;
    }
    trim(db, "known_browsers", "expires_at", user).await?;
    Ok(id)
}

async fn insert(
    db: &mut Connection,
    user: &User,
    secret_hash: &str,
    mail_id: Option<&Id>,
) -> sqlx::Result<Id> {
    let insert = sqlx::query_scalar(
        "INSERT INTO known_browsers (id, user_id, secret_hash, expires_at, mail_id)
         VALUES ($1, $2, $3, $4, $5) RETURNING id",
    );
    let insert = insert.bind(Id::generate()).bind(&user.id).bind(secret_hash);
    insert.bind(Time::now() + LIFETIME).bind(mail_id).fetch_one(db).await
}

/// Makes the browser unknown, which also deletes its session (`ON DELETE CASCADE`). Returns whether
/// the browser was known.
pub async fn forget(db: &mut Connection, user: &User, id: &Id) -> sqlx::Result<bool> {
    let delete = sqlx::query("DELETE FROM known_browsers WHERE user_id = $1 AND id = $2");
    Ok(delete.bind(&user.id).bind(id).execute(db).await?.rows_affected() == 1)
}

/// Forgets the user's browsers, which ends all their sessions. A browser that `spared_mail` has unlocked
/// is then made known again, under a new id and so with a new `browser` counter.
pub async fn forget_all(
    db: &mut Connection,
    user: &User,
    spared_mail: Option<&Id>,
) -> sqlx::Result<()> {
    let delete = sqlx::query_as(
        "DELETE FROM known_browsers WHERE user_id = $1 RETURNING secret_hash, mail_id",
    );
    let forgotten: Vec<(String, Option<Id>)> = delete.bind(&user.id).fetch_all(&mut *db).await?;
    for (secret_hash, mail_id) in forgotten {
        if mail_id.is_some() && mail_id.as_ref() == spared_mail {
            insert(db, user, &secret_hash, None).await?;
        }
    }
    Ok(())
}

pub async fn of_account(db: &Db, email: &EmailAddress) -> sqlx::Result<Vec<Id>> {
    sqlx::query_scalar(
        "SELECT b.id FROM known_browsers b JOIN users u ON u.id = b.user_id
         WHERE u.email = $1 AND b.expires_at > $2 ORDER BY b.id",
    )
    .bind(email)
    .bind(Time::now())
    .fetch_all(db)
    .await
}
