//! Refuses requests from a stale tab. Suppose that Ana opens a form, and Bruno then signs in from
//! another tab of the same browser. Ana's form would be sent with Bruno's cookie, and act as him.

use app::pages::StaleTab;
use axum::{
    extract::{FromRequestParts, Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use leptos::view;

use super::{PageContext, typed_text};
use crate::{
    accounts::users,
    http::{Problem, body},
    services::Services,
};

/// Answers 409 if a form's hidden `user` field is the id of one user, and another is signed in now.
/// If the right user's form is refused, this makes its text private, as `typed_text.rs` explains.
pub async fn refuse_stale_forms(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (request, form) = body::copy(request).await;
    let Some(expected) = body::field(&form, "user") else { return Ok(next.run(request).await) };
    let (mut parts, body) = request.into_parts();
    let context = PageContext::from_request_parts(&mut parts, &services).await?;
    let request = Request::from_parts(parts, body);
    let Some(session) = &context.session else { return Ok(next.run(request).await) };
    let (db, user) = (&services.db, &session.actor.user);
    if user.id.as_str() != expected {
        let typed = typed_text::to_show(db, &form).await?;
        let now = Some(user.email.to_string());
        let page = move || view! { <StaleTab now typed /> };
        return Ok(context.refuse(StatusCode::CONFLICT, page).await);
    }

    let response = next.run(request).await;
    // On a form with text, a 401 means that the session has just ended, and `signed_out.rs` will show the text.
    let stays_in_history =
        !matches!(response.status(), StatusCode::SEE_OTHER | StatusCode::UNAUTHORIZED);
    if stays_in_history && typed_text::has_text(&form) {
        // If this fails, the response is still the best answer, since it has the user's text.
        let _ = users::make_text_private(db, user).await;
    }
    Ok(response)
}
