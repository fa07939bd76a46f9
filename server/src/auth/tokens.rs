//! The two ways to get an API token.

use super::{Refusal, check::check_password, sign_in::if_unchanged};
use crate::{
    accounts::{
        Actor, Password, Secret, TypedEmail, Visitor,
        tokens::{self, TokenName},
        users,
    },
    error::NotDone,
    mail::{self, Notice},
    services::Services,
};

pub async fn token_for_password(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
    password: Password,
) -> Result<Secret, Refusal> {
    let email = &users::resolve(&services.db, email).await?;
    let verified = check_password(services, visitor, email, password).await?;
    let mut tx = if_unchanged(services.db.begin().await?, &verified).await?;
    let token =
        tokens::insert(&mut tx, &verified.credentials.user, &TokenName::unnamed(), visitor).await?;
    mail::notify(&mut *tx, Notice::NewToken, email, visitor, "Made an API token").await?;
    tx.commit().await?;
    Ok(token)
}

/// It adds rows and meets no other limit, so it spends the user's `api` quota.
pub async fn token_for_session(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    name: &TokenName,
) -> Result<Secret, NotDone> {
    services.limits.api.claim(&actor.user.api_key()).spend().await?;
    let mut tx = actor.begin(&services.db).await?;
    let token = tokens::insert(&mut tx, &actor.user, name, visitor).await?;
    tx.commit().await?;
    Ok(token)
}
