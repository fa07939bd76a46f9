//! Makes an action safe to repeat, as after a double click, a reload or a lost response.
//!
//! An action records its key in the transaction that does its work, so either both are stored or
//! neither is. A repeat, on any instance, finds the key and does nothing.
//!
//! The response to a repeat must still contain the session or token that the action created, but
//! the database stores only their hashes. So those secrets are derived from the browser's cookie
//! and a random salt in the key's row. The same browser can derive them again until the row
//! expires, and nobody can derive them from the database alone.

use std::time::Duration;

use sha2::{Digest, Sha256};
use sqlx::{Any, Executor};
use tokio::time::sleep;

use super::Secret;
use crate::{
    db::{Db, Time},
    error::Fault,
};

/// How long most keys last. It is short, because a repeat can sign a browser in or show a token.
pub const KEY_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// How long the key of a note or a report lasts.
pub const MAIL_KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// How long a failed request waits before it checks whether a duplicate of it has succeeded.
const WAIT_FOR_A_COPY: Duration = Duration::from_millis(250);

/// Identifies one action of one browser. If the cookie or the action is missing, as in an API call,
/// nothing is recorded and every request does the work.
#[derive(Clone)]
pub struct IdempotencyKey {
    forms_cookie: Option<Secret>,
    action: Option<String>,
    /// A random value of this request. It is stored with the key if this request does the action.
    salt: Secret,
}

/// A hash of a form's path and of everything that was sent in it.
#[derive(Clone)]
pub struct FormId(pub String);

impl FormId {
    pub fn new(path: &str, body: &[u8]) -> Self {
        let hash = Sha256::new_with_prefix(path).chain_update(" ").chain_update(body);
        Self(hex::encode(&hash.finalize()[..16]))
    }
}

/// The result of recording an action. The secrets that the action creates are derived from the
/// receipt, so the first request and its repeats get the same ones.
pub struct Receipt {
    seed: Secret,
    /// Whether an earlier request did the action.
    pub is_repeat: bool,
}

impl Receipt {
    /// A receipt with random secrets, for an action that has no idempotency key.
    pub fn random() -> Self {
        Self { seed: Secret::generate(), is_repeat: false }
    }

    pub fn session(&self) -> Secret {
        self.seed.derive("session")
    }

    pub fn known_browser(&self) -> Secret {
        self.seed.derive("known browser")
    }

    pub fn token(&self) -> Secret {
        self.seed.derive("token")
    }
}

impl IdempotencyKey {
    pub fn new(forms_cookie: Option<Secret>, form: Option<FormId>) -> Self {
        Self { forms_cookie, action: form.map(|FormId(id)| id), salt: Secret::generate() }
    }

    pub fn none() -> Self {
        Self::new(None, None)
    }

    /// The same browser's key for another action.
    pub fn for_action(&self, action: &str) -> Self {
        Self {
            forms_cookie: self.forms_cookie.clone(),
            action: Some(action.into()),
            salt: Secret::generate(),
        }
    }

    /// A separate key, which depends on this action and also on `detail`.
    pub fn narrowed_to(&self, detail: &str) -> Self {
        self.action()
            .map_or_else(Self::none, |action| self.for_action(&format!("{action} {detail}")))
    }

    /// The name of the action, unless this key records nothing.
    pub fn action(&self) -> Option<&str> {
        self.forms_cookie.as_ref().and(self.action.as_deref())
    }

    /// Runs `work`, unless this key is already recorded. `work` must [`record`](Self::record) the
    /// key in its own transaction.
    pub async fn once<T, E: From<sqlx::Error>>(
        &self,
        db: &Db,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<Receipt, E> {
        if let Some(receipt) = self.find(db).await? {
            return Ok(receipt);
        }
        match work.await {
            Ok(_) => Ok(self.receipt(self.salt.expose())),
            Err(error) if self.action().is_none() => Err(error),
            // When two copies of a request run at the same time, one can fail because the other has
            // recorded the key, used up the link, or taken the limit's last point. If the key is
            // recorded after a short wait, this request is treated as a repeat.
            Err(error) => {
                sleep(WAIT_FOR_A_COPY).await;
                self.find(db).await.ok().flatten().ok_or(error)
            }
        }
    }

    /// Stores the key, or fails with [`Fault::Repeated`] if it is already stored and has not
    /// expired.
    pub async fn record(
        &self,
        db: impl Executor<'_, Database = Any>,
        lifetime: Duration,
    ) -> Result<Receipt, Fault> {
        if let Some(secret) = self.secret() {
            let now = Time::now();
            let insert = sqlx::query(
                "INSERT INTO idempotency_keys (key_hash, salt, expires_at) VALUES ($1, $2, $3)
                 ON CONFLICT (key_hash) DO UPDATE SET salt = $2, expires_at = $3
                 WHERE idempotency_keys.expires_at <= $4",
            );
            let insert = insert.bind(secret.hash()).bind(self.salt.expose());
            if insert.bind(now + lifetime).bind(now).execute(db).await?.rows_affected() == 0 {
                return Err(Fault::Repeated);
            }
        }
        Ok(self.receipt(self.salt.expose()))
    }

    /// The receipt of the action, if it has been done and its key has not expired.
    pub async fn find(&self, db: &Db) -> sqlx::Result<Option<Receipt>> {
        let Some(secret) = self.secret() else { return Ok(None) };
        let select = sqlx::query_scalar(
            "SELECT salt FROM idempotency_keys WHERE key_hash = $1 AND expires_at > $2",
        );
        let salt: Option<String> =
            select.bind(secret.hash()).bind(Time::now()).fetch_optional(db).await?;
        Ok(salt.map(|salt| self.receipt(&salt)))
    }

    fn secret(&self) -> Option<Secret> {
        Some(self.forms_cookie.as_ref()?.derive(self.action.as_ref()?))
    }

    fn receipt(&self, salt: &str) -> Receipt {
        let seed = self.secret().map_or_else(|| self.salt.clone(), |secret| secret.derive(salt));
        // If the stored salt is not this request's own, another request did the action first.
        Receipt { seed, is_repeat: salt != self.salt.expose() }
    }
}
