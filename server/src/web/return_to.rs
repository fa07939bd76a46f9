//! The page to return to after signing in. It is passed in the query, as in `/login?next=/account`.
//! Unlike a cookie, the query is separate for each tab and does not expire.

use axum::http::Uri;
use url::form_urlencoded::byte_serialize;

use crate::http::body;

const MOST_BYTES: usize = 512;

/// A path of this site, perhaps with a query.
pub struct ReturnTo(String);

impl ReturnTo {
    pub fn parse(page: &str) -> Option<Self> {
        // Drop a `done` parameter. Returning to `?done=password` would tell whoever signs in next
        // that their password was changed.
        let page = page.split_once("?done=").map_or(page, |(path, _)| path);
        // Prevent a redirect to another site: browsers read `//host` and `/\host` as another host.
        let is_ours = page.starts_with('/') && !page.starts_with("//");
        let is_plain = page.chars().all(|c| c.is_ascii_graphic() && c != '\\');
        (is_ours && is_plain && page.len() <= MOST_BYTES).then(|| Self(page.into()))
    }

    pub fn in_query(uri: &Uri) -> Option<Self> {
        Self::parse(&body::field(uri.query()?.as_bytes(), "next")?)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The encoded query parameter, such as `next=%2Faccount`.
    pub fn to_query(&self) -> String {
        format!("next={}", String::from_iter(byte_serialize(self.0.as_bytes())))
    }
}
