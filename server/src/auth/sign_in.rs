//! Signing in, and changing the password.

use super::{PasswordError, SignInCookies, check::Verified, guess::check_password_once};
use crate::{
    accounts::{
        ActionSecrets, Actor, IdempotencyKey, NewPassword, Password, Secret, TypedEmail, User,
        Visitor, activity, browsers,
        hasher::{HashPriority, PasswordHash},
        links, sessions, users,
    },
    db::{Connection, Db, Id},
    error::Fault,
    mail::{self, Notice},
    services::Services,
};

pub async fn sign_in(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
    password: Password,
) -> Result<SignInCookies, PasswordError> {
    let db = &services.db;
    let email = &users::resolve(db, email).await?;
    // A repeat finds no session if the browser has signed out since the first request. It is then tried
    // again without its key, as a new sign-in.
    for key in [&visitor.idempotency_key, &IdempotencyKey::none()] {
        let check = check_password_once(services, visitor, email, password.clone());
        let started = key.once(db, check, async |tx, secrets, verified| {
            start_session(services, tx, visitor, secrets, verified).await
        });
        let sign_in_cookies = SignInCookies::of(db, visitor, started.await?).await?;
        if let Some(sign_in_cookies) =
            sign_in_cookies.filter(|sign_in_cookies| sign_in_cookies.session.is_some())
        {
            return Ok(sign_in_cookies);
        }
    }
    Err(Fault::SignedOut.into())
}

async fn start_session(
    services: &Services,
    tx: &mut Connection,
    visitor: &Visitor,
    secrets: &ActionSecrets,
    verified: Verified,
) -> Result<(), PasswordError> {
    ensure_unchanged(tx, &verified).await?;
    let user = &verified.credentials.user;
    let browser = match &verified.known_browser {
        Some(id) if browsers::renew(&mut *tx, id).await? => id.clone(),
        _ => {
            mail::notify(services, tx, Notice::NewBrowser, &user.email, visitor, "Signed in")
                .await?;
            browsers::introduce(tx, user, visitor, secrets, None).await?
        }
    };
    sessions::start(tx, user, &browser, visitor, secrets).await?;
    users::make_text_private(&mut *tx, user).await?;
    Ok(activity::record(tx, user, visitor, "Signed in").await?)
}

pub async fn change_password(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    current: Password,
    new: NewPassword,
) -> Result<SignInCookies, PasswordError> {
    let (db, user, key) = (&services.db, &actor.user, &visitor.idempotency_key);
    let check_and_hash = async {
        let verified = check_password_once(services, visitor, &user.email, current).await?;
        Ok((verified, services.hasher.hash(HashPriority::Session(&user.email), new).await?))
    };
    let changed = key.once(db, check_and_hash, async |tx, secrets, (verified, hash)| {
        actor.ensure_signed_in(tx).await?;
        ensure_unchanged(tx, &verified).await?;
        password_change_key(visitor).insert(&mut *tx).await?;
        replace_password(services, tx, user, &hash, visitor, "Changed the password").await?;
        Ok::<_, PasswordError>(start_afresh(tx, user, visitor, secrets, None).await?)
    });
    Ok(SignInCookies::of(db, visitor, changed.await?).await?.ok_or(Fault::SignedOut)?)
}

/// Whether the visitor's session has just changed the password, with any form.
pub async fn has_just_changed_password(db: &Db, visitor: &Visitor) -> sqlx::Result<bool> {
    Ok(password_change_key(visitor).find(db).await?.is_some())
}

/// The key that records a change by the visitor's session. A thief who has copied the browser's cookies has
/// the same key, so no session is derived from it.
fn password_change_key(visitor: &Visitor) -> IdempotencyKey {
    let session = visitor.session.as_ref().map_or("", Secret::expose);
    visitor.idempotency_key.for_action(&format!("password change {session}"))
}

/// Refuses if the password has changed since it was checked. Hashing is slow, so without this a check that
/// began before a reset could succeed after it.
pub(super) async fn ensure_unchanged(
    tx: &mut Connection,
    verified: &Verified,
) -> Result<(), PasswordError> {
    match users::pin_password(tx, &verified.credentials).await? {
        true => Ok(()),
        false => Err(PasswordError::Wrong),
    }
}

pub(super) async fn replace_password(
    services: &Services,
    db: &mut Connection,
    user: &User,
    hash: &PasswordHash,
    visitor: &Visitor,
    what: &'static str,
) -> sqlx::Result<()> {
    users::set_password(db, user, hash).await?;
    activity::record(db, user, visitor, what).await?;
    mail::notify(services, db, Notice::PasswordChanged, &user.email, visitor, what).await
}

/// Runs after a new password is set. It deletes all of the account's sessions, known browsers and
/// unused links, and then signs this browser in.
///
/// If the password was set through the link in `spared_mail`, that mail's code is spared, and so is a browser
/// that the code has unlocked. The owner may read the mail on one device, and be locked out on another.
pub(super) async fn start_afresh(
    db: &mut Connection,
    user: &User,
    visitor: &Visitor,
    secrets: &ActionSecrets,
    spared_mail: Option<&Id>,
) -> sqlx::Result<()> {
    links::void_all(db, &user.email, spared_mail).await?;
    browsers::forget_all(db, user, spared_mail).await?;
    let browser = browsers::introduce(db, user, visitor, secrets, None).await?;
    sessions::start(db, user, &browser, visitor, secrets).await
}
