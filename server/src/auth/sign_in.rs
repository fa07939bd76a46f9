//! Signing in, and changing the password.

use super::{
    Admission, Refusal,
    check::{Verified, check_password},
};
use crate::{
    accounts::{
        Actor, IdempotencyKey, NewPassword, Password, Receipt, TypedEmail, User, Visitor, activity,
        browsers,
        hasher::{Asker, PasswordHash},
        idempotency::KEY_LIFETIME,
        links, sessions, users,
    },
    db::{Connection, Db, Transaction},
    error::Fault,
    mail::{self, Notice},
    services::Services,
};

pub async fn sign_in(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
    password: Password,
) -> Result<Admission, Refusal> {
    let db = &services.db;
    let email = &users::resolve(db, email).await?;
    let verified = check_password(services, visitor, email, password).await?;
    let sign_in_once = async |key: &IdempotencyKey| {
        let receipt = key.once(db, start_session(db, visitor, key, &verified)).await?;
        let admission = Admission::of(db, visitor, &receipt).await?;
        Ok::<_, Refusal>(admission.filter(|admission| admission.session.is_some()))
    };
    if let Some(admission) = sign_in_once(&visitor.idempotency_key).await? {
        return Ok(admission);
    }
    // This request is a repeat, and the session that the first request started has ended. The
    // password is right, so the browser gets a new session.
    Ok(sign_in_once(&IdempotencyKey::none()).await?.ok_or(Fault::SignedOut)?)
}

async fn start_session(
    db: &Db,
    visitor: &Visitor,
    key: &IdempotencyKey,
    verified: &Verified,
) -> Result<(), Refusal> {
    let user = &verified.credentials.user;
    let mut tx = if_unchanged(db.begin().await?, verified).await?;
    let receipt = key.record(&mut *tx, KEY_LIFETIME).await?;
    let browser = match &verified.known_browser {
        Some(id) if browsers::renew(&mut tx, id).await? => id.clone(),
        _ => {
            mail::notify(&mut *tx, Notice::NewBrowser, &user.email, visitor, "Signed in").await?;
            browsers::introduce(&mut tx, user, visitor, &receipt).await?
        }
    };
    sessions::start(&mut tx, user, &browser, visitor, &receipt).await?;
    activity::record(&mut tx, user, visitor, "Signed in").await?;
    Ok(tx.commit().await?)
}

pub async fn change_password(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    current: Password,
    new: NewPassword,
) -> Result<Admission, Refusal> {
    let db = &services.db;
    let user = &actor.user;
    let key = &visitor.idempotency_key;
    let change = async {
        let verified = check_password(services, visitor, &user.email, current).await?;
        let hash = services.hasher.hash(Asker::Session(&user.email), new).await?;
        let mut tx = if_unchanged(actor.begin(db).await?, &verified).await?;
        let receipt = key.record(&mut *tx, KEY_LIFETIME).await?;
        replace_password(&mut tx, user, &hash, visitor, "Changed the password").await?;
        start_afresh(&mut tx, user, visitor, &receipt).await?;
        Ok::<_, Refusal>(tx.commit().await?)
    };
    let receipt = key.once(db, change).await?;
    Ok(Admission::of(db, visitor, &receipt).await?.ok_or(Fault::SignedOut)?)
}

/// Returns the transaction, or refuses if the password has changed since it was checked. Hashing is
/// slow, so without this a check that began before a reset could succeed after it.
pub(super) async fn if_unchanged(
    mut tx: Transaction,
    verified: &Verified,
) -> Result<Transaction, Refusal> {
    match users::pin_password(&mut tx, &verified.credentials).await? {
        true => Ok(tx),
        false => Err(Refusal::Wrong),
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

/// Runs after a new password is set. It deletes all of the account's sessions, known browsers and
/// unused links, and then signs this browser in.
pub(super) async fn start_afresh(
    db: &mut Connection,
    user: &User,
    visitor: &Visitor,
    receipt: &Receipt,
) -> sqlx::Result<()> {
    links::void_all(db, &user.email).await?;
    browsers::forget_all(db, user).await?;
    let browser = browsers::introduce(db, user, visitor, receipt).await?;
    sessions::start(db, user, &browser, visitor, receipt).await
}
