//! The page to return to after signing in. It is passed in the query, as in `/login?next=/account`.
//! Unlike a cookie, the query is separate for each tab and does not expire. But an emailed link has no such
//! query, so the page is also remembered in a cookie, which the sign-up, reset and unlock pages read.

use axum::http::{HeaderMap, Uri};

use super::news::News;
use crate::{
    http::{body, cookies},
    services::Site,
};

const MOST_BYTES: usize = 512;

/// A path of this site, perhaps with a query.
pub struct ReturnTo(String);

impl ReturnTo {
    pub fn parse(page: &str) -> Option<Self> {
        // Signing in must not lead to news, which was meant for whoever was signed in before.
        let page = News::in_address(page).map_or(page.into(), |news| news.plain_address);
        // Prevent a redirect to another site: browsers read `//host` and `/\host` as another host.
        let is_ours = page.starts_with('/') && !page.starts_with("//");
        let is_plain = page.chars().all(|c| c.is_ascii_graphic() && c != '\\');
        (is_ours && is_plain && page.len() <= MOST_BYTES).then_some(Self(page))
    }

    pub fn this_page(uri: &Uri) -> Option<Self> {
        Self::parse(uri.path_and_query()?.as_str())
    }

    pub fn in_query(uri: &Uri) -> Option<Self> {
        Self::parse(&body::field(uri.query()?.as_bytes(), "next")?)
    }

    pub fn in_cookie(site: &Site, headers: &HeaderMap) -> Option<Self> {
        Self::parse(&cookies::next(site, headers)?)
    }

    pub fn into_string(self) -> String {
        self.0
    }
}
