//! Makes an action safe to repeat, as after a double click, a reload or a lost answer.
//!
//! An action records its key in the transaction that does its work, so either both are stored or
//! neither is. A repeat, on any instance, finds the key and does nothing.
//!
//! The repeat still needs the session or token that the action made, and those are stored only as
//! hashes. So they are derived, from the browser's cookie and a random salt in the key's row. The
//! browser can get them again while the row lasts, and nobody can get them from the database alone.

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

/// How long a refused request waits for another copy of it to commit.
const WAIT_FOR_A_COPY: Duration = Duration::from_millis(250);

/// Names one action of one browser. If the cookie or the action is missing, as in an API call,
/// nothing is recorded and each request acts.
#[derive(Clone)]
pub struct IdempotencyKey {
    forms_cookie: Option<Secret>,
    action: Option<String>,
    /// What this request stores as the salt, if it is the first.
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

/// Stands for an action that has been done. An action and its repeats get the same secrets from it.
pub struct Receipt {
    seed: Secret,
    /// Whether an earlier request did the action.
    pub is_repeat: bool,
}

impl Receipt {
    /// For an action that has no key.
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

    /// Runs `work`, which must [`record`](Self::record) this key, unless it has been done already.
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
            // When two copies run at the same time, one fails because the other has recorded the
            // key, used the link up, or taken the limit's last point. That one is a repeat too.
            Err(error) => {
                sleep(WAIT_FOR_A_COPY).await;
                self.find(db).await.ok().flatten().ok_or(error)
            }
        }
    }

    /// Fails with [`Fault::Repeated`] if the key is recorded already.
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
        // If the salt is another request's, that request came first.
        Receipt { seed, is_repeat: salt != self.salt.expose() }
    }
}

/// Only older releases write `form_posts`. Its answers are good for a minute, and its rows for a day.
pub(super) async fn clean_up_form_posts(db: &Db) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM form_posts WHERE updated_at <= $1");
    delete.bind(Time::now() - Duration::from_secs(24 * 3600)).execute(db).await?;
    let blank =
        sqlx::query("UPDATE form_posts SET answer = '' WHERE updated_at <= $1 AND answer <> ''");
    blank.bind(Time::now() - Duration::from_secs(60)).execute(db).await.map(drop)
}
