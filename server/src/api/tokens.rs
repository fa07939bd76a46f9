use app::{pages::LockScope, words::spoken};
use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    accounts::{self, Lockout, Password, Refusal, Visitor},
    http::{Json, Problem},
    services::App,
};

#[derive(Deserialize, ToSchema)]
#[schema(examples(json!({ "email": "ana@example.com", "password": "turnstile at the old harbour" })))]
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
    /// Shown this once. It works until it is revoked, or the password is reset.
    token: String,
}

/// Trades a password for a token.
///
/// A wrong password counts as it does on the sign-in page.
#[utoipa::path(
    post, path = "/api/v1/tokens", operation_id = "createToken", request_body = Credentials,
    responses(
        (status = CREATED, description = "A new token.", body = NewToken),
        (status = UNAUTHORIZED, description = "The email or the password is wrong. See `attempts_left`."),
        (status = TOO_MANY_REQUESTS, description = "Locked by `auth`, `account` or `browser`, or over the `api` limit."),
    ),
)]
pub(super) async fn create(
    State(app): State<App>,
    visitor: Visitor,
    Json(sent): Json<Credentials>,
) -> Result<(StatusCode, axum::Json<NewToken>), Problem> {
    let (email, password) = (sent.email.parse()?, Password::parse("password", &sent.password)?);
    let token = accounts::token_for_password(&app, &visitor, &email, password).await?;
    Ok((StatusCode::CREATED, axum::Json(NewToken { token: token.expose().into() })))
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let wrong =
            || Self::new(StatusCode::UNAUTHORIZED, "The email or the password is not right.");
        match refusal {
            Refusal::Wrong { tries_left, .. } => wrong().with_attempts_left(tries_left),
            Refusal::Outdated => wrong(),
            Refusal::Fault(fault) => fault.into(),
            Refusal::Locked(Lockout { scope, lock }) => {
                let (policy, whom) = match scope {
                    LockScope::Address => ("auth", "address"),
                    LockScope::Account => ("account", "email"),
                    LockScope::Browser => ("browser", "browser"),
                };
                let wait = lock.retry_after();
                let detail =
                    format!("Sign-in is paused for this {whom}. Try again in {}.", spoken(wait));
                Self::too_many(policy, wait, detail)
            }
        }
    }
}
