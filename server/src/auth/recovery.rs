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
        BrowserCookie, EmailAddress, Visitor, activity, browsers,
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
    email: &EmailAddress,
) -> Result<(), RecoveryError> {
    spend(services, visitor).await?;
    // Only after `recovery`, so that one address cannot close sign-up for all.
    if let (Purpose::Signup, Some(signup)) = (purpose, &services.limits.signup) {
        signup.claim(&Key::new("everyone")).spend().await?;
    }
    Ok(mail::send_link(&services.db, purpose, email).await?)
}

/// Finishes a sign-up or a reset.
pub async fn choose_password(
    services: &Services,
    visitor: &Visitor,
    purpose: Purpose,
    proof: &Proof,
    password: &str,
) -> Result<SignedIn, RecoveryError> {
    let Some(email) = proof.holder(&services.db).await? else {
        spend(services, visitor).await?;
        return Err(RecoveryError::DeadLink);
    };
    // Before spending: whoever has the link may need several tries to find a good password.
    let asker = Asker::LinkHolder(&email);
    let password =
        services.hasher.judge(asker, password, &email).await?.map_err(RecoveryError::Invalid)?;
    spend(services, visitor).await?;
    let hash = services.hasher.hash(asker, password).await?;
    let existing = users::find(&services.db, &email).await?;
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
            tokens::revoke_all(&mut tx, &user).await?;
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
) -> Result<BrowserCookie, RecoveryError> {
    spend(services, visitor).await?;
    let email = proof.holder(&services.db).await?.ok_or(RecoveryError::DeadLink)?;
    let user = users::find(&services.db, &email).await?.ok_or(RecoveryError::DeadLink)?;
    let known = browsers::recognise(&services.db, &visitor.known_as).await?;

    let mut tx = services.db.begin().await?;
    if !proof.use_up(&mut tx).await? {
        return Err(RecoveryError::DeadLink);
    }
    let (_, known_as) = browsers::introduce(&mut tx, &user, &known).await?;
    activity::record(&mut tx, &user, visitor, "Unlocked a browser by mail").await?;
    tx.commit().await?;
    Ok(known_as)
}

async fn spend(services: &Services, visitor: &Visitor) -> Result<(), RecoveryError> {
    services.limits.recovery.claim(&visitor.ip.key()).spend().await?;
    Ok(())
}
