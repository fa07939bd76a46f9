//! Makes an action safe to repeat, as after a double click, a reload or a lost response.
//!
//! An action's transaction first writes the action's key, and then does the work, so either both are stored
//! or neither is. The key's row is unique. So a second copy of the request, on any instance, waits for the
//! first copy's transaction to end. If that has stored the key, the second copy skips the work.

mod key;
mod secrets;

use limiter::{Charge, Claim};

pub use self::{
    key::{FormId, IdempotencyKey},
    secrets::ActionSecrets,
};
use crate::{
    db::{Connection, Db, Transaction},
    error::ActionError,
};

impl IdempotencyKey {
    /// Does the action, unless a copy of this request has done it.
    ///
    /// `prepare` is for checks and slow steps, such as hashing a password, and runs before the transaction
    /// begins. `work` gets its result, and makes the changes.
    pub async fn once<T, E: From<sqlx::Error>>(
        &self,
        db: &Db,
        prepare: impl Future<Output = Result<T, E>>,
        work: impl AsyncFnOnce(&mut Connection, &ActionSecrets, T) -> Result<(), E>,
    ) -> Result<ActionSecrets, E> {
        let action = async {
            let prepared = prepare.await?;
            self.commit(db.begin().await?, prepared, work).await
        };
        self.unless_done(db, action).await
    }

    /// Like [`once`](Self::once), for an action that costs points. They are given back unless this request
    /// does the action.
    pub async fn spend_once(
        &self,
        db: &Db,
        claim: Claim,
        work: impl AsyncFnOnce(&mut Connection, &ActionSecrets, &Charge) -> Result<(), ActionError>,
    ) -> Result<ActionSecrets, ActionError> {
        let mut charge = None;
        let action = async {
            // Without a key, a request has no copies to wait for.
            let Some(name) = self.hash() else {
                let charge = &*charge.insert(claim.spend().await?);
                return self.commit(db.begin().await?, charge, work).await;
            };
            // A point is not part of the transaction, so copies take a lock before they spend. Otherwise the
            // second copy could be refused the last point while the first has yet to write the key.
            let tx = db.begin_with_lock(&name).await?;
            match claim.spend().await {
                Ok(spent) => self.commit(tx, &*charge.insert(spent), work).await,
                Err(refusal) => {
                    tx.roll_back().await?;
                    Err(refusal.into())
                }
            }
        };
        let result = self.unless_done(db, action).await;
        let has_acted = result.as_ref().is_ok_and(|secrets| !secrets.is_repeat);
        if let Some(charge) = charge.filter(|_| !has_acted) {
            charge.refund().await;
        }
        result
    }

    async fn unless_done<E: From<sqlx::Error>>(
        &self,
        db: &Db,
        action: impl Future<Output = Result<ActionSecrets, E>>,
    ) -> Result<ActionSecrets, E> {
        if let Some(secrets) = self.find(db).await? {
            return Ok(secrets);
        }
        match action.await {
            Ok(secrets) => Ok(secrets),
            // A copy of this request may have just succeeded, and so caused the error: it may have used up an
            // emailed link, or taken a limit's last point. The key is then stored, and this is a repeat.
            Err(error) => self.find(db).await.ok().flatten().ok_or(error),
        }
    }

    async fn commit<T, E: From<sqlx::Error>>(
        &self,
        mut tx: Transaction,
        prepared: T,
        work: impl AsyncFnOnce(&mut Connection, &ActionSecrets, T) -> Result<(), E>,
    ) -> Result<ActionSecrets, E> {
        let secrets = self.insert(&mut *tx).await?;
        if !secrets.is_repeat {
            work(&mut tx, &secrets, prepared).await?;
        }
        tx.commit().await?;
        Ok(secrets)
    }
}
