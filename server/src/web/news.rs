//! Keeps the pages in a browser's history true, with one cookie. A post changes it, unless the
//! post's answer has [`KEEP_FOR_BACK`].
//!
//! - Chromium keeps even `no-store` pages for its Back button, until a cookie changes. So after a post, Back
//!   fetches each page again.
//! - A form leads to a page with *news* of its result, such as `/account?done=password`. Unlike a flash
//!   message, news survives a reload. The cookie lists the news that this browser was led to since somebody
//!   last signed in or out. Any other news is left out, so neither Back nor a link can tell the next user
//!   that their password was changed. Because it is a list, a post in one tab takes no news from another.

use axum::{
    extract::{Request, State},
    http::{
        HeaderName, Method,
        header::{CACHE_CONTROL, LOCATION, VARY},
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use sha2::{Digest, Sha256};
use url::form_urlencoded::{self, Serializer};

use crate::{http::cookies, services::Services};

/// The query parameters that make a page show news.
const PARAMETERS: [&str; 3] = ["done", "sent", "wrong"];

/// The cookie lists this many pieces of news, newest first.
const MOST_LISTED: usize = 16;

/// Headers that let the browser cache the answer to a refused post, so that Back shows what was typed without
/// posting it again. Because of `Vary`, the browser drops its copy as soon as any cookie changes.
pub(super) const KEEP_FOR_BACK: [(HeaderName, &str); 2] =
    [(CACHE_CONTROL, "private, no-cache"), (VARY, "Cookie")];

/// The news in an address such as `/login?wrong&next=%2Faccount`.
pub(super) struct News {
    /// A hash of the path and the news, which stands for them in the cookie.
    id: String,
    /// The address without the news, such as `/login?next=%2Faccount`.
    pub plain_address: String,
}

impl News {
    pub fn in_address(address: &str) -> Option<Self> {
        let (path, query) = address.split_once('?')?;
        let (news, others): (Vec<_>, Vec<_>) = form_urlencoded::parse(query.as_bytes())
            .partition(|(name, _)| PARAMETERS.contains(&name.as_ref()));
        let address_with = |pairs: Vec<_>| match pairs.is_empty() {
            true => path.into(),
            false => {
                format!("{path}?{}", Serializer::new(String::new()).extend_pairs(pairs).finish())
            }
        };
        (!news.is_empty()).then(|| Self {
            id: hex::encode(&Sha256::digest(address_with(news))[..8]),
            plain_address: address_with(others),
        })
    }
}

/// Middleware that changes the cookie after a post, and redirects a request for unlisted news to the plain
/// page. It must see only the paths of our routes, since a redirect to a path such as `//host` would leave
/// the site.
pub async fn keep_history_true(
    State(services): State<Services>,
    request: Request,
    next: Next,
) -> Response {
    let site = &services.site;
    let is_post = request.method() == Method::POST;
    let session = cookies::session(site, request.headers());
    let mut listed = cookies::news(site, request.headers());
    let asked_for = request.uri().path_and_query().and_then(|it| News::in_address(it.as_str()));
    if let Some(news) = asked_for.filter(|news| !is_post && !listed.contains(&news.id)) {
        return Redirect::to(&news.plain_address).into_response();
    }

    let response = next.run(request).await;
    // Only `KEEP_FOR_BACK` gives the answer to a post this header.
    let is_kept_for_back = response.headers().contains_key(VARY);
    if cookies::replaces_session(site, response.headers(), session) {
        listed.clear();
    } else if !is_post || is_kept_for_back {
        return response;
    }
    let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
    if let Some(News { id, .. }) = location.and_then(News::in_address) {
        listed.retain(|other| *other != id);
        listed.insert(0, id);
    }
    listed.truncate(MOST_LISTED);
    (cookies::keep_news(site, &listed), response).into_response()
}
