//! Points a visitor who came over http to the https address, if that is the site's `PUBLIC_URL`.
//!
//! Such a site sets only Secure cookies, which browsers drop over http. A right password would then
//! lead back to the sign-in form, and an unlock code would be used up for nothing.

use app::pages::UseHttps;
use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, header::ORIGIN},
    middleware::Next,
    response::Response,
};
use leptos::view;

use super::PageContext;
use crate::services::Services;

/// Refuses a form whose page was opened over http. The request itself does not show that, since a proxy
/// may have taken the TLS off. But a browser names the page's scheme in `Origin`, on every post.
pub async fn refuse_forms_from_http(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Response {
    let site = &services.site;
    let is_from_http = request
        .headers()
        .get(ORIGIN)
        .is_some_and(|origin| origin.as_bytes().starts_with(b"http://"));
    if !(site.is_https() && is_from_http && request.method() == Method::POST) {
        return next.run(request).await;
    }
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let signed_in = false;
    let context = PageContext::without_session(site, request.uri(), signed_in);
    let (site, href) = (site.link(""), site.link(path));
    context.refuse(StatusCode::FORBIDDEN, move || view! { <UseHttps site href /> }).await
}
