//! What an emailed link or code does: it creates an account, sets a new password, or lets one
//! browser sign in despite a lock.
//!
//! None of these clears a counter. Instead, the browser that uses the link becomes a known browser,
//! which has its own counter. So the owner can sign in while whoever caused the lock stays locked.

use limiter::Key;

use super::{
    Admission,
    sign_in::{replace_password, start_afresh},
};
use crate::{
    accounts::{
        EmailAddress, NewPassword, TypedEmail, Visitor, activity, browsers,
        hasher::{Asker, PasswordHash},
        idempotency::KEY_LIFETIME,
        links::{Proof, Purpose},
        tokens,
        users::{self, Credentials},
    },
    error::{Fault, Invalid, NotDone, refund_if_failed},
    mail::{self, Notice},
    services::Services,
};

#[derive(Debug)]
pub enum RecoveryError {
    /// The link or code has expired, has been used, or was never valid.
    DeadLink,
    Invalid(Invalid),
    NotDone(NotDone),
}

impl<E: Into<NotDone>> From<E> for RecoveryError {
    fn from(error: E) -> Self {
        Self::NotDone(error.into())
    }
}

/// Adds a mail with a link to the outbox. The mail worker checks later whether the account exists,
/// so the response time does not reveal that.
pub async fn ask_for_link(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    email: &TypedEmail,
) -> Result<(), RecoveryError> {
    let db = &services.db;
    let key = &visitor.idempotency_key;
    let store = async {
        let email = users::resolve(db, email).await?;
        let mut tx = db.begin().await?;
        key.record(&mut *tx, KEY_LIFETIME).await?;
        mail::send_link(&mut tx, purpose, &email).await?;
        Ok::<_, Fault>(tx.commit().await?)
    };
    let spend_and_store = async {
        let everyone = Key::new("everyone");
        let mut claim = services.limits.recovery.claim(&visitor.address_key);
        // All visitors share the `signup` limit. It comes second in the claim, so a request that
        // `recovery` refuses spends none of it, and one IP address cannot use it up for everyone.
        if let (Purpose::Signup, Some(signup)) = (purpose, &services.limits.signup) {
            claim = claim.and(signup.claim(&everyone));
        }
        let charge = claim.spend().await?;
        Ok(refund_if_failed(charge, store.await).await?)
    };
    key.once(db, spend_and_store).await.map(drop)
}

/// Finishes a sign-up or a reset.
pub async fn choose_password(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    proof: &Proof,
    password: &str,
) -> Result<Admission, RecoveryError> {
    let db = &services.db;
    let key = proof.idempotency_key(visitor);
    let choose = async {
        let email = holder(services, visitor, proof).await?;
        let existing = users::credentials(db, &email).await?;
        let hash = hash_new_password(services, &email, existing.as_ref(), password).await?;

        let mut tx = db.begin().await?;
        let receipt = key.record(&mut *tx, KEY_LIFETIME).await?;
        let user = match (proof.use_up(&mut tx).await?, purpose, existing) {
            (true, Purpose::Signup, None) => {
                let user =
                    users::create(&mut tx, &email, &hash).await?.ok_or(RecoveryError::DeadLink)?;
                activity::record(&mut tx, &user, visitor, "Created the account").await?;
                user
            }
            (true, Purpose::Reset, Some(Credentials { user, .. })) => {
                replace_password(&mut tx, &user, &hash, visitor, "Reset the password").await?;
                tokens::delete(&mut tx, &user, None, visitor).await?;
                user
            }
            _ => return Err(RecoveryError::DeadLink),
        };
        start_afresh(&mut tx, &user, visitor, &receipt).await?;
        Ok(tx.commit().await?)
    };
    let receipt = key.once(db, choose).await?;
    Admission::of(db, visitor, &receipt).await?.ok_or(RecoveryError::DeadLink)
}

/// Refuses a password that is weak, or is the account's current one.
async fn hash_new_password(
    services: &Services,
    email: &EmailAddress,
    existing: Option<&Credentials>,
    password: &str,
) -> Result<PasswordHash, RecoveryError> {
    let hasher = &services.hasher;
    let asker = Asker::LinkHolder(email);
    let password = hasher.judge(asker, password, email).await?.map_err(RecoveryError::Invalid)?;
    if let Some(existing) = existing
        && hasher.verify(asker, password.as_typed(), Some(existing.password_hash.clone())).await?
    {
        return Err(RecoveryError::Invalid(NewPassword::is_the_current_one()));
    }
    Ok(hasher.hash(asker, password).await?)
}

/// Makes the browser known to the account. It does not sign in: the password is still needed.
pub async fn unlock(
    services: &Services,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<Admission, RecoveryError> {
    let db = &services.db;
    let key = proof.idempotency_key(visitor);
    let unlock = async {
        let email = holder(services, visitor, proof).await?;
        let user = users::find(db, &email).await?.ok_or(RecoveryError::DeadLink)?;
        let known = browsers::recognise(db, &visitor.known_as).await?;

        let mut tx = db.begin().await?;
        let receipt = key.record(&mut *tx, KEY_LIFETIME).await?;
        if !proof.use_up(&mut tx).await? {
            return Err(RecoveryError::DeadLink);
        }
        let what = "Unlocked a browser by mail";
        if !known.iter().any(|browser| browser.email == email) {
            mail::notify(&mut *tx, Notice::NewBrowser, &email, visitor, what).await?;
        }
        browsers::introduce(&mut tx, &user, visitor, &receipt).await?;
        activity::record(&mut tx, &user, visitor, what).await?;
        Ok(tx.commit().await?)
    };
    let receipt = key.once(db, unlock).await?;
    Admission::of(db, visitor, &receipt).await?.ok_or(RecoveryError::DeadLink)
}

/// Returns the address that the link or code was sent to. Only an invalid one spends a point of
/// `recovery`, so a valid one works even if others on the same IP address have used up that limit.
/// This is safe because links and codes are too long to guess.
async fn holder(
    services: &Services,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<EmailAddress, RecoveryError> {
    if let Some(email) = proof.holder(&services.db).await? {
        return Ok(email);
    }
    services.limits.recovery.claim(&visitor.address_key).spend().await?;
    Err(RecoveryError::DeadLink)
}
