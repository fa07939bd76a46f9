//! Answers a request that needs a session and has none, or whose session ended on the way.

use app::pages::StaleTab;
use axum::{
    extract::{Request, State},
    http::{Method, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use leptos::view;

use super::{PageContext, return_to::ReturnTo, typed_text};
use crate::{
    http::{Problem, body},
    services::Services,
};

/// Middleware that replaces a 401 [`Problem`] with a way to sign in, which then leads back to the
/// request's address. After a post it also says that nothing was done, and shows any text that was typed.
pub async fn ask_to_sign_in(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (request, form) = body::copy(request).await;
    let (uri, is_post) = (request.uri().clone(), request.method() == Method::POST);
    let response = next.run(request).await;
    let problem = response.extensions().get::<Problem>();
    if problem.is_none_or(|problem| problem.status != StatusCode::UNAUTHORIZED) {
        return Ok(response);
    }

    let signed_in = false;
    let context = PageContext::without_session(&services.site, &uri, signed_in);
    let context = context.or_returning_to(ReturnTo::this_page(&uri));
    let answer = match typed_text::to_show(&services.db, &form).await? {
        None => context.redirect(if is_post { "/login?done=signed-out" } else { "/login" }),
        typed => {
            context
                .refuse(StatusCode::CONFLICT, move || view! { <StaleTab now=None typed /> })
                .await
        }
    };
    Ok((context.return_cookie(&services.site), answer).into_response())
}
