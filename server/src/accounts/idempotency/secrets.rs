//! The secrets that an action creates.
//!
//! The response to a repeat must contain the same session or token as the first response, but the database
//! stores only their hashes. So those secrets are derived from the browser's cookie and a random salt in the
//! key's row. The same browser can derive them again until the row expires, and nobody can derive them from
//! the database alone.

use crate::accounts::Secret;

/// Marks a salt whose secrets are derived with HKDF. The rows that release a818d07 stored lack it.
const HKDF: &str = "hkdf:";

/// A secret for each thing that an action may create. The first request and its repeats get the same ones.
pub struct ActionSecrets {
    pub session: Secret,
    pub known_browser: Secret,
    pub token: Secret,
    /// Whether an earlier request did the action.
    pub is_repeat: bool,
}

pub(super) fn new_salt() -> String {
    format!("{HKDF}{}", Secret::generate().expose())
}

impl ActionSecrets {
    /// Random secrets, for an action that has no idempotency key.
    pub fn random() -> Self {
        Self::with_secrets(|_| Secret::generate())
    }

    pub(super) fn derive(cookie: &Secret, action: &str, salt: &str) -> Self {
        if salt.starts_with(HKDF) {
            Self::with_secrets(|label| cookie.derive(salt, label))
        } else {
            Self::with_secrets(|label| {
                cookie.hashed_with(action).hashed_with(salt).hashed_with(label)
            })
        }
    }

    fn with_secrets(secret: impl Fn(&str) -> Secret) -> Self {
        Self {
            session: secret("session"),
            known_browser: secret("known browser"),
            token: secret("token"),
            is_repeat: false,
        }
    }
}
