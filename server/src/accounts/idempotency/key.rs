//! The key that identifies an action, and its row in `idempotency_keys`.
//!
//! The row has a hash of the browser's cookie and of the form. A form may contain a password, but testing guesses
//! against that hash requires the cookie. No response is stored.

use std::time::Duration;

use sha2::{Digest, Sha256};
use sqlx::{Any, Executor};

use super::{ActionSecrets, secrets::new_salt};
use crate::{
    accounts::Secret,
    db::{Db, Time},
};

/// How long most keys last. It is short, because a repeat can sign a browser in or show a token.
const USUAL_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// Identifies one action of one browser. If the cookie or the action is missing, as in an API call,
/// nothing is stored and every request does the work.
#[derive(Clone)]
pub struct IdempotencyKey {
    forms_cookie: Option<Secret>,
    action: Option<String>,
    /// A random value of this request. It is stored with the key if this request does the action.
    salt: String,
    lifetime: Duration,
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

impl IdempotencyKey {
    pub fn new(forms_cookie: Option<Secret>, form: Option<FormId>) -> Self {
        let action = form.map(|FormId(id)| id);
        Self { forms_cookie, action, salt: new_salt(), lifetime: USUAL_LIFETIME }
    }

    pub fn none() -> Self {
        Self::new(None, None)
    }

    /// The same browser's key for another action.
    pub fn for_action(&self, action: &str) -> Self {
        Self { action: Some(action.into()), salt: new_salt(), ..self.clone() }
    }

    pub fn lasting(&self, lifetime: Duration) -> Self {
        Self { lifetime, ..self.clone() }
    }

    /// The name of the action, unless this key stores nothing.
    pub fn action(&self) -> Option<&str> {
        self.forms_cookie.as_ref().and(self.action.as_deref())
    }

    /// The secrets of the action, if it has been done and its key has not expired.
    pub async fn find(&self, db: &Db) -> sqlx::Result<Option<ActionSecrets>> {
        let Some(hash) = self.hash() else { return Ok(None) };
        let select = sqlx::query_scalar(
            "SELECT salt FROM idempotency_keys WHERE key_hash = $1 AND expires_at > $2",
        );
        let salt: Option<String> = select.bind(hash).bind(Time::now()).fetch_optional(db).await?;
        Ok(salt.map(|salt| self.secrets(&salt)))
    }

    /// Stores the key. If it is stored already and has not expired, its row stays as it is, and the secrets
    /// are those of a repeat.
    pub async fn insert(
        &self,
        db: impl Executor<'_, Database = Any>,
    ) -> sqlx::Result<ActionSecrets> {
        let Some(hash) = self.hash() else { return Ok(ActionSecrets::random()) };
        let insert = sqlx::query_scalar(
            "INSERT INTO idempotency_keys AS old (key_hash, salt, expires_at) VALUES ($1, $2, $3)
             ON CONFLICT (key_hash) DO UPDATE SET
                 salt = CASE WHEN old.expires_at > $4 THEN old.salt ELSE $2 END,
                 expires_at = CASE WHEN old.expires_at > $4 THEN old.expires_at ELSE $3 END
             RETURNING salt",
        );
        let now = Time::now();
        let insert = insert.bind(hash).bind(&self.salt).bind(now + self.lifetime).bind(now);
        let salt: String = insert.fetch_one(db).await?;
        Ok(self.secrets(&salt))
    }

    /// What the key's row is stored under.
    pub(super) fn hash(&self) -> Option<String> {
        Some(self.forms_cookie.as_ref()?.hashed_with(self.action.as_ref()?).hash())
    }

    fn secrets(&self, stored_salt: &str) -> ActionSecrets {
        let (Some(cookie), Some(action)) = (&self.forms_cookie, &self.action) else {
            return ActionSecrets::random();
        };
        // If the stored salt is not this request's own, another request did the action first.
        ActionSecrets {
            is_repeat: stored_salt != self.salt,
            ..ActionSecrets::derive(cookie, action, stored_salt)
        }
    }
}
