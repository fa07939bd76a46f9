use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use limiter::http::too_many_requests;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use words::spoken;

use crate::{
    accounts::{Password, Visitor},
    auth::{self, LockScope, Lockout, PasswordError},
    http::{Json, Problem},
    services::Services,
};

#[derive(Deserialize, ToSchema)]
#[schema(examples(json!({ "email": "you@example.com", "password": "your password" })))]
pub(super) struct Credentials {
    /// Up to 254 bytes.
    #[schema(format = "idn-email")]
    email: String,
    /// Up to 1,024 bytes.
    #[schema(min_length = 1, max_length = 1024, pattern = r"^[^\x00]*$")]
    password: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct NewToken {
    /// The token, which cannot be shown again. It works until it is revoked, or until the password
    /// is reset.
    token: String,
}

/// Creates an API token from an email and a password.
///
/// A wrong password counts towards the same locks as on the sign-in page. When a token is created,
/// the account's owner gets a notice by mail.
#[utoipa::path(
    post, path = "/api/v1/tokens", operation_id = "createToken", request_body = Credentials,
    responses(
        (status = CREATED, description = "A new token.", body = NewToken),
        (status = UNAUTHORIZED, description = "The email or the password is wrong. See `attempts_left`."),
        (status = TOO_MANY_REQUESTS, description = "Locked by `auth`, `account` or `browser`, or over the `api` limit."),
    ),
)]
pub(super) async fn create(
    State(services): State<Services>,
    visitor: Visitor,
    Json(sent): Json<Credentials>,
) -> Result<Response, Problem> {
    let (email, password) = (sent.email.parse()?, Password::parse("password", &sent.password)?);
    match auth::token_for_password(&services, &visitor, &email, password).await {
        Ok(token) => {
            let token = NewToken { token: token.expose().into() };
            Ok((StatusCode::CREATED, axum::Json(token)).into_response())
        }
        Err(PasswordError::Locked(lockout)) => Ok(locked(lockout)),
        Err(PasswordError::Wrong) => {
            let next_lock = auth::next_lock(&services, &visitor, &email).await;
            let wrong =
                Problem::new(StatusCode::UNAUTHORIZED, "The email or the password is not right.");
            Err(wrong.with_attempts_left(next_lock.map(|lock| lock.tries_left)))
        }
        Err(PasswordError::Fault(fault)) => Err(fault.into()),
    }
}

fn locked(Lockout { scope, lock }: Lockout) -> Response {
    let (policy, whom) = match scope {
        LockScope::Address => ("auth", "address"),
        LockScope::Account => ("account", "email"),
        LockScope::Browser => ("browser", "browser"),
    };
    let wait = lock.retry_after();
    let detail = format!("Sign-in is paused for this {whom}. Try again in {}.", spoken(wait));
    too_many_requests(policy, wait, &detail)
}
