//! Makes a wrong password count once, however often its form is sent. The guess is stored under an
//! idempotency key of its own, so a repeat is not counted. Nor is it hashed, unless it arrives
//! while the first copy is being checked.

use std::future::ready;

use super::{
    PasswordError,
    check::{Verified, check_password},
    find_lock,
};
use crate::{
    accounts::{EmailAddress, Password, Visitor, users},
    services::Services,
};

/// Calls [`check_password`], unless this form has already been found to have a wrong password.
pub(super) async fn check_password_once(
    services: &Services,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
) -> Result<Verified, PasswordError> {
    let (db, form) = (&services.db, &visitor.idempotency_key);
    let Some(action) = form.action() else {
        return check_password(services, visitor, email, password, ready(true)).await;
    };
    // The key includes the account's password hash, because the same guess can become right after the
    // password changes.
    let account = users::credentials(db, email).await?;
    let hash = account.as_ref().map_or("no account", |account| account.password_hash.as_str());
    let guess = form.for_action(&format!("{action} {hash}"));
    if guess.find(db).await?.is_some() {
        let lockout = find_lock(services, visitor, Some(&email.clone().into())).await?;
        return Err(lockout.map_or(PasswordError::Wrong, PasswordError::Locked));
    }

    // If the database fails here, the guess counts, since the password has been checked.
    let is_a_new_guess = async {
        let a_copy_was_counted = guess.insert(db).await.is_ok_and(|secrets| secrets.is_repeat);
        // After a double click on "Change the password", the first copy may have replaced the password
        // that the second copy gives as the current one.
        let a_copy_succeeded = matches!(form.find(db).await, Ok(Some(_)));
        !a_copy_was_counted && !a_copy_succeeded
    };
    check_password(services, visitor, email, password, is_a_new_guess).await
}
