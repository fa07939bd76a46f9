//! The two ways to get an API token.

use super::{Refusal, check::check_password, sign_in::if_unchanged};
use crate::{
    accounts::{
        Actor, Password, Receipt, Secret, TypedEmail, Visitor,
        idempotency::KEY_LIFETIME,
        tokens::{self, TokenName},
        users,
    },
    error::{Fault, NotDone, refund_if_failed},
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
    let user = &verified.credentials.user;
    let receipt = Receipt::random();
    tokens::insert(&mut tx, user, &TokenName::unnamed(), visitor, &receipt).await?;
    mail::notify(&mut *tx, Notice::NewToken, email, visitor, "Made an API token").await?;
    tx.commit().await?;
    Ok(receipt.token())
}

/// Spends a point of the user's `api` quota, since no other limit caps how many tokens they make.
pub async fn token_for_session(
    services: &Services,
    visitor: &Visitor,
    actor: &Actor,
    name: &TokenName,
) -> Result<Secret, NotDone> {
    let db = &services.db;
    let key = &visitor.idempotency_key;
    let store = async {
        let mut tx = actor.begin(db).await?;
        let receipt = key.record(&mut *tx, KEY_LIFETIME).await?;
        tokens::insert(&mut tx, &actor.user, name, visitor, &receipt).await?;
        Ok::<_, Fault>(tx.commit().await?)
    };
    let spend_and_store = async {
        let (api, user) = services.api_limit(Some(&actor.user), visitor.ip);
        let charge = api.claim(&user).spend().await?;
        Ok::<_, NotDone>(refund_if_failed(charge, store.await).await?)
    };
    Ok(key.once(db, spend_and_store).await?.token())
}
