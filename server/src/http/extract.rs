//! axum's extractors, refusing with a [`Problem`], and who a request comes from.

use axum::{
    extract::{
        FromRequest, FromRequestParts, Request,
        rejection::{FormRejection, JsonRejection, PathRejection, QueryRejection},
    },
    http::{HeaderMap, StatusCode, header::USER_AGENT, request::Parts},
};
use woothee::{parser::Parser, woothee::VALUE_UNKNOWN};

use super::{Problem, body, cookies};
use crate::{
    accounts::{
        IdempotencyKey, Visitor,
        idempotency::FormId,
        sessions::{self, Session},
    },
    services::Services,
};

#[derive(FromRequest)]
#[from_request(via(axum::Form), rejection(Problem))]
pub struct Form<T>(pub T);

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(Problem))]
pub struct Json<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Problem))]
pub struct Query<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Problem))]
pub struct Path<T>(pub T);

macro_rules! problem_from {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}
problem_from!(FormRejection, JsonRejection, QueryRejection, PathRejection);

/// The session that the cookie names. Without a cookie, the database is not asked.
pub async fn current_session(
    services: &Services,
    headers: &HeaderMap,
) -> sqlx::Result<Option<Session>> {
    let Some(secret) = cookies::session(&services.site, headers) else { return Ok(None) };
    sessions::find(&services.db, &secret).await
}

/// Names the form that a request sends, for the [`Visitor`]'s idempotency key. Only a form with a
/// `once` field gets a name. That field is random, so the same text on a fresh page is a new action.
pub async fn identify_form(request: Request) -> Request {
    let (mut request, form) = body::copy(request).await;
    if body::field(&form, "once").is_some() {
        let id = FormId::new(request.uri().path(), &form);
        request.extensions_mut().insert(id);
    }
    request
}

impl FromRequestParts<Services> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, Problem> {
        let no_address =
            || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "There is no client address.");
        let agent = parts.headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
        Ok(Self {
            ip: *parts.extensions.get().ok_or_else(no_address)?,
            agent: describe(agent.unwrap_or_default()),
            known_as: cookies::browser(&services.site, &parts.headers),
            session: cookies::session(&services.site, &parts.headers),
            idempotency_key: IdempotencyKey::new(
                cookies::forms(&services.site, &parts.headers),
                parts.extensions.get::<FormId>().cloned(),
            ),
        })
    }
}

/// Only names from the parser's own list, since a stranger's text would reach the owner's mail.
fn describe(agent: &str) -> String {
    // The parser tries many patterns on it, before any limit is asked. Real ones are far shorter.
    let agent = agent.get(..512).unwrap_or(agent);
    match Parser::new().parse(agent).filter(|found| found.name != VALUE_UNKNOWN) {
        Some(found) if found.os == VALUE_UNKNOWN => found.name.into(),
        Some(found) => format!("{} on {}", found.name, found.os),
        None => "an unknown browser".into(),
    }
}
