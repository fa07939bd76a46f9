//! A tab that was left open as one user must not act as whoever has signed in since.

use app::{islands::EXPECTED_USER, pages::StaleTab};
use axum::{
    extract::{FromRequestParts, Request, State},
    http::{Method, StatusCode},
    middleware::Next,
    response::Response,
};

use super::Screen;
use crate::{
    api::Caller,
    http::{Problem, body},
    services::Services,
};

/// The fields whose text is worth keeping, with their labels. Never a password.
const TEXTS: [(&str, &str); 3] = [("subject", "Subject"), ("body", "Note"), ("name", "Token name")];

/// Members' forms name their user in a hidden field.
pub async fn refuse_stale_forms(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }
    let (request, form) = body::copy(request).await;
    let Some(expected) = body::field(&form, "user") else { return Ok(next.run(request).await) };
    let (mut parts, body) = request.into_parts();
    let screen = Screen::from_request_parts(&mut parts, &services).await?;
    let user = screen.session.as_ref().map(|session| &session.actor.user);

    let typed =
        TEXTS.into_iter().filter_map(|(name, label)| Some((label, body::field(&form, name)?)));
    let typed: Vec<_> = typed.filter(|(_, text)| !text.is_empty()).collect();
    // Someone who is signed out and has nothing to lose is simply sent to sign in.
    if user.map_or(typed.is_empty(), |user| user.id.as_str() == expected) {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let page = StaleTab { now: user.map(|user| user.email.to_string()), typed };
    Ok(screen.refuse(StatusCode::CONFLICT, page))
}

/// A page's own API calls name their user in a header. This runs before the `api` limit, so that a
/// stale tab spends nobody's budget.
pub async fn refuse_stale_calls(request: Request) -> Result<Request, Problem> {
    let Some(expected) = request.headers().get(EXPECTED_USER) else { return Ok(request) };
    // `api::identify` leaves a `Problem` in the request if the database could not say who is calling.
    if let Some(problem) = request.extensions().get::<Problem>() {
        return Err(problem.clone());
    }
    let user = request.extensions().get().map_or("", |Caller(actor)| actor.user.id.as_str());
    if expected != user {
        let detail = "The page that made this call was opened for another user.";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(request)
}
