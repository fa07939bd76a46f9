//! The authenticated user of a request.

use super::{Secret, User, users};
use crate::{
    db::{Connection, Db, Time, Transaction},
    error::Fault,
};

/// A user, together with the session or API token that authenticated their request.
#[derive(Clone)]
pub struct Actor {
    pub user: User,
    pub(super) secret_hash: String,
}

impl Actor {
    pub(super) fn new(user: User, secret: &Secret) -> Self {
        Self { user, secret_hash: secret.hash() }
    }

    /// Begins a transaction, and calls [`ensure_signed_in`](Self::ensure_signed_in).
    pub async fn begin(&self, db: &Db) -> Result<Transaction, Fault> {
        let mut tx = db.begin().await?;
        self.ensure_signed_in(&mut tx).await?;
        Ok(tx)
    }

    /// Fails with [`Fault::SignedOut`] if the session or token has ended.
    ///
    /// It locks the user's row until the transaction ends, and so do signing out, revoking a token and
    /// setting a password. So a request that is in progress during a password reset either commits before
    /// the reset or fails here.
    pub async fn ensure_signed_in(&self, tx: &mut Connection) -> Result<(), Fault> {
        users::lock(tx, &self.user).await?;
        let credential = sqlx::query(
            "SELECT 1 FROM sessions WHERE secret_hash = $1 AND expires_at > $2
             UNION ALL SELECT 1 FROM api_tokens WHERE secret_hash = $1",
        );
        let found = credential.bind(&self.secret_hash).bind(Time::now()).fetch_all(tx).await?;
        if found.is_empty() { Err(Fault::SignedOut) } else { Ok(()) }
    }
}
