//! Users and their credentials: the types, and the queries that store them.

pub mod activity;
mod actor;
pub mod browsers;
mod email;
pub mod hasher;
pub mod idempotency;
pub mod links;
mod password;
mod secret;
pub mod sessions;
mod token_owners;
pub mod tokens;
mod trim;
pub mod users;

use limiter::http::ClientIp;

pub use self::{
    actor::Actor,
    browsers::BrowserCookie,
    email::{EmailAddress, TypedEmail},
    hasher::Hasher,
    idempotency::{ActionSecrets, IdempotencyKey},
    password::{NewPassword, Password},
    secret::Secret,
    token_owners::TokenOwners,
    users::User,
};
use crate::db::{Db, Rows, Time};

/// What is known about the sender of a request, whether or not they are signed in.
#[derive(Clone)]
pub struct Visitor {
    pub ip: ClientIp,
    /// A description of the browser, such as `Firefox on Linux`. It is never the raw text of the
    /// `User-Agent` header, which the sender controls.
    pub agent: String,
    /// The cookie that identifies this browser to the accounts that it is known to.
    pub browser_cookie: BrowserCookie,
    /// The session cookie that came with the request. Its session may have ended.
    pub session: Option<Secret>,
    /// Identifies the form that the request submits, if any, so that a repeat can be recognised.
    pub idempotency_key: IdempotencyKey,
}

impl Visitor {
    /// Whether the request is a form that a browser submitted from one of our pages. A post from a
    /// tool such as curl normally lacks the cookie and the hidden field that make up the key.
    pub fn is_browser_post(&self) -> bool {
        self.idempotency_key.action().is_some()
    }
}

/// Deletes expired rows to save space. Security does not depend on this, because the queries that
/// accept a session, browser, link or idempotency key check its expiry themselves.
pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    for (table, key) in [
        ("sessions", "browser_id"),
        ("known_browsers", "id"),
        ("links", "secret_hash"),
        ("idempotency_keys", "key_hash"),
    ] {
        Rows { table, key, condition: "expires_at <= $1", times: &[Time::now()] }
            .delete(db)
            .await?;
    }
    activity::clean_up(db).await
}
