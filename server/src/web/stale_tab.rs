//! Refuses requests from a stale tab. Suppose that Ana opens a form, and Bruno then signs in from
//! another tab of the same browser. Ana's form would be sent with Bruno's cookie, and act as him.

use app::{islands::EXPECTED_USER, pages::StaleTab};
use axum::{
    extract::{FromRequestParts, Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};

use super::Screen;
use crate::{
    api::Caller,
    http::{Problem, body},
    services::Services,
};

/// The name and label of each field whose text the refusal page shows, so that the user can copy
/// it. Do not add a password field.
const TEXTS: [(&str, &str); 3] = [("subject", "Subject"), ("body", "Note"), ("name", "Token name")];

/// Answers 409 if a form's hidden `user` field is the id of one user, and another is signed in now.
pub async fn refuse_stale_forms(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (request, form) = body::copy(request).await;
    let Some(expected) = body::field(&form, "user") else { return Ok(next.run(request).await) };
    let (mut parts, body) = request.into_parts();
    let screen = Screen::from_request_parts(&mut parts, &services).await?;
    let user = screen.session.as_ref().map(|session| &session.actor.user);
    let Some(other) = user.filter(|user| user.id.as_str() != expected) else {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    };
    let page = StaleTab { now: Some(other.email.to_string()), typed: typed_text(&form) };
    Ok(screen.refuse(StatusCode::CONFLICT, page))
}

/// The label and the text of each field that was filled in, if the form is from a signed-in user's page.
pub(super) fn typed_text(form: &[u8]) -> Vec<(&'static str, String)> {
    if body::field(form, "user").is_none() {
        return Vec::new();
    }
    let typed =
        TEXTS.into_iter().filter_map(|(name, label)| Some((label, body::field(form, name)?)));
    typed.filter(|(_, text)| !text.is_empty()).collect()
}

/// Answers 409 if an API call's `Catraca-Expected-User` header is not the caller's id. Our pages
/// send that header. This runs before the `api` limit, so a stale tab's call is not counted.
pub async fn refuse_stale_calls(request: Request) -> Result<Request, Problem> {
    let Some(expected) = request.headers().get(EXPECTED_USER) else { return Ok(request) };
    // `api::identify` leaves a `Problem` in the request if it failed to look up the caller.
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
