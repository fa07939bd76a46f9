//! A handler's response, in a form that can be stored.

use axum::{
    body::to_bytes,
    http::{StatusCode, Uri, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use serde::{Deserialize, Serialize};

use super::posts::Post;
use crate::{accounts::Secret, http::cookies, services::Site};

/// On a response: a GET of this address shows the same page, up to date, so it needs no copy.
#[derive(Clone)]
pub struct LivesAt(pub String);

/// On a response: the page was made for someone signed in.
#[derive(Clone, Copy)]
pub struct ForAMember;

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    cookies: Vec<String>,
    body: String,
    /// Where to send the browser, if not to a copy of the page.
    location: Option<String>,
    /// The browser's session cookie once it has this answer.
    session: Option<String>,
    needs_its_session: bool,
}

impl Answer {
    pub async fn of(response: Response, site: &Site, session: Option<Secret>) -> Self {
        let (mut parts, body) = response.into_parts();
        let new_session = cookies::session_set_by(site, &parts.headers);
        let text =
            |value: &header::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let cookies = parts.headers.get_all(header::SET_COOKIE).iter().map(text).collect();
        parts.headers.remove(header::SET_COOKIE);
        let lives_at = parts.extensions.remove().map(|LivesAt(address)| address);
        Self {
            status: parts.status.as_u16(),
            headers: parts
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), text(value)))
                .collect(),
            cookies,
            // Our pages are whole strings, so this cannot fail.
            body: String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap_or_default())
                .into(),
            location: lives_at.or(parts.headers.get(header::LOCATION).map(text)),
            needs_its_session: new_session.is_some()
                || parts.extensions.get::<ForAMember>().is_some(),
            session: new_session.or(session).map(|session| session.expose().into()),
        }
    }

    pub fn session(&self) -> Option<Secret> {
        Secret::parse(self.session.as_ref()?)
    }

    pub fn needs_its_session(&self) -> bool {
        self.needs_its_session
    }

    pub fn redirect(self, form: &Uri, post: &Post) -> Response {
        let location =
            self.location.unwrap_or_else(|| format!("{}?answer={}", form.path(), post.id));
        (set_cookies(self.cookies), Redirect::to(&location)).into_response()
    }

    pub fn page(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        (status, AppendHeaders(self.headers), axum::body::Body::from(self.body)).into_response()
    }
}

/// As the handler gave it.
impl IntoResponse for Answer {
    fn into_response(mut self) -> Response {
        (set_cookies(std::mem::take(&mut self.cookies)), self.page()).into_response()
    }
}

pub(super) fn id_in(uri: &Uri) -> Option<&str> {
    uri.query()?.strip_prefix("answer=")
}

fn set_cookies(cookies: Vec<String>) -> AppendHeaders<Vec<(header::HeaderName, String)>> {
    AppendHeaders(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie)).collect())
}
