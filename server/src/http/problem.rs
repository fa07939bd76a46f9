use axum::{
    Extension, Json,
    http::{
        HeaderName, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Fault, Invalid};

/// An error response, in the format of RFC 9457.
// The API's 429 responses do not use this type: `limiter::http` builds them. On a page's route,
// `web::show_problems` turns a `Problem` into an HTML error page.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The kind of problem, as a URI.
    r#type: &'static str,
    /// The name of the HTTP status.
    title: &'static str,
    /// The HTTP status.
    pub status: u16,
    /// What went wrong, and what to do.
    pub detail: Box<str>,
    /// The name of the input field that was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'static str>,
    /// After a wrong password: how many more wrong passwords will start a lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts_left: Option<u32>,
    /// Whether a 401 adds `error="invalid_token"` to its `WWW-Authenticate` header, which tells the
    /// client that it sent a token and the token is not valid.
    #[serde(skip)]
    pub is_bad_token: bool,
    /// The seconds to wait before trying again, the same as in the `Retry-After` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<u32>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<Box<str>>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.into(),
            field: None,
            attempts_left: None,
            is_bad_token: false,
            retry_after: None,
        }
    }

    pub fn with_attempts_left(self, attempts_left: Option<u32>) -> Self {
        Self { attempts_left, ..self }
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn retry_after_header(&self) -> Option<[(HeaderName, u32); 1]> {
        self.retry_after.map(|seconds| [(RETRY_AFTER, seconds)])
    }

    pub async fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing at this address.")
    }

    pub async fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "This address does not take that method.")
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid { field, message }: Invalid) -> Self {
        Self { field: Some(field), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message) }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let unavailable = |detail| Self {
            retry_after: Some(5),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
        };
        // These three faults are expected, and are not logged here. In an overload or an outage, a
        // line for each request would flood the log.
        if !matches!(fault, Fault::Busy | Fault::StoreDown | Fault::SignedOut) {
            tracing::error!(%fault, "a request failed");
        }
        match fault {
            Fault::Busy => unavailable("The server is busy. Try again in a few seconds."),
            Fault::StoreDown => {
                unavailable("Our limits cannot be checked just now. Try again shortly.")
            }
            Fault::SignedOut => Self::new(
                StatusCode::UNAUTHORIZED,
                "Your session or token has just ended. Nothing was done.",
            ),
            Fault::Database(_) => unavailable("The database is unavailable. Try again shortly."),
            Fault::Hash(_) | Fault::Task(_) => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "The fault is ours, and has been logged.",
            ),
        }
    }
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        Fault::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, retry_after) = (self.status_code(), self.retry_after_header());
        let bearer = if self.is_bad_token { r#"Bearer error="invalid_token""# } else { "Bearer" };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, bearer)]);
        let content_type = [(CONTENT_TYPE, "application/problem+json")];
        let for_pages = Extension(self.clone());
        (status, content_type, retry_after, challenge, for_pages, Json(self)).into_response()
    }
}
