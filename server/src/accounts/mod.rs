//! Users and their credentials: the values, and the rows that hold them.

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
pub mod users;

use limiter::http::ClientIp;

pub use self::{
    actor::Actor,
    browsers::BrowserCookie,
    email::{EmailAddress, TypedEmail},
    hasher::Hasher,
    idempotency::{IdempotencyKey, Receipt},
    password::{NewPassword, Password},
    secret::Secret,
    token_owners::TokenOwners,
    users::User,
};
use crate::db::{Db, Time};

/// Where a request comes from, whoever it claims to be.
#[derive(Clone)]
pub struct Visitor {
    pub ip: ClientIp,
    /// As in `Firefox on Linux`. Never the header's own text.
    pub agent: String,
    pub known_as: BrowserCookie,
    /// The session cookie that came with the request. Its session may have ended.
    pub session: Option<Secret>,
    /// The key of the form that the request sends, if it sends one.
    pub idempotency_key: IdempotencyKey,
}

impl Visitor {
    /// Whether the request is a form that a browser sent from one of our pages. A script's post has
    /// no idempotency key.
    pub fn is_browser_post(&self) -> bool {
        self.idempotency_key.action().is_some()
    }
}

/// Deletes what has expired. No query trusts an expired row, so this is only tidiness.
pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    for expired in [
        "DELETE FROM sessions WHERE expires_at <= $1",
        "DELETE FROM known_browsers WHERE expires_at <= $1",
        "DELETE FROM links WHERE expires_at <= $1",
        "DELETE FROM idempotency_keys WHERE expires_at <= $1",
    ] {
        sqlx::query(expired).bind(Time::now()).execute(db).await?;
    }
    idempotency::clean_up_form_posts(db).await?;
    activity::clean_up(db).await
}
