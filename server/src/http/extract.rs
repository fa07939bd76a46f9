//! Wrappers of axum's extractors that reject with a [`Problem`], and the code that reads a
//! request's session and [`Visitor`].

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
    db::Id,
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

/// Looks up the session of the request's cookie. Without that cookie, no query is made.
pub async fn current_session(
    services: &Services,
    headers: &HeaderMap,
) -> sqlx::Result<Option<Session>> {
    let Some(secret) = cookies::session(&services.site, headers) else { return Ok(None) };
    sessions::find(&services.db, &secret).await
}

/// The `once` field of the posted form, if that is an id, as on our pages.
#[derive(Clone)]
pub struct Once(pub Id);

/// Middleware that hashes a posted form into a [`FormId`], for the [`Visitor`]'s idempotency key. A
/// form without a `once` field gets no id. Each GET of a page gives that field a new value, so the
/// same text sent from a newly loaded page counts as a new action.
pub async fn identify_form(request: Request) -> Request {
    let (mut request, form) = body::copy(request).await;
    if let Some(once) = body::field(&form, "once") {
        let id = FormId::new(request.uri().path(), &form);
        request.extensions_mut().insert(id);
        if let Some(once) = Id::parse(&once) {
            request.extensions_mut().insert(Once(once));
        }
    }
    request
}

impl FromRequestParts<Services> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, Problem> {
        let no_address =
            || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "There is no client address.");
        let agent = parts.headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
        let ip = *parts.extensions.get().ok_or_else(no_address)?;
        Ok(Self {
            ip,
            agent: describe(agent.unwrap_or_default()),
            browser_cookie: cookies::browser(&services.site, &parts.headers),
            session: cookies::session(&services.site, &parts.headers),
            idempotency_key: IdempotencyKey::new(
                cookies::forms(&services.site, &parts.headers),
                parts.extensions.get::<FormId>().cloned(),
            ),
        })
    }
}

/// Turns a `User-Agent` header into a name such as `Firefox on Linux`. The name goes into mail to
/// the account's owner, so it uses only the parser's fixed names, and no text from the client.
fn describe(agent: &str) -> String {
    // Parse at most 512 bytes, because the parser tries many patterns and runs before the auth
    // limits are checked. Real headers are far shorter.
    let agent = agent.get(..512).unwrap_or(agent);
    match Parser::new().parse(agent).filter(|found| found.name != VALUE_UNKNOWN) {
        Some(found) if found.os == VALUE_UNKNOWN => found.name.into(),
        Some(found) => format!("{} on {}", found.name, found.os),
        None => "an unknown browser".into(),
    }
}
