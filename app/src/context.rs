//! What the server tells every component through Leptos's context.

use axum::http::request::Parts;
use leptos::prelude::*;

/// What is the same on all pages of the site.
#[derive(Clone, Copy, Default)]
pub struct SiteInfo {
    /// The folder of the stylesheet and the islands, without a leading slash.
    pub assets: &'static str,
    /// False while the site has no mail relay. Mail is then stored, but not sent.
    pub sends_mail: bool,
    /// These come first in the navigation.
    pub more_links: &'static [Link],
    /// The home page shows this link as a button.
    pub featured_link: Option<Link>,
}

/// A link's address and its label.
pub type Link = (&'static str, &'static str);

/// Whom a page is for, and what its forms pass on.
#[derive(Clone, Default)]
pub struct Visit {
    pub signed_in: bool,
    /// The id of the signed-in user. It is `None` on an error page, which looks up no session.
    pub user: Option<String>,
    /// The page of this site to return to after signing in.
    pub next: Option<String>,
    /// An id that makes a form act once, even if it is sent twice. It is new, unless this page answers a post
    /// and so keeps that form's id.
    pub once: String,
}

impl Visit {
    /// Adds the page to return to, if there is one, to the query of `address`.
    pub fn with_next(&self, address: &str) -> String {
        let Some(page) = &self.next else { return address.into() };
        let page: String = form_urlencoded::byte_serialize(page.as_bytes()).collect();
        let separator = if address.contains('?') { '&' } else { '?' };
        format!("{address}{separator}next={page}")
    }
}

pub fn use_site() -> SiteInfo {
    use_context().unwrap_or_default()
}

pub(crate) fn use_visit() -> Visit {
    use_context().unwrap_or_default()
}

/// The path of the request, which `leptos_axum` provides.
pub(crate) fn use_path() -> String {
    with_context(|request: &Parts| request.uri.path().into()).unwrap_or_default()
}

/// Adds the page to return to after signing in. Use it for each link that leads towards signing in.
pub(crate) fn with_next(address: &str) -> String {
    use_visit().with_next(address)
}
