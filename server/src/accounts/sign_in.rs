//! The three things that a right password buys.

use sqlx::{Any, Transaction};

use super::{
    BrowserCookie, EmailAddress, NewPassword, Password, Refusal, Secret, User, Visitor, activity,
    browsers::{self, KnownBrowser},
    check::{Verified, check_password},
    hasher::PasswordHash,
    links, sessions,
    tokens::{self, TokenName},
    users,
};
use crate::{
    db::Connection,
    mail::{self, Notice},
    services::App,
};

/// The cookies of a browser that has just signed in.
pub struct SignedIn {
    pub session: Secret,
    pub known_as: BrowserCookie,
}

pub async fn sign_in(
    app: &App,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
) -> Result<SignedIn, Refusal> {
    let verified = check_password(app, visitor, email, password).await?;
    let (user, known) = (&verified.credentials.user, &verified.known);
    let mut tx = begin(app, &verified).await?;
    let (browser, known_as) = match known.iter().find(|browser| browser.email == *email) {
        Some(browser) => browsers::renew(&mut tx, user, browser, known).await?,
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

pub async fn token_for_password(
    app: &App,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
) -> Result<Secret, Refusal> {
    let verified = check_password(app, visitor, email, password).await?;
    let mut tx = begin(app, &verified).await?;
    let token =
        tokens::insert(&mut tx, &verified.credentials.user, &TokenName::unnamed(), visitor).await?;
    tx.commit().await?;
    Ok(token)
}

pub async fn change_password(
    app: &App,
    visitor: &Visitor,
    user: &User,
    current: Password,
    new: NewPassword,
) -> Result<SignedIn, Refusal> {
    let verified = check_password(app, visitor, &user.email, current).await?;
    let hash = app.hasher.hash(new).await?;
    let mut tx = begin(app, &verified).await?;
    replace_password(&mut tx, user, &hash, visitor, "Changed the password").await?;
    let signed_in = start_afresh(&mut tx, user, visitor, &verified.known).await?;
    tx.commit().await?;
    Ok(signed_in)
}

/// A check takes a while. Without this, one that straddles a reset would outlive it.
async fn begin(app: &App, verified: &Verified) -> Result<Transaction<'static, Any>, Refusal> {
    let mut tx = app.db.begin().await?;
    match users::pin_password(&mut tx, &verified.credentials).await? {
        true => Ok(tx),
        false => Err(Refusal::Outdated),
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
