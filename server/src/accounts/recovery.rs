//! What a mailbox buys: an account, a new password, or a way past a lock.
//!
//! None of it clears a counter. The browser that finishes a link becomes a known one, so the owner
//! is back in while whoever caused the lock stays out.

use std::time::Duration;

use app::pages::Purpose;

use super::{
    BrowserCookie, EmailAddress, SignedIn, Visitor, activity, browsers,
    links::Proof,
    sign_in::{replace_password, start_afresh},
    tokens, users,
};
use crate::{
    error::{Fault, Invalid},
    mail,
    services::App,
};

#[derive(Debug)]
pub enum RecoveryError {
    /// The `recovery` limit, and the wait.
    TooMany(Duration),
    /// Expired, used or altered.
    DeadLink,
    Invalid(Invalid),
    Fault(Fault),
}

impl<E: Into<Fault>> From<E> for RecoveryError {
    fn from(fault: E) -> Self {
        Self::Fault(fault.into())
    }
}

/// Only writes a row. The mail worker looks the account up, so the time taken tells nothing.
pub async fn ask_for_link(
    app: &App,
    visitor: &Visitor,
    purpose: Purpose,
    email: &EmailAddress,
) -> Result<(), RecoveryError> {
    spend(app, visitor).await?;
    Ok(mail::send_link(&app.db, purpose, email).await?)
}

/// Finishes a sign-up or a reset.
pub async fn choose_password(
    app: &App,
    visitor: &Visitor,
    purpose: Purpose,
    proof: &Proof,
    password: &str,
) -> Result<SignedIn, RecoveryError> {
    let Some(email) = proof.holder(&app.db).await? else {
        spend(app, visitor).await?;
        return Err(RecoveryError::DeadLink);
    };
    // Before spending: whoever has the link may need several tries to find a good password.
    let password = app.hasher.vet(password, &email).await?.map_err(RecoveryError::Invalid)?;
    spend(app, visitor).await?;
    let hash = app.hasher.hash(password).await?;
    let existing = users::find(&app.db, &email).await?;
    let known = browsers::recognise(&app.db, &visitor.known_as).await?;

    let mut tx = app.db.begin().await?;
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
    app: &App,
    visitor: &Visitor,
    proof: &Proof,
) -> Result<BrowserCookie, RecoveryError> {
    spend(app, visitor).await?;
    let email = proof.holder(&app.db).await?.ok_or(RecoveryError::DeadLink)?;
    let user = users::find(&app.db, &email).await?.ok_or(RecoveryError::DeadLink)?;
    let known = browsers::recognise(&app.db, &visitor.known_as).await?;

    let mut tx = app.db.begin().await?;
    if !proof.use_up(&mut tx).await? {
        return Err(RecoveryError::DeadLink);
    }
    let (_, known_as) = browsers::introduce(&mut tx, &user, &known).await?;
    activity::record(&mut tx, &user, visitor, "Unlocked a browser by mail").await?;
    tx.commit().await?;
    Ok(known_as)
}

async fn spend(app: &App, visitor: &Visitor) -> Result<(), RecoveryError> {
    let decision = app.limits.recovery.consume(&visitor.ip.key()).await;
    decision.retry_after().map_or(Ok(()), |wait| Err(RecoveryError::TooMany(wait)))
}
