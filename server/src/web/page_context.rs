//! Renders a component of the `app` crate as an HTTP response, with its status and security headers.

use std::{sync::Arc, time::Duration};

use app::{
    Shell,
    context::{SiteInfo, Visit},
    pages::{ErrorPage, Message},
};
use axum::{
    body::{Body, to_bytes},
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::CookieJar;
use leptos::{children::ViewFnOnce, nonce::use_nonce, prelude::*};
use leptos_axum::{ResponseOptions, render_app_async_with_context};
use parking_lot::Mutex;
use words::spoken;

use super::{assets, return_to::ReturnTo};
use crate::{
    accounts::sessions::Session,
    db::Id,
    error::{ActionError, Fault, Invalid},
    http::{Once, Problem, cookies, current_session},
    services::{Services, Site},
};

const SECURITY_HEADERS: [(&str, &str); 4] = [
    // Keep the path out of `Referer`, since it may hold the secret of an emailed link.
    // `no-referrer` would also make forms send `Origin: null`, and the check against
    // cross-site posts reads that header.
    ("referrer-policy", "strict-origin"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("permissions-policy", "camera=(), geolocation=(), microphone=()"),
];

/// An extractor that looks up the visitor's session, and renders pages for that visitor.
pub struct PageContext {
    /// The path and query of the request. Some forms post back to this path.
    uri: Uri,
    site: SiteInfo,
    visit: Visit,
    /// The WebAssembly bundle that has the page's islands.
    pub bundle: &'static str,
    pub session: Option<Session>,
    /// A new `catraca_forms` cookie to send with the page, if this is a GET that came without one.
    new_cookie: Option<CookieJar>,
}

/// An extractor for pages that need a signed-in user. Anyone else gets a 401, which
/// `signed_out.rs` turns into a way to sign in.
pub struct Member {
    pub context: PageContext,
    pub session: Session,
}

/// A closure that makes the page of a form, with a message about the form that was just sent.
pub trait FormPage: FnOnce(Option<Message>) -> Self::View + Send + 'static {
    type View: IntoView + 'static;
}

impl<V: IntoView + 'static, F: FnOnce(Option<Message>) -> V + Send + 'static> FormPage for F {
    type View = V;
}

impl PageContext {
    fn new(site: &Site, uri: &Uri, signed_in: bool, session: Option<Session>) -> Self {
        let site = SiteInfo {
            assets: assets::FOLDER,
            sends_mail: site.sends_mail,
            more_links: site.additions.more_links,
            featured_link: site.additions.featured_link,
        };
        let visit = Visit {
            signed_in,
            user: session.as_ref().map(|session| session.actor.user.id.to_string()),
            next: ReturnTo::in_query(uri).map(ReturnTo::into_string),
            once: Id::generate().to_string(),
        };
        // Leptos panics on a request without a path, such as `CONNECT host:80`, so give it `/` in that case.
        let uri = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        Self { uri, site, visit, bundle: "islands", session, new_cookie: None }
    }

    /// Sets the page to return to after signing in, unless there is one already.
    pub(super) fn or_returning_to(mut self, page: Option<ReturnTo>) -> Self {
        self.visit.next = self.visit.next.or(page.map(ReturnTo::into_string));
        self
    }

    /// The cookie that lets an emailed link lead on to the page to return to, if there is such a page.
    pub(super) fn return_cookie(&self, site: &Site) -> Option<CookieJar> {
        self.visit.next.as_ref().map(|page| cookies::keep_next(site, page))
    }

    /// For a page that must work without the database. `signed_in` chooses only its navigation.
    pub(super) fn without_session(site: &Site, uri: &Uri, signed_in: bool) -> Self {
        Self::new(site, uri, signed_in, None)
    }

    /// Shows the navigation of a signed-in user, for a response that itself sets the session
    /// cookie.
    pub fn signing_in(mut self) -> Self {
        self.visit.signed_in = true;
        self
    }

    /// Renders the page inside the shell. `page` is a closure, because a component can run only once Leptos has
    /// set up its context.
    pub async fn show(&self, page: impl Into<ViewFnOnce>) -> Response {
        let (site, visit) = (self.site, self.visit.clone());
        let provide = move || {
            provide_context(site);
            provide_context(visit.clone());
            set_content_security_policy();
        };
        // Leptos asks for a closure that it could call again, but calls it once.
        let page = Arc::new(Mutex::new(page.into()));
        let bundle = assets::HAS_ISLANDS.then_some(self.bundle);
        let document = move || {
            let page = std::mem::take(&mut *page.lock());
            view! { <Shell bundle>{page.run()}</Shell> }
        };
        let mut request = Request::default();
        *request.uri_mut() = self.uri.clone();
        let render = render_app_async_with_context(provide, document);
        let (parts, stream) = render(request).await.into_parts();
        // Buffer the page, because Leptos frees its state only at the end of the stream, and a client may hang up
        // before that. The stream yields no errors.
        let html = Body::from(to_bytes(stream, usize::MAX).await.unwrap_or_default());
        (parts, SECURITY_HEADERS, self.new_cookie.clone(), html).into_response()
    }

    /// Redirects to `address`, keeping the `next` parameter: the page to return to after signing
    /// in.
    pub fn redirect(&self, address: &str) -> Response {
        Redirect::to(&self.visit.with_next(address)).into_response()
    }

    /// Redirects someone who has just signed in to the page that they asked for.
    pub fn redirect_back(&self) -> Redirect {
        Redirect::to(self.visit.next.as_deref().unwrap_or("/"))
    }

    pub async fn refuse(&self, status: StatusCode, page: impl Into<ViewFnOnce>) -> Response {
        (status, self.show(page).await).into_response()
    }

    pub async fn too_many(&self, wait: Duration, page: impl Into<ViewFnOnce>) -> Response {
        let retry_after = [(header::RETRY_AFTER, wait.as_millis().div_ceil(1000) as u64)];
        (StatusCode::TOO_MANY_REQUESTS, retry_after, self.show(page).await).into_response()
    }

    /// Shows a form again, with what is wrong with one of its fields.
    pub async fn show_invalid(&self, invalid: Invalid, form: impl FormPage) -> Response {
        let page = move || form(Some(invalid.into()));
        self.refuse(StatusCode::UNPROCESSABLE_ENTITY, page).await
    }

    /// Shows a form again with the fault's message, so that what was typed is not lost. If the
    /// session has ended, it answers 401 instead, as [`Member`] does.
    pub async fn show_fault(&self, fault: Fault, form: impl FormPage) -> Response {
        let problem = Problem::from(fault);
        if problem.status == StatusCode::UNAUTHORIZED {
            return problem.into_response();
        }
        let message = Message::bad(problem.detail.clone());
        let page = move || form(Some(message));
        (problem.status_code(), problem.retry_after_header(), self.show(page).await).into_response()
    }

    /// Shows a form again after a fault or a refusal by a limit. For a refusal, the message is
    /// `why` followed by how long to wait.
    pub async fn show_action_error(
        &self,
        error: ActionError,
        why: &str,
        form: impl FormPage,
    ) -> Response {
        match error {
            ActionError::Fault(fault) => self.show_fault(fault, form).await,
            ActionError::OverLimit(refusal) => {
                let wait = refusal.retry_after().unwrap_or_default();
                let text = format!("{why} Try again in {}.", spoken(wait));
                self.too_many(wait, move || form(Some(Message::bad(text)))).await
            }
        }
    }
}

/// Allows only our own files, and the inline scripts that carry the nonce which Leptos has made for this page.
fn set_content_security_policy() {
    let (Some(nonce), Some(response)) = (use_nonce(), use_context::<ResponseOptions>()) else {
        return;
    };
    let policy = format!(
        "default-src 'none'; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; style-src 'self'; \
         img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'"
    );
    if let Ok(policy) = HeaderValue::try_from(policy) {
        response.insert_header(header::CONTENT_SECURITY_POLICY, policy);
    }
}

impl FromRequestParts<Services> for PageContext {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, Problem> {
        let session = current_session(services, &parts.headers).await?;
        let site = &services.site;
        let needs_cookie =
            parts.method == Method::GET && cookies::forms(site, &parts.headers).is_none();
        let new_cookie = needs_cookie.then(|| cookies::new_forms(site));
        let mut context =
            Self { new_cookie, ..Self::new(site, &parts.uri, session.is_some(), session) };
        // A refused post stays in the browser's history, where a reload sends it again. So the form that is
        // shown again keeps its `once`, and sending both counts as one action.
        if let Some(Once(once)) = parts.extensions.get() {
            context.visit.once = once.to_string();
        }
        Ok(context)
    }
}

impl FromRequestParts<Services> for Member {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, Problem> {
        let context = PageContext::from_request_parts(parts, services).await?;
        let session = context.session.clone().ok_or(Fault::SignedOut)?;
        Ok(Self { context, session })
    }
}

/// Middleware that turns a [`Problem`] response into an error page. It does not look up the session,
/// because the error may be that the database is down.
pub async fn show_problems(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Response {
    let has_cookie = cookies::session(&services.site, request.headers()).is_some();
    let uri = request.uri().clone();
    let mut response = next.run(request).await;
    let Some(Problem { status, detail, .. }) = response.extensions_mut().remove() else {
        return response;
    };
    let mut headers: HeaderMap = std::mem::take(response.headers_mut());
    headers.remove(header::CONTENT_TYPE);
    headers.remove(header::CONTENT_LENGTH);
    let page = move || view! { <ErrorPage status detail=detail.into() /> };
    let context = PageContext::without_session(&services.site, &uri, has_cookie);
    (headers, context.refuse(response.status(), page).await).into_response()
}
