//! What an emailed link or code does: it creates an account, sets a new password, or lets one
//! browser sign in despite a lock.
//!
//! None of these clears a counter. Instead, the browser that uses the link becomes a known browser,
//! which has its own counter. So the owner can sign in while whoever caused the lock stays locked.

use super::{
    SignInCookies,
    sign_in::{replace_password, start_afresh},
};
use crate::{
    accounts::{
        EmailAddress, NewPassword, TypedEmail, Visitor, activity, browsers,
        hasher::{HashPriority, PasswordHash},
        links::{Proof, Purpose},
        tokens,
        users::{self, Credentials},
    },
    error::{ActionError, Invalid},
    mail::{self, Notice},
    services::Services,
};

#[derive(Debug)]
pub enum RecoveryError {
    /// The link or code has expired, has been used, or was never valid.
    DeadLink,
    Invalid(Invalid),
    Action(ActionError),
}

impl<E: Into<ActionError>> From<E> for RecoveryError {
    fn from(error: E) -> Self {
        Self::Action(error.into())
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
    let (db, limits) = (&services.db, &services.limits);
    let email = users::resolve(db, email).await?;
    let mut claim = limits.recovery.claim(&visitor.ip);
    // All visitors share the `signup` limit. It comes second in the claim, so a request that
    // `recovery` refuses spends none of it, and one IP address cannot use it up for everyone.
    if let (Purpose::Signup, Some(signup)) = (purpose, &limits.signup) {
        claim = claim.and(signup.claim(&()));
    }
    let asked = visitor.idempotency_key.spend_once(db, claim, async |tx, _, _| {
        Ok(mail::send_link(services, tx, purpose, &email).await?)
    });
    asked.await?;
    Ok(())
}

/// Finishes a sign-up or a reset.
pub async fn choose_password(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    proof: &Proof,
    password: &str,
) -> Result<SignInCookies, RecoveryError> {
    let db = &services.db;
    let key = proof.idempotency_key(visitor);
    let check_and_hash = async {
        let email = holder(services, visitor, proof).await?;
        let existing = users::credentials(db, &email).await?;
        let hash = hash_new_password(services, &email, existing.as_ref(), password).await?;
        Ok((email, existing, hash))
    };
    let chosen = key.once(db, check_and_hash, async |tx, secrets, (email, existing, hash)| {
        // The user's row is locked before any other row of theirs, so that transactions cannot deadlock.
        if let Some(Credentials { user, .. }) = &existing {
            users::lock(tx, user).await?;
        }
        let mail_id = proof.use_up(tx).await?.ok_or(RecoveryError::DeadLink)?;
        let user = match (purpose, existing) {
            (Purpose::Signup, None) => {
                let user =
                    users::create(tx, &email, &hash).await?.ok_or(RecoveryError::DeadLink)?;
                activity::record(tx, &user, visitor, "Created the account").await?;
                user
            }
            (Purpose::Reset, Some(Credentials { user, .. })) => {
                replace_password(services, tx, &user, &hash, visitor, "Reset the password").await?;
                tokens::delete(tx, &user, None, visitor).await?;
                user
            }
            _ => return Err(RecoveryError::DeadLink),
        };
        Ok(start_afresh(tx, &user, visitor, secrets, Some(&mail_id)).await?)
    });
    SignInCookies::of(db, visitor, chosen.await?).await?.ok_or(RecoveryError::DeadLink)
}

/// Refuses a password that is weak, or is the account's current one.
async fn hash_new_password(
    services: &Services,
    email: &EmailAddress,
    existing: Option<&Credentials>,
    password: &str,
) -> Result<PasswordHash, RecoveryError> {
    let hasher = &services.hasher;
    let priority = HashPriority::LinkHolder(email);
    let password =
        hasher.check_strength(priority, password, email).await?.map_err(RecoveryError::Invalid)?;
    if let Some(existing) = existing
        && hasher
            .verify(priority, password.as_typed(), Some(existing.password_hash.clone()))
            .await?
    {
        return Err(RecoveryError::Invalid(NewPassword::is_the_current_one()));
    }
    Ok(hasher.hash(priority, password).await?)
}

/// Makes the browser known to the account. It does not sign in: the password is still needed.
pub async fn unlock(
    services: &Services,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<SignInCookies, RecoveryError> {
    let db = &services.db;
    let key = proof.idempotency_key(visitor);
    let check = async {
        let email = holder(services, visitor, proof).await?;
        let user = users::find(db, &email).await?.ok_or(RecoveryError::DeadLink)?;
        let known = browsers::recognise(db, &visitor.browser_cookie).await?;
        Ok((user, known.iter().any(|browser| browser.email == email)))
    };
    let unlocked = key.once(db, check, async |tx, secrets, (user, was_known)| {
        users::lock(tx, &user).await?;
        let mail_id = proof.use_up(tx).await?.ok_or(RecoveryError::DeadLink)?;
        let what = "Unlocked a browser by mail";
        if !was_known {
            mail::notify(services, tx, Notice::Unlocked, &user.email, visitor, what).await?;
        }
        browsers::introduce(tx, &user, visitor, secrets, Some(&mail_id)).await?;
        Ok::<_, RecoveryError>(activity::record(tx, &user, visitor, what).await?)
    });
    SignInCookies::of(db, visitor, unlocked.await?).await?.ok_or(RecoveryError::DeadLink)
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
    services.limits.recovery.claim(&visitor.ip).spend().await?;
    Err(RecoveryError::DeadLink)
}
