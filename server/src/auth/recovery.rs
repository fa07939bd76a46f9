//! What an emailed link or code does: it makes an account, sets a new password, or passes a lock.
//!
//! None of it clears a counter. The browser that finishes a link becomes a known one, so the owner
//! is back in while whoever caused the lock stays out.

use limiter::Key;

use super::{
    SignedIn,
    sign_in::{replace_password, start_afresh},
};
use crate::{
    accounts::{
        BrowserCookie, EmailAddress, NewPassword, TypedEmail, Visitor, activity, browsers,
        hasher::Asker,
        links::{Proof, Purpose},
        tokens, users,
    },
    error::{Invalid, NotDone},
    mail,
    services::Services,
};

#[derive(Debug)]
pub enum RecoveryError {
    /// Expired, used or altered.
    DeadLink,
    Invalid(Invalid),
    NotDone(NotDone),
}

impl<E: Into<NotDone>> From<E> for RecoveryError {
    fn from(error: E) -> Self {
        Self::NotDone(error.into())
    }
}

/// Only writes a row. The mail worker looks the account up, so the time taken tells nothing.
pub async fn ask_for_link(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    email: &TypedEmail,
) -> Result<(), RecoveryError> {
    spend(services, visitor).await?;
    // Only after `recovery`, so that one address cannot close sign-up for all.
    if let (Purpose::Signup, Some(signup)) = (purpose, &services.limits.signup) {
        signup.claim(&Key::new("everyone")).spend().await?;
    }
    let email = users::resolve(&services.db, email).await?;
    Ok(mail::send_link(&services.db, purpose, &email).await?)
}

/// Finishes a sign-up or a reset.
pub async fn choose_password(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    proof: &Proof,
    password: &str,
) -> Result<SignedIn, RecoveryError> {
    let email = holder(services, visitor, proof).await?;
    let (hasher, asker) = (&services.hasher, Asker::LinkHolder(&email));
    let password = hasher.judge(asker, password, &email).await?.map_err(RecoveryError::Invalid)?;
    let existing = users::credentials(&services.db, &email).await?;
    if let Some(existing) = &existing
        && hasher.verify(asker, password.as_typed(), Some(existing.password_hash.clone())).await?
    {
        return Err(RecoveryError::Invalid(NewPassword::is_the_current_one()));
    }
    let (hash, existing) = (hasher.hash(asker, password).await?, existing.map(|found| found.user));
    let known = browsers::recognise(&services.db, &visitor.known_as).await?;

    let mut tx = services.db.begin().await?;
    let user = match (proof.use_up(&mut tx).await?, purpose, existing) {
        (true, Purpose::Signup, None) => {
            let user =
                users::create(&mut tx, &email, &hash).await?.ok_or(RecoveryError::DeadLink)?;
            activity::record(&mut tx, &user, visitor, "Created the account").await?;
            user
        }
        (true, Purpose::Reset, Some(user)) => {
            replace_password(&mut tx, &user, &hash, visitor, "Reset the password").await?;
            tokens::delete(&mut tx, &user, None, visitor).await?;
            user
        }
        _ => return Err(RecoveryError::DeadLink),
    };
    let signed_in = start_afresh(&mut tx, &user, visitor, &known).await?;
    tx.commit().await?;
    Ok(signed_in)
}

/// Makes the browser a known one. It still needs the password.
pub async fn unlock(
    services: &Services,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<(EmailAddress, BrowserCookie), RecoveryError> {
    let email = holder(services, visitor, proof).await?;
    let user = users::find(&services.db, &email).await?.ok_or(RecoveryError::DeadLink)?;
    let known = browsers::recognise(&services.db, &visitor.known_as).await?;

    let mut tx = services.db.begin().await?;
    if !proof.use_up(&mut tx).await? {
        return Err(RecoveryError::DeadLink);
    }
    let (_, known_as) = browsers::introduce(&mut tx, &user, &known).await?;
    activity::record(&mut tx, &user, visitor, "Unlocked a browser by mail").await?;
    tx.commit().await?;
    Ok((email, known_as))
}

/// Links and codes are too long to guess, so only a wrong one spends `recovery`. A good one then
/// works whatever the neighbours on its address have done.
async fn holder(
    services: &Services,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<EmailAddress, RecoveryError> {
    if let Some(email) = proof.holder(&services.db).await? {
        return Ok(email);
    }
    spend(services, visitor).await?;
    Err(RecoveryError::DeadLink)
}

async fn spend(services: &Services, visitor: &Visitor) -> Result<(), RecoveryError> {
    services.limits.recovery.claim(&visitor.ip.key()).spend().await?;
    Ok(())
}
