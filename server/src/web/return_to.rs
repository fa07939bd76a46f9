//! The page to return to after signing in. It travels in the query, as in `/login?next=/account`, so
//! each tab has its own and it does not expire.

use axum::http::Uri;
use url::form_urlencoded::byte_serialize;

use crate::http::body;

const MOST_BYTES: usize = 512;

/// A path of this site, perhaps with a query.
pub struct ReturnTo(String);

impl ReturnTo {
    pub fn parse(page: &str) -> Option<Self> {
        // `?done=password` would tell whoever signs in next that their password was changed.
        let page = page.split_once("?done=").map_or(page, |(path, _)| path);
        // Browsers take `//host` and `/\host` for another site.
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

    /// As in `next=%2Faccount`.
    pub fn to_query(&self) -> String {
        format!("next={}", String::from_iter(byte_serialize(self.0.as_bytes())))
    }
}
