//! Signing in, and changing the password.

use super::{
    Refusal,
    check::{Verified, check_password},
};
use crate::{
    accounts::{
        Actor, BrowserCookie, NewPassword, Password, Secret, TypedEmail, User, Visitor, activity,
        browsers::{self, KnownBrowser},
        hasher::{Asker, PasswordHash},
        links, sessions, users,
    },
    db::{Connection, Transaction},
    mail::{self, Notice},
    services::Services,
};

/// The cookies of a browser that has just signed in.
pub struct SignedIn {
    pub session: Secret,
    pub known_as: BrowserCookie,
}

pub async fn sign_in(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
    password: Password,
) -> Result<SignedIn, Refusal> {
    let email = &users::resolve(&services.db, email).await?;
    let verified = check_password(services, visitor, email, password).await?;
    let (user, known) = (&verified.credentials.user, &verified.known);
    let mut tx = if_unchanged(services.db.begin().await?, &verified).await?;
    let renewed = match known.iter().find(|browser| browser.email == *email) {
        Some(browser) => browsers::renew(&mut tx, user, browser, known).await?,
        None => None,
    };
    let (browser, known_as) = match renewed {
        Some(renewed) => renewed,
        None => {
            mail::notify(&mut *tx, Notice::NewBrowser, email, visitor, "Signed in").await?;
            browsers::introduce(&mut tx, user, known).await?
        }
    };
    let session = sessions::start(&mut tx, user, &browser, visitor).await?;
    activity::record(&mut tx, user, visitor, "Signed in").await?;
    tx.commit().await?;
    Ok(SignedIn { session, known_as })
}

pub async fn change_password(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    current: Password,
    new: NewPassword,
) -> Result<SignedIn, Refusal> {
    let user = &actor.user;
    let verified = check_password(services, visitor, &user.email, current).await?;
    let hash = services.hasher.hash(Asker::Session(&user.email), new).await?;
    let mut tx = if_unchanged(actor.begin(&services.db).await?, &verified).await?;
    replace_password(&mut tx, user, &hash, visitor, "Changed the password").await?;
    let signed_in = start_afresh(&mut tx, user, visitor, &verified.known).await?;
    tx.commit().await?;
    Ok(signed_in)
}

/// Refuses if the password has changed since it was checked. A check takes a while, and without
/// this one that straddles a reset would outlive it.
pub(super) async fn if_unchanged(
    mut tx: Transaction,
    verified: &Verified,
) -> Result<Transaction, Refusal> {
    match users::pin_password(&mut tx, &verified.credentials).await? {
        true => Ok(tx),
        false => Err(Refusal::Wrong(None)),
    }
}

pub(super) async fn replace_password(
    db: &mut Connection,
    user: &User,
    hash: &PasswordHash,
    visitor: &Visitor,
    what: &'static str,
) -> sqlx::Result<()> {
    users::set_password(db, user, hash).await?;
    activity::record(db, user, visitor, what).await?;
    mail::notify(db, Notice::PasswordChanged, &user.email, visitor, what).await
}

/// After a new password: ends every session, known browser and link, and signs this browser in.
pub(super) async fn start_afresh(
    db: &mut Connection,
    user: &User,
    visitor: &Visitor,
    known: &[KnownBrowser],
) -> sqlx::Result<SignedIn> {
    links::void_all(db, &user.email).await?;
    browsers::forget_all(db, user).await?;
    let (browser, known_as) = browsers::introduce(db, user, known).await?;
    let session = sessions::start(db, user, &browser, visitor).await?;
    Ok(SignedIn { session, known_as })
}
