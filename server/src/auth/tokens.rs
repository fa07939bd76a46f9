//! The two ways to get an API token.

use super::{PasswordError, guess::check_password_once, sign_in::ensure_unchanged};
use crate::{
    accounts::{
        Actor, Password, Secret, TypedEmail, Visitor,
        tokens::{self, TokenName},
        users,
    },
    error::ActionError,
    mail::{self, Notice},
    policies::UserOrIp,
    services::Services,
};

pub async fn token_for_password(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
    password: Password,
) -> Result<Secret, PasswordError> {
    let email = &users::resolve(&services.db, email).await?;
    let check = check_password_once(services, visitor, email, password);
    let made = visitor.idempotency_key.once(&services.db, check, async |tx, secrets, verified| {
        ensure_unchanged(tx, &verified).await?;
        let user = &verified.credentials.user;
        tokens::insert(tx, user, &TokenName::unnamed(), visitor, secrets).await?;
        Ok(mail::notify(services, tx, Notice::NewToken, email, visitor, "Made an API token")
            .await?)
    });
    Ok(made.await?.token)
}

/// Spends a point of the user's `api` quota, since no other limit caps how many tokens they make.
pub async fn token_for_session(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    name: &TokenName,
) -> Result<Secret, ActionError> {
    let claim = services.limits.api.claim(&UserOrIp::new(Some(&actor.user), visitor.ip));
    let made = visitor.idempotency_key.spend_once(&services.db, claim, async |tx, secrets, _| {
        actor.ensure_signed_in(tx).await?;
        Ok(tokens::insert(tx, &actor.user, name, visitor, secrets).await?)
    });
    Ok(made.await?.token)
}
