//! The authenticated user of a request.

use super::{Secret, User};
use crate::{
    db::{Db, Time, Transaction},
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

    /// Begins a transaction, or fails with [`Fault::SignedOut`] if the session or token has ended.
    ///
    /// The transaction locks the user's row, and so do signing out, revoking a token and setting a
    /// password. So a request that is in progress during a password reset either commits before the
    /// reset or fails here.
    pub async fn begin(&self, db: &Db) -> Result<Transaction, Fault> {
        let mut tx = db.begin().await?;
        self.lock_user(&mut tx).await?;
        let credential = sqlx::query(
            "SELECT 1 FROM sessions WHERE secret_hash = $1 AND expires_at > $2
             UNION ALL SELECT 1 FROM api_tokens WHERE secret_hash = $1",
        );
        let found =
            credential.bind(&self.secret_hash).bind(Time::now()).fetch_all(&mut *tx).await?;
        if found.is_empty() { Err(Fault::SignedOut) } else { Ok(tx) }
    }

    /// Locks the user's row until the transaction ends. The update changes nothing. It is used
    /// because SQLite has no `SELECT ... FOR UPDATE`.
    pub(super) async fn lock_user(&self, tx: &mut Transaction) -> sqlx::Result<()> {
        let lock = sqlx::query("UPDATE users SET created_at = created_at WHERE id = $1");
        lock.bind(&self.user.id).execute(&mut **tx).await.map(drop)
    }
}
