//! Turns a page of the `app` crate into an HTTP response, with its status and security headers.

use std::time::Duration;

use app::{
    Frame, Page,
    pages::{ErrorPage, Message},
};
use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, Method, StatusCode, Uri, header, request::Parts},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};

use axum_extra::extract::CookieJar;
use words::spoken;

use super::{assets, return_to::ReturnTo};
use crate::{
    accounts::sessions::Session,
    db::Id,
    error::{ActionError, Fault},
    http::{Once, Problem, cookies, current_session},
    services::{Services, Site},
};

/// An extractor that looks up the visitor's session, and renders pages for that visitor.
pub struct PageContext {
    frame: Frame,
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

impl PageContext {
    fn new(site: &Site, uri: &Uri, signed_in: bool, session: Option<Session>) -> Self {
        let frame = Frame {
            path: uri.path().into(),
            next: ReturnTo::in_query(uri).map(ReturnTo::into_string),
            signed_in,
            user: session.as_ref().map(|session| session.actor.user.id.to_string()),
            demo: site.is_demo(),
            sends_mail: site.sends_mail,
            assets: assets::FOLDER,
            has_islands: assets::HAS_ISLANDS,
            nonce: hex::encode(rand::random::<[u8; 16]>()),
            once: Id::generate().to_string(),
        };
        Self { frame, session, new_cookie: None }
    }

    /// Sets the page to return to after signing in, unless there is one already.
    pub(super) fn or_returning_to(mut self, page: Option<ReturnTo>) -> Self {
        self.frame.next = self.frame.next.or(page.map(ReturnTo::into_string));
        self
    }

    /// The cookie that lets an emailed link lead on to the page to return to, if there is such a page.
    pub(super) fn return_cookie(&self, site: &Site) -> Option<CookieJar> {
        self.frame.next.as_ref().map(|page| cookies::keep_next(site, page))
    }

    /// For a page that must work without the database. `signed_in` chooses only its navigation.
    pub(super) fn without_session(site: &Site, uri: &Uri, signed_in: bool) -> Self {
        Self::new(site, uri, signed_in, None)
    }

    /// Shows the navigation of a signed-in user, for a response that itself sets the session
    /// cookie.
    pub fn signing_in(mut self) -> Self {
        self.frame.signed_in = true;
        self
    }

    pub fn show(&self, page: impl Page) -> Response {
        let html = Html(app::render(&self.frame, page));
        (self.headers(), self.new_cookie.clone(), html).into_response()
    }

    /// Redirects to `address`, keeping the `next` parameter: the page to return to after signing
    /// in.
    pub fn redirect(&self, address: &str) -> Response {
        Redirect::to(&self.frame.with_next(address)).into_response()
    }

    /// Redirects someone who has just signed in to the page that they asked for.
    pub fn redirect_back(&self) -> Redirect {
        Redirect::to(self.frame.next.as_deref().unwrap_or("/"))
    }

    pub fn refuse(&self, status: StatusCode, page: impl Page) -> Response {
        (status, self.show(page)).into_response()
    }

    pub fn too_many(&self, wait: Duration, page: impl Page) -> Response {
        let retry_after = [(header::RETRY_AFTER, wait.as_millis().div_ceil(1000) as u64)];
        (StatusCode::TOO_MANY_REQUESTS, retry_after, self.show(page)).into_response()
    }

    /// Shows a form again with the fault's message, so that what was typed is not lost. If the
    /// session has ended, it answers 401 instead, as [`Member`] does.
    pub fn show_fault<P: Page>(
        &self,
        fault: Fault,
        form: impl FnOnce(Option<Message>) -> P,
    ) -> Response {
        let problem = Problem::from(fault);
        if problem.status == StatusCode::UNAUTHORIZED {
            return problem.into_response();
        }
        let page = form(Some(Message::bad(problem.detail.clone())));
        (problem.status_code(), problem.retry_after_header(), self.show(page)).into_response()
    }

    /// Shows a form again after a fault or a refusal by a limit. For a refusal, the message is
    /// `why` followed by how long to wait.
    pub fn show_action_error<P: Page>(
        &self,
        error: ActionError,
        why: &str,
        form: impl FnOnce(Option<Message>) -> P,
    ) -> Response {
        match error {
            ActionError::Fault(fault) => self.show_fault(fault, form),
            ActionError::OverLimit(refusal) => {
                let wait = refusal.retry_after().unwrap_or_default();
                let text = format!("{why} Try again in {}.", spoken(wait));
                self.too_many(wait, form(Some(Message::bad(text))))
            }
        }
    }

    fn headers(&self) -> [(&'static str, String); 5] {
        let policy = format!(
            "default-src 'none'; script-src 'self' 'nonce-{}' 'wasm-unsafe-eval'; style-src 'self'; \
             img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
             frame-ancestors 'none'",
            self.frame.nonce
        );
        [
            ("content-security-policy", policy),
            // Keep the path out of `Referer`, since it may hold the secret of an emailed link.
            // `no-referrer` would also make forms send `Origin: null`, and the check against
            // cross-site posts reads that header.
            ("referrer-policy", "strict-origin".into()),
            ("x-frame-options", "DENY".into()),
            ("cross-origin-opener-policy", "same-origin".into()),
            ("permissions-policy", "camera=(), geolocation=(), microphone=()".into()),
        ]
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
            context.frame.once = once.to_string();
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
    let page = ErrorPage { status, detail: detail.into() };
    let context = PageContext::without_session(&services.site, &uri, has_cookie);
    (headers, context.refuse(response.status(), page)).into_response()
}
